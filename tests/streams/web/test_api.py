import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import datetime

import msgspec
import pytest
from click.testing import CliRunner
from fhir.resources.R4B.riskassessment import RiskAssessment
from jsonschema import Draft202012Validator

from ardswatch.cli.main import build
from ardswatch.models.engine import Engine
from ardswatch.processors.errors import InputError
from ardswatch.processors.times import HOUR_MS, to_datetime
from ardswatch.streams.demo_stays import DEMO_STAYS
from ardswatch.streams.kafka.cluster import KafkaUnavailableError
from ardswatch.streams.kafka.topics import ALERTS, RISK
from ardswatch.streams.tables import read_stays
from ardswatch.streams.web import audit, follower, pulse, tokens
from ardswatch.streams.web.schemas import schemas
from support.kafka import delete_records, eventually, fresh_cluster
from support.pipeline import observations
from support.records import ago, api_of, listed, make_alert, make_risk, publish


async def fetch(api, route, patient=None, **query):
    """An answer that fits the OpenAPI document."""
    document = (await api.get(api.base_url.join("/openapi.json"))).json()
    answer = await api.get(route.format(patient=patient), params=query)
    content = document["paths"][f"/api/v1/{route}"]["get"]["responses"][str(answer.status_code)]["content"]
    schema = content[answer.headers["content-type"]]["schema"] | {"components": document["components"]}
    Draft202012Validator(schema).validate(answer.json())
    return answer.json()


async def run_command(cluster, *arguments):
    place = [f"--kafka={cluster.servers}", f"--topic-prefix={cluster.prefix}"]
    done = await asyncio.to_thread(CliRunner().invoke, build(), [*arguments, *place], catch_exceptions=False)
    return done.stdout.splitlines()


@pytest.fixture(autouse=True)
def logging_stays_as_it_is(monkeypatch):
    monkeypatch.setattr("ardswatch.streams.service.logs.configure", lambda level: None)


async def test_a_real_stay_is_served_whole_after_a_start_from_nothing(serve, cluster, monkeypatch):
    monkeypatch.setattr(follower, "GAP_STEP_RECORDS", 40)
    engine = Engine()
    runs = (engine.score([stay[:-1]]) for stay in read_stays(DEMO_STAYS) if 100 < len(stay) < 250)
    assessments, risks, alerts = next(
        (assessments, risks, alerts)
        for assessments, risks, alerts in runs
        if risks[-1].onset and risks[-1].status == "ok" and (risks[-1].time - risks[0].time).days < 4
    )
    await publish(cluster, *assessments, *risks, *alerts, *assessments[-3:], *risks[-3:], *alerts[-1:])
    name = risks[0].patient
    async with serve("board") as process, api_of(process) as api:
        (row,) = await listed(api, len)
        assert row["latest"] == json.loads(msgspec.json.encode(risks[-1]))
        assert (await fetch(api, "patients"))["patients"] == [row]
        assert (await fetch(api, "patients/{patient}", name))["patient"] == row

        past = await fetch(api, "patients/{patient}/risks", row["id"])
        assert {datetime.fromisoformat(each["time"]): each["fused_risk"] for each in past} == {
            risk.time: risk.fused_risk for risk in risks
        }
        series = await fetch(api, "patients/{patient}/measurements", name, authority="")
        ratios = {
            to_datetime(each.verdict.time_ms): round(each.verdict.value, 2) for each in assessments if each.verdict
        }
        assert (
            dict(zip(map(datetime.fromisoformat, series["pf"]["times"]), series["pf"]["values"], strict=True)) == ratios
        )
        assert all(series[each]["values"] for each in ("sf", "fio2", "peep", "spo2", "heart_rate"))

        first = await fetch(api, "alerts", limit=1)
        rest = await fetch(api, "patients/{patient}/alerts", name, before=first["next"])
        assert [each["id"] for each in first["alerts"] + rest["alerts"]] == [alert.id for alert in reversed(alerts)]
        assert rest["next"] is None

        resource = RiskAssessment.model_validate(await fetch(api, "patients/{patient}/risk-assessment", name))
        assert resource.subject.identifier.value == name and resource.occurrenceDateTime == risks[-1].time
        assert float(resource.prediction[0].probabilityDecimal) == round(risks[-1].fused_risk, 4)


