"""The one engine: the live agents, `score`, `cohort` and evaluation all build their stages here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ardswatch.models.bundle import SHIPPED, Bundle
from ardswatch.processors.announcing import Alerting
from ardswatch.processors.assessing import Method
from ardswatch.processors.assessment import Assessment, Detector
from ardswatch.processors.events import Event
from ardswatch.processors.fusion import Fusion
from ardswatch.processors.records import Alert, Risk
from ardswatch.processors.rules import Rules
from ardswatch.processors.stay import PatientState
from ardswatch.processors.ward import Ward, assess_stays
from ardswatch.processors.window import Window


@dataclass(frozen=True)
class Engine:
    """Holds settings, and loads the model when first used. Another process gets the settings alone."""

    rules: Rules = field(default_factory=Rules)
    model: Path = SHIPPED
    detector: Detector | None = None
    operating_point: str | None = None  # the bundle's default, unless this or a budget is given
    alert_budget: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def bundle(self) -> Bundle:
        return Bundle(self.model, self.operating_point, self.alert_budget)

    @cached_property
    def method(self) -> Method:
        return Method(self.rules, self.bundle.features, self.detector)

    @cached_property
    def alerting(self) -> Alerting:
        return Alerting(self.rules, self.bundle.policy, self.bundle.explain)

    def new_ward(self) -> Ward:
        return Ward(self.method)

    def new_fusion(self) -> Fusion:
        return Fusion(self.alerting)

    def score(
        self, stays: Iterable[list[Event]], observer: Callable[[PatientState, Window, Assessment], None] | None = None
    ) -> tuple[list[Assessment], list[Risk], list[Alert]]:
        """Run stored stays through all stages. There is one risk for each assessment, in the same order."""
        assessments = assess_stays(stays, replace(self.method, observer=observer))
        self.bundle.forecast(assessments)
        fusion = self.new_fusion()
        for assessment in assessments:
            fusion.apply(assessment)
        return assessments, *fusion.drain()
