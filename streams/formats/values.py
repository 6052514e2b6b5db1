"""Read values as people and devices write them, and choose among those that a message gives twice."""

import math
import re
from datetime import UTC, datetime
from typing import Final

from ardswatch.processors.events import CORRECTED, FINAL, RETRACTED, Reading
from ardswatch.processors.times import DAY_MS, to_ms
from ardswatch.processors.units import Converter
from ardswatch.processors.variables import BY_NAME, ID, VARIABLES
from ardswatch.streams.formats.codes import BLOOD_PRESSURE, CHEST_REPORT, OXYGEN_DEVICE, SPECIMEN, VENT_MODE
from ardswatch.streams.formats.mapping import Plan, converter_for
from ardswatch.streams.formats.outcome import Dropped, Unusable
from ardswatch.streams.formats.profiles import Profile
from ardswatch.streams.formats.support import SUPPORT, kind_of_support

# Source ranks after those of the codes. From FROM_DEVICE on, the sender did not give the value as an observation.
FROM_GAS_ORDER: Final = 12
FROM_DEVICE: Final = 13
FROM_MODE: Final = 14
FROM_REGISTRATION: Final = 15

VOIDING_FLAGS: Final = {"INV", "DEMO", "TEST", "NAV", "CAL", "QUES"}
NULL: Final = '""'
_PRESSURES = (ID["sbp"], ID["dbp"], ID["map"])
_AGE, _MALE, _MAX_AGE = ID["age"], ID["male"], BY_NAME["age"].high
_YEAR_MS = round(365.2425 * DAY_MS)
_MAX_LENGTH = 80
_NUMBER = r"[-+]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][-+]?[0-9]{1,3})?"
_QUANTITY = re.compile(rf"(?:[<>]=?|[=≤≥])? *({_NUMBER}) *((?:[^\W\d]|[%°/\[]).*)?")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_BLOOD_PRESSURE = re.compile(r"([0-9.,]+) */ *([0-9.,]+)(?: *[(/] *([0-9.,]+) *\)?)? *(mm ?hg)?", re.IGNORECASE)
_BIRTH = re.compile(r"([0-9]{4})-?([0-9]{2})?-?([0-9]{2})?")
_ON_ROOM_AIR = {"fio2": 0.21, "o2_flow": 0.0}
_YES_OR_NO = {"yes": "1", "y": "1", "true": "1", "no": "0", "n": "0", "false": "0"}


def read_values(profile: Profile, plan: Plan, texts: list[str], time_ms: int, status: int) -> list[Reading]:
    """The readings in one result. `texts` is its value or, for a coded value, its codes and names.

    >>> from ardswatch.streams.formats.mapping import Coding, make_plan
    >>> plan = make_plan(Profile(), [Coding("85354-9")], ["mmHg"])
    >>> [(VARIABLES[reading[1]].name, reading[2]) for reading in read_values(Profile(), plan, ["140/90"], 0, 1)]
    [('sbp', 140.0), ('dbp', 90.0)]
    """
    if plan.fault and not (plan.fault == "unknown_unit" and status == RETRACTED):
        raise Unusable(plan.fault)
    if plan.target in (SPECIMEN, CHEST_REPORT):
        raise Unusable("not_used")
    texts = [text.strip() for text in texts if text.strip()]
    rank = {OXYGEN_DEVICE: FROM_DEVICE, VENT_MODE: FROM_MODE}.get(plan.target, plan.rank)
    try:
        if not texts or texts[0] == NULL:
            raise Unusable("no_value")
        if plan.target in (OXYGEN_DEVICE, VENT_MODE):
            values = _support(profile, plan, texts)
        else:
            values = _numbers(profile, plan, texts[0])
    except Unusable as unusable:
        # A correction to something that is no value still says that the earlier value was wrong.
        is_voided = status == CORRECTED and texts and unusable.cause in ("no_value", "not_a_number", "implausible")
        if status != RETRACTED and not is_voided:
            raise
        return [(time_ms, variable, math.nan, RETRACTED, rank) for variable in _variables(plan)]
    return [(time_ms, variable, value, status, rank) for variable, value in values.items()]


def _variables(plan: Plan) -> tuple[int, ...]:
    if plan.target in (OXYGEN_DEVICE, VENT_MODE):
        return tuple(SUPPORT["oxygen"])
    return _PRESSURES[:2] if plan.target == BLOOD_PRESSURE else (ID[plan.target],)


def _support(profile: Profile, plan: Plan, texts: list[str]) -> dict[int, float]:
    local = (profile.support.get(text.lower()) for text in texts)
    # A coded value's name follows its code, and says more.
    known = (kind_of_support(text, is_mode=plan.target == VENT_MODE) for text in (*texts[1:], texts[0]))
    kind = next(filter(None, local), None) or next(filter(None, known), None)
    if kind is None:
        raise Unusable("unknown_support", texts[0][:_MAX_LENGTH])
    if not SUPPORT[kind]:
        raise Unusable("not_used", texts[0][:_MAX_LENGTH])
    return SUPPORT[kind]


