"""Turn the census into the rows of the board, in order of need."""

import math
from collections import Counter
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from typing import Any, Final, Literal, TypeAlias, get_args

import msgspec
from msgspec import Raw, Struct

from ardswatch.processors.announcing import Explain
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.definitions import SEVERITY_RANK
from ardswatch.processors.episodes import Ledger
from ardswatch.processors.features import latest
from ardswatch.processors.records import Alert, Driver, Kind, Priority, Review, Risk, Severity, Status, Value
from ardswatch.processors.times import FOREVER_MS, SECOND_MS, to_datetime, to_ms
from ardswatch.processors.variables import BY_NAME
from ardswatch.streams.web.audit import Subject
from ardswatch.streams.web.census import TREND_STEP_MS, TREND_STEPS, Census, Chart

Need: TypeAlias = Literal["alert", "handled", "unknown", "quiet", "out_of_scope", "left"]
NEEDS: Final[tuple[Need, ...]] = get_args(Need)
_PRIORITIES: Final = ("high", "medium", "low")
_KINDS: Final = ("ards", "oxygenation", "ventilation", "early_warning")
_AT_THE_BEDSIDE: Final = ("spo2", "resp_rate", "fio2", "peep")
_encode = msgspec.json.Encoder().encode


class OpenAlert(Struct, gc=False):
    """The last alert of an open episode, in brief. `silenced` tells whether a snooze or a verdict covers it now."""

    id: str
    episode: str
    kind: Kind
    priority: Priority
    severity: Severity | None
    time: datetime
    summary: str
    acknowledged: bool
    silenced: bool


class Patient(Struct):
    """A row of the board.

    `status` is that of `latest`, the last record on ards.risk, or `stale` once that record is too old to go by.
    `review` is its review until that lapses. `data_time` is the time of the newest vital sign, setting or gas.
    `drivers` say what raises the risk now, while an early warning is open.
    `trend` is the fused risk in each half hour of the last twelve hours, oldest first.
    """

    id: str
    need: Need
    status: Status
    latest: Risk
    review: Review | None
    data_time: datetime | None
    alerts: list[OpenAlert]
    drivers: list[str]
    values: list[Value]
    trend: list[float | None]


class Ranked:
    """A patient's place on the board, as of one moment. The row itself is made only if someone looks that far."""

    def __init__(self, chart: Chart, now_ms: int, stale_after_ms: int, explain: Explain | None) -> None:
        assert chart.risk is not None
        self._chart, self._risk, self._assessment, self._explain = chart, chart.risk, chart.assessment, explain
        risk = chart.risk
        self.subject, self.unit = Subject(risk.patient, risk.authority), risk.unit or ""
        self.words = f"{risk.patient}\n{self.unit} {risk.bed or ''}".casefold()  # what a search looks through

        self._time_ms, ages = to_ms(risk.time), risk.input_ages
        age_s = min((age for age in (ages.vitals_s, ages.support_s, ages.gas_s) if age is not None), default=None)
        self._data_ms = None if age_s is None else self._time_ms - age_s * SECOND_MS

        # The workers say when a patient goes stale, but the board must not look calm if they have stopped.
        is_watched = risk.status == "ok" and not risk.replay
        stale_ms = (self._data_ms or self._time_ms) + stale_after_ms + 1 if is_watched else FOREVER_MS
        lapse_ms = to_ms(risk.review.until) if risk.review else FOREVER_MS
        self._status: Status = "stale" if now_ms >= stale_ms else risk.status
        self._review = risk.review if now_ms < lapse_ms else None
        self.good_until_ms = min(each for each in (stale_ms, lapse_ms, FOREVER_MS) if each > now_ms)

        alerts = () if chart.is_gone else chart.alerts.values()
        self._alerts = sorted((_brief(alert, risk, self._review) for alert in alerts), key=_urgency)
        self.need = _need(chart, self._status, self._alerts)
        self.order = self._order()

    def _order(self) -> tuple[Any, ...]:
        risk, verdict = self._risk, self._assessment and self._assessment.verdict
        _, priority, kind = _urgency(self._alerts[0]) if self._alerts else (0, 0, 0)
        return (
            NEEDS.index(self.need),
            risk.replay,
            -self._time_ms if self.need == "left" else priority,
            -SEVERITY_RANK[risk.severity],
            kind,
            verdict.value if verdict and risk.severity else math.inf,
            -(risk.fused_risk or 0) if self._status == "ok" else 0,
            self._status != "stale",
            self._data_ms or 0,
            self._chart.id,
        )

    @cached_property
    def drivers(self) -> tuple[Driver, ...]:
        """Empty where there is no forecast, or the criterion is met and nothing is left to forecast."""
        if not (self._explain and self._assessment and self._status == "ok") or self._risk.risk in (None, 1):
            return ()
        return self._explain(self._assessment)

    @property
    def patient(self) -> Patient:
        last_step = self._time_ms // TREND_STEP_MS
        trend = map(self._chart.trend.get, range(last_step - TREND_STEPS, last_step + 1))
        is_warned = any(alert.kind == "early_warning" for alert in self._alerts)
        return Patient(
            self._chart.id,
            self.need,
            self._status,
            self._risk,
            self._review,
            None if self._data_ms is None else to_datetime(self._data_ms),
            self._alerts,
            [driver.text for driver in self.drivers] if is_warned else [],
            _values(self._assessment) if self._assessment else [],
            [None if risk is None else round(risk, 4) for risk in trend],
        )

    @cached_property
    def json(self) -> Raw:
        return Raw(_encode(self.patient))


