"""How long a worker with 2,000 full windows takes to recover, and another to take over from one that died."""

import asyncio
import json
import random
import time
from typing import Any

from ardswatch.models.engine import Engine
from ardswatch.processors.events import FINAL, Event, patient_key
from ardswatch.processors.snapshots import Snapshot
from ardswatch.processors.times import HOUR_MS, MINUTE_MS
from ardswatch.processors.variables import VARIABLES, Cadence
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import PATIENT_STATE, RISK
from benchmarks._service import bedside_message, key_of, new_cluster, own_broker, publish, row, served

_PATIENTS = 2000


async def _store_full_windows(cluster: Cluster) -> int:
    """Every signal each minute and every result each six hours, for 102 hours. Gives one patient's bytes."""
    rng, ward, now_ms = random.Random(0), Engine().new_ward(), int(time.time() * 1000)
    for position, time_ms in enumerate(range(now_ms - 102 * HOUR_MS, now_ms, MINUTE_MS)):
        cadences = (Cadence.SIGNAL, Cadence.RESULT) if position % 360 == 0 else (Cadence.SIGNAL,)
        measured = [each for each in VARIABLES if each.cadence in cadences]
        readings = [(time_ms, each.id, round(rng.uniform(each.low, each.high), 1), FINAL, 0) for each in measured]
        ward.apply(Event("model", "", time_ms, readings, received_ms=time_ms), position)
    (patient,) = ward.patients.values()
    hours = set(patient.window.changed_hours)
    patient.state.position = patient.state.assessed = -1
    packed = {hour: patient.window.pack_hour(hour) for hour in hours}

    class Packed:
        """The window, without packing the same hours again for each copy."""

        def __getattr__(self, name: str) -> Any:
            return packed.get if name == "pack_hour" else getattr(patient.window, name)

    async with Producer(cluster) as producer:
        for bed in range(_PATIENTS):
            patient.state.patient, patient.state.authority = f"ZQ{bed}", "LARKFIELD"
            snapshot, window = Snapshot(patient_key(f"ZQ{bed}", "LARKFIELD")), Packed()
            window.changed_hours = set(hours)
            # The second checkpoint gives each hour its own record, as a long stay has.
            rows = {key.encode(): value for _ in range(2) for key, value in snapshot.save(patient.state, window)}
            written = producer.send_all(
                PATIENT_STATE, cluster.partition_of(PATIENT_STATE, key_of(bed)), [*rows.items()]
            )
            if bed % 50 == 49:
                await written
        await written
    return sum(len(key) + len(value) for key, value in rows.items())


async def _until_scored(cluster: Cluster, beds: range) -> None:
    """Send these beds a gas, and wait for risks that show their stored windows."""
    async with cluster.consumer(RISK, start="latest") as consumer:
        await publish(cluster, [(key_of(bed), bedside_message(bed, int(time.time() * 1000), 70)) for bed in beds])
        waiting = {f"ZQ{bed}" for bed in beds}
        while waiting:
            risk = json.loads((await consumer.getone()).value)
            assert risk["status"] == "ok"
            waiting.discard(risk["patient"])


def measure() -> list[dict[str, Any]]:
    with own_broker() as broker:
        cluster = new_cluster(broker, "recovery")
        state_bytes = asyncio.run(_store_full_windows(cluster))
        started_s = time.monotonic()
        with served(cluster, "decoder", "agents") as (first, _):
            asyncio.run(_until_scored(cluster, range(10)))
            recovery_s = time.monotonic() - started_s
            resident_mb = first.memory_info().rss / 1e6
            with served(cluster, "decoder", "agents") as (second, _):
                asyncio.run(_until_scored(cluster, range(10, 20)))
                second.kill()
                started_s = time.monotonic()
                asyncio.run(_until_scored(cluster, range(20, 30)))
                takeover_s = time.monotonic() - started_s
    return [
        row(f"A new worker process until it scores, with {_PATIENTS:,} full windows", "s", recovery_s, 30),
        row(f"SIGKILL of a worker until another scores its {_PATIENTS // 2:,} patients", "s", takeover_s, 15),
        row("Stored state of a patient with every signal for 96 h", "KB", state_bytes / 1000, 200),
        row(f"A worker's memory with {_PATIENTS:,} full windows", "MB", resident_mb),
    ]


if __name__ == "__main__":
    for result in measure():
        print(result)
