"""Values as a clinician would write them."""

from ardswatch.processors.variables import BY_NAME

_DECIMALS = {"fio2": 2, "ph": 2} | dict.fromkeys(
    ("temperature", "lactate", "creatinine", "albumin", "wbc", "bilirubin", "potassium", "hemoglobin"), 1
)
_UNITS = {"%": "%", "/min": "/min", "10^9/L": " × 10⁹/L", "fraction": "", "pH": "", "score": "", "flag": ""}


def number(variable: str, value: float) -> str:
    return f"{value:.{_DECIMALS.get(variable, 1 if variable == 'o2_flow' and value % 1 else 0)}f}"


def amount(variable: str, value: float) -> str:
    """
    >>> amount("spo2", 91.2), amount("fio2", 0.6), amount("lactate", 4.24)
    ('91%', '0.60', '4.2 mmol/L')
    """
    unit = BY_NAME[variable].unit
    return number(variable, value) + _UNITS.get(unit, f" {unit}")


def level(variable: str, value: float) -> str | None:
    return None if value != value else f"{BY_NAME[variable].label} is {amount(variable, value)}"


def course(variable: str, before: float, now: float, least: float) -> str | None:
    """The change over 6 h if it reaches `least`, and else the level.

    >>> course("fio2", 0.4, 0.6, 0.05), course("spo2", 95, 94, 2)
    ('FiO2 rose from 0.40 to 0.60 in 6 h', 'SpO2 is 94%')
    """
    if not abs(now - before) >= least - 1e-4:
        return level(variable, now)
    verb = "rose" if now > before else "fell"
    return f"{BY_NAME[variable].label} {verb} from {number(variable, before)} to {amount(variable, now)} in 6 h"


def duration(hours: float) -> str:
    """
    >>> duration(0.4), duration(5.2)
    ('less than 1 h', '5 h')
    """
    return "less than 1 h" if hours < 1 else f"{hours:.0f} h"
