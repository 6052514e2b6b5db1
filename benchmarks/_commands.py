"""What the benchmarks of whole commands share: the program, the real stays, and a meter for a process tree."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

PROGRAM = Path(sys.executable).with_name("ardswatch")
ROOT = Path(__file__).resolve().parents[1]
ICU = ROOT.parent / "shared" / "data" / "icu"
COLUMNS = ("work", "peer", "unit", "ours", "theirs", "ratio", "target")


class Usage(NamedTuple):
    cpu_s: float
    wall_s: float
    peak_mb: float  # of all processes together


def metered(*command: Any) -> Usage:
    before, start_s, peak_bytes = os.times(), time.monotonic(), 0
    with psutil.Popen(command, stderr=subprocess.DEVNULL, cwd=ROOT) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, sum(one.memory_info().rss for one in [process, *process.children(True)]))
            with suppress(psutil.TimeoutExpired):
                process.wait(0.2)
    assert process.returncode == 0, command
    after = os.times()
    cpu_s = after.children_user + after.children_system - before.children_user - before.children_system
    return Usage(cpu_s, time.monotonic() - start_s, peak_bytes / 1e6)
