"""Patients as changelog records: a header, and one record for each hour of the window that has gone quiet.

Hours that have just changed travel inside the header, and move to records of their own one checkpoint later. So
whichever write a crash cuts off, the last header that got through describes a whole and consistent patient.
"""

from collections.abc import Iterator, Mapping
from typing import TypeAlias, TypeVar

import msgspec
from msgspec import Struct

from ardswatch.processors.errors import InputError
from ardswatch.processors.stay import PatientState
from ardswatch.processors.voided import Voided
from ardswatch.processors.window import Window

STATE_FORMAT = 1

Change: TypeAlias = tuple[str, bytes | None]
"""A key and its new value; None deletes it. The order of changes matters."""

HEADER_PREFIX = "p/"
_Stored = TypeVar("_Stored")


class Header(Struct, array_like=True):
    state: PatientState
    voided: Voided
    horizon_ms: int
    fine_since_ms: int
    quiet_hours: list[int]
    fresh_hours: dict[int, bytes]


def pack(state: object) -> bytes:
    """Stored state: one byte for the format's version, then MessagePack."""
    return bytes([STATE_FORMAT]) + msgspec.msgpack.encode(state)


def unpack(packed: bytes, kind: type[_Stored]) -> _Stored:
    if packed[0] != STATE_FORMAT:
        raise InputError(f"stored state has format {packed[0]}, and this release reads format {STATE_FORMAT}: upgrade")
    return msgspec.msgpack.decode(packed[1:], type=kind)


def hour_key(key: str, hour: int) -> str:
    return f"{hour}/{key}"


class Snapshot:
    """What the changelog holds of one patient."""

    __slots__ = ("fresh_hours", "key", "quiet_hours")

    def __init__(self, key: str) -> None:
        self.key = key
        self.quiet_hours: set[int] = set()
        self.fresh_hours: dict[int, bytes] = {}

    def save(self, state: PatientState, window: Window) -> Iterator[Change]:
        changed, window.changed_hours = window.changed_hours, set()
        for hour, packed in self.fresh_hours.items():
            if hour not in changed:
                self.quiet_hours.add(hour)
                yield hour_key(self.key, hour), pack(packed)
        self.fresh_hours = {hour: rows for hour in changed if (rows := window.pack_hour(hour))}
        outdated = sorted(self.quiet_hours & changed)
        self.quiet_hours -= changed
        quiet = sorted(self.quiet_hours)
        header = Header(state, window.voided, window.horizon_ms, window.fine_since_ms, quiet, self.fresh_hours)
        yield HEADER_PREFIX + self.key, pack(header)
        yield from ((hour_key(self.key, hour), None) for hour in outdated)

    def delete(self) -> Iterator[Change]:
        yield HEADER_PREFIX + self.key, None
        yield from ((hour_key(self.key, hour), None) for hour in sorted(self.quiet_hours))

    def load(self, stored: Mapping[str, bytes]) -> tuple[PatientState, Window]:
        header = unpack(stored[HEADER_PREFIX + self.key], Header)
        window = Window()
        window.voided, window.horizon_ms, window.fine_since_ms = header.voided, header.horizon_ms, header.fine_since_ms
        self.fresh_hours = header.fresh_hours
        # An hour is missing only if it was deleted after a later header, or has outlived the changelog's retention.
        self.quiet_hours = {hour for hour in header.quiet_hours if hour_key(self.key, hour) in stored}
        for hour in sorted(self.quiet_hours | self.fresh_hours.keys()):
            window.unpack_hour(self.fresh_hours.get(hour) or unpack(stored[hour_key(self.key, hour)], bytes))
        return header.state, window
