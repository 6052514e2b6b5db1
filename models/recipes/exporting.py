"""Turn fitted XGBoost and scikit-learn models into the trees that a bundle stores."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ardswatch.models.trees import Array, Tree, Trees


def from_xgboost(booster: Any, columns: Sequence[int], width: int, medians: Array | None = None) -> Trees:
    """`columns` are the places of the booster's features among all. The booster's base score is left out."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    keys = ("left_children", "right_children", "split_indices", "split_conditions", "default_left", "sum_hessian")
    return Trees(
        [make_tree(*(np.array(tree[key]) for key in keys), columns=columns, medians=medians) for tree in trees], width
    )


def from_forest(forest: Any, columns: Sequence[int], width: int, medians: Array) -> Trees:
    """The sum of the trees is the forest's probability of the positive class."""
    trees = []
    for tree in (estimator.tree_ for estimator in forest.estimators_):
        # scikit-learn sends a value left if it is at most the threshold, which it keeps in double precision.
        single = tree.threshold.astype(np.float32)
        above = np.where(single > tree.threshold, single, np.nextafter(single, np.float32(np.inf)))
        split = np.where(tree.children_left < 0, tree.value[:, 0, -1] / len(forest.estimators_), above)
        nodes = (
            tree.children_left,
            tree.children_right,
            tree.feature.clip(0),
            split,
            split < 0,
            tree.weighted_n_node_samples,
        )
        trees.append(make_tree(*nodes, columns=columns, medians=medians))
    return Trees(trees, width)


def make_tree(*nodes: Array, columns: Sequence[int], medians: Array | None) -> Tree:
    """`nodes` are the fields of a `Tree`. With `medians`, a missing value goes the way that its median would."""
    left, right, feature, split, missing_left, cover = nodes
    split = np.nan_to_num(split.astype(np.float32))  # JSON has no infinity, where XGBoost parts missing from known
    if medians is not None:
        missing_left = medians[feature].astype(np.float32) < split
    return Tree(
        left.tolist(),
        right.tolist(),
        np.asarray(columns)[feature].tolist(),
        split.astype(str).astype(float).tolist(),  # the shortest digits that give the same float32
        missing_left.astype(int).tolist(),
        cover.astype(np.float32).astype(str).astype(float).tolist(),
    )


def medians_of(features: Array) -> Array:
    """Each column's median, or 0 for a column with no value."""
    return np.nanmedian(np.where(np.isnan(features).all(axis=0), 0, features), axis=0).astype(np.float32)
