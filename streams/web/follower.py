"""Read the risks, assessments and alerts of every partition into the census and the store.

A board that is far behind starts at the end of the log, and works backwards through the gap while it serves.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, Final

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from ardswatch.processors.assessment import Assessment
from ardswatch.processors.errors import InputError
from ardswatch.processors.records import Alert, Risk
from ardswatch.processors.times import to_ms
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.delivery.versions import refuse_if_newer
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.topics import ALERTS, ASSESSMENTS, RISK
from ardswatch.streams.service.health import Health
from ardswatch.streams.web.census import HISTORY_MS, Census
from ardswatch.streams.web.history import values_row
from ardswatch.streams.web.store import Place, Progress, Rows, Store

GAP_STEP_RECORDS = 4000
PRUNE_EVERY_S = 600.0
_FETCH_BYTES: Final = 128 << 10  # of one partition: what the event loop takes at a time
_GATHER_S: Final = 0.1  # a fetch costs the same for one record as for hundreds
_SAVE_EVERY_S: Final = 5
_SAVE_AT_ROWS: Final = 40_000
_PRUNE_AT_ONCE: Final = 200
_risk = msgspec.json.Decoder(Risk).decode
_alert = msgspec.json.Decoder(Alert).decode
_pack = msgspec.msgpack.Encoder().encode
_log = logging.getLogger(__name__)


class Follower:
    def __init__(self, cluster: Cluster, census: Census, store: Store) -> None:
        self._cluster, self._census, self._store = cluster, census, store
        self._progress: Progress = {}
        self._rows = Rows()
        self._saved_s = time.monotonic()
        self._write_failure: BaseException | None = None
        self._takers: dict[str, Callable[[ConsumerRecord], None]] = {
            cluster.name(RISK): self._take_risk,
            cluster.name(ASSESSMENTS): self._take_assessments,
            cluster.name(ALERTS): self._take_alert,
        }
        self._ends_at_start: dict[TopicPartition, int] | None = None

    @property
    def is_loading(self) -> bool:
        """Until this is false, patients who have been quiet for a while may be missing."""
        return (
            self._ends_at_start is None
            or not self.has_read(self._ends_at_start)
            or any(place.gaps for place in self._progress.values())
        )

    def has_read(self, ends: dict[TopicPartition, int]) -> bool:
        return all(each in self._progress and self._progress[each].next >= end for each, end in ends.items())

    async def run(self, health: Health) -> None:
        self._ends_at_start, self._rows, self._write_failure = None, Rows(), None
        self._progress, charts = await self._store.open()
        self._census.restore(charts)
        try:
            async with self._consumer(fetch_max_wait_ms=20) as backwards:
                await self._resume(backwards)
            async with self._consumer() as forwards, asyncio.TaskGroup() as group:
                for partition in forwards.assignment():
                    forwards.seek(partition, self._progress[partition].next)
                group.create_task(self._fill_gaps_then_prune())
                health.ready()
                await self._follow(forwards, health)
        except BaseExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            with suppress(Exception):
                await self.save()
            self._ends_at_start = None
            await self._store.close()

    async def save(self) -> None:
        """After this, the store has all that the census has."""
        if self._ends_at_start is None:  # between runs, what is in memory may not follow from what is on disk
            return
        if self._write_failure:  # a later save would claim the progress of the rows that were lost
            raise self._write_failure
        census, rows = self._census, self._rows
        charts = [(name, _pack(census.charts[name])) for name in census.unsaved]
        self._rows, census.unsaved, self._saved_s = Rows(), set(), time.monotonic()
        try:
            await self._store.save(rows, charts, self._progress)
        except Exception as error:
            self._write_failure = error
            raise

    def _consumer(self, **options: Any) -> AbstractAsyncContextManager[AIOKafkaConsumer]:
        return self._cluster.consumer(RISK, ASSESSMENTS, ALERTS, max_partition_fetch_bytes=_FETCH_BYTES, **options)

    async def _resume(self, consumer: AIOKafkaConsumer) -> None:
        partitions = list(consumer.assignment())
        firsts, ends = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
        if self._progress and not await self._is_same_log(consumer, firsts, ends):
            _log.warning("the board's copy does not continue in Kafka's topics, and will be made again")
            await self._store.empty()
            self._progress = {}
            self._census.restore([])
        recent = await consumer.offsets_for_times(dict.fromkeys(partitions, wall_ms() - HISTORY_MS))
        for partition in partitions:
            place, end = self._progress.setdefault(partition, Place(firsts[partition])), ends[partition]
            if partition.topic != self._cluster.name(ALERTS) and place.next < end - 1:
                start = max(place.next, recent[partition].offset if recent[partition] else end)
                place.gaps += [(start, end - 1)] if start < end - 1 else []
                place.next, place.last_written_ms = max(start, end - 1), 0
        self._ends_at_start = ends

    async def _is_same_log(
        self, consumer: AIOKafkaConsumer, firsts: dict[TopicPartition, int], ends: dict[TopicPartition, int]
    ) -> bool:
        if self._progress.keys() != ends.keys():
            return False
        for partition, end in ends.items():
            place = self._progress[partition]
            if not firsts[partition] <= place.next <= end:
                return False
            if place.last_written_ms and place.next > firsts[partition]:
                consumer.seek(partition, place.next - 1)
                if (await consumer.getone(partition)).timestamp != place.last_written_ms:
                    return False
        return True

    async def _follow(self, consumer: AIOKafkaConsumer, health: Health) -> None:
        while True:
            health.beat()
            taken = 0
            for partition, records in (await consumer.getmany(timeout_ms=1000, max_records=500)).items():
                await self._take(records)
                place = self._progress[partition]
                place.next, place.last_written_ms = records[-1].offset + 1, records[-1].timestamp
                taken += len(records)
            if self._write_failure or (self._rows and time.monotonic() - self._saved_s > _SAVE_EVERY_S):
                await self.save()
            is_behind = any(
                (consumer.highwater(each) or 0) > self._progress[each].next for each in consumer.assignment()
            )
            await asyncio.sleep(0 if is_behind and taken else _GATHER_S)

    async def _fill_gaps_then_prune(self) -> None:
        if any(place.gaps for place in self._progress.values()):
            async with self._consumer(fetch_max_wait_ms=20) as consumer:
                consumer.pause(*consumer.assignment())
                while unread := [each for each in consumer.assignment() if self._progress[each].gaps]:
                    for partition in unread:
                        await self._narrow_gap(consumer, partition)
            await self.save()
        while True:  # not before: an older record would bring back a patient who had left
            await self._store.prune(self._census.forget_old(wall_ms()), [])
            names = list(self._census.charts)
            for start in range(0, len(names), _PRUNE_AT_ONCE):
                await self._store.prune([], names[start : start + _PRUNE_AT_ONCE])
            await asyncio.sleep(PRUNE_EVERY_S)

    async def _narrow_gap(self, consumer: AIOKafkaConsumer, partition: TopicPartition) -> None:
        gaps = self._progress[partition].gaps
        first, end = gaps[-1]
        first = max(first, (await consumer.beginning_offsets([partition]))[partition])
        start = max(first, end - GAP_STEP_RECORDS)
        consumer.seek(partition, start)
        consumer.resume(partition)
        while await consumer.position(partition) < end:
            records = (await consumer.getmany(partition, timeout_ms=1000, max_records=500)).get(partition, ())
            await self._take([record for record in records if record.offset < end])
        consumer.pause(partition)
        gaps[-1:] = [(first, start)] if start > first else []

    async def _take(self, records: list[ConsumerRecord]) -> None:
        """Gives way to the event loop every few milliseconds, since alerts may be passing through this process."""
        turn_ends_s = time.monotonic() + 0.005
        for record in records:
            try:
                self._takers[record.topic](record)
            except packs.UnusableDataError:
                raise
            except (InputError, msgspec.DecodeError, TypeError, UnicodeError):
                refuse_if_newer(record.value)
                place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
                _log.error("the board cannot read a record, and leaves it out", extra=place)
            if time.monotonic() > turn_ends_s:
                await asyncio.sleep(0)
                turn_ends_s = time.monotonic() + 0.005
        if len(self._rows) > _SAVE_AT_ROWS:
            await self.save()

    def _take_risk(self, record: ConsumerRecord) -> None:
        risk = _risk(record.value)
        time_ms, offset = to_ms(risk.time), record.offset
        chart = self._census.take_risk(risk, time_ms, offset, record.timestamp)
        self._rows.risks.append((chart.id, time_ms, offset, risk.status, risk.risk, risk.risk_sf, risk.fused_risk))

    def _take_assessments(self, record: ConsumerRecord) -> None:
        offset = record.offset
        for entry in packs.unpack_assessments(record.value):
            if isinstance(entry, Assessment) and not entry.forgotten:
                chart = self._census.take_assessment(entry, offset, record.timestamp)
                self._rows.values.append(values_row(chart.id, entry, offset))

    def _take_alert(self, record: ConsumerRecord) -> None:
        alert = _alert(record.value)
        chart = self._census.take_alert(alert, record.timestamp)
        self._rows.alerts.append((chart.id, alert.id, record.timestamp, record.value))
