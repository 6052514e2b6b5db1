"""An Encounter's admission, discharge and bed."""

from collections.abc import Callable

from ardswatch.processors.events import FINAL, RETRACTED, Location, Reading
from ardswatch.processors.variables import ID
from ardswatch.streams.formats.fhir.document import Document, Held
from ardswatch.streams.formats.fhir.resources import Encounter, Place, Stop
from ardswatch.streams.formats.outcome import Dropped, Unusable
from ardswatch.streams.formats.values import FROM_REGISTRATION

_INPATIENT = {"IMP", "ACUTE", "NONAC", "OBSENC", "SS", ""}
_UNDER_WAY = {"arrived", "triaged", "in-progress", "onleave"}
_CANCELLED = {"cancelled", "entered-in-error"}


def read_encounter(
    document: Document, held: Held, encounter: Encounter, time_ms: Callable[[str], int], now_ms: int | None
) -> tuple[list[Reading], list[Location]]:
    """`now_ms` serves for a discharge or a move that is not timed."""
    kind, status = encounter.kind.code.upper(), encounter.status
    if kind not in {*_INPATIENT, "EMER"} or status not in {*_UNDER_WAY, *_CANCELLED, "finished"}:
        raise Unusable("irrelevant_message", "Encounter that is no hospital stay")

    def when(text: str, otherwise_ms: int | None) -> int | None:
        try:
            return time_ms(text)
        except Unusable as unusable:
            if unusable.cause == "bad_time" and otherwise_ms is not None:
                return otherwise_ms
            document.dropped.append(Dropped(unusable.cause, "Encounter"))
            return None

    marks = []
    # The emergency visit, and each ward's part of a stay, end while the stay goes on.
    if kind in _INPATIENT and encounter.part_of is None:
        if status in _CANCELLED:
            marks.append((when(encounter.period.start, now_ms), ID["admitted"], RETRACTED))
        else:
            marks.append((when(encounter.period.start, None), ID["admitted"], FINAL))
        if status == "finished":
            marks.append((when(encounter.period.end, now_ms), ID["discharged"], FINAL))
    readings = [(at_ms, mark, 1.0, state, FROM_REGISTRATION) for at_ms, mark, state in marks if at_ms is not None]

    stops = [one for one in encounter.location if one.status in ("", "active") and not one.period.end]
    if status not in _UNDER_WAY or not stops:
        return readings, []
    moved = max(stop.period.start for stop in stops)
    since_ms = when(moved, now_ms) if moved or now_ms is not None else when(encounter.period.start, None)
    names = dict(_named(document, held, stop) for stop in stops)
    bed = "-".join(filter(None, (names.get("ro"), names.get("bd")))) or names.get("", "")
    return readings, [] if since_ms is None else [Location(since_ms, names.get("wa", ""), bed)]


def _named(document: Document, held: Held, stop: Stop) -> tuple[str, str]:
    """The kind of place (ward, room, bed, or none stated) and its name."""
    reference = stop.location
    place = document.follow(held, reference, Place) or Place()
    name = place.name or reference.display or (reference.identifier and reference.identifier.value)
    kind = min(stop.physical_type.codes() or place.physical_type.codes(), default="")
    return kind, (name or reference.reference.rpartition("/")[2])[:100]
