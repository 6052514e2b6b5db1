"""Who saw which patients, and who did what."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable
from datetime import datetime
from typing import Final, Literal, NamedTuple

import msgspec
from msgspec import Struct

from ardswatch.processors.errors import InputError
from ardswatch.processors.times import to_datetime
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.delivery.versions import refuse_if_newer
from ardswatch.streams.kafka.cluster import Cluster
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.roles.board import AUDIT

AGAIN_AFTER_S: Final = 15 * 60
MOST_UNWRITTEN = 50_000
_PATIENTS_IN_A_RECORD: Final = 5000


class Subject(Struct, frozen=True, gc=False):
    patient: str
    authority: str


class Deed(Struct, frozen=True, gc=False):
    """A clinician's action. `onset` is that of the hypoxaemia at issue, and `lifts` the review that `clear` ended."""

    id: str
    kind: Literal["acknowledge", "snooze", "cardiac_cause", "not_ards", "ards", "clear"]
    alert: str | None = None
    minutes: int | None = None
    onset: datetime | None = None
    lifts: str | None = None


class AuditRecord(Struct, frozen=True, kw_only=True):
    """A `read` of a `resource`, or an `action`. A `failed_action` says that the user was told to try again."""

    schema: Literal[1] = 1
    time: datetime
    user: str
    address: str
    event: Literal["read", "action", "failed_action"]
    patients: list[Subject]
    resource: str | None = None
    action: Deed | None = None


class Visitor(NamedTuple):
    user: str
    address: str


class AuditBacklogError(Exception):
    """Too many reads are waiting to be written."""


class Audit:
    def __init__(self, patient_writer: Producer, prompt_writer: Producer) -> None:
        self._patient_writer, self._prompt_writer = patient_writer, prompt_writer
        self._seen: dict[tuple[Visitor, str], set[Subject]] = {}
        self._seen_since_s = time.monotonic()
        self._unwritten: set[asyncio.Future[int]] = set()

    def read(self, visitor: Visitor, resource: str, patients: Iterable[Subject]) -> None:
        """An open page asks every second, so a user's sight of a patient is recorded once in a quarter of an hour.

        The record waits in memory while Kafka is away, so that clinicians still see the last that was known.
        """
        if time.monotonic() - self._seen_since_s > AGAIN_AFTER_S:
            self._seen, self._seen_since_s = {}, time.monotonic()
        seen = self._seen.setdefault((visitor, resource), set())
        unseen = [patient for patient in dict.fromkeys(patients) if patient not in seen]
        if unseen and len(self._unwritten) >= MOST_UNWRITTEN:
            raise AuditBacklogError
        seen.update(unseen)
        for start in range(0, len(unseen), _PATIENTS_IN_A_RECORD):
            self._queue(_record(visitor, "read", unseen[start : start + _PATIENTS_IN_A_RECORD], resource=resource))

    async def action(self, visitor: Visitor, patient: Subject, deed: Deed) -> None:
        """Returns once the record is durable, or raises `KafkaUnavailableError`."""
        await self._prompt_writer.send(AUDIT, _record(visitor, "action", [patient], deed=deed))

    def failed_action(self, visitor: Visitor, patient: Subject, deed: Deed) -> None:
        self._queue(_record(visitor, "failed_action", [patient], deed=deed))

    async def finish(self) -> None:
        if self._unwritten:
            await asyncio.wait(self._unwritten, timeout=3)

    def _queue(self, record: bytes) -> None:
        written = self._patient_writer.send(AUDIT, record)
        self._unwritten.add(written)
        written.add_done_callback(self._settle)

    def _settle(self, written: asyncio.Future[int]) -> None:
        self._unwritten.discard(written)
        if written.cancelled() or written.exception():
            self._seen = {}  # so that the pages that are open get recorded again


def _record(
    visitor: Visitor,
    event: Literal["read", "action", "failed_action"],
    patients: list[Subject],
    resource: str | None = None,
    deed: Deed | None = None,
) -> bytes:
    now = to_datetime(wall_ms())
    user, address = visitor
    return msgspec.json.encode(
        AuditRecord(
            time=now, user=user, address=address, event=event, patients=patients, resource=resource, action=deed
        )
    )


async def read_trail(cluster: Cluster) -> AsyncIterator[AuditRecord]:
    """Oldest first."""
    decode = msgspec.json.Decoder(AuditRecord).decode
    async for record in cluster.read(AUDIT):
        try:
            yield decode(record.value)
        except (msgspec.DecodeError, TypeError):
            refuse_if_newer(record.value)
            raise InputError(f"record {record.offset} of {record.topic} is not an audit record") from None
