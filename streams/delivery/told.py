"""What a receiver has been told, kept in Kafka so that it outlives this process and follows the partitions."""

from typing import Final

import msgspec

from ardswatch.processors.times import DAY_MS
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.delivery.paging import Told
from ardswatch.streams.kafka import packs
from ardswatch.streams.roles.delivery import DELIVERIES
from ardswatch.streams.service.context import Context

_KEEP_CLOSED_MS: Final = 7 * DAY_MS  # longer than the window, within which an ended episode can still be withdrawn
_DECODER: Final = msgspec.msgpack.Decoder(Told)


class ToldSoFar:
    def __init__(self, context: Context, receiver: str) -> None:
        self._cluster, self._producer = context.cluster, context.producer
        self._prefix = f"{receiver}/".encode()
        self._episodes: dict[str, tuple[int, Told]] = {}

    def get(self, episode: str) -> Told | None:
        return self._episodes[episode][1] if episode in self._episodes else None

    async def put(self, partition: int, episode: str, told: Told) -> None:
        self._episodes[episode] = partition, told
        await self._producer.send(DELIVERIES, packs.pack(told), key=self._key(episode), partition=partition)

    async def load(self, partitions: set[int]) -> None:
        episodes: dict[str, tuple[int, Told]] = {}
        async for record in self._cluster.read(DELIVERIES):
            if record.partition in partitions and record.key.startswith(self._prefix):
                episode = record.key.removeprefix(self._prefix).decode()
                if record.value is None:
                    episodes.pop(episode, None)
                else:
                    episodes[episode] = record.partition, packs.unpack(record.value, _DECODER)
        self._episodes = episodes

    def forget_closed(self) -> None:
        before_ms = wall_ms() - _KEEP_CLOSED_MS
        for episode, (partition, told) in list(self._episodes.items()):
            if told.state == "closed" and told.wall_ms < before_ms:
                del self._episodes[episode]
                self._producer.send(DELIVERIES, None, key=self._key(episode), partition=partition)

    def _key(self, episode: str) -> bytes:
        return self._prefix + episode.encode()
