"""Feed the pipeline, and compare what it publishes with what the engine gives with no broker."""

import asyncio
import json
import time
from operator import attrgetter

import msgspec
import pytest

from support.kafka import read_topic


@pytest.fixture(scope="session")
def real_stays(shared):
    return load_stays(shared, 12)


def load_stays(shared, count):
    from ardswatch.streams.tables import read_stays

    return list(read_stays(shared / "data/icu/challenge2012_b.parquet")[:count])


def in_time_order(stays):
    return sorted((event for stay in stays for event in stay), key=attrgetter("known_ms"))


def key_of(event):
    from ardswatch.processors.events import patient_key

    return patient_key(event.patient, event.authority).encode()


async def send_events(producer, events):
    """Write events as the HL7 messages that a gateway would have taken."""
    from ardswatch.streams.formats.hl7.writer import encode
    from ardswatch.streams.kafka.topics import MESSAGES

    await asyncio.gather(*(producer.send(MESSAGES, encode(event), key=key_of(event)) for event in events))


def scored(stays):
    """The risks and alerts of an undisturbed run, as subscribers would parse them."""
    from ardswatch.models.engine import Engine

    _, risks, alerts = Engine().score(stays)
    return [json.loads(msgspec.json.encode(records)) for records in (risks, alerts)]


async def published(cluster):
    """The risks and alerts in Kafka, repeats included."""
    from ardswatch.streams.kafka.topics import ALERTS, RISK

    return [[json.loads(record.value) for record in await read_topic(cluster, topic)] for topic in (RISK, ALERTS)]


def by_patient(records):
    patients = {}
    for record in records:
        patients.setdefault(record["patient"], []).append(record)
    return patients


def assert_same_outcome(actual, expected):
    """Apart from repeats, each patient has the same risks and alerts in the same order, and ends on the same ones."""
    for ours, theirs in zip(map(by_patient, actual), map(by_patient, expected), strict=True):
        assert ours.keys() == theirs.keys()
        for patient, records in theirs.items():
            assert _without_repeats(ours[patient]) == _without_repeats(records), patient
            assert ours[patient][-1] == records[-1], patient


def _without_repeats(records):
    return list(dict.fromkeys(json.dumps(record) for record in records))


def hl7_time(ago_s=0):
    return time.strftime("%Y%m%d%H%M%S+0000", time.gmtime(time.time() - ago_s))


def message(kind, *segments, ago_s=0, application="MONITOR"):
    header = f"MSH|^~\\&|{application}|WARD|||{hl7_time(ago_s)}||{kind}|{time.time_ns()}|P|2.6"
    return "\r".join([header, *segments, ""]).encode()


_CODES = {
    "heart_rate": ("8867-4^HR^LN", "/min"),
    "spo2": ("59408-5^SpO2^LN", "%"),
    "fio2": ("3150-0^FiO2^LN", "%"),
    "peep": ("20077-4^PEEP^LN", "cm[H2O]"),
    "pao2": ("2703-7^PaO2^LN", "mm[Hg]"),
}


def observations(patient, *more, ago_s=0, application="MONITOR", **values):
    """A live ORU^R01. `more` are segments that follow the PID, such as a PV1."""
    results = [
        f"OBX|{number}|NM|{_CODES[name][0]}||{value}|{_CODES[name][1]}|||||F|||{hl7_time(ago_s)}"
        for number, (name, value) in enumerate(values.items(), 1)
    ]
    identity = [f"PID|1||{patient}^^^H^MR"] if patient else []
    return message("ORU^R01", *identity, *more, "OBR|1", *results, ago_s=ago_s, application=application)
