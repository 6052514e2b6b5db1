import os
import signal
import subprocess
import zipfile
from pathlib import Path

import psutil

from ardswatch.models.engine import Engine
from ardswatch.streams.demo.summary import summarise
from ardswatch.streams.demo_stays import DEMO_STAYS
from ardswatch.streams.tables import read_stays
from support.programs import ARDSWATCH, program

ROOT = Path(__file__).resolve().parents[2]
PACKAGES = ("cli", "models", "processors", "streams", "triton_repo")


def test_the_demo_runs_from_a_wheel_outside_the_checkout_and_agrees_with_score(tmp_path):
    subprocess.run([program("uv"), "build", "--quiet", "--out-dir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "installed")
        packed = {name.removeprefix("ardswatch/") for name in wheel.namelist() if name.startswith("ardswatch/")}
    sources = (path for package in PACKAGES for path in (ROOT / package).rglob("*.*") if path.suffix != ".pyc")
    assert packed == {path.relative_to(ROOT).as_posix() for path in sources if path.suffix[1:3] != "nb"}

    environment = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    command = [*ARDSWATCH, "demo", "--exit-when-done"]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

    stays = list(read_stays(DEMO_STAYS))
    alerts = Engine().score(stays)[2]
    summary = summarise(alerts, {stay[0].patient: (stay[0].known_ms, stay[-1].known_ms) for stay in stays})
    assert summary.leads_h and str(summary) in result.stdout
    lines = result.stdout.splitlines()
    assert sum(line.startswith("bed ") for line in lines) == len(alerts)
    assert any(line.startswith("STAGED-1") and "ards start" in line for line in lines)


def test_ctrl_c_leaves_no_process_and_no_data(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [*ARDSWATCH, "demo"], env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as demo:
        try:
            assert " start " in demo.stdout.readline()
            children = psutil.Process(demo.pid).children(recursive=True)
            demo.send_signal(signal.SIGINT)
            _, errors = demo.communicate(timeout=90)
        finally:
            demo.kill()
    assert children and not psutil.wait_procs(children, timeout=10)[1]
    assert (demo.returncode, "Traceback" in errors) == (0, False)
    assert not list(tmp_path.glob("ardswatch-demo-*"))
