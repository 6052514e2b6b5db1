"""Risks and alerts as the workers would publish them, for tests of what reads them."""

import asyncio
from datetime import UTC, datetime, timedelta

import msgspec

from support.kafka import eventually


def ago(**length):
    return (datetime.now(UTC) - timedelta(**length)).replace(microsecond=0)


def make_risk(patient, risk=0.02, **changes):
    from ardswatch.processors.records import Criteria, InputAges, Risk

    fields = {"patient": patient, "authority": "H", "unit": "MICU", "bed": patient, "time": ago(), "status": "ok"}
    fields |= {"risk": risk, "risk_sf": None, "fused_risk": risk, "severity": None, "onset": None, "replay": False}
    fields |= {"criteria": Criteria("met", "unknown", "unknown", "unknown"), "input_ages": InputAges(0, 0, None, None)}
    return Risk(**fields | {"model": "test"} | changes)


def make_alert(patient, phase="start", step=1, kind="oxygenation", **changes):
    from ardswatch.processors.episodes import episode_id, priority_of
    from ardswatch.processors.records import Alert, Evidence

    episode, severity = episode_id(patient, kind, 0), changes.get("severity")
    fields = {"id": f"{episode}-{step}-{phase}", "episode": episode, "patient": patient, "authority": "H"}
    fields |= {"unit": "MICU", "bed": patient, "time": ago(), "onset": None, "replay": False, "silenced": False}
    fields |= {"kind": kind, "phase": phase, "priority": priority_of(kind, severity), "severity": severity}
    return Alert(**fields | {"summary": "Hypoxaemia: P/F 150.", "evidence": Evidence()} | changes)


async def publish(cluster, *records):
    """Write risks, alerts and assessments to their topics, in order."""
    from ardswatch.processors.events import patient_key
    from ardswatch.processors.records import Alert, Risk
    from ardswatch.streams.kafka import packs
    from ardswatch.streams.kafka.producer import Producer
    from ardswatch.streams.kafka.topics import ALERTS, ASSESSMENTS, RISK

    async with Producer(cluster) as producer:
        written = []
        for record in records:
            topic = {Risk: RISK, Alert: ALERTS}.get(type(record), ASSESSMENTS)
            value = packs.pack([record]) if topic is ASSESSMENTS else msgspec.json.encode(record)
            written.append(producer.send(topic, value, key=patient_key(record.patient, record.authority).encode()))
        await asyncio.gather(*written)


def api_of(process, **options):
    """A client of a running process's API."""
    import httpx

    url = f"{process.context.addresses['http']}/api/v1/"
    return httpx.AsyncClient(base_url=url, trust_env=False, verify=False, timeout=30, **options)


async def listed(api, check, **query):
    """The board's patients, once it has finished loading and `check` is true of them."""

    async def ask():
        answer = (await api.get("patients", params=query)).json()
        return "loading" not in answer["troubles"] and check(answer["patients"]) and answer

    return (await eventually(ask))["patients"]