async def test_patients_are_found_and_filtered(serve, cluster):
    odd = [make_risk("a/b ?#", authority="urn:oid:1.2", unit=None), make_risk("7", None, status="stale", unit="SICU")]
    await publish(cluster, *odd, make_risk("7", authority="B"), make_risk("8", status="discharged"), make_alert("7"))
    async with serve("board") as process, api_of(process) as api:
        await process.context.producer.send(RISK, b"not a risk")
        rows = await listed(api, lambda rows: len(rows) == 3)
        assert (await fetch(api, "patients"))["units"] == {"": 0, "MICU": 0, "SICU": 1}
        for query, names in (({"unit": "sicu"}, ["7"]), ({"unit": ""}, ["a/b ?#"]), ({"need": "left"}, ["8"])):
            assert [row["latest"]["patient"] for row in await listed(api, len, **query)] == names
        assert await listed(api, len, search="A/B") == await listed(api, len, unit="")
        assert await listed(api, len, offset=1, limit=1) == rows[1:2]
        for path, status in (("7", 409), ("7?authority=B", 200), ("9", 404), ("8/films/ab", 404), ("8/risks", 200)):
            assert (await api.get(f"patients/{path}")).status_code == status
        for row in rows:
            resource = RiskAssessment.model_validate((await api.get(f"patients/{row['id']}/risk-assessment")).json())
            assert bool(resource.prediction) == (row["status"] == "ok")


async def test_the_copy_on_disk_is_used_only_while_it_matches_kafka(serve, cluster, broker, tmp_path):
    async def shown(**settings):
        async with serve("board", **settings) as process, api_of(process) as api:
            return {row["latest"]["patient"]: row["need"] for row in await listed(api, len)}

    copy = tmp_path / "data" / "board" / "copy.sqlite"
    await publish(cluster, make_risk("a"), make_alert("a"), make_risk("b"), make_alert("b"))
    assert await shown() == {"a": "alert", "b": "alert"}
    await delete_records(cluster, ALERTS)  # an episode may outlast the retention of its start
    await publish(cluster, make_alert("b", "end", 2), *(make_risk(name) for name in "bcd"))
    assert await shown() == {"a": "alert", "b": "quiet", "c": "quiet", "d": "quiet"}
    with closing(sqlite3.connect(copy)) as database:
        assert database.execute("SELECT count(*) FROM charts").fetchone() == (4,)

    copy.write_bytes(b"damaged" * 1000)
    assert len(await shown()) == 4
    other = fresh_cluster(broker.address)
    await publish(other, make_risk("z"))
    assert await shown(topic_prefix=other.prefix) == {"z": "quiet"}


async def test_the_board_says_when_nothing_is_being_scored(serve, monkeypatch):
    monkeypatch.setattr(pulse, "EVERY_S", 0.1)
    monkeypatch.setattr(pulse, "PATIENCE_S", 0.5)

    async def troubles_are(*wanted):
        return (await api.get("patients")).json()["troubles"] == list(wanted)

    async with serve("board") as process, api_of(process) as api:
        await eventually(troubles_are)
        await process.context.accept(observations("7", spo2=95, heart_rate=80), key=b"1:H:7")
        await eventually(lambda: troubles_are("scoring_behind"))
        async with serve("decoder", "agents"):
            await listed(api, len)
            await eventually(troubles_are)

        async def no_answer(*_):
            raise TimeoutError

        monkeypatch.setattr(pulse.Pulse, "_take", no_answer)
        monkeypatch.setattr(pulse, "TIMEOUT_S", 0.1)
        await eventually(lambda: troubles_are("kafka_unreachable"))


