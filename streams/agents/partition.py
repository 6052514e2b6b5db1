"""One agent's work on one partition, and the order in which that work becomes durable.

1. Outputs are written as soon as they are made.
2. At a checkpoint, once those are confirmed, the changed rows of state go to the changelog.
3. The position of the next record follows them, in the same partition of the changelog.
4. The offset is committed, for operators to see.

A crash between any two steps repeats work and loses none: each patient's rows say which record they have seen.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

import msgspec
from aiokafka import ConsumerRecord

from ardswatch.processors.errors import InputError
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.cluster import Cluster, KafkaUnavailableError
from ardswatch.streams.kafka.producer import FencedError, Producer
from ardswatch.streams.kafka.topics import Topic

CHECKPOINT_EVERY_S = 15.0
CHECKPOINT_WHEN_QUIET_S = 0.5
_CLAIM_EVERY_S = 6 * 3600  # Kafka forgets a producer's epoch after a day without writes
_MOST_FAILED_COMMITS = 5
_STEP_BYTES = 128 << 10  # bounds how long one step holds the event loop
_INBOX_BYTES = 1 << 20
CLAIM_KEY, PROGRESS_KEY = b"\xffclaim", b"\xffprogress"  # not UTF-8, so no patient's key


class Progress(msgspec.Struct):
    """How far a partition's state has read."""

    partitions: int
    position: int = 0
    sources: dict[str, tuple[int, int]] = {}  # the last (position, written_ms) of each source of events


_PROGRESS = msgspec.msgpack.Decoder(Progress)


class Logic(Protocol):
    """The clinical logic of a partition."""

    def step(self, records: Sequence[ConsumerRecord], progress: Progress, out: Producer) -> "Step": ...
    @property
    def changes(self) -> Callable[[], Iterable[tuple[str, bytes | None]]]: ...


class Step(NamedTuple):
    written: Sequence[Awaitable[object]]
    had_data: bool  # as opposed to ticks alone
    on_written: Callable[[], None] | None = None


class Stage(NamedTuple):
    name: str
    source: Topic
    changelog: Topic
    restore: Callable[[int, dict[str, bytes]], Logic]  # from a partition's number and rows


class Hooks(NamedTuple):
    """What a partition asks of the consumer that feeds it."""

    commit: Callable[[int], Awaitable[bool]]
    log_start: Callable[[], Awaitable[int]]
    count_lost: Callable[[int], None]
    fail: Callable[[Exception], None]


