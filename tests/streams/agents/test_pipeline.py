import asyncio
import json
from collections import Counter, defaultdict

from ardswatch.models.engine import Engine
from ardswatch.processors.actions import Action
from ardswatch.processors.events import patient_key
from ardswatch.processors.rules import Rules
from ardswatch.processors.times import to_datetime
from ardswatch.processors.variables import VARIABLES, Cadence
from ardswatch.streams.agents import app
from ardswatch.streams.formats.hl7.writer import encode
from ardswatch.streams.kafka.packs import unpack_events
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import ADT, ALERTS, DEAD_LETTERS, EVENTS, INBOUND, MESSAGES, PATIENT_STATE
from ardswatch.streams.mllp.client import MllpClient
from support.kafka import delete_records, eventually, read_topic
from support.pipeline import (
    by_patient,
    hl7_time,
    in_time_order,
    key_of,
    message,
    observations,
    published,
    scored,
    send_events,
)
from support.service import metric

PIPELINE = ("decoder", "agents")
VITALS, VENTILATOR, LABS, _, _ = INBOUND


async def stored_patients(cluster, engine=None):
    rows = {record.key: record.value for record in await read_topic(cluster, PATIENT_STATE)}
    ward = (engine or Engine()).new_ward()
    ward.restore({key.decode(): value for key, value in rows.items() if value and key.isascii()})
    return ward.patients


