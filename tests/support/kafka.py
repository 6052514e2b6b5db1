"""One real broker for the whole run. Each test gets topics and groups of its own, under a prefix."""

import asyncio
import itertools
import time

import pytest

NO_FSYNC = {"log.flush.interval.messages": str(2**62)}  # tests kill processes, never the power
_prefixes = (f"t{number}." for number in itertools.count())


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    from ardswatch.streams.kafka.broker import Broker

    with Broker(tmp_path_factory.mktemp("kafka"), properties=NO_FSYNC) as started:
        yield started


@pytest.fixture
def cluster(broker):
    """The shared broker, with every topic of the service made afresh with two partitions."""
    return fresh_cluster(broker.address)


def fresh_cluster(address, partitions=2, **settings):
    from ardswatch.streams.kafka.cluster import Cluster
    from ardswatch.streams.roles import declared

    made = Cluster(address, next(_prefixes))
    made.ensure_topics(declared("TOPICS"), partitions=partitions, **settings)
    return made


async def read_topic(cluster, topic):
    """All the records that a topic holds now, in order within each partition."""
    return [record async for record in cluster.read(topic)]


async def delete_records(cluster, topic):
    """Empty a topic, as its retention would."""
    from kafka import KafkaAdminClient, TopicPartition

    def delete():
        with KafkaAdminClient(**cluster.client_options()) as admin:
            admin.delete_records({TopicPartition(*each): -1 for each in cluster.topic_partitions(topic)})

    await asyncio.to_thread(delete)


async def eventually(check, timeout_s=60):
    """Call `check`, which may be a coroutine function, until it gives something true, and return that."""
    deadline = time.monotonic() + timeout_s
    while True:
        result = check()
        if result := await result if asyncio.iscoroutine(result) else result:
            return result
        assert time.monotonic() < deadline, f"still false after {timeout_s} s"
        await asyncio.sleep(0.05)
