"""The `agents` service: the patient agent and the fusion agent, on this worker's share of the partitions."""

from functools import partial
from typing import get_args

from prometheus_client import Gauge

from ardswatch.models.engine import Engine
from ardswatch.processors.events import FINAL, Event
from ardswatch.processors.records import Status
from ardswatch.processors.times import MINUTE_MS
from ardswatch.processors.variables import VARIABLES, Cadence
from ardswatch.streams.agents.app import Agents
from ardswatch.streams.agents.fusion import FusionAgent
from ardswatch.streams.agents.meters import Meters
from ardswatch.streams.agents.partition import Stage
from ardswatch.streams.agents.patient import PatientAgent
from ardswatch.streams.kafka.topics import ASSESSMENTS, EVENTS, FUSION_STATE, PATIENT_STATE
from ardswatch.streams.service.context import Context
from ardswatch.streams.service.settings import Settings


async def run(context: Context) -> None:
    engine: Engine = context.settings.engine
    meters = Meters(context.metrics)
    agents = Agents(
        context,
        [
            Stage("patient", EVENTS, PATIENT_STATE, partial(PatientAgent, engine, meters)),
            Stage("fusion", ASSESSMENTS, FUSION_STATE, partial(FusionAgent, engine, meters)),
        ],
    )

    def count(status: str) -> int:
        wards = (each.logic.ward for each in agents.partitions.values() if isinstance(each.logic, PatientAgent))
        return sum(patient.state.status == status for ward in wards for patient in ward.patients.values())

    patients = context.metrics.get(Gauge, "patients", "Patients in this worker's memory.", ["status"])
    for status in get_args(Status):
        patients.labels(status).set_function(partial(count, status))
    model = context.metrics.get(Gauge, "model_info", "The early-warning model in use.", ["version"])
    model.clear()
    model.labels(engine.bundle.version).set(1)
    await agents.run()


def prepare(settings: Settings) -> None:
    """Load the model and compile the features now: later that would stall the loop past the group's time-out."""
    measured = [each for each in VARIABLES if each.cadence in (Cadence.SIGNAL, Cadence.RESULT)]
    stay = [
        Event(
            "warm-up",
            "",
            at_ms,
            [(at_ms, each.id, (each.low + each.high) / 2, FINAL, 0) for each in measured],
            replay=True,
        )
        for at_ms in range(60 * MINUTE_MS, 600 * MINUTE_MS, 60 * MINUTE_MS)
    ]
    settings.engine = settings.engine or Engine()
    settings.engine.score([stay])
    settings.engine.bundle.warm_up()
