"""The papers' figures for each stay's probability, with 95% intervals from resampling people."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ardswatch.models.detector.labels import Truth
from ardswatch.models.detector.linear import Array
from ardswatch.processors.times import HOUR_MS

SENSITIVITY = 0.85
_RESAMPLES = 1000
_LOESS_SPAN = 0.75
_LOESS_POINTS = 50


def threshold_at_sensitivity(ards: Array, probabilities: Array) -> float:
    """The highest threshold that finds 85% of the cases.

    >>> threshold_at_sensitivity(np.ones(10, bool), np.arange(10) / 10)
    0.1
    """
    of_cases = np.sort(probabilities[ards])[::-1]
    return float(of_cases[int(np.ceil(SENSITIVITY * len(of_cases) - 1e-9)) - 1])


def figures(truths: Sequence[Truth], probabilities: Array, detected_ms: Sequence[int | None]) -> dict[str, Any]:
    """Each figure is {"value", "low", "high"}, or None where the stays do not define it."""
    sample = _Sample(truths, probabilities, detected_ms)
    people, person = np.unique([truth.person for truth in truths], return_inverse=True)
    draws = np.random.default_rng(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        values = sample.measure(np.ones(len(truths), int))
        resampled = [
            sample.measure(np.bincount(draws.integers(len(people), size=len(people)), minlength=len(people))[person])
            for _ in range(_RESAMPLES)
        ]
    found: dict[str, Any] = {"stays": len(truths), "cases": int(sample.ards.sum())}
    for name, value in values.items():
        defined = [one[name] for one in resampled if np.isfinite(one[name])]
        numbers = np.round([value, *np.percentile(defined, [2.5, 97.5])], 3).tolist() if np.isfinite(value) else None
        found[name] = numbers and dict(zip(("value", "low", "high"), numbers, strict=True))
    return found


class _Sample:
    """Resamples differ only in how often they hold each stay, so the sorting and smoothing weights are made once."""

    def __init__(self, truths: Sequence[Truth], probabilities: Array, detected_ms: Sequence[int | None]) -> None:
        self.ards = np.array([truth.ards for truth in truths])
        self._called = np.array([time_ms is not None for time_ms in detected_ms])
        self._probabilities = probabilities
        self._rank = np.unique(-probabilities, return_inverse=True)[1]
        self._delays_h = (np.array(detected_ms, float) - np.array([one.onset_ms for one in truths], float)) / HOUR_MS
        self._grid = np.unique(np.quantile(probabilities, np.linspace(0, 1, _LOESS_POINTS)))
        offsets = probabilities - self._grid[:, None]
        reach = np.quantile(abs(offsets), _LOESS_SPAN, axis=1, keepdims=True) + 1e-9
        kernel = (1 - (abs(offsets) / reach).clip(max=1) ** 3) ** 3
        self._moments = np.stack([kernel, kernel * offsets, kernel * offsets**2])

    def measure(self, counts: Array) -> dict[str, float]:
        cases, others = counts * self.ards, counts * ~self.ards
        cases_at, others_at = np.bincount(self._rank, cases), np.bincount(self._rank, others)
        precision_at = np.nan_to_num(cases_at.cumsum() / (cases_at + others_at).cumsum())
        found, cleared = cases @ self._called, others @ ~self._called
        timed = np.isfinite(self._delays_h)
        delays_h = np.repeat(self._delays_h[timed], counts[timed])
        first, median, third = np.percentile(delays_h, [25, 50, 75]) if len(delays_h) else [np.nan] * 3
        return {
            "auroc": others_at @ (cases_at.cumsum() - cases_at / 2) / (cases.sum() * others.sum()),
            "auprc": cases_at @ precision_at / cases.sum(),
            "ici": self._ici(counts, cases),
            "sensitivity": found / cases.sum(),
            "specificity": cleared / others.sum(),
            "ppv": found / (counts @ self._called),
            "accuracy": (found + cleared) / counts.sum(),
            "delay_hours_median": median,
            "delay_hours_first_quartile": first,
            "delay_hours_third_quartile": third,
        }

    def _ici(self, counts: Array, cases: Array) -> float:
        """The mean distance from the probabilities to the outcome's loess curve (Austin and Steyerberg, 2019)."""
        weight, first, second = self._moments @ counts
        outcome, cross = self._moments[:2] @ cases
        spread = weight * second - first**2
        observed = np.where(spread > 1e-12 * weight**2, (second * outcome - first * cross) / spread, outcome / weight)
        known = np.isfinite(observed)
        curve = np.interp(self._probabilities, self._grid[known], observed[known].clip(0, 1))
        return float(counts @ abs(curve - self._probabilities) / counts.sum())
