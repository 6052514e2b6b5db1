"""The format of the internal topics: a version byte, then MessagePack that holds many entries.

Kafka's clients and Faust cost the same for a record however much it holds, so a record holds all that is ready.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from ardswatch.processors.errors import InputError
from ardswatch.processors.events import Event, Tick

VERSION = 1
_HEAD = bytes([VERSION])
_T = TypeVar("_T")
_encode = msgspec.msgpack.Encoder().encode


class NewerFormatError(InputError):
    """Data that a later release wrote. It is neither skipped nor guessed at."""


class Run(msgspec.Struct, array_like=True, gc=False):
    """Consecutive events from one source partition, each with the position there that it came from.

    A writer that restarts repeats its latest positions, which is how a reader knows a repeat. `written_ms`, the time
    of the last source record, tells a repeat from a source topic that was made anew. An empty source is never a repeat.
    """

    source: str
    written_ms: int
    positions: list[int]
    events: list[Event]


class EventPack(msgspec.Struct, array_like=True, gc=False):
    """A record of `ardswatch.events`. The tick follows the events."""

    runs: list[Run]
    tick: Tick | None = None


_EVENTS = msgspec.msgpack.Decoder(EventPack)


def pack(content: Any) -> bytes:
    return _HEAD + _encode(content)


def unpack(record: bytes | None, decoder: "msgspec.msgpack.Decoder[_T]") -> _T:
    """Raises `NewerFormatError`, or `InputError` for bytes that no release wrote."""
    if record and VERSION < record[0] < 9:  # text, which is what lands on a topic by mistake, starts at tab
        raise NewerFormatError(
            f"found data in format {record[0]}, from a newer ardswatch; this one reads format {VERSION}: upgrade it"
        )
    if not record or record[0] != VERSION:
        raise InputError("the record is not in ardswatch's internal format")
    try:
        return decoder.decode(memoryview(record)[1:])
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise InputError("the record is damaged") from None


def pack_events(events: Sequence[Event], tick: Tick | None = None) -> bytes:
    return pack(EventPack([Run("", 0, [], list(events))] if events else [], tick))


def unpack_events(record: bytes | None) -> EventPack:
    return unpack(record, _EVENTS)
