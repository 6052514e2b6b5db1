"""A sum of decision trees, whoever fitted them: its stored form, its predictions and its exact SHAP values.

Predicting here takes a third of XGBoost's time in batches and a fiftieth for one row, and the service starts without
importing XGBoost. The tests hold both results to XGBoost's own.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numba import njit
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
_Limits: TypeAlias = dict[int, tuple[float, float, bool, float]]
"""For each feature on a path: (at least, under, whether a missing value passes, the share of cases that pass)."""


class Tree(msgspec.Struct):
    """Node 0 is the root. A value under `split` goes left. A leaf has `left` -1, and its output in `split`."""

    left: list[int]
    right: list[int]
    feature: list[int]
    split: list[float]
    missing_left: list[int]
    cover: list[float]  # the weight of the training cases that reached the node

    def __post_init__(self) -> None:
        size = len(self.left)
        if not size or any(len(column) != size for column in msgspec.structs.astuple(self)):
            raise ValueError("a tree's columns differ in length")
        for node, children in enumerate(zip(self.left, self.right, strict=True)):
            if children[0] >= 0 and not (node < min(children) and max(children) < size and self.cover[node] > 0):
                raise ValueError("a tree's nodes do not form a tree")

    def paths(self) -> Iterator[tuple[int, int, _Limits]]:
        """Each leaf with its depth and the limits that lead to it."""
        waiting: list[tuple[int, int, _Limits]] = [(0, 0, {})]
        while waiting:
            node, depth, limits = waiting.pop()
            if self.left[node] < 0:
                yield node, depth, limits
                continue
            feature, split, missing_left = self.feature[node], self.split[node], bool(self.missing_left[node])
            low, high, missing, share = limits.get(feature, (-np.inf, np.inf, True, 1.0))
            for child, passing in (
                (self.left[node], (low, min(high, split), missing and missing_left)),
                (self.right[node], (max(low, split), high, missing and not missing_left)),
            ):
                reached = share * self.cover[child] / self.cover[node]
                waiting.append((child, depth + 1, limits | {feature: (*passing, reached)}))


class Trees:
    def __init__(self, trees: Sequence[Tree], width: int) -> None:
        self.trees, self.width = list(trees), width
        sizes = [len(tree.left) for tree in trees]
        self._roots = np.cumsum([0, *sizes[:-1]]).astype(np.uint32)
        left, right, feature, split, missing_left, _ = (
            np.concatenate(column) for column in zip(*map(msgspec.structs.astuple, trees), strict=True)
        )
        if feature.min() < 0 or feature.max() >= width:
            raise ValueError("a tree uses a feature that the bundle does not list")
        # A leaf leads to itself, so every walk takes the same number of steps and none has to branch.
        children = np.column_stack([left, right]) + np.repeat(self._roots, sizes)[:, None]
        self._children = np.where(left[:, None] < 0, np.arange(len(left))[:, None], children).astype(np.uint32).ravel()
        self._columns = (feature + width * (missing_left == 0)).astype(np.uint32)
        self._splits = split.astype(np.float32)
        self._depth, nodes = 0, self._roots
        while len(nodes := nodes[left[nodes] >= 0]):
            self._depth, nodes = self._depth + 1, np.unique(children[nodes])

    def predict(self, rows: Array) -> Array:
        """The sum of the trees for each row of float32 features. A row's result does not depend on the others."""
        sums: Array = _walk(
            _checked(rows, self.width), self._roots, self._children, self._columns, self._splits, self._depth
        )
        return sums

    def shap(self, rows: Array) -> Array:
        """Each feature's path-dependent SHAP value (Lundberg et al., Nat Mach Intell 2020;2:56), for each row."""
        values: Array = _shap(_checked(rows, self.width), *self._leaves)
        return values

    @cached_property
    def _leaves(self) -> tuple[Array, ...]:
        leaves = [(tree.split[leaf], limits) for tree in self.trees for leaf, _, limits in tree.paths()]
        lengths = [len(limits) for _, limits in leaves]
        steps = np.array([(at, *limit) for _, limits in leaves for at, limit in limits.items()]).reshape(-1, 5)
        points, weights = np.polynomial.legendre.leggauss(max(1, (max(lengths) + 1) // 2))
        return (
            np.array([output for output, _ in leaves], np.float64),
            np.cumsum([0, *lengths]).astype(np.uint32),
            steps[:, 0].astype(np.uint32),
            np.ascontiguousarray(steps[:, 1:], np.float32),
            (points + 1) / 2,
            weights / 2,
        )


def _checked(rows: Array, width: int) -> Array:
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"the trees need rows of {width} features")
    rows = np.ascontiguousarray(rows, np.float32).view()
    rows.flags.writeable = False  # one type of array, so that each kernel is compiled once
    return rows


@njit(cache=True, nogil=True)
def _walk(rows: Array, roots: Array, children: Array, columns: Array, splits: Array, depth: int) -> Array:
    count, width = rows.shape
    sums, filled, nodes = np.empty(count), np.empty(2 * width, np.float32), np.empty_like(roots)
    for row in range(count):
        for column in range(width):  # one copy sends missing values left, and the other right
            value = rows[row, column]
            filled[column], filled[width + column] = (-np.inf, np.inf) if np.isnan(value) else (value, value)
        nodes[:] = roots
        for _ in range(depth):
            for tree in range(len(nodes)):
                node = nodes[tree]
                nodes[tree] = children[np.uint64(2) * node + np.uint64(filled[columns[node]] >= splits[node])]
        total = 0.0
        for node in nodes:
            total += splits[node]
        sums[row] = total
    return sums


@njit(cache=True, nogil=True, error_model="numpy")
def _shap(
    rows: Array, outputs: Array, ends: Array, features: Array, limits: Array, points: Array, weights: Array
) -> Array:
    """A leaf gives feature i: output × (passed_i - share_i) × ∫ Π_{j≠i} (share_j + t (passed_j - share_j)) dt.

    The integrand is a polynomial, so Gauss-Legendre quadrature over t in 0..1 is exact.
    """
    values, gaps = np.zeros(rows.shape), np.empty(len(features))
    for row in range(len(rows)):
        for step in range(len(features)):
            value = rows[row, features[step]]
            passed = ((value >= limits[step, 0]) & (value < limits[step, 1])) | (
                np.isnan(value) & (limits[step, 2] > 0)
            )
            gaps[step] = passed - limits[step, 3]
        for leaf in range(len(outputs)):
            for at in range(len(points)):
                point, product = points[at], outputs[leaf] * weights[at]
                for step in range(ends[leaf], ends[leaf + 1]):
                    product *= limits[step, 3] + point * gaps[step]
                if product:
                    for step in range(ends[leaf], ends[leaf + 1]):
                        values[row, features[step]] += product * gaps[step] / (limits[step, 3] + point * gaps[step])
    return values
