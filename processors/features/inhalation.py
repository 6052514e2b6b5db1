"""The inhalation-injury paper's features: the least, mean and greatest of three vital signs over 90 h.

The paper takes them from 96 h to 6 h before a blood gas. In service that span ends now, and the gas is 6 h ahead. They
are taken over hourly medians, so that a monitor's artefacts do not set them. Temperature is in °F, as in its rules.
"""

from collections.abc import Mapping

import numpy as np
from numba import njit

from ardswatch.processors.features.view import Feature, Features, FeatureSet, Floats, Ints
from ardswatch.processors.features.words import amount, number
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import BY_NAME, ID

SPAN_H = 90
_SIGNS = {"heart_rate": "HR", "resp_rate": "resp", "temperature": "temp"}  # as the paper abbreviates them
_STATISTICS = ("min", "mean", "max")
_FEATURES = tuple(Feature(f"{short}_96h_6h_{each}", name) for name, short in _SIGNS.items() for each in _STATISTICS)
_IDS, _TEMPERATURE = tuple(ID[name] for name in _SIGNS), ID["temperature"]


@njit(cache=True, error_model="numpy")
def _fill(times: Ints, values: Floats, spans: Ints, clock_ms: int, out: Features) -> None:
    for at, variable in enumerate(_IDS):
        start, row = spans[variable, 0], spans[variable, 1]
        low, high, total, count = np.inf, -np.inf, 0.0, 0
        while row > start and clock_ms - times[row - 1] < SPAN_H * HOUR_MS:
            stop, hour = row, (clock_ms - times[row - 1]) // HOUR_MS
            while row > start and (clock_ms - times[row - 1]) // HOUR_MS == hour:
                row -= 1
            median = values[row] if stop - row == 1 else np.median(values[row:stop])
            median = median * 1.8 + 32 if variable == _TEMPERATURE else median
            low, high, total, count = min(low, median), max(high, median), total + median, count + 1
        if count:
            out[3 * at], out[3 * at + 1], out[3 * at + 2] = low, total / count, high


@njit(cache=True, error_model="numpy")
def _kernel(
    times: Ints, values: Floats, spans: Ints, latest: Features, clocks_ms: Ints, hours_in_unit: Floats
) -> Features:
    out = np.full((len(clocks_ms), 9), np.nan, np.float32)
    for at, clock_ms in enumerate(clocks_ms):
        _fill(times, values, spans[at], clock_ms, out[at])
    return out


def _describe(topic: str, values: Mapping[str, float]) -> str | None:
    found = [values[f"{_SIGNS[topic]}_96h_6h_{each}"] for each in _STATISTICS]
    low, mean, high = [(value - 32) / 1.8 for value in found] if topic == "temperature" else found
    if mean != mean:
        return None
    span = f"from {number(topic, low)} to {number(topic, high)}"
    return f"{BY_NAME[topic].label} averaged {amount(topic, mean)} ({span}) over the last {SPAN_H} h"


INHALATION = FeatureSet("inhalation", _FEATURES, _kernel, _describe)
