"""Stored stays, held as columns until each patient's events are wanted."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ardswatch.processors.events import Event, Merge, Notice

Column: TypeAlias = NDArray[Any]
Identity: TypeAlias = tuple[str, str]
"""(patient, authority)."""

_ROWS_AT_ONCE = 100_000
_KNOWN_MS = attrgetter("known_ms")


class Rows(NamedTuple):
    """Readings as columns. `patient` holds positions in a list of identities."""

    patient: Column
    known_ms: Column
    time_ms: Column
    variable: Column
    value: Column
    status: Column
    rank: Column

    def take(self, positions: Column) -> "Rows":
        return Rows(*(column[positions] for column in self))


class _Narrow:
    """Whole numbers in as few bytes as they need: hourly times take two, and a constant takes none."""

    def __init__(self, column: Column) -> None:
        self._base, self._step = int(column.min()), 0
        if column.max() > self._base:
            offsets = column.astype(np.int64) - self._base
            self._step = int(np.gcd.reduce(offsets[np.flatnonzero(np.diff(offsets, prepend=0))]))
            steps = offsets // self._step
            self._steps = steps.astype(np.min_scalar_type(steps.max()))

    def take(self, positions: Column) -> Column:
        if not self._step:
            return np.full(len(positions), self._base)
        return self._steps[positions].astype(np.int64) * self._step + self._base


class _Block:
    """One batch of rows, sorted by patient. Blocks are never joined, so no step needs a second copy of them all."""

    def __init__(self, rows: Rows) -> None:
        if (np.diff(rows.patient) < 0).any():
            rows = rows.take(np.argsort(rows.patient, kind="stable"))
        self._starts = np.flatnonzero(np.diff(rows.patient, prepend=-1)).astype(np.int32)
        self.patients = rows.patient[self._starts].astype(np.int32)
        self.sizes = np.diff(self._starts, append=len(rows.patient)).astype(np.int32)
        self._delay_ms = _Narrow(rows.known_ms - rows.time_ms)
        self._time_ms, self._status, self._rank = _Narrow(rows.time_ms), _Narrow(rows.status), _Narrow(rows.rank)
        self._variable = rows.variable.astype(np.uint8)
        self._value = rows.value.astype(np.float64)

    def gather(self, patients: Column) -> Rows | None:
        """The rows of these patients, numbered by their position in `patients`."""
        found = np.searchsorted(self.patients, patients).clip(max=len(self.patients) - 1)
        numbers = np.flatnonzero(self.patients[found] == patients)
        if not len(numbers):
            return None
        starts, sizes = self._starts[found[numbers]], self.sizes[found[numbers]]
        at = np.repeat(starts - (sizes.cumsum() - sizes), sizes) + np.arange(sizes.sum())
        time_ms = self._time_ms.take(at)
        return Rows(
            np.repeat(numbers, sizes),
            time_ms + self._delay_ms.take(at),
            time_ms,
            self._variable[at],
            self._value[at],
            self._status.take(at),
            self._rank.take(at),
        )


_NO_ROWS = Rows(*[np.empty(0, np.int64)] * len(Rows._fields))


class Stays:
    """Iterating gives one list of events for each patient, with one event for each time at which something was known.

    Patients who were merged share a list. A selection shares its columns with the whole; a chunk has its own.

    >>> stays = Stays.from_events([Event("7", "", 9, [(9, 0, 80.0, 1, 0)]), Event("7", "", 5, [(5, 0, 70.0, 1, 0)])])
    >>> [[event.known_ms for event in events] for events in stays]
    [[5, 9]]
    """

    def __init__(
        self,
        identities: Sequence[Identity],
        blocks: Sequence[_Block],
        notices: Mapping[int, Sequence[tuple[int, Notice]]],
        groups: Sequence[tuple[int, ...]],
    ) -> None:
        self._identities, self._blocks, self._notices, self._groups = identities, blocks, notices, groups
        self._sizes = np.zeros(len(identities), np.int64)
        for block in blocks:
            self._sizes[block.patients] += block.sizes

    @staticmethod
    def from_events(events: Iterable[Event]) -> "Stays":
        builder = StaysBuilder()
        builder.add_events(events)
        return builder.build()

    def __len__(self) -> int:
        return len(self._groups)

    @property
    def identities(self) -> list[Identity]:
        """Every patient, in the order of iteration."""
        return [self._identities[patient] for group in self._groups for patient in group]

    @property
    def reading_count(self) -> int:
        return int(self._sizes[list(chain.from_iterable(self._groups))].sum())

    def where(self, keep: Callable[[str], bool]) -> "Stays":
        """The patients whose identifier passes the test, with those whom they were merged with."""
        groups = [group for group in self._groups if any(keep(self._identities[patient][0]) for patient in group)]
        return Stays(self._identities, self._blocks, self._notices, groups)

    def select(self, patients: Iterable[str]) -> "Stays":
        return self.where(frozenset(patients).__contains__)

    def __getitem__(self, part: slice) -> "Stays":
        return Stays(self._identities, self._blocks, self._notices, self._groups[part])

    def rows(self) -> Rows:
        """All readings, by patient and then as they became known. `patient` is a position in `identities`."""
        return self._gather(self._groups)

    def spans_ms(self) -> dict[Identity, tuple[int, int]]:
        """When each patient's first and last readings became known."""
        spans = {}
        for groups in self._runs(_ROWS_AT_ONCE):
            patients, rows = list(chain.from_iterable(groups)), self._gather(groups)
            for number, first, size in zip(
                *np.unique(rows.patient, return_index=True, return_counts=True), strict=True
            ):
                spans[self._identities[patients[number]]] = (
                    int(rows.known_ms[first]),
                    int(rows.known_ms[first + size - 1]),
                )
        return spans

    def with_notices(self, added: Mapping[Identity, Sequence[tuple[int, Notice]]]) -> "Stays":
        """Add (known_ms, notice) pairs, other than merges, to patients who are already here."""
        notices = dict(self._notices)
        for number, identity in enumerate(self._identities):
            if identity in added:
                notices[number] = [*notices.get(number, ()), *added[identity]]
        return Stays(self._identities, self._blocks, notices, self._groups)

    def chunks(self, readings: int = _ROWS_AT_ONCE) -> Iterator["Stays"]:
        """Consecutive parts of about this many readings, made one at a time and small to pickle."""
        for groups in self._runs(readings):
            numbers = {patient: number for number, patient in enumerate(chain.from_iterable(groups))}
            rows = self._gather(groups)
            yield Stays(
                [self._identities[patient] for patient in numbers],
                [_Block(rows)] if len(rows.patient) else [],
                {number: self._notices[patient] for patient, number in numbers.items() if patient in self._notices},
                [tuple(numbers[patient] for patient in group) for group in groups],
            )

    def __iter__(self) -> Iterator[list[Event]]:
        for groups in self._runs(_ROWS_AT_ONCE):
            patients = list(chain.from_iterable(groups))
            rows = self._gather(groups)
            bounds = pairwise(np.searchsorted(rows.patient, np.arange(len(patients) + 1)).tolist())
            for group in groups:
                parts = [self._events(patient, rows, *next(bounds)) for patient in group]
                yield parts[0] if len(parts) == 1 else sorted(chain.from_iterable(parts), key=_KNOWN_MS)

    def _runs(self, readings: int) -> Iterator[Sequence[tuple[int, ...]]]:
        start = size = 0
        for stop, group in enumerate(self._groups, 1):
            size += sum(int(self._sizes[patient]) for patient in group)
            if size >= readings or stop == len(self._groups):
                yield self._groups[start:stop]
                start, size = stop, 0

    def _gather(self, groups: Sequence[tuple[int, ...]]) -> Rows:
        patients = np.fromiter(chain.from_iterable(groups), np.int32)
        parts = [part for block in self._blocks if (part := block.gather(patients))] or [_NO_ROWS]
        rows = parts[0] if len(parts) == 1 else Rows(*map(np.concatenate, zip(*parts, strict=True)))
        next_patient = np.diff(rows.patient)
        if ((next_patient < 0) | (next_patient == 0) & (np.diff(rows.known_ms) < 0)).any():
            return rows.take(np.lexsort((rows.known_ms, rows.patient)))
        return rows

    def _events(self, number: int, rows: Rows, start: int, stop: int) -> list[Event]:
        patient, authority = self._identities[number]
        events = []
        if stop > start:
            known_ms = rows.known_ms[start:stop]
            readings: list[Any] = list(zip(*[column[start:stop].tolist() for column in rows[2:]], strict=True))
            firsts = [0, *((known_ms[1:] != known_ms[:-1]).nonzero()[0] + 1).tolist()]
            events = [
                Event(patient, authority, known, readings[first:after], (), 0, True)
                for known, first, after in zip(known_ms[firsts].tolist(), firsts, [*firsts[1:], None], strict=True)
            ]
        for known, notice in self._notices.get(number, ()):
            at = bisect_left(events, known, key=_KNOWN_MS)
            if at == len(events) or events[at].known_ms != known:
                events.insert(at, Event(patient, authority, known, [], replay=True))
            events[at].notices += (notice,)
        return events


