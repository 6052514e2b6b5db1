"""Stored stays as one row for each whole hour since admission, with what was known then and what came next.

Training and evaluation both start from this table. `row` points into the engine's assessments, so that each can
attach the features, risks or values that it needs.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal, TypeAlias

import numpy as np
import polars as pl

from ardswatch.models.trees import Array
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.definitions import MAX_VALID_SPO2, SEVERITY_RANK
from ardswatch.processors.events import RETRACTED
from ardswatch.processors.hypoxaemia import MOST_EPISODES
from ardswatch.processors.stays import Rows, Stays
from ardswatch.processors.times import FOREVER_MS, HOUR_MS, MINUTE_MS
from ardswatch.processors.variables import CADENCES, ID, Cadence

Onset: TypeAlias = Literal["pf", "sf"]
ONSETS: tuple[Onset, ...] = ("pf", "sf")

HORIZON_H = 12
LEAD_H = 6
"""A warning is in time if it stands this long before onset."""
FIRST_JUDGED_HOUR = 6
_RISK_HOLDS_MS = 6 * HOUR_MS
_SF_LIMIT = 315 + 1e-6
_SF_PAIRING_MS = 59 * MINUTE_MS
_LONGEST_STAY_H = 366 * 24
_IS_FACT = np.array([cadence is Cadence.FACT for cadence in CADENCES])

_COLUMNS = {
    "stay": pl.UInt64,  # stands for patient and admission
    "person": pl.UInt32,  # the same for all of a person's stays
    "hour": pl.Int32,
    "time_ms": pl.Int64,
    "row": pl.Int32,  # the assessment in force, or -1
    "followed": pl.Boolean,  # the next 12 h are on record, or the stay ended within them
    "lead_pf": pl.Float64,  # hours to the stay's first onset: infinite if there is none, negative after it
    "lead_sf": pl.Float64,
    "next_met_h": pl.Float32,  # hours to the next gas that meets the criterion, first or not
    "hypoxaemic": pl.Boolean,  # the latest gas met the criterion, so there is nothing to forecast
    "worst": pl.Int8,  # the rank of the stay's worst severity
}


def person_of(patient: str) -> int:
    """Stays named `<person>.<stay>` belong to one person, and are never split between fitting and judging."""
    return zlib.crc32(patient.partition(".")[0].encode())


def stay_of(assessment: Assessment) -> int:
    name = f"{assessment.authority}:{assessment.patient}:{assessment.stay}".encode()
    return zlib.crc32(name) << 32 | zlib.crc32(name[::-1])


def hours_of(stays: Stays, assessments: Sequence[Assessment]) -> pl.DataFrame:
    """`assessments` are the engine's for these stays, under the Berlin definition."""
    parts: list[tuple[Any, ...]] = []
    for positions, readings in _each_stay(stays, assessments):
        parts.append(_stay_hours([assessments[at] for at in positions], np.array(positions), readings))
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)] or [np.empty(0, int)] * len(_COLUMNS)
    return pl.DataFrame(dict(zip(_COLUMNS, columns, strict=True)), schema=_COLUMNS)


def at_risk(onset: Onset = "pf", first_hour: int = FIRST_JUDGED_HOUR) -> pl.Expr:
    """The hours before a stay's first onset whose outcome is known."""
    return pl.col("followed") & (pl.col("hour") >= first_hour) & (pl.col(f"lead_{onset}") > 0)


def matrix(blobs: Sequence[bytes], width: int) -> Array:
    """Assessments' `features` or `latest` as rows, with NaN for an empty one."""
    blank = np.full(width, np.nan, np.float32).tobytes()
    return np.frombuffer(b"".join([blob or blank for blob in blobs]), np.float32).reshape(len(blobs), width)


