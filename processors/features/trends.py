"""The default forecast's features. Statistics are taken over hourly medians, so the sampling rate does not show."""

import numpy as np
from numba import njit

from ardswatch.processors.features.view import Features, FeatureSet, Floats, Ints
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import ID

_TRENDED = ("heart_rate", "resp_rate", "spo2", "sbp", "map", "temperature", "fio2", "peep", "o2_flow", "pao2", "gcs")
_LAST_ONLY = (
    "ventilated",
    "paco2",
    "ph",
    "lactate",
    "bicarbonate",
    "creatinine",
    "bun",
    "wbc",
    "platelets",
    "age",
    "weight",
)
_STATISTICS = ("last", "age_h", "min_6h", "max_6h", "mean_6h", "min_24h", "max_24h", "mean_24h")
NAMES = (
    *(f"{name}_{statistic}" for name in _TRENDED for statistic in _STATISTICS),
    *(f"{name}_{statistic}" for name in _LAST_ONLY for statistic in _STATISTICS[:2]),
    "pf",
    "sf",
    "hours_in_unit",
)
_TRENDED_IDS = tuple(ID[name] for name in _TRENDED)
_LAST_ONLY_IDS = tuple(ID[name] for name in _LAST_ONLY)
_FIO2, _PAO2, _SPO2 = ID["fio2"], ID["pao2"], ID["spo2"]


@njit(cache=True)
def _kernel(times: Ints, values: Floats, ends: Ints, latest: Features, clock_ms: int, hours_in_unit: float) -> Features:
    out = np.full(len(_TRENDED_IDS) * 8 + len(_LAST_ONLY_IDS) * 2 + 3, np.nan, np.float32)
    at = 0
    for variable in _TRENDED_IDS:
        out[at], out[at + 1] = latest[variable, 0], latest[variable, 1]
        start, row = ends[variable - 1] if variable else 0, ends[variable]
        low, high, total, count = np.inf, -np.inf, 0.0, 0
        for span, span_h in enumerate((6, 24)):
            while row > start and clock_ms - times[row - 1] < span_h * HOUR_MS:
                stop, hour = row, (clock_ms - times[row - 1]) // HOUR_MS
                while row > start and (clock_ms - times[row - 1]) // HOUR_MS == hour:
                    row -= 1
                median = values[row] if stop - row == 1 else np.median(values[row:stop])
                low, high, total, count = min(low, median), max(high, median), total + median, count + 1
            if count:
                out[at + 2 + 3 * span], out[at + 3 + 3 * span], out[at + 4 + 3 * span] = low, high, total / count
        at += 8
    for variable in _LAST_ONLY_IDS:
        out[at], out[at + 1] = latest[variable, 0], latest[variable, 1]
        at += 2
    out[at] = latest[_PAO2, 0] / latest[_FIO2, 0]
    out[at + 1] = latest[_SPO2, 0] / latest[_FIO2, 0]
    out[at + 2] = hours_in_unit
    return out


TRENDS = FeatureSet(NAMES, _kernel)
