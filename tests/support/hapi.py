"""HAPI HL7v2, the library inside most integration engines, as an independent MLLP client."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pytest

_JARS = "ca.uhn.hapi:hapi-base:2.6.0+ca.uhn.hapi:hapi-structures-v251:2.6.0"


@pytest.fixture(scope="session")
def hapi_send(tmp_path_factory):
    """`await hapi_send(port, messages)` gives a line for each answer: its type, MSA-1 and ERR-3."""
    if not shutil.which("javac"):
        pytest.skip("needs a JDK, which .ci/install/hapi.sh installs")
    import jgo

    folder = tmp_path_factory.mktemp("hapi")
    class_path = os.pathsep.join([str(folder), *(str(jar.resolve()) for jar in jgo.resolve(_JARS))])
    subprocess.run(["javac", "-cp", class_path, "-d", folder, Path(__file__).with_name("HapiSender.java")], check=True)

    async def send(port, messages):
        files = [folder / f"{number}.hl7" for number in range(len(messages))]
        for file, message in zip(files, messages, strict=True):
            file.write_bytes(message)
        command = ["java", "-cp", class_path, "HapiSender", str(port), *files]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, cwd=folder)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    return send
