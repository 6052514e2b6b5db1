"""Work out once, for a code and its unit, what to do with every value that is sent under them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from ardswatch.processors.units import Converter, UnknownUnitError, converter
from ardswatch.processors.variables import BY_NAME, ID, Cadence
from ardswatch.streams.formats.codes import (
    BLOOD_PRESSURE,
    CHEST_REPORT,
    IGNORE,
    MEANINGS,
    UCUM_BY_MDC,
    Meaning,
    meaning_of_name,
    standard_code,
)
from ardswatch.streams.formats.outcome import Dropped, Unusable
from ardswatch.streams.formats.profiles import Profile
from ardswatch.streams.formats.specimens import ARTERIAL, NOT_BLOOD, OTHER_BLOOD, UNKNOWN

GASES = ("pao2", "paco2", "ph", "sao2")
_FROM_BLOOD = {name for name, known in BY_NAME.items() if known.cadence is Cadence.RESULT} - {"gcs", "urine_output"}
# The other unit in common use. A bare number that would be plausible in it is not taken to be canonical.
_RIVAL_UNITS = {
    "pao2": "kPa",
    "paco2": "kPa",
    "lactate": "mg/dL",
    "creatinine": "umol/L",
    "bun": "mmol/L",
    "glucose": "mmol/L",
    "bilirubin": "umol/L",
    "hemoglobin": "mmol/L",
    "height": "[in_i]",
    "weight": "[lb_av]",
}
# The other unit in common use, where no plausible value in one is plausible in the other.
_DISTINCT_UNITS = {"temperature": "[degF]", "hematocrit": "1", "albumin": "g/L"}


class Coding(NamedTuple):
    code: str
    name: str = ""
    system: str = ""


class Plan(Struct, frozen=True):
    """How to read the values of one code and unit. With a `fault`, there is no reading them."""

    code: str
    name: str
    unit: str = ""
    target: str = IGNORE
    rank: int = 0
    convert: Converter | None = None
    fault: str = ""

    def dropped(self, cause: str, detail: str = "") -> Dropped:
        return Dropped(cause, self.code, self.name, detail or (self.unit if "unit" in cause else ""))


def make_plan(profile: Profile, codings: Sequence[Coding], units: Sequence[str], specimen: str = UNKNOWN) -> Plan:
    """`codings` and `units` are the sender's alternative names for one thing, its first choice first.

    >>> plan = make_plan(Profile(), [Coding("2703-7", "pO2", "LN")], ["265987", "MDC_DIM_KILO_PASCAL"])
    >>> plan.target, plan.convert(8.0)
    ('pao2', 60.004936)
    """
    first = next((coding for coding in codings if coding.code or coding.name), Coding(""))
    code, name = (first.code or first.name)[:80], first.name[:80]
    units = [unit[:40] for unit in map(str.strip, units) if unit not in ("", '""')]
    unit = units[0] if units else ""
    try:
        meaning = meaning_of(profile, codings)
        _check_specimen(meaning, specimen)
    except Unusable as unusable:
        return Plan(code, name, unit, fault=unusable.cause)
    measured = "sbp" if meaning.target == BLOOD_PRESSURE else meaning.target
    if measured not in ID:
        return Plan(code, name, unit, meaning.target, meaning.rank)
    if not units:
        keys = (*(text.lower() for coding in codings for text in coding[:2]), meaning.target)
        default = next((profile.units[key] for key in keys if key in profile.units), meaning.unit)
        if not default:
            return Plan(code, name, "", meaning.target, meaning.rank, _without_unit(measured))
        units = [default]
    convert = converter_for(profile, measured, units)
    return Plan(code, name, units[0], meaning.target, meaning.rank, convert, "" if convert else "unknown_unit")


def meaning_of(profile: Profile, codings: Sequence[Coding]) -> Meaning:
    """The profile decides, by code and then by name. Failing that, all the standard codes must agree."""
    for text in (*(coding.code for coding in codings), *(coding.name for coding in codings)):
        if (named := profile.codes.get(text.lower())) and (meaning := meaning_of_name(named)):
            return _agreed([meaning])
    keys = [standard_code(coding.code, coding.system) for coding in codings if coding.code]
    # Some gateways number things in their own way, and give the standard's name as the text.
    keys += [standard_code(coding.name) for coding in codings if coding.name.startswith("MDC_")]
    if meanings := [MEANINGS[key] for key in keys if key in MEANINGS]:
        return _agreed(meanings)
    is_local = not any(keys) and any(coding.code or coding.name for coding in codings)
    raise Unusable("unmapped_code" if is_local and not profile.ignore_other_codes else "not_used")


def _agreed(meanings: list[Meaning]) -> Meaning:
    targets = {meaning.target for meaning in meanings}
    if IGNORE in targets:
        raise Unusable("not_used")
    if targets == {"spo2", "sao2"}:  # FHIR's vital signs put the code for SaO2 on every saturation
        return next(meaning for meaning in meanings if meaning.target == "spo2")
    if len(targets) > 1:
        raise Unusable("conflicting_codes")
    # Rank 1 holds the codes that name no method, so any other says more.
    return min(meanings, key=lambda meaning: (meaning.any_blood, meaning.rank == 1))


def names_chest_report(profile: Profile, codings: Sequence[Coding]) -> bool | None:
    """None where neither the profile nor a standard code says."""
    try:
        return meaning_of(profile, codings).target == CHEST_REPORT
    except Unusable:
        return False if any(text.lower() in profile.codes for coding in codings for text in coding[:2]) else None


def _check_specimen(meaning: Meaning, specimen: str) -> None:
    if (specimen == NOT_BLOOD and meaning.target in _FROM_BLOOD) or (
        specimen == OTHER_BLOOD and meaning.target in GASES
    ):
        raise Unusable("other_specimen")
    if meaning.any_blood and specimen != ARTERIAL:
        raise Unusable("unknown_specimen")


def converter_for(profile: Profile, variable: str, units: Iterable[str]) -> Converter | None:
    """By the first of a unit's names that is known."""
    for unit in units:
        named = profile.unit_names.get(unit.lower(), unit)
        try:
            return converter(ID[variable], UCUM_BY_MDC.get(named.upper(), named))
        except UnknownUnitError:
            if variable == "fio2":  # it takes any unit but a flow, so would take the flow's other name
                break
    return None


def _without_unit(variable: str) -> Converter:
    canonical = converter(ID[variable], "")
    if variable in _DISTINCT_UNITS:
        other = converter(ID[variable], _DISTINCT_UNITS[variable])
        return lambda value: canonical(value) or other(value)
    if variable not in _RIVAL_UNITS:
        return canonical
    rival = converter(ID[variable], _RIVAL_UNITS[variable])

    def if_unambiguous(value: float) -> float | None:
        if rival(value) is not None:
            raise Unusable("missing_unit")
        return canonical(value)

    return if_unambiguous
