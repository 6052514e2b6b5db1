"""The default forecast: monotone XGBoost models of the P/F and the S/F onset, and those of `bedside`."""

from typing import NamedTuple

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
from ardswatch.processors.features.charting import CHARTING
from ardswatch.processors.features.trends import CHARTED_EVERY_H, TRENDS

SF_SHARE = 0.2
"""The S/F model's part in `risk`. It has seen SpO2 and respiratory rate in twenty times as many stays."""
BEDSIDE_SHARE = 0.5

_BEDSIDE_FEED = ("spo2", "resp_rate", "peep")  # any one will do, so that losing one does not change the route
_FEWEST_BEDSIDE_ONSETS = 20
_SHOWS_DISTRESS = 0.5  # the product of the three ramps' squares
_BLUR_H = 6  # the label is 1 up to this long before the horizon, and then fades to 0
_MOST_ROWS = 40_000  # of each cohort and class; neighbouring hours say much the same
_PARAMETERS = {
    "objective": "binary:logistic",
    "min_child_weight": 30,
    "reg_lambda": 20,
    "subsample": 0.7,
    "max_bin": 64,
    "nthread": 1,  # the same trees on any machine
}


class _Member(NamedTuple):
    rounds: int
    eta: float
    max_depth: int = 4
    colsample_bynode: float = 0.2
    fade_h: int = 2 * _BLUR_H
    with_charting: bool = False
    with_fio2_age: bool = True


_MEMBERS = {
    "pf": _Member(300, 0.05),
    "sf": _Member(200, 0.1),
    # Some units chart FiO2 by the hour and others only with a gas, so its age can mislead elsewhere.
    "sf_ageless": _Member(200, 0.1, with_fio2_age=False),
    "charted": _Member(500, 0.03, 6, 0.1, 20, with_charting=True),
}
_CHARTED_FROM_HOUR = 3  # onsets on arrival follow other patterns, and cost accuracy later


def _fit(examples: pl.DataFrame) -> Fit:
    # Every gas that meets the criterion teaches, and not just a stay's first.
    before_a_gas = pl.col("followed") & ~pl.col("hypoxaemic")
    by_hand = pl.all_horizontal(_feature(name).is_nan() for name in _BEDSIDE_FEED)
    # Single hours without an oximeter occur in any cohort, and are too few to learn from.
    hand_charted = (pl.col("by_hand").mean().over("cohort") > 0.5) & (pl.col("hour") >= _CHARTED_FROM_HOUR)
    tasks = {
        "pf": (before_a_gas, pl.col("next_met_h")),
        **dict.fromkeys(("sf", "sf_ageless"), (at_risk("sf", first_hour=0), pl.col("lead_sf"))),
        "charted": (before_a_gas & hand_charted, pl.col("next_met_h")),
    }
    outcomes = examples.with_columns(by_hand=by_hand).drop("features").with_row_index("at")
    members, routes = {}, {}
    for name, (usable, lead_h) in tasks.items():
        member = _MEMBERS[name]
        label = (1 - (lead_h - HORIZON_H + _BLUR_H) / member.fade_h).clip(0, 1)
        rows = outcomes.filter(usable).with_columns(label=label)
        # A cohort with no such onset lacks the measurements to show one.
        if len(rows := _thinned(rows.filter((pl.col("label") > 0).any().over("cohort")))):
            members[name], intercept = _boost(rows, examples["features"].gather(rows["at"]).to_numpy(), member)
            routes[name] = Route(intercept, {name: 1.0})
    settings = {name: _MEMBERS[name]._asdict() for name in members}
    record = {"xgboost": xgboost.__version__, "parameters": _PARAMETERS, "members": settings}
    risk_sf = (_mixed(routes["sf"], routes["sf_ageless"], 0.5),) if "sf" in routes else None
    if "pf" not in routes:
        return Fit(members, None, risk_sf, record)
    trees = _mixed(routes["pf"], routes["sf"], SF_SHARE) if risk_sf else routes["pf"]
    return Fit(members, _routes(trees, routes.get("charted", trees), members, examples), risk_sf, record)


def _routes(trees: Route, charted: Route, members: dict[str, Trees], examples: pl.DataFrame) -> Forecast:
    """A route for each kind of feed. Where stays have an oximeter and P/F onsets, add the members that need both."""
    soon = pl.col("lead_pf") <= HORIZON_H
    has_oximeter = _feature("spo2").is_not_nan()
    hours = examples.filter(at_risk("pf", first_hour=0), has_oximeter, (soon & has_oximeter).any().over("cohort"))
    if hours.filter(soon)["stay"].n_unique() < _FEWEST_BEDSIDE_ONSETS:
        return replace(charted, with_none=_BEDSIDE_FEED), replace(trees, with_any=_BEDSIDE_FEED)
    features, outcome = hours["features"].to_numpy(), hours.select(soon).to_series().to_numpy()
    members |= {"bedside": fit_bedside(features, outcome), "distress": distress(features)}

    def levelled(weights: dict[str, float], rows: Array | slice = slice(None)) -> Route:
        total = sum(weight * members[name].predict(features[rows]) for name, weight in weights.items())
        return Route(intercept_for(np.asarray(total), outcome[rows]), weights)

    trees = levelled(trees.weights)
    both = _mixed(trees, levelled({"bedside": 1.0}), BEDSIDE_SHARE)
    routes = replace(levelled(charted.weights), with_none=_BEDSIDE_FEED), replace(both, with_any=_BEDSIDE_FEED)
    # Distress has a route of its own, as the others wait for a gas or a ventilator, which the label needs.
    signs = np.exp(members["distress"].predict(features))
    at_stake = (features[:, TRENDS.names.index("support_age_h")] > CHARTED_EVERY_H) & (signs > _SHOWS_DISTRESS)
    return (*routes, levelled({"distress": 1.0}, at_stake)) if outcome[at_stake].any() else routes


def _feature(name: str) -> pl.Expr:
    return pl.col("features").arr.get(TRENDS.names.index(name))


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


def _boost(rows: pl.DataFrame, features: Array, member: _Member) -> tuple[Trees, float]:
    columns = [
        at
        for at, feature in enumerate(TRENDS.features)
        if feature.effect is not None
        and (member.with_charting or feature not in CHARTING)
        and (member.with_fio2_age or feature.name != "fio2_age_h")
    ]
    label, weight = rows["label"].to_numpy(), rows["weight"].to_numpy()
    offsets = _cohort_offsets(rows["cohort"].to_numpy(), features, label, weight)
    matrix = xgboost.QuantileDMatrix(
        features[:, columns], label, weight=weight, base_margin=offsets, max_bin=64, nthread=1
    )
    effects = tuple(TRENDS.features[at].effect for at in columns)
    shape = {"eta": member.eta, "max_depth": member.max_depth, "colsample_bynode": member.colsample_bynode}
    booster = xgboost.train(_PARAMETERS | shape | {"monotone_constraints": effects}, matrix, member.rounds)
    return from_xgboost(booster, columns, len(TRENDS.features)), float(offsets.mean())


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
