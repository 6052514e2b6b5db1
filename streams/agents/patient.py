"""The patient agent: events and ticks in, assessments with their forecasts out."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Awaitable, Sequence

from aiokafka import ConsumerRecord

from ardswatch.models.engine import Engine
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.events import patient_key
from ardswatch.streams.agents.meters import Meters
from ardswatch.streams.agents.partition import Progress, Step
from ardswatch.streams.agents.poison import Quarantine
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.cluster import key_hash
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import ASSESSMENTS, EVENTS

_ENTRY_BITS = 16  # an entry's position is its record's offset, then its place in the record
_ASSESSMENTS_IN_A_RECORD = 100


class PatientAgent:
    def __init__(self, engine: Engine, meters: Meters, number: int, rows: dict[str, bytes]) -> None:
        self._engine, self._meters, self._number = engine, meters, number
        self.ward = engine.new_ward()
        self.ward.restore(rows)
        self.changes = self.ward.changes

    def step(self, records: Sequence[ConsumerRecord], progress: Progress, out: Producer) -> Step:
        ward, quarantine = self.ward, Quarantine(out, self._meters)
        span = records[0].timestamp, records[-1].timestamp
        forwards: dict[int, packs.Run] = defaultdict(lambda: packs.Run(f"{packs.MERGES}{self._number}", *span, [], []))
        applied = 0
        for record in records:
            try:
                pack = packs.unpack_events(record.value)
            except Exception as error:
                quarantine.add(record, error)
                continue
            position = record.offset << _ENTRY_BITS
            for run in pack.runs:
                for event in run.events[_repeats(run, progress) :]:
                    position += 1
                    applied += 1
                    try:
                        ward.apply(event, position)
                    except Exception as error:
                        quarantine.add(record, error, packs.pack_events([event]))
                    while ward.forwards:
                        moved = ward.forwards.pop(0)
                        onward = forwards[
                            key_hash(patient_key(moved.patient, moved.authority).encode()) % progress.partitions
                        ]
                        onward.positions.append(position)
                        onward.events.append(moved)
            if pack.tick is not None:
                try:
                    ward.tick(pack.tick, position + 1)
                except Exception as error:
                    quarantine.add(record, error, packs.pack_events([], pack.tick))
        self._meters.events.inc(applied)

        assessments, _ = ward.drain()
        self._meters.backlog.inc(sum(each.replay and each.time_ms >= each.wall_ms > 0 for each in assessments))
        self._forecast(assessments)
        written: list[Awaitable[object]] = [*quarantine.written]
        for start in range(0, len(assessments), _ASSESSMENTS_IN_A_RECORD):
            some = packs.pack(assessments[start : start + _ASSESSMENTS_IN_A_RECORD])
            written.append(out.send(ASSESSMENTS, some, partition=self._number))
        for partition, run in forwards.items():
            written += [out.send(EVENTS, packed, partition=partition) for packed in packs.pack_runs([run])]
        return Step(written, had_data=bool(applied))

    def _forecast(self, assessments: list[Assessment]) -> None:
        """The criteria need no model, so a failure of the model costs only the forecast of the patient at fault."""
        if not assessments:
            return
        try:
            with self._meters.forecast_seconds.time():
                self._engine.bundle.forecast(assessments)
        except Exception as error:
            if len(assessments) > 1:
                for assessment in assessments:
                    self._forecast([assessment])
            else:
                self._meters.forecast_failed(error)
                assessments[0].status = "insufficient_data" if assessments[0].status == "ok" else assessments[0].status


def _repeats(run: packs.Run, progress: Progress) -> int:
    """How many of a run's first events the log already holds. Notes the rest as seen."""
    if not run.source or not run.positions:
        return 0
    position, written_ms = progress.sources.get(run.source, (-1, -1))
    repeats = bisect_right(run.positions, position) if run.first_ms <= written_ms else 0
    if repeats < len(run.positions):
        progress.sources[run.source] = run.positions[-1], max(run.last_ms, written_ms)
    return repeats
