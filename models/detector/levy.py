"""The detector of Levy et al. (2025): a logistic regression on each window of a stay's first week."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from ardswatch.models.detector.linear import Linear
from ardswatch.models.detector.series import BEDSIDE, NAN, RATIOS, RESULTS, carried, fact, series
from ardswatch.processors.assessment import Assessment, Detection
from ardswatch.processors.times import DAY_MS, HOUR_MS, NEVER_MS
from ardswatch.processors.window import Window

HORIZON_MS = 7 * DAY_MS
TRAINING_WINDOW_MS = 6 * HOUR_MS
WINDOW_MS = 2 * HOUR_MS
CONCEPT_PREFIX = "report: "
_REPORT_HOLDS_MS = _OVER_AFTER_MS = 48 * HOUR_MS
_CARRIED_MS = dict.fromkeys((*BEDSIDE, "sf"), 6 * HOUR_MS) | dict.fromkeys(RESULTS, 72 * HOUR_MS) | {"pf": DAY_MS}
_TELLING_GAPS = ("peep", "fio2", *RATIOS)  # missing because the patient needs no support, which a median would hide

FEATURES = (
    *(f"{name} {extreme}" for name in _CARRIED_MS for extreme in ("min", "max")),
    *(f"{name} missing" for name in _TELLING_GAPS),
    "age",
    "male",
)


class Progress(NamedTuple):
    """How far through a stay the windows have got. It is stored with the patient."""

    start_ms: int
    scored_until_ms: int
    last_above_ms: int = NEVER_MS

    @staticmethod
    def of(assessment: Assessment) -> "Progress":
        if assessment.detection and assessment.detection.memory:
            return msgspec.msgpack.decode(assessment.detection.memory, type=Progress)
        start_ms = assessment.clock_ms if assessment.admitted_ms is None else assessment.admitted_ms
        return Progress(start_ms, start_ms)

    def ends_due_ms(self, clock_ms: int) -> range:
        return range(self.scored_until_ms + WINDOW_MS, min(clock_ms, self.start_ms + HORIZON_MS) + 1, WINDOW_MS)


def features(window: Window, assessment: Assessment, end_ms: int, width_ms: int) -> list[float] | None:
    """None where nothing is known of the window."""
    found = {
        name: series(window, name, end_ms - width_ms, end_ms) or carried(window, name, end_ms - width_ms, max_age_ms)
        for name, max_age_ms in _CARRIED_MS.items()
    }
    if not any(found.values()):
        return None
    extremes = [extreme(values) if values else NAN for values in found.values() for extreme in (min, max)]
    gaps = [float(not found[name]) for name in _TELLING_GAPS]
    return [*extremes, *gaps, fact(assessment, "age"), fact(assessment, "male")]


def concepts(assessment: Assessment, end_ms: int, width_ms: int) -> frozenset[str]:
    """Those of the window's reports, or else of the last one before it."""
    reports = [s for s in assessment.studies if s.concepts and 0 <= end_ms - s.time_ms <= _REPORT_HOLDS_MS]
    current = [report for report in reports if report.time_ms > end_ms - width_ms] or reports[-1:]
    return frozenset(CONCEPT_PREFIX + concept for report in current for concept in report.concepts)


@dataclass(frozen=True)
class LevyDetector:
    """A stay's probability is that of its highest window, and its onset the end of the first at the threshold."""

    model: Linear
    threshold: float

    def __call__(self, window: Window, assessment: Assessment) -> Detection | None:
        progress, before = Progress.of(assessment), assessment.detection or Detection(NAN)
        probability, onset_ms = before.probability, before.onset_ms
        for end_ms in progress.ends_due_ms(assessment.clock_ms):
            progress = progress._replace(scored_until_ms=end_ms)
            if values := features(window, assessment, end_ms, WINDOW_MS):
                found = self._probability(values, concepts(assessment, end_ms, WINDOW_MS))
                probability = float(np.fmax(probability, found))
                if found >= self.threshold:
                    progress = progress._replace(last_above_ms=end_ms)
                    onset_ms = end_ms if onset_ms is None else onset_ms
        over = before.over or (onset_ms is not None and assessment.clock_ms - progress.last_above_ms >= _OVER_AFTER_MS)
        return Detection(probability, onset_ms, over, msgspec.msgpack.encode(progress))

    def _probability(self, values: list[float], present: Iterable[str]) -> float:
        named = dict(zip(FEATURES, values, strict=True)) | dict.fromkeys(present, 1.0)
        return float(self.model.predict(np.array([[named.get(name, 0.0) for name in self.model.features]]))[0])
