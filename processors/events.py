"""The canonical event: all that one message or one instant of a table says about one patient."""

from typing import Final, Literal, TypeAlias

from msgspec import Struct

PRELIMINARY: Final = 0
FINAL: Final = 1
CORRECTED: Final = 2
RETRACTED: Final = 3

BEST_SOURCE: Final = 0

Reading: TypeAlias = tuple[int, int, float, int, int]
"""(time_ms, variable id, value, status, source rank).

A plain tuple, because the hot path makes millions. The value is plausible and in the canonical unit; a retraction
that names no value has NaN. Of two devices that report one variable, the lower source rank (0 to 15) is preferred.
Retracting `admitted` or `discharged` cancels the admission or the discharge.
"""


class Location(Struct, frozen=True, array_like=True, tag="location"):
    """Where the patient is from this time on."""

    time_ms: int
    unit: str
    bed: str


class Merge(Struct, frozen=True, array_like=True, tag="merge"):
    """The event's patient is the same person as this one, whose identifier survives."""

    time_ms: int
    patient: str
    authority: str


class Imaging(Struct, frozen=True, array_like=True, tag="imaging"):
    """What a chest film or its report shows. `time_ms` is when the film was taken."""

    time_ms: int
    source: Literal["film", "report"]
    bilateral: float  # a probability; a report gives 1 (present), 0.5 (uncertain) or 0 (absent)
    study: str = ""  # the accession number, which ties a report to its film
    evidence: str = ""  # the report's deciding sentence, or the key of the stored film
    cardiac_hint: str = ""  # words of the report that point to a cardiac cause
    status: int = FINAL
    concepts: tuple[str, ...] = ()  # the report's findings, each affirmed or negated, for trained detectors


Notice: TypeAlias = Location | Merge | Imaging


class Event(Struct, array_like=True, gc=False, tag="event"):
    """A patient is `authority` plus `patient`.

    `known_ms` is when the content became known: arrival for a live feed, and the recorded time for replayed data.
    `received_ms` is the wall clock at ingress, stamped once, and 0 where files are scored.
    """

    patient: str
    authority: str
    known_ms: int
    readings: list[Reading]
    notices: tuple[Notice, ...] = ()
    received_ms: int = 0
    replay: bool = False
    via: tuple[str, ...] = ()  # keys of the merged patients that passed it on, so that merges cannot loop


class Tick(Struct, frozen=True, array_like=True, tag="tick"):
    """The wall clock, as an entry in a partition's log. It closes instants, and makes silent patients stale."""

    wall_ms: int


def patient_key(patient: str, authority: str) -> str:
    r"""One string for a patient, as a Kafka key or a table key. The length keeps any two identities apart.

    >>> patient_key("1001", "LARKFIELD")
    '9:LARKFIELD:1001'
    """
    return f"{len(authority)}:{authority}:{patient}"
