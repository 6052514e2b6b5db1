"""Raw HL7 to canonical events, beside `hl7` alone and beside the Rust parsers on PyPI with our mapping."""

import random
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from typing import Any

import hl7
import hl7conv2
import medforge

from ardswatch.processors.events import Event
from ardswatch.processors.times import SECOND_MS
from ardswatch.streams.formats.decoder import Decoder, Profiles
from ardswatch.streams.formats.hl7.reader import Hl7Reader
from ardswatch.streams.formats.hl7.structure import ABSENT, Order, Subject
from ardswatch.streams.formats.hl7.timestamps import format_timestamp
from benchmarks._commands import PROGRAM

START_MS = 1_773_148_500_000
_ARRIVAL_MS = 2 * START_MS
_ROUNDS = 7
_RESULTS = (
    ("147842^MDC_ECG_HEART_RATE", "264864^MDC_DIM_BEAT_PER_MIN", 50, 140, 0),
    ("150456^MDC_PULS_OXIM_SAT_O2", "262688^MDC_DIM_PERCENT", 85, 100, 0),
    ("151578^MDC_TTHOR_RESP_RATE", "264928^MDC_DIM_RESP_PER_MIN", 10, 40, 0),
    ("150037^MDC_PRESS_BLD_ART_ABP_SYS", "266016^MDC_DIM_MMHG", 90, 170, 0),
    ("150038^MDC_PRESS_BLD_ART_ABP_DIA", "266016^MDC_DIM_MMHG", 40, 89, 0),
    ("150364^MDC_TEMP_BODY", "266560^MDC_DIM_FAHR", 96, 104, 1),
    ("152196^MDC_CONC_AWAY_O2_INSP", "262688^MDC_DIM_PERCENT", 21, 100, 0),
    ("151976^MDC_VENT_PRESS_AWAY_END_EXP_POS", "266048^MDC_DIM_CM_H2O", 5, 18, 0),
)


def monitor_messages(count: int, beds: int = 500) -> list[bytes]:
    """IHE PCD-01 with eight OBX. No two have the same time, so that none gains from another's."""
    rng, messages = random.Random(0), []
    for number in range(count):
        bed, taken_ms = number % beds, START_MS + number * SECOND_MS
        taken, sent = format_timestamp(taken_ms), format_timestamp(taken_ms + 2 * SECOND_MS)
        segments = [
            f"MSH|^~\\&|BEDHUB|LARKFIELD|EWS|LARKFIELD|{sent}||ORU^R01^ORU_R01|M{number}|P|2.6|||AL|NE",
            f"PID|1||ZQ{bed}^^^LARKFIELD^MR||Testcase^Quill||19610203|F",
            f"PV1|1|I|MICU^{bed}^A^LARKFIELD",
            f"OBR|1||FL{number}^LARKFIELD|182777000^monitoring of patient^SCT|||{taken}",
            *(
                f"OBX|{row}|NM|{code}^MDC|1.{row}.1.1|{rng.uniform(low, high):.{digits}f}|{unit}^MDC|||||R|||{taken}"
                for row, (code, unit, low, high, digits) in enumerate(_RESULTS, 1)
            ),
        ]
        messages.append("\r".join([*segments, ""]).encode())
    return messages


