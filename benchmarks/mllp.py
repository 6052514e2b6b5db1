"""MLLP on 50 connections, acknowledged after the durable write, beside `hl7`'s server with an aiokafka producer.

Each gateway is a process of its own, writing to the same real broker with acks=all. The peer has the help of uvloop.
"""

import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import hl7
import psutil
import uvloop
from aiokafka import AIOKafkaProducer
from hl7.mllp import HL7StreamReader, HL7StreamWriter, start_hl7_server

from ardswatch.processors.events import patient_key
from ardswatch.streams.kafka.broker import Broker
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.topics import MESSAGES
from ardswatch.streams.mllp.framing import frame
from ardswatch.streams.roles import declared
from benchmarks._commands import PROGRAM
from benchmarks.hl7_decode import monitor_messages

CONNECTIONS = 50
_MESSAGES = 3000
_ROUNDS = 3


async def _peer(servers: str, topic: str) -> None:
    async def serve(reader: HL7StreamReader, writer: HL7StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError):
            while True:
                block = await reader.readblock()
                message = hl7.parse(block.decode())
                key = patient_key(message["PID.F3.R1.C1"], message["PID.F3.R1.C4"])
                await producer.send_and_wait(topic, block, key=key.encode())
                writer.writemessage(message.create_ack("CA"))
                await writer.drain()

    async with AIOKafkaProducer(bootstrap_servers=servers, enable_idempotence=True) as producer:
        server = await start_hl7_server(serve, "127.0.0.1", 0)
        print(json.dumps({"mllp": f"127.0.0.1:{server.sockets[0].getsockname()[1]}"}), flush=True)
        await server.serve_forever()


@contextmanager
def _gateway(*arguments: str) -> Iterator[tuple[psutil.Process, int]]:
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        try:
            address = json.loads(process.stdout.readline())["mllp"]
            yield psutil.Process(process.pid), int(address.rpartition(":")[2])
        finally:
            process.kill()


async def _load(gateway: psutil.Process, port: int, messages: Sequence[bytes]) -> tuple[float, float]:
    """Messages a second, and messages a CPU-second of the gateway. Each sender waits for each answer."""

    async def sender(share: Sequence[bytes]) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for raw in share:
            writer.write(frame(raw))
            assert b"\rMSA|CA|%b\r" % raw.split(b"|", 10)[9] in await reader.readuntil(b"\x1c\r")
        writer.close()

    started_s, used_s = time.perf_counter(), sum(gateway.cpu_times()[:2])
    await asyncio.gather(*(sender(messages[first::CONNECTIONS]) for first in range(CONNECTIONS)))
    return len(messages) / (time.perf_counter() - started_s), len(messages) / (sum(gateway.cpu_times()[:2]) - used_s)


async def _stored(cluster: Cluster, count: int) -> list[tuple[bytes, bytes]]:
    async with cluster.consumer(MESSAGES) as consumer:
        assert sum((await consumer.end_offsets(cluster.topic_partitions(MESSAGES))).values()) == count
        records = [await consumer.getone() for _ in range(count)]
    return sorted((record.key, record.value) for record in records)


def measure() -> list[dict[str, Any]]:
    messages = monitor_messages(_MESSAGES)
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder) / "kafka") as broker:
        clusters = [Cluster(broker.address, prefix) for prefix in ("ours.", "theirs.")]
        for cluster in clusters:
            cluster.ensure_topics(declared("TOPICS"), partitions=2)
        serve = [str(PROGRAM), "serve", "--role=mllp", "--log-level=error"]
        place = [f"--kafka={broker.address}", "--topic-prefix=ours.", f"--data-dir={folder}/data"]
        with (
            _gateway(*serve, *place, "--mllp-port=0", "--http-port=0") as ours,
            _gateway("-m", "benchmarks.mllp", broker.address, clusters[1].name(MESSAGES)) as theirs,
        ):
            # In turns, after a round that warms the broker up.
            rounds = [[uvloop.run(_load(*one, messages)) for one in (ours, theirs)] for _ in range(1 + _ROUNDS)][1:]
        stored = [uvloop.run(_stored(cluster, _MESSAGES * (1 + _ROUNDS))) for cluster in clusters]
        assert stored[0] == stored[1]

    rows = []
    for figure, unit in enumerate(("messages a second", "messages a CPU-second of the gateway")):
        own, other = (statistics.median(one[side][figure] for one in rounds) for side in (0, 1))
        work = f"MLLP, {CONNECTIONS} connections, acknowledged after the durable write"
        figures = {"ours": own, "theirs": other, "ratio": own / other, "target": 2}
        rows.append({"work": work, "peer": "hl7's asyncio server with aiokafka", "unit": unit, **figures})
    return rows


if __name__ == "__main__":
    if sys.argv[1:]:
        uvloop.run(_peer(*sys.argv[1:]))
    else:
        for result in measure():
            print(result)
