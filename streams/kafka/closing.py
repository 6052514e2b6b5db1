"""Stop an aiokafka client without waiting long for a broker, and without losing a cancellation."""

import asyncio
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.errors import KafkaError

_PATIENCE_S = 3
_stopping: set[asyncio.Task[None]] = set()  # the event loop keeps no task alive


async def stop_client(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    """aiokafka's `stop` swallows any cancellation that reaches it, so it gets a task of its own."""
    task = asyncio.create_task(_stop(client))
    _stopping.add(task)
    task.add_done_callback(_stopping.discard)
    await asyncio.wait([task], timeout=_PATIENCE_S + 1)


async def _stop(client: AIOKafkaConsumer | AIOKafkaProducer) -> None:
    try:
        with suppress(TimeoutError, KafkaError):
            async with asyncio.timeout(_PATIENCE_S):  # leaving a group needs a broker
                await client.stop()
    finally:
        await (client.client if isinstance(client, AIOKafkaProducer) else client._client).close()
