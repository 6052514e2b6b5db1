"""The oxygenation criterion of Berlin (JAMA 2012;307:2526) and of the Global definition (AJRCCM 2024;209:37)."""

from typing import Literal, NamedTuple, TypeAlias

from ardswatch.processors.records import Severity
from ardswatch.processors.rules import Definition
from ardswatch.processors.times import DAY_MS, HOUR_MS

Ratio: TypeAlias = Literal["pf", "sf"]
Support: TypeAlias = Literal["invasive", "non_invasive", "high_flow", "less", "unknown"]
"""`invasive` and `non_invasive` mean a PEEP or CPAP of at least 5 cmH2O, and `high_flow` at least 30 L/min."""

MIN_PEEP_CMH2O = 5
MIN_HIGH_FLOW_L_MIN = 30
MAX_VALID_SPO2 = 97
IMAGING_WITHIN_MS = 48 * HOUR_MS
TIMING_WITHIN_MS = 7 * DAY_MS
SEVERITY_RANK: dict[Severity | None, int] = {None: 0, "ungraded": 1, "mild": 1, "moderate": 2, "severe": 3}

_ANY_SUPPORT: tuple[Support, ...] = ("invasive", "non_invasive", "high_flow", "less", "unknown")
_ROUNDING = 1e-6  # 90 / 0.3 is a hair over 300 in floating point


class Grade(NamedTuple):
    ratio: Ratio
    at_most: float
    support: tuple[Support, ...]
    severity: Severity


GRADES: dict[Definition, tuple[Grade, ...]] = {
    "berlin": (
        Grade("pf", 100, ("invasive", "non_invasive"), "severe"),
        Grade("pf", 200, ("invasive", "non_invasive"), "moderate"),
        Grade("pf", 300, ("invasive", "non_invasive"), "mild"),
    ),
    "global": (
        Grade("pf", 100, ("invasive",), "severe"),
        Grade("pf", 200, ("invasive",), "moderate"),
        Grade("pf", 300, ("invasive",), "mild"),
        Grade("sf", 148, ("invasive",), "severe"),
        Grade("sf", 235, ("invasive",), "moderate"),
        Grade("sf", 315, ("invasive",), "mild"),
        Grade("pf", 300, ("non_invasive", "high_flow"), "ungraded"),
        Grade("sf", 315, ("non_invasive", "high_flow"), "ungraded"),
    ),
}
GRADES["global-resource-limited"] = (*GRADES["global"], Grade("sf", 315, _ANY_SUPPORT, "ungraded"))


def grade(definition: Definition, ratio: Ratio, value: float, support: Support) -> Severity | None:
    """The first row of the definition that the value fits, or None.

    >>> grade("berlin", "pf", 200, "invasive"), grade("berlin", "pf", 200, "high_flow")
    ('moderate', None)
    """
    for row in GRADES[definition]:
        if row.ratio == ratio and value <= row.at_most + _ROUNDING and support in row.support:
            return row.severity
    return None


def altitude_factor(altitude_m: float) -> float:
    """Barometric pressure over 760 mmHg by the standard atmosphere. Both definitions correct only above 1,000 m.

    >>> altitude_factor(1000), round(altitude_factor(1609), 3)
    (1.0, 0.823)
    """
    return float((1 - 2.25577e-5 * altitude_m) ** 5.25588) if altitude_m > 1000 else 1.0


def fio2_from_flow(flow_l_min: float) -> float:
    """The Global definition's estimate for low-flow oxygen.

    >>> round(fio2_from_flow(6), 2)
    0.39
    """
    return min(1.0, 0.21 + 0.03 * flow_l_min)
