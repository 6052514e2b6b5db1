"""The values that detectors summarise, taken so that it matters little how often a monitor sends."""

from bisect import bisect_right
from itertools import groupby
from statistics import median_low

from ardswatch.processors.assessment import Assessment
from ardswatch.processors.features import latest
from ardswatch.processors.support import fio2_at
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import CADENCES, ID, VARIABLES, Cadence
from ardswatch.processors.window import Window

NAN = float("nan")
RATIOS = {"pf": ID["pao2"], "sf": ID["spo2"]}
BEDSIDE = tuple(v.name for v in VARIABLES if v.cadence in (Cadence.SIGNAL, Cadence.SETTING) and v.name != "ecmo")
RESULTS = tuple(v.name for v in VARIABLES if v.cadence is Cadence.RESULT)
_SOURCES = ID | RATIOS


def series(window: Window, name: str, after_ms: int, until_ms: int) -> list[float]:
    """A variable or a ratio over a span that excludes its start. A monitor's signal gives one median an hour."""
    variable = _SOURCES[name]
    rows = window.between(variable, after_ms + 1, until_ms)
    if name in RATIOS:
        rows = [(time_ms, oxygen / fio2[1]) for time_ms, oxygen in rows if (fio2 := fio2_at(window, time_ms))]
    if len(rows) > 1 and CADENCES[variable] is Cadence.SIGNAL:
        hours = groupby(rows, key=lambda row: (row[0] - after_ms - 1) // HOUR_MS)
        return [median_low([value for _, value in hour]) for _, hour in hours]
    return [value for _, value in rows]


def carried(window: Window, name: str, time_ms: int, max_age_ms: int) -> list[float]:
    """The last value up to a time, if there is one that recent."""
    times = window.times[_SOURCES[name]]
    at = bisect_right(times, time_ms)
    return series(window, name, times[at - 1] - 1, time_ms) if at and time_ms - times[at - 1] <= max_age_ms else []


def fact(assessment: Assessment, name: str) -> float:
    found = latest.read(assessment.latest, name, assessment.clock_ms)
    return found[1] if found else NAN
