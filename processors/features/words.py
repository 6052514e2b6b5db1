"""Values as a clinician would write them."""

from ardswatch.processors.variables import BY_NAME

_DECIMALS = {"fio2": 2, "ph": 2} | dict.fromkeys(
    ("temperature", "lactate", "creatinine", "albumin", "wbc", "bilirubin", "potassium", "hemoglobin"), 1
)
_USUAL = {
    "fio2": 0.21, "o2_flow": 0, "spo2": 100, "resp_rate": 16, "heart_rate": 75, "temperature": 37, "sbp": 120, "map": 85
}  # fmt: skip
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
    """The change over 6 h if it reaches `least`, and else the level. Of an improvement, the levels are what warns.

    >>> course("fio2", 0.4, 0.6, 0.05), course("spo2", 95, 94, 2)
    ('FiO2 rose from 0.40 to 0.60 in 6 h', 'SpO2 is 94%')
    >>> course("fio2", 1, 0.8, 0.05)
    'FiO2 is 0.80, and was as high as 1.00 six hours ago'
    """
    if not abs(now - before) >= least - 1e-4:
        return level(variable, now)
    if abs(now - _USUAL[variable]) < abs(before - _USUAL[variable]):
        extreme = "high" if before > now else "low"
        return f"{level(variable, now)}, and was as {extreme} as {amount(variable, before)} six hours ago"
    verb = "rose" if now > before else "fell"
    return f"{BY_NAME[variable].label} {verb} from {number(variable, before)} to {amount(variable, now)} in 6 h"


def duration(hours: float) -> str:
    """
    >>> duration(0.4), duration(5.2)
    ('less than 1 h', '5 h')
    """
    return "less than 1 h" if hours < 1 else f"{hours:.0f} h"
