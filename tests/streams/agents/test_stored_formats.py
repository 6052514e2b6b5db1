"""`stored/format-1.json` is what Kafka held halfway through a few stays. Every later release must carry on from it.

Once a format has been released its file never changes. Until then, `WRITE_STORED=1 pytest` on this module renews it.
"""

import asyncio
import base64
import json
import os
from pathlib import Path

from ardswatch.models.engine import Engine
from ardswatch.processors.actions import Action
from ardswatch.processors.events import FINAL, Event, Imaging, Location, Merge
from ardswatch.processors.rules import Rules
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import ID
from ardswatch.streams.kafka import topics
from ardswatch.streams.kafka.producer import Producer
from support.kafka import read_topic
from support.pipeline import by_patient, published, send_events

STORED = Path(__file__).parent / "stored/format-1.json"
TOPICS = (topics.EVENTS, topics.ASSESSMENTS, topics.PATIENT_STATE, topics.FUSION_STATE, topics.BEDS)
FEEDS = {"monitors": {"application": "MONITOR", "bed_lookup": True}}
START_MS = 1_780_000_000_000


def event(patient, hour, *notices, **values):
    at_ms = START_MS + hour * HOUR_MS
    readings = [(at_ms, ID[name], float(value), FINAL, 0) for name, value in values.items()]
    return Event(patient, "H", at_ms, readings, notices, replay=True)


async def write_first_half(serve, cluster):
    async with serve("decoder", "agents", feeds=FEEDS) as process:
        for hour in range(4):
            stays = [event(name, hour, heart_rate=90, spo2=93, fio2=0.6, peep=8) for name in ("ill", "well", "old")]
            await send_events(process.context.producer, stays)
            await process.drained()
        last = [
            event("ill", 4, Location(START_MS, "ICU", "4"), Imaging(START_MS, "report", 0.0), pao2=70),
            event("old", 4, Merge(START_MS, "well", "H")),
        ]
        await send_events(process.context.producer, last)
        await process.drained()
        await process.context.publish_action(Action("1", "ill", "H", "acknowledge", "doctor", START_MS))
        await process.drained()
    encoded = {
        topic.name: [
            [record.partition, *(each and base64.b64encode(each).decode() for each in (record.key, record.value))]
            for record in await read_topic(cluster, topic)
        ]
        for topic in TOPICS
    }
    STORED.parent.mkdir(exist_ok=True)
    STORED.write_text(json.dumps(encoded, indent=0) + "\n")


async def load(cluster, *wanted):
    stored = json.loads(STORED.read_text())
    async with Producer(cluster) as producer:
        for topic in wanted:
            rows = [(number, *(each and base64.b64decode(each) for each in row)) for number, *row in stored[topic.name]]
            await asyncio.gather(*(producer.send(topic, value, key=key, partition=n) for n, key, value in rows))


if os.environ.get("WRITE_STORED"):
    test_write = write_first_half


async def test_stored_state_carries_on(serve, cluster):
    await load(cluster, *TOPICS)
    # The stored ticks are old, so to today's clock these patients have long been silent.
    engine = Engine(Rules(expire_after_ms=2**50, keep_merged_ms=2**50))
    async with serve("decoder", "agents", feeds=FEEDS, engine=engine) as process:
        await send_events(process.context.producer, [event("ill", 5, pao2=50), event("old", 5, pao2=80)])
        await process.drained()
    risks, alerts = map(by_patient, await published(cluster))
    assert [(risk["bed"], risk["severity"]) for risk in risks["ill"]] == [("4", "severe")]
    assert [alert["phase"] for alert in alerts["ill"] if alert["kind"] == "oxygenation"] == ["escalate"]
    assert risks.keys() == {"ill", "well"} and risks["well"][-1]["severity"] == "moderate"
    assert await read_topic(cluster, topics.DEAD_LETTERS) == []


async def test_stored_events_and_assessments_can_be_read_again(serve, cluster):
    await load(cluster, topics.EVENTS, topics.ASSESSMENTS)
    async with serve("decoder", "agents") as process:
        await process.drained()
    assert ("ill", "oxygenation") in [(alert["patient"], alert["kind"]) for alert in (await published(cluster))[1]]
    assert await read_topic(cluster, topics.DEAD_LETTERS) == []
