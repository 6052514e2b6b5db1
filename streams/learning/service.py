"""The `learner` service. Workers share the partitions of the assessments, as the agents do. It changes no forecast.

A partition's state is stored before its offset is committed, and repeats change nothing, so a crash loses no label.
"""

import asyncio
import math
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from prometheus_client import Counter, Gauge

from ardswatch.models.bundle import Bundle
from ardswatch.models.engine import Engine
from ardswatch.models.examples import SAMPLED_EVERY_H, fresh_values
from ardswatch.models.learning.promotion import summary_of
from ardswatch.processors.assessment import Assessment
from ardswatch.processors.errors import InputError
from ardswatch.processors.times import HOUR_MS
from ardswatch.streams.kafka import packs
from ardswatch.streams.kafka.cluster import try_to_commit
from ardswatch.streams.kafka.topics import ASSESSMENTS
from ardswatch.streams.learning import store
from ardswatch.streams.roles.learning import LEARNER_STATE
from ardswatch.streams.service.context import Context

if TYPE_CHECKING:
    from ardswatch.models.learning.drift import Drift

_SAVE_EVERY_S = 300.0
_QUIET_MS = 1000
_LAST_SAVE_S = 3.0
_KEPT_SAMPLES = 200
_GAUGES = {
    "hours": ("learner_labelled_hours", "Hourly forecasts of the model in use whose outcome is known."),
    "onsets": ("learner_onsets", "Onsets that followed those forecasts within 12 h."),
    "warnings": ("learner_labelled_warnings", "Early warnings of the model in use whose outcome is known."),
    "predicted_over_observed": ("learner_predicted_over_observed_ratio", "Mean risk over the share that came true."),
    "warning_precision": ("learner_warning_precision_ratio", "Share of the labelled warnings that an onset followed."),
    "slope": ("learner_recalibration_slope", "Of the log odds, in the recalibration that could be promoted."),
    "intercept": ("learner_recalibration_intercept", "Of the log odds, in the recalibration that could be promoted."),
}


async def run(context: Context) -> None:
    engine: Engine = context.settings.engine or Engine()
    bundle, drift = await asyncio.to_thread(_load, engine)
    learner = _Learner(context, bundle, drift)
    # Labels are 12 h old, so a few large fetches do as well as many prompt ones, and cost less.
    fetching: dict[str, Any] = {"fetch_min_bytes": 1 << 18, "fetch_max_wait_ms": _QUIET_MS // 2}
    async with context.cluster.consumer(ASSESSMENTS, group="learner", listener=learner, **fetching) as consumer:
        context.health.ready()
        try:
            while True:
                await learner.step(consumer)
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(_LAST_SAVE_S):
                    await learner.save(consumer)


def _load(engine: Engine) -> "tuple[Bundle, Drift]":
    from ardswatch.models.learning.drift import Drift  # river takes a second to import

    return engine.bundle, Drift(engine.bundle.manifest.reference)


class _Learner(ConsumerRebalanceListener):
    def __init__(self, context: Context, bundle: Bundle, drift: "Drift") -> None:
        self._context, self._bundle, self._drift = context, bundle, drift
        self._learned: dict[int, store.Learned] = {}
        self._unsaved: dict[TopicPartition, int] = {}
        self._has_moved = self._saw_replay = False
        self._saved_s = time.monotonic()
        self._primed: set[int] = set()

        metric = context.metrics.get
        self._gauges = {key: metric(Gauge, *described) for key, described in _GAUGES.items()}
        self._changes = metric(Counter, "input_changes_total", "Abrupt changes in an input.", ["variable", "kind"])
        shift = metric(Gauge, "input_shift_ratio", "Recent median less the model's, in its IQRs.", ["variable"])
        for variable in drift.inputs:
            shift.labels(variable).set_function(partial(drift.shift, variable))
            for kind in ("level", "presence"):
                self._changes.labels(variable, kind)
        self._show()

    def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        self._has_moved = True

    def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._has_moved = True

    async def step(self, consumer: AIOKafkaConsumer) -> None:
        batches = await consumer.getmany(timeout_ms=_QUIET_MS)
        if self._has_moved:  # the consumer is back at the committed offsets, so the state goes back too
            await self._restore({each.partition for each in consumer.assignment()})
        for partition, records in batches.items():
            for record in records:
                if learned := self._learned.get(partition.partition):
                    self._learn(learned, record.value)
                    self._unsaved[partition] = record.offset + 1
                await asyncio.sleep(0)  # the alert path shares this loop
        waited_s = time.monotonic() - self._saved_s
        replay_ended = self._saw_replay and not batches and waited_s >= _LAST_SAVE_S  # its result is wanted at once
        if self._unsaved and (waited_s >= _SAVE_EVERY_S or replay_ended):
            await self.save(consumer)
            await asyncio.to_thread(self._show)

    async def save(self, consumer: AIOKafkaConsumer) -> None:
        offsets, self._unsaved, self._saved_s = self._unsaved, {}, time.monotonic()
        self._saw_replay = False
        if self._has_moved or not offsets:
            return
        for _, partition in offsets:
            self._learned[partition].outcomes.forget_the_long_gone()
            await self._context.producer.send(
                LEARNER_STATE, packs.pack(self._learned[partition]), key=b"%d" % partition
            )
        if not self._has_moved:
            await try_to_commit(consumer, offsets)  # or else the next owner reads these records again

    async def _restore(self, partitions: set[int]) -> None:
        self._has_moved, self._unsaved = False, {}
        stored = await store.load(self._context.cluster)
        self._learned = {partition: stored.get(partition) or store.Learned() for partition in partitions}
        for partition in partitions - self._primed:
            for sample in self._learned[partition].samples:
                self._drift.update(np.frombuffer(sample, np.float32))
                await asyncio.sleep(0)
        self._primed |= partitions
        await asyncio.to_thread(self._show)

    def _learn(self, learned: store.Learned, record: bytes) -> None:
        try:
            entries = packs.unpack_assessments(record)
        except packs.UnusableDataError:
            raise
        except InputError:  # the fusion agent reports it
            return
        for entry in entries:
            self._saw_replay |= isinstance(entry, Assessment) and entry.replay
            if (
                isinstance(entry, Assessment)
                and learned.outcomes.apply(entry, self._bundle.policy)
                and _is_sampled(entry)
            ):
                sample = fresh_values(np.frombuffer(entry.latest, np.float32))
                learned.samples = [*learned.samples[1 - _KEPT_SAMPLES :], sample.tobytes()]
                for changed in self._drift.update(sample):
                    self._changes.labels(*changed).inc()

    def _show(self) -> None:
        for key, value in summary_of(store.tally_of(self._learned, self._bundle.version)).items():
            self._gauges[key].set(math.nan if value is None else value)


def _is_sampled(assessment: Assessment) -> bool:
    """Patients take turns, so that the morning's blood tests do not look like a change."""
    return (assessment.clock_ms // HOUR_MS + zlib.crc32(assessment.patient.encode())) % SAMPLED_EVERY_H == 0
