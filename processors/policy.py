"""When a risk becomes an early warning: one episode for each deterioration, with hysteresis."""

from typing import Literal, TypeAlias

from msgspec import Struct

from ardswatch.processors.records import Phase
from ardswatch.processors.times import HOUR_MS

WarningState: TypeAlias = Literal["quiet", "warning", "easing"]
Signal: TypeAlias = Literal["high", "middling", "low", "low_for_long", "blind", "moot"]
"""`blind`: there is no risk to go by. `moot`: the criterion is met, or the patient has left or is out of scope."""


class Policy(Struct, frozen=True):
    """A warning starts at `threshold`, and ends once the risk has stayed under `release` for `hold_ms`."""

    threshold: float
    release: float
    hold_ms: int = 2 * HOUR_MS

    def __post_init__(self) -> None:
        if not 0 <= self.release <= self.threshold <= 1:
            raise ValueError("a policy needs 0 <= release <= threshold <= 1")


# A pair that is not listed changes nothing. Above all, losing sight of a patient does not end a warning.
TRANSITIONS: dict[tuple[WarningState, Signal], tuple[WarningState, Phase | None]] = {
    ("quiet", "high"): ("warning", "start"),
    ("warning", "low"): ("easing", None),
    ("warning", "moot"): ("quiet", "end"),
    ("easing", "high"): ("warning", None),
    ("easing", "middling"): ("warning", None),
    ("easing", "low_for_long"): ("quiet", "end"),
    ("easing", "moot"): ("quiet", "end"),
}


class Watch(Struct, array_like=True):
    """Where one patient stands in the table, and since which event time."""

    state: WarningState = "quiet"
    since_ms: int = 0

    def step(self, policy: Policy, clock_ms: int, risk: float | None, moot: bool) -> Phase | None:
        """
        >>> watch, policy = Watch(), Policy(threshold=0.2, release=0.1)
        >>> [watch.step(policy, hour * HOUR_MS, risk, False) for hour, risk in enumerate([0.3, 0.15, 0.3, 0, 0, 0])]
        ['start', None, None, None, None, 'end']
        """
        signal: Signal
        if moot:
            signal = "moot"
        elif risk is None:
            signal = "blind"
        elif risk >= policy.release:
            signal = "high" if risk >= policy.threshold else "middling"
        else:
            signal = "low_for_long" if self.state == "easing" and clock_ms - self.since_ms >= policy.hold_ms else "low"
        if transition := TRANSITIONS.get((self.state, signal)):
            self.state, self.since_ms = transition[0], clock_ms
            return transition[1]
        return None
