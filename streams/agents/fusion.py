"""The fusion agent: assessments and clinicians' actions in, risks and alerts out."""

from collections.abc import Awaitable, Sequence

import msgspec
from aiokafka import ConsumerRecord

from ardswatch.models.engine import Engine
from ardswatch.processors.actions import Action
from ardswatch.processors.events import patient_key
from ardswatch.processors.records import Alert, Risk
from ardswatch.streams.agents.meters import Meters
from ardswatch.streams.agents.partition import Progress, Step
from ardswatch.streams.agents.poison import Quarantine
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import ALERTS, RISK

_SILENCES = ("stale", "expired")  # no message caused these, so they have no latency
_to_json = msgspec.json.Encoder().encode


class FusionAgent:
    def __init__(self, engine: Engine, meters: Meters, number: int, rows: dict[str, bytes]) -> None:
        self._meters, self._number = meters, number
        self._fusion = engine.new_fusion()
        self._fusion.restore(rows)
        self.changes = self._fusion.changes

    def step(self, records: Sequence[ConsumerRecord], progress: Progress, out: Producer) -> Step:
        fusion, quarantine = self._fusion, Quarantine(out, self._meters)
        risks: list[Risk] = []
        alerts: list[Alert] = []
        risks_arrived_ms: list[int] = []
        alerts_arrived_ms: list[int] = []
        for record in records:
            try:
                entries = packs.unpack_assessments(record.value)
            except Exception as error:
                quarantine.add(record, error)
                continue
            for entry in entries:
                try:
                    if isinstance(entry, Action):
                        fusion.act(entry)
                    else:
                        fusion.apply(entry)
                except Exception as error:
                    quarantine.add(record, error, packs.pack([entry]))
                new_risks, new_alerts = fusion.drain()
                risks += new_risks
                alerts += new_alerts
                if entry.wall_ms and not isinstance(entry, Action) and entry.status not in _SILENCES:
                    risks_arrived_ms += [entry.wall_ms] * len(new_risks)
                    alerts_arrived_ms += [entry.wall_ms] * len(new_alerts)

        written: list[Awaitable[object]] = [*quarantine.written]
        for topic, outputs in ((ALERTS, alerts), (RISK, risks)):
            if outputs:
                keyed = [(patient_key(each.patient, each.authority).encode(), _to_json(each)) for each in outputs]
                written.append(out.send_all(topic, self._number, keyed))

        def measure() -> None:
            self._meters.published(len(risks), alerts, risks_arrived_ms, alerts_arrived_ms, wall_ms())

        return Step(written, had_data=True, on_written=measure)
