"""Wait until the workers, wherever they run, have finished with what is in Kafka now."""

import asyncio

from aiokafka import AIOKafkaConsumer, TopicPartition

from ardswatch.processors.events import Tick
from ardswatch.processors.patient import SETTLE_MS
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import AGENTS_GROUP, ASSESSMENTS, DECODER_GROUP, EVENTS, INBOUND, MESSAGES


async def drained(cluster: Cluster, producer: Producer) -> None:
    """Return once every message written before the call has become its risks and alerts, and the state is saved."""
    async with (
        cluster.consumer(group=DECODER_GROUP) as decoder,
        cluster.consumer(group=AGENTS_GROUP) as agents,
        cluster.consumer(EVENTS, start="latest", fetch_max_wait_ms=20) as events,
    ):
        await committed_to(decoder, await decoder.end_offsets(cluster.topic_partitions(MESSAGES, *INBOUND)))
        partitions = cluster.topic_partitions(EVENTS)
        while True:
            await asyncio.sleep(SETTLE_MS / 1000)
            tick = packs.pack_events([], Tick(wall_ms() + 1))  # closes the last instants
            ends = {each: await producer.send(EVENTS, tick, partition=each.partition) + 1 for each in partitions}
            await committed_to(agents, ends)
            if not await _merges_after(events, ends):
                break
        await committed_to(agents, await agents.end_offsets(cluster.topic_partitions(ASSESSMENTS)))


async def committed_to(group: AIOKafkaConsumer, ends: dict[TopicPartition, int]) -> None:
    starts = await group.beginning_offsets(list(ends))
    for partition, end in ends.items():
        while end > starts[partition] and (await group.committed(partition) or 0) < end:
            await asyncio.sleep(0.05)


async def _merges_after(events: AIOKafkaConsumer, starts: dict[TopicPartition, int]) -> bool:
    for partition, end in (await events.end_offsets(list(starts))).items():
        events.seek(partition, starts[partition])
        while await events.position(partition) < end:
            for record in (await events.getmany(partition, timeout_ms=200)).get(partition, ()):
                if any(run.source.startswith(packs.MERGES) for run in packs.unpack_events(record.value).runs):
                    return True
    return False
