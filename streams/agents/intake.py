"""The records of many partitions, in the order in which Kafka received them.

Read as they come, a backlog would let a quiet topic run days ahead of a busy one, and a discharge overtake its stay.
"""

import heapq
import time
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from operator import attrgetter

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from ardswatch.processors.times import FOREVER_MS
from ardswatch.streams.clock import wall_ms

_BATCH_RECORDS = 1000
_PATIENCE_S = 3  # for a partition that has records and does not deliver them, before the others go on without it
_timestamp = attrgetter("timestamp")


class Intake:
    """Lasts for one assignment of partitions."""

    def __init__(self, consumer: AIOKafkaConsumer, partitions: Iterable[TopicPartition]) -> None:
        self._consumer = consumer
        self._held: dict[TopicPartition, list[ConsumerRecord]] = {partition: [] for partition in partitions}
        # The client has no call that gives a position without waiting.
        self._assignment = consumer._subscription.subscription.assignment
        self._states = {partition: self._assignment.state_value(partition) for partition in self._held}
        self._read_to_ms = dict.fromkeys(self._held, 0)
        self._heard_s = dict.fromkeys(self._held, time.monotonic())
        self._merged: list[ConsumerRecord] = []
        self._asked_ms = self._fetched_to_ms = 0
        self._paused = False

    async def take(self, wait_ms: int) -> list[ConsumerRecord]:
        if not self._merged:
            await self._fetch(wait_ms)
            self._merge()
        batch, self._merged = self._merged[:_BATCH_RECORDS], self._merged[_BATCH_RECORDS:]
        return batch

    def complete_to_ms(self) -> int:
        """All that arrived before this time has been taken."""
        return min([self._fetched_to_ms, *(oldest_ms for _, _, oldest_ms in self.backlog() if oldest_ms is not None)])

    def backlog(self) -> list[tuple[TopicPartition, int, int | None]]:
        """For each partition, how many records wait to be taken, and since when."""
        report = []
        for partition, held in self._held.items():
            count = len(held) + self._unfetched(partition)
            oldest_ms = held[0].timestamp if held else self._read_to_ms[partition] if count else None
            report.append((partition, count, oldest_ms))
        if self._merged:
            first = self._merged[0]
            at = list(self._held).index(TopicPartition(first.topic, first.partition))
            report[at] = report[at][0], report[at][1] + len(self._merged), first.timestamp
        return report

    async def _fetch(self, wait_ms: int) -> None:
        horizon_ms = self._horizon_ms()
        if any(held and held[0].timestamp <= horizon_ms for held in self._held.values()):
            wait_ms = 0
        empty = [partition for partition, held in self._held.items() if not held]
        if self._paused and self._assignment.active:
            self._paused, self._asked_ms = False, wall_ms()
            self._consumer.resume(*self._held)
        fetched = await self._consumer.getmany(*empty, timeout_ms=wait_ms) if empty else {}
        now_ms, now_s = wall_ms(), time.monotonic()
        # Unless it was paused, the client has fetched ahead, and records in hand may be as old as the previous call.
        self._fetched_to_ms, self._asked_ms = self._asked_ms if fetched else now_ms, now_ms
        if fetched and self._assignment.active and not any(map(self._unfetched, self._held)):
            self._paused = True  # with no backlog, fetching ahead would only make the next batch a cycle older
            self._consumer.pause(*self._held)
        for partition, held in self._held.items():
            if records := fetched.get(partition):
                held += records
                self._read_to_ms[partition] = max(map(_timestamp, records))
            if held or not self._unfetched(partition):
                self._heard_s[partition] = now_s

    def _merge(self) -> None:
        horizon_ms, ready = self._horizon_ms(), []
        for partition, held in self._held.items():
            count = len(held)
            if self._read_to_ms[partition] > horizon_ms:  # a producer's own timestamps need not rise
                count = bisect_right(list(accumulate(map(_timestamp, held), max)), horizon_ms)
            if count:
                ready.append(held[:count])
                del held[:count]
        self._merged = ready[0] if len(ready) == 1 else list(heapq.merge(*ready, key=_timestamp))

    def _horizon_ms(self) -> int:
        """No record that is still in Kafka is older than this."""
        since_s = time.monotonic() - _PATIENCE_S
        waited_for = (each for each in self._held if self._unfetched(each) and self._heard_s[each] > since_s)
        return min((self._read_to_ms[each] for each in waited_for), default=FOREVER_MS)

    def _unfetched(self, partition: TopicPartition) -> int:
        """A partition that has not answered yet counts as one behind."""
        state = self._states[partition]
        if state.lso is None or not state.has_valid_position:
            return 1
        return max(0, int(state.lso - state.position))
