import asyncio
import json

import pytest
from click.testing import CliRunner

from ardswatch.cli.main import build
from ardswatch.streams.formats.decoder import Decoder
from ardswatch.streams.kafka.topics import MESSAGES
from ardswatch.streams.tables import read_stays
from support.kafka import read_topic

PROGRAM = build()
TABLE = """patient,authority,time,variable,value,received
A|1,,2026-03-10T13:00:00Z,fio2,0.35,
A|1,,2026-03-10T13:00:00Z,admitted,1,
A|1,,2026-03-10T13:05:00.250Z,pao2,71.3,2026-03-10T13:40:00Z
B,LARK,2026-03-11T01:00:00Z,discharged,1,
"""


async def replay(*arguments):
    return await asyncio.to_thread(CliRunner().invoke, PROGRAM, ["replay", *map(str, arguments)])


def plain(events):
    return sorted((one.patient, one.authority, one.known_ms, sorted(one.readings), one.replay) for one in events)


async def test_both_destinations_get_the_events_that_score_would_read(tmp_path, store, cluster):
    (table := tmp_path / "stays.csv").write_text(TABLE)
    async with store.mllp() as server:
        result = await replay(table, "--to", f"mllp://127.0.0.1:{server.port}")
    assert json.loads(result.stdout) == {"stays": 2, "messages": 3}
    await replay(table, "--to", f"kafka://{cluster.servers}", "--topic-prefix", cluster.prefix)
    for messages in ([raw for _, raw in store.records], [one.value for one in await read_topic(cluster, MESSAGES)]):
        events = [event for raw in messages for event in Decoder().decode(raw, 1_800_000_000_000).events]
        assert plain(events) == plain(event for stay in read_stays(table) for event in stay)


@pytest.mark.parametrize("url", ["localhost:2575", "http://localhost", "mllp://", "mllp://localhost:port"])
async def test_a_wrong_destination_is_explained(tmp_path, url):
    result = await replay(tmp_path, "--to", url)
    assert result.exit_code == 2 and "mllp://HOST:PORT" in result.stderr
