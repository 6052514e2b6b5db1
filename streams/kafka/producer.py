"""Durable, ordered writes that are cheap for each record.

Records wait in one lane for each partition, and a lane hands aiokafka all that has gathered as one batch whenever
its previous batch has been confirmed. So a lone record leaves at once, and a busy lane pays aiokafka's cost rarely.
"""

import asyncio
import itertools
import logging
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self, TypeAlias

from aiokafka import AIOKafkaProducer
from aiokafka.errors import KafkaError, ProducerFenced
from aiokafka.producer.message_accumulator import BatchBuilder
from aiokafka.record.default_records import DefaultRecordBatch

from ardswatch.processors.errors import InputError
from ardswatch.streams.kafka.closing import stop_client
from ardswatch.streams.kafka.cluster import REQUEST_TIMEOUT_MS, Cluster, KafkaUnavailableError, key_hash
from ardswatch.streams.kafka.topics import MAX_RECORD_BYTES, Topic

Headers: TypeAlias = Sequence[tuple[str, bytes]]
_Record: TypeAlias = tuple[bytes | None, bytes | None, Headers, "asyncio.Future[int] | None"]

_BATCH_BYTES = 900_000  # under the default limit of a topic that someone else created
_log = logging.getLogger(__name__)


class FencedError(Exception):
    def __str__(self) -> str:
        return "another worker has taken over the partition"


@dataclass(slots=True)
class _Lane:
    topic: str
    partition: int
    codec: int
    waiting: deque[_Record] = field(default_factory=deque)
    task: asyncio.Task[None] | None = None
    overdue: bool = False


