"""Watch each input for two kinds of drift: away from what the model was calibrated on, and away from its own past."""

import math
from collections.abc import Mapping

from river import drift, stats

from ardswatch.models.trees import Array
from ardswatch.processors.variables import ID

RECENT_SAMPLES = 200
_FEWEST_SAMPLES = 30
_FURTHEST = 2.0  # one wild value must not count as a change
_CONFIDENCE = 1e-5  # a patient's samples resemble each other, so ADWIN is asked to be far surer than by default


class _Input:
    def __init__(self, quartiles: tuple[float, float, float]) -> None:
        low, self._centre, high = map(_log, quartiles)
        self._spread = high - low or 0.25
        self._count = 0
        self._median = stats.RollingQuantile(0.5, RECENT_SAMPLES)
        self._detectors = {kind: drift.ADWIN(_CONFIDENCE) for kind in ("level", "presence")}

    def update(self, value: float) -> list[str]:
        seen = {"presence": float(value == value)}
        if value == value:
            distance = (_log(value) - self._centre) / self._spread
            self._median.update(distance)
            self._count += 1
            seen["level"] = max(-_FURTHEST, min(distance, _FURTHEST))
        for kind, each in seen.items():
            self._detectors[kind].update(each)
        return [kind for kind in seen if self._detectors[kind].drift_detected]

    @property
    def shift(self) -> float:
        return float(self._median.get() or 0) if self._count >= _FEWEST_SAMPLES else math.nan


class Drift:
    """Values are compared as logarithms, on which a change of unit is the same step for every patient."""

    def __init__(self, reference: Mapping[str, tuple[float, float, float]]) -> None:
        self.inputs = {name: _Input(quartiles) for name, quartiles in reference.items() if name in ID}

    def update(self, sample: Array) -> list[tuple[str, str]]:
        """Take one patient's fresh values. Gives each (variable, kind) that has just changed.

        The kind is `level`, or `presence`: values in a wrong unit are often implausible, and so never arrive.
        """
        values = sample.tolist()
        return [(name, kind) for name, each in self.inputs.items() for kind in each.update(values[ID[name]])]

    def shift(self, variable: str) -> float:
        """The recent median's distance from the reference median, in interquartile ranges. NaN while there are few."""
        return self.inputs[variable].shift


def _log(value: float) -> float:
    return math.log(value + 0.1)
