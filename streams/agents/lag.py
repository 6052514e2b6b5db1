"""How far a consumer is behind, by partition."""

import logging
import time
from collections.abc import Iterable

from prometheus_client import Counter, Gauge

from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.service.context import Metrics

_log = logging.getLogger(__name__)


class Lag:
    def __init__(self, metrics: Metrics, consumer: str, cluster: Cluster) -> None:
        labels = ["consumer", "topic", "partition"]
        self._records = metrics.get(Gauge, "consumer_lag_records", "Records in Kafka and not yet processed.", labels)
        self._age = metrics.get(Gauge, "consumer_lag_seconds", "Age of the oldest of them, or 0.", labels)
        self._lost = metrics.get(
            Counter, "records_lost_total", "Records that Kafka deleted before they were read.", ["consumer"]
        ).labels(consumer)
        self._consumer, self._prefix = consumer, cluster.prefix
        self._shown: set[tuple[str, str, int]] = set()

    def report(self, partitions: Iterable[tuple[tuple[str, int], int, int | None]]) -> None:
        """Give (partition, records behind, time of the oldest) for all the partitions that are held."""
        shown = set()
        for (topic, number), behind, oldest_ms in partitions:
            labels = self._consumer, topic.removeprefix(self._prefix), number
            shown.add(labels)
            self._records.labels(*labels).set(max(behind, 0))
            # A function, so that the age goes on growing if the consumer hangs.
            self._age.labels(*labels).set_function(_Age(oldest_ms))
        for labels in self._shown - shown:
            self._records.remove(*labels)
            self._age.remove(*labels)
        self._shown = shown

    def lost(self, partition: tuple[str, int], count: int) -> None:
        self._lost.inc(count)
        place = {"topic": partition[0], "partition": partition[1], "records": count}
        _log.error("Kafka deleted records before they were read; retention is shorter than the outage", extra=place)


class _Age:
    def __init__(self, since_ms: int | None) -> None:
        self._since_ms = since_ms

    def __call__(self) -> float:
        return 0 if not self._since_ms else max(0, time.time() - self._since_ms / 1000)
