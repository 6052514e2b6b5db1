"""Each variable's newest value and its age, which every assessment carries."""

import numpy as np
from numba import njit

from ardswatch.processors.features.view import Features, Floats, Ints
from ardswatch.processors.times import HOUR_MS, NEVER_MS
from ardswatch.processors.variables import ID

BUILD = AGE, MALE, HEIGHT, WEIGHT = ID["age"], ID["male"], ID["height"], ID["weight"]
VITALS = tuple(ID[name] for name in ("heart_rate", "resp_rate", "spo2", "sbp", "map", "temperature"))
_SUPPORT = tuple(ID[name] for name in ("fio2", "peep", "o2_flow", "ventilated", "niv", "high_flow"))
_KIND = np.full(len(ID), -1)
_KIND[list(VITALS)], _KIND[list(_SUPPORT)], _KIND[ID["pao2"]] = 0, 1, 2


@njit(cache=True)
def newest(
    times: Ints, values: Floats, counts: Ints, instants_of_copy: Ints, clocks_ms: Ints, builds: Floats
) -> tuple[Ints, Features, Ints]:
    """From copies of windows, each with its `counts` of rows and some instants, three things for each instant.

    - Each variable's span of rows up to the instant's clock.
    - `latest`: row v is variable v's (value, age in hours), NaN where there is none.
    - The times of the newest vital sign, breathing support and blood gas.
    """
    spans = np.empty((len(clocks_ms), counts.shape[1], 2), np.int64)
    latest = np.full(spans.shape, np.nan, np.float32)
    newest_ms = np.full((len(clocks_ms), 3), NEVER_MS, np.int64)
    first = start = 0
    for copy, instants in enumerate(instants_of_copy):
        for variable in range(counts.shape[1]):
            stop, end, kind = start, start + counts[copy, variable], _KIND[variable]
            for instant in range(first, first + instants):
                while stop < end and times[stop] <= clocks_ms[instant]:
                    stop += 1
                spans[instant, variable, 0], spans[instant, variable, 1] = start, stop
                if stop > start:
                    latest[instant, variable, 0] = values[stop - 1]
                    latest[instant, variable, 1] = (clocks_ms[instant] - times[stop - 1]) / HOUR_MS
                    if kind >= 0:
                        newest_ms[instant, kind] = max(newest_ms[instant, kind], times[stop - 1])
            start = end
        first += instants
    for instant in range(len(clocks_ms)):
        for number, variable in enumerate(BUILD):
            latest[instant, variable, 0] = builds[instant, number]
    return spans, latest, newest_ms


def read(latest: bytes, variable: str, clock_ms: int) -> tuple[int, float] | None:
    """A variable's newest (time_ms, value) from an assessment's `latest`, to the second and to six digits."""
    if not latest:
        return None
    value, age_h = np.frombuffer(latest, np.float32, 2, ID[variable] * 8).tolist()
    if value != value:
        return None
    return (clock_ms - round(age_h * 3600) * 1000 if age_h == age_h else clock_ms), float(f"{value:.6g}")
