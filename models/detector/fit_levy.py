"""Fit Levy's detector. Concepts, scaling, the penalty and the threshold are all chosen without the held-out fold."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_selection import chi2
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from ardswatch.models.detector.examples import Example, Seen
from ardswatch.models.detector.figures import figures, threshold_at_sensitivity
from ardswatch.models.detector.fitting import Scaled, folds
from ardswatch.models.detector.labels import Truth
from ardswatch.models.detector.levy import FEATURES, LevyDetector
from ardswatch.models.detector.linear import Array, Linear, columns
from ardswatch.processors.errors import InputError

MOST_CONCEPTS = 50
_INVERSE_PENALTIES = (0.01, 0.1, 1.0)


class _Windows:
    """All stays' windows of one width, as a table of the features and then the concepts."""

    def __init__(self, stays: Sequence[list[Seen]], truths: Sequence[Truth], concepts: Sequence[str]) -> None:
        windows = [window for stay in stays for window in stay]
        self.names = [*FEATURES, *concepts]
        self.stay = np.repeat(np.arange(len(stays)), [len(stay) for stay in stays])
        self.end_ms = np.array([window.time_ms for window in windows])
        self.ards = self.end_ms >= np.array([truth.onset_ms for truth in truths], float)[self.stay]
        self.rows = np.zeros((len(windows), len(self.names)))
        column_of = {name: at for at, name in enumerate(self.names)}
        for row, window in zip(self.rows, windows, strict=True):
            row[: len(FEATURES)] = window.values
            row[[column_of[concept] for concept in window.concepts if concept in column_of]] = 1

    def predict(self, model: Linear, stays: Array) -> tuple[Array, Array]:
        """The positions of these stays' windows, and their probabilities."""
        at = np.flatnonzero(np.isin(self.stay, stays))
        return at, model.predict(columns(self.rows[at], self.names, model.features))


class _Study:
    def __init__(self, examples: Sequence[Example], truths: Sequence[Truth], concepts: Sequence[str]) -> None:
        self._truths, self._ards = truths, np.array([truth.ards for truth in truths])
        self._trained = _Windows([example.trained for example in examples], truths, concepts)
        self._applied = _Windows([example.applied for example in examples], truths, concepts)

    def cross_validate(self, label: str) -> dict[str, Any]:
        highest = np.zeros(len(self._truths))
        detected_ms: list[int | None] = [None] * len(highest)
        for training, held_out in tqdm(folds(self._truths, np.arange(len(highest))), label, disable=None, delay=1):
            detector = self.fit(training)
            at, probabilities = self._applied.predict(detector.model, held_out)
            np.maximum.at(highest, self._applied.stay[at], probabilities)
            for window in at[probabilities >= detector.threshold][::-1]:
                detected_ms[self._applied.stay[window]] = int(self._applied.end_ms[window])
        return figures(self._truths, highest, detected_ms)

    def fit(self, stays: Array) -> LevyDetector:
        """The inner folds choose the penalty by log loss, and give the probabilities that set the threshold."""
        losses, highest = np.zeros(len(_INVERSE_PENALTIES)), np.zeros((len(_INVERSE_PENALTIES), len(self._truths)))
        for training, held_out in folds(self._truths, stays):
            for choice, model in enumerate(self._regressions(training, _INVERSE_PENALTIES)):
                at, probabilities = self._applied.predict(model, held_out)
                losses[choice] -= np.log(
                    np.where(self._applied.ards[at], probabilities, 1 - probabilities) + 1e-9
                ).sum()
                np.maximum.at(highest[choice], self._applied.stay[at], probabilities)
        best = int(losses.argmin())
        (model,) = self._regressions(stays, [_INVERSE_PENALTIES[best]])
        return LevyDetector(model, threshold_at_sensitivity(self._ards[stays], highest[best, stays]))

    def _regressions(self, stays: Array, inverse_penalties: Sequence[float]) -> list[Linear]:
        windows = self._trained
        chosen = np.isin(windows.stay, stays)
        rows, outcomes = windows.rows[chosen], windows.ards[chosen]
        if outcomes.all() or not outcomes.any():
            raise InputError("too few cases have data after their onset: check the onsets' dates and time zone")
        kept = [at for at in range(len(FEATURES)) if not np.isnan(rows[:, at]).all()]
        if len(windows.names) > len(FEATURES):
            strengths = np.nan_to_num(chi2(rows[:, len(FEATURES) :], outcomes)[0])
            kept += (len(FEATURES) + np.argsort(-strengths, kind="stable")[:MOST_CONCEPTS]).tolist()
        scaled = Scaled(rows[:, kept], [windows.names[at] for at in kept], fill="median")
        models = []
        for strength in inverse_penalties:
            # liblinear penalises the intercept too, unless its column is made large.
            lasso = LogisticRegression(
                C=strength, l1_ratio=1, solver="liblinear", intercept_scaling=10, tol=1e-3, random_state=0
            )
            model = scaled.fit(lasso, outcomes)
            terms = sorted((term for term in model.terms if term.weight), key=lambda term: -abs(term.weight))
            models.append(Linear(model.intercept, tuple(terms)))
        return models


def fit_levy(
    examples: Sequence[Example], truths: Sequence[Truth], use_concepts: bool
) -> tuple[LevyDetector, dict[str, Any]]:
    """The detector, and the nested cross-validation of the model without and with the reports' concepts."""
    concepts = sorted({concept for example in examples for seen in example.trained for concept in seen.concepts})
    variants = {"structured data": [], **({"with report concepts": concepts} if concepts else {})}
    studies = {name: _Study(examples, truths, found) for name, found in variants.items()}
    results = {name: study.cross_validate(name) for name, study in studies.items()}
    chosen = list(studies)[-1 if use_concepts else 0]
    return studies[chosen].fit(np.arange(len(truths))), {"model": chosen, "cross_validation": results}