class Ranking:
    """Ranks again only the patients who have changed or aged, and only when someone asks."""

    def __init__(self, census: Census, stale_after_ms: int, explain: Explain | None = None) -> None:
        self._census, self._stale_after_ms, self._explain = census, stale_after_ms, explain
        self._rows: dict[str, Ranked] = {}
        self._in_order: list[Ranked] = []
        self._good_until_ms = FOREVER_MS

    def row(self, chart: Chart, now_ms: int) -> Ranked:
        """For a chart that has a risk."""
        return Ranked(chart, now_ms, self._stale_after_ms, self._explain)

    def rows(self, now_ms: int) -> list[Ranked]:
        census = self._census
        if now_ms >= self._good_until_ms:
            census.unranked.update(name for name, row in self._rows.items() if now_ms >= row.good_until_ms)
        if census.unranked:
            for name in census.unranked:
                if (chart := census.charts.get(name)) and chart.risk:
                    self._rows[name] = self.row(chart, now_ms)
                else:
                    self._rows.pop(name, None)
            census.unranked = set()
            self._in_order = sorted(self._rows.values(), key=attrgetter("order"))
            self._good_until_ms = min(map(attrgetter("good_until_ms"), self._in_order), default=FOREVER_MS)
        return self._in_order


def count_needs(rows: list[Ranked]) -> dict[Need, int]:
    return dict.fromkeys(NEEDS, 0) | Counter(row.need for row in rows)


def _brief(alert: Alert, risk: Risk, review: Review | None) -> OpenAlert:
    return OpenAlert(
        alert.id,
        alert.episode,
        alert.kind,
        alert.priority,
        alert.severity,
        alert.time,
        alert.summary,
        acknowledged=alert.episode in risk.acknowledged,
        silenced=Ledger(review=review).silences(alert.kind),
    )


def _urgency(alert: OpenAlert) -> tuple[bool, int, int]:
    return alert.acknowledged or alert.silenced, _PRIORITIES.index(alert.priority), _KINDS.index(alert.kind)


def _need(chart: Chart, status: Status, alerts: list[OpenAlert]) -> Need:
    if chart.is_gone:
        return "left"
    if alerts:
        return "handled" if alerts[0].acknowledged or alerts[0].silenced else "alert"
    if status == "out_of_scope":
        return "out_of_scope"
    return "quiet" if status == "ok" else "unknown"


def _values(assessment: Assessment) -> list[Value]:
    """The latest P/F or S/F, then what is on the monitor and the ventilator."""
    values = []
    if verdict := assessment.verdict:
        unit = "mmHg" if verdict.ratio == "pf" else "%"
        values.append(Value(verdict.ratio, round(verdict.value, 3), unit, to_datetime(verdict.time_ms)))
    for name in _AT_THE_BEDSIDE:
        if newest := latest.read(assessment.latest, name, assessment.clock_ms):
            values.append(Value(name, newest[1], BY_NAME[name].unit, to_datetime(newest[0])))
    return values
