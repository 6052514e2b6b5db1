"""The service on the shared broker: inside the test's event loop, or as `ardswatch serve` processes."""

import asyncio
import json
import signal
import subprocess

import pytest

from support.kafka import eventually
from support.programs import ARDSWATCH


@pytest.fixture
def serve(cluster, tmp_path):
    """`async with serve("mllp", "decoder", feeds={...}) as process:` runs those services or roles, on free ports."""
    from ardswatch.streams.service.process import running
    from ardswatch.streams.service.settings import make_settings

    def start(*roles, services=None, **settings):
        place = {"kafka": cluster.servers, "topic_prefix": cluster.prefix, "data_dir": tmp_path / "data"}
        return running(make_settings(any_ports=True, role=roles, **place | settings), services)

    return start


@pytest.fixture
def spawn(tmp_path):
    """`await spawn("--role", "worker", cluster=cluster).ready()` starts a process that ends with the test."""
    started = []

    def start(*arguments, cluster=None, folder=None):
        started.append(Served(folder or tmp_path / f"process{len(started)}", *arguments, cluster=cluster))
        return started[-1]

    yield start
    for served in started:
        served.kill()


class Served:
    """An `ardswatch serve` process on free ports. Without a cluster it runs its embedded broker."""

    def __init__(self, folder, *arguments, cluster=None):
        from ardswatch.streams.roles import declared

        ports = [f"{option.opts[0]}=0" for option in declared("OPTIONS") if option.name.endswith("_port")]
        kafka = [f"--kafka={cluster.servers}", f"--topic-prefix={cluster.prefix}"] if cluster else []
        program = [*ARDSWATCH, "serve"]
        self._command = [*program, f"--data-dir={folder / 'data'}", *ports, *kafka, *map(str, arguments)]
        folder.mkdir(parents=True, exist_ok=True)
        self.data_dir, self.log, self._output = folder / "data", folder / "stderr", folder / "stdout"
        self.start()

    def start(self):
        self.addresses = None
        with self._output.open("wb") as output, self.log.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=output, stderr=log)

    async def ready(self):
        def printed():
            assert self.process.poll() is None, self.log.read_text()
            return self._output.read_text().endswith("\n")

        await eventually(printed, 180)
        self.addresses = json.loads(self._output.read_text())
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    async def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return await asyncio.to_thread(self.process.wait, 60)


async def get(url, path):
    import httpx

    async with httpx.AsyncClient(trust_env=False, timeout=30) as client:
        return await client.get(url + path)


async def metric(url, name, **labels):
    """The sum of a metric's samples that have these labels, as /metrics gives them."""
    from prometheus_client.parser import text_string_to_metric_families

    families = text_string_to_metric_families((await get(url, "/metrics")).text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())
