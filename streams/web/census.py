"""What is known of each patient now. Records may come in any order: the latest in the log decides."""

from hashlib import blake2b
from typing import Final

from msgspec import Struct, field

from ardswatch.processors.assessment import Assessment
from ardswatch.processors.conditions import GONE
from ardswatch.processors.events import patient_key
from ardswatch.processors.records import Alert, Risk
from ardswatch.processors.times import HOUR_MS, MINUTE_MS

HISTORY_MS: Final = 96 * HOUR_MS
TREND_STEP_MS: Final = 30 * MINUTE_MS
TREND_STEPS: Final = 24
MOST_GONE: Final = 10_000
OPENING: Final = ("start", "escalate")


class Chart(Struct, array_like=True):
    """One patient. `trend` has the last risk of each step of time, by the step's number."""

    id: str
    written_ms: int = 0  # by the broker's clock
    risk: Risk | None = None
    risk_offset: int = -1
    assessment: Assessment | None = None
    assessment_offset: int = -1
    alerts: dict[str, Alert] = field(default_factory=dict)  # the last alert of each open episode
    trend: dict[int, float | None] = field(default_factory=dict)

    @property
    def is_gone(self) -> bool:
        return self.risk is not None and self.risk.status in GONE


def chart_id(patient: str, authority: str) -> str:
    """Stands for the patient in URLs, which end up in browsers' histories and proxies' logs."""
    return blake2b(patient_key(patient, authority).encode(), digest_size=10).hexdigest()


class Census:
    def __init__(self) -> None:
        self.charts: dict[str, Chart] = {}
        self.unsaved: set[str] = set()
        self.unranked: set[str] = set()
        self._by_identity: dict[tuple[str, str], Chart] = {}

    def restore(self, charts: list[Chart]) -> None:
        self.unranked = {*self.charts, *(chart.id for chart in charts)}
        self.charts, self.unsaved, self._by_identity = {chart.id: chart for chart in charts}, set(), {}

    def take_risk(self, risk: Risk, time_ms: int, offset: int, written_ms: int) -> Chart:
        chart = self._touch(risk, written_ms)
        trend, step = chart.trend, time_ms // TREND_STEP_MS
        if offset > chart.risk_offset:
            chart.risk, chart.risk_offset = risk, offset
            trend[step] = risk.fused_risk
        else:
            trend.setdefault(step, risk.fused_risk)
        if len(trend) > 2 * TREND_STEPS:
            chart.trend = {kept: trend[kept] for kept in sorted(trend)[-TREND_STEPS - 1 :]}
        return chart

    def take_assessment(self, assessment: Assessment, offset: int, written_ms: int) -> Chart:
        chart = self._touch(assessment, written_ms)
        held = chart.assessment
        if held is None or (offset, assessment.position) > (chart.assessment_offset, held.position):
            chart.assessment, chart.assessment_offset = assessment, offset
        return chart

    def take_alert(self, alert: Alert, written_ms: int) -> Chart:
        """Unlike the other records, alerts must come in the order of the log."""
        chart = self._touch(alert, written_ms)
        if alert.phase in OPENING:
            chart.alerts[alert.episode] = alert
        else:
            chart.alerts.pop(alert.episode, None)
        return chart

    def forget_old(self, now_ms: int) -> list[str]:
        """Drop the patients not heard of for the length of the history, and any more of those who have left."""
        gone = sorted((chart for chart in self.charts.values() if chart.is_gone), key=lambda chart: chart.written_ms)
        old = {chart.id for chart in self.charts.values() if chart.written_ms < now_ms - HISTORY_MS}
        old.update(chart.id for chart in gone[:-MOST_GONE])
        for name in old:
            del self.charts[name]
        self.unsaved -= old
        self.unranked |= old
        self._by_identity.clear()
        return list(old)

    def _touch(self, record: Risk | Assessment | Alert, written_ms: int) -> Chart:
        identity = record.patient, record.authority
        chart = self._by_identity.get(identity)
        if chart is None:
            name = chart_id(*identity)
            chart = self._by_identity[identity] = self.charts.setdefault(name, Chart(name))
        if written_ms > chart.written_ms:
            chart.written_ms = written_ms
        self.unsaved.add(chart.id)
        self.unranked.add(chart.id)
        return chart
