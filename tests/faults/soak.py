"""Thirty days of real stays through a ward whose beds are never empty, with every time limit scaled to match.

uv run python tests/faults/soak.py [--days 30] [--beds 300] [--day-seconds 25]

It prints the worker's memory and the broker's disk for each day, and fails unless both have stopped growing.
"""

import argparse
import asyncio
import itertools
import json
import logging
import multiprocessing
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource, ConfigResourceType
from msgspec.structs import replace

from ardswatch.processors.events import FINAL, Event
from ardswatch.processors.rules import Rules
from ardswatch.processors.times import DAY_MS, HOUR_MS
from ardswatch.processors.variables import ID
from ardswatch.streams.agents.drain import drained
from ardswatch.streams.kafka.broker import Broker
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import FUSION_STATE, PATIENT_STATE, PIPELINE
from ardswatch.streams.tables import read_stays

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from support.kafka import NO_FSYNC
from support.pipeline import in_time_order, send_events
from support.service import metric

START_MS = 1_780_000_000_000
RETENTION_DAYS = 7
_ENDS = (ID["admitted"], ID["discharged"])


def ward_days(beds, days):
    """Each day's events. One patient in ten is never discharged, and has to expire."""
    stays = itertools.cycle(read_stays(Path(__file__).resolve().parents[3] / "shared/data/icu/eicu_demo.parquet"))
    free_ms = [START_MS + bed * DAY_MS // beds for bed in range(beds)]
    names, waiting = itertools.count(), []
    for day in range(1, days + 1):
        end_ms = START_MS + day * DAY_MS
        for bed in range(beds):
            while free_ms[bed] < end_ms:
                stay, number = next(stays), next(names)
                shift_ms = free_ms[bed] - stay[0].known_ms
                events = [Event(f"P{number}", "", free_ms[bed], [(free_ms[bed], _ENDS[0], 1.0, FINAL, 0)])]
                for event in stay:
                    readings = [(at + shift_ms, *rest) for at, *rest in event.readings if rest[0] not in _ENDS]
                    if readings:
                        events.append(Event(f"P{number}", "", event.known_ms + shift_ms, readings))
                left_ms = events[-1].known_ms + 1000
                if number % 10:
                    events.append(replace(events[0], known_ms=left_ms, readings=[(left_ms, _ENDS[1], 1.0, FINAL, 0)]))
                waiting += events
                free_ms[bed] = left_ms + HOUR_MS
        yield in_time_order([[event for event in waiting if event.known_ms < end_ms]])
        waiting = [event for event in waiting if event.known_ms >= end_ms]


def worker(servers, folder, scale, pipe):
    from ardswatch.models.engine import Engine
    from ardswatch.streams.service import logs, loop
    from ardswatch.streams.service.process import running
    from ardswatch.streams.service.settings import make_settings

    limits = ("stale_after_ms", "expire_after_ms", "keep_discharged_ms", "keep_merged_ms")
    engine = Engine(Rules(**{name: round(getattr(Rules(), name) * scale) for name in limits}))

    async def serve():
        settings = make_settings(any_ports=True, kafka=servers, data_dir=folder, role=["decoder,agents"], engine=engine)
        async with running(settings) as process:
            pipe.send(process.context.addresses["http"])
            await process.until(asyncio.Event().wait())

    logs.configure("warning")
    loop.run_until_signal(serve())


def disk_mb(folder):
    total = 0
    for path in folder.glob("data/[ai]*/*.log"):  # the service's topics; Kafka bounds its own
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total / 1e6


async def feed(cluster, broker, process, url, arguments):
    async with Producer(cluster) as producer:
        for day, events in enumerate(ward_days(arguments.beds, arguments.days), 1):
            started_s = time.monotonic()
            for hour, some in itertools.groupby(events, lambda event: (event.known_ms - START_MS) // HOUR_MS % 24):
                await send_events(producer, some)
                await asyncio.sleep(started_s + (hour + 1) * arguments.day_seconds / 24 - time.monotonic())
            yield {
                "day": day,
                "messages": len(events),
                "patients": await metric(url, "ardswatch_patients"),
                "memory_mb": round(psutil.Process(process.pid).memory_info().rss / 1e6, 1),
                "disk_mb": round(disk_mb(broker.folder), 1),
            }
        await drained(cluster, producer)
    for fault in ("service_restarts_total", "records_lost_total", "dead_letters_total"):
        assert await metric(url, f"ardswatch_{fault}") == 0, fault


async def main(folder, arguments):
    scale = arguments.day_seconds * 1000 / DAY_MS
    checks = {
        "log.retention.check.interval.ms": "1000",
        "log.cleaner.backoff.ms": "1000",
        "log.segment.delete.delay.ms": "0",
    }
    with Broker(folder / "kafka", properties=NO_FSYNC | checks) as broker:
        cluster = Cluster(broker.address)
        cluster.ensure_topics(PIPELINE, partitions=2, retention_days=RETENTION_DAYS * scale)
        with KafkaAdminClient(bootstrap_servers=broker.address) as admin:
            scaled = {"segment.ms": "5000", "delete.retention.ms": "1000"}
            admin.alter_configs(
                [ConfigResource(ConfigResourceType.TOPIC, each.name, scaled) for each in (PATIENT_STATE, FUSION_STATE)]
            )
        spawning = multiprocessing.get_context("spawn")
        ours, theirs = spawning.Pipe()
        process = spawning.Process(target=worker, args=(broker.address, folder / "data", scale, theirs), daemon=True)
        process.start()
        try:
            days = []
            async for day in feed(cluster, broker, process, ours.recv(), arguments):
                print(json.dumps(day), flush=True)
                days.append(day)
        finally:
            process.kill()
    third = len(days) // 3
    for figure, allowed in (("memory_mb", 1.05), ("disk_mb", 1.25), ("patients", 1.25)):
        middle, last = (statistics.mean(day[figure] for day in part) for part in (days[third:-third], days[-third:]))
        print(f"{figure}: {middle:.1f} in the middle third, {last:.1f} in the last", file=sys.stderr)
        assert last <= middle * allowed, f"{figure} is still growing"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--beds", type=int, default=300)
    parser.add_argument("--day-seconds", type=float, default=25)
    logging.disable(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch), parser.parse_args()))
