import asyncio
import json
import os
import ssl
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import hl7
import pytest
import trustme

from ardswatch.processors.errors import InputError
from ardswatch.processors.records import Evidence, Value
from ardswatch.streams.delivery import alarm, courier, outbox, paging, webhook
from ardswatch.streams.formats.hl7.ack import header_fields, make_ack
from ardswatch.streams.kafka.topics import ALERTS
from ardswatch.streams.mllp.framing import frame
from ardswatch.streams.service.settings import make_settings
from support.kafka import eventually
from support.pipeline import observations, published
from support.records import ago, make_alert, publish
from support.service import get, metric

SECRET = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"


class Hook:
    """A webhook's receiver. `answer(alert)` gives the status, or None to stay silent."""

    def __init__(self):
        self.answer, self.taken, self.tries = lambda alert: 204, [], []

    async def start(self, tls=None):
        self.server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls)
        url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server.sockets[0].getsockname()[1]}/alerts"
        self.settings = {"webhook_url": url, "webhook_secret": SECRET}
        return self

    async def _serve(self, reader, writer):
        lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines[1:])}
        body = await reader.readexactly(int(headers["content-length"]))
        self.tries.append((headers, body))
        if (status := self.answer(alert := json.loads(body))) is None:
            await reader.read()
        else:
            self.taken += [alert] if status < 300 else []
            writer.write(b"HTTP/1.1 %d X\r\nLocation: /moved\r\nConnection: close\r\n\r\n" % status)
        writer.close()

    def steps(self, patient):
        return [f"{alert['kind']} {alert['phase']}" for alert in self.taken if alert["patient"] == patient]


@pytest.fixture
async def hook():
    started = await Hook().start()
    yield started
    started.server.close()


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(outbox, "FIRST_PAUSE_S", 0.01)
    monkeypatch.setattr(courier, "SENDERS_CATCH_UP_S", 0.1)


async def measured(process, name, receiver="webhook", **labels):
    return await metric(process.context.addresses["http"], f"ardswatch_delivery_{name}", receiver=receiver, **labels)


async def until_backlog(process, count, receiver="webhook"):
    async def is_reached():
        return await measured(process, "backlog_alerts", receiver) == count

    await eventually(is_reached)


def test_the_signature_is_that_of_the_standards_example():
    made = webhook.signature(
        webhook.signing_key(SECRET), "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}'
    )
    assert made == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


