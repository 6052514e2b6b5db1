"""Raw messages in; canonical events, packed by their patients' partitions, and the ticks that pace them out."""

import asyncio
import logging
import time
from collections import Counter as Tally
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError
from prometheus_client import Counter, Gauge

from ardswatch.processors.events import Tick, patient_key
from ardswatch.processors.patient import SETTLE_MS
from ardswatch.streams.agents.arrival import arrival_ms
from ardswatch.streams.agents.beds import BedDirectory, bed_directory
from ardswatch.streams.agents.lag import Lag
from ardswatch.streams.formats.decoder import Decoded, Decoder, Profiles, Refused
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.cluster import key_hash
from ardswatch.streams.kafka.dead_letters import bury, dead_letter_counter
from ardswatch.streams.kafka.topics import DECODER_GROUP, EVENTS, IMAGING, INBOUND, MESSAGES
from ardswatch.streams.service.context import Context
from ardswatch.streams.service.logs import describe

TICK_EVERY_MS = 2000
_CYCLE_S = 0.025  # gathering for half the settling time makes batches and delays nothing
_BATCH_RECORDS = 2000
_COMMIT_EVERY_S = 0.5
_BEDS_EVERY_S = 10
_EVENTS_IN_A_MESSAGE_BITS = 20
_log = logging.getLogger(__name__)


async def run(context: Context) -> None:
    decoder = Decoder(Profiles(context.settings.feeds))
    async with AsyncExitStack() as stack:
        beds = None
        if decoder.profiles.looks_up_beds:
            beds = await stack.enter_async_context(bed_directory(context, decoder))
        loop = _Loop(context, decoder, beds)
        consumer = context.cluster.consumer(
            MESSAGES, *INBOUND, group=DECODER_GROUP, listener=loop, isolation_level="read_committed"
        )
        await loop.run(await stack.enter_async_context(consumer))


def is_dicom(value: bytes) -> bool:
    """A DICOM file, or a data set without its preamble."""
    return value[128:132] == b"DICM" or value[:2] in (b"\x02\x00", b"\x08\x00", b"\x00\x08")


