"""The default forecast: two monotone XGBoost models, for the P/F and the S/F onset."""

import numpy as np
import polars as pl
import xgboost
from sklearn.linear_model import LogisticRegression

from ardswatch.models.hours import HORIZON_H, at_risk
from ardswatch.models.manifest import Forecast
from ardswatch.models.recipes import Fit, Recipe
from ardswatch.models.recipes.exporting import from_xgboost
from ardswatch.models.trees import Array, Trees
from ardswatch.processors.features.trends import CHARTED_EVERY_H, TRENDS

SF_SHARE = 0.2
"""The S/F model's part in `risk`. It has seen SpO2 and respiratory rate in twenty times as many stays."""

_BLUR_H = 6  # the label fades from 1 to 0 over this long on each side of the horizon
_MOST_ROWS = 40_000  # of each cohort and class; neighbouring hours say much the same
_PARAMETERS = {
    "objective": "binary:logistic",
    "max_depth": 4,
    "min_child_weight": 30,
    "reg_lambda": 20,
    "subsample": 0.7,
    "colsample_bytree": 0.5,
    "max_bin": 64,
    "nthread": 1,  # the same trees on any machine
}
_ROUNDS = {"pf": (260, 0.05), "sf": (160, 0.1)}  # (trees, learning rate)
_COLUMNS = [at for at, feature in enumerate(TRENDS.features) if feature.effect is not None]


def _fit(examples: pl.DataFrame) -> Fit:
    # Every gas that meets the criterion teaches, and not just a stay's first.
    tasks = {
        "pf": (pl.col("followed") & ~pl.col("hypoxaemic"), pl.col("next_met_h")),
        "sf": (at_risk("sf", first_hour=0), pl.col("lead_sf")),
    }
    members, forecasts = {}, {}
    for name, (usable, lead_h) in tasks.items():
        label = ((HORIZON_H + _BLUR_H - lead_h) / (2 * _BLUR_H)).clip(0, 1)
        rows = examples.drop("features").with_row_index("at").filter(usable).with_columns(label=label)
        # A cohort with no such onset lacks the measurements to show one.
        if len(rows := _thinned(rows.filter((pl.col("label") > 0).any().over("cohort")))):
            members[name], intercept = _boost(rows, examples["features"].gather(rows["at"]).to_numpy(), *_ROUNDS[name])
            forecasts[name] = Forecast(intercept, {name: 1.0})
    risk, risk_sf = forecasts.get("pf"), forecasts.get("sf")
    if risk and risk_sf:
        intercept = (1 - SF_SHARE) * risk.intercept + SF_SHARE * risk_sf.intercept
        risk = Forecast(intercept, {"pf": 1 - SF_SHARE, "sf": SF_SHARE})
    return Fit(members, risk, risk_sf, {"xgboost": xgboost.__version__, "parameters": _PARAMETERS, "rounds": _ROUNDS})


def _thinned(rows: pl.DataFrame) -> pl.DataFrame:
    """Sample the largest cohorts' hours, with weights that undo it."""
    group = ("cohort", pl.col("label") > 0)
    rows = rows.with_columns(weight=(pl.len().over(group) / _MOST_ROWS).clip(lower_bound=1))
    return rows.filter(rows["weight"].to_numpy() * np.random.default_rng(0).random(len(rows)) < 1)


def _boost(rows: pl.DataFrame, features: Array, rounds: int, learning_rate: float) -> tuple[Trees, float]:
    label, weight = rows["label"].to_numpy(), rows["weight"].to_numpy()
    offsets = _cohort_offsets(rows["cohort"].to_numpy(), features, label, weight)
    matrix = xgboost.QuantileDMatrix(
        features[:, _COLUMNS], label, weight=weight, base_margin=offsets, max_bin=64, nthread=1
    )
    effects = tuple(TRENDS.features[at].effect for at in _COLUMNS)
    booster = xgboost.train(_PARAMETERS | {"eta": learning_rate, "monotone_constraints": effects}, matrix, rounds)
    return from_xgboost(booster, _COLUMNS, len(TRENDS.features)), float(offsets.mean())


def _cohort_offsets(cohort: Array, features: Array, label: Array, weight: Array) -> Array:
    """Each row's starting log odds: its cohort's, among patients who get the same care.

    Without them the trees would tell the cohorts apart by what they lack, and a missing feed would look like a risk.
    """
    ages_h = features[:, [TRENDS.names.index(name) for name in ("support_age_h", "fio2_age_h", "gas_age_h")]]
    care = (ages_h <= CHARTED_EVERY_H) - np.average(ages_h <= CHARTED_EVERY_H, axis=0, weights=weight)
    cohorts = cohort[:, None] == np.unique(cohort)
    design = np.column_stack([cohorts, care])
    both = np.r_[weight * label, weight * (1 - label)]
    model = LogisticRegression().fit(np.r_[design, design], np.repeat([1, 0], len(label)), both)
    offsets: Array = cohorts @ model.coef_[0, : cohorts.shape[1]] + model.intercept_[0]
    return offsets


BOOSTED = Recipe("early-warning", TRENDS.name, _fit)
