"""SIRUS (Bénard et al., Electron J Stat 2021;15:427): the rules that recur most in a forest of shallow trees."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ardswatch.models.recipes.exporting import make_tree
from ardswatch.models.trees import Array, Tree, Trees

_TREES = 1000


class Condition(NamedTuple):
    feature: str
    under: bool  # else: at least
    limit: float

    def __str__(self) -> str:
        return f"{self.feature} {'<' if self.under else '≥'} {self.limit:g}"

    def holds(self, values: Mapping[str, Any]) -> Any:
        return (values[self.feature] < np.float32(self.limit)) == self.under


class Rule(NamedTuple):
    conditions: tuple[Condition, ...]
    satisfied: float
    otherwise: float

    def __str__(self) -> str:
        return f"if {' & '.join(map(str, self.conditions))} then {self.satisfied:g} else {self.otherwise:g}"

    def output(self, values: Mapping[str, float]) -> float:
        return self.satisfied if all(condition.holds(values) for condition in self.conditions) else self.otherwise


def likelihood(rules: Sequence[Rule], values: Mapping[str, float]) -> float:
    """The mean of the rules' outputs."""
    return sum(rule.output(values) for rule in rules) / len(rules)


def extract_rules(features: Array, outcome: Array, names: Sequence[str], count: int = 10) -> list[Rule]:
    """Trees two levels deep may split only at deciles. A rule that earlier ones add up to is passed over."""
    from sklearn.ensemble import RandomForestClassifier

    deciles = np.quantile(features, np.arange(1, 10) / 10, axis=0).T
    limits = [np.unique([float(f"{limit:.4g}") for limit in column]) for column in deciles]
    binned = [
        np.searchsorted(np.float32(each), column, side="right") for each, column in zip(limits, features.T, strict=True)
    ]
    forest = RandomForestClassifier(_TREES, max_depth=2, max_features=1 / 3, random_state=0)
    forest.fit(np.column_stack(binned), outcome)
    paths = Counter(path for tree in forest.estimators_ for path in _paths(tree.tree_, names, limits))

    columns, spanned, rules = dict(zip(names, features.T, strict=True)), np.ones((len(outcome), 1)), list[Rule]()
    for conditions, _ in paths.most_common():
        holds = np.all([condition.holds(columns) for condition in conditions], axis=0)
        if np.linalg.matrix_rank(widened := np.column_stack([spanned, holds])) > spanned.shape[1]:
            spanned = widened
            rules.append(
                Rule(_tightest(conditions), *(round(float(outcome[side].mean()), 3) for side in (holds, ~holds)))
            )
        if len(rules) == count:
            break
    return rules


def as_trees(rules: Sequence[Rule], names: Sequence[str], features: Array, medians: Array) -> Trees:
    """Trees that add up to the rules' `likelihood`. `features` are typical rows, which SHAP values are relative to."""
    columns = dict(zip(names, features.T, strict=True))
    return Trees([_as_tree(rule, 1 / len(rules), columns, medians) for rule in rules], len(names))


def _paths(tree: Any, names: Sequence[str], limits: Sequence[Array]) -> Iterator[tuple[Condition, ...]]:
    waiting: list[tuple[int, tuple[Condition, ...]]] = [(0, ())]
    for node, path in waiting:
        if tree.children_left[node] >= 0:
            column = tree.feature[node]
            limit = float(limits[column][int(tree.threshold[node])])
            for child, under in ((tree.children_left[node], True), (tree.children_right[node], False)):
                waiting.append((child, (*path, Condition(names[column], under, limit))))
                yield tuple(sorted(waiting[-1][1]))


def _tightest(conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
    """Of two limits on the same side of one feature, only the tighter says anything."""
    first, last = conditions[0], conditions[-1]
    if (first.feature, first.under) != (last.feature, last.under):
        return conditions
    return (first if first.under else last,)


def _as_tree(rule: Rule, weight: float, columns: Mapping[str, Array], medians: Array) -> Tree:
    nodes: list[tuple[float, ...]] = []  # each condition is followed by the leaf for failing it
    reached = np.ones(len(next(iter(columns.values()))), bool)
    cover = len(reached) + len(rule.conditions) + 1  # one more case in each leaf, so that none is empty
    for condition in rule.conditions:
        failed, passed = len(nodes) + 1, len(nodes) + 2
        failing = int((reached & ~condition.holds(columns)).sum()) + 1
        children = (passed, failed) if condition.under else (failed, passed)
        nodes.append((*children, list(columns).index(condition.feature), condition.limit, 0, cover))
        nodes.append((-1, -1, 0, weight * rule.otherwise, 0, failing))
        reached, cover = reached & condition.holds(columns), cover - failing
    nodes.append((-1, -1, 0, weight * rule.satisfied, 0, cover))
    return make_tree(*map(np.array, zip(*nodes, strict=True)), columns=range(len(columns)), medians=medians)
