"""When a raw message reached us."""

from aiokafka import ConsumerRecord

from ardswatch.streams.clock import wall_ms
from ardswatch.streams.kafka.topics import RECEIVED_HEADER

_BROKER_CLOCK = 1


def arrival_ms(record: ConsumerRecord, now_ms: int = 0) -> int:
    """A gateway's stamp, else the broker's, else now: a producer's own timestamp may be anything."""
    stamp_ms = now_ms = now_ms or wall_ms()
    if record.timestamp_type == _BROKER_CLOCK:
        stamp_ms = record.timestamp
    for name, value in record.headers:
        if name == RECEIVED_HEADER and value and value.isdigit():
            stamp_ms = int(value[:16])
    return stamp_ms if 0 < stamp_ms < now_ms else now_ms
