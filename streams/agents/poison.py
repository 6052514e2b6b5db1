"""An entry that an agent cannot take goes to dead letters, and the partition goes on."""

import asyncio
import logging

from aiokafka import ConsumerRecord

from ardswatch.processors.errors import InputError
from ardswatch.streams.agents.meters import Meters
from ardswatch.streams.kafka.dead_letters import bury
from ardswatch.streams.kafka.packs import UnusableDataError
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.service.logs import describe

_log = logging.getLogger(__name__)


class Quarantine:
    def __init__(self, producer: Producer, meters: Meters) -> None:
        self._producer, self._meters = producer, meters
        self.written: list[asyncio.Future[int]] = []

    def add(self, record: ConsumerRecord, error: Exception, part: bytes | None = None) -> None:
        if isinstance(error, UnusableDataError | MemoryError):
            raise error  # the fault is this process's, not the record's
        cause = "malformed" if isinstance(error, InputError) else "internal_error"
        place = {"topic": record.topic, "partition": record.partition, "offset": record.offset}
        _log.error("an agent sent a record to dead letters", extra=place, exc_info=error)
        self._meters.dead_letters.labels(cause).inc()
        self.written.append(bury(self._producer, record, cause, describe(error), part=part))
