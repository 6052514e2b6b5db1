import asyncio
import json
import time
from subprocess import PIPE

import pytest
from aiokafka import AIOKafkaConsumer

from ardswatch.processors.errors import InputError
from ardswatch.processors.events import Event
from ardswatch.streams.agents.partition import PROGRESS_KEY, Progress
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.dead_letters import read
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import ASSESSMENTS, EVENTS, INBOUND, MESSAGES, PATIENT_STATE
from support.kafka import delete_records, read_topic
from support.pipeline import by_patient, in_time_order, observations, published, scored, send_events
from support.programs import ARDSWATCH
from support.service import metric

PIPELINE = ("decoder", "agents")


async def dead_letters(cluster, action, *arguments):
    place = [f"--kafka={cluster.servers}", f"--topic-prefix={cluster.prefix}"]
    program = [*ARDSWATCH, "dead-letters", action]
    process = await asyncio.create_subprocess_exec(*program, *place, *arguments, stdout=PIPE, stderr=PIPE)
    output, errors = await process.communicate()
    assert process.returncode == 0, errors
    return [json.loads(line) for line in output.splitlines()] if action == "list" else output


async def test_nothing_stalls_a_partition_and_each_fault_is_kept_with_its_cause(serve, cluster):

    gas = observations("7", fio2=60, peep=8, pao2=70)
    poison = {
        (MESSAGES, b"\x89PNG"): "no_header",
        (MESSAGES, None): "no_header",
        (INBOUND[0], b'{"patient": ' + b"[" * 100_000): "malformed",
        (MESSAGES, observations("7", heart_rate=80, ago_s=-5 * 365 * 86400)): "future_time",
        (EVENTS, gas): "malformed",
        (EVENTS, packs.pack_events([Event("7", "H", 1, [(1, 9999, 1.0, 1, 0)])])): "internal_error",
        (ASSESSMENTS, b"\x01\xc1"): "malformed",
    }
    async with serve(*PIPELINE) as process:
        for partition in range(2):
            for topic, value in poison:
                await process.context.producer.send(topic, value, key=b"7", partition=partition)
        await process.context.accept(gas, key=b"7")
        await process.drained()
        url = process.context.addresses["http"]
        assert await metric(url, "ardswatch_dead_letters_total") == 2 * len(poison)
        assert await metric(url, "ardswatch_service_restarts_total") == 0
    assert [alert["kind"] for alert in (await published(cluster))[1]] == ["oxygenation"]
    kept = {(letter.source.split("/")[0], letter.value): letter.cause async for letter in read(cluster)}
    assert kept == {(cluster.name(topic), value or b""): cause for (topic, value), cause in poison.items()}


async def test_dead_letters_are_listed_and_sent_again_once_the_profile_is_fixed(serve, cluster):
    local = observations("7", fio2=60, peep=8, pao2=70).replace(b"2703-7^PaO2^LN", b"G17^Gas 17^L")
    async with serve(*PIPELINE) as process:
        await process.context.accept(local, key=b"7")
        await process.drained()
    (letter,) = await dead_letters(cluster, "list")
    assert (letter["cause"], letter["detail"], letter["bytes"]) == ("unmapped_code", "G17", len(local))
    assert await dead_letters(cluster, "show", str(letter["id"])) == local
    assert (await published(cluster))[1] == []

    async with serve(*PIPELINE, feeds={"lab": {"codes": {"G17": "pao2"}}}) as process:
        await dead_letters(cluster, "resend", "--cause=unmapped_code")
        await process.drained()
    assert [alert["kind"] for alert in (await published(cluster))[1]] == ["oxygenation"]
    assert await dead_letters(cluster, "list") == []


async def test_records_that_kafka_deleted_unread_are_reported_and_the_rest_go_on(serve, cluster):
    async with serve(*PIPELINE) as process:
        await process.context.accept(observations("before", heart_rate=80), key=b"")
        await process.drained()
    async with Producer(cluster) as producer:
        await producer.send(MESSAGES, observations("lost", heart_rate=80), key=b"")
        await producer.send(EVENTS, packs.pack_events([]), partition=0)
        for topic in (MESSAGES, EVENTS):
            await delete_records(cluster, topic)
        await producer.send(MESSAGES, observations("after", heart_rate=80), key=b"")
    async with serve(*PIPELINE) as process:
        await process.drained()
        for consumer in PIPELINE:
            assert await metric(process.context.addresses["http"], "ardswatch_records_lost_total", consumer=consumer)
    assert by_patient((await published(cluster))[0]).keys() == {"before", "after"}


