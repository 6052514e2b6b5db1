"""What a policy's warnings cost and catch: hours under warning, episodes, and onsets warned of in time."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import polars as pl

from ardswatch.models.hours import HORIZON_H, LEAD_H, at_risk
from ardswatch.models.trees import Array
from ardswatch.processors.policy import Policy, Watch
from ardswatch.processors.times import FOREVER_MS, HOUR_MS

RELEASE_RATIO = 0.4
HOLD_MS = HOUR_MS
OPERATING_POINTS = {"sensitive": 0.2, "balanced": 0.11, "specific": 0.05}
DEFAULT_POINT = "balanced"
TALLIES = ("hours", "warned_hours", "episodes", "true_episodes", "onsets", "warned_in_time")
_TRIED_SHARES = (
    0.002,
    0.005,
    0.01,
    0.02,
    0.03,
    0.04,
    0.055,
    0.07,
    0.085,
    0.1,
    0.12,
    0.14,
    0.17,
    0.2,
    0.25,
    0.3,
    0.4,
    0.5,
)
_EPISODE = {"stay": pl.UInt64, "start_ms": pl.Int64, "end_ms": pl.Int64}


def episode_table(episodes: Iterable[tuple[int, int, int]]) -> pl.DataFrame:
    """From (stay, start_ms, end_ms). An episode that never ended has FOREVER_MS."""
    return pl.DataFrame(list(episodes), _EPISODE, orient="row")


def simulate(hours: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    """The episodes that a policy gives on hourly `risk`. `hours` holds each stay's rows together, in order."""
    hours = hours.filter(pl.col("lead_pf") > 0).filter((pl.col("risk") >= policy.threshold).cum_max().over("stay"))
    stays, times_ms, risks, leads_h = (hours[name].to_list() for name in ("stay", "time_ms", "risk", "lead_pf"))
    episodes = []
    for first, after in pairwise([*np.flatnonzero(hours["stay"].is_first_distinct()).tolist(), len(hours)]):
        watch, start_ms = Watch(), 0
        for time_ms, risk in zip(times_ms[first:after], risks[first:after], strict=True):
            if phase := watch.step(policy, time_ms, risk, False):
                if phase == "end":
                    episodes.append((stays[first], start_ms, time_ms))
                start_ms = time_ms
        if watch.state != "quiet":
            lead_h = leads_h[after - 1]
            end_ms = times_ms[after - 1] + round(lead_h * HOUR_MS) if lead_h <= 1 else FOREVER_MS
            episodes.append((stays[first], start_ms, end_ms))
    return episode_table(episodes)


def with_warnings(judged: pl.DataFrame, episodes: pl.DataFrame) -> pl.DataFrame:
    """Add `warned`, and `start_ms` of the latest episode."""
    latest = episodes.sort("start_ms", "end_ms")
    joined = judged.join_asof(latest, left_on="time_ms", right_on="start_ms", by="stay", check_sortedness=False)
    return joined.with_columns(warned=(pl.col("time_ms") < pl.col("end_ms")).fill_null(False)).drop("end_ms")


def tally(hours: pl.DataFrame, episodes: pl.DataFrame) -> pl.DataFrame:
    """`TALLIES` for each stay. An episode counts if it touches the hours at risk, and is true if onset follows its
    end within 12 h."""
    lead, warned = pl.col("lead_pf"), pl.col("warned")
    in_time = lead.is_between(LEAD_H, HORIZON_H)
    stays = (
        with_warnings(hours.filter(at_risk()), episodes)
        .group_by("stay", maintain_order=True)
        .agg(
            pl.col("person").first(),
            hours=pl.len(),
            warned_hours=warned.sum(),
            onsets=in_time.any(),
            warned_in_time=(in_time & warned).any(),
            since_ms=pl.col("time_ms").min(),
            until_ms=pl.col("time_ms").max(),
            lead_h=lead.min(),
        )
    )
    until_ms, lead_h = pl.col("until_ms"), pl.col("lead_h")
    end_ms = pl.when(pl.col("end_ms") == FOREVER_MS).then(until_ms).otherwise("end_ms")
    counted = (
        episodes.join(stays, on="stay")
        .filter((pl.col("start_ms") - until_ms) / HOUR_MS < lead_h.clip(upper_bound=1), end_ms >= pl.col("since_ms"))
        .group_by("stay")
        .agg(episodes=pl.len(), true_episodes=(lead_h + (until_ms - end_ms) / HOUR_MS <= HORIZON_H).sum())
    )
    joined = stays.join(counted, on="stay", how="left", maintain_order="left")
    return joined.select("person", pl.col(TALLIES).fill_null(0).cast(pl.Float64))


def rates(totals: Array) -> dict[str, float]:
    """From the sums of `TALLIES`. NaN where there is nothing to divide by."""
    hours, warned_hours, episodes, true_episodes, onsets, warned_in_time = totals
    with np.errstate(invalid="ignore", divide="ignore"):
        return {
            "alerts_warned_in_time": float(warned_in_time / onsets),
            "alerts_share_of_hours": float(warned_hours / hours),
            "alerts_episodes_per_patient_day": float(episodes / hours * 24),
            "alerts_ppv": float(true_episodes / episodes),
        }


def burden_of(hours: pl.DataFrame, policy: Policy) -> dict[str, float]:
    return rates(tally(hours, simulate(hours, policy)).select(TALLIES).to_numpy().sum(axis=0))


def policies_to_try(hours: pl.DataFrame) -> list[Policy]:
    """From strict to ready, with thresholds that 0.2% to 50% of these hours reach."""
    risks = hours.filter(at_risk())["risk"].fill_null(0).to_numpy()
    thresholds = np.unique(np.quantile(risks, 1 - np.array(_TRIED_SHARES)).round(6).clip(1e-6, 1))[::-1].tolist()
    return [Policy(threshold, round(threshold * RELEASE_RATIO, 6), HOLD_MS) for threshold in thresholds]


def measure_budgets(hours: pl.DataFrame) -> list[tuple[float, Policy]]:
    """Policies after the share of these hours that each warns for."""
    return [(round(burden_of(hours, each)["alerts_share_of_hours"], 5), each) for each in policies_to_try(hours)]
