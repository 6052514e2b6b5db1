"""`ardswatch serve` as a user runs it: one process with its embedded broker."""

import asyncio
import json
import signal
from contextlib import suppress

import httpx
import psutil
import pydicom
from pynetdicom import AE

from ardswatch.processors.events import Event
from ardswatch.streams.agents.drain import drained
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import ALERTS, DEAD_LETTERS, EVENTS, INBOUND, MESSAGES
from ardswatch.streams.mllp.client import MllpClient
from ardswatch.streams.roles import declared
from support.kafka import eventually, read_topic
from support.pipeline import hl7_time, message, observations
from support.service import get

PATIENT, NAME, STREET = "ZQX4417", "Zqxwarbler", "Zqxbrook Lane"
PID = f"PID|1||{PATIENT}^^^H^MR||{NAME}^Ann||19500101|F|||{STREET}"


async def send(served, *messages):
    host, port = served.addresses["mllp"].split(":")
    async with MllpClient(host, int(port)) as client:
        return [await client.send(raw) for raw in messages]


async def cluster_of(served):
    cluster = Cluster(served.addresses["kafka"])
    await asyncio.to_thread(cluster.find_topics, declared("TOPICS"))
    return cluster


def identified(raw):
    return raw.replace(f"PID|1||{PATIENT}^^^H^MR".encode(), PID.encode())


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def store_film(address, path):
    film = pydicom.dcmread(path)
    film.PatientID, film.IssuerOfPatientID, film.PatientName, film.PatientAddress = PATIENT, "H", NAME, STREET
    sender = AE()
    sender.add_requested_context(film.SOPClassUID, film.file_meta.TransferSyntaxUID)
    host, port = address.split(":")
    association = sender.associate(host, int(port), ae_title="ARDSWATCH")
    try:
        return association.send_c_store(film).Status
    finally:
        association.release()


async def plant_markers(served, shared):
    """Identifiers by every way in, in good messages and in ones that fail at each stage."""
    await send(
        served,
        message("ADT^A01", f"EVN|A01|{hl7_time(600)}", PID, "PV1|1|I|ICU^^4"),
        message("ORU^R01", PID, "OBR|1", f"OBX|1|NM|{PATIENT}^{NAME}^L||{NAME}|{STREET}|||||F|||{NAME}"),
        message("ORU^R01", PID).replace(b"|P|2.6", f"|P|2.6||||||{NAME}".encode()),
        f"{PID}\r".encode(),
    )
    resource = {"resourceType": "Patient", "identifier": [{"value": PATIENT}], "name": [{"family": NAME}]}
    async with httpx.AsyncClient(base_url=served.addresses["http"], trust_env=False, timeout=30) as client:
        for content in (json.dumps(resource), json.dumps(resource)[:-3]):
            await client.post("/fhir/Patient", content=content, headers={"content-type": "application/fhir+json"})
        await client.get(f"/patients/{PATIENT}", params={"name": NAME})
    film = shared / "data/films/dicom/chest_pa_mono2_8bit_jpeg_rsna.dcm"
    assert await asyncio.to_thread(store_film, served.addresses["dicom"], film) == 0
    cluster = await cluster_of(served)
    async with Producer(cluster) as producer:
        for topic in INBOUND:
            await producer.send(topic, json.dumps({"patient": PATIENT, "time": NAME}).encode(), key=PATIENT.encode())
        await producer.send(EVENTS, packs.pack_events([Event(PATIENT, "H", 1, [(1, 9999, 1.0, 1, 0)])]))
        await drained(cluster, producer)


async def test_the_service_survives_kills_leaves_no_process_and_keeps_patients_private(spawn, shared):
    served = await spawn("--log-level=debug").ready()
    await plant_markers(served, shared)

    rival = spawn(f"--data-dir={served.data_dir}")

    # The broker is killed just after an acknowledgement, and the service starts it again.
    (broker,) = [child for child in psutil.Process(served.process.pid).children() if child.name() == "java"]
    (ack,) = await send(served, identified(observations(PATIENT, fio2=60, ago_s=60)))
    broker.kill()
    assert ack.accepted

    async def accepts():
        return (await send(served, identified(observations(PATIENT, peep=8, ago_s=30))))[0].accepted

    await eventually(accepts, 120)
    metrics = (await get(served.addresses["http"], "/metrics")).text
    assert await asyncio.to_thread(rival.process.wait, 60) == 1
    assert "another ardswatch is running" in rival.log.read_text()

    # The service itself is killed, and carries on from its folder: the gas meets the settings from before both kills.
    children = psutil.Process(served.process.pid).children(recursive=True)
    served.kill()
    await eventually(lambda: all(map(is_gone, children)))
    served.start()
    await served.ready()
    await send(served, identified(observations(PATIENT, pao2=70)))
    cluster = await cluster_of(served)
    alert = json.loads((await eventually(lambda: read_topic(cluster, ALERTS)))[0].value)
    assert (alert["patient"], alert["bed"]) == (PATIENT, "4")

    named = set()
    for topic in declared("TOPICS"):
        for record in await read_topic(cluster, topic):
            if any(text.encode() in repr(record).encode() for text in (NAME, STREET)):
                named.add(topic)
    assert {MESSAGES, DEAD_LETTERS} <= named <= {MESSAGES, DEAD_LETTERS, *INBOUND}

    metrics += (await get(served.addresses["http"], "/metrics")).text
    children = psutil.Process(served.process.pid).children(recursive=True)
    served.process.send_signal(signal.SIGINT)
    assert await asyncio.to_thread(served.process.wait, 60) == 0
    assert all(map(is_gone, children))

    lines = [json.loads(line) for line in served.log.read_text().splitlines()]
    assert any("traceback" in line for line in lines) and any(line["logger"].startswith("faust") for line in lines)
    for text in (metrics, served.log.read_text(), *(log.read_text() for log in served.data_dir.glob("kafka/*.log"))):
        assert "zqx" not in text.lower()
    assert [path for path in (served.data_dir, *served.data_dir.rglob("*")) if path.stat().st_mode & 0o077] == []
