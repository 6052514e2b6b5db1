"""The models of "Early prediction of moderate-to-severe condition of inhalation-induced acute respiratory distress
syndrome via interpretable machine learning": a random forest, rules drawn from it, and the ten rules that it prints.

There is one observation for each blood gas: the vital signs up to 6 h before it, and whether its P/F is 200 or less.
"""

from functools import partial
from typing import Any

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier

from ardswatch.models.manifest import Route
from ardswatch.models.recipes import Fit, Recipe
from ardswatch.models.recipes.exporting import from_forest, medians_of
from ardswatch.models.recipes.sirus import Condition, Rule, as_trees, extract_rules
from ardswatch.models.trees import Array, Trees
from ardswatch.processors.errors import InputError
from ardswatch.processors.features.inhalation import INHALATION

_MODERATE_PF = 200
_FEWEST_OF_A_CLASS = 5
_MOST_LEAVES = 256  # far above what the paper's 48 observations can fill; it bounds a bundle from a large cohort
_NAMES = INHALATION.names
_HR_MEAN, _TEMP_MAX = "HR_96h_6h_mean", "temp_96h_6h_max"
_RESP_MIN, _RESP_MEAN = "resp_96h_6h_min", "resp_96h_6h_mean"

# Table 3. Rules 4 and 5 are printed with one threshold, presumably by rounding, and are kept as printed.
PUBLISHED_RULES = (
    Rule((Condition(_RESP_MIN, True, 9),), 0.864, 0.269),
    Rule((Condition(_RESP_MEAN, True, 16.1),), 0, 0.684),
    Rule((Condition(_HR_MEAN, True, 102),), 0.447, 0.9),
    Rule((Condition(_TEMP_MAX, True, 100),), 0.292, 0.792),
    Rule((Condition(_TEMP_MAX, True, 100),), 0.222, 0.733),
    Rule((Condition(_RESP_MEAN, True, 19),), 0.211, 0.759),
    Rule((Condition(_RESP_MEAN, False, 16.1), Condition(_RESP_MIN, False, 9)), 0.412, 0.613),
    Rule((Condition(_HR_MEAN, True, 84.3),), 0.333, 0.636),
    Rule((Condition(_RESP_MEAN, False, 16.9), Condition(_RESP_MIN, True, 9)), 0.905, 0.259),
    Rule((Condition(_HR_MEAN, True, 110),), 0.488, 1),
)


def recipe(kind: str, trees: int) -> Recipe:
    """`kind` is `forest`, `sirus` or `published`."""
    fit = _fit_published if kind == "published" else partial(_fit_forest if kind == "forest" else _fit_rules, trees)
    return Recipe(f"inhalation-{kind}", INHALATION.name, fit)


def _fit_forest(trees: int, examples: pl.DataFrame) -> Fit:
    features, outcome = _observations(examples)
    columns = _important(features, outcome, trees)
    forest = _forest(trees).fit(features[:, columns], outcome)
    member = from_forest(forest, columns, len(_NAMES), medians_of(features[:, columns]))
    return _fitted(member, gases=len(outcome), selected=[_NAMES[at] for at in columns], trees=trees)


def _fit_rules(trees: int, examples: pl.DataFrame) -> Fit:
    features, outcome = _observations(examples)
    columns = _important(features, outcome, trees)
    rules = extract_rules(features[:, columns], outcome, [_NAMES[at] for at in columns])
    if not rules:
        raise InputError("the vital signs do not vary, so there are no rules to extract")
    member = as_trees(rules, _NAMES, features, medians_of(features))
    return _fitted(member, gases=len(outcome), rules=[str(rule) for rule in rules])


def _fit_published(examples: pl.DataFrame) -> Fit:
    features = examples["features"].to_numpy()
    medians = medians_of(features)
    member = as_trees(PUBLISHED_RULES, _NAMES, np.where(np.isnan(features), medians, features), medians)
    return _fitted(member, rules=[str(rule) for rule in PUBLISHED_RULES])


def _fitted(member: Trees, **record: Any) -> Fit:
    """The trees give the paper's likelihood. Near one half, a probability's log odds rise four times as fast."""
    return Fit({"pf": member}, (Route(-2.0, {"pf": 4.0}),), None, record)


def _observations(examples: pl.DataFrame) -> tuple[Array, Array]:
    gases = examples.drop_nulls("gas_pf")
    features, outcome = gases["features"].to_numpy(), gases["gas_pf"].to_numpy() <= _MODERATE_PF
    complete = ~np.isnan(features).any(axis=1)
    if np.bincount(outcome[complete], minlength=2).min() < _FEWEST_OF_A_CLASS:
        raise InputError(
            f"too few blood gases follow heart rate, respiratory rate and temperature by 6 h: the model needs "
            f"{_FEWEST_OF_A_CLASS} on each side of a P/F of {_MODERATE_PF}, in every fold"
        )
    return features[complete], outcome[complete]


def _important(features: Array, outcome: Array, trees: int) -> list[int]:
    """The features whose mean decrease in Gini impurity is at least the average."""
    importances = _forest(trees).fit(features, outcome).feature_importances_
    return [at for at, importance in enumerate(importances) if importance >= importances.mean()]


def _forest(trees: int) -> Any:
    return RandomForestClassifier(trees, max_leaf_nodes=_MOST_LEAVES, random_state=0)