async def test_actions_are_checked_audited_and_exported(serve, cluster, tmp_path, monkeypatch):
    file = tmp_path / "tokens"
    ada, wall = (
        {"Authorization": f"Bearer {tokens.issue(file, name, read_only=name == 'wall')}"} for name in ("ada", "wall")
    )
    async with serve("board", "decoder", "agents", http_tokens=file) as process, api_of(process, headers=ada) as api:
        for name, pao2 in (("7", 90), ("8", 140)):
            message = observations(name, ago_s=600, spo2=92, heart_rate=90, fio2=60, peep=8, pao2=pao2)
            await process.context.accept(message, key=f"1:H:{name}".encode())
        seven, _ = await listed(api, lambda rows: [row["need"] for row in rows] == ["alert", "alert"])

        async def act(name, headers=None, **wish):
            return (await api.post(f"patients/{name}/actions", json=wish, headers=headers)).status_code

        assert (await api.get("patients/7", headers=wall)).json()["may_act"] is False
        assert await act(7, wall, kind="not_ards") == 403
        assert await act(7, {"Authorization": ""}, kind="not_ards") == 401
        assert await act(7, {"Content-Type": "text/plain"}, kind="not_ards") == 415
        assert await act(7, kind="acknowledge", alert="an-earlier-one") == 409
        assert await act(7, kind="acknowledge", alert="x" * 5000) == 413
        for wish in ({"kind": "snooze"}, {"kind": "snooze", "minutes": 721}, {"kind": "cured"}, {"user": "eve"}):
            assert await act(7, **wish) == 422

        assert await act(7, kind="snooze", minutes=60) == await act(8, kind="cardiac_cause") == 202
        rows = await listed(api, lambda rows: [row["need"] for row in rows] == ["handled", "handled"])
        lasts_ms = [(datetime.fromisoformat(row["review"]["until"]) - datetime.now().astimezone()) for row in rows]
        assert [round(each.total_seconds() * 1000 / HOUR_MS) for each in lasts_ms] == [1, 24]
        assert (rows[1]["review"]["user"], rows[1]["latest"]["criteria"]["origin"]) == ("ada", "not_met")
        assert await act(7, kind="ards") == 202

        async def away(action):
            raise KafkaUnavailableError

        monkeypatch.setattr(process.context.app.state.board, "publish_action", away)
        assert await act(8, kind="ards") == 503

    onset = datetime.fromisoformat(seven["latest"]["onset"]).isoformat()
    assert await run_command(cluster, "labels") == ["patient,authority,ards,onset", f"7,H,1,{onset}", "8,H,0,"]
    trail = [json.loads(line) for line in await run_command(cluster, "audit", "--patient=7")]
    assert [(each["user"], each["resource"] or each["action"]["kind"]) for each in trail] == [
        ("ada", "patients"),  # once, however often it was asked for
        ("wall", "patient"),
        ("ada", "snooze"),
        ("ada", "ards"),
    ]
    for record in trail:
        Draft202012Validator(schemas()["audit"]).validate(record)


async def test_old_history_is_deleted_and_unaudited_reads_are_refused(serve, cluster, monkeypatch):
    monkeypatch.setattr(follower, "PRUNE_EVERY_S", 0.05)
    await publish(cluster, *(make_risk("7", time=ago(hours=hours)) for hours in (200, 97, 95, 0)))
    async with serve("board") as process, api_of(process) as api:
        await listed(api, len)
        assert len((await api.get("patients/7/risks")).json()) == 2
        store = process.context.app.state.board.store
        await eventually(lambda: store.select("SELECT * FROM risks", (), lambda rows: len(rows) == 2))
        monkeypatch.setattr(audit, "MOST_UNWRITTEN", 0)
        assert (await api.get("patients/7/measurements")).status_code == 503


async def test_the_service_refuses_to_start_open_to_others(serve, monkeypatch):
    monkeypatch.setattr("ardswatch.streams.web.guard.is_loopback", lambda host: False)  # the port stays on loopback
    with pytest.raises(InputError, match="needs authentication"):
        async with serve("board"):
            pass
