"""Faust's consumer, fitted to agents that work in batches and keep their own positions.

It differs from Faust's aiokafka driver in three ways. All that one fetch holds of a partition travels as one Faust
message, because Faust's cost is for each message. It runs on the process's event loop, so a worker whose loop is stuck
misses its heartbeats and is replaced. And a partition is read from the position that is stored with its state, not from
the committed offset, which only tells operators how far the agents are.
"""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from typing import Any, Protocol, cast

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, ConsumerRecord, TopicPartition
from aiokafka.errors import IllegalStateError
from faust import Schema
from faust.tables import TableManager
from faust.transport.consumer import Consumer
from faust.types import TP, ConsumerMessage

from ardswatch.streams.kafka.cluster import Cluster, try_to_commit
from ardswatch.streams.kafka.topics import AGENTS_GROUP

FAUST_LOG = logging.getLogger("faust")
"""Faust logs under the module of a subclass, where its text would pass for ours and not be withheld."""
_FETCH_BYTES = 256 << 10
_POLL_MS = 100  # a partition that a fetch left out waits this long for the next


class Reader(Protocol):
    """Whatever takes the records of one partition."""

    def position_to_seek(self) -> int | None: ...
    async def wait_for_room(self) -> None: ...


class Batches(Schema[Any, Any]):
    """A message's value is the list of Kafka records, as it is."""

    def loads_key(self, *_: Any, **__: Any) -> Any:
        return None

    def loads_value(self, app: Any, message: Any, **_: Any) -> Any:
        return message.value


class BatchConsumer(Consumer):
    logger = FAUST_LOG

    def __init__(self, *arguments: Any, cluster: Cluster, readers: Mapping[TP, Reader], **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._cluster = cluster
        self._readers = readers
        self._closing = AsyncExitStack()
        self.client: AIOKafkaConsumer = None

    async def on_start(self) -> None:
        consumer = self._cluster.consumer(
            group=AGENTS_GROUP,
            fetch_max_wait_ms=_POLL_MS,
            partition_assignment_strategy=[self.app.assignor],
            max_partition_fetch_bytes=_FETCH_BYTES,
        )
        self.client = await self._closing.enter_async_context(consumer)

    async def on_stop(self) -> None:
        await self._closing.aclose()

    async def subscribe(self, topics: Iterable[str]) -> None:
        self.client.subscribe(list(topics), listener=_Listener(self))

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        for reader in list(self._readers.values()):
            await reader.wait_for_room()
        assigned, generation = self.client.assignment(), self.app.consumer_generation_id
        wanted = [TopicPartition(*tp) for tp in active_partitions or () if tp in assigned and self._may_read(tp)]
        if not wanted:
            await asyncio.sleep(0.02)
            return {}
        self.client.pause(*assigned.difference(wanted))
        self.client.resume(*wanted)
        for tp in wanted:
            if tp in self._readers and (position := self._readers[tp].position_to_seek()) is not None:
                self.client.seek(tp, position)
        self._read_offset.clear()  # Faust would drop what it has seen before; the readers know better
        fetched = await self.client.getmany(*wanted, timeout_ms=_POLL_MS)
        if generation != self.app.consumer_generation_id:
            return {}
        return {TP(*partition): [records] for partition, records in fetched.items() if records}

    def _may_read(self, tp: TP) -> bool:
        """The agents' topics after recovery, and changelogs only while this assignment's recovery waits for them."""
        if not self._is_changelog_tp(tp):
            return tp in self._readers and not self.app.rebalancing
        recovery = cast(TableManager, self.app.tables).recovery
        waiting = recovery.signal_recovery_end._waiters  # it misses an end that comes before it has begun to wait
        return bool(waiting) and recovery._generation_id == self.app.consumer_generation_id

    def _to_message(self, tp: TP, records: list[ConsumerRecord]) -> ConsumerMessage:
        last, generation = records[-1], self.app.consumer_generation_id
        batch: Any = records
        time_s = last.timestamp / 1000
        return ConsumerMessage(*tp, last.offset, time_s, 1, None, None, batch, None, tp=tp, generation_id=generation)

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        """Kafka refuses the commit of a worker that has lost its place in the group."""
        return await try_to_commit(self.client, {TopicPartition(*tp): at for tp, at in offsets.items()}) is None

    async def seek_to_committed(self) -> Mapping[TP, int]:
        return {}

    async def seek_wait(self, partitions: Mapping[TP, int]) -> None:
        for tp, offset in partitions.items():
            await self._seek(tp, offset)

    async def _seek(self, partition: TP, offset: int) -> None:
        self.client.seek(TopicPartition(*partition), offset)

    async def position(self, tp: TP) -> int | None:
        return int(await self.client.position(TopicPartition(*tp)))

    async def earliest_offsets(self, *partitions: TP) -> Any:
        return await self.client.beginning_offsets(partitions) if partitions else {}

    async def highwaters(self, *partitions: TP) -> Any:
        return await self.client.end_offsets(partitions) if partitions else {}

    def highwater(self, tp: TP) -> int:
        try:
            return int(self.client.highwater(tp) or 0)
        except (AssertionError, IllegalStateError):  # no longer assigned
            return 0

    def assignment(self) -> set[TP]:
        return {TP(*partition) for partition in self.client.assignment()} if self.client else set()

    def topic_partitions(self, topic: str) -> int | None:
        return self._cluster.partitions.get(topic.removeprefix(self._cluster.prefix))

    def key_partition(self, topic: str, key: bytes | None, partition: int | None = None) -> int | None:
        return partition

    def _new_topicpartition(self, topic: str, partition: int) -> TP:
        return TP(topic, partition)

    async def create_topic(self, *_: Any, **__: Any) -> None:
        """The topics exist before Faust starts."""

    def close(self) -> None:
        """Faust calls this for a rebalance while it stops, and `on_stop` follows."""


class _Listener(ConsumerRebalanceListener):
    def __init__(self, consumer: BatchConsumer) -> None:
        self._consumer = consumer
        self._app = consumer.app

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._app.on_rebalance_start()
        await self._consumer.on_partitions_revoked({TP(*partition) for partition in revoked})

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        if not self._app.rebalancing:  # aiokafka can join again without revoking first
            await self.on_partitions_revoked(assigned)
        self._app.consumer_generation_id += 1
        partitions = {TP(*partition) for partition in assigned}
        await self._consumer.on_partitions_assigned(partitions, self._app.consumer_generation_id)
