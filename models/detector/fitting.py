"""What both recipes need of fitting: folds that keep a person together, and a regression on scaled features."""

from collections.abc import Sequence

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

from ardswatch.models.detector.labels import Truth
from ardswatch.models.detector.linear import Array, Linear, Term

FOLDS = 5


def folds(truths: Sequence[Truth], stays: Array) -> list[tuple[Array, Array]]:
    """Split some stays, given by position, into (training, held-out) pairs with cases on both sides."""
    people, person = np.unique([truths[stay].person for stay in stays], return_inverse=True)
    has_ards = np.bincount(person, [truths[stay].ards for stay in stays]) > 0
    splits = StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(people, has_ards)
    return [(stays[np.isin(person, training)], stays[np.isin(person, held_out)]) for training, held_out in splits]


class Scaled:
    """Rows with their gaps filled, in standard deviations from the mean."""

    def __init__(self, rows: Array, names: Sequence[str], fill: str) -> None:
        imputer, self._scaler = SimpleImputer(strategy=fill, keep_empty_features=True), StandardScaler()
        self.filled: Array = imputer.fit_transform(rows)
        self.rows: Array = self._scaler.fit_transform(self.filled)
        self._names, self._fills = names, imputer.statistics_

    def fit(self, regression: LogisticRegression, outcomes: Array) -> Linear:
        regression.fit(self.rows, outcomes)
        numbers = np.column_stack([regression.coef_[0], self._scaler.mean_, self._scaler.scale_, self._fills]).tolist()
        terms = tuple(Term(name, *row) for name, row in zip(self._names, numbers, strict=True))
        return Linear(float(regression.intercept_[0]), terms)
