"""Fit a recipe, calibrate it on predictions for people whom it has not seen, and write the bundle."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace
from tqdm import tqdm

from ardswatch.models.bundle import Bundle, log_odds
from ardswatch.models.calibration import FEWEST_ONSETS, calibrated, count_onsets
from ardswatch.models.examples import Examples
from ardswatch.models.hours import ONSETS
from ardswatch.models.manifest import Manifest, write_bundle
from ardswatch.models.recipes import Fit, Recipe
from ardswatch.processors.errors import InputError
from ardswatch.processors.features.sets import FEATURE_SETS

FOLDS = 4


def train(
    recipe: Recipe,
    examples: Examples,
    out: Path,
    calibrate_on: Sequence[str] = (),
    alert_budget: float | None = None,
) -> Manifest:
    """By default, the cohorts that look like live feeds set the calibration and the thresholds."""
    hours, outcomes = examples.hours, examples.hours.drop("features")
    cohorts = {
        name: {
            "stays": examples.stays[name],
            **{f"onsets_{onset}": count_onsets(outcomes.filter(cohort=name), onset) for onset in ONSETS},
        }
        for name in examples.stays
    }
    onsets = {onset: sum(cohort[f"onsets_{onset}"] for cohort in cohorts.values()) for onset in ONSETS}
    if max(onsets.values()) < FEWEST_ONSETS:
        raise InputError(
            f"too few onsets to learn from: {onsets['pf']} by P/F and {onsets['sf']} by S/F come after hour 6, "
            f"and training needs {FEWEST_ONSETS} of one kind"
        )
    for onset in (onset for onset, count in onsets.items() if count < FEWEST_ONSETS):
        unlearnable = ["lead_sf"] if onset == "sf" else ["lead_pf", "next_met_h"]
        hours = hours.with_columns(pl.lit(np.inf).alias(name) for name in unlearnable)

    chosen = {
        onset: _calibration_cohorts(calibrate_on or examples.like_live_feeds(), cohorts, onset) for onset in ONSETS
    }
    if calibrate_on:
        chosen["pf"] = list(calibrate_on)
    scored, fold, cohort = pl.col("scored"), pl.col("person") % FOLDS, pl.col("cohort")
    with tqdm(total=FOLDS + 1, desc="Fitting", unit=" models", disable=None, delay=1) as progress:
        unseen = []
        for number in range(FOLDS):
            held_out = hours.filter(cohort.is_in(chosen["pf"] + chosen["sf"]), fold == number)
            unseen.append(
                _with_log_odds(held_out, recipe.feature_set, recipe.fit(hours.filter(scored, fold != number)))
            )
            progress.update()
        fit = recipe.fit(hours.filter(scored))
        progress.update()

    manifest = Manifest(
        recipe=recipe.name,
        feature_set=recipe.feature_set,
        features=FEATURE_SETS[recipe.feature_set].names,
        risk=fit.risk,
        risk_sf=fit.risk_sf,
        record={"ardswatch": version("ardswatch"), "cohorts": cohorts, **fit.record},
    )
    inputs = np.concatenate([examples.inputs[name] for name in chosen["pf"] or chosen["sf"]])
    by_onset = {onset: pl.concat(unseen).filter(cohort.is_in(names)) for onset, names in chosen.items()}
    return write_bundle(out, calibrated(manifest, by_onset, inputs, alert_budget), fit.members)


def recalibrate(bundle: Bundle, examples: Examples, out: Path, alert_budget: float | None) -> Manifest:
    """Keep a bundle's trees, and fit its scale and thresholds to stays that it was not trained on."""
    manifest = replace(bundle.manifest, record=bundle.manifest.record | {"recalibrated_from": bundle.version})
    hours = _with_log_odds(
        examples.hours, manifest.feature_set, Fit(bundle.members, manifest.risk, manifest.risk_sf, {})
    )
    inputs = np.concatenate(list(examples.inputs.values()))
    return write_bundle(out, calibrated(manifest, dict.fromkeys(ONSETS, hours), inputs, alert_budget), bundle.members)


def _calibration_cohorts(preferred: Sequence[str], cohorts: dict[str, dict[str, int]], onset: str) -> list[str]:
    """The preferred cohorts that have such onsets or, if those are too few, all that have."""
    counts = {name: count for name, cohort in cohorts.items() if (count := cohort[f"onsets_{onset}"])}
    enough = sum(counts.get(name, 0) for name in preferred) >= FEWEST_ONSETS
    return [name for name in counts if name in preferred or not enough]


def _with_log_odds(hours: pl.DataFrame, feature_set: str, fit: Fit) -> pl.DataFrame:
    names, rows = FEATURE_SETS[feature_set].names, hours["features"].to_numpy()
    columns = {
        f"log_odds_{onset}": pl.lit(None, pl.Float64)
        if by_route is None
        else pl.when("scored").then(pl.Series(by_route.max(axis=0)))
        for onset, by_route in zip(ONSETS, log_odds(fit.members, names, rows, fit.risk, fit.risk_sf), strict=True)
    }
    return hours.drop("features").with_columns(**columns)
