"""Measures of a forecast as functions of the hours' weights, so that a bootstrap sorts the risks only once."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from ardswatch.models.hours import HORIZON_H, LEAD_H
from ardswatch.models.trees import Array

Measure: TypeAlias = Callable[[Array], float]
"""From each person's weight. NaN where the measure has no meaning."""

_CALIBRATION_BINS = 100
_LOESS_SPAN = 0.75


class Hours:
    """Hours at risk, in order of falling risk. Of equal risks the later row comes first."""

    def __init__(self, risk: Array, lead_h: Array, hour: Array, person: Array) -> None:
        order = np.argsort(risk, kind="stable")[::-1]
        self.risk, self.lead_h, self.hour, self.person = risk[order], lead_h[order], hour[order], person[order]
        self.order, self.soon = order, self.lead_h <= HORIZON_H
        self.rank = np.cumsum(np.r_[False, self.risk[1:] != self.risk[:-1]])[: len(order)]

    def matched_roc(self, ahead_h: int) -> Callable[[Array], tuple[Array, Array]]:
        """Cases at that many whole hours before onset, against stays with none, weighted to the cases' hours.

        Gives the weight of the cases and of the controls at each risk.
        """
        is_case = np.floor(self.lead_h) == ahead_h if ahead_h else self.lead_h <= 1
        kept = np.flatnonzero(is_case | (np.isinf(self.lead_h) & np.isin(self.hour, self.hour[is_case])))
        rank = np.unique(self.rank[kept], return_inverse=True)[1]
        cases, controls = (
            (self.person[kept[at]], self.hour[kept[at]], rank[at]) for at in (is_case[kept], ~is_case[kept])
        )
        hours, ranks = self.hour.max(initial=0) + 1, rank.max(initial=0) + 1

        def weigh(weights: Array) -> tuple[Array, Array]:
            of_cases, of_controls = weights[cases[0]], weights[controls[0]]
            matching = np.bincount(cases[1], of_cases, hours) / np.bincount(controls[1], of_controls, hours).clip(1)
            return np.bincount(cases[2], of_cases, ranks), np.bincount(
                controls[2], of_controls * matching[controls[1]], ranks
            )

        return weigh

    def auroc(self, ahead_h: int) -> Measure:
        weigh = self.matched_roc(ahead_h)

        def measure(weights: Array) -> float:
            cases, controls = weigh(weights)
            return float(controls @ (cases.cumsum() - cases / 2) / (cases.sum() * controls.sum()))

        return measure

    def precision_recall(self, weights: Array) -> tuple[Array, Array]:
        each = weights[self.person]
        found, raised = np.bincount(self.rank, each * self.soon).cumsum(), np.bincount(self.rank, each).cumsum()
        return found / raised.clip(1), found / found[-1]

    def auprc(self, weights: Array) -> float:
        precision, recall = self.precision_recall(weights)
        return float(precision @ np.diff(recall, prepend=0))

    def prevalence(self, weights: Array) -> float:
        return float(weights[self.person[self.soon]].sum() / weights[self.person].sum())

    def predicted_over_observed(self, weights: Array) -> float:
        return float(weights[self.person] @ self.risk / weights[self.person[self.soon]].sum())

    def warned_in_time(self, stay: Array, share: float) -> Measure:
        """Of the onsets that could be warned of in time, those among the share of hours with the highest risk."""
        in_time = np.flatnonzero(self.soon & (self.lead_h >= LEAD_H))
        highest = in_time[np.unique(stay[self.order[in_time]], return_index=True)[1]]
        warned = (len(self.risk) - highest) / len(self.risk) > 1 - share
        return lambda weights: float(weights[self.person[highest]] @ warned / weights[self.person[highest]].sum())

    def calibration(self, bins: int) -> Callable[[Array], tuple[Array, Array, Array]]:
        """The weight, mean risk and observed share in bins of equal size."""
        binned = np.arange(len(self.risk)) * min(bins, len(self.risk)) // len(self.risk)

        def weigh(weights: Array) -> tuple[Array, Array, Array]:
            each = weights[self.person]
            total = np.bincount(binned, each)
            predicted, observed = (
                np.bincount(binned, each * column) / total.clip(1) for column in (self.risk, self.soon)
            )
            return total, predicted, observed

        return weigh

    def ici(self) -> Measure:
        """The integrated calibration index (Austin and Steyerberg, Stat Med 2019;38:4051), over percentiles of risk."""
        weigh = self.calibration(_CALIBRATION_BINS)

        def measure(weights: Array) -> float:
            total, predicted, observed = weigh(weights)
            return float(total @ np.abs(loess(predicted, observed, total) - predicted) / total.sum())

        return measure


def loess(x: Array, y: Array, weights: Array) -> Array:
    """Local straight lines with tricube weights.

    >>> loess(np.arange(5.0), np.arange(5.0) * 2, np.ones(5)).round(6).tolist()
    [0.0, 2.0, 4.0, 6.0, 8.0]
    """
    distance = x - x[:, None]
    reach = np.quantile(np.abs(distance), _LOESS_SPAN, axis=1, keepdims=True) + 1e-12
    near = (1 - (np.abs(distance) / reach).clip(max=1) ** 3) ** 3 * weights
    near /= near.sum(axis=1, keepdims=True).clip(1e-12)
    centre = (near * distance).sum(axis=1, keepdims=True)
    slope = (near * (distance - centre)) @ y / ((near * (distance - centre) ** 2).sum(axis=1) + 1e-18)
    return np.asarray(near @ y - slope * centre[:, 0])


class Bootstrap:
    """Resamples people, the same ones for every measure."""

    def __init__(self, people: int, replicates: int) -> None:
        self.everyone = np.ones(people)
        chance = np.random.default_rng(0)
        self._draws = [
            np.bincount(chance.integers(0, people, people), minlength=people).astype(np.uint8)
            for _ in range(replicates)
        ]

    def estimate(self, measure: Measure) -> tuple[float | None, list[float] | None]:
        """The value, and its 95% percentile interval."""
        with np.errstate(invalid="ignore", divide="ignore"):
            value = measure(self.everyone)
            if not np.isfinite(value):
                return None, None
            values = np.array([measure(draw.astype(np.float64)) for draw in self._draws])
        values = values[np.isfinite(values)]
        return round(value, 4), np.quantile(values, [0.025, 0.975]).round(4).tolist() if len(values) > 1 else None
