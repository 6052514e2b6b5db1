"""The film agent: DICOM on `icu.imaging` in; a finding for the patient, or a dead letter, out.

It has its own consumer group, connection and thread, so films that wait for Triton hold up nothing else. An offset is
committed after its film's outputs are written, and a film that is scored twice gives the same event.
"""

import asyncio
import logging
import time
from contextlib import suppress
from typing import Final, get_args

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaError
from prometheus_client import Counter, Gauge, Histogram

from ardswatch.models.film import dicom
from ardswatch.models.film.networks import RuntimeUnavailableError
from ardswatch.models.film.reading import film_of
from ardswatch.models.film.refusal import Kind, Refused, refusing_damage
from ardswatch.models.film.scorer import FilmScorer
from ardswatch.processors.events import Event
from ardswatch.streams.agents.arrival import arrival_ms
from ardswatch.streams.agents.lag import Lag
from ardswatch.streams.formats import outcome
from ardswatch.streams.formats.profiles import Profiles
from ardswatch.streams.imaging.gateway import REFUSED_HEADER
from ardswatch.streams.imaging.header import profile_of, study_of
from ardswatch.streams.imaging.previews import pack_preview
from ardswatch.streams.imaging.runtime import chosen_runtime
from ardswatch.streams.imaging.store import film_key
from ardswatch.streams.kafka.cluster import Cluster, try_to_commit
from ardswatch.streams.kafka.dead_letters import bury, dead_letter_counter
from ardswatch.streams.kafka.producer import Producer
from ardswatch.streams.kafka.topics import IMAGING
from ardswatch.streams.roles.imaging import PREVIEWS, RUNTIME_OPTIONS
from ardswatch.streams.service.context import Context
from ardswatch.streams.service.logs import describe

GROUP: Final = "films"
_RETRY_AFTER_S: Final = 1
_BUCKETS_S: Final = (0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 30)
_log = logging.getLogger(__name__)


async def run(context: Context) -> None:
    options = {option.name: getattr(context.settings, option.name) for option in RUNTIME_OPTIONS if option.name}
    scorer = FilmScorer(await asyncio.to_thread(chosen_runtime, **options))
    async with (
        Producer(context.cluster) as producer,
        context.cluster.consumer(IMAGING, group=GROUP, isolation_level="read_committed") as consumer,
    ):
        await _Agent(context, scorer, consumer, producer).run()


async def films_drained(cluster: Cluster) -> None:
    """Return once every film that is in Kafka now has become an event or a dead letter."""
    async with cluster.consumer(group=GROUP) as group:
        for partition, end in (await group.end_offsets(cluster.topic_partitions(IMAGING))).items():
            while (await group.committed(partition) or 0) < end:
                await asyncio.sleep(0.05)


class _Agent:
    def __init__(self, context: Context, scorer: FilmScorer, consumer: AIOKafkaConsumer, producer: Producer) -> None:
        self._context, self._scorer, self._consumer, self._producer = context, scorer, consumer, producer
        self._profiles = Profiles(context.settings.feeds)
        self._lag = Lag(context.metrics, GROUP, context.cluster)
        self._waiting = False
        get = context.metrics.get
        self._films = get(Counter, "films_total", "Films scored, or refused for this cause.", ["outcome"])
        self._films.labels("scored")
        self._seconds = get(Histogram, "film_inference_seconds", "Both networks, for one film.", buckets=_BUCKETS_S)
        self._failures = get(Counter, "film_inference_failures_total", "Tries that Triton failed. The film waits.")
        self._messages = get(Counter, "messages_total", "Messages read, refused ones included.", ["feed"])
        self._last = get(Gauge, "feed_last_message_timestamp_seconds", "Arrival of the latest message, or 0.", ["feed"])

    async def run(self) -> None:
        self._context.health.ready()
        try:
            while True:
                self._context.health.beat(120 + 6 * self._context.settings.triton_deadline)
                fetched = await self._consumer.getmany(timeout_ms=1000, max_records=1)
                if not fetched:
                    self._lag.report((partition, 0, None) for partition in self._consumer.assignment())
                    self._set_waiting(None)
                for partition, (record,) in fetched.items():
                    await self._step(partition, record)
        finally:
            self._lag.report([])

    async def _step(self, partition: TopicPartition, record: ConsumerRecord) -> None:
        behind = 1
        with suppress(KafkaError, AssertionError):  # the partition has just gone to another worker
            behind = (self._consumer.highwater(partition) or 0) - record.offset
        self._lag.report([(partition, behind, arrival_ms(record))])
        try:
            if dicom.is_dicom(record.value or b""):  # the rest are reports, which the decoder reads
                await self._settle(record)
        except RuntimeUnavailableError as error:
            self._failures.inc()
            self._set_waiting(error)
            with suppress(KafkaError, AssertionError):
                self._consumer.seek(partition, record.offset)
            await asyncio.sleep(_RETRY_AFTER_S)
        else:
            await try_to_commit(self._consumer, {partition: record.offset + 1})  # or else it is read again

    def _set_waiting(self, error: RuntimeUnavailableError | None) -> None:
        if error and not self._waiting:
            _log.error("films are waiting: %s", error)
            self._context.health.not_ready("films are waiting for Triton")
        elif self._waiting and not error:
            _log.info("films are no longer waiting")
            self._context.health.ready()
        self._waiting = error is not None

    async def _settle(self, record: ConsumerRecord) -> None:
        if note := dict(record.headers).get(REFUSED_HEADER):
            kind, _, cause = note.decode(errors="replace").partition(" ")
            return await self._refuse(record, kind if kind in get_args(Kind) else "unreadable", cause)
        key = await asyncio.to_thread(film_key, record.value)
        try:
            feed, event, preview = await asyncio.to_thread(self._score, record, key)
        except RuntimeUnavailableError:
            raise
        except Refused as refusal:
            return await self._refuse(record, refusal.kind, str(refusal))
        except outcome.Refused as refusal:
            return await self._refuse(record, refusal.cause, outcome.CAUSES[refusal.cause].meaning, refusal.feed)
        except Exception as error:
            _log.error("a film broke the film agent", exc_info=error)
            return await self._refuse(record, "internal_error", describe(error))
        await self._producer.send(PREVIEWS, preview, key=key.encode())
        await self._context.publish_events([event])
        self._set_waiting(None)
        self._films.labels("scored").inc()
        self._messages.labels(feed).inc()
        return self._last.labels(feed).set(event.received_ms / 1000)

    def _score(self, record: ConsumerRecord, key: str) -> tuple[str, Event, bytes]:
        with refusing_damage("DICOM file"):
            dataset = dicom.parse(record.value)
            film = film_of(dicom.shown_levels(dataset))
            profile = profile_of(
                self._profiles, dataset, str(dataset.file_meta.get("SourceApplicationEntityTitle") or "")
            )
            study = study_of(self._profiles, profile, dataset, arrival_ms(record))
        started_s = time.monotonic()
        finding = self._scorer.score(film)
        self._seconds.observe(time.monotonic() - started_s)
        return profile.name, study.event(round(finding.bilateral, 4), key), pack_preview(finding)

    async def _refuse(self, record: ConsumerRecord, cause: str, detail: str, feed: str = "") -> None:
        await bury(self._producer, record, cause, detail, feed)
        _log.log(logging.INFO if cause == "not_chest" else logging.WARNING, "film refused", extra={"cause": cause})
        dead_letter_counter(self._context.metrics).labels(cause).inc()
        self._films.labels(cause).inc()
