"""Raw HL7 on real Kafka to risks and alerts, with durable state, beside Quix Streams and textbook Faust.

Each contender is a process of its own on one broker. It is warmed up, stopped while a backlog is written, and then
timed until it has committed all of it. The CPU time is the contender's and the broker's together.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

import psutil

from ardswatch.processors.times import to_datetime
from ardswatch.streams.agents.drain import committed_to
from ardswatch.streams.kafka.broker import Broker
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.topics import ALERTS, MESSAGES, RISK
from benchmarks._service import (
    START_MS,
    cpu_s,
    new_cluster,
    own_broker,
    publish,
    python,
    served,
    wait_until_drained,
    ward_messages,
)

_BEDS = 200
_WARM_S = 20
_PEERS = (  # name, arguments, seconds of messages, target
    ("Quix Streams with hl7conv2 (Rust)", "hl7conv2", 300, 2),
    ("Quix Streams with medforge (Rust)", "medforge", 150, 2),
    ("textbook Faust with hl7", "faust", 30, 10),
)


async def _peer_done(cluster: Cluster) -> None:
    async with cluster.consumer(group="peer") as group:
        await committed_to(group, await group.end_offsets(cluster.topic_partitions(MESSAGES)))


async def rate(
    process: psutil.Popen,
    broker: Broker,
    cluster: Cluster,
    done: Callable[[Cluster], Awaitable[None]],
    beds: int,
    seconds: int,
    warm_s: int = _WARM_S,
) -> float:
    """Messages for each CPU second."""
    await publish(cluster, ward_messages(beds, range(warm_s)))
    await done(cluster)
    backlog = list(ward_messages(beds, range(warm_s, warm_s + seconds)))
    process.suspend()
    await publish(cluster, backlog)
    before_s = cpu_s(process, broker.process)
    process.resume()
    await done(cluster)
    return len(backlog) / (cpu_s(process, broker.process) - before_s)


async def _outputs(cluster: Cluster, seconds: int) -> list[list[str]]:
    """All but the last instant, which the peers have no ticks to close."""

    end = to_datetime(START_MS + (_WARM_S + seconds - 1) * 1000).strftime("%Y-%m-%dT%H:%M:%SZ")
    return [
        sorted({record.value async for record in cluster.read(topic) if json.loads(record.value)["time"] < end})
        for topic in (RISK, ALERTS)
    ]


def measure() -> list[dict[str, Any]]:
    rows = []
    with own_broker() as broker:
        our_cluster = new_cluster(broker, "ours")
        with served(our_cluster, "decoder", "agents", replayed=True) as (process, _):
            ours = asyncio.run(rate(process, broker, our_cluster, wait_until_drained, _BEDS, 600))
        for peer, name, seconds, target in _PEERS:
            cluster = new_cluster(broker, name)
            with python("-m", "benchmarks._pipeline_peers", name, cluster.servers, cluster.prefix) as process:
                theirs = asyncio.run(rate(process, broker, cluster, _peer_done, _BEDS, seconds))
            outputs = [asyncio.run(_outputs(each, seconds)) for each in (our_cluster, cluster)]
            assert outputs[0] == outputs[1] and all(outputs[0]), f"{peer} published something else"
            work = {"work": "Raw HL7 on Kafka to risks and alerts", "unit": "messages a CPU second"}
            rows.append(work | {"peer": peer, "ours": ours, "theirs": theirs, "ratio": ours / theirs, "target": target})
    return rows


if __name__ == "__main__":
    for result in measure():
        print(result)