def _each_stay(stays: Stays, assessments: Sequence[Assessment]) -> Iterator[tuple[list[int], Rows]]:
    rows = stays.rows()
    rows = rows.take(np.flatnonzero((rows.status != RETRACTED) & ~_IS_FACT[rows.variable]))
    numbers = {identity: number for number, identity in enumerate(stays.identities)}
    bounds = np.searchsorted(rows.patient, np.arange(len(numbers) + 1))
    found: dict[tuple[str, str], dict[int, list[int]]] = {}
    name_of = attrgetter("patient", "authority", "stay")
    for (patient, authority, stay), ats in groupby(range(len(assessments)), lambda at: name_of(assessments[at])):
        found.setdefault((patient, authority), {}).setdefault(stay, []).extend(ats)
    for identity, admissions in found.items():
        if identity not in numbers:
            continue
        own = Rows(*(column[bounds[numbers[identity]] : bounds[numbers[identity] + 1]] for column in rows))
        runs = list(admissions.values())
        starts_ms = [-FOREVER_MS, *(_start_ms([assessments[at] for at in run]) for run in runs[1:]), FOREVER_MS]
        for number, run in enumerate(runs):
            inside = np.flatnonzero((own.time_ms >= starts_ms[number]) & (own.time_ms < starts_ms[number + 1]))
            if len(inside) and assessments[run[-1]].status != "merged":
                yield run, own.take(inside)


def _start_ms(assessments: list[Assessment]) -> int:
    admitted_ms = assessments[-1].admitted_ms
    return assessments[0].clock_ms if admitted_ms is None else admitted_ms


def _stay_hours(assessments: list[Assessment], positions: Array, readings: Rows) -> tuple[Any, ...]:
    last, start_ms = assessments[-1], _start_ms(assessments)
    offsets_h = (readings.time_ms - start_ms) / HOUR_MS
    end_h, later = offsets_h.max(), offsets_h[offsets_h > 0]
    hour = np.arange(int(np.ceil(later.min())) if len(later) else 0, min(int(end_h), _LONGEST_STAY_H) + 1)
    time_ms = start_ms + hour * HOUR_MS

    assessed_ms = np.array([assessment.time_ms for assessment in assessments])
    at = np.searchsorted(assessed_ms, time_ms, side="right") - 1
    row = np.where((at >= 0) & (time_ms - assessed_ms[at] <= _RISK_HOLDS_MS), positions[at], -1)

    # An assessment carries only the latest episodes, so the first is read before any is dropped.
    episodes = next((each.episodes for each in assessments if len(each.episodes) == MOST_EPISODES), last.episodes)
    onset_ms = episodes[0].first.time_ms if episodes else np.inf
    gas_ms = np.array(
        [each.verdict.time_ms if each.verdict and each.verdict.severity else np.inf for each in assessments]
    )
    met_ms = np.unique([*gas_ms, onset_ms, np.inf])
    worst = max((SEVERITY_RANK[episode.worst.severity] for episode in (*episodes, *last.episodes)), default=0)
    return (
        np.full(len(hour), stay_of(last), np.uint64),
        np.full(len(hour), person_of(last.patient)),
        hour,
        time_ms,
        row,
        (hour <= end_h - HORIZON_H) | (last.status == "discharged"),
        (onset_ms - time_ms) / HOUR_MS,
        (_sf_onset_ms(readings) - time_ms) / HOUR_MS,
        (met_ms[np.searchsorted(met_ms, time_ms, side="right")] - time_ms) / HOUR_MS,
        np.abs(time_ms - gas_ms[at]) <= HORIZON_H * HOUR_MS,
        np.full(len(hour), worst),
    )


def _sf_onset_ms(readings: Rows) -> float:
    """The first SpO2 of at most 97% that, over an FiO2 of the same hour, is at most 315."""
    is_fio2 = readings.variable == ID["fio2"]
    is_low = (readings.variable == ID["spo2"]) & (readings.value <= MAX_VALID_SPO2)
    if not (is_fio2.any() and is_low.any()):
        return np.inf
    order = np.argsort(readings.time_ms[is_fio2], kind="stable")
    fio2_ms, fio2, spo2_ms = readings.time_ms[is_fio2][order], readings.value[is_fio2][order], readings.time_ms[is_low]
    at = np.searchsorted(fio2_ms, spo2_ms, side="right") - 1
    met = (at >= 0) & (spo2_ms - fio2_ms[at] <= _SF_PAIRING_MS) & (readings.value[is_low] / fio2[at] <= _SF_LIMIT)
    return float(spo2_ms[met].min()) if met.any() else np.inf
