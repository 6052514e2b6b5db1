"""The broker of a service that was given no cluster."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from ardswatch.processors.errors import InputError
from ardswatch.streams.kafka.broker import HOST, Broker
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.jars import MAVEN_CENTRAL
from ardswatch.streams.roles.core import EMBEDDED_KAFKA_PORT
from ardswatch.streams.service.settings import Settings, data_folder

_OWNER = "broker.address"
_log = logging.getLogger(__name__)


def running_address(data_dir: Path) -> str | None:
    """The address of the broker that a live process runs on this folder."""
    try:
        address, pid, started_s = (data_dir / _OWNER).read_text().split()
        owner = psutil.Process(int(pid))
        return address if abs(owner.create_time() - float(started_s)) < 2 and owner.status() != "zombie" else None
    except (FileNotFoundError, ValueError, psutil.Error):
        return None


def running_cluster(settings: Settings) -> Cluster:
    """The cluster that --kafka names, or else the broker of the service that is running on --data-dir."""
    servers = settings.kafka or running_address(data_folder(settings))
    if not servers:
        raise InputError(f"no service is running on {data_folder(settings)}: start it, or give --data-dir or --kafka")
    return Cluster.from_settings(settings, servers)


@asynccontextmanager
async def broker(settings: Settings, data_dir: Path) -> AsyncIterator[str]:
    """Run a broker, start it again whenever it dies, and give its address."""
    if address := running_address(data_dir):
        raise InputError(
            f"another ardswatch is running on {data_dir}: join it with --kafka {address}, or choose another --data-dir"
        )
    port = _default_port() if settings.kafka_port is None else settings.kafka_port
    kafka = Broker(data_dir / "kafka", port, repository=settings.maven_repository or MAVEN_CENTRAL)
    me = psutil.Process()
    (data_dir / _OWNER).write_text(f"{kafka.address} {me.pid} {me.create_time()}\n")
    keeping = None
    try:
        _log.info("starting the embedded Kafka broker", extra={"address": kafka.address})
        await _start(kafka)
        keeping = asyncio.create_task(_keep_running(kafka))
        yield kafka.address
    finally:
        if keeping is not None:
            keeping.cancel()
            await asyncio.wait([keeping])
        await asyncio.to_thread(kafka.stop)
        (data_dir / _OWNER).unlink(missing_ok=True)


def _default_port() -> int:
    try:
        socket.create_server((HOST, EMBEDDED_KAFKA_PORT)).close()
    except OSError:
        return 0
    return EMBEDDED_KAFKA_PORT


async def _start(kafka: Broker) -> None:
    starting = asyncio.create_task(asyncio.to_thread(kafka.__enter__))
    try:
        await asyncio.shield(starting)
    except asyncio.CancelledError:
        kafka.abandon()  # a thread cannot be cancelled, so tell it
        await asyncio.gather(starting, return_exceptions=True)
        raise


async def _keep_running(kafka: Broker) -> None:
    while True:
        await asyncio.sleep(0.5)
        if not kafka.running:
            _log.error("the embedded Kafka broker has stopped, and will be started again", extra={"log": kafka.log})
            try:
                await _start(kafka)
            except (InputError, OSError) as error:
                _log.error("the embedded Kafka broker cannot start", exc_info=error)
                await asyncio.sleep(5)
