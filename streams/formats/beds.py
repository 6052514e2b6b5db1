"""Who lay in which bed when, for monitors that name a bed and no patient."""

from bisect import insort
from itertools import groupby
from typing import Final, NamedTuple

import msgspec
from msgspec import Struct

from ardswatch.processors.errors import InputError
from ardswatch.processors.events import RETRACTED, Event, Location, Merge, patient_key
from ardswatch.processors.variables import ID
from ardswatch.streams.formats.outcome import Decoded, Dropped, Placed

VERSION: Final = 1
_ENDS_OF_STAY = {(ID["discharged"], False), (ID["admitted"], True)}

_Bed = tuple[str, str]
_NOWHERE: Final = ("", "")


class _Move(NamedTuple):
    time_ms: int
    bed: _Bed
    facility: str = ""


class _Entry(Struct, array_like=True):
    version: int
    patient: str
    authority: str
    moves: list[_Move]


Changes = dict[str, bytes | None]
"""Entries to store under their patients' keys; None deletes one."""


class BedMap:
    """An entry is one patient's moves. A patient's messages have one reader, so no two processes write one entry.

    A bed belongs to whoever came to it last, until they leave. It never falls back to an earlier patient whose
    discharge was missed. Each bed remembers a few occupants, so memory follows the number of beds.
    """

    def __init__(self, kept: int = 16) -> None:
        self._kept = kept  # occupants of a bed, and moves of a patient
        self._entries: dict[str, _Entry] = {}
        self._occupants: dict[_Bed, dict[str, int]] = {}  # each patient's latest arrival

    def __len__(self) -> int:
        return len(self._entries)

    def apply(self, decoded: Decoded) -> Changes:
        """Learn from a message's ADT events, and move its bed-only values to `events`, or else to `dropped`."""
        changed: set[str] = set()
        for placed in decoded.adt:
            self._learn(placed, changed)
        for placed in decoded.at_beds:
            self._resolve(placed, decoded)
        decoded.at_beds = ()
        return {key: msgspec.json.encode(self._entries[key]) if key in self._entries else None for key in changed}

    def restore(self, key: str, value: bytes | None) -> None:
        """Take in a change, from storage or from another process."""
        if value is not None and msgspec.json.decode(value)[0] > VERSION:
            raise InputError("the stored bed map is from a newer version of ardswatch")
        self._put(key, msgspec.json.decode(value, type=_Entry) if value else None, set())

    def _learn(self, placed: Placed, changed: set[str]) -> None:
        event = placed.event
        moves = [
            _Move(time_ms, _NOWHERE)
            for time_ms, variable, _, status, _ in event.readings
            if (variable, status == RETRACTED) in _ENDS_OF_STAY
        ]
        patient, authority = event.patient, event.authority
        for notice in event.notices:
            if isinstance(notice, Location):
                moves.append(_Move(notice.time_ms, _bed(notice), placed.facility.casefold()))
            elif isinstance(notice, Merge) and (prior := self._entries.get(key := patient_key(patient, authority))):
                self._put(key, None, changed)
                patient, authority, moves = notice.patient, notice.authority, prior.moves
        key = patient_key(patient, authority)
        known = self._entries[key].moves if key in self._entries else []
        if placed.is_update and (
            known[-1].bed == _NOWHERE
            if known
            else any(self._owner(one.bed, one.facility, one.time_ms) for one in moves)
        ):
            return  # most likely about a visit that is over, and must not take its old bed from the patient now in it
        merged = known[:]
        for move in moves:
            if move not in merged:
                insort(merged, move, key=lambda one: one.time_ms)
        # An update that repeats the bed is no arrival, and must not take the bed from someone who came since.
        merged = [next(same) for _, same in groupby(merged, key=lambda one: one[1:])][-self._kept :]
        if merged != known and any(move.bed != _NOWHERE for move in merged):
            self._put(key, _Entry(VERSION, patient, authority, merged), changed)

    def _put(self, key: str, entry: _Entry | None, changed: set[str]) -> None:
        changed.add(key)
        if old := self._entries.pop(key, None):
            for move in old.moves:
                self._occupants.get(move.bed, {}).pop(key, None)
        if entry is None:
            return
        self._entries[key] = entry
        arrivals = {move.bed: move.time_ms for move in entry.moves if move.bed != _NOWHERE}
        for bed, time_ms in arrivals.items():
            self._occupants.setdefault(bed, {})[key] = time_ms
        for bed in arrivals:
            if len(self._occupants[bed]) > self._kept:
                self._forget_earliest(self._occupants[bed], changed)

    def _forget_earliest(self, occupants: dict[str, int], changed: set[str]) -> None:
        earliest = min(occupants, key=occupants.__getitem__)
        del occupants[earliest]
        if not any(earliest in self._occupants.get(move.bed, ()) for move in self._entries[earliest].moves):
            self._put(earliest, None, changed)

    def _resolve(self, placed: Placed, decoded: Decoded) -> None:
        event = placed.event
        location = next(notice for notice in event.notices if isinstance(notice, Location))
        bed, facility = _bed(location), placed.facility.casefold()
        owners = {time_ms: self._owner(bed, facility, time_ms) for time_ms in {one[0] for one in event.readings}}
        events: dict[tuple[str, str], Event] = {}
        for reading in event.readings:
            if (owner := owners[reading[0]]) is None:
                decoded.dropped.append(Dropped("empty_bed"))
                continue
            if owner not in events:
                events[owner] = Event(*owner, event.known_ms, [], (), event.received_ms, event.replay)
            events[owner].readings.append(reading)
        decoded.events += events.values()
        if len(event.notices) > 1:
            decoded.dropped.append(Dropped("no_patient", detail="a report must name its patient"))

    def _owner(self, bed: _Bed, facility: str, time_ms: int) -> tuple[str, str] | None:
        arrivals = [
            (move, self._entries[key])
            for key in self._occupants.get(bed, ())
            for move in self._entries[key].moves
            if move.bed == bed and move.time_ms <= time_ms and (not facility or move.facility in ("", facility))
        ]
        if not arrivals or len({move.facility for move, _ in arrivals} - {""}) > 1:
            return None
        latest_ms = max(move.time_ms for move, _ in arrivals)
        present = {
            (entry.patient, entry.authority)
            for move, entry in arrivals
            if move.time_ms == latest_ms and [one for one in entry.moves if one.time_ms <= time_ms][-1] == move
        }
        return present.pop() if len(present) == 1 else None


def _bed(location: Location) -> _Bed:
    """A ward alone is no bed: it would give every monitor on it to the last patient admitted."""
    return (location.unit.casefold(), location.bed.casefold()) if location.bed else _NOWHERE
