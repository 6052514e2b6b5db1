"""The ensemble of Pai et al. (2022): three models on a stay's first two days, joined with its imaging."""

from dataclasses import dataclass
from statistics import fmean
from typing import Literal, TypeAlias

import msgspec
import numpy as np
import xgboost

from ardswatch.models.detector.linear import Array, Linear, columns
from ardswatch.models.detector.series import BEDSIDE, NAN, RATIOS, RESULTS, fact, series
from ardswatch.processors.assessment import Assessment, Detection
from ardswatch.processors.times import DAY_MS, HOUR_MS
from ardswatch.processors.window import Window

Combination: TypeAlias = Literal["average", "maximum"]

HORIZON_MS = 2 * DAY_MS
MEMBERS = ("xgboost", "random forest", "logistic regression")
# Not at 48 h itself, which records that were cut there never reach. An hour more would hardly move a day's mean.
_DECIDES_FROM_MS = HORIZON_MS - HOUR_MS
_DECIDES_UNTIL_MS = 4 * DAY_MS  # by when the first day starts to leave the window
_OPEN_FOR_MS = 2 * DAY_MS
_DAILY = (*BEDSIDE, *RATIOS, "gcs", "urine_output")
_LABS = tuple(name for name in RESULTS if name not in _DAILY)

FEATURES = (*(f"{name} day {day}" for name in _DAILY for day in (1, 2)), *_LABS, "age", "male", "bmi")


def start_of(assessment: Assessment) -> int:
    if assessment.detection and assessment.detection.memory:
        return msgspec.msgpack.decode(assessment.detection.memory, type=int)
    return assessment.clock_ms if assessment.admitted_ms is None else assessment.admitted_ms


def is_due(assessment: Assessment, start_ms: int) -> bool:
    return _DECIDES_FROM_MS <= assessment.clock_ms - start_ms <= _DECIDES_UNTIL_MS


def features(window: Window, assessment: Assessment, start_ms: int) -> list[float] | None:
    """Daily means, the day's total of urine, and the labs' means over both days. None where there are none."""

    def summary(name: str, after_ms: int, until_ms: int) -> float:
        values = series(window, name, after_ms, until_ms)
        return NAN if not values else sum(values) if name == "urine_output" else fmean(values)

    days = ((start_ms - 1, start_ms + DAY_MS), (start_ms + DAY_MS, start_ms + HORIZON_MS))
    measured = [summary(name, *day) for name in _DAILY for day in days]
    measured += [summary(name, start_ms - 1, start_ms + HORIZON_MS) for name in _LABS]
    bmi = fact(assessment, "weight") / (fact(assessment, "height") / 100) ** 2
    return None if np.isnan(measured).all() else [*measured, fact(assessment, "age"), fact(assessment, "male"), bmi]


def imaging_probability(assessment: Assessment, start_ms: int) -> float:
    """The highest of the first two days, or NaN. A report has replaced the film model's finding for its study."""
    return max((s.bilateral for s in assessment.studies if s.time_ms <= start_ms + HORIZON_MS), default=NAN)


def combine(probabilities: Array, combination: Combination) -> Array:
    """Each row holds the members' probabilities, then imaging's or NaN.

    >>> rows = np.array([[0.2, 0.3, 0.4, 0.9], [0.2, 0.3, 0.4, np.nan]])
    >>> combine(rows, "average").round(2).tolist(), combine(rows, "maximum").tolist()
    ([0.45, 0.3], [0.9, 0.4])
    """
    return np.asarray(np.nanmean(probabilities, 1) if combination == "average" else np.nanmax(probabilities, 1))


@dataclass(frozen=True)
class Members:
    """All three use the regression's features, and its means for missing values."""

    boosted: xgboost.Booster
    forest: xgboost.Booster
    linear: Linear

    def predict(self, rows: Array) -> Array:
        """From rows of `FEATURES` to a column for each of `MEMBERS`."""
        chosen = columns(rows, FEATURES, self.linear.features)
        filled = np.where(np.isnan(chosen), [term.fill for term in self.linear.terms], chosen)
        trees = [self.boosted.inplace_predict(filled), self.forest.inplace_predict(filled).clip(0, 1)]
        return np.column_stack([*trees, self.linear.predict(filled)])


@dataclass(frozen=True)
class PaiDetector:
    """Decides once. The paper estimates no onset, so the time of the decision stands for it."""

    members: Members
    combination: Combination
    threshold: float

    def __call__(self, window: Window, assessment: Assessment) -> Detection | None:
        before, clock_ms = assessment.detection, assessment.clock_ms
        if before and not np.isnan(before.probability):
            over = before.onset_ms is not None and clock_ms - before.onset_ms >= _OPEN_FOR_MS
            return Detection(before.probability, before.onset_ms, over)
        start_ms = start_of(assessment)
        if not (is_due(assessment, start_ms) and (values := features(window, assessment, start_ms))):
            return before or Detection(NAN, memory=msgspec.msgpack.encode(start_ms))
        row = np.append(self.members.predict(np.array([values])), imaging_probability(assessment, start_ms))
        probability = float(combine(row[None], self.combination)[0])
        return Detection(probability, clock_ms if probability >= self.threshold else None)
