"""Each variable's newest value and its age, which every assessment carries."""

import numpy as np
from numba import njit

from ardswatch.processors.features.view import Features, Floats, Ints
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import ID

AGE, MALE, HEIGHT, WEIGHT = ID["age"], ID["male"], ID["height"], ID["weight"]


@njit(cache=True)
def newest(
    times: Ints, values: Floats, counts: Ints, clock_ms: int, age: float, male: float, height: float, weight: float
) -> Features:
    """Row v is variable v's (value, age in hours), NaN where there is none. Turns `counts` into running ends."""
    latest = np.full((len(counts), 2), np.nan, np.float32)
    end = 0
    for variable in range(len(counts)):
        end += counts[variable]
        if counts[variable]:
            latest[variable, 0] = values[end - 1]
            latest[variable, 1] = (clock_ms - times[end - 1]) / HOUR_MS
        counts[variable] = end
    latest[AGE, 0], latest[MALE, 0], latest[HEIGHT, 0], latest[WEIGHT, 0] = age, male, height, weight
    return latest


def read(latest: bytes, variable: str, clock_ms: int) -> tuple[int, float] | None:
    """A variable's newest (time_ms, value) from an assessment's `latest`, to the second and to six digits."""
    if not latest:
        return None
    value, age_h = np.frombuffer(latest, np.float32, 2, ID[variable] * 8).tolist()
    if value != value:
        return None
    return (clock_ms - round(age_h * 3600) * 1000 if age_h == age_h else clock_ms), float(f"{value:.6g}")
