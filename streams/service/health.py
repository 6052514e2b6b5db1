"""Whether each service can do its job, for /healthz, /readyz and the metrics."""

import asyncio
import time
from dataclasses import dataclass, field

STUCK_AFTER_S = 30.0


@dataclass
class Health:
    """One service's own account of itself."""

    essential: bool = True
    trouble: str | None = "starting"
    has_been_ready: asyncio.Event = field(default_factory=asyncio.Event)
    _deadline_s: float | None = None

    def ready(self) -> None:
        self.trouble = None
        self.has_been_ready.set()

    def not_ready(self, trouble: str) -> None:
        """`trouble` is shown without authentication, so it holds no patient data."""
        self.trouble = trouble

    def beat(self, within_s: float = STUCK_AFTER_S) -> None:
        """Promise another beat within this time. A service that breaks the promise is stuck."""
        self._deadline_s = time.monotonic() + within_s

    @property
    def state(self) -> str:
        if self.trouble is None and self._deadline_s is not None and time.monotonic() > self._deadline_s:
            return "stuck"
        return self.trouble or "ok"
