"""Run stays through the whole engine, and note what it said at each hour."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import polars as pl

from ardswatch.models.burden import episode_table
from ardswatch.models.engine import Engine
from ardswatch.models.hours import Onset, at_risk, hours_of, matrix, stay_of
from ardswatch.models.parallel import over_chunks
from ardswatch.models.trees import Array
from ardswatch.processors import scores
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.definitions import MIN_PEEP_CMH2O
from ardswatch.processors.events import Event
from ardswatch.processors.records import Alert
from ardswatch.processors.stays import Stays
from ardswatch.processors.times import FOREVER_MS, MINUTE_MS, to_ms
from ardswatch.processors.variables import CADENCES, ID, VARIABLES, Cadence

LAB_DELAY_MS = 45 * MINUTE_MS
LATE_LABS = "late_labs"
"""The name of the run in which results arrive late. The model under test runs under the empty name."""
SCORES: dict[str, Callable[[scores.Values], scores.Score]] = {
    "LIPS": scores.lips,
    "NEWS2": scores.news2,
    "MEWS": scores.mews,
    "SIRS": scores.sirs,
}

_LABS = {each.id for each in VARIABLES if each.cadence is Cadence.RESULT} - {ID["gcs"], ID["urine_output"]}
_SCORED_FOR_H = np.array([48 if cadence is Cadence.RESULT else 6 for cadence in CADENCES])  # older values are missing
_SUPPORT_HOLDS_S = 6 * 3600
_EXPLAINED_ONE_IN = 40


class Observed(NamedTuple):
    hours: pl.DataFrame  # `models.hours` before onset, with `risk`, each other run's risk, and each score
    episodes: pl.DataFrame  # each run's early warnings
    contributions: pl.DataFrame  # SHAP values by topic, for a sample of the hours

    @staticmethod
    def joined(parts: Iterable["Observed"]) -> "Observed":
        return Observed(*(pl.concat(tables, how="diagonal") for tables in zip(*parts, strict=True)))


def observe(
    cohorts: Mapping[str, Stays], engine: Engine, others: Mapping[str, Engine], onset: Onset, jobs: int | None
) -> Observed:
    parts: list[Observed] = []
    for name, stays in cohorts.items():
        parts += over_chunks(partial(_observe_chunk, name, engine, others, onset), stays, name, jobs)
    return Observed.joined(parts)


def with_late_labs(events: list[Event]) -> list[Event]:
    """The same stay, with no laboratory result known sooner than 45 minutes after its draw."""
    moved = []
    for event in events:

        def known_ms(reading: tuple[int, int, float, int, int], arrived_ms: int = event.known_ms) -> int:
            return max(arrived_ms, reading[0] + LAB_DELAY_MS) if reading[1] in _LABS else arrived_ms

        if event.notices:
            moved.append(Event(event.patient, event.authority, event.known_ms, [], event.notices, replay=True))
        for time_ms, readings in groupby(sorted(event.readings, key=known_ms), known_ms):
            moved.append(Event(event.patient, event.authority, time_ms, list(readings), replay=True))
    return sorted(moved, key=lambda event: event.known_ms)


def _observe_chunk(cohort: str, engine: Engine, others: Mapping[str, Engine], onset: Onset, chunk: Stays) -> Observed:
    stays = list(chunk)
    hours, episodes, assessments = _run(engine, chunk, stays, onset)
    hours = hours.filter(pl.col(f"lead_{onset}") > 0).with_columns(cohort=pl.lit(cohort))
    runs = [episodes.with_columns(run=pl.lit(""))]
    reruns = {LATE_LABS: (engine, list(map(with_late_labs, stays)))} | {
        name: (each, stays) for name, each in others.items()
    }
    for name, (other, events) in reruns.items():
        theirs, episodes, _ = _run(other, chunk, events, onset)
        theirs = theirs.select("stay", "hour", pl.col("risk").alias(f"risk:{name}"))
        hours = hours.join(theirs, on=("stay", "hour"), how="left", maintain_order="left")
        runs.append(episodes.with_columns(run=pl.lit(name)))

    sampled = hours.filter(at_risk(onset), pl.col("risk").is_not_null())["row"].gather_every(_EXPLAINED_ONE_IN)
    rows = matrix([assessments[row].features for row in sampled], len(engine.bundle.features.names))
    contributions = pl.DataFrame(
        dict(zip(engine.bundle.topics, engine.bundle.contributions(rows, onset).T, strict=True))
    )
    return Observed(_with_bedside(hours, assessments), pl.concat(runs), contributions)


def _run(
    engine: Engine, chunk: Stays, stays: list[list[Event]], onset: Onset
) -> tuple[pl.DataFrame, pl.DataFrame, list[Assessment]]:
    assessments, risks, alerts = engine.score(stays)
    hours = hours_of(chunk, assessments)
    published = [risks[row] if row >= 0 else None for row in hours["row"]]
    columns = {"risk": "risk" if onset == "pf" else "risk_sf", "fused_risk": "fused_risk"}
    found = (
        pl.Series(name, [each and getattr(each, field) for each in published], pl.Float64)
        for name, field in columns.items()
    )
    return hours.with_columns(found), _warnings(assessments, alerts), assessments


def _warnings(assessments: Sequence[Assessment], alerts: Sequence[Alert]) -> pl.DataFrame:
    at_time = {(each.patient, each.authority, each.time_ms): each for each in assessments}
    episodes: dict[str, list[int]] = {}
    for alert in alerts:
        if alert.kind == "early_warning":
            time_ms = to_ms(alert.time)
            episode = episodes.setdefault(
                alert.episode, [stay_of(at_time[alert.patient, alert.authority, time_ms]), time_ms, 0]
            )
            episode[2] = time_ms if alert.phase in ("end", "withdraw") else FOREVER_MS
    return episode_table((stay, start_ms, end_ms) for stay, start_ms, end_ms in episodes.values())


def _with_bedside(hours: pl.DataFrame, assessments: Sequence[Assessment]) -> pl.DataFrame:
    """Add what the subgroups and the comparators need, from the newest values at each hour."""
    in_force = [assessments[row] if row >= 0 else None for row in hours["row"]]
    latest = matrix([each.latest if each else b"" for each in in_force], 2 * len(VARIABLES)).astype(np.float64)
    since_s = (hours["time_ms"].to_numpy() - np.array([each.clock_ms if each else 0 for each in in_force])) / 1000
    values, ages_s = latest[:, ::2].round(4), (latest[:, 1::2] * 3600).round() + since_s[:, None]

    charted = np.where(ages_s > _SCORED_FOR_H * 3600, np.nan, values)
    names = [variable.name for variable in VARIABLES]
    at_hand = [
        {name: value for name, value in zip(names, row, strict=True) if value == value} for row in charted.tolist()
    ]
    columns = [pl.Series("risk:ROX", [-rox if (rox := scores.rox(row)) else None for row in at_hand], pl.Float64)]
    for name, score in SCORES.items():
        found = list(map(score, at_hand))
        columns.append(pl.Series(f"risk:{name}", [float(each.points) for each in found], pl.Float64))
        columns.append(pl.Series(f"missing:{name}", [" ".join(each.missing) for each in found], pl.Categorical))
    return hours.with_columns(
        *columns,
        on_support=_on_support(values, ages_s),
        age=pl.Series(values[:, ID["age"]], nan_to_null=True),
        male=pl.Series(values[:, ID["male"]], nan_to_null=True),
    ).with_columns(pl.col("age", "male").max().over("stay"))


def _on_support(values: Array, ages_s: Array) -> Array:
    """PEEP of 5 or more in the last 6 h and no later extubation; ventilation stands in where there is no PEEP."""
    peep, ventilated = ID["peep"], ID["ventilated"]
    known = ages_s <= _SUPPORT_HOLDS_S
    extubated = (values[:, ventilated] == 0) & (ages_s[:, ventilated] < ages_s[:, peep])
    by_peep = (values[:, peep] >= MIN_PEEP_CMH2O) & ~extubated
    return np.asarray(np.where(known[:, peep], by_peep, known[:, ventilated] & (values[:, ventilated] == 1)))
