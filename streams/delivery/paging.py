"""Which alerts a receiver gets, given what it has been told and what else is waiting for it."""

from collections.abc import Iterable
from typing import Final, Literal, TypeAlias

from msgspec import Struct

from ardswatch.processors.records import Alert
from ardswatch.processors.times import HOUR_MS, MINUTE_MS, to_ms

LATE_AFTER_MS: Final = 10 * MINUTE_MS
_CHARTED_WITHIN_MS: Final = HOUR_MS

Skip: TypeAlias = Literal["repeat", "replay", "silenced", "overtaken", "never_paged"]


class Told(Struct, frozen=True, array_like=True, gc=False):
    """What one receiver has of one episode. `perhaps` is stored before the first try, whose answer may never come.

    `step` is that of the last alert that it took, and `round` counts the times that the episode was opened for it.
    """

    state: Literal["perhaps", "open", "closed"]
    step: int
    round: int
    wall_ms: int


def is_opening(alert: Alert) -> bool:
    return alert.phase in ("start", "escalate")


def step_of(alert: Alert) -> int:
    """An id is the episode, the alert's number in it, and the phase."""
    return int(alert.id.rsplit("-", 2)[1])


def is_late(alert: Alert, now_ms: int) -> bool:
    """Whether an outage held up the alert, or the values behind it before they reached us."""
    due_ms = to_ms(alert.time)
    if alert.evidence.values:
        due_ms = min(due_ms, max(to_ms(value.time) for value in alert.evidence.values) + _CHARTED_WITHIN_MS)
    return now_ms - due_ms > LATE_AFTER_MS


def why_skip(alert: Alert, told: Told | None, waiting: Iterable[Alert], now_ms: int) -> Skip | None:
    """None if the alert is to be sent. An end is sent however it is marked, or the receiver's alarm would stay on."""
    if told and step_of(alert) <= told.step:
        return "repeat"
    if not is_opening(alert):
        return None if told and (told.state != "closed" or alert.phase == "withdraw") else "never_paged"
    if alert.replay or alert.silenced:
        return "replay" if alert.replay else "silenced"
    later = (other for other in waiting if other.episode == alert.episode and step_of(other) > step_of(alert))
    return "overtaken" if is_late(alert, now_ms) and any(later) else None