class Mapping:
    """Our mapping, caches included, behind another parser, which is asked only for the fields that are used."""

    def __init__(self) -> None:
        self._reader = Hl7Reader(Profiles())

    def by_medforge(self, raw: bytes, received_ms: int) -> list[Event]:
        def pick(segment: Any, *numbers: int) -> list[str]:
            fields = [""] * (numbers[-1] + 1)
            for number in numbers:
                fields[number] = str(segment.field(number))
            return fields

        msh, pid, pv1, obr, *results = medforge.parse(raw.decode()).segments
        rows = [pick(obx, 2, 3, 4, 5, 6, 8, 11, 14) for obx in results]
        return self._map(
            pick(msh, 3, 4, 7, 9)[1:], pick(pid, 3, 7, 8), pick(pv1, 3), pick(obr, 4, 7), rows, received_ms
        )

    def by_hl7conv2(self, raw: bytes, received_ms: int) -> list[Event]:
        msh, pid, pv1, obr, *results = hl7conv2.Hl7Json(raw.decode().rstrip()).hl7_json
        # It gives components, not fields. Taking only the first of a code and of a unit spares it joining them.
        rows = [
            [
                "",
                "",
                one["2"],
                one["3.1"],
                one["4"],
                one["5"],
                one["6.1"],
                "",
                one["8"],
                "",
                "",
                one["11"],
                "",
                "",
                one["14"],
            ]
            for one in results
        ]
        return self._map(
            ["", "", msh["2"], msh["3"], "", "", msh["6"], "", f"{msh['8.1']}^{msh['8.2']}"],
            ["PID", "", "", f"{pid['3.1']}^^^{pid['3.4']}^{pid['3.5']}", "", "", "", pid["7"], pid["8"]],
            ["", "", "", f"{pv1['3.1']}^{pv1['3.2']}^{pv1['3.3']}"],
            ["", "", "", "", obr["4.1"], "", "", obr["7"]],
            rows,
            received_ms,
        )

    def _map(
        self, msh: list[str], pid: list[str], pv1: list[str], obr: list[str], rows: list[list[str]], received_ms: int
    ) -> list[Event]:
        header = self._reader.header(msh)
        subject = Subject(pid, [Order(rows, obr, [], ABSENT)], pv1, [])
        return header.feed.read(header, msh[6], [subject], received_ms).events


def _cpu_us(read: Callable[[bytes, int], object], messages: Sequence[bytes]) -> float:
    started_s = time.process_time()
    for raw in messages:
        read(raw, _ARRIVAL_MS)
    return (time.process_time() - started_s) * 1e6 / len(messages)


def _command_s(message: bytes) -> float:
    def once() -> float:
        started_s = time.perf_counter()
        done = subprocess.run([PROGRAM, "decode", "-"], input=message, capture_output=True, check=True)
        assert done.stdout.count(b'"observation"') == len(_RESULTS)
        return time.perf_counter() - started_s

    return statistics.median(once() for _ in range(_ROUNDS))


def measure() -> list[dict[str, Any]]:
    messages, decoder, mapping = monitor_messages(10_000), Decoder(), Mapping()
    for raw in messages[:500]:
        (event,) = decoder.decode(raw, _ARRIVAL_MS).events
        assert [event] == mapping.by_medforge(raw, _ARRIVAL_MS) == mapping.by_hl7conv2(raw, _ARRIVAL_MS)
        parsed = hl7.parse(raw.decode())
        assert (parsed["PID.F3.R1.C1"], float(parsed["OBX.F5"])) == (event.patient, event.readings[0][2])
        assert len(event.readings) == len(_RESULTS) + 2  # and age and sex

    peers = {
        "hl7, parsing alone": (lambda raw, _: hl7.parse(raw.decode()), messages[:500], 20),
        "medforge (Rust) with our mapping": (mapping.by_medforge, messages, 2),
        "hl7conv2 (Rust) with our mapping": (mapping.by_hl7conv2, messages, 2),
    }
    # In turns, so that a busy spell of the machine falls on all alike.
    rounds = [
        [_cpu_us(decoder.decode, messages), *(_cpu_us(read, some) for read, some, _ in peers.values())]
        for _ in range(_ROUNDS)
    ]
    ours, *others = (statistics.median(timings) for timings in zip(*rounds, strict=True))
    work = {"work": "HL7 message with eight OBX to canonical events", "unit": "CPU µs a message", "ours": ours}
    rows = [
        work | {"peer": peer, "theirs": theirs, "ratio": theirs / ours, "target": target}
        for (peer, (_, _, target)), theirs in zip(peers.items(), others, strict=True)
    ]
    command = {"work": "`ardswatch decode` of one file, which should take under 0.5 s", "unit": "seconds"}
    return [*rows, command | {"ours": _command_s(messages[0])} | dict.fromkeys(("peer", "theirs", "ratio", "target"))]


if __name__ == "__main__":
    for result in measure():
        print(result)
