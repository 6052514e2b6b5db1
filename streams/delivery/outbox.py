"""The alerts that wait for one receiver. Each patient has a queue, so that one patient's trouble holds up no other."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Final, get_args

import msgspec
from prometheus_client import Counter, Gauge

from ardswatch.processors.records import Alert
from ardswatch.processors.times import DAY_MS
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.delivery.paging import Skip, Told, is_late, is_opening, step_of, why_skip
from ardswatch.streams.delivery.receiver import NotDeliveredError, Receiver
from ardswatch.streams.delivery.told import ToldSoFar
from ardswatch.streams.service.context import Metrics
from ardswatch.streams.service.logs import describe

FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S: Final = 30
STEP_ASIDE_AFTER_REFUSALS: Final = 5
GIVE_UP_AFTER_MS = DAY_MS
_LOG_EVERY_S: Final = 60
_log = logging.getLogger(__name__)


@dataclass(eq=False, slots=True)
class Letter:
    alert: Alert
    record: bytes
    partition: int
    offset: int
    written_ms: int
    tries: int = 0
    refusals: int = 0
    refused_since_ms: int = 0
    next_try_s: float = 0
    settled: bool = False


@dataclass(slots=True)
class _Queue:
    letters: list[Letter] = field(default_factory=list)
    grown: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None

    def next_letter(self) -> Letter:
        """The first, unless the receiver keeps refusing it: then other episodes go ahead between its tries."""
        firsts: dict[str, Letter] = {}
        for letter in self.letters:
            if firsts.setdefault(letter.alert.episode, letter).refusals < STEP_ASIDE_AFTER_REFUSALS:
                return firsts[letter.alert.episode]
        return min(firsts.values(), key=lambda letter: letter.next_try_s)


class Outbox:
    """`settle` returns once all alerts that follow from the data now in Kafka have been added."""

    def __init__(
        self,
        receiver: Receiver,
        told: ToldSoFar,
        settle: Callable[[int], Awaitable[None]],
        metrics: Metrics,
        marked_too: bool,
    ) -> None:
        self.trouble: str | None = None
        self.failure: BaseException | None = None
        self._receiver, self._told, self._settle, self._marked_too = receiver, told, settle, marked_too
        self._queues: dict[tuple[str, str], _Queue] = {}
        self._slots = asyncio.Semaphore(receiver.at_once)
        self._failures_in_a_row = 0
        self._logged_s = float("-inf")

        name = receiver.name
        tries = metrics.get(Counter, "delivery_tries_total", "Tries to deliver an alert.", ["receiver", "outcome"])
        skips = metrics.get(Counter, "delivery_skipped_total", "Alerts not delivered.", ["receiver", "cause"])
        self._tries = {outcome: tries.labels(name, outcome) for outcome in ("delivered", "failed", "refused")}
        self._skips = {cause: skips.labels(name, cause) for cause in (*get_args(Skip), "abandoned")}
        backlog = metrics.get(Gauge, "delivery_backlog_alerts", "Alerts that wait for a receiver.", ["receiver"])
        backlog.labels(name).set_function(lambda: len(self.letters()))
        oldest = metrics.get(Gauge, "delivery_backlog_seconds", "Age of the oldest of them, or 0.", ["receiver"])
        oldest.labels(name).set_function(
            lambda: max([0, *(time.time() - letter.written_ms / 1000 for letter in self.letters())])
        )

    def letters(self) -> list[Letter]:
        return [letter for queue in self._queues.values() for letter in queue.letters]

    def add(self, letter: Letter) -> None:
        patient = letter.alert.patient, letter.alert.authority
        queue = self._queues.get(patient)
        if queue is None:
            if self._skipped(letter, []):
                return
            queue = self._queues[patient] = _Queue()
            queue.task = asyncio.create_task(self._empty(patient, queue))
        queue.letters.append(letter)
        queue.grown.set()

    async def clear(self) -> None:
        """What was waiting has not been committed, so it will be read again."""
        tasks = [queue.task for queue in self._queues.values() if queue.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        self._queues.clear()

    async def _empty(self, patient: tuple[str, str], queue: _Queue) -> None:
        try:
            while queue.letters:
                letter = queue.next_letter()
                queue.grown.clear()
                if (pause_s := letter.next_try_s - time.monotonic()) > 0:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(pause_s):
                            await queue.grown.wait()
                elif await self._is_done(letter, queue):
                    queue.letters.remove(letter)
            del self._queues[patient]
        except Exception as error:
            self.failure = error

    def _skipped(self, letter: Letter, waiting: list[Letter]) -> bool:
        alert = letter.alert
        cause = why_skip(alert, self._told.get(alert.episode), (other.alert for other in waiting), wall_ms())
        if self._marked_too and cause in ("replay", "silenced"):
            return False
        if cause:
            self._skips[cause].inc()
        return cause is not None

    async def _is_done(self, letter: Letter, queue: _Queue) -> bool:
        alert = letter.alert
        if self._skipped(letter, queue.letters):
            return True
        if is_opening(alert) and not (letter.settled or alert.replay) and is_late(alert, wall_ms()):
            await self._settle(letter.written_ms)  # the end of its episode may be on the way
            letter.settled = True
            return False
        told = self._told.get(alert.episode)
        if told is None or (told.state == "closed" and is_opening(alert)):
            told = Told("perhaps", told.step if told else 0, told.round + 1 if told else 1, wall_ms())
            await self._told.put(letter.partition, alert.episode, told)
        async with self._slots:
            if self._skipped(letter, queue.letters):  # the wait for a slot may have been long
                return True
            if not await self._send(letter, told):
                return self._is_abandoned(letter)
        state = "open" if is_opening(alert) else "closed"
        told = msgspec.structs.replace(told, state=state, step=step_of(alert), wall_ms=wall_ms())
        await self._told.put(letter.partition, alert.episode, told)
        return True

    async def _send(self, letter: Letter, told: Told) -> bool:
        try:
            await self._receiver.send(letter.alert, letter.record, told)
        except (NotDeliveredError, OSError) as error:
            await self._note_failure(letter, error)
            return False
        self._tries["delivered"].inc()
        self._failures_in_a_row, self.trouble = 0, None
        return True

    async def _note_failure(self, letter: Letter, error: Exception) -> None:
        refused = isinstance(error, NotDeliveredError) and error.refused
        self._tries["refused" if refused else "failed"].inc()
        self.trouble = f"not delivering: {error if isinstance(error, NotDeliveredError) else describe(error)}"
        if time.monotonic() - self._logged_s > _LOG_EVERY_S:
            self._logged_s = time.monotonic()
            _log.warning("%s", self.trouble, extra={"receiver": self._receiver.name, "alert": letter.alert.id})
        pause_s = min(LONGEST_PAUSE_S, FIRST_PAUSE_S * 2 ** min(letter.tries, 20))
        letter.tries, letter.next_try_s = letter.tries + 1, time.monotonic() + pause_s * random.uniform(0.7, 1)
        if refused:
            letter.refusals, letter.refused_since_ms = letter.refusals + 1, letter.refused_since_ms or wall_ms()
            return
        self._failures_in_a_row += 1
        if self._failures_in_a_row > self._receiver.at_once:  # holds the slot, so that a long backlog is no flood
            await asyncio.sleep(FIRST_PAUSE_S)

    def _is_abandoned(self, letter: Letter) -> bool:
        """Only an end is ever given up: a start is tried for as long as its episode is open."""
        if is_opening(letter.alert) or not letter.refusals or wall_ms() - letter.refused_since_ms < GIVE_UP_AFTER_MS:
            return False
        self._skips["abandoned"].inc()
        place = {"receiver": self._receiver.name, "alert": letter.alert.id}
        _log.error("gave up on an end that the receiver has refused for a day", extra=place)
        return True
