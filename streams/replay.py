"""Send stored stays as HL7, as an integration engine would."""

import asyncio
import heapq
import ssl
import time
import zlib
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager
from itertools import count
from typing import TYPE_CHECKING, NamedTuple

from ardswatch.processors.errors import InputError
from ardswatch.processors.events import Event, patient_key
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.formats.hl7.writer import encode
from ardswatch.streams.mllp.client import MllpClient

if TYPE_CHECKING:
    from ardswatch.streams.kafka.cluster import Cluster

PATIENCE_S = 120.0
"""How long a receiver that has been reached may be away before the replay gives up."""

_BACKLOG = 256
_KAFKA_BACKLOG = 4096
_RETRY_S = 0.25


class Message(NamedTuple):
    due_ms: int
    lane: str  # the same for a patient and all those merged with them, whose order matters
    event: Event


Send = Callable[[Message], Awaitable[None]]


def interleave(stays: Iterable[list[Event]], beds: int) -> Iterator[Message]:
    """Fill `beds` beds at once, and each again as its stay ends. Only `due_ms` is shifted, never an event's time.

    >>> stay = lambda patient, *times: [Event(patient, "", time_ms, []) for time_ms in times]
    >>> stays = [stay("a", 50, 60), stay("b", 900, 930), stay("c", 7, 8)]
    >>> [(message.event.patient, message.due_ms) for message in interleave(stays, beds=2)]
    [('a', 0), ('b', 0), ('a', 10), ('c', 10), ('c', 11), ('b', 30)]
    """
    waiting, serials = filter(None, stays), count()
    playing: list[tuple[int, int, int, list[Event]]] = []

    def admit(due_ms: int) -> bool:
        if stay := next(waiting, None):
            heapq.heappush(playing, (due_ms, next(serials), 0, stay))
        return bool(stay)

    while len(playing) < beds and admit(0):
        pass
    while playing:
        due_ms, serial, place, stay = heapq.heappop(playing)
        yield Message(due_ms, patient_key(stay[0].patient, stay[0].authority), stay[place])
        if place + 1 < len(stay):
            gap_ms = max(0, stay[place + 1].known_ms - stay[place].known_ms)
            heapq.heappush(playing, (due_ms + gap_ms, serial, place + 1, stay))
        else:
            admit(due_ms)


async def replay(messages: Iterable[Message], send: Send, speed: float = 0) -> int:
    """Send at `speed` times real time, or at 0 as fast as the receiver takes them. Gives the number sent."""
    started_s, sent = time.monotonic(), 0
    for sent, message in enumerate(messages, 1):
        wait_s = started_s + message.due_ms / 1000 / speed - time.monotonic() if speed else 0
        if wait_s > 0 or sent % 64 == 0:
            await asyncio.sleep(max(wait_s, 0))
        await send(message)
    return sent


@asynccontextmanager
async def to_mllp(
    host: str, port: int, connections: int = 64, tls: ssl.SSLContext | None = None, patience_s: float = PATIENCE_S
) -> AsyncIterator[Send]:
    """Leaves once every message has been accepted. A patient stays on one connection."""
    queues: list[asyncio.Queue[Event | None]] = [asyncio.Queue(_BACKLOG) for _ in range(connections)]
    was_reached = False

    async def deliver(client: MllpClient, message: bytes) -> None:
        nonlocal was_reached
        deadline_s = time.monotonic() + patience_s
        while True:
            try:
                ack = await client.send(message)
            except OSError as error:
                trouble = f"no answer ({error.strerror or str(error) or 'timed out'})"
            else:
                was_reached, trouble = True, f"{ack.code} {ack.text}"
                if ack.accepted:
                    return
                if not ack.retry:
                    raise InputError(f"{host}:{port} refused a message: {trouble}")
            if not was_reached or time.monotonic() > deadline_s:
                raise InputError(f"{host}:{port} is not taking messages: {trouble}")
            await asyncio.sleep(_RETRY_S)

    async def empty(queue: asyncio.Queue[Event | None]) -> None:
        async with MllpClient(host, port, tls=tls) as client:
            while event := await queue.get():
                await deliver(client, encode(event))

    try:
        async with asyncio.TaskGroup() as tasks:
            for queue in queues:
                tasks.create_task(empty(queue))
            yield lambda message: queues[zlib.crc32(message.lane.encode()) % connections].put(message.event)
            for queue in queues:
                await queue.put(None)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


@asynccontextmanager
async def to_kafka(cluster: "Cluster") -> AsyncIterator[Send]:
    """Writes where the gateways do, keyed by patient. Leaves once every message is durable."""
    from ardswatch.streams.kafka.producer import Producer
    from ardswatch.streams.kafka.topics import MESSAGES

    await asyncio.to_thread(cluster.find_topics, [MESSAGES])
    unconfirmed: deque[asyncio.Future[int]] = deque()
    async with Producer(cluster, timeout_s=PATIENCE_S) as producer:

        async def send(message: Message) -> None:
            key = patient_key(message.event.patient, message.event.authority).encode()
            headers = [("received", b"%d" % wall_ms())]
            unconfirmed.append(producer.send(MESSAGES, encode(message.event), key=key, headers=headers))
            while unconfirmed and (len(unconfirmed) > _KAFKA_BACKLOG or unconfirmed[0].done()):
                await unconfirmed.popleft()

        yield send
        await asyncio.gather(*unconfirmed)
