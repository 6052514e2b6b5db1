"""Read a share of ards.alerts for one receiver, and commit no further than the oldest alert that still waits."""

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Final

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError

from ardswatch.processors.records import Alert
from ardswatch.streams.agents.drain import drained
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.delivery.outbox import Letter, Outbox
from ardswatch.streams.delivery.paging import step_of
from ardswatch.streams.delivery.receiver import Receiver
from ardswatch.streams.delivery.told import ToldSoFar
from ardswatch.streams.delivery.versions import refuse_if_newer
from ardswatch.streams.kafka.cluster import try_to_commit
from ardswatch.streams.kafka.topics import ALERTS
from ardswatch.streams.service.context import Context

SENDERS_CATCH_UP_S = 5.0
LONGEST_HOLD_S = 120.0
_COMMIT_EVERY_S: Final = 1
_FORGET_EVERY_S: Final = 3600
_alert = msgspec.json.Decoder(Alert).decode
_log = logging.getLogger(__name__)


class Courier(ConsumerRebalanceListener):
    def __init__(self, context: Context, receiver: Receiver) -> None:
        self._context, self._name = context, receiver.name
        self._told = ToldSoFar(context, receiver.name)
        self._outbox = Outbox(receiver, self._told, self._settle, context.metrics, context.settings.deliver_marked)
        self._consumer: AIOKafkaConsumer = None
        self._read_to: dict[TopicPartition, int] = {}
        self._committed: dict[TopicPartition, int] = {}
        self._generation = self._loaded_generation = 0
        self._settled_ms = 0
        self._settling = asyncio.Lock()

    async def run(self) -> None:
        async with self._context.cluster.consumer(ALERTS, group=self._name, listener=self) as self._consumer:
            try:
                await self._read()
            finally:
                await self.on_partitions_revoked(())

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._generation += 1
        await self._commit()
        await self._outbox.clear()
        self._read_to, self._committed = {}, {}

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._generation += 1

    async def _read(self) -> None:
        health, commit_s, forget_s = self._context.health, 0.0, 0.0
        while True:
            fetched = await self._consumer.getmany(timeout_ms=500, max_records=500)
            generation = self._generation
            if self._loaded_generation != generation:
                await self._told.load({partition.partition for partition in self._consumer.assignment()})
                self._loaded_generation = generation
            if generation == self._generation:  # or else the partitions are read again from their commits
                for partition, records in fetched.items():
                    self._take(records)
                    self._read_to[partition] = records[-1].offset + 1
            if self._outbox.failure:
                raise self._outbox.failure
            health.ready()
            health.beat()
            if self._outbox.trouble and self._outbox.letters():
                health.not_ready(self._outbox.trouble)
            if time.monotonic() > commit_s:
                await self._commit()
                commit_s = time.monotonic() + _COMMIT_EVERY_S
            if time.monotonic() > forget_s:
                self._told.forget_closed()
                forget_s = time.monotonic() + _FORGET_EVERY_S
            await asyncio.sleep(0)

    def _take(self, records: list[ConsumerRecord]) -> None:
        for record in records:
            try:
                alert = _alert(record.value)
                step_of(alert)
            except (msgspec.DecodeError, TypeError, ValueError, IndexError):
                refuse_if_newer(record.value)
                _log.error("not an alert", extra={"partition": record.partition, "offset": record.offset})
            else:
                self._outbox.add(Letter(alert, record.value, record.partition, record.offset, record.timestamp))

    async def _commit(self) -> None:
        """A commit that fails only means that more is read again, and known as delivered."""
        offsets = dict(self._read_to)
        for letter in self._outbox.letters():
            partition = TopicPartition(self._context.cluster.name(ALERTS), letter.partition)
            offsets[partition] = min(offsets[partition], letter.offset)
        if offsets and offsets != self._committed and await try_to_commit(self._consumer, offsets) is None:
            self._committed = offsets

    async def _settle(self, written_ms: int) -> None:
        """Wait for the workers to finish their backlog, and read the alerts that it gives. If that takes too long,
        a page for something that may be over is the lesser harm."""
        with suppress(TimeoutError, KafkaError, IllegalStateError):
            async with asyncio.timeout(LONGEST_HOLD_S), self._settling:
                due_ms = written_ms + int(SENDERS_CATCH_UP_S * 1000)
                if due_ms <= self._settled_ms:
                    return
                await asyncio.sleep(min(SENDERS_CATCH_UP_S, due_ms / 1000 - time.time()))
                started_ms = max(due_ms, wall_ms())
                await drained(self._context.cluster, self._context.producer)
                await self._read_to_the_end()
                self._settled_ms = started_ms

    async def _read_to_the_end(self) -> None:
        async with self._context.cluster.consumer() as other:  # ours is waiting in a fetch
            ends = await other.end_offsets(list(self._consumer.assignment()))
        for partition, end in ends.items():
            while partition in self._consumer.assignment() and await self._consumer.position(partition) < end:
                await asyncio.sleep(0.05)
