"""Fit Pai's ensemble. The features and the thresholds are chosen without the held-out fold."""

from collections.abc import Callable, Sequence
from typing import Any, get_args

import numpy as np
import xgboost
from sklearn.feature_selection import RFE
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from ardswatch.models.detector.examples import Example
from ardswatch.models.detector.figures import figures, threshold_at_sensitivity
from ardswatch.models.detector.fitting import Scaled, folds
from ardswatch.models.detector.labels import Truth
from ardswatch.models.detector.linear import Array
from ardswatch.models.detector.pai import FEATURES, MEMBERS, Combination, Members, PaiDetector, combine

KEPT_FEATURES = 21
_TREES = 100
_COMMON = {"nthread": 1, "seed": 0, "max_bin": 64}
_BOOSTED = _COMMON | {"objective": "binary:logistic", "max_depth": 3, "eta": 0.08, "subsample": 0.8}
# One round of parallel trees on squared error is a random forest whose leaves hold shares of cases.
_FOREST = _COMMON | {
    "objective": "reg:squarederror",
    "num_parallel_tree": _TREES,
    "eta": 1,
    "lambda": 0,
    "max_depth": 8,
    "min_child_weight": 3,
    "subsample": 0.632,
    "colsample_bynode": 0.25,
}


def fit_pai(
    examples: Sequence[Example], truths: Sequence[Truth], combination: Combination
) -> tuple[PaiDetector, dict[str, Any]]:
    """The detector, and the nested cross-validation of each member and of each way to combine them."""
    seen = [example.applied[0] for example in examples]
    rows, imaging = np.array([one.values for one in seen]), np.array([one.imaging for one in seen])
    ards, everyone = np.array([truth.ards for truth in truths]), np.arange(len(truths))

    def held_out_probabilities(training: Array, held_out: Array) -> Array:
        return np.column_stack([_fit(rows[training], ards[training]).predict(rows[held_out]), imaging[held_out]])

    variants = _variants(with_imaging=not np.isnan(imaging).all())
    outer = np.zeros((len(truths), len(MEMBERS) + 1))
    called = {name: np.zeros(len(truths), bool) for name in variants}
    for training, held_out in tqdm(folds(truths, everyone), "Cross-validating", disable=None, delay=1):
        outer[held_out], inner = held_out_probabilities(training, held_out), np.zeros_like(outer)
        for inner_training, inner_held_out in folds(truths, training):
            inner[inner_held_out] = held_out_probabilities(inner_training, inner_held_out)
        for name, join in variants.items():
            called[name][held_out] = join(outer[held_out]) >= threshold_at_sensitivity(
                ards[training], join(inner[training])
            )
    results = {
        name: figures(
            truths, join(outer), [one.time_ms if call else None for one, call in zip(seen, called[name], strict=True)]
        )
        for name, join in variants.items()
    }
    detector = PaiDetector(_fit(rows, ards), combination, threshold_at_sensitivity(ards, combine(outer, combination)))
    chosen = next(name for name in reversed(variants) if name.startswith(combination))
    return detector, {
        "model": chosen,
        "stays_with_imaging": int(np.isfinite(imaging).sum()),
        "cross_validation": results,
    }


def _variants(with_imaging: bool) -> dict[str, Callable[[Array], Array]]:
    def joining(members: slice, combination: Combination = "average") -> Callable[[Array], Array]:
        return lambda probabilities: combine(probabilities[:, members], combination)

    variants = {name: joining(slice(at, at + 1)) for at, name in enumerate(MEMBERS)}
    variants |= {way: joining(slice(len(MEMBERS)), way) for way in get_args(Combination)}
    if with_imaging:
        variants |= {f"{way} with imaging": joining(slice(None), way) for way in get_args(Combination)}
    return variants


def _fit(rows: Array, ards: Array) -> Members:
    kept = np.flatnonzero(~np.isnan(rows).all(0))
    if len(kept) > KEPT_FEATURES:
        ranker = xgboost.XGBClassifier(n_estimators=25, max_depth=3, max_bin=32, n_jobs=1, importance_type="total_gain")
        filled = Scaled(rows[:, kept], (), fill="mean").filled
        kept = kept[RFE(ranker, n_features_to_select=KEPT_FEATURES, step=0.1).fit(filled, ards).support_]
    scaled = Scaled(rows[:, kept], [FEATURES[at] for at in kept], fill="mean")
    table = xgboost.DMatrix(scaled.filled, ards, nthread=1)
    linear = scaled.fit(LogisticRegression(max_iter=1000), ards)
    return Members(xgboost.train(_BOOSTED, table, _TREES), xgboost.train(_FOREST, table, 1), linear)