class StaysBuilder:
    """Collects rows and notices in any order. What is known at the same time keeps the order in which it was added."""

    def __init__(self) -> None:
        self._numbers: dict[Identity, int] = {}
        self._blocks: list[_Block] = []
        self._notices: defaultdict[int, list[tuple[int, Notice]]] = defaultdict(list)

    def number(self, patient: str, authority: str) -> int:
        """What stands for this patient in `Rows.patient`."""
        return self._numbers.setdefault((patient, authority), len(self._numbers))

    def add_rows(self, rows: Rows) -> None:
        """The values must be canonical and plausible. Nothing counts as known before its own time."""
        if len(rows.patient):
            known_ms = np.maximum(rows.known_ms, rows.time_ms)
            self._blocks.append(_Block(rows._replace(patient=rows.patient.astype(np.int64), known_ms=known_ms)))

    def add_notice(self, patient: int, known_ms: int, notice: Notice) -> None:
        self._notices[patient].append((max(known_ms, notice.time_ms), notice))

    def add_events(self, events: Iterable[Event]) -> None:
        pending: list[tuple[float, ...]] = []
        for event in events:
            if not event.readings and not event.notices:
                continue
            head = (self.number(event.patient, event.authority), event.known_ms)
            pending += [head + reading for reading in event.readings]
            for notice in event.notices:
                self.add_notice(*head, notice)
            if len(pending) >= _ROWS_AT_ONCE:
                self._add_tuples(pending)
                pending = []
        self._add_tuples(pending)

    def _add_tuples(self, rows: list[tuple[float, ...]]) -> None:
        table = np.array(rows, [(name, np.float64 if name == "value" else np.int64) for name in Rows._fields])
        self.add_rows(Rows(*(table[name] for name in Rows._fields)))

    def build(self) -> Stays:
        identities = list(self._numbers)
        present = set(self._notices).union(*(block.patients.tolist() for block in self._blocks))
        group_of = {patient: [patient] for patient in sorted(present)}
        for patient, notices in self._notices.items():
            for _, notice in notices:
                if isinstance(notice, Merge):
                    # A survivor with no data of their own still ties together all who were merged into them.
                    survivor = self.number(notice.patient, notice.authority)
                    small, large = sorted((group_of[patient], group_of.setdefault(survivor, [survivor])), key=len)
                    if small is not large:
                        large += small
                        group_of.update(dict.fromkeys(small, large))
        distinct = {id(group): group for group in group_of.values()}.values()
        groups = [tuple(sorted(present.intersection(group))) for group in distinct]
        return Stays(identities, self._blocks, dict(self._notices), groups)