async def test_alerts_arrive_signed_and_in_order_whatever_else_fails(serve, cluster, hook, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT_S", 1)
    failures = {"a": [503, 307, None, 500], "b": [401] * 10_000}
    hook.answer = lambda alert: failures[alert["patient"]].pop() if failures.get(alert["patient"]) else 200
    life = [("start", 1), ("escalate", 2), ("end", 3), ("start", 1), ("withdraw", 4)]
    await publish(cluster, *(make_alert(name, *step) for step in life for name in "bac"))
    await publish(cluster, make_alert("d", replay=True), make_alert("d", "end", 2), make_alert("e", silenced=True))
    whole = [f"oxygenation {phase}" for phase in ("start", "escalate", "end", "withdraw")]

    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as dead:
        alarm_url = f"mllp://127.0.0.1:{dead.sockets[0].getsockname()[1]}"
        async with serve("webhook", "alarm", **hook.settings, alarm_url=alarm_url) as process:
            await eventually(lambda: hook.steps("a") == hook.steps("c") == whole)
            await until_backlog(process, 5)
            assert await measured(process, "backlog_seconds") > 1
            assert await measured(process, "tries_total", "alarm", outcome="failed") > 0
            health = await get(process.context.addresses["http"], "/readyz")
            assert health.status_code == 200 and "not delivering" in health.json()["services"]["alarm"]

    failures.clear()
    async with serve("webhook", **hook.settings) as process:  # b's alerts were not lost, and no one's are repeated
        await eventually(lambda: hook.steps("b") == whole)
        await until_backlog(process, 0)
    assert len(hook.taken) == 12
    for headers, body in hook.tries:
        sent_s = int(headers["webhook-timestamp"])
        assert headers["webhook-id"] == json.loads(body)["id"] and abs(time.time() - sent_s) < 300
        key = webhook.signing_key(SECRET)
        assert headers["webhook-signature"] == webhook.signature(key, headers["webhook-id"], sent_s, body)


async def test_after_the_receivers_outage_only_what_is_still_there_pages(serve, cluster, hook, monkeypatch):
    async def nothing_to_drain(*_):
        pass

    monkeypatch.setattr(courier, "drained", nothing_to_drain)
    async with serve("webhook", **hook.settings):
        await publish(cluster, make_alert("paged"))
        await eventually(lambda: hook.taken)
        hook.answer = lambda alert: 503
        await publish(cluster, make_alert("tried"))
        await eventually(lambda: len(hook.tries) > 1)

    monkeypatch.setattr(paging, "LATE_AFTER_MS", -1)
    await publish(cluster, *(make_alert(name) for name in ("over", "present", "worse")))
    ends = [make_alert(name, "end", 2, replay=True) for name in ("paged", "tried", "over")]
    await publish(cluster, *ends, make_alert("worse", "escalate", 2))
    hook.answer = lambda alert: 200
    async with serve("webhook", **hook.settings) as process:
        await eventually(lambda: len(hook.taken) >= 5)
        await until_backlog(process, 0)
    assert sorted((alert["patient"], alert["phase"]) for alert in hook.taken[1:]) == [
        ("paged", "end"),
        ("present", "start"),
        ("tried", "end"),  # a try that seemed to fail may have paged
        ("worse", "escalate"),
    ]


async def test_after_the_workers_outage_too(serve, cluster, hook):
    async def arrives(context, patient, hours_ago, pao2):
        message = observations(patient, ago_s=hours_ago * 3600, fio2=60, peep=8, pao2=pao2)
        received_ms = int(ago(hours=hours_ago).timestamp() * 1000)
        await context.accept(message, key=f"1:H:{patient}".encode(), received_ms=received_ms)

    async with serve("webhook", **hook.settings) as process:
        async with serve("decoder", "agents") as workers:
            await arrives(workers.context, "over", 20, 90)
            await arrives(workers.context, "present", 20, 90)
            await arrives(workers.context, "over", 2, 400)
            await arrives(workers.context, "present", 2, 90)
            await eventually(lambda: "oxygenation start" in hook.steps("present"))
            await workers.drained()
            await until_backlog(process, 0)
        assert await measured(process, "skipped_total", cause="overtaken") >= 1
    _, alerts = await published(cluster)
    over = [(each["phase"], each["replay"]) for each in alerts if each["patient"] == "over" and each["onset"]]
    assert over == [("start", False), ("end", False)]
    assert not any("oxygenation" in step for step in hook.steps("over"))


async def test_an_alert_that_is_refused_lets_the_patients_others_pass(serve, cluster, hook, monkeypatch):
    hook.answer = lambda alert: 422 if alert["phase"] == "end" else 200
    warning = [make_alert("7", *step, kind="early_warning") for step in (("start", 1), ("end", 2))]
    await publish(cluster, *warning, make_alert("7", replay=True))
    async with serve("webhook", **hook.settings, deliver_marked=True) as process:
        await eventually(lambda: hook.steps("7") == ["early_warning start", "oxygenation start"])
        assert await measured(process, "tries_total", outcome="refused") >= 5
        monkeypatch.setattr(outbox, "GIVE_UP_AFTER_MS", 0)
        await until_backlog(process, 0)
        assert await measured(process, "skipped_total", cause="abandoned") == 1


async def test_two_processes_share_the_work_over_tls(serve, cluster, tmp_path):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    hook, names = await Hook().start(tls), [f"p{number}" for number in range(8)]
    shares = [[name for name in names if cluster.partition_of(ALERTS, f"1:H:{name}".encode()) == at] for at in (0, 1)]
    async with hook.server, serve("webhook", **hook.settings) as distrustful:
        await publish(cluster, *map(make_alert, names))
        await eventually(lambda: "Cert" in distrustful.health["webhook"].state)
        assert not hook.tries
        async with serve("webhook", **hook.settings, webhook_ca=tmp_path / "ca.pem"):
            await eventually(lambda: sorted(alert["patient"] for alert in hook.taken) in shares)
            await until_backlog(distrustful, len(names) - len(hook.taken))


async def test_hapi_takes_the_alarms(serve, cluster, hapi_receiver):
    text = "a|b^c~d\\e&f\rOBX|9|ST|forged é"
    evidence = Evidence((Value("pf", 88.0, "mmHg", ago()),), (), (text,))
    odd = {"bed": text, "summary": text, "evidence": evidence, "severity": "severe"}
    steps = [
        ("start", 1, True),
        ("escalate", 2, False),
        ("escalate", 3, False),
        ("withdraw", 4, False),
        ("start", 5, False),
    ]
    await publish(cluster, *(make_alert("7^1", phase, step, replay=replay, **odd) for phase, step, replay in steps))
    async with serve(
        "alarm", alarm_url=f"mllp://127.0.0.1:{hapi_receiver.port}", alarm_facility="St Mary & All"
    ) as process:
        messages = [hl7.parse(await hapi_receiver.take()) for _ in range(4)]
        await until_backlog(process, 0, "alarm")
        assert await measured(process, "tries_total", "alarm", outcome="delivered") == 4

    facets = [[str(obx[5]) for obx in message.segments("OBX")[2:]] for message in messages]
    assert [each[:2] for each in facets] == [
        ["start", "active"],
        ["escalate", "active"],
        ["end", "inactive"],
        ["start", "active"],
    ]
    assert facets[0][2:] == ["enabled", "PH", "SP"]
    first, second, _, again = messages
    assert first["OBR.F3.R1.C1"] == second["OBR.F29.R1.C2.S1"] != again["OBR.F3.R1.C1"]
    assert (first["MSH.F9.R1.C2"], first["PID.F3.R1.C1"], first["MSH.F6"]) == ("R40", "7^1", "St Mary & All")
    assert len(first.segments("OBX")) == 7 and str(first.segments("NTE")[0][3]).startswith("P/F 88 mmHg at")


async def test_text_stays_text_and_a_refusal_is_tried_again(serve, cluster):
    text, codes, seen = "a|b^c~d\\e&f\rOBX|9\x1c\x0b é", ["AE", "AR", "CA"], []

    async def alarm_system(reader, writer):
        while codes:
            seen.append((await reader.readuntil(b"\x1c\r"))[1:-2])
            writer.write(frame(make_ack(header_fields(seen[-1]), codes.pop(0), 0)))
        writer.close()

    await publish(cluster, make_alert(text, unit=text, summary=text, evidence=Evidence(notes=(text,))))
    server = await asyncio.start_server(alarm_system, "127.0.0.1", 0)
    async with server, serve("alarm", alarm_url=f"mllp://127.0.0.1:{server.sockets[0].getsockname()[1]}") as process:
        await eventually(lambda: not codes)
        await until_backlog(process, 0, "alarm")
    assert len({header_fields(message)[9] for message in seen}) == 1
    message = hl7.parse(seen[-1])
    assert len(message) == 12
    assert {message[field] for field in ("PID.F3.R1.C1", "PV1.F3.R1.C1", "PV1.F3.R1.C3", "OBX1.F5", "NTE.F3")} == {text}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"webhook_url": "https://pager.invalid/"}, "ARDSWATCH_WEBHOOK_SECRET"),
        ({"webhook_url": "http://pager.invalid/"}, "in the clear"),
        ({"webhook_url": "pager.invalid"}, "starts with https"),
        ({"alarm_url": "alarms.invalid:2575"}, "mllp://HOST:PORT"),
        ({"alarm_url": "mllp://alarms.invalid"}, "mllp://HOST:PORT"),
    ],
)
async def test_bad_settings_are_refused_before_anything_is_sent(settings, cause):
    with pytest.raises(InputError, match=cause):
        await (webhook if "webhook_url" in settings else alarm).run(SimpleNamespace(settings=make_settings(**settings)))


async def test_the_example_subscriber(cluster):
    example = Path(__file__).parents[3] / "examples" / "subscriber.py"
    assert len(example.read_text().splitlines()) <= 10
    assert example.read_text() in (example.parents[1] / "docs" / "alerts.md").read_text()
    await publish(cluster, make_alert("7", replay=True), make_alert("7", "escalate", 2))
    place = {"ARDSWATCH_KAFKA": cluster.servers, "ARDSWATCH_TOPIC_PREFIX": cluster.prefix}
    process = await asyncio.create_subprocess_exec(sys.executable, example, stdout=-1, env=os.environ | place)
    try:
        lines = [(await process.stdout.readline()).decode().strip() for _ in range(2)]
    finally:
        process.kill()
        await process.wait()
    assert lines == ["MUTED 7 Hypoxaemia: P/F 150.", "LIVE 7 Hypoxaemia: P/F 150."]
