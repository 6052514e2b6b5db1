"""What the end-to-end benchmarks share: a ward's messages, and the service as real processes."""

import asyncio
import json
import logging
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil

from ardswatch.processors.events import patient_key
from ardswatch.streams.agents.drain import drained
from ardswatch.streams.formats.hl7.timestamps import format_timestamp
from ardswatch.streams.kafka.broker import Broker
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import MESSAGES
from ardswatch.streams.roles import declared
from benchmarks._commands import PROGRAM

START_MS = 1_773_148_500_000
REPLAYED = {"monitors": {"application": "BEDHUB", "mode": "replay"}}
"""Feeds under which the output depends on the messages alone, so that it can be compared."""

logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it reports each new topic's first election

_MONITOR = (
    ("147842^MDC_ECG_HEART_RATE^MDC", "264864^MDC_DIM_BEAT_PER_MIN^MDC"),
    ("150456^MDC_PULS_OXIM_SAT_O2^MDC", "262688^MDC_DIM_PERCENT^MDC"),
    ("151578^MDC_TTHOR_RESP_RATE^MDC", "264928^MDC_DIM_RESP_PER_MIN^MDC"),
    ("150037^MDC_PRESS_BLD_ART_ABP_SYS^MDC", "266016^MDC_DIM_MMHG^MDC"),
    ("150038^MDC_PRESS_BLD_ART_ABP_DIA^MDC", "266016^MDC_DIM_MMHG^MDC"),
    ("152196^MDC_CONC_AWAY_O2_INSP^MDC", "262688^MDC_DIM_PERCENT^MDC"),
    ("151976^MDC_VENT_PRESS_AWAY_END_EXP_POS^MDC", "266048^MDC_DIM_CM_H2O^MDC"),
)
_TEMPERATURE, _GAS = ("150364^MDC_TEMP_BODY^MDC", "268192^MDC_DIM_DEGC^MDC"), ("2703-7^PaO2^LN", "mm[Hg]^^UCUM")
_RANDOM = random.Random(0)
_VITALS = [
    [_RANDOM.randint(*limits) for limits in ((70, 110), (91, 99), (14, 28), (100, 140), (55, 80))] for _ in range(997)
]
_TEMPLATES = {
    last: "MSH|^~\\&|BEDHUB|LARKFIELD|EWS|LARKFIELD|{0}||ORU^R01^ORU_R01|{1}-{0}|P|2.6|||AL|NE\r"
    "PID|1||ZQ{1}^^^LARKFIELD^MR||Testcase^Quill||19610203|F\rPV1|1|I|MICU^{1}^A^LARKFIELD\r"
    "OBR|1||FL{1}^LARKFIELD|182777000^monitoring of patient^SCT|||{0}\r"
    + "".join(
        f"OBX|{row}|NM|{code}|1.{row}.1.1|{{{row + 1}}}|{unit}|||||R|||{{0}}\r"
        for row, (code, unit) in enumerate((*_MONITOR, last), 1)
    )
    for last in (_TEMPERATURE, _GAS)
}


def bedside_message(bed: int, time_ms: int, pao2: int | None = None) -> bytes:
    """IHE PCD-01 with eight OBX from a ventilated patient. A gas takes the temperature's place."""
    vitals = _VITALS[(bed * 31 + time_ms // 1000) % len(_VITALS)]
    template = _TEMPLATES[_TEMPERATURE if pao2 is None else _GAS]
    return template.format(format_timestamp(time_ms), bed, *vitals, 40 + bed % 3 * 10, 5 + bed % 8, pao2 or 37).encode()


def key_of(bed: int) -> bytes:
    return patient_key(f"ZQ{bed}", "LARKFIELD").encode()


def ward_messages(beds: int, seconds: range) -> Iterator[tuple[bytes, bytes]]:
    """(key, message) from each bed each second, with a gas in every 2,000."""
    for second in seconds:
        for bed in range(beds):
            pao2 = 60 + bed % 140 if (bed * 7 + second) % 2000 == 100 else None
            yield key_of(bed), bedside_message(bed, START_MS + second * 1000, pao2)


async def publish(cluster: Cluster, messages: Iterable[tuple[bytes, bytes]]) -> int:
    count, written = 0, []
    async with Producer(cluster) as producer:
        for count, (key, raw) in enumerate(messages, 1):
            written.append(producer.send(MESSAGES, raw, key=key))
            if count % 20_000 == 0:
                await asyncio.gather(*written)
                written.clear()
        await asyncio.gather(*written)
    return count


async def wait_until_drained(cluster: Cluster) -> None:
    async with Producer(cluster) as producer:
        await drained(cluster, producer)


@contextmanager
def own_broker() -> Iterator[Broker]:
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        yield broker


def new_cluster(broker: Broker, prefix: str) -> Cluster:
    cluster = Cluster(broker.address, f"{prefix}.")
    cluster.ensure_topics(declared("TOPICS"), partitions=2)
    return cluster


@contextmanager
def python(*arguments: str) -> Iterator[psutil.Popen]:
    with psutil.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def served(cluster: Cluster, *roles: str, replayed: bool = False) -> Iterator[tuple[psutil.Popen, dict[str, str]]]:
    """`ardswatch serve`, once it is ready, and its addresses."""
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "settings.toml")
        config.write_text('[feeds.monitors]\napplication = "BEDHUB"\nmode = "replay"\n' if replayed else "")
        options = [
            *(f"{option.opts[0]}=0" for option in declared("OPTIONS") if option.name.endswith("_port")),
            *(f"--role={role}" for role in roles),
            f"--kafka={cluster.servers}",
            f"--topic-prefix={cluster.prefix}",
            f"--data-dir={folder}",
            f"--config={config}",
            "--log-level=warning",
        ]
        with python(str(PROGRAM), "serve", *options) as process:
            yield process, json.loads(process.stdout.readline())


def cpu_s(*processes: Any) -> float:
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


def row(work: str, unit: str, ours: float, target: float | None = None) -> dict[str, Any]:
    return {"work": work, "peer": None, "unit": unit, "ours": ours, "theirs": None, "ratio": None, "target": target}
