"""Fit a bundle's last step to the hours of one kind of feed: the scale of its risks, and its thresholds."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
from msgspec.structs import replace

from ardswatch.models.bundle import policy_for, probability
from ardswatch.models.burden import DEFAULT_POINT, OPERATING_POINTS, burden_of, measure_budgets
from ardswatch.models.hours import HORIZON_H, ONSETS, Onset, at_risk
from ardswatch.models.manifest import Forecast, Manifest, rescaled
from ardswatch.models.trees import Array
from ardswatch.processors.errors import InputError
from ardswatch.processors.variables import VARIABLES

FEWEST_ONSETS = 10
_FEWEST_SAMPLES = 50
_SLOPE_PRIOR = 30.0  # the pull towards a slope of 1, in units of one hour's information: that of a few onsets
_LEAST_SLOPE = 0.05  # a falling scale would undo the monotone constraints


def fit_scale(log_odds: Array, onsets: Array, hours: Array | float = 1.0) -> tuple[float, float]:
    """A logistic recalibration's slope and intercept. A row may stand for many `hours`, with `onsets` among them.

    >>> slope, intercept = fit_scale(np.array([-2.0, 0.0]), np.array([4743, 26894]), np.array([1e5, 1e5]))
    >>> round(slope, 2), round(intercept, 2)
    (1.0, -1.0)
    """
    from scipy.optimize import minimize

    centre, total = float(np.mean(log_odds)), float(np.sum(onsets))

    def loss(scale: Array) -> tuple[float, Array]:
        scaled = scale[0] * (log_odds - centre) + scale[1]
        error, stray = hours * probability(scaled) - onsets, scale[0] - 1
        value = np.sum(hours * np.logaddexp(0, scaled) - onsets * scaled) + _SLOPE_PRIOR * stray**2 / 2
        return value / total, np.array([error @ (log_odds - centre) + _SLOPE_PRIOR * stray, error.sum()]) / total

    slope, level = minimize(loss, [1.0, centre], jac=True, bounds=[(_LEAST_SLOPE, 50), (-30, 30)]).x.tolist()
    return slope, level - slope * centre


def count_onsets(hours: pl.DataFrame, onset: Onset) -> int:
    return hours.filter(at_risk(onset), pl.col(f"lead_{onset}") <= HORIZON_H)["stay"].n_unique()


def calibrated(
    manifest: Manifest, by_onset: Mapping[Onset, pl.DataFrame], inputs: Array, alert_budget: float | None
) -> Manifest:
    """The hours have `log_odds_pf` and `log_odds_sf` from models not fitted to them, null where there is none."""
    manifest = replace(manifest, reference=_quartiles(inputs), record=dict(manifest.record))
    onsets = {onset: count_onsets(by_onset[onset], onset) for onset in ONSETS}
    hours = by_onset["pf" if manifest.risk else "sf"]
    summary: dict[str, Any] = {"cohorts": hours["cohort"].unique().sort().to_list(), "onsets": onsets}
    manifest.record["calibration"] = summary
    if manifest.risk_sf and onsets["sf"] >= FEWEST_ONSETS:
        manifest.risk_sf, _ = _fitted(manifest.risk_sf, by_onset["sf"], "sf")
    if manifest.risk:
        if onsets["pf"] < FEWEST_ONSETS:
            raise InputError(
                f"{', '.join(summary['cohorts'])}: {onsets['pf']} stays meet the oxygenation criterion after hour 6, "
                f"and calibration needs {FEWEST_ONSETS}"
            )
        manifest.risk, hours = _fitted(manifest.risk, hours, "pf")
        manifest.budgets = budgets = measure_budgets(hours)
        manifest.operating_points = {name: policy_for(budgets, share) for name, share in OPERATING_POINTS.items()}
        manifest.policy = policy_for(budgets, alert_budget or OPERATING_POINTS[DEFAULT_POINT])
        figures = burden_of(hours, manifest.policy)
        summary |= {name: round(value, 3) for name, value in figures.items() if math.isfinite(value)}
    return manifest


def _fitted(forecast: Forecast, hours: pl.DataFrame, onset: Onset) -> tuple[Forecast, pl.DataFrame]:
    log_odds = pl.col(f"log_odds_{onset}")
    known = hours.filter(at_risk(onset, first_hour=0), log_odds.is_not_null())
    soon = (known[f"lead_{onset}"] <= HORIZON_H).to_numpy()
    slope, intercept = fit_scale(known[f"log_odds_{onset}"].to_numpy(), soon)
    risk = 1 / (1 + (-slope * log_odds - intercept).exp())
    return rescaled(forecast, slope, intercept), hours.with_columns(risk=risk)


def _quartiles(inputs: Array) -> dict[str, tuple[float, float, float]]:
    found = {}
    for variable in VARIABLES:
        values = inputs[:, variable.id]
        if (
            variable.unit not in ("flag", "probability")
            and len(values := values[np.isfinite(values)]) >= _FEWEST_SAMPLES
        ):
            low, middle, high = (float(f"{each:.4g}") for each in np.quantile(values, [0.25, 0.5, 0.75]))
            found[variable.name] = low, middle, high
    return found
