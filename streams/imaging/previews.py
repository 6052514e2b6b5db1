"""Small pictures of scored films, kept in Kafka so that a ward board on any host can show them."""

import asyncio
import io
import time
from typing import Final

import msgspec
import numpy as np
from aiokafka import AIOKafkaConsumer, TopicPartition
from PIL import Image

from ardswatch.models.film.heatmap import overlay
from ardswatch.models.film.preparation import WHOLE_FILM
from ardswatch.models.film.scorer import Finding
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.roles.imaging import PREVIEWS

_PATIENCE_S: Final = 20


class Preview(msgspec.Struct, array_like=True):
    """Only the lungs are shown, which leaves out the corners, where scanners burn in names."""

    bilateral: float
    png: bytes
    heat: list[list[float]]

    def heatmap_png(self) -> bytes:
        heat = np.array(self.heat, np.float32)
        return _png(overlay(Finding(self.bilateral, Image.open(io.BytesIO(self.png)), WHOLE_FILM, heat)))


_DECODER: Final = msgspec.msgpack.Decoder(Preview)


def pack_preview(finding: Finding) -> bytes:
    lungs = finding.film.crop(finding.crop.in_pixels(finding.film.size))
    return packs.pack(Preview(finding.bilateral, _png(lungs), finding.heat.tolist()))


def _png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


class Previews:
    """Looks previews up by film key. It remembers where each one lies in the topic, not the pictures."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._places: dict[bytes, tuple[TopicPartition, int]] = {}
        self._indexed_to: dict[TopicPartition, int] = {}
        self._one_at_a_time = asyncio.Lock()

    async def get(self, film_key: str) -> Preview | None:
        """None if there never was one or it has expired. Raises `TimeoutError` or `KafkaError` if Kafka is away."""
        key = film_key.encode()
        connection = self._cluster.consumer(PREVIEWS, fetch_max_wait_ms=20)
        async with asyncio.timeout(_PATIENCE_S), self._one_at_a_time, connection as consumer:
            await self._catch_up(consumer)
            if key not in self._places:
                return None
            consumer.seek(*self._places[key])
            record = await consumer.getone(self._places[key][0])
        # Kafka deletes whole segments, so it may hold a record for longer than it was asked to.
        expired = time.time() - record.timestamp / 1000 > (PREVIEWS.retention_days or 0) * 86400
        return None if expired or record.key != key else packs.unpack(record.value, _DECODER)

    async def _catch_up(self, consumer: AIOKafkaConsumer) -> None:
        partitions = list(consumer.assignment())
        first, end = await consumer.beginning_offsets(partitions), await consumer.end_offsets(partitions)
        self._places = {key: place for key, place in self._places.items() if place[1] >= first[place[0]]}
        for partition in partitions:
            consumer.seek(partition, max(first[partition], min(self._indexed_to.get(partition, 0), end[partition])))
            while await consumer.position(partition) < end[partition]:
                record = await consumer.getone(partition)
                self._places[record.key] = partition, record.offset
                self._indexed_to[partition] = record.offset + 1
