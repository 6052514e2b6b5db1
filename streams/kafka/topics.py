"""The topics of the pipeline. None keeps patient data for ever."""

from typing import NamedTuple

MAX_RECORD_BYTES = 8 << 20
"""The largest record of any topic that ardswatch creates, with its key and headers."""
RECEIVED_HEADER = "ardswatch-received"
"""When a gateway took the message, in milliseconds since the Unix epoch."""


class Topic(NamedTuple):
    """`by_patient` topics have equal partition counts, so that a patient has the same partition in all of them."""

    name: str
    retention_days: float | None = None  # None follows --retention-days
    compacted: bool = False
    partitions: int | None = None  # None follows --partitions
    by_patient: bool = False
    compressed: bool = False  # never a topic that others read: their client may lack the codec


MESSAGES = Topic("icu.messages", by_patient=True, compressed=True)
ADT = Topic("icu.adt")
IMAGING = Topic("icu.imaging")
INBOUND = (Topic("icu.vitals"), Topic("icu.ventilator"), Topic("icu.labs"), ADT, IMAGING)
EVENTS = Topic("ardswatch.events", by_patient=True, compressed=True)
ASSESSMENTS = Topic("ardswatch.assessments", by_patient=True, compressed=True)
RISK = Topic("ards.risk", by_patient=True)
ALERTS = Topic("ards.alerts", by_patient=True)
DEAD_LETTERS = Topic("ardswatch.dead-letters", retention_days=14, partitions=1)
RESENT = Topic("ardswatch.dead-letters-resent", retention_days=15, partitions=1)
BEDS = Topic("ardswatch.beds", retention_days=180, compacted=True, partitions=1)
# State is deleted when a patient leaves. The time limit is for a service that was switched off.
PATIENT_STATE = Topic("ardswatch.patient-state", retention_days=90, compacted=True, by_patient=True, compressed=True)
FUSION_STATE = Topic("ardswatch.fusion-state", retention_days=90, compacted=True, by_patient=True, compressed=True)

PIPELINE = (
    MESSAGES,
    *INBOUND,
    EVENTS,
    ASSESSMENTS,
    RISK,
    ALERTS,
    DEAD_LETTERS,
    RESENT,
    BEDS,
    PATIENT_STATE,
    FUSION_STATE,
)

DECODER_GROUP, AGENTS_GROUP = "decoder", "agents"