class Producer:
    """Writes wait for Kafka as long as it takes, or fail with `KafkaUnavailableError` after `timeout_s`.

    Of producers that share a `fence`, only the latest to start can write to a partition once it has written there.
    """

    def __init__(self, cluster: Cluster, *, timeout_s: float | None = None, fence: str | None = None) -> None:
        self._cluster = cluster
        self._timeout_s = timeout_s
        self._fence = fence
        self._client: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()
        self._failure: Exception | None = None
        self._lanes: dict[tuple[str, int], _Lane] = {}
        self._turns = itertools.count()
        self._loop = asyncio.get_running_loop()

    async def __aenter__(self) -> Self:
        await self.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def send(
        self,
        topic: Topic,
        value: bytes | None,
        *,
        key: bytes | None = None,
        headers: Headers = (),
        partition: int | None = None,
    ) -> asyncio.Future[int]:
        """Queue a record, in call order. The future gives its offset once every in-sync replica has it."""
        if value is not None and len(value) > MAX_RECORD_BYTES:
            raise InputError(f"a record of {len(value):,} bytes is over the limit of {MAX_RECORD_BYTES:,}")
        if partition is None:
            partition = (next(self._turns) if key is None else key_hash(key)) % self._cluster.partitions[topic.name]
        written: asyncio.Future[int] = self._loop.create_future()
        lane = self._lane(topic, partition)
        if lane.overdue:
            written.set_exception(KafkaUnavailableError("Kafka is not answering"))
        else:
            lane.waiting.append((key, value, headers, written))
        return written

    def send_all(
        self, topic: Topic, partition: int, records: Sequence[tuple[bytes | None, bytes | None]]
    ) -> asyncio.Future[int]:
        """Queue one or more (key, value) pairs. The future gives the last one's offset once all are written."""
        assert self._timeout_s is None, "a timeout could drop some of the records and keep later ones"
        written: asyncio.Future[int] = self._loop.create_future()
        waiting = self._lane(topic, partition).waiting
        waiting.extend([(key, value, (), None) for key, value in records[:-1]])
        waiting.append((*records[-1], (), written))
        return written

    async def connect(self) -> AIOKafkaProducer:
        async with self._connecting:
            if self._failure is not None:
                raise self._failure
            if self._client is None:
                client = AIOKafkaProducer(
                    **self._cluster.client_options(),
                    enable_idempotence=True,
                    transactional_id=self._fence,
                    request_timeout_ms=REQUEST_TIMEOUT_MS,
                )
                try:
                    await client.start()
                except BaseException:
                    await _abandon(client)
                    raise
                # Starting under a transactional id has raised the producer epoch, which is all that fencing needs.
                # Writing outside transactions keeps markers out of the topics and shows records to readers at once.
                client._txn_manager.transactional_id = None
                # aiokafka would expire a batch whose partition has no leader, and leave a hole in its sequence.
                client._message_accumulator._batch_ttl = math.inf
                self._client = client
            return self._client

    async def close(self) -> None:
        """Drop whatever is not yet written: callers have awaited all that they rely on."""
        self._failure = self._failure or KafkaUnavailableError("the producer is closed")
        for lane in self._lanes.values():
            if lane.task is not None:
                lane.task.cancel()
            _fail(lane.waiting, self._failure)
        if self._client is not None:
            client, self._client = self._client, None
            await _abandon(client)

    def _lane(self, topic: Topic, partition: int) -> _Lane:
        lane = self._lanes.get((topic.name, partition))
        if lane is None:
            codec = DefaultRecordBatch.CODEC_ZSTD if topic.compressed else DefaultRecordBatch.CODEC_NONE
            lane = self._lanes[topic.name, partition] = _Lane(self._cluster.name(topic), partition, codec)
        if lane.task is None:
            lane.task = self._loop.create_task(self._empty(lane))
        return lane

    async def _empty(self, lane: _Lane) -> None:
        sent: list[_Record] = []
        try:
            while lane.waiting:
                sent = []
                timer = self._timeout_s and self._loop.call_later(self._timeout_s, self._give_up, lane, sent)
                try:
                    first = await self._write(lane, sent)
                finally:
                    lane.overdue = False
                    if timer:
                        timer.cancel()
                for offset, (_, _, _, written) in enumerate(sent, first):
                    if written is not None and not written.done():
                        written.set_result(offset)
        except Exception as error:
            _fail(sent, error)
            _fail(lane.waiting, error)
        finally:
            _fail(sent, KafkaUnavailableError("the producer is closed"))
            lane.task = None

    async def _write(self, lane: _Lane, sent: list[_Record]) -> int:
        """Move a batch from the lane to `sent`, write it, and return its first offset."""
        client = self._client
        try:
            while client is None:
                try:
                    client = await self.connect()
                except KafkaError:
                    await asyncio.sleep(0.5)
            batch, waiting = BatchBuilder(_BATCH_BYTES, lane.codec), lane.waiting
            while waiting:
                key, value, headers, _ = waiting[0]
                if batch.append(timestamp=None, key=key, value=value, headers=list(headers)) is None:
                    break
                sent.append(waiting.popleft())
            if not sent:  # the lane gave up while it was connecting
                return -1
            return int((await (await client.send_batch(batch, lane.topic, partition=lane.partition))).offset)
        except KafkaError as error:
            # aiokafka retries all that can be retried, and cannot go on from a batch that was refused.
            failure: Exception = KafkaUnavailableError(f"Kafka refused a write to {lane.topic}: {type(error).__name__}")
            if isinstance(error, ProducerFenced):
                failure = FencedError()
            else:
                _log.error("%s", failure)
            if self._fence is not None:  # connecting again would take the fence back from its new owner
                self._failure = failure
            if client is not None and client is self._client:
                self._client = None
                await _abandon(client)
            raise failure from None

    def _give_up(self, lane: _Lane, sent: list[_Record]) -> None:
        """The batch in flight may still be written, so its end shows when Kafka is back."""
        lane.overdue = True
        error = KafkaUnavailableError(f"Kafka has not answered for {self._timeout_s:g} s")
        _fail(list(sent), error)
        _fail(lane.waiting, error)


def _fail(records: deque[_Record] | list[_Record], error: Exception) -> None:
    for _, _, _, written in records:
        if written is not None and not written.done():
            written.set_exception(error)
            written.exception()  # a caller that has gone away is no cause for a log line
    records.clear()


async def _abandon(client: AIOKafkaProducer) -> None:
    """`stop` alone would wait for unwritten batches, for ever if Kafka is away."""
    client._message_accumulator.fail_all(KafkaError("the producer is closed"))
    await stop_client(client)
