"""The metrics of the decoder and the agents."""

import logging
from collections import Counter as Tally
from collections.abc import Iterable, Sequence
from typing import TypeAlias, get_args

from aiokafka import ConsumerRecord
from prometheus_client import Counter, Gauge, Histogram

from ardswatch.processors.records import Alert, Kind, Phase
from ardswatch.streams.agents.arrival import arrival_ms
from ardswatch.streams.formats.outcome import Decoded
from ardswatch.streams.kafka.dead_letters import dead_letter_counter
from ardswatch.streams.service.context import Metrics

Taken: TypeAlias = list[tuple[ConsumerRecord, Decoded]]

_LATENCY_BUCKETS_S = (0.05, 0.1, 0.15, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, 3600)
_FORECAST_BUCKETS_S = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 1)
_log = logging.getLogger(__name__)


class Meters:
    def __init__(self, metrics: Metrics) -> None:
        get = metrics.get
        self.events = get(Counter, "events_total", "Events applied to patients.")
        self.backlog = get(
            Counter, "backlog_assessments_total", "Assessments of live feeds whose values are too old to page anyone."
        )
        self.dead_letters = dead_letter_counter(metrics)
        self.forecast_seconds = get(
            Histogram, "forecast_duration_seconds", "Time to forecast one batch.", buckets=_FORECAST_BUCKETS_S
        )
        self._forecast_failures = get(Counter, "forecast_failures_total", "Assessments that the model failed on.")
        self._risks = get(Counter, "risks_total", "Risk records published.")
        self._alerts = get(Counter, "alerts_total", "Alert records published.", ["kind", "phase"])
        latency = get(
            Histogram,
            "latency_seconds",
            "From a message's arrival to its output being in Kafka.",
            ["output"],
            buckets=_LATENCY_BUCKETS_S,
        )
        self._risk_latency, self._alert_latency = latency.labels("risk"), latency.labels("alert")
        for kind in get_args(Kind):
            for phase in get_args(Phase):
                self._alerts.labels(kind, phase)

    def forecast_failed(self, error: Exception) -> None:
        self._forecast_failures.inc()
        _log.error("the model failed on an assessment, which goes on without a forecast", exc_info=error)

    def published(
        self,
        risks: int,
        alerts: Sequence[Alert],
        risks_arrived_ms: list[int],
        alerts_arrived_ms: list[int],
        now_ms: float,
    ) -> None:
        self._risks.inc(risks)
        for alert in alerts:
            self._alerts.labels(alert.kind, alert.phase).inc()
        for latency, arrivals_ms in ((self._risk_latency, risks_arrived_ms), (self._alert_latency, alerts_arrived_ms)):
            for arrived_ms in arrivals_ms:
                latency.observe(max(0, now_ms - arrived_ms) / 1000)


class FeedMeters:
    def __init__(self, metrics: Metrics, feeds: Iterable[str]) -> None:
        get = metrics.get
        self._messages = get(Counter, "messages_total", "Messages read, refused ones included.", ["feed"])
        self._refused = get(Counter, "messages_refused_total", "Messages that gave nothing.", ["feed", "cause"])
        self._dropped = get(Counter, "values_dropped_total", "Values left out of other messages.", ["feed", "cause"])
        self._last = get(Gauge, "feed_last_message_timestamp_seconds", "Arrival of the latest message, or 0.", ["feed"])
        self.letters = dead_letter_counter(metrics)
        for feed in feeds:
            if feed != "default":  # a configured feed that never speaks must show
                self._messages.labels(feed)
                self._last.labels(feed)

    def refused(self, feed: str, cause: str, arrived_ms: int) -> None:
        self._messages.labels(feed).inc()
        self._refused.labels(feed, cause).inc()
        self.letters.labels(cause).inc()
        self._last.labels(feed).set(arrived_ms / 1000)

    def taken(self, taken: Taken) -> None:
        for feed, count in Tally([decoded.feed for _, decoded in taken]).items():
            self._messages.labels(feed).inc(count)
            last = next(record for record, decoded in reversed(taken) if decoded.feed == feed)
            self._last.labels(feed).set(arrival_ms(last) / 1000)
        drops = Tally([(decoded.feed, each.cause) for _, decoded in taken for each in decoded.dropped])
        for labels, count in drops.items():
            self._dropped.labels(*labels).inc(count)
