"""Features of what is charted by hand, for feeds with no oximeter or ventilator interface.

They are a block of the default features, and keep its rules on silence and on P/F. How often FiO2 and ventilation are
charted does show in them, which is why no model for a feed from devices may use them.
"""

from typing import Literal

import numpy as np
from numba import njit

from ardswatch.processors.features.view import Feature, Features, Floats, Ints
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import ID
from ardswatch.processors.window import WINDOW_MS

OLDEST_H = 24
LEVELS = ("sodium", "potassium", "glucose", "bilirubin", "hematocrit", "sao2", "urine_output", "dbp")
AGES = ("fio2", "ventilated", "gcs", "urine_output", "ph", "lactate", "creatinine", "hematocrit", "glucose", "sao2")
MEANS: dict[str, Literal[-1, 0, 1]] = {"gcs": 0, "urine_output": 0, "ph": 0, "paco2": 0, "pao2": -1, "fio2": 1}
SPANS_H = (6, 24)

_TOPICS = {"fio2": "oxygen", "ventilated": "support", "pao2": "pf"}
CHARTING = (
    *(Feature(name, name) for name in LEVELS),
    *(Feature(f"{name}_charted_h", _TOPICS.get(name, name), -1) for name in AGES),
    *(
        Feature(f"{name}_charted_mean_{span_h}h", _TOPICS.get(name, name), effect)
        for name, effect in MEANS.items()
        for span_h in SPANS_H
    ),
)
_LEVEL_IDS, _AGE_IDS, _MEAN_IDS = (tuple(ID[name] for name in names) for names in (LEVELS, AGES, MEANS))


@njit(cache=True, inline="always")
def charting(times: Ints, values: Floats, spans: Ints, latest: Features, out: Features) -> None:
    """Fill `out`, which starts as NaN. Means run back from a variable's own newest value."""
    at = 0
    for variable in _LEVEL_IDS:
        if latest[variable, 1] <= WINDOW_MS / HOUR_MS:
            out[at] = latest[variable, 0]
        at += 1
    for variable in _AGE_IDS:
        out[at] = latest[variable, 1] if latest[variable, 1] < OLDEST_H else np.float32(OLDEST_H)
        at += 1
    for variable in _MEAN_IDS:
        start, stop = spans[variable, 0], spans[variable, 1]
        row, total = stop, 0.0
        for span_h in SPANS_H:
            while row > start and times[stop - 1] - times[row - 1] < span_h * HOUR_MS:
                row -= 1
                total += values[row]
            if latest[variable, 1] <= (WINDOW_MS / HOUR_MS - OLDEST_H):
                out[at] = total / (stop - row)
            at += 1
