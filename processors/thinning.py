"""Which values of one variable a time bucket keeps, so that a window's size does not depend on the sampling rate."""

from typing import TypeAlias

from ardswatch.processors.variables import Cadence

Row: TypeAlias = tuple[int, float, int]
"""(time_ms, value, tag)"""

SOURCE_BITS = 0x0F
STATUS_SHIFT = 4

# Rows in a five-minute slot, and in an hour of the window's older part.
_CAPACITY = {Cadence.SIGNAL: (1, 1), Cadence.SETTING: (4, 8), Cadence.RESULT: (3, 12)}


def thin(rows: list[Row], cadence: Cadence, coarse: bool) -> list[Row]:
    """Choose among one bucket's rows, which are in time order.

    A signal keeps its last value, and a setting both ends of each run of equal values:

    >>> rows = [(1, 5.0, 0), (2, 5.0, 0), (3, 5.0, 0), (4, 8.0, 0)]
    >>> thin(rows, Cadence.SIGNAL, False), thin(rows, Cadence.SETTING, False)
    ([(4, 8.0, 0)], [(1, 5.0, 0), (3, 5.0, 0), (4, 8.0, 0)])
    """
    capacity = _CAPACITY[cadence][coarse]
    if cadence is not Cadence.RESULT:
        best_source = min(tag & SOURCE_BITS for _, _, tag in rows)
        rows = [row for row in rows if row[2] & SOURCE_BITS == best_source]
    if cadence is not Cadence.SETTING:
        return rows[-capacity:]
    last = len(rows) - 1
    ends = [row for at, row in enumerate(rows) if at in (0, last) or not rows[at - 1][1] == row[1] == rows[at + 1][1]]
    return ends if len(ends) <= capacity else [*ends[: capacity - 1], ends[-1]]
