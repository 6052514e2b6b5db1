"""Admissions, transfers, discharges and their cancellations."""

from typing import Final

from ardswatch.processors.events import FINAL, RETRACTED, Location, Reading
from ardswatch.processors.variables import ID
from ardswatch.streams.formats.hl7.context import Context, has_time_of_day
from ardswatch.streams.formats.hl7.structure import Fields
from ardswatch.streams.formats.hl7.syntax import at
from ardswatch.streams.formats.outcome import Unusable
from ardswatch.streams.formats.values import FROM_REGISTRATION, NULL

MERGES: Final = {"A18", "A30", "A34", "A36", "A40", "A47"}

_ADMITTED_AT, _DISCHARGED_AT = 44, 45
# Trigger: the mark that it sets or cancels, and the field of PV1 that holds the mark's time.
_MARKS = {
    "A01": (ID["admitted"], FINAL, _ADMITTED_AT),
    "A11": (ID["admitted"], RETRACTED, _ADMITTED_AT),
    "A03": (ID["discharged"], FINAL, _DISCHARGED_AT),
    "A13": (ID["discharged"], RETRACTED, _DISCHARGED_AT),
}
UPDATES: Final = {"A04", "A08"}
_MOVES = {"A02", "A06", "A07", "A12", "A17"}
TRIGGERS: Final = {*_MARKS, *UPDATES, *_MOVES, *MERGES}
_NOT_IN_A_BED = {"O", "P", "R", "N", "C"}


def event_time_ms(context: Context, evn: Fields) -> int:
    """When it happened, else when it was recorded, else when it was sent."""
    return context.first_time_ms(at(evn, 6), at(evn, 2))


def read_visit(
    trigger: str, evn: Fields, visit: Fields, place: tuple[str, str], context: Context
) -> tuple[int, list[Reading], tuple[Location, ...]]:
    """The event's time, its mark if any, and where the patient is from then on."""
    is_over = at(visit, _DISCHARGED_AT).strip() not in ("", NULL)
    kind = at(visit, 2).partition("^")[0].strip().upper()
    # Billing goes on updating a visit long after its end.
    if trigger in UPDATES and (is_over or kind in _NOT_IN_A_BED):
        raise Unusable("irrelevant_message", f"ADT^{trigger} of a visit that is over or has no bed")
    # An inpatient's visit to a clinic ends with an A03 of its own, while the stay goes on.
    if trigger in ("A03", "A11") and kind in ("O", "R") and not place[1]:
        raise Unusable("irrelevant_message", f"ADT^{trigger} of an outpatient visit")
    readings: list[Reading] = []
    if trigger in _MARKS:
        variable, status, field = _MARKS[trigger]
        stated = at(visit, field)
        marked_ms = context.time_ms(stated) if has_time_of_day(stated) else event_time_ms(context, evn)
        readings.append((marked_ms, variable, 1.0, status, FROM_REGISTRATION))
    time_ms = readings[0][0] if trigger in ("A01", "A03") else event_time_ms(context, evn)
    # A transfer to nowhere still empties the bed.
    is_there = trigger not in ("A03", "A11") and (any(place) or trigger in ("A02", "A12"))
    return time_ms, readings, (Location(time_ms, *place),) if is_there else ()
