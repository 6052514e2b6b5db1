"""Raw messages in; canonical events, packed by their patients' partitions, and the ticks that pace them out."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition

from ardswatch.processors.events import Tick, patient_key
from ardswatch.processors.patient import SETTLE_MS
from ardswatch.streams.agents.arrival import arrival_ms
from ardswatch.streams.agents.beds import BedDirectory, bed_directory
from ardswatch.streams.agents.intake import Intake
from ardswatch.streams.agents.lag import Lag
from ardswatch.streams.agents.meters import FeedMeters, Taken
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.formats.decoder import Refused
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.cluster import KafkaUnavailableError, key_hash, try_to_commit
from ardswatch.streams.kafka.dead_letters import bury
from ardswatch.streams.kafka.topics import DECODER_GROUP, EVENTS, IMAGING, INBOUND, MESSAGES
from ardswatch.streams.service.context import Context
from ardswatch.streams.service.logs import describe

TICK_EVERY_MS = 2000
_CYCLE_S = 0.025  # gathering for half the settling time makes batches and delays nothing
_COMMIT_EVERY_S = 0.5
_MOST_UNCOMMITTED_CHECKS = 10  # a second or more apart, each after a write that Kafka took
_BEDS_EVERY_S = 10
_EVENTS_IN_A_MESSAGE_BITS = 20
_log = logging.getLogger(__name__)


async def run(context: Context) -> None:
    async with AsyncExitStack() as stack:
        beds = None
        if context.decoder.profiles.looks_up_beds:
            beds = await stack.enter_async_context(bed_directory(context))
        loop = _Loop(context, beds)
        consumer = context.cluster.consumer(
            MESSAGES,
            *INBOUND,
            group=DECODER_GROUP,
            listener=loop,
            isolation_level="read_committed",
            fetch_max_wait_ms=100,
            max_partition_fetch_bytes=128 << 10,
        )
        await loop.run(await stack.enter_async_context(consumer))


def is_dicom(value: bytes) -> bool:
    """A DICOM file, or a data set without its preamble."""
    return value[128:132] == b"DICM" or value[:2] in (b"\x02\x00", b"\x08\x00", b"\x00\x08")


class _Loop(ConsumerRebalanceListener):
    def __init__(self, context: Context, beds: BedDirectory | None) -> None:
        self._context, self._beds = context, beds
        self._consumer: AIOKafkaConsumer = None
        self._partitions = context.cluster.partitions[EVENTS.name]
        self._turn = asyncio.Lock()
        self._assigned: list[TopicPartition] | None = None
        self._intake: Intake | None = None
        self._next: dict[TopicPartition, int] = {}  # all before this offset has been written
        self._committed: dict[TopicPartition, int] = {}
        self._settles_ms: dict[int, int] = {}  # when each partition of events next needs a tick to close an instant
        self._ticked_ms = self._uncommitted_checks = 0
        self._checked_s = 0.0
        self._commit_trouble: str | None = None
        self._lag = Lag(context.metrics, DECODER_GROUP, context.cluster)
        self._feeds = FeedMeters(context.metrics, context.decoder.profiles.names)

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._assigned = self._intake = None
        async with self._turn:
            await self._commit()
            self._next, self._committed = {}, {}

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._assigned, self._intake = list(assigned), None

    async def run(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer = consumer
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._keep_books())
                await self._decode_for_ever()
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            await self._commit()
            self._lag.report([])

    async def _decode_for_ever(self) -> None:
        beds_kept_s = 0.0
        while True:
            self._context.health.beat()
            if not (intake := self._intake or await self._begin()):
                await asyncio.sleep(0.05)
                continue
            records = await intake.take(wait_ms=SETTLE_MS // 2 if self._settles_ms else 500)
            started_s = time.monotonic()
            async with self._turn:
                if intake is self._intake:  # or else they are read again, by whoever has their partitions now
                    await self._pass_on(records, intake.complete_to_ms())
                if self._beds is not None and started_s - beds_kept_s > _BEDS_EVERY_S:
                    beds_kept_s = started_s
                    await self._beds.keep(stores=0 in self._own_partitions())
            if records and not any(count for _, count, _ in intake.backlog()):
                await asyncio.sleep(_CYCLE_S - (time.monotonic() - started_s))

    async def _begin(self) -> Intake | None:
        """Start from the committed offsets, since a fetch that outlasted the rebalance has moved the positions."""
        if not (assigned := self._assigned):
            await self._consumer.getmany()  # with more decoders than partitions, polling keeps this one in the group
            return None
        offsets = await asyncio.gather(*map(self._consumer.committed, assigned))
        if assigned is self._assigned:
            for source, offset in zip(assigned, offsets, strict=True):
                self._consumer.seek(source, offset or 0)
            self._next = {source: at for source, at in zip(assigned, offsets, strict=True) if at is not None}
            self._committed = dict(self._next)
            self._intake = Intake(self._consumer, assigned)
        return self._intake

    async def _pass_on(self, records: list[ConsumerRecord], complete_to_ms: int) -> None:
        now_ms = wall_ms()
        firsts = {(record.topic, record.partition): record for record in reversed(records)}
        lasts = {(record.topic, record.partition): record for record in records}
        for source, first in firsts.items():
            await self._check_for_loss(TopicPartition(*source), first.offset)

        buried: list[asyncio.Future[int]] = []
        taken = self._decode(records, now_ms, buried)
        if self._beds is not None and any(decoded.at_beds for _, decoded in taken):
            await self._beds.catch_up()
        origins = {
            source: ("{}/{}".format(*source), min(first.timestamp, now_ms), min(lasts[source].timestamp, now_ms))
            for source, first in firsts.items()
        }
        runs = self._route(taken, origins, buried)
        # Dead letters first: once a later event is in the log, a repeat of their messages would be skipped.
        for written in buried:
            await written
        ticks = self._ticks(complete_to_ms)
        writes = [
            self._context.producer.send(EVENTS, packed, partition=partition)
            for partition in runs.keys() | ticks.keys()
            for packed in packs.pack_runs(runs[partition], ticks.get(partition))
        ]
        for written in writes:
            await written
        # After an outage the client can go on reading and never commit again. A new one mends that.
        if writes and time.monotonic() - self._checked_s >= 1:
            self._checked_s = time.monotonic()
            self._uncommitted_checks = self._uncommitted_checks + 1 if self._next != self._committed else 0
            if self._uncommitted_checks > _MOST_UNCOMMITTED_CHECKS:
                raise KafkaUnavailableError(f"Kafka takes writes and not commits ({self._commit_trouble})")
        self._next |= {TopicPartition(*source): last.offset + 1 for source, last in lasts.items()}

    def _decode(self, records: list[ConsumerRecord], now_ms: int, buried: list[asyncio.Future[int]]) -> Taken:
        decode, producer, taken = self._context.decoder.take, self._context.producer, []
        imaging = self._context.cluster.name(IMAGING)
        for record in records:
            raw = record.value or b""
            if record.topic == imaging and is_dicom(raw):
                continue  # the film service's
            try:
                taken.append((record, decode(raw, arrival_ms(record, now_ms))))
            except Refused as refused:
                self._feeds.refused(refused.feed, refused.cause, arrival_ms(record, now_ms))
                buried.append(bury(producer, record, refused.cause, refused.detail, refused.feed))
            except Exception as error:
                _log.error("a message broke the decoder, and went to dead letters", exc_info=error)
                self._feeds.refused("default", "internal_error", now_ms)
                buried.append(bury(producer, record, "internal_error", describe(error)))
        return taken

    def _route(
        self, taken: Taken, origins: dict[tuple[str, int], tuple[str, int, int]], buried: list[asyncio.Future[int]]
    ) -> dict[int, list[packs.Run]]:
        runs: dict[int, list[packs.Run]] = defaultdict(list)
        settles_ms = self._settles_ms
        for record, decoded in taken:
            if decoded.at_beds and self._beds is not None:
                self._beds.resolve(decoded)
            if decoded.dropped and (cause := decoded.dead_letter_cause):
                self._feeds.letters.labels(cause).inc()
                codes = ", ".join(each.code or each.name for each in decoded.dropped if each.cause == cause)
                buried.append(bury(self._context.producer, record, cause, codes, decoded.feed))
            origin = origins[record.topic, record.partition]
            position = record.offset << _EVENTS_IN_A_MESSAGE_BITS
            for event in decoded.events:
                partition = key_hash(patient_key(event.patient, event.authority).encode()) % self._partitions
                bound = runs[partition]
                if not bound or bound[-1].source is not origin[0]:
                    bound.append(packs.Run(*origin, [], []))
                bound[-1].positions.append(position)
                bound[-1].events.append(event)
                position += 1
                # A replayed instant is closed by the next, and hurrying it could split it.
                if not event.replay and event.received_ms + SETTLE_MS > settles_ms.get(partition, 0):
                    settles_ms[partition] = event.received_ms + SETTLE_MS
        self._feeds.taken(taken)
        return runs

    def _ticks(self, wall_ms: int) -> dict[int, Tick]:
        """A tick says that all that arrived before its time is in the log, so a backlog makes no patient stale."""
        if wall_ms <= 0:
            return {}
        due = set(self._settles_ms)
        self._settles_ms = {partition: at_ms for partition, at_ms in self._settles_ms.items() if at_ms > wall_ms}
        if abs(wall_ms - self._ticked_ms) >= TICK_EVERY_MS:
            self._ticked_ms = wall_ms
            due.update(self._own_partitions())
        return dict.fromkeys(due, Tick(wall_ms))

    def _own_partitions(self) -> list[int]:
        messages = self._context.cluster.name(MESSAGES)
        return [source.partition for source in self._assigned or () if source.topic == messages]

    async def _check_for_loss(self, source: TopicPartition, first: int) -> None:
        """Compaction and transactions leave harmless holes. Only one before the log's start is a loss."""
        expected = self._next.get(source)
        if expected is not None and first > expected:
            start = (await self._consumer.beginning_offsets([source]))[source]
            if start > expected:
                self._lag.lost(source, start - expected)

    async def _keep_books(self) -> None:
        while True:
            if self._assigned is None:
                self._context.health.not_ready("joining its group")
            else:
                self._context.health.ready()
            self._lag.report(self._intake.backlog() if self._intake else [])
            await self._commit()
            await asyncio.sleep(_COMMIT_EVERY_S if self._assigned is not None else 0.05)

    async def _commit(self) -> None:
        """A commit that fails only means that more is read again, and the agents skip it."""
        if offsets := dict(self._next.items() - self._committed.items()):
            self._commit_trouble = await try_to_commit(self._consumer, offsets)
            if self._commit_trouble is None:
                self._committed |= offsets
                self._uncommitted_checks = 0
