"""The default forecast: two monotone XGBoost models, for the P/F and the S/F onset, and those of `bedside`."""

import numpy as np
import polars as pl
import xgboost
from msgspec.structs import replace
from sklearn.linear_model import LogisticRegression

from ardswatch.models.hours import HORIZON_H, at_risk
from ardswatch.models.manifest import Forecast, Route
from ardswatch.models.recipes import Fit, Recipe
from ardswatch.models.recipes.bedside import distress, fit_bedside, intercept_for
from ardswatch.models.recipes.exporting import from_xgboost
from ardswatch.models.trees import Array, Trees
from ardswatch.processors.features.trends import CHARTED_EVERY_H, TRENDS

SF_SHARE = 0.2
"""The S/F model's part in `risk`. It has seen SpO2 and respiratory rate in twenty times as many stays."""
BEDSIDE_SHARE = 0.5

_BEDSIDE_FEED = ("spo2", "resp_rate", "peep")  # any one will do, so that losing one does not change the route
_FEWEST_BEDSIDE_ONSETS = 20
_SHOWS_DISTRESS = 0.5  # the product of the three ramps' squares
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
    members, routes = {}, {}
    for name, (usable, lead_h) in tasks.items():
        label = ((HORIZON_H + _BLUR_H - lead_h) / (2 * _BLUR_H)).clip(0, 1)
        rows = examples.drop("features").with_row_index("at").filter(usable).with_columns(label=label)
        # A cohort with no such onset lacks the measurements to show one.
        if len(rows := _thinned(rows.filter((pl.col("label") > 0).any().over("cohort")))):
            members[name], intercept = _boost(rows, examples["features"].gather(rows["at"]).to_numpy(), *_ROUNDS[name])
            routes[name] = Route(intercept, {name: 1.0})
    record = {"xgboost": xgboost.__version__, "parameters": _PARAMETERS, "rounds": _ROUNDS}
    risk_sf = (routes["sf"],) if "sf" in routes else None
    if "pf" not in routes:
        return Fit(members, None, risk_sf, record)
    trees = _mixed(routes["pf"], routes["sf"], SF_SHARE) if risk_sf else routes["pf"]
    return Fit(members, _with_bedside(trees, members, examples), risk_sf, record)


def _with_bedside(trees: Route, members: dict[str, Trees], examples: pl.DataFrame) -> Forecast:
    """Where stays have both an oximeter and P/F onsets, add the members and routes that need both."""
    soon = pl.col("lead_pf") <= HORIZON_H
    has_oximeter = pl.col("features").arr.get(TRENDS.names.index("spo2")).is_not_nan()
    hours = examples.filter(at_risk("pf", first_hour=0), has_oximeter, (soon & has_oximeter).any().over("cohort"))
    if hours.filter(soon)["stay"].n_unique() < _FEWEST_BEDSIDE_ONSETS:
        return (trees,)
    features, outcome = hours["features"].to_numpy(), hours.select(soon).to_series().to_numpy()
    members |= {"bedside": fit_bedside(features, outcome), "distress": distress(features)}

    def levelled(weights: dict[str, float], rows: Array | slice = slice(None)) -> Route:
        total = sum(weight * members[name].predict(features[rows]) for name, weight in weights.items())
        return Route(intercept_for(np.asarray(total), outcome[rows]), weights)

    trees = levelled(trees.weights)
    both = _mixed(trees, levelled({"bedside": 1.0}), BEDSIDE_SHARE)
    routes = replace(trees, with_none=_BEDSIDE_FEED), replace(both, with_any=_BEDSIDE_FEED)
    # Distress has a route of its own, as the others wait for a gas or a ventilator, which the label needs.
    signs = np.exp(members["distress"].predict(features))
    at_stake = (features[:, TRENDS.names.index("support_age_h")] > CHARTED_EVERY_H) & (signs > _SHOWS_DISTRESS)
    return (*routes, levelled({"distress": 1.0}, at_stake)) if outcome[at_stake].any() else routes


def _mixed(first: Route, second: Route, share: float) -> Route:
    """`share` is the second's. The two have no member in common."""
    weights = {name: (1 - share) * weight for name, weight in first.weights.items()}
    weights |= {name: share * weight for name, weight in second.weights.items()}
    return Route((1 - share) * first.intercept + share * second.intercept, weights)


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
