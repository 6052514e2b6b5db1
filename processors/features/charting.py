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
LEVELS = ("urine_output", "dbp")
AGES = ("fio2", "ventilated", "gcs", "urine_output", "ph", "lactate", "creatinine", "hematocrit", "glucose", "sao2")
MEANS: dict[str, Literal[-1, 0, 1]] = {"gcs": 0, "urine_output": 0, "ph": 0, "paco2": 0, "pao2": -1, "fio2": 1}
SPANS_H = (6, 24)
GAPS = ("fio2", "ventilated", "gcs", "urine_output", "pao2")
_STATISTICS = (*(f"mean_{span_h}h" for span_h in SPANS_H), "lowest_24h", "highest_24h")

_TOPICS = {"fio2": "oxygen", "ventilated": "support", "pao2": "pf"}
CHARTING = (
    *(Feature(name, name) for name in LEVELS),
    *(Feature(f"{name}_charted_h", _TOPICS.get(name, name), -1) for name in AGES),
    *(
        Feature(f"{name}_charted_{statistic}", _TOPICS.get(name, name), effect)
        for name, effect in MEANS.items()
        for statistic in _STATISTICS
    ),
    *(Feature(f"{name}_charted_gap_h", _TOPICS.get(name, name)) for name in GAPS),  # between the last two values
)
_LEVEL_IDS, _AGE_IDS, _MEAN_IDS, _GAP_IDS = (tuple(ID[name] for name in names) for names in (LEVELS, AGES, MEANS, GAPS))
_RECENT_H = WINDOW_MS / HOUR_MS - OLDEST_H  # a newest value of this age still has its day before it in the window


@njit(cache=True, inline="always")
def charting(times: Ints, values: Floats, spans: Ints, latest: Features, out: Features) -> None:
    """Fill `out`, which starts as NaN. Statistics run back from a variable's own newest value."""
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
        if latest[variable, 1] <= _RECENT_H:
            row, total, lowest, highest = stop, 0.0, np.inf, -np.inf
            for number, span_h in enumerate(SPANS_H):
                while row > start and times[stop - 1] - times[row - 1] < span_h * HOUR_MS:
                    row -= 1
                    total, lowest, highest = total + values[row], min(lowest, values[row]), max(highest, values[row])
                out[at + number] = total / (stop - row)
            out[at + len(SPANS_H)], out[at + len(SPANS_H) + 1] = lowest, highest
        at += len(_STATISTICS)
    for variable in _GAP_IDS:
        start, stop = spans[variable, 0], spans[variable, 1]
        if latest[variable, 1] <= _RECENT_H and stop - start > 1:
            gap_h = (times[stop - 1] - times[stop - 2]) / HOUR_MS
            out[at] = gap_h if gap_h < OLDEST_H else np.nan
        at += 1
