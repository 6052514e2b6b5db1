"""A trained early-warning model, loaded for use: its risks, its explanations and its alert policy."""

from collections.abc import Mapping, Sequence
from functools import cache, reduce
from operator import and_
from pathlib import Path

import numpy as np

from ardswatch.models.manifest import Forecast, Manifest, Route, read_manifest, read_members
from ardswatch.models.trees import Array, Trees
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.errors import InputError
from ardswatch.processors.features.sets import FEATURE_SETS
from ardswatch.processors.features.view import FeatureSet
from ardswatch.processors.policy import Policy
from ardswatch.processors.records import Driver

SHIPPED = Path(__file__).parent / "shipped"

_MOST_DRIVERS = 4
_LEAST_CONTRIBUTION = 0.02
_LEAST_TO_LEAD = 0.1
_NEVER = Policy(threshold=1, release=1)


class Bundle:
    def __init__(
        self, folder: Path = SHIPPED, operating_point: str | None = None, alert_budget: float | None = None
    ) -> None:
        self.manifest = manifest = read_manifest(folder)
        self.version = manifest.version
        self.features = _feature_set(folder, manifest)
        self.members = read_members(folder, manifest)
        self.policy = _policy(folder, manifest, operating_point, alert_budget)
        self.topics = tuple(dict.fromkeys(feature.topic for feature in self.features.features))
        self._names = self.features.names
        self._in_topic = np.eye(len(self.topics))[[self.topics.index(each.topic) for each in self.features.features]]

    def warm_up(self) -> None:
        """Compile the trees' kernels and lay out their leaves now, so that the first alert does not wait for it."""
        rows = np.zeros((1, len(self._names)))
        for trees in self.members.values():
            trees.predict(rows)
            trees.shap(rows)

    def risks(self, rows: Array) -> tuple[Array | None, Array | None]:
        """`risk` and `risk_sf` for rows of features."""
        found = log_odds(self.members, self._names, rows, self.manifest.risk, self.manifest.risk_sf)
        risk, risk_sf = (None if each is None else probability(each.max(axis=0)) for each in found)
        return risk, risk_sf

    def forecast(self, assessments: Sequence[Assessment]) -> None:
        """Fill in `model` and, where there are features, the risks."""
        for assessment in assessments:
            assessment.model = self.version
        if scored := [assessment for assessment in assessments if assessment.features]:
            rows = np.frombuffer(b"".join([each.features for each in scored]), np.float32).reshape(len(scored), -1)
            risks = [[None] * len(scored) if each is None else each.round(6).tolist() for each in self.risks(rows)]
            for assessment, risk, risk_sf in zip(scored, *risks, strict=True):
                assessment.risk, assessment.risk_sf = risk, risk_sf

    def contributions(self, rows: Array, onset: str = "pf") -> Array:
        """What each of `topics` adds to the log odds of `risk` or, for `sf`, of `risk_sf`, by SHAP."""
        forecast = self.manifest.risk if onset == "pf" else self.manifest.risk_sf
        by_feature = np.zeros(rows.shape)
        (by_route,) = log_odds(self.members, self._names, rows, forecast)
        if forecast and by_route is not None:
            highest = by_route.argmax(axis=0)
            for number in set(highest.tolist()):
                some, weights = rows[highest == number], forecast[number].weights
                by_feature[highest == number] = sum(weights[name] * self.members[name].shap(some) for name in weights)
        by_topic: Array = by_feature @ self._in_topic
        return by_topic

    def explain(self, assessment: Assessment) -> tuple[Driver, ...]:
        """The topics that raised the risk most, in words. What raised it by being unknown is not listed."""
        if assessment.model != self.version or not assessment.features:
            return ()
        row = np.frombuffer(assessment.features, np.float32)
        values = dict(zip(self._names, row.tolist(), strict=True))
        ranked = sorted(zip(self.contributions(row[None])[0].tolist(), self.topics, strict=True), reverse=True)
        drivers = [
            Driver(topic, text, round(contribution, 3))
            for contribution, topic in ranked
            if contribution >= _LEAST_CONTRIBUTION and (text := self.features.describe(topic, values))
        ]
        if drivers:  # the first goes into the alert's one sentence
            drivers.insert(0, drivers.pop(drivers.index(min(drivers, key=self._unfitness_to_lead))))
        return tuple(drivers[:_MOST_DRIVERS])

    def _unfitness_to_lead(self, driver: Driver) -> tuple[bool, int]:
        background = self.features.background
        rank = background.index(driver.feature) + 1 if driver.feature in background else 0
        return driver.contribution < _LEAST_TO_LEAD, rank


def log_odds(
    members: Mapping[str, Trees], names: Sequence[str], rows: Array, *forecasts: Forecast | None
) -> list[Array | None]:
    """For each forecast, each of its routes' log odds for each row: minus infinity where the route does not apply."""

    @cache
    def lacking(features: tuple[str, ...]) -> Array:
        return reduce(and_, [np.isnan(rows[:, names.index(name)]) for name in features], np.ones(len(rows), bool))

    applies, needed = {}, dict[str, Array]()
    for route in (route for forecast in forecasts for route in forecast or ()):
        mask = lacking(route.with_none) & ~lacking(route.with_any) if route.with_any else lacking(route.with_none)
        applies[id(route)] = mask
        needed |= {name: needed[name] | mask if name in needed else mask for name in route.weights}
    outputs = {name: members[name].predict(rows, mask) for name, mask in needed.items()}

    def along(route: Route) -> Array:
        total = sum((weight * outputs[name] for name, weight in route.weights.items()), route.intercept)
        return np.where(applies[id(route)], total, -np.inf)

    return [np.array([along(route) for route in forecast]) if forecast else None for forecast in forecasts]


def probability(log_odds: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-log_odds)))


def policy_for(budgets: Sequence[tuple[float, Policy]], share: float) -> Policy:
    """The policy that warns for a share of patient-hours, from between the two that were measured nearest to it."""
    shares, policies = zip(*budgets, strict=True)
    threshold, release = (
        round(float(np.interp(share, shares, [getattr(policy, name) for policy in policies])), 6)
        for name in ("threshold", "release")
    )
    return Policy(threshold, release, policies[0].hold_ms)


def _feature_set(folder: Path, manifest: Manifest) -> FeatureSet:
    features = FEATURE_SETS.get(manifest.feature_set)
    if features is None:
        raise InputError(f"{folder} needs the features {manifest.feature_set!r}, which this ardswatch does not have")
    if manifest.features != features.names:
        differing = sorted(set(manifest.features) ^ set(features.names))
        reason = f"they differ in {', '.join(differing[:5])}" if differing else "their order differs"
        raise InputError(f"{folder} was trained on other features than this ardswatch computes: {reason}")
    return features


def _policy(folder: Path, manifest: Manifest, operating_point: str | None, alert_budget: float | None) -> Policy:
    if alert_budget:
        if not manifest.budgets:
            raise InputError(f"{folder} forecasts no P/F onset, so it has no alert budgets")
        return policy_for(manifest.budgets, alert_budget)
    if operating_point:
        if operating_point not in manifest.operating_points:
            known = ", ".join(manifest.operating_points) or "none"
            raise InputError(f"{folder} has no operating point {operating_point!r}; it has {known}")
        return manifest.operating_points[operating_point]
    return manifest.policy or _NEVER