def _numbers(profile: Profile, plan: Plan, text: str) -> dict[int, float]:
    if plan.convert is None:
        raise Unusable("unknown_unit")
    if len(text) > _MAX_LENGTH:
        raise Unusable("not_a_number")
    if plan.target in ID and text.replace(".", "", 1).isdecimal():  # as nearly all are
        if (value := plan.convert(float(text))) is None:
            raise Unusable("implausible")
        return {ID[plan.target]: value}
    if plan.target in (BLOOD_PRESSURE, "sbp") and (pair := _BLOOD_PRESSURE.fullmatch(text)):
        return _pressures(profile, pair[4] or plan.unit, pair.groups()[:3])
    if plan.target == BLOOD_PRESSURE:
        raise Unusable("not_a_number")
    if BY_NAME[plan.target].unit == "flag":
        text = _YES_OR_NO.get(text.lower(), text)
    if plan.target in _ON_ROOM_AIR and text.lower() in ("ra", "air", "room air"):
        return {ID[plan.target]: _ON_ROOM_AIR[plan.target]}
    if not (quantity := _QUANTITY.fullmatch(text)):
        raise Unusable("not_a_number")
    number, own_unit = quantity.groups()
    if not own_unit:
        return {ID[plan.target]: _number(number, plan.convert)}
    # FiO2 takes any unit from a unit field, but "40 L" or "50 to 60" is no FiO2.
    convert = converter_for(profile, plan.target, [own_unit]) if plan.target != "fio2" or own_unit == "%" else None
    if convert is None:
        raise Unusable("not_a_number")
    value = _number(number, convert)
    if plan.unit and value != _number(number, plan.convert):
        raise Unusable("unknown_unit", f"{own_unit} and {plan.unit}")
    return {ID[plan.target]: value}


def _pressures(profile: Profile, unit: str, numbers: tuple[str | None, ...]) -> dict[int, float]:
    values = {}
    for variable, number in zip(_PRESSURES, numbers, strict=True):
        if number and (convert := converter_for(profile, VARIABLES[variable].name, [unit])):
            values[variable] = _number(number, convert)
    if values[_PRESSURES[0]] <= values[_PRESSURES[1]]:
        raise Unusable("implausible")
    return values


def _number(text: str, convert: Converter) -> float:
    """A comma is a decimal sign, except that "1,200" may be a thousand, and is read the one plausible way."""
    spellings = [text.replace(",", "."), *([text.replace(",", "")] if _GROUPED.fullmatch(text) else [])]
    try:
        values = [value for spelling in spellings if (value := convert(float(spelling))) is not None]
    except ValueError:
        raise Unusable("not_a_number") from None
    if len(values) != 1:
        raise Unusable("not_a_number" if values else "implausible")
    return values[0]


def preferred(readings: list[Reading], dropped: list[Dropped]) -> list[Reading]:
    """One value for each variable and time: the best source, then the most final, then the first.

    Retractions come first, so that they cannot undo the values that replace them.
    """
    best: dict[tuple[int, int], Reading] = {}
    retractions = []
    for reading in readings:
        time_ms, variable, _, status, rank = reading
        if status == RETRACTED:
            retractions.append(reading)
        elif (rival := best.setdefault((time_ms, variable), reading)) is not reading:
            if (rank, -status) < (rival[4], -rival[3]):
                best[time_ms, variable] = reading
            dropped.append(_SECOND_SOURCES[variable])
    return [*retractions, *best.values()]


_SECOND_SOURCES = [Dropped("second_source", variable.name) for variable in VARIABLES]


def birth_ms(text: str) -> int | None:
    """From a date of birth in HL7's or FHIR's form. A year or a month alone is taken at its start."""
    try:
        date = _BIRTH.match(text[:_MAX_LENGTH].strip())
        return to_ms(datetime(int(date[1]), int(date[2] or 1), int(date[3] or 1), tzinfo=UTC)) if date else None
    except ValueError:
        return None


def add_demographics(readings: list[Reading], born_ms: int | None, male: float | None, time_ms: int) -> None:
    """Age is in whole years, so that it is the same from one message to the next."""
    if born_ms is not None and 0 <= (age := (time_ms - born_ms) // _YEAR_MS) <= _MAX_AGE:
        readings.append((time_ms, _AGE, float(age), FINAL, FROM_REGISTRATION))
    if male is not None:
        readings.append((time_ms, _MALE, male, FINAL, FROM_REGISTRATION))
