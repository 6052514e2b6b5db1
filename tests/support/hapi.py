"""HAPI HL7v2, the library inside many integration engines, as an independent MLLP peer."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

_JARS = "ca.uhn.hapi:hapi-base:2.6.0+ca.uhn.hapi:hapi-structures-v251:2.6.0"


@pytest.fixture(scope="session")
def hapi_command(tmp_path_factory):
    if not shutil.which("javac"):
        pytest.skip("needs a JDK, which .ci/install/hapi.sh installs")
    import jgo

    folder = tmp_path_factory.mktemp("hapi")
    class_path = os.pathsep.join([str(folder), *(str(jar.resolve()) for jar in jgo.resolve(_JARS))])
    subprocess.run(["javac", "-cp", class_path, "-d", folder, Path(__file__).with_name("HapiPeer.java")], check=True)
    return ["java", "-XX:TieredStopAtLevel=1", "-cp", class_path, "HapiPeer"]


@pytest.fixture
def hapi_send(hapi_command, tmp_path):
    """`await hapi_send(port, messages)` gives a line for each answer: its type, MSA-1 and ERR-3."""

    async def send(port, messages):
        files = [tmp_path / f"{number}.hl7" for number in range(len(messages))]
        for file, message in zip(files, messages, strict=True):
            file.write_bytes(message)
        command = [*hapi_command, "send", str(port), *files]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return send


@pytest.fixture
def hapi_receiver(hapi_command, tmp_path):
    """Listens on `.port`, for one connection at a time. `await .take()` gives the next message that HAPI accepted."""
    with subprocess.Popen([*hapi_command, "receive"], stdout=subprocess.PIPE, text=True, cwd=tmp_path) as process:

        async def take():
            line = await asyncio.to_thread(process.stdout.readline)
            assert line.startswith("MSH"), line
            return line.rstrip("\n").replace("\t", "\r")

        yield SimpleNamespace(port=int(process.stdout.readline()), take=take)
        process.kill()