async def test_stays_through_mllp_give_what_score_gives_across_a_restart(serve, cluster, real_stays):
    events = in_time_order(real_stays)
    for part in (events[: len(events) // 2], events[len(events) // 2 :]):
        async with serve("mllp", *PIPELINE) as process:
            host, port = process.context.addresses["mllp"].split(":")
            async with MllpClient(host, int(port)) as client:
                for event in part:
                    assert (await client.send(encode(event))).accepted
            await process.drained()
    (risks, alerts), expected = await published(cluster), scored(real_stays)
    assert len(alerts) > 5
    # A clean stop repeats nothing.
    assert [by_patient(risks), by_patient(alerts)] == [by_patient(records) for records in expected]


async def test_sending_everything_twice_changes_nothing(serve, cluster, real_stays):
    async with serve(*PIPELINE) as process:
        await send_events(process.context.producer, [event for event in in_time_order(real_stays) for _ in range(2)])
        await process.drained()
    assert [*map(by_patient, await published(cluster))] == [*map(by_patient, scored(real_stays))]


async def test_a_plain_producer_without_keys_and_with_one_topic_behind_ends_in_the_same_state(
    serve, cluster, real_stays
):
    from kafka import KafkaProducer

    topic_of = {Cadence.SIGNAL: VITALS, Cadence.SETTING: VENTILATOR, Cadence.RESULT: LABS}
    rows = defaultdict(list)
    for event in in_time_order(real_stays):
        for time_ms, number, value, _, _ in event.readings:
            row = {"patient": event.patient, "time": to_datetime(time_ms).isoformat(), "value": value}
            rows[topic_of.get(VARIABLES[number].cadence, ADT)].append(row | {"variable": VARIABLES[number].name})

    def publish(*topics):
        producer = KafkaProducer(bootstrap_servers=cluster.servers)
        for topic in topics:
            for row in rows[topic]:
                producer.send(cluster.name(topic), json.dumps(row).encode())
        producer.close()

    async with serve(*PIPELINE, feeds={"stored": {"mode": "replay"}}) as process:
        for topics in ((ADT, VITALS, LABS), (VENTILATOR,)):  # every gas overtakes its FiO2, by up to two days
            await asyncio.to_thread(publish, *topics)
            await process.drained()

    ward = Engine().new_ward()
    for position, event in enumerate(in_time_order(real_stays)):
        ward.apply(event, position)
    stored = await stored_patients(cluster)
    assert stored.keys() == ward.patients.keys()
    for stay in real_stays:
        # Of two results for one moment the later wins, and without keys there is no later.
        moments = Counter(reading[:2] for event in stay for reading in event.readings)
        windows = [patients[key_of(stay[0]).decode()].window for patients in (stored, ward.patients)]
        ours, theirs = ([each for each in window.readings() if moments[each[:2]] < 2] for window in windows)
        assert ours == theirs
    onsets = [
        {patient: risks[-1]["onset"] for patient, risks in by_patient(outcome[0]).items()}
        for outcome in (await published(cluster), scored(real_stays))
    ]
    assert onsets[0] == onsets[1] and any(onsets[0].values())


async def test_a_live_gas_alerts_with_no_later_message_and_an_action_reaches_the_case(serve, cluster):
    async with serve(*PIPELINE) as process:
        context, url = process.context, process.context.addresses["http"]
        await context.accept(observations("7", fio2=60, peep=8, ago_s=60), key=b"7")
        await context.accept(observations("7", pao2=70), key=b"7")
        alert = json.loads((await eventually(lambda: read_topic(cluster, ALERTS)))[0].value)
        assert (alert["patient"], alert["kind"], alert["replay"]) == ("7", "oxygenation", False)

        await context.publish_action(Action("1", "7", "H", "acknowledge", "nurse", 1, alert["episode"]))
        await process.drained()
        assert (await published(cluster))[0][-1]["acknowledged"]

        assert await metric(url, "ardswatch_messages_total", feed="default") == 2
        assert await metric(url, "ardswatch_alerts_total", kind="oxygenation", phase="start") == 1
        assert await metric(url, "ardswatch_latency_seconds_count", output="alert") == 1
        assert await metric(url, "ardswatch_patients") == 1
        assert await metric(url, "ardswatch_backlog_assessments_total") == 0
        await context.accept(observations("8", pao2=70, ago_s=7 * 3600), key=b"8")  # a clock in the wrong zone
        await process.drained()
        assert await metric(url, "ardswatch_backlog_assessments_total") == 1
        assert await metric(url, "ardswatch_model_info", version=Engine().bundle.version) == 1


async def test_a_silent_patient_goes_stale_and_then_leaves_no_state(serve, cluster):
    engine = Engine(Rules(stale_after_ms=500, expire_after_ms=3500))
    async with serve(*PIPELINE, engine=engine) as process:
        await process.context.accept(observations("7", heart_rate=80, spo2=95), key=b"7")

        async def expired():
            statuses = [risk["status"] for risk in (await published(cluster))[0]]
            return "expired" in statuses and statuses

        assert (await eventually(expired))[-2:] == ["stale", "expired"]
        await process.drained()
    assert await stored_patients(cluster) == {}


async def test_no_tick_runs_ahead_of_a_backlog(serve, cluster):
    async with Producer(cluster) as producer:
        for _ in range(3):  # more than the decoder takes at once
            await asyncio.gather(
                *(producer.send(MESSAGES, observations("7", heart_rate=80), key=b"7") for _ in range(2500))
            )
    async with serve(*PIPELINE) as process:
        await process.drained()

    number = cluster.partition_of(EVENTS, patient_key("7", "H").encode())
    log = [unpack_events(record.value) for record in await read_topic(cluster, EVENTS) if record.partition == number]
    ticked_ms = 0
    for pack in log:
        assert all(event.received_ms >= ticked_ms for run in pack.runs for event in run.events)
        ticked_ms = max(ticked_ms, pack.tick.wall_ms if pack.tick else 0)
    assert sum(len(run.events) for pack in log for run in pack.runs) == 7500


async def test_a_backlog_is_read_in_the_order_of_its_arrival_across_topics(serve, cluster):
    async with Producer(cluster) as producer:
        for turn in range(4):
            busy = observations(f"busy{turn}", "NTE|1||" + "x" * 1000, heart_rate=80)  # more than one fetch holds
            await asyncio.gather(*(producer.send(VITALS, busy, partition=0) for _ in range(1500)))
            await asyncio.sleep(0.002)  # Kafka's timestamps are in milliseconds
            await producer.send(LABS, observations(f"quiet{turn}", pao2=90))
            await asyncio.sleep(0.002)
    async with serve(*PIPELINE) as process:
        await process.drained()
    for number in range(2):
        packs = [unpack_events(each.value) for each in await read_topic(cluster, EVENTS) if each.partition == number]
        arrivals = [event.received_ms for pack in packs for run in pack.runs for event in run.events]
        assert arrivals == sorted(arrivals) != []


async def test_a_merge_joins_windows_across_partitions_and_can_be_repeated(serve, cluster):
    prior, survivor = (
        {cluster.partition_of(EVENTS, patient_key(str(n), "H").encode()): str(n) for n in range(20)}
    ).values()
    merge = message("ADT^A40", f"EVN|A40|{hl7_time()}", f"PID|1||{survivor}^^^H^MR", f"MRG|{prior}^^^H^MR")
    back = message("ADT^A40", f"EVN|A40|{hl7_time()}", f"PID|1||{prior}^^^H^MR", f"MRG|{survivor}^^^H^MR")
    async with serve(*PIPELINE) as process:
        first = [observations(prior, fio2=60, ago_s=120), observations(survivor, peep=8, ago_s=100), merge, merge]
        for raws in (first, [observations(prior, pao2=70), back]):  # a laboratory still uses the old identifier
            for raw in raws:
                await process.context.accept(raw, key=b"")
            await process.drained()
    risks, alerts = await published(cluster)
    assert by_patient(risks)[prior][-1]["status"] == "merged"
    assert [(alert["patient"], alert["kind"], alert["phase"]) for alert in alerts] == [
        (survivor, "oxygenation", "start")
    ]


async def test_a_beds_values_go_to_whoever_lay_there_even_in_a_backlog(serve, cluster):
    feeds = {"monitors": {"application": "MONITOR", "bed_lookup": True}}
    bed = "PV1|1|I|ICU^^4"

    def admission(patient, ago_s):
        segments = f"EVN|A01|{hl7_time(ago_s)}", f"PID|1||{patient}^^^H^MR", bed
        return message("ADT^A01", *segments, ago_s=ago_s, application="ADT")

    async with Producer(cluster) as producer:
        await producer.send(MESSAGES, admission("first", 900), partition=0)
        await producer.send(MESSAGES, observations("", bed, heart_rate=61, ago_s=800), partition=0)
        filler = (producer.send(MESSAGES, observations("other", heart_rate=80), partition=1) for _ in range(5000))
        await asyncio.gather(*filler)
        await producer.send(MESSAGES, admission("second", 600), partition=1)
        await producer.send(MESSAGES, observations("", bed, heart_rate=62, ago_s=500), partition=0)
        async with serve(*PIPELINE, feeds=feeds) as process:
            await process.drained()
        # The map outlives the messages that it was made from.
        await delete_records(cluster, MESSAGES)
        async with serve(*PIPELINE, feeds=feeds) as process:
            await producer.send(MESSAGES, observations("", bed, heart_rate=63), partition=0)
            await process.drained()

    patients = await stored_patients(cluster)
    rates = {
        name: [each[2] for each in patients[patient_key(name, "H")].window.readings()] for name in ("first", "second")
    }
    assert rates == {"first": [61], "second": [62, 63]}
    assert await read_topic(cluster, DEAD_LETTERS) == []


async def test_agents_whose_write_never_returns_start_afresh_and_lose_nothing(serve, cluster, monkeypatch):
    write, hung = Producer._write, asyncio.Event()

    async def hang_once(producer, lane, sent):
        if lane.topic == cluster.name(ALERTS) and not hung.is_set():
            hung.set()
            monkeypatch.setattr(app, "_START_AFRESH_AFTER_S", 0)
            try:
                await asyncio.Future()
            finally:
                monkeypatch.undo()
        return await write(producer, lane, sent)

    monkeypatch.setattr(Producer, "_write", hang_once)
    async with serve(*PIPELINE) as process:
        await process.context.accept(observations("7", fio2=60, peep=8, pao2=70), key=b"7")
        await process.drained()
        assert await metric(process.context.addresses["http"], "ardswatch_service_restarts_total") == 1
    assert [alert["kind"] for alert in (await published(cluster))[1]] == ["oxygenation"]
