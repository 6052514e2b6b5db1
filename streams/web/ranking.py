"""Turn the census into the rows of the board, in order of need."""

from collections import Counter
from datetime import datetime
from operator import attrgetter
from typing import Any, Final, Literal, NamedTuple, TypeAlias, get_args

import msgspec
from msgspec import Raw, Struct

from ardswatch.processors.definitions import SEVERITY_RANK
from ardswatch.processors.episodes import Ledger
from ardswatch.processors.features import latest
from ardswatch.processors.records import Alert, Kind, Priority, Review, Risk, Severity, Status, Value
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
    drivers: list[str]
    acknowledged: bool
    silenced: bool


class Patient(Struct):
    """A row of the board.

    `status` is that of `latest`, the last record on ards.risk, or `stale` once that record is too old to go by.
    `review` is its review until that lapses. `data_time` is the time of the newest vital sign, setting or gas.
    `trend` is the fused risk in each half hour of the last twelve hours, oldest first.
    """

    id: str
    need: Need
    status: Status
    latest: Risk
    review: Review | None
    data_time: datetime | None
    alerts: list[OpenAlert]
    values: list[Value]
    trend: list[float | None]


class Ranked(NamedTuple):
    order: tuple[Any, ...]
    patient: Patient
    json: Raw
    subject: Subject
    need: Need
    unit: str
    words: str  # what a search looks through
    good_until_ms: int


class Ranking:
    """Works out again only the rows that have changed or aged, and only when someone asks."""

    def __init__(self, census: Census, stale_after_ms: int) -> None:
        self._census, self._stale_after_ms = census, stale_after_ms
        self._rows: dict[str, Ranked] = {}
        self._in_order: list[Ranked] | None = None
        self._good_until_ms = FOREVER_MS

    def row(self, chart: Chart, now_ms: int) -> Ranked:
        """For a chart that has a risk."""
        assert chart.risk is not None
        return _rank(chart, chart.risk, now_ms, self._stale_after_ms)

    def rows(self, now_ms: int) -> list[Ranked]:
        census = self._census
        if now_ms >= self._good_until_ms:
            census.unranked.update(name for name, row in self._rows.items() if now_ms >= row.good_until_ms)
        if census.unranked or self._in_order is None:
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


def _rank(chart: Chart, risk: Risk, now_ms: int, stale_after_ms: int) -> Ranked:
    time_ms, ages = to_ms(risk.time), risk.input_ages
    age_s = min((age for age in (ages.vitals_s, ages.support_s, ages.gas_s) if age is not None), default=None)
    data_ms = None if age_s is None else time_ms - age_s * SECOND_MS

    # The workers say when a patient goes stale, but the board must not look calm if they have stopped.
    status, good_until_ms = risk.status, FOREVER_MS
    if status == "ok" and not risk.replay:
        good_until_ms = (data_ms or time_ms) + stale_after_ms + 1
        if now_ms >= good_until_ms:
            status, good_until_ms = "stale", FOREVER_MS
    review = risk.review if risk.review and now_ms < to_ms(risk.review.until) else None
    if review:
        good_until_ms = min(good_until_ms, to_ms(review.until))

    ledger = Ledger(review=review)
    alerts = [] if chart.is_gone else [_brief(alert, risk, ledger) for alert in chart.alerts.values()]
    alerts.sort(key=_urgency)
    need = _need(chart, status, alerts)
    values = _values(chart)
    steps = range(time_ms // TREND_STEP_MS - TREND_STEPS, time_ms // TREND_STEP_MS + 1)
    trend = [None if (value := chart.trend.get(step)) is None else round(value, 4) for step in steps]
    patient = Patient(
        chart.id, need, status, risk, review, None if data_ms is None else to_datetime(data_ms), alerts, values, trend
    )

    ratio = values[0].value if risk.severity and values and values[0].variable in ("pf", "sf") else 1000
    order = (
        NEEDS.index(need),
        risk.replay,
        _urgency(alerts[0])[:2] if alerts else (),
        -SEVERITY_RANK[risk.severity],
        _KINDS.index(alerts[0].kind) if alerts else 0,
        ratio,
        -(risk.fused_risk or 0) if status == "ok" else 0,
        status != "stale",
        -time_ms if need == "left" else data_ms or 0,
        chart.id,
    )
    words = f"{risk.patient}\n{risk.unit or ''} {risk.bed or ''}".casefold()
    subject = Subject(risk.patient, risk.authority)
    return Ranked(order, patient, Raw(_encode(patient)), subject, need, risk.unit or "", words, good_until_ms)


def _brief(alert: Alert, risk: Risk, ledger: Ledger) -> OpenAlert:
    return OpenAlert(
        alert.id,
        alert.episode,
        alert.kind,
        alert.priority,
        alert.severity,
        alert.time,
        alert.summary,
        [driver.text for driver in alert.evidence.drivers],
        acknowledged=alert.episode in risk.acknowledged,
        silenced=ledger.silences(alert.kind),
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


def _values(chart: Chart) -> list[Value]:
    """The latest P/F or S/F, then what is on the monitor and the ventilator."""
    assessment, values = chart.assessment, []
    if assessment is None:
        return []
    if verdict := assessment.verdict:
        unit = "mmHg" if verdict.ratio == "pf" else "%"
        values.append(Value(verdict.ratio, round(verdict.value, 1), unit, to_datetime(verdict.time_ms)))
    for name in _AT_THE_BEDSIDE:
        if newest := latest.read(assessment.latest, name, assessment.clock_ms):
            values.append(Value(name, newest[1], BY_NAME[name].unit, to_datetime(newest[0])))
    return values
