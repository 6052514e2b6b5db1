"""A sum of decision trees, whoever fitted them: its stored form, its predictions and its exact SHAP values.

Both are several times faster here than in XGBoost, for one row or many, and the service starts without importing it.
The tests hold both results to XGBoost's own.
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
_NO_LIMITS = (-np.inf, np.inf, True, 1.0)
_FORK, _TWIG, _LEAF, _SPARED = range(4)
_LEAST_SHARE = 1e-9
_BLOCK = 128  # rows or leaves: few enough that the work stays in the fastest cache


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

    def paths(self) -> Iterator[tuple[int, _Limits]]:
        """Each leaf with the limits that lead to it."""
        waiting: list[tuple[int, _Limits]] = [(0, {})]
        while waiting:
            node, limits = waiting.pop()
            if self.left[node] < 0:
                yield node, limits
                continue
            feature, split, missing_left = self.feature[node], self.split[node], bool(self.missing_left[node])
            low, high, missing, share = limits.get(feature, _NO_LIMITS)
            for child, passing in (
                (self.left[node], (low, min(high, split), missing and missing_left)),
                (self.right[node], (max(low, split), high, missing and not missing_left)),
            ):
                reached = share * self.cover[child] / self.cover[node]
                waiting.append((child, limits | {feature: (*passing, reached)}))


class Trees:
    def __init__(self, trees: Sequence[Tree], width: int) -> None:
        self.trees, self.width = list(trees), width
        self._sizes = np.array([len(tree.left) for tree in trees])
        left, right, feature, split, missing_left, _ = (
            np.concatenate(column) for column in zip(*map(msgspec.structs.astuple, trees), strict=True)
        )
        if feature.min() < 0 or feature.max() >= width:
            raise ValueError("a tree uses a feature that the bundle does not list")
        # An input is a feature with a stand-in for missing values, which sends them left or right.
        inputs, input_of_node = np.unique(2 * feature + (missing_left == 0), return_inverse=True)
        self._inputs = inputs // 2, np.where(inputs % 2, np.inf, -np.inf).astype(np.float32)
        self._nodes = np.column_stack([_kinds(left, right, self._sizes), left, right, input_of_node]).astype(np.uint32)
        self._splits = split.astype(np.float32)

    def predict(self, rows: Array, wanted: Array | None = None) -> Array:
        """The sum of the trees for each row of float32 features, or 0 where `wanted` is false.

        A row's result does not depend on the others.
        """
        chosen = np.arange(len(rows)) if wanted is None else wanted[: len(rows)].nonzero()[0]
        sums: Array = _sum(_checked(rows, self.width), chosen, *self._inputs, self._sizes, self._nodes, self._splits)
        return sums

    def shap(self, rows: Array) -> Array:
        """Each feature's path-dependent SHAP value (Lundberg et al., Nat Mach Intell 2020;2:56), for each row."""
        values: Array = _shap(_checked(rows, self.width), *self._leaves)
        return values

    @cached_property
    def _leaves(self) -> tuple[Array, ...]:
        """Arrays of steps by leaves. Short paths are filled up with steps that every case passes."""
        leaves = [(tree.split[leaf], limits) for tree in self.trees for leaf, limits in tree.paths()]
        depth = max(len(limits) for _, limits in leaves) or 1
        filling = [(0, *_NO_LIMITS)] * depth
        steps = [[*((at, *limit) for at, limit in limits.items()), *filling][:depth] for _, limits in leaves]
        feature, low, high, missing, share = np.ascontiguousarray(np.array(steps, np.float32).T)
        points, weights = np.polynomial.legendre.leggauss((depth + 1) // 2)
        return (
            np.array([output for output, _ in leaves], np.float32),
            feature.astype(np.uint32),
            np.stack([low, high, missing, share.clip(_LEAST_SHARE)]),
            ((points + 1) / 2).astype(np.float32),
            (weights / 2).astype(np.float32),
        )


def _kinds(left: Array, right: Array, sizes: Array) -> Array:
    """A twig is a fork into two leaves. It reads their outputs itself, which spares half of the work."""
    roots = np.repeat(sizes.cumsum() - sizes, sizes)
    kinds = np.where(left < 0, _SPARED, _FORK)
    children = np.column_stack([left, right]).clip(0) + roots[:, None]
    kinds[(left >= 0) & (left[children] < 0).all(axis=1)] = _TWIG
    read = np.r_[roots, children[kinds == _FORK].ravel()]
    kinds[read[left[read] < 0]] = _LEAF
    return kinds


def _checked(rows: Array, width: int) -> Array:
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"the trees need rows of {width} features")
    rows = np.ascontiguousarray(rows, np.float32).view()
    rows.flags.writeable = False  # one type of array, so that each kernel is compiled once
    return rows


