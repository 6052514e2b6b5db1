"""Turn a value in the unit that it was sent in into the variable's canonical unit."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from ardswatch.processors.errors import InputError
from ardswatch.processors.variables import VARIABLES, Variable

Converter = Callable[[float], float | None]
"""Gives the canonical value, or None where that is not plausible."""


class UnknownUnitError(InputError):
    """The unit does not measure the variable, or is spelled in a way that is not known."""


def _spellings(factor: float, *names: str) -> dict[str, float]:
    return dict.fromkeys(names, factor)


_MMOL = ("mmol/l", "mm")
_UMOL = ("umol/l", "micromol/l")
_UNITLESS = _spellings(1, "1", "none", "nounits", "unitless", "units", "unit")
_FACTORS_BY_UNIT: dict[str, dict[str, float]] = {
    "/min": _spellings(
        1,
        *("/min", "1/min", "min-1", "perminute", "permin", "bpm", "rpm", "b/min", "br/min", "brpm", "insp/min"),
        *(f"{what}{per}" for what in ("beat", "beats", "breath", "breaths", "resp") for per in ("/min", "perminute")),
    ),
    "mmHg": _spellings(1, "mmhg", "torr") | {"kpa": 7.500617} | _spellings(0.7500617, "hpa", "mbar"),
    "cmH2O": _spellings(1, "cmh2o", "cmh20", "cmwater")
    | _spellings(1.019716, "mbar", "hpa")
    | {"kpa": 10.19716, "mmhg": 1.35951},
    "%": _spellings(1, "%", "percent", "pct", "vol%") | _spellings(100, "1", "fraction", "l/l"),
    "°C": _spellings(1, "cel", "c", "degc", "degreec", "degreesc", "celsius", "degreescelsius"),
    "mL": _spellings(1, "ml", "cc") | {"l": 1000},
    "L/min": _spellings(1, "l/min", "lpm", "l/m", "liters/min", "litres/min") | {"ml/min": 0.001},
    "mmol/L": _spellings(1, *_MMOL, "meq/l"),
    "mg/dL": {"mg/dl": 1, "mg%": 1, "mg/l": 0.1, "g/l": 100},
    "g/dL": {"g/dl": 1, "gm/dl": 1, "g/l": 0.1, "mg/dl": 0.001},
    "10^9/L": _spellings(
        1, "10^9/l", "10^3/ul", "10^3/mm3", "k/ul", "k/mm3", "thou/ul", "/nl", "giga/l", "g/l", "gpt/l"
    )
    | _spellings(0.001, "/ul", "/mm3", "cells/ul", "cells/mm3", "10^6/l"),
    "ng/mL": _spellings(1, "ng/ml", "ug/l") | _spellings(0.001, "pg/ml", "ng/l"),
    "pg/mL": _spellings(1, "pg/ml", "ng/l") | {"pmol/l": 3.464},
    "pH": _UNITLESS | _spellings(1, "ph", "phunits"),
    "score": _UNITLESS | _spellings(1, "score", "points"),
    "years": _spellings(1, "a", "y", "yr", "yrs", "year", "years") | {"mo": 1 / 12, "d": 1 / 365.25},
    "cm": {"cm": 1, "m": 100, "mm": 0.1} | _spellings(2.54, "in", "ini", "inus", "inch", "inches"),
    "kg": {"kg": 1, "g": 0.001}
    | _spellings(0.45359237, "lb", "lbs", "lbav", "pounds")
    | _spellings(0.45359237 / 16, "oz", "ozav", "ounces"),
    "flag": _UNITLESS | {"flag": 1},
    "probability": _UNITLESS | _spellings(1, "probability", "fraction") | {"%": 0.01},
}
# Between moles and mass, by molar mass. Urea in mmol/L holds two nitrogen atoms a molecule.
_FACTORS_BY_VARIABLE: dict[str, dict[str, float]] = {
    "creatinine": _spellings(1 / 88.42, *_UMOL) | _spellings(1000 / 88.42, *_MMOL),
    "bilirubin": _spellings(1 / 17.1, *_UMOL),
    "bun": _spellings(2.801, *_MMOL),
    "glucose": _spellings(18.016, *_MMOL),
    "hemoglobin": _spellings(1.611, *_MMOL),
    "lactate": {"mg/dl": 1 / 9.008},
}
_FAHRENHEIT = {"degf", "f", "degreef", "degreesf", "fahrenheit", "degreesfahrenheit"}
_POWER_OF_TEN = re.compile(r"^[x×*]?10(?:[*^e]|\*\*)?\+?([369])/")
_ANNOTATION = re.compile(r"\{[^}]*\}(?=.)|[\s\[\]{}()_.°]|^\ufffd(?=[cf]$)")  # the last: a lost degree sign
_ISO_PER = re.compile(r"\.(d?l|min)-1$")
_SYMBOLS = str.maketrans({"µ": "u", "μ": "u", "º": "°"})


def _simplify(unit: str) -> str:
    """
    >>> [_simplify(unit) for unit in ("mm[Hg]", "{beats}/min", "x10E9/L", "°F", "µmol/L", "{score}")]
    ['mmhg', '/min', '10^9/l', 'f', 'umol/l', 'score']
    """
    plain = unicodedata.normalize("NFKC", unit.translate(_SYMBOLS)).strip().lower()
    plain = _ANNOTATION.sub("", _ISO_PER.sub(r"/\1", plain))
    return _POWER_OF_TEN.sub(r"10^\1/", plain.replace("/minute", "/min").replace("mcl", "ul").replace("cumm", "mm3"))


def _fio2(value: float) -> float | None:
    """Senders mislabel FiO2 so often that its size is trusted over its unit. 1 to 21 may be litres, so is dropped."""
    if 0.21 <= value <= 1:
        return value
    return round(value / 100, 6) if 21 <= value <= 100 else None


@lru_cache(maxsize=4096)
def converter(variable_id: int, unit: str) -> Converter:
    """Look the unit up once, to convert any number of values. An empty unit means the canonical one.

    >>> from ardswatch.processors.variables import ID
    >>> converter(ID["pao2"], "kPa")(8.0), converter(ID["temperature"], "[degF]")(98.6)
    (60.004936, 37.0)
    >>> converter(ID["fio2"], "%")(0.4), converter(ID["spo2"], "%")(0)
    (0.4, None)
    """
    variable = VARIABLES[variable_id]
    simple = _simplify(unit)
    if variable.name == "fio2":
        if simple in _FACTORS_BY_UNIT["L/min"]:
            raise UnknownUnitError("fio2 cannot be a flow: send litres a minute as o2_flow")
        return _fio2
    if variable.unit == "flag":
        _factor(variable, simple, unit)
        return lambda value: value if value in (variable.low, variable.high) else None
    offset, factor = (
        (-32, 5 / 9) if variable.unit == "°C" and simple in _FAHRENHEIT else (0, _factor(variable, simple, unit))
    )
    low, high = variable.low, variable.high
    if factor == 1:
        return lambda value: value if low <= value <= high else None

    def scale(value: float) -> float | None:
        scaled = round((value + offset) * factor, 6)
        return scaled if low <= scaled <= high else None

    return scale


def _factor(variable: Variable, simple: str, as_written: str) -> float:
    factors = {"": 1.0} | _FACTORS_BY_UNIT[variable.unit] | _FACTORS_BY_VARIABLE.get(variable.name, {})
    if simple not in factors:
        raise UnknownUnitError(f"unknown unit {as_written[:20]!r} for {variable.name}, which is in {variable.unit}")
    return factors[simple]