async def test_what_a_restarted_decoder_writes_again_is_skipped(serve, cluster):
    async with serve(*PIPELINE) as process:
        url, producer = process.context.addresses["http"], process.context.producer
        for minutes in range(3):
            await process.context.accept(observations("7", heart_rate=80, ago_s=60 * minutes), key=b"7")
            await process.drained()
        for record in await read_topic(cluster, EVENTS):
            await producer.send(EVENTS, record.value, partition=record.partition)
        await process.drained()
        assert await metric(url, "ardswatch_events_total") == 3

        # The same positions at a later time are a topic that was made anew.
        record = next(each for each in await read_topic(cluster, EVENTS) if packs.unpack_events(each.value).runs)
        (run,) = packs.unpack_events(record.value).runs
        run.first_ms = run.last_ms = int(time.time() * 1000)
        await producer.send(EVENTS, packs.pack_runs([run])[0], partition=record.partition)
        await process.drained()
        assert await metric(url, "ardswatch_events_total") == 4


async def test_a_failing_model_costs_the_forecast_and_not_the_criteria(serve, cluster, real_stays, monkeypatch):
    async with serve(*PIPELINE) as process:
        bundle, unlucky = process.context.settings.engine.bundle, real_stays[0][0].patient
        forecast = bundle.forecast

        def failing(assessments):
            assert all(each.patient != unlucky for each in assessments)
            forecast(assessments)

        monkeypatch.setattr(bundle, "forecast", failing)
        await send_events(process.context.producer, in_time_order(real_stays[:4]))
        await process.drained()
        assert await metric(process.context.addresses["http"], "ardswatch_forecast_failures_total")
    ours, theirs = by_patient((await published(cluster))[0]), by_patient(scored(real_stays[:4])[0])
    assert [risk["criteria"] for risk in ours[unlucky]] == [risk["criteria"] for risk in theirs.pop(unlucky)]
    assert all(risk["status"] != "ok" and risk["risk"] is None for risk in ours.pop(unlucky))
    assert ours == theirs


async def test_a_client_that_can_no_longer_commit_is_replaced(serve, cluster, monkeypatch):
    commit, wedged = AIOKafkaConsumer.commit, {}

    async def commit_unless_first_of_its_group(consumer, offsets):
        if wedged.setdefault(consumer._group_id, consumer) is consumer:
            raise asyncio.CancelledError
        await commit(consumer, offsets)

    monkeypatch.setattr(AIOKafkaConsumer, "commit", commit_unless_first_of_its_group)
    monkeypatch.setattr("ardswatch.streams.agents.decoder._MOST_UNCOMMITTED_CHECKS", 1)
    monkeypatch.setattr("ardswatch.streams.agents.partition._MOST_FAILED_COMMITS", 2)
    async with serve(*PIPELINE) as process, asyncio.timeout(60):
        await process.context.accept(observations("7", fio2=60, peep=8, pao2=70), key=b"7")
        await process.drained()
        assert await metric(process.context.addresses["http"], "ardswatch_service_restarts_total") == 2
    assert len({alert["id"] for alert in (await published(cluster))[1]}) == 1


@pytest.mark.parametrize(
    ("topic", "key", "value", "cause"),
    [
        (EVENTS, None, b"\x02\x90", "newer ardswatch"),
        (PATIENT_STATE, b"p/0::7", b"\x02\x90", "upgrade"),
        (PATIENT_STATE, PROGRESS_KEY, packs.pack(Progress(partitions=5)), "saved for 5 partitions"),
        (PATIENT_STATE, PROGRESS_KEY, packs.pack(Progress(partitions=2, position=10**6)), "made anew"),
    ],
    ids=["newer events", "newer state", "other partitions", "emptied log"],
)
async def test_data_that_would_be_misread_stops_the_process(serve, cluster, topic, key, value, cause):
    async with Producer(cluster) as producer:
        await producer.send(topic, value, key=key, partition=0)
    with pytest.raises(InputError, match=cause):
        async with serve("agents") as process:
            await process.until(asyncio.sleep(60))
