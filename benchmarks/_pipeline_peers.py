"""The pipeline on Quix Streams and on textbook Faust: `python -m benchmarks._pipeline_peers NAME SERVERS PREFIX`.

Both call our mapping and our clinical logic. Both keep live patients in memory and store only the rows that a message
changed, which is the cheapest way to be durable in a framework that may commit after any message.
"""

import base64
import gc
import sys
import tempfile
import time
from collections.abc import Callable

import msgspec

from ardswatch.models.engine import Engine
from ardswatch.processors.events import Event
from ardswatch.processors.records import Alert, Risk
from ardswatch.streams.formats.decoder import Profiles
from ardswatch.streams.formats.hl7.reader import Hl7Reader
from benchmarks._service import REPLAYED
from benchmarks.hl7_decode import Mapping


class Clinic:
    def __init__(self) -> None:
        self.mapping = Mapping()
        self.mapping._reader = Hl7Reader(Profiles(REPLAYED))
        self._engine = Engine()
        self._ward, self._fusion = self._engine.new_ward(), self._engine.new_fusion()
        self._position = 0
        gc.set_threshold(100_000)  # as `serve` does
        gc.freeze()

    def take(self, events: list[Event], store: Callable[[str, bytes | None], object]) -> list[Risk | Alert]:
        for event in events:
            self._position += 1
            self._ward.apply(event, self._position)
        for key, value in self._ward.changes():
            store(key, value)
        assessments, _ = self._ward.drain()
        if not assessments:
            return []
        self._engine.bundle.forecast(assessments)
        for assessment in assessments:
            self._fusion.apply(assessment)
        for key, value in self._fusion.changes():
            store(f"fusion/{key}", value)
        risks, alerts = self._fusion.drain()
        return [*risks, *alerts]


def quix(servers: str, prefix: str, parser: str) -> None:
    from quixstreams import Application, State

    clinic = Clinic()
    parse = getattr(clinic.mapping, f"by_{parser}")

    def process(raw: bytes, state: State) -> list[Risk | Alert]:
        events = parse(raw, int(time.time() * 1000))
        return clinic.take(events, lambda key, value: state.set_bytes(key, value) if value else state.delete(key))

    with tempfile.TemporaryDirectory() as folder:
        app = Application(
            servers,
            consumer_group=f"{prefix}ardswatch-peer",
            auto_offset_reset="earliest",
            state_dir=folder,
            loglevel="ERROR",
        )
        outputs = {
            Risk: app.topic(f"{prefix}ards.risk", value_serializer="bytes"),
            Alert: app.topic(f"{prefix}ards.alerts", value_serializer="bytes"),
        }
        frame = app.dataframe(app.topic(f"{prefix}icu.messages", value_deserializer="bytes"))
        frame = frame.apply(process, stateful=True, expand=True)
        for kind, topic in outputs.items():
            frame.filter(lambda each, kind=kind: isinstance(each, kind)).apply(msgspec.json.encode).to_topic(topic)
        app.run()


def textbook_faust(servers: str, prefix: str) -> None:
    import faust
    import hl7

    class Row(faust.Record):
        packed: str

    clinic = Clinic()

    def fields(segment: hl7.Segment) -> list[str]:
        return [str(field) for field in segment]

    with tempfile.TemporaryDirectory() as folder:
        app = faust.App(
            f"{prefix}ardswatch-peer",
            broker=f"kafka://{servers}",
            store="memory://",
            datadir=folder,
            web_enabled=False,
            topic_partitions=2,
            stream_recovery_delay=0,
        )
        table = app.Table("patients", value_type=Row, partitions=2)
        outputs = {Risk: app.topic(f"{prefix}ards.risk"), Alert: app.topic(f"{prefix}ards.alerts")}

        def store(key: str, value: bytes | None) -> None:
            if value:
                table[key] = Row(base64.b64encode(value).decode())
            else:
                table.pop(key, None)

        @app.agent(app.topic(f"{prefix}icu.messages", value_serializer="raw"))
        async def process(stream: faust.Stream) -> None:
            async for key, raw in stream.items():
                msh, pid, pv1, obr, *results = map(fields, hl7.parse(raw.decode()))
                events = clinic.mapping._map(["MSH", *msh[2:]], pid, pv1, obr, results, int(time.time() * 1000))
                for output in clinic.take(events, store):
                    await outputs[type(output)].send(key=key, value=msgspec.json.encode(output))

        faust.Worker(app, loglevel="ERROR", quiet=True).execute_from_commandline()


if __name__ == "__main__":
    name, *place = sys.argv[1:]
    textbook_faust(*place) if name == "faust" else quix(*place, name)