@njit(cache=True, nogil=True)
def _sum(
    rows: Array, chosen: Array, features: Array, stand_ins: Array, sizes: Array, nodes: Array, splits: Array
) -> Array:
    """Works out every node, from the leaves up, for a block of rows. With no branches, the rows go side by side."""
    sums, totals = np.zeros(len(rows)), np.empty(_BLOCK)
    filled, outputs = np.empty((len(features), _BLOCK), np.float32), np.empty((sizes.max(), _BLOCK), np.float32)
    for start in range(0, len(chosen), _BLOCK):
        block = min(_BLOCK, len(chosen) - start)
        for row in range(block):
            values = rows[chosen[start + row]]
            for column in range(len(features)):
                value = values[np.uint64(features[column])]
                filled[column, row] = stand_ins[column] if np.isnan(value) else value
        root, totals[:] = 0, 0
        for size in sizes:
            for number in range(size):
                node = np.uint64(size - 1 - number)
                at = np.uint64(root) + node
                kind, left, right, test, split = nodes[at, 0], nodes[at, 1], nodes[at, 2], nodes[at, 3], splits[at]
                if kind == _TWIG:
                    under, over = splits[root + left], splits[root + right]
                    for row in range(block):
                        outputs[node, row] = over if filled[test, row] >= split else under
                elif kind == _FORK:
                    for row in range(block):
                        under, over = outputs[left, row], outputs[right, row]
                        outputs[node, row] = over if filled[test, row] >= split else under
                elif kind == _LEAF:
                    for row in range(block):
                        outputs[node, row] = split
            for row in range(block):
                totals[row] += outputs[0, row]
            root += size
        for row in range(block):
            sums[chosen[start + row]] = totals[row]
    return sums


@njit(cache=True, nogil=True, error_model="numpy")
def _shap(rows: Array, outputs: Array, features: Array, limits: Array, points: Array, weights: Array) -> Array:
    """A leaf gives feature i: output × (passed_i - share_i) × ∫ Π_{j≠i} (share_j + t (passed_j - share_j)) dt.

    The integrand is a polynomial, so Gauss-Legendre quadrature over t in 0..1 is exact. The leaves go side by side.
    """
    low, high, missing, share = limits[0], limits[1], limits[2], limits[3]
    depth, leaves = features.shape
    values, products = np.zeros(rows.shape), np.empty(_BLOCK, np.float32)
    gaps, integrals = np.empty((depth, _BLOCK), np.float32), np.empty((depth, _BLOCK), np.float32)
    for row in range(len(rows)):
        for start in range(0, leaves, _BLOCK):
            block, first = min(_BLOCK, leaves - start), np.uint64(start)
            for step in range(depth):
                for leaf in range(block):
                    gaps[step, leaf] = rows[row, features[step, first + np.uint64(leaf)]]
                for leaf in range(block):
                    value, at = gaps[step, leaf], first + np.uint64(leaf)
                    passed = ((value >= low[step, at]) & (value < high[step, at])) | (
                        np.isnan(value) & (missing[step, at] > 0)
                    )
                    gaps[step, leaf], integrals[step, leaf] = np.float32(passed) - share[step, at], 0
            for number, point in enumerate(points):
                for leaf in range(block):
                    products[leaf] = outputs[first + np.uint64(leaf)] * weights[number]
                for step in range(depth):
                    for leaf in range(block):
                        products[leaf] *= share[step, first + np.uint64(leaf)] + point * gaps[step, leaf]
                for step in range(depth):
                    for leaf in range(block):
                        integrals[step, leaf] += products[leaf] / (
                            share[step, first + np.uint64(leaf)] + point * gaps[step, leaf]
                        )
            for leaf in range(block):
                for step in range(depth):
                    values[row, features[step, first + np.uint64(leaf)]] += gaps[step, leaf] * integrals[step, leaf]
    return values
