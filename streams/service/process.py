"""Start the services of one process, keep them running, and stop them in order."""

import asyncio
import logging
import pkgutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from aiokafka.errors import KafkaError

from ardswatch.processors.errors import InputError
from ardswatch.streams.agents.drain import drained
from ardswatch.streams.formats.handover import HandingDecoder
from ardswatch.streams.formats.profiles import Profiles
from ardswatch.streams.kafka.cluster import Cluster, KafkaUnavailableError
from ardswatch.streams.kafka.packs import UnusableDataError
from ardswatch.streams.kafka.producer import FencedError, Producer
from ardswatch.streams.roles import Service, declared
from ardswatch.streams.service import embedded, http, watch
from ardswatch.streams.service.context import Context, Metrics
from ardswatch.streams.service.health import Health
from ardswatch.streams.service.logs import describe
from ardswatch.streams.service.settings import Settings, chosen_services, data_folder

INGRESS_TIMEOUT_S = 5
_KAFKA_PATIENCE_S = 20
_STOP_TIMEOUT_S = 10
_PASSING = (KafkaError, KafkaUnavailableError, FencedError, TimeoutError, asyncio.CancelledError)
_log = logging.getLogger(__name__)


@dataclass
class Process:
    """The running services. `context` is for the caller's own reads and writes."""

    context: Context
    health: dict[str, Health]
    _failure: asyncio.Future[BaseException] = field(default_factory=asyncio.Future)

    async def until(self, awaitable: Awaitable[object]) -> None:
        """Wait for something, unless a service fails first in a way that no restart can mend."""
        waiting: asyncio.Future[Any] = asyncio.ensure_future(awaitable)
        try:
            await asyncio.wait([waiting, self._failure], return_when=asyncio.FIRST_COMPLETED)
        finally:
            waiting.cancel()
        if self._failure.done():
            raise self._failure.result()
        waiting.result()

    async def drained(self) -> None:
        """Wait until every message that is in Kafka now has become its risks and alerts."""
        await self.until(drained(self.context.cluster, self.context.producer))

    async def _supervise(self, name: str, run: Callable[[Context], Awaitable[None]]) -> None:
        health = self.health[name]
        restarts = watch.restarts(self.context.metrics).labels(name)
        pause_s = 0.25
        while True:
            started_s = time.monotonic()
            try:
                await run(replace(self.context, health=health))
                return health.ready()  # it had nothing to do, or only routes to add
            except (Exception, asyncio.CancelledError) as error:  # aiokafka passes on its own tasks' cancellations
                task = asyncio.current_task()
                if task is not None and task.cancelling():
                    if isinstance(error, asyncio.CancelledError):
                        raise
                    return _log.warning("service did not stop cleanly", extra={"service": name}, exc_info=error)
                if _is_fatal(error, health):
                    return None if self._failure.done() else self._failure.set_result(error)
                _log.error("service failed and will restart", extra={"service": name}, exc_info=error)
                health.not_ready(f"restarting after {describe(error).partition(':')[0]}")
            restarts.inc()
            pause_s = 0.25 if time.monotonic() - started_s > 60 else min(pause_s * 2, 5)
            await asyncio.sleep(pause_s)


def _is_fatal(error: BaseException, health: Health) -> bool:
    """Wrong settings show before a service is first ready. Anything later, or in an optional service, may pass."""
    if isinstance(error, UnusableDataError):
        return True
    if health.has_been_ready.is_set() or isinstance(error, _PASSING):
        return False
    return health.essential or isinstance(error, InputError)


@asynccontextmanager
async def running(settings: Settings, services: Sequence[Service] | None = None) -> AsyncIterator[Process]:
    """Run the services that the settings choose, and a broker if they name none. Enters once all are ready."""
    services = chosen_services(settings) if services is None else services
    data_dir = _private_folder(data_folder(settings))
    health = {"kafka": Health()} | {service.name: Health(service.essential) for service in services}
    metrics, decoder = Metrics(), HandingDecoder(Profiles(settings.feeds))
    app = http.make_app(health, metrics.registry)
    async with AsyncExitStack() as stack:
        addresses = {"http": await stack.enter_async_context(http.serving(app, settings))}
        # Loading the services takes seconds, and so does the broker's start: do both at once.
        importing = asyncio.create_task(asyncio.to_thread(_load, services, settings))
        stack.callback(importing.cancel)
        addresses["kafka"] = settings.kafka or await stack.enter_async_context(embedded.broker(settings, data_dir))
        cluster = Cluster.from_settings(settings, addresses["kafka"])
        await _ensure_topics(cluster, settings)
        producer = await stack.enter_async_context(Producer(cluster))
        ingress = await stack.enter_async_context(Producer(cluster, timeout_s=INGRESS_TIMEOUT_S))
        context = Context(settings, data_dir, cluster, producer, ingress, app, metrics, addresses, decoder, Health())
        process = Process(context, health)
        watch.describe_process(metrics, health)
        runs = {service.name: run for service, run in zip(services, await importing, strict=True)}
        for name, run in reversed((runs | {"kafka": watch.run}).items()):
            stack.push_async_callback(_stop, asyncio.create_task(process._supervise(name, run), name=name))
        for service in health.values():
            if service.essential:
                await process.until(service.has_been_ready.wait())
        _log.info("ready", extra={"services": list(runs), **addresses})
        yield process


def _load(services: Sequence[Service], settings: Settings) -> list[Callable[[Context], Awaitable[None]]]:
    runs = [pkgutil.resolve_name(service.run) for service in services]
    for service in services:
        if service.prepare:
            pkgutil.resolve_name(service.prepare)(settings)
    return runs


async def _stop(task: asyncio.Task[None]) -> None:
    """The first cancellation asks a service to finish its work. The second ends the wait for it."""
    for patience_s in (_STOP_TIMEOUT_S, 2):
        task.cancel()
        if (await asyncio.wait([task], timeout=patience_s))[0]:
            return
        _log.warning("service is slow to stop", extra={"service": task.get_name()})


async def _ensure_topics(cluster: Cluster, settings: Settings) -> None:
    deadline_s = time.monotonic() + _KAFKA_PATIENCE_S
    while True:
        try:
            return await asyncio.to_thread(
                cluster.ensure_topics,
                declared("TOPICS"),
                partitions=settings.partitions or (12 if settings.kafka else 2),
                replication=settings.replication,
                retention_days=settings.retention_days,
            )
        except KafkaUnavailableError as error:
            if time.monotonic() > deadline_s:
                raise InputError(str(error)) from None
            _log.warning("waiting for Kafka: %s", error)
            await asyncio.sleep(1)


def _private_folder(path: Path) -> Path:
    """A folder that holds other things keeps its permissions: all that we put there is private by itself."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not any(path.iterdir()):
        with suppress(PermissionError):  # a mounted volume may be someone else's
            path.chmod(0o700)
    return path
