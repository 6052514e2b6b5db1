"""What a process reports about itself and about its view of Kafka."""

import asyncio
import logging
import platform
from collections.abc import Callable, Mapping
from importlib.metadata import version

from aiokafka.errors import KafkaError
from prometheus_client import Counter, Gauge, ProcessCollector, disable_created_metrics

from ardswatch.streams.kafka.topics import MESSAGES
from ardswatch.streams.service.context import Context, Metrics
from ardswatch.streams.service.health import Health

_INTERVAL_S = 2
_TIMEOUT_S = 4
_log = logging.getLogger(__name__)


def restarts(metrics: Metrics) -> Counter:
    return metrics.get(Counter, "service_restarts_total", "Times that a service failed and restarted.", ["service"])


def describe_process(metrics: Metrics, health: Mapping[str, Health]) -> None:
    def is_up(service: Health) -> Callable[[], float]:
        return lambda: service.state == "ok"

    disable_created_metrics()
    ProcessCollector(registry=metrics.registry)
    build = metrics.get(Gauge, "build_info", "The running release.", ["version", "python"])
    build.labels(version("ardswatch"), platform.python_version()).set(1)
    up = metrics.get(Gauge, "service_up", "0 while a service is starting, recovering, stuck or cut off.", ["service"])
    for name, service in health.items():
        up.labels(name).set_function(is_up(service))


async def run(context: Context) -> None:
    """Ready while the partitions that take new messages answer."""
    async with context.cluster.consumer() as consumer:
        while True:
            try:
                async with asyncio.timeout(_TIMEOUT_S):
                    await consumer.end_offsets(context.cluster.topic_partitions(MESSAGES))
                if context.health.trouble == "unreachable":
                    _log.info("Kafka is back")
                context.health.ready()
            except (KafkaError, TimeoutError):
                if context.health.trouble != "unreachable":
                    _log.error("Kafka is unreachable; senders are being told to try again")
                context.health.not_ready("unreachable")
            await asyncio.sleep(_INTERVAL_S)
