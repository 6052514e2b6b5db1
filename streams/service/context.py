"""All that a service is given by the process that runs it."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from fastapi import FastAPI
from prometheus_client import CollectorRegistry
from prometheus_client.metrics import MetricWrapperBase

from ardswatch.processors.actions import Action
from ardswatch.processors.events import Event, Tick, patient_key
from ardswatch.processors.patient import SETTLE_MS
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.formats.handover import HandingDecoder
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import ASSESSMENTS, EVENTS, MESSAGES, RECEIVED_HEADER
from ardswatch.streams.service.health import Health
from ardswatch.streams.service.settings import Settings

_Metric = TypeVar("_Metric", bound=MetricWrapperBase)


class Metrics:
    """A process's registry. Asking twice for a name gives the same metric, so a service can restart."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._known: dict[str, Any] = {}

    def get(self, kind: type[_Metric], name: str, description: str, labels: Iterable[str] = (), **more: Any) -> _Metric:
        if name not in self._known:
            self._known[name] = kind(name, description, tuple(labels), "ardswatch", registry=self.registry, **more)
        metric: _Metric = self._known[name]
        return metric


@dataclass
class Context:
    """`health` is the service's own. The rest is shared by the services of the process."""

    settings: Settings
    data_dir: Path
    cluster: Cluster
    producer: Producer  # waits for Kafka as long as it takes
    ingress: Producer  # fails within seconds, for writes that someone outside is waiting on
    app: FastAPI
    metrics: Metrics
    addresses: dict[str, str]  # where each listener can be reached, such as {"mllp": "127.0.0.1:2575"}
    decoder: HandingDecoder
    health: Health

    def folder(self, name: str) -> Path:
        """A folder of the service's own, which only this user can open."""
        path = self.data_dir / name
        path.mkdir(mode=0o700, exist_ok=True)
        return path

    def accept(self, message: bytes, *, key: bytes, received_ms: int = 0) -> asyncio.Future[int]:
        """Write a raw message for the decoder. Acknowledge it only after the future has succeeded."""
        headers = [(RECEIVED_HEADER, b"%d" % (received_ms or wall_ms()))]
        return self.ingress.send(MESSAGES, message, key=key, headers=headers)

    async def publish_events(self, events: Iterable[Event]) -> None:
        """Write events that need no decoding, such as a film's finding, to their patients' logs."""
        by_partition: dict[int, list[Event]] = defaultdict(list)
        for event in events:
            key = patient_key(event.patient, event.authority).encode()
            by_partition[self.cluster.partition_of(EVENTS, key)].append(event)
        await asyncio.gather(
            *(self.producer.send(EVENTS, packs.pack_events(some), partition=p) for p, some in by_partition.items())
        )
        # A finding is an instant of its own, so there is no more to wait for.
        for partition, some in by_partition.items():
            settled = Tick(max(event.received_ms for event in some) + SETTLE_MS)
            self.producer.send(EVENTS, packs.pack_events([], settled), partition=partition)

    async def publish_action(self, action: Action) -> None:
        """Pass a clinician's action to the fusion agent, or raise `KafkaUnavailableError`."""
        key = patient_key(action.patient, action.authority).encode()
        partition = self.cluster.partition_of(ASSESSMENTS, key)
        await self.ingress.send(ASSESSMENTS, packs.pack([action]), partition=partition)
