"""A fitted logistic regression, as plain numbers."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Term(Struct, frozen=True):
    """`weight` is in log odds for one standard deviation, and `fill` stands in for a missing value."""

    feature: str
    weight: float
    mean: float
    deviation: float
    fill: float


class Linear(Struct, frozen=True):
    intercept: float
    terms: tuple[Term, ...]

    @property
    def features(self) -> list[str]:
        return [term.feature for term in self.terms]

    def predict(self, rows: Array) -> Array:
        """The columns are `features`."""
        table = np.array([(term.weight, term.mean, term.deviation, term.fill) for term in self.terms]).reshape(-1, 4)
        weights, means, deviations, fills = table.T
        log_odds = (np.where(np.isnan(rows), fills, rows) - means) / deviations @ weights + self.intercept
        probabilities: Array = (1 + np.tanh(log_odds / 2)) / 2
        return probabilities


def columns(rows: Array, names: Sequence[str], wanted: Sequence[str]) -> Array:
    return rows[:, [names.index(name) for name in wanted]]
