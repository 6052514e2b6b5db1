"""How a gateway hands a raw message on."""

import logging
from collections.abc import Awaitable, Callable

Publish = Callable[[str, bytes, int], Awaitable[object]]
"""(key, message, received_ms). Returns once the message is durable, and raises if it could not be made so."""

_log = logging.getLogger(__name__)


async def published(publish: Publish, key: str, raw: bytes, received_ms: int) -> bool:
    try:
        await publish(key, raw, received_ms)
    except ConnectionError:  # Kafka's health is reported elsewhere, and once
        return False
    except Exception as error:
        _log.error("could not store a message: %s", type(error).__name__)
        return False
    return True
