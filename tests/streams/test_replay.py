import asyncio
import socket
import time

import pytest

from ardswatch.processors.errors import InputError
from ardswatch.processors.events import Event
from ardswatch.streams.formats.decoder import Decoder
from ardswatch.streams.kafka.topics import MESSAGES
from ardswatch.streams.replay import interleave, replay, to_kafka, to_mllp
from support.kafka import eventually, read_topic

STAYS = [
    [Event(f"P{patient}", "", step * 1000, [(step, 0, 60.0 + step, 1, 0)], replay=True) for step in range(30)]
    for patient in range(12)
]


def by_patient(messages):
    events = [event for raw in messages for event in Decoder().decode(raw, 0).events]
    return [[event for event in events if event.patient == stay[0].patient] for stay in STAYS]


async def send_all(destination, speed=0):
    async with destination as send:
        return await replay(interleave(STAYS, beds=5), send, speed)


async def test_every_patients_events_arrive_in_order_through_an_outage(store):
    store.is_down = True
    async with store.mllp() as server:
        sending = asyncio.create_task(send_all(to_mllp("127.0.0.1", server.port, connections=3)))
        await eventually(lambda: "retry" in store.outcomes)
        store.is_down = False
        assert await sending == 360
    assert by_patient(raw for _, raw in store.records) == STAYS


async def test_speed_holds_messages_back(store):
    started_s = time.monotonic()
    async with store.mllp() as server:
        await send_all(to_mllp("127.0.0.1", server.port), speed=300)
    assert time.monotonic() - started_s >= 3 * 29 / 300 - 0.01


async def test_a_receiver_that_is_not_there_or_stays_down_is_an_error(store):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="not taking messages: no answer"):
            await send_all(to_mllp(*unused.getsockname()))
    store.is_down = True
    async with store.mllp() as server:
        with pytest.raises(InputError, match="not taking messages: AR"):
            await send_all(to_mllp("127.0.0.1", server.port, patience_s=0))


async def test_to_kafka_a_patient_goes_where_the_gateway_would_put_them(cluster):
    await send_all(to_kafka(cluster))
    records = await read_topic(cluster, MESSAGES)
    assert by_patient(record.value for record in records) == STAYS
    assert all(record.partition == cluster.partition_of(MESSAGES, record.key) for record in records)
