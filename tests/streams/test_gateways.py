"""The gateways, the real broker and the decoder together."""

import asyncio
import json
import re
import sys
import tomllib
from pathlib import Path

import httpx
import pytest
from kafka import KafkaProducer

from ardswatch.processors.errors import InputError
from ardswatch.streams.formats.listing import lines_of
from ardswatch.streams.formats.outcome import CAUSES
from ardswatch.streams.formats.profiles import Profile, Profiles
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.topics import DEAD_LETTERS, EVENTS, INBOUND, MESSAGES
from ardswatch.streams.mllp.framing import frame
from ardswatch.streams.replay import interleave, replay, to_mllp
from support.kafka import eventually, read_topic
from support.messages import assert_meets, expected_cases
from support.pipeline import assert_same_outcome, published, scored
from support.service import metric

DOCS = Path(__file__).resolve().parents[2] / "docs"
TOKEN = "0123456789abcdef"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(encoding="utf-8"), re.DOTALL)


def mllp_address(process):
    host, _, port = process.context.addresses["mllp"].rpartition(":")
    return host, int(port)


async def decoded_lines(cluster):
    runs = [run for record in await read_topic(cluster, EVENTS) for run in packs.unpack_events(record.value).runs]
    return [line for run in runs for event in run.events for line in lines_of(event)]


async def by_mllp(process, cluster, cases):
    reader, writer = await asyncio.open_connection(*mllp_address(process))
    for path, case in cases.items():
        writer.write(frame(path.read_bytes()))
        codes = set(re.findall(rb"\rMSA\|(..)", await reader.readuntil(b"\x1c\r")))
        assert codes and codes <= ({b"AE"} if case["refused"] else {b"AA", b"CA"}), path
    writer.close()


async def by_a_plain_producer(process, cluster, cases):
    def send():
        producer = KafkaProducer(bootstrap_servers=cluster.servers)
        for number, path in enumerate(cases):
            producer.send(cluster.name(INBOUND[number % 4]), path.read_bytes())
        producer.close()

    await asyncio.to_thread(send)


@pytest.mark.parametrize("send", [by_mllp, by_a_plain_producer])
async def test_every_case_gives_its_expected_values(shared, serve, cluster, send):
    cases = expected_cases(shared)
    whole = {
        kind: [one for case in cases.values() for one in case.get(kind, [])] for kind in ("observations", "retractions")
    }

    async def finished():
        lines = [line for line in await decoded_lines(cluster) if line["type"] in ("observation", "retraction")]
        return len(lines) >= sum(map(len, whole.values())) and len(await read_topic(cluster, DEAD_LETTERS)) >= 2

    async with serve("mllp", "decoder") as process:
        await send(process, cluster, cases)
        await eventually(finished)
    assert_meets(whole, await decoded_lines(cluster))
    letters = {record.value.strip() for record in await read_topic(cluster, DEAD_LETTERS)}
    assert letters == {path.read_bytes().strip() for path, case in cases.items() if case["refused"]}


async def test_real_stays_through_mllp_and_sent_twice_score_as_they_do_offline(serve, cluster, real_stays):
    stays = [stay[:16] for stay in real_stays]
    twice = (message for message in interleave(stays, beds=8) for _ in range(2))
    async with serve("mllp", "decoder", "agents") as process:
        async with to_mllp(*mllp_address(process)) as send:
            await replay(twice, send)
        await process.drained()
    risks, alerts = scored(stays)
    assert risks and alerts
    assert_same_outcome(await published(cluster), (risks, alerts))


async def test_the_guides_first_message_is_accepted_from_another_librarys_client(serve, cluster, tmp_path):
    (tmp_path / "first.hl7").write_text(blocks("connect.md", "hl7")[0])
    async with serve("mllp", "fhir", "decoder") as process:
        host, port = mllp_address(process)
        arguments = ["--loose", "--file", tmp_path / "first.hl7", "--port", str(port), host]
        client = await asyncio.create_subprocess_exec(sys.executable, "-m", "hl7.client", *arguments, stdout=-1)
        assert b"MSA|AA|FIRST1" in (await client.communicate())[0]
        assert (
            await metric(process.context.addresses["http"], "ardswatch_gateway_answers_total", outcome="accepted") == 1
        )
        lines = await eventually(lambda: decoded_lines(cluster))
    assert json.loads(blocks("connect.md", "json")[0]) in lines


def test_the_docs_profiles_load_and_every_setting_and_cause_is_explained():
    for text in (*blocks("connect.md", "toml"), *blocks("feeds.md", "toml")):
        assert Profiles(tomllib.loads(text)["feeds"]).names
    reference = (DOCS / "feeds.md").read_text(encoding="utf-8")
    assert [name for name in (*Profile.__struct_fields__[1:], *CAUSES) if f"`{name}`" not in reference] == []


@pytest.mark.parametrize(
    ("token", "refused", "accepted"),
    [
        (None, {"host": "rebound.example"}, {}),
        (TOKEN, {"authorization": "Bearer wrong"}, {"authorization": f"Bearer {TOKEN}"}),
    ],
)
async def test_fhir_is_stored_only_for_senders_that_are_let_in(serve, cluster, token, refused, accepted):
    resource = json.loads(blocks("feeds.md", "json")[0])
    async with serve("fhir", fhir_token=token) as process, httpx.AsyncClient(trust_env=False) as client:
        url = process.context.addresses["http"] + "/fhir/Observation"
        answers = [await client.post(url, json=resource, headers=headers) for headers in (refused, accepted)]
    assert [answer.status_code for answer in answers] == [403, 200]
    assert [record.key for record in await read_topic(cluster, MESSAGES)] == [b"9:LARKFIELD:1001"]


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"mllp_host": "0.0.0.0"}, "client certificates or an allow-list"),
        ({"mllp_client_ca": DOCS}, "need --mllp-cert"),
    ],
)
async def test_an_unguarded_gateway_does_not_start(serve, settings, complaint):
    with pytest.raises(InputError, match=complaint):
        async with serve("mllp", **settings):
            pass
