"""Remember replaced and withdrawn values, so that sending one again does not bring it back."""

from msgspec import Struct, field

from ardswatch.processors.events import CORRECTED, RETRACTED

UNNAMED = -1.0
"""Stands for the value of a retraction that names none. No real value is negative."""

_MOST_TIMES = 256
_MOST_VERSIONS = 8


class Voided(Struct, array_like=True):
    """Versions, as (value, status), by (variable, time_ms). A retraction is kept among them with its own status."""

    versions: dict[tuple[int, int], list[tuple[float, int]]] = field(default_factory=dict)

    def add(self, variable: int, time_ms: int, value: float, status: int) -> None:
        versions = self.versions.setdefault((variable, time_ms), [])
        versions.append((value, status))
        del versions[:-_MOST_VERSIONS]
        if len(self.versions) > _MOST_TIMES:
            del self.versions[next(iter(self.versions))]

    def blocks(self, variable: int, time_ms: int, value: float, status: int) -> bool:
        versions = self.versions.get((variable, time_ms), ())
        if versions == [(UNNAMED, RETRACTED)]:  # the retraction overtook its value, and this is that value
            self.add(variable, time_ms, value, status)
            return True
        return any(
            old == value and (status <= old_status if old_status != RETRACTED else status < CORRECTED)
            for old, old_status in versions
        )

    def has(self, variable: int, time_ms: int, value: float) -> bool:
        return any(old == value for old, _ in self.versions.get((variable, time_ms), ()))

    def drop_before(self, time_ms: int) -> None:
        self.versions = {key: versions for key, versions in self.versions.items() if key[1] >= time_ms}
