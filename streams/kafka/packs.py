"""The format of the internal topics: a version byte, then MessagePack that holds many entries.

Kafka's clients and Faust cost the same for a record however much it holds, so a record holds all that is ready.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec

from ardswatch.processors.actions import Action
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.errors import InputError
from ardswatch.processors.events import Event, Tick

VERSION = 1
MERGES = "merges/"
"""How the source of the events that a merged patient passes on begins."""
_HEAD = bytes([VERSION])
_RECORD_BYTES = 256 << 10
_T = TypeVar("_T")
_encode = msgspec.msgpack.Encoder().encode


class UnusableDataError(InputError):
    """Stored data that this process must neither skip nor guess at, such as a later release's. It stops the process."""


class Run(msgspec.Struct, array_like=True, gc=False):
    """Consecutive events from one source partition, each with the position there that it came from.

    A writer that restarts repeats its latest positions, which is how a reader knows a repeat. The times of the first
    and last source records tell that from a source topic that was made anew. An empty source is never a repeat.
    """

    source: str
    first_ms: int
    last_ms: int
    positions: list[int]
    events: list[Event]


class EventPack(msgspec.Struct, array_like=True, gc=False):
    """A record of `ardswatch.events`. The tick follows the events."""

    runs: list[Run]
    tick: Tick | None = None


_EVENTS = msgspec.msgpack.Decoder(EventPack)
_ASSESSMENTS = msgspec.msgpack.Decoder(list[Assessment | Action])


def pack(content: Any) -> bytes:
    return _HEAD + _encode(content)


def unpack(record: bytes | None, decoder: "msgspec.msgpack.Decoder[_T]") -> _T:
    """Raises `UnusableDataError`, or `InputError` for bytes that no release wrote."""
    if record and VERSION < record[0] < 9:  # text, which is what lands on a topic by mistake, starts at tab
        raise UnusableDataError(
            f"found data in format {record[0]}, from a newer ardswatch; this one reads format {VERSION}: upgrade it"
        )
    if not record or record[0] != VERSION:
        raise InputError("the record is not in ardswatch's internal format")
    try:
        return decoder.decode(memoryview(record)[1:])
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise InputError("the record is damaged") from None


def pack_events(events: Sequence[Event], tick: Tick | None = None) -> bytes:
    return pack(EventPack([Run("", 0, 0, [], list(events))] if events else [], tick))


def pack_runs(runs: list[Run], tick: Tick | None = None) -> list[bytes]:
    """As few records as hold the runs, in order, with none much larger than a Kafka batch."""
    record = pack(EventPack(runs, tick))
    if len(record) <= _RECORD_BYTES or sum(len(run.events) for run in runs) < 2:
        return [record]
    if len(runs) == 1:
        source, first_ms, last_ms, positions, events = msgspec.structs.astuple(runs[0])
        half = len(events) // 2
        runs = [
            Run(source, first_ms, last_ms, positions[part], events[part]) for part in (slice(half), slice(half, None))
        ]
    return pack_runs(runs[: len(runs) // 2]) + pack_runs(runs[len(runs) // 2 :], tick)


def unpack_events(record: bytes | None) -> EventPack:
    return unpack(record, _EVENTS)


def unpack_assessments(record: bytes | None) -> list[Assessment | Action]:
    return unpack(record, _ASSESSMENTS)
