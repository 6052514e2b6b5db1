"""The wall clock, in the unit of every time in the topics."""

import time


def wall_ms() -> int:
    return time.time_ns() // 1_000_000
