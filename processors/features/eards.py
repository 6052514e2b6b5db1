"""eARDS's features (Singhal et al., PLoS ONE 2021;16:e0257056): five statistics of eight 2 h medians.

    |-- 2 h --|-- 2 h --|   ...   |-- 2 h --| clock      an empty bin repeats the one before it

The paper's list of variables is in a supplement, so these are the vitals and labs that the event table has.
"""

from collections.abc import Mapping

import numpy as np
from numba import njit

from ardswatch.processors.features.latest import AGE, MALE
from ardswatch.processors.features.view import Feature, Features, FeatureSet, Floats, Ints
from ardswatch.processors.features.words import amount, number
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import BY_NAME, ID

BIN_MS, BINS = 2 * HOUR_MS, 8
STATISTICS = ("min", "max", "median", "std", "skew")
MEASURED = (
    *("heart_rate", "resp_rate", "spo2", "sbp", "dbp", "map", "temperature", "fio2", "o2_flow", "pao2", "paco2", "ph"),
    *("sao2", "lactate", "bicarbonate", "sodium", "potassium", "creatinine", "bun", "glucose", "bilirubin", "albumin"),
    *("hemoglobin", "hematocrit", "wbc", "platelets", "procalcitonin", "bnp"),
)
_FLAGS = {
    "oxygen_therapy": "on oxygen therapy",
    "ventilation": "on mechanical ventilation",
    "male": "male",
    "age_18_40": "aged 18 to 40",
    "age_41_60": "aged 41 to 60",
    "age_61_80": "aged 61 to 80",
    "age_over_80": "aged over 80",
}
_FEATURES = (
    *(Feature(f"{name}_{statistic}", name) for name in MEASURED for statistic in STATISTICS),
    *(Feature(name, name) for name in _FLAGS),
)
_IDS, _WIDTH = tuple(ID[name] for name in MEASURED), len(_FEATURES)
_FIO2, _FLOW, _PEEP, _VENTILATED = ID["fio2"], ID["o2_flow"], ID["peep"], ID["ventilated"]


@njit(cache=True, error_model="numpy")
def _bins(times: Ints, values: Floats, start: int, stop: int, clock_ms: int, out: Floats) -> int:
    """Write the medians, newest first, and count them: there are none before the variable's first value."""
    for count in range(BINS):
        while stop > start and times[stop - 1] > clock_ms - count * BIN_MS:
            stop -= 1
        if stop == start:
            return count
        first, newest_bin = stop - 1, (clock_ms - times[stop - 1]) // BIN_MS
        while first > start and (clock_ms - times[first - 1]) // BIN_MS == newest_bin:
            first -= 1
        out[count] = (values[first] + values[stop - 1]) / 2 if stop - first <= 2 else np.median(values[first:stop])
    return BINS


@njit(cache=True, error_model="numpy")
def _fill(times: Ints, values: Floats, spans: Ints, latest: Features, clock_ms: int, out: Features) -> None:
    medians = np.empty(BINS)
    at = 0
    for variable in _IDS:
        count = _bins(times, values, spans[variable, 0], spans[variable, 1], clock_ms, medians)
        if count:
            bins = medians[:count]
            low, high = bins.min(), bins.max()
            out[at], out[at + 1], out[at + 2], out[at + 3], out[at + 4] = low, high, low, 0, 0
            if low < high:
                deviations, spread = bins - bins.mean(), bins.std()
                out[at + 2], out[at + 3], out[at + 4] = np.median(bins), spread, (deviations**3).mean() / spread**3
        at += 5
    given = np.where(latest[:, 1] < BINS * BIN_MS / HOUR_MS, latest[:, 0], 0)
    out[at] = given[_FIO2] > 0.215 or given[_FLOW] > 0
    out[at + 1] = given[_VENTILATED] > 0 or given[_PEEP] > 0
    out[at + 2] = latest[MALE, 0]
    age = latest[AGE, 0]
    if not np.isnan(age):
        out[at + 3 :] = 0
        out[at + 3 + int(age >= 41) + int(age >= 61) + int(age >= 81)] = 1


@njit(cache=True, error_model="numpy")
def _kernel(
    times: Ints, values: Floats, spans: Ints, latest: Features, clocks_ms: Ints, hours_in_unit: Floats
) -> Features:
    out = np.full((len(clocks_ms), _WIDTH), np.nan, np.float32)
    for at, clock_ms in enumerate(clocks_ms):
        _fill(times, values, spans[at], latest[at], clock_ms, out[at])
    return out


def _describe(topic: str, values: Mapping[str, float]) -> str | None:
    if topic in _FLAGS:
        return _FLAGS[topic] if values[topic] == 1 else None
    low, high, label = values[f"{topic}_min"], values[f"{topic}_max"], BY_NAME[topic].label
    if low != low:
        return None
    if number(topic, low) == number(topic, high):
        return f"{label} is {amount(topic, low)}"
    return f"{label} ranged from {number(topic, low)} to {amount(topic, high)} in 16 h"


EARDS = FeatureSet("eards", _FEATURES, _kernel, _describe)
