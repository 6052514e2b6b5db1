"""What a clinician can say about a patient's alerts."""

from typing import Literal

from msgspec import Struct


class Action(Struct, frozen=True, array_like=True, tag="action"):
    """`acknowledge` concerns one episode, the others the patient. `clear` lifts a snooze or a verdict."""

    id: str
    patient: str
    authority: str
    kind: Literal["acknowledge", "snooze", "cardiac_cause", "not_ards", "ards", "clear"]
    user: str
    wall_ms: int
    episode: str = ""
    snooze_ms: int = 0
