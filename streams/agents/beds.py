"""Who lies in which bed, for every decoder.

An admission and a monitor's message are on different partitions, and a decoder that is catching up may meet them in
either order. So before it files a bed's values, each decoder reads all ADT messages up to the present for itself.
One of them stores the map, with how far it has read, so that the map outlives the messages.
"""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec
from aiokafka import AIOKafkaConsumer

from ardswatch.processors.errors import InputError
from ardswatch.streams.agents.arrival import arrival_ms
from ardswatch.streams.formats.beds import BedMap
from ardswatch.streams.formats.decoder import Decoded
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.topics import ADT, BEDS, MESSAGES
from ardswatch.streams.service.context import Context

_POSITIONS_KEY = b"\xffpositions"
_POSITIONS = msgspec.msgpack.Decoder(dict[tuple[str, int], int])
_MAY_BE_ADT = re.compile(rb"ADT|Encounter|Patient\"|admitted|discharged|\0")


class BedDirectory:
    def __init__(self, context: Context, consumer: AIOKafkaConsumer) -> None:
        self._context, self._consumer = context, consumer
        self._partitions = context.cluster.topic_partitions(MESSAGES, ADT)
        self._map = BedMap()
        self._unsaved: dict[str, bytes | None] | None = None  # None unless this decoder is the one that stores

    async def load(self) -> None:
        self._map, positions = BedMap(), {}
        async for record in self._context.cluster.read(BEDS):
            if record.key == _POSITIONS_KEY:
                positions = packs.unpack(record.value, _POSITIONS)
            else:
                self._map.restore(record.key.decode(), record.value)
        for partition in self._partitions:
            self._consumer.seek(partition, positions.get(partition, 0))

    async def catch_up(self) -> None:
        consumer = self._consumer
        for partition, end in (await consumer.end_offsets(self._partitions)).items():
            while await consumer.position(partition) < end:
                consumer.resume(partition)
                for record in (await consumer.getmany(partition, timeout_ms=200)).get(partition, ()):
                    if record.value and _MAY_BE_ADT.search(record.value):
                        with suppress(Exception):  # the decoder that owns the message reports its faults
                            self._learn(self._context.decoder.take(record.value, arrival_ms(record)))
                consumer.pause(partition)  # a fetch that waits for more would hold up the next request
                self._context.health.beat()

    def resolve(self, decoded: Decoded) -> None:
        """Give a bed's values to its patient."""
        decoded.adt = ()
        self._map.apply(decoded)

    async def keep(self, stores: bool) -> None:
        """Stay near the present, and store the changes if that is this decoder's job."""
        if not stores:
            self._unsaved = None
        elif self._unsaved is None:
            await self.load()
            self._unsaved = {}
        await self.catch_up()
        if self._unsaved is not None:
            positions = {tuple(each): await self._consumer.position(each) for each in self._partitions}
            rows = [(key.encode(), value) for key, value in self._unsaved.items()]
            await self._context.producer.send_all(BEDS, 0, [*rows, (_POSITIONS_KEY, packs.pack(positions))])
            self._unsaved.clear()

    def _learn(self, decoded: Decoded) -> None:
        decoded.at_beds = ()
        changes = self._map.apply(decoded)
        if self._unsaved is not None:
            self._unsaved |= changes


@asynccontextmanager
async def bed_directory(context: Context) -> AsyncIterator[BedDirectory]:
    async with context.cluster.consumer(MESSAGES, ADT, fetch_max_wait_ms=0) as consumer:
        consumer.pause(*consumer.assignment())
        directory = BedDirectory(context, consumer)
        try:
            await directory.load()
        except InputError as error:
            raise packs.UnusableDataError(str(error)) from None
        yield directory
