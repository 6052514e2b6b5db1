"""Run stored stays through the engine's windows, and keep each hour's features and outcome for fitting."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from ardswatch.models.hours import LEAD_H, hours_of, matrix, stay_of
from ardswatch.models.parallel import over_chunks
from ardswatch.models.trees import Array
from ardswatch.processors.assessing import Method
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.features.sets import FEATURE_SETS
from ardswatch.processors.rules import Rules
from ardswatch.processors.stays import Stays
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import ID, VARIABLES
from ardswatch.processors.ward import assess_stays

SAMPLED_EVERY_H = 6
"""Inputs are sampled this often for each patient, here and in service, to compare their distributions."""

_LIVE_FEED = (ID["spo2"], ID["pao2"], ID["peep"])


class Examples(NamedTuple):
    hours: pl.DataFrame  # `models.hours`, with `cohort`, `scored`, `features` and `gas_pf`
    inputs: dict[str, Array]  # for each cohort, samples of every variable's fresh values
    stays: dict[str, int]

    def like_live_feeds(self) -> list[str]:
        """The cohorts that have SpO2, PaO2 and PEEP together or, if none has, all."""
        found = [name for name, inputs in self.inputs.items() if np.isfinite(inputs[:, _LIVE_FEED]).any(axis=0).all()]
        return found or list(self.inputs)


def collect(cohorts: Mapping[str, Stays], feature_set: str, rules: Rules, jobs: int | None) -> Examples:
    tables, inputs = [], {}
    for name, stays in cohorts.items():
        parts = list(over_chunks(partial(_of_chunk, feature_set, rules), stays, name, jobs))
        tables += [hours.with_columns(cohort=pl.lit(name, pl.Enum(list(cohorts)))) for hours, _ in parts]
        inputs[name] = np.concatenate([sample for _, sample in parts])
    return Examples(pl.concat(tables), inputs, {name: len(stays) for name, stays in cohorts.items()})


def fresh_values(latest: Array) -> Array:
    """From rows of assessments' `latest`: each variable's value, or NaN if it is older than the sampling interval."""
    return np.where(latest[..., 1::2] >= SAMPLED_EVERY_H, np.nan, latest[..., ::2])


def _of_chunk(feature_set: str, rules: Rules, chunk: Stays) -> tuple[pl.DataFrame, Array]:
    features = FEATURE_SETS[feature_set]
    assessments = assess_stays(chunk, Method(rules, features))
    hours = hours_of(chunk, assessments)
    blobs = [assessments[row].features if row >= 0 else b"" for row in hours["row"]]
    hours = hours.with_columns(
        scored=pl.Series([bool(blob) for blob in blobs], dtype=pl.Boolean),
        features=pl.Series(matrix(blobs, len(features.names)), dtype=pl.Array(pl.Float32, len(features.names))),
    )
    sampled = hours.filter(pl.col("scored"), pl.col("hour") % SAMPLED_EVERY_H == 0)["row"]
    latest = matrix([assessments[row].latest for row in sampled], 2 * len(VARIABLES))
    return _with_gases(hours, assessments), fresh_values(latest)


def _with_gases(hours: pl.DataFrame, assessments: Sequence[Assessment]) -> pl.DataFrame:
    """Add `gas_pf`: the P/F of a gas that is drawn 6 to 7 h later."""
    gases = {
        (stay_of(assessment), verdict.time_ms - LEAD_H * HOUR_MS, verdict.value)
        for assessment in assessments
        if (verdict := assessment.verdict) and assessment.clock_ms - verdict.time_ms < HOUR_MS
    }
    table = pl.DataFrame(sorted(gases), {"stay": pl.UInt64, "time_ms": pl.Int64, "gas_pf": pl.Float32}, orient="row")
    return hours.join_asof(
        table, on="time_ms", by="stay", strategy="forward", tolerance=HOUR_MS - 1, check_sortedness=False
    )
