"""How soon commands answer, by the clock."""

import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks._commands import ICU, PROGRAM

STAYS = ICU / "challenge2012_a.parquet"
MESSAGE = (
    "MSH|^~\\&|HUB||||20260310081700-0500||ORU^R01|1|P|2.6\rPID|1||1^^^H^MR\rOBR|1\r"
    "OBX|1|NM|2703-7^pO2^LN||8.4|kPa|||||F\r"
)


def seconds(*arguments, runs=7):
    def once():
        started_s = time.perf_counter()
        subprocess.run([PROGRAM, *arguments], check=True, capture_output=True)
        return time.perf_counter() - started_s

    return statistics.median(once() for _ in range(runs))


def seconds_to_first_alert():
    started_s = time.perf_counter()
    with subprocess.Popen([PROGRAM, "demo"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as demo:
        line, elapsed_s = demo.stdout.readline(), time.perf_counter() - started_s
        demo.terminate()
        demo.communicate()
    assert b" start " in line
    return elapsed_s


def measure():
    with tempfile.TemporaryDirectory() as folder:
        (message := Path(folder, "one.hl7")).write_text(MESSAGE)
        outputs = "--risks", Path(folder, "r.parquet"), "--alerts", Path(folder, "a.jsonl")
        timings = {
            ("`ardswatch --help`", "< 0.3"): seconds("--help"),
            ("`decode` of one file", "< 0.5"): seconds("decode", message),
            ("`score`, 4,000 stays of `challenge2012_a`", "about 30"): seconds("score", STAYS, *outputs, runs=3),
            ("`demo`, to its first alert", "< 30"): seconds_to_first_alert(),
        }
    return [{"work": work, "unit": "s", "ours": ours, "target": target} for (work, target), ours in timings.items()]


if __name__ == "__main__":
    print(*measure(), sep="\n")