class _Loop(ConsumerRebalanceListener):
    def __init__(self, context: Context, decoder: Decoder, beds: BedDirectory | None) -> None:
        self._context, self._decoder, self._beds = context, decoder, beds
        self._consumer: AIOKafkaConsumer = None
        self._partitions = context.cluster.partitions[EVENTS.name]
        self._turn = asyncio.Lock()
        self._assigned: list[TopicPartition] | None = None
        self._next: dict[TopicPartition, int] = {}  # all before this offset has been written
        self._committed: dict[TopicPartition, int] = {}
        self._read_to_ms: dict[TopicPartition, int] = {}
        self._settles_ms: dict[int, int] = {}  # when each partition of events next needs a tick to close an instant
        self._ticked_ms = 0
        self._lag = Lag(context.metrics, DECODER_GROUP, context.cluster)
        self._feeds = _FeedMetrics(context, decoder.profiles.names)

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._assigned = None
        async with self._turn:
            await self._commit()
            self._next, self._committed, self._read_to_ms = {}, {}, {}

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._assigned = list(assigned)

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
        taken_ms = beds_kept_s = 0.0
        while True:
            self._context.health.beat()
            wait_ms = SETTLE_MS // 2 if self._settles_ms else 500
            fetched = await self._consumer.getmany(timeout_ms=wait_ms, max_records=_BATCH_RECORDS)
            started_s, now_ms = time.monotonic(), time.time() * 1000
            # The client fetches ahead, so records in hand may be as old as the previous call.
            complete_ms, taken_ms = int(taken_ms if fetched else now_ms), now_ms
            async with self._turn:
                await self._pass_on(fetched, int(now_ms), complete_ms)
                if self._beds is not None and started_s - beds_kept_s > _BEDS_EVERY_S:
                    beds_kept_s = started_s
                    await self._beds.keep(stores=0 in self._own_partitions())
            if fetched and not self._behind():
                await asyncio.sleep(_CYCLE_S - (time.monotonic() - started_s))

    async def _pass_on(
        self, fetched: dict[TopicPartition, list[ConsumerRecord]], now_ms: int, complete_ms: int
    ) -> None:
        buried: list[asyncio.Future[int]] = []
        decoded = {source: self._decode(records, now_ms, buried) for source, records in fetched.items()}
        if self._beds is not None and any(one.at_beds for some in decoded.values() for _, one in some):
            await self._beds.catch_up()
        runs: dict[int, list[packs.Run]] = defaultdict(list)
        for source, records in fetched.items():
            await self._check_for_loss(source, records[0].offset)
            self._read_to_ms[source] = records[-1].timestamp
            span_ms = min(records[0].timestamp, now_ms), min(records[-1].timestamp, now_ms)
            for partition, run in self._route(source, span_ms, decoded[source], buried).items():
                runs[partition].append(run)
        # Dead letters first: once a later event is in the log, a repeat of this message would be skipped.
        for written in buried:
            await written
        ticks = self._ticks(complete_ms)
        writes = [
            self._context.producer.send(EVENTS, record, partition=partition)
            for partition in runs.keys() | ticks.keys()
            for record in packs.pack_runs(runs[partition], ticks.get(partition))
        ]
        for written in writes:
            await written
        for source, records in fetched.items():
            self._next[source] = records[-1].offset + 1

    def _decode(
        self, records: list[ConsumerRecord], now_ms: int, buried: list[asyncio.Future[int]]
    ) -> list[tuple[ConsumerRecord, Decoded]]:
        decode, producer, taken = self._decoder.decode, self._context.producer, []
        if records[0].topic == self._context.cluster.name(IMAGING):
            records = [record for record in records if not is_dicom(record.value or b"")]  # the film service's
        for record in records:
            try:
                taken.append((record, decode(record.value or b"", arrival_ms(record, now_ms))))
            except Refused as refused:
                self._feeds.refused(refused.feed, refused.cause, arrival_ms(record, now_ms))
                buried.append(bury(producer, record, refused.cause, refused.detail, refused.feed))
            except Exception as error:
                _log.error("a message broke the decoder, and went to dead letters", exc_info=error)
                self._feeds.refused("default", "internal_error", now_ms)
                buried.append(bury(producer, record, "internal_error", describe(error)))
        return taken

    def _route(
        self,
        source: TopicPartition,
        span_ms: tuple[int, int],
        taken: list[tuple[ConsumerRecord, Decoded]],
        buried: list[asyncio.Future[int]],
    ) -> dict[int, packs.Run]:
        name = f"{source.topic}/{source.partition}"
        runs: dict[int, packs.Run] = defaultdict(lambda: packs.Run(name, *span_ms, [], []))
        drops: list[tuple[str, str]] = []
        for record, decoded in taken:
            if decoded.at_beds and self._beds is not None:
                self._beds.resolve(decoded)
            if decoded.dropped:
                drops += [(decoded.feed, dropped.cause) for dropped in decoded.dropped]
                if cause := decoded.dead_letter_cause:
                    self._feeds.letters.labels(cause).inc()
                    codes = ", ".join(one.code or one.name for one in decoded.dropped if one.cause == cause)
                    buried.append(bury(self._context.producer, record, cause, codes, decoded.feed))
            for position, event in enumerate(decoded.events, record.offset << _EVENTS_IN_A_MESSAGE_BITS):
                run = runs[key_hash(patient_key(event.patient, event.authority).encode()) % self._partitions]
                run.positions.append(position)
                run.events.append(event)
        for partition, run in runs.items():
            # A replayed instant is closed by the next, and hurrying it could split it.
            if live_ms := max((event.received_ms for event in run.events if not event.replay), default=0):
                self._settles_ms[partition] = max(live_ms + SETTLE_MS, self._settles_ms.get(partition, 0))
        self._feeds.taken(taken, drops)
        return runs

    def _ticks(self, complete_ms: int) -> dict[int, Tick]:
        """A tick says that all that arrived until its time is in the log, so a backlog makes no patient stale."""
        if self._assigned is None:
            return {}
        wall_ms = min([complete_ms, *(self._read_to_ms.get(source, 0) for source in self._behind())])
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

    def _behind(self) -> dict[TopicPartition, int]:
        """Records in Kafka and not yet fetched. A partition that has not answered yet counts as one behind."""
        behind = {}
        with suppress(IllegalStateError, AssertionError):  # a rebalance has begun
            for source in self._assigned or ():
                state = self._consumer._subscription.subscription.assignment.state_value(source)
                if state is None or state.lso is None or not state.has_valid_position:
                    behind[source] = 1
                elif state.lso > state.position:
                    behind[source] = state.lso - state.position
        return behind

    async def _check_for_loss(self, source: TopicPartition, first: int) -> None:
        """Compaction and transactions leave harmless holes. Only one before the log's start is a loss."""
        expected = self._next[source] if source in self._next else await self._consumer.committed(source)
        if expected is not None and first > expected + 1:
            start = (await self._consumer.beginning_offsets([source]))[source]
            if start > expected:
                self._lag.lost(source, start - expected)

    async def _keep_books(self) -> None:
        while True:
            if self._assigned is None:
                self._context.health.not_ready("joining its group")
            else:
                self._context.health.ready()
            behind = self._behind()
            self._lag.report(
                (source, behind.get(source, 0), self._read_to_ms.get(source) if source in behind else None)
                for source in self._assigned or ()
            )
            await self._commit()
            await asyncio.sleep(_COMMIT_EVERY_S if self._assigned is not None else 0.05)

    async def _commit(self) -> None:
        """A commit that fails only means that more is read again, and the agents skip it."""
        if offsets := dict(self._next.items() - self._committed.items()):
            with suppress(KafkaError, TimeoutError):
                await asyncio.wait_for(self._consumer.commit(offsets), 3)
                self._committed |= offsets


class _FeedMetrics:
    def __init__(self, context: Context, feeds: Iterable[str]) -> None:
        get = context.metrics.get
        self._messages = get(Counter, "messages_total", "Messages read, refused ones included.", ["feed"])
        self._refused = get(Counter, "messages_refused_total", "Messages that gave nothing.", ["feed", "cause"])
        self._dropped = get(Counter, "values_dropped_total", "Values left out of other messages.", ["feed", "cause"])
        self._last = get(Gauge, "feed_last_message_timestamp_seconds", "Arrival of the latest message, or 0.", ["feed"])
        self.letters = dead_letter_counter(context.metrics)
        for feed in feeds:
            if feed != "default":  # a configured feed that never speaks must show
                self._messages.labels(feed)
                self._last.labels(feed)

    def refused(self, feed: str, cause: str, arrived_ms: int) -> None:
        self._messages.labels(feed).inc()
        self._refused.labels(feed, cause).inc()
        self.letters.labels(cause).inc()
        self._last.labels(feed).set(arrived_ms / 1000)

    def taken(self, taken: list[tuple[ConsumerRecord, Decoded]], drops: list[tuple[str, str]]) -> None:
        for feed, count in Tally([decoded.feed for _, decoded in taken]).items():
            self._messages.labels(feed).inc(count)
            self._last.labels(feed).set(arrival_ms(taken[-1][0]) / 1000)
        for labels, count in Tally(drops).items():
            self._dropped.labels(*labels).inc(count)
