"""A patient's last 96 hours, from the store."""

from bisect import bisect_right
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any, Final, TypeAlias

from msgspec import Raw, Struct

from ardswatch.processors.assessment import Assessment
from ardswatch.processors.definitions import MAX_VALID_SPO2, altitude_factor
from ardswatch.processors.features import latest
from ardswatch.processors.records import Status
from ardswatch.processors.support import FIO2_MAX_AGE_MS
from ardswatch.processors.times import NEVER_MS, to_datetime
from ardswatch.processors.variables import BY_NAME, ID
from ardswatch.streams.web.census import HISTORY_MS
from ardswatch.streams.web.store import Store, ValuesRow

PLOTTED: Final = ("fio2", "peep", "spo2", "resp_rate", "heart_rate", "map", "temperature")
_PLOTTED_BYTES: Final = 8 * (1 + max(ID[name] for name in PLOTTED))
_SAME_TIME_MS: Final = 2000  # `latest` gives times to the second
_RECENT: Final = f"chart = ?1 AND time_ms >= (SELECT max(time_ms) FROM {{0}} WHERE chart = ?1) - {HISTORY_MS}"

_Point: TypeAlias = tuple[int, float | None]


class PastRisk(Struct, gc=False):
    """The risks as they were published at this time."""

    time: datetime
    status: Status
    risk: float | None
    risk_sf: float | None
    fused_risk: float | None


class Series(Struct):
    """The values of one variable that assessments rested on, oldest first."""

    unit: str
    times: list[datetime]
    values: list[float]


def values_row(chart: str, assessment: Assessment, offset: int) -> ValuesRow:
    verdict = assessment.verdict
    return (
        chart,
        assessment.time_ms,
        offset,
        assessment.clock_ms,
        assessment.latest[:_PLOTTED_BYTES],
        verdict.time_ms if verdict else NEVER_MS,
        verdict.value if verdict and verdict.ratio == "pf" else None,
    )


async def risks(store: Store, chart: str) -> list[PastRisk]:
    query = f"SELECT time_ms, status, risk, risk_sf, fused_risk FROM risks WHERE {_RECENT.format('risks')} ORDER BY 1"
    return await store.select(query, (chart,), lambda rows: [PastRisk(to_datetime(at), *rest) for at, *rest in rows])


async def measurements(store: Store, chart: str, altitude_m: float) -> dict[str, Series]:
    query = f"SELECT clock_ms, latest, verdict_ms, pf FROM newest WHERE {_RECENT.format('newest')} ORDER BY time_ms"
    return await store.select(query, (chart,), partial(_series, altitude_m=altitude_m))


async def alerts(store: Store, chart: str | None, limit: int, before: int | None = None) -> list[tuple[int, Raw]]:
    """Newest first, each with its number in the store."""
    query = f"SELECT number, content FROM alerts WHERE {'chart = ?1 AND' * bool(chart)} number < ?2 ORDER BY 1 DESC"
    values = chart, before or 2**62, limit
    return await store.select(f"{query} LIMIT ?3", values, lambda rows: [(at, Raw(each)) for at, each in rows])


def _series(rows: list[Any], altitude_m: float) -> dict[str, Series]:
    points = {"pf": _standing((verdict_ms, pf) for _, _, verdict_ms, pf in rows)}
    for name in PLOTTED:
        newest = (latest.read(values, name, clock_ms) or (NEVER_MS, None) for clock_ms, values, _, _ in rows)
        points[name] = _standing(newest)
    points["sf"] = _sf(points["spo2"], points["fio2"], altitude_factor(altitude_m))
    units = {"pf": "mmHg", "sf": "%"} | {name: BY_NAME[name].unit for name in PLOTTED}
    return {
        name: Series(unit, [to_datetime(at) for at, _ in points[name]], [round(value, 2) for _, value in points[name]])
        for name, unit in units.items()
    }


def _standing(newest: Iterable[_Point]) -> list[tuple[int, float]]:
    """From each assessment's newest value, those that still stand: if the newest goes back, later ones were retracted.

    >>> _standing([(0, 90), (60_000, 9), (60_000, 91), (120_000, 50), (60_000, 91)])
    [(0, 90), (60000, 91)]
    """
    points: list[tuple[int, float]] = []
    for time_ms, value in newest:
        while points and points[-1][0] > time_ms - _SAME_TIME_MS:
            points.pop()
        if value is not None:
            points.append((time_ms, value))
    return points


def _sf(spo2: list[tuple[int, float]], fio2: list[tuple[int, float]], factor: float) -> list[tuple[int, float]]:
    ratios, fio2_times = [], [time_ms for time_ms, _ in fio2]
    for time_ms, saturation in spo2:
        at = bisect_right(fio2_times, time_ms + _SAME_TIME_MS) - 1
        if saturation <= MAX_VALID_SPO2 and at >= 0 and time_ms - fio2_times[at] <= FIO2_MAX_AGE_MS:
            ratios.append((time_ms, saturation / fio2[at][1] * factor))
    return ratios