class Partition:
    def __init__(self, stage: Stage, number: int, cluster: Cluster, hooks: Hooks) -> None:
        self.stage, self.number = stage, number
        self.recovered = False
        self.logic: Logic | None = None
        self.changelog_offset = -1  # of the last record that this worker wrote
        self.progress = Progress(cluster.partitions[stage.source.name])
        self.oldest_waiting_ms: int | None = None
        self.busy_since_s: float | None = None
        self._cluster, self._hooks = cluster, hooks
        self._rows: dict[bytes, bytes] = {}  # until the logic takes them
        self._producer: Producer | None = None
        self._task: asyncio.Task[None] | None = None
        self._saving: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()
        self._inbox: list[ConsumerRecord] = []
        self._inbox_bytes = 0
        self._expected = self._saved = 0
        self._committed, self._failed_commits = -1, 0
        self._must_seek = True
        self._gap_to: int | None = None
        self._wake, self._room = asyncio.Event(), asyncio.Event()
        self._room.set()
        self._fed_s = self._claimed_s = self._saved_s = self._data_s = time.monotonic()

    async def claim(self) -> bool:
        """Shut out every earlier owner. True if no one else has written since this worker did."""
        async with self._turn:
            await self._finish_checkpoint()
            if self._producer is not None:
                await self._producer.close()
            fence = self._cluster.group(f"{self.stage.name}-{self.number}")
            self._producer = Producer(self._cluster, fence=fence)
            before = self.changelog_offset
            self.changelog_offset = await self._producer.send(
                self.stage.changelog, packs.pack(None), key=CLAIM_KEY, partition=self.number
            )
            self._claimed_s = time.monotonic()
            self._fed_s, self._must_seek = self._claimed_s, True
            return self.changelog_offset == before + 1

    def recover(self, records: list[ConsumerRecord]) -> None:
        """Take in part of the changelog, which ends with this worker's claim."""
        for record in records:
            if record.value is None:
                self._rows.pop(record.key, None)
            else:
                self._rows[record.key] = record.value
        self.recovered = records[-1].offset >= self.changelog_offset

    async def start(self, log_end: int) -> None:
        """Build the logic from the recovered rows, and begin to work."""
        rows, self._rows = self._rows, {}
        rows.pop(CLAIM_KEY, None)
        if stored := rows.pop(PROGRESS_KEY, None):
            progress = packs.unpack(stored, _PROGRESS)
            if progress.partitions != self.progress.partitions:
                raise packs.UnusableDataError(
                    f"the patients' state was saved for {progress.partitions} partitions, and the topics now have "
                    f"{self.progress.partitions}; start afresh under a new --topic-prefix"
                )
            self.progress = progress
        self._expected = self._saved = self.progress.position
        if self._expected > log_end:
            raise packs.UnusableDataError(
                f"the saved state is ahead of topic {self._cluster.name(self.stage.source)}, which has been emptied or "
                "made anew; start afresh under a new --topic-prefix"
            )
        try:
            named = {key.decode(): value for key, value in rows.items()}
            self.logic = await asyncio.to_thread(self.stage.restore, self.number, named)
        except InputError as error:
            raise packs.UnusableDataError(str(error)) from None
        self._fed_s = time.monotonic()
        self._task = asyncio.create_task(self._work())

    def position_to_seek(self) -> int | None:
        must_seek, self._must_seek = self._must_seek, False
        return self._expected if must_seek else None

    def starved_for_s(self, end_offset: int) -> float:
        """How long Kafka has held records for this partition without any arriving."""
        if end_offset <= self._expected or not self._room.is_set():
            self._fed_s = time.monotonic()
        return time.monotonic() - self._fed_s

    async def wait_for_room(self) -> None:
        await self._room.wait()

    def take(self, records: list[ConsumerRecord]) -> None:
        """Accept consecutive records, as far as they carry on from the last."""
        self._fed_s = time.monotonic()
        if self.logic is None or records[-1].offset < self._expected:
            return
        if records[0].offset > self._expected:
            self._gap_to = records[0].offset
        else:
            fresh = [record for record in records if record.offset >= self._expected]
            self._inbox += fresh
            self._inbox_bytes += sum(record.serialized_value_size for record in fresh)
            self._expected = fresh[-1].offset + 1
            self.oldest_waiting_ms = self.oldest_waiting_ms or fresh[0].timestamp
            if self._inbox_bytes > _INBOX_BYTES:
                self._room.clear()
        self._wake.set()

    async def save(self) -> None:
        """Checkpoint now, as the partition is about to be given up."""
        async with self._turn:
            if self.logic is not None and self._task is not None and not self._task.done():
                await self._finish_checkpoint()
                self._checkpoint()
                await self._finish_checkpoint()
                self._expected, self._must_seek = self.progress.position, True
                self._inbox, self._inbox_bytes, self.oldest_waiting_ms = [], 0, None
                self._room.set()

    async def close(self) -> None:
        self._room.set()
        self.logic = None
        for task in (self._task, self._saving):
            if task is not None and not task.cancel() and not task.cancelled():
                task.exception()  # already reported, or of no more interest
        if self._producer is not None:
            await self._producer.close()

    async def _work(self) -> None:
        try:
            while True:
                if not self._inbox:
                    self._wake.clear()
                    timer = asyncio.get_running_loop().call_later(CHECKPOINT_WHEN_QUIET_S, self._wake.set)
                    await self._wake.wait()
                    timer.cancel()
                self.busy_since_s = now_s = time.monotonic()
                async with self._turn:
                    if self._inbox:
                        await self._step()
                    elif self._gap_to is not None:
                        await self._close_gap()
                    quiet = not self._inbox and now_s - max(self._data_s, self._saved_s) >= CHECKPOINT_WHEN_QUIET_S
                    due = quiet or self._round_at(now_s) > self._round_at(self._saved_s)
                    if due or (self._saving and self._saving.done()):
                        await self._finish_checkpoint()
                    if due:
                        self._checkpoint()
                if now_s - self._claimed_s > _CLAIM_EVERY_S and not await self.claim():
                    raise FencedError()
                self.busy_since_s = None
                await asyncio.sleep(0)
        except Exception as error:
            self._room.set()
            self._hooks.fail(error)

    def _round_at(self, time_s: float) -> int:
        """Partitions take turns at their checkpoints, so that an alert never waits behind several."""
        return int(time_s / CHECKPOINT_EVERY_S + self.number / self.progress.partitions)

    async def _step(self) -> None:
        assert self.logic is not None and self._producer is not None
        count = size = 0
        while count < len(self._inbox) and size < _STEP_BYTES:
            size += self._inbox[count].serialized_value_size
            count += 1
        records, self._inbox = self._inbox[:count], self._inbox[count:]
        self._inbox_bytes -= size
        if self._inbox_bytes <= _INBOX_BYTES:
            self._room.set()
        step = self.logic.step(records, self.progress, self._producer)
        for written in step.written:
            await written
        if step.on_written:
            step.on_written()
        self.progress.position = records[-1].offset + 1
        self.oldest_waiting_ms = self._inbox[0].timestamp if self._inbox else None
        if step.had_data:
            self._data_s = time.monotonic()

    def _checkpoint(self) -> None:
        """Take the changes now. Work goes on while they are written, as they follow from durable outputs alone."""
        assert self.logic is not None and self._producer is not None
        position, written = self.progress.position, None
        if position != self._saved:
            rows = [(key.encode(), value) for key, value in self.logic.changes()]
            rows.append((PROGRESS_KEY, packs.pack(self.progress)))
            written = self._producer.send_all(self.stage.changelog, self.number, rows)
            self._saved, self._saved_s = position, time.monotonic()
        if position != self._committed:
            self._saving = asyncio.create_task(self._commit_after(written, position))

    async def _commit_after(self, written: Awaitable[int] | None, position: int) -> None:
        if written is not None:
            self.changelog_offset = await written
        if await self._hooks.commit(position):
            self._committed, self._failed_commits = position, 0
        elif written is not None:  # so Kafka is there
            self._failed_commits += 1
            if self._failed_commits >= _MOST_FAILED_COMMITS:
                raise KafkaUnavailableError("Kafka takes the agents' writes and not their commits")

    async def _finish_checkpoint(self) -> None:
        if self._saving is not None:
            await self._saving
            self._saving = None

    async def _close_gap(self) -> None:
        """Records are missing. Read them again, unless Kafka has deleted them; then say so and go on."""
        self._gap_to = None
        lost = await self._hooks.log_start() - self._expected
        if lost > 0 and not self._inbox:
            if self._expected:
                self._hooks.count_lost(lost)
            self._expected = self.progress.position = self._expected + lost
        self._must_seek = True
