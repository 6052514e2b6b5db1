"""Beds that each send a message a second over MLLP to a default `serve`, with its broker and this sender beside it.

Messages are due at fixed times, and a gas's latency runs from when it was due until a subscriber has its alert, so a
stall anywhere counts in full. The monitors' clocks pass a five-minute boundary early in the run.
`python -m benchmarks.live_load BEDS SECONDS` sets the load.
"""

import asyncio
import json
import statistics
import sys
import time
from typing import Any

import uvloop

from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.topics import ALERTS
from ardswatch.streams.mllp.framing import frame
from benchmarks._service import bedside_message, cpu_s, new_cluster, own_broker, row, served

_BEDS_A_CONNECTION = 10
_ADMITTING_S = 15  # beds come on one after another, and each is scored as it does
_GASES_A_SECOND = 15


class Load:
    def __init__(self, beds: int, seconds: int) -> None:
        self.beds, self.seconds = beds, seconds
        self.start_s = int(time.time()) + 2
        self.clock_s = self.start_s - self.start_s % 300 - _ADMITTING_S - 10
        gases = min(beds, _GASES_A_SECOND * seconds)
        # A patient's first gas is hypoxaemic, so each gives one alert.
        self.gas_second = {number * beds // gases: _ADMITTING_S + number * 7 % seconds for number in range(gases)}
        self.latencies_s: list[float] = []

    def due_s(self, bed: int, second: int) -> float:
        return self.start_s + second + bed / self.beds

    async def send(self, address: str, beds: range) -> None:
        host, port = address.split(":")
        reader, writer = await asyncio.open_connection(host, int(port))
        for second in range(_ADMITTING_S + self.seconds):
            for bed in beds:
                if second >= bed % (_ADMITTING_S - 3):
                    await asyncio.sleep(self.due_s(bed, second) - time.time())
                    pao2 = 70 if self.gas_second.get(bed) == second else None
                    writer.write(frame(bedside_message(bed, (self.clock_s + second) * 1000, pao2)))
                    assert b"MSA|CA" in await reader.readuntil(b"\x1c\r")
        writer.close()

    async def subscribe(self, cluster: Cluster) -> None:
        async with cluster.consumer(ALERTS) as consumer:
            while len(self.latencies_s) < len(self.gas_second):
                alert = json.loads((await consumer.getone()).value)
                if (alert["kind"], alert["phase"]) == ("oxygenation", "start"):
                    bed = int(alert["patient"].removeprefix("ZQ"))
                    self.latencies_s.append(time.time() - self.due_s(bed, self.gas_second[bed]))


async def _drive(load: Load, cluster: Cluster, addresses: dict[str, str], processes: list[Any]) -> list[float]:
    connections = load.beds // _BEDS_A_CONNECTION
    async with asyncio.timeout(load.seconds * 3 + 60), asyncio.TaskGroup() as tasks:
        tasks.create_task(load.subscribe(cluster))
        for first in range(connections):
            tasks.create_task(load.send(addresses["mllp"], range(first, load.beds, connections)))
        await asyncio.sleep(load.start_s + _ADMITTING_S - time.time())
        before_s = [cpu_s(process) for process in processes]
        await asyncio.sleep(load.seconds)
        return [(cpu_s(process) - spent_s) / load.seconds for process, spent_s in zip(processes, before_s, strict=True)]


def measure(beds: int = 2000, seconds: int = 45) -> list[dict[str, Any]]:
    with own_broker() as broker:
        cluster = new_cluster(broker, "live")
        with served(cluster) as (process, addresses):
            load = Load(beds, seconds)
            service_cores, broker_cores = uvloop.run(_drive(load, cluster, addresses, [process, broker.process]))
            resident_mb = process.memory_info().rss / 1e6
    latencies_ms = [latency_s * 1000 for latency_s in load.latencies_s]
    third = len(latencies_ms) // 3
    growth_ms = statistics.median(latencies_ms[-third:]) - statistics.median(latencies_ms[:third])
    work = f"{beds:,} beds, a message a second each"
    return [
        row(f"{work}: gas to alert, median", "ms", statistics.median(latencies_ms)),
        row(
            f"{work}: gas to alert, p99 of {len(latencies_ms)}",
            "ms",
            statistics.quantiles(latencies_ms, n=100)[-1],
            250,
        ),
        row(f"{work}: growth of the median from the first third to the last", "ms", growth_ms),
        row(f"{work}: the service", "cores", service_cores),
        row(f"{work}: the broker", "cores", broker_cores),
        row(f"{work}: the service's memory", "MB", resident_mb),
    ]


if __name__ == "__main__":
    for result in measure(*map(int, sys.argv[1:])):
        print(result)
