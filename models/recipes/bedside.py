"""Two small models for feeds with an oximeter. Such stays have too few onsets to teach trees, but enough for these.

Each is a sum of ramps, stored as trees with sixteen steps so that it is loaded and explained like any other member.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize

from ardswatch.models.bundle import probability
from ardswatch.models.recipes.exporting import make_tree
from ardswatch.models.trees import Array, Tree, Trees
from ardswatch.processors.features.trends import TRENDS

_STEPS = 16
_RIDGE = 1.0
_LEAST_SIGN = 0.1


class Ramp(NamedTuple):
    """0 at and beyond `well`, and where the feature is missing. 1 at and beyond `ill`."""

    well: float
    ill: float

    def edges(self) -> Array:
        return np.linspace(min(self), max(self), _STEPS - 1).astype(np.float32)

    def heights(self) -> Array:
        rising = ((np.arange(_STEPS) - 0.5) / (_STEPS - 2)).clip(0, 1)
        return rising if self.ill > self.well else rising[::-1]

    def step_of(self, values: Array) -> Array:
        missing = 0 if self.ill > self.well else _STEPS - 1
        return np.where(np.isnan(values), missing, np.searchsorted(self.edges(), values, side="right"))


CARE_AND_STATE = {
    "support_age_h": Ramp(12, 4),
    "gas_age_h": Ramp(36, 0),
    "hours_in_unit": Ramp(48, 0),
    "fio2": Ramp(0.21, 0.7),
    "paco2": Ramp(42, 67),
    "spo2_mean_3h": Ramp(97, 88),
    "resp_rate_mean_3h": Ramp(18, 34),
}
DISTRESS = {"spo2_mean_3h": Ramp(95, 92), "resp_rate_mean_3h": Ramp(21, 26), "fio2": Ramp(0.27, 0.37)}


def fit_bedside(features: Array, soon: Array) -> Trees:
    """A logistic regression, less its intercept, in which no ramp may lower the risk."""
    design = np.column_stack([ramp.heights()[_steps(features, name, ramp)] for name, ramp in CARE_AND_STATE.items()])

    def loss(weights: Array) -> tuple[float, Array]:
        slopes, log_odds = weights[1:], weights[0] + design @ weights[1:]
        error = probability(log_odds) - soon
        value = np.sum(np.logaddexp(0, log_odds) - soon * log_odds) + _RIDGE * slopes @ slopes / 2
        return value, np.r_[error.sum(), error @ design + _RIDGE * slopes]

    bounds = [(None, None)] + [(0, None)] * len(CARE_AND_STATE)
    slopes = minimize(loss, np.r_[-4, np.zeros(len(CARE_AND_STATE))], jac=True, bounds=bounds).x[1:].round(3)
    outputs = [slope * ramp.heights() for slope, ramp in zip(slopes, CARE_AND_STATE.values(), strict=True)]
    return _as_trees(features, CARE_AND_STATE, outputs)


def distress(features: Array) -> Trees:
    """Low SpO2, fast breathing and a need for oxygen. The odds go with the product of their ramps' squares."""
    return _as_trees(features, DISTRESS, [2 * np.log(ramp.heights().clip(_LEAST_SIGN)) for ramp in DISTRESS.values()])


def intercept_for(log_odds: Array, soon: Array) -> float:
    """What must be added for the mean risk to equal the share of onsets."""
    expected = (soon.sum() + 0.5) / (len(soon) + 1)
    return float(brentq(lambda shift: probability(log_odds + shift).mean() - expected, -40, 40))


def _steps(features: Array, name: str, ramp: Ramp) -> Array:
    return ramp.step_of(features[:, TRENDS.names.index(name)])


def _as_trees(features: Array, ramps: Mapping[str, Ramp], outputs: list[Array]) -> Trees:
    trees = [_staircase(features, *each, output) for each, output in zip(ramps.items(), outputs, strict=True)]
    return Trees(trees, len(TRENDS.names))


def _staircase(features: Array, name: str, ramp: Ramp, outputs: Array) -> Tree:
    """A full binary tree in heap order, whose leaves are the steps from left to right."""
    counts = np.bincount(_steps(features, name, ramp), minlength=_STEPS) + 1
    widths = [_STEPS >> depth for depth in range(_STEPS.bit_length())]  # how many steps lie under a node of each depth
    splits = [ramp.edges()[width // 2 - 1 :: width] for width in widths[:-1]]
    cover = np.concatenate([counts.reshape(-1, width).sum(axis=1) for width in widths])
    nodes = np.arange(len(cover))
    left, right = (np.where(nodes < _STEPS - 1, 2 * nodes + side, -1) for side in (1, 2))
    missing_left = np.full(len(nodes), ramp.ill > ramp.well)
    fields = left, right, np.zeros_like(nodes), np.concatenate([*splits, outputs]), missing_left, cover
    return make_tree(*fields, columns=[TRENDS.names.index(name)], medians=None)
