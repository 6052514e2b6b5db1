"""The DICOM gateway. It keeps each file, and passes on a small copy that a worker on any host can score."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from typing import Final

from PIL import Image
from prometheus_client import Gauge
from pydicom import Dataset

from ardswatch.models.film import dicom
from ardswatch.models.film.reading import film_of
from ardswatch.models.film.refusal import Refused, check_length, refusing_damage
from ardswatch.processors.errors import InputError
from ardswatch.streams.clock import wall_ms
from ardswatch.streams.gateways import answer_counter
from ardswatch.streams.imaging.receiver import CANNOT_UNDERSTAND, OUT_OF_RESOURCES, SUCCESS, Answer, Receiver
from ardswatch.streams.imaging.reduced import reduced_dicom
from ardswatch.streams.imaging.store import FilmStore, film_key
from ardswatch.streams.kafka.cluster import KafkaUnavailableError
from ardswatch.streams.kafka.producer import Headers, Producer
from ardswatch.streams.kafka.topics import IMAGING, RECEIVED_HEADER
from ardswatch.streams.mllp.access import AllowList, require_guard, server_tls
from ardswatch.streams.service.context import Context
from ardswatch.streams.service.settings import Settings

REFUSED_HEADER: Final = "film-refused"
"""On the stand-in for a refused file that fits no record: the kind of refusal, a space, and the cause."""

_FITS_ANY_CLUSTER_BYTES: Final = 850_000
_KAFKA_PATIENCE_S: Final = 10
_EXPIRE_EVERY_S: Final = 60
_log = logging.getLogger(__name__)


async def run(context: Context) -> None:
    settings = context.settings
    store = FilmStore(context.folder("films"), settings.film_keep_hours * 3600)
    stored_bytes = context.metrics.get(Gauge, "film_store_bytes", "Size of the received files that are still kept.")
    observe = answer_counter(context, "dicom")
    # A connection of its own, so that no vital sign ever queues behind a film.
    async with Producer(context.cluster, timeout_s=_KAFKA_PATIENCE_S) as producer:
        receiver = _listen(settings, _Intake(store, producer, observe).take, observe)
        try:
            host = settings.dicom_host
            context.addresses["dicom"] = f"{f'[{host}]' if ':' in host else host}:{receiver.server_address[1]}"
            context.health.ready()
            while True:
                stored_bytes.set(await asyncio.to_thread(store.expire, time.time()))
                await asyncio.sleep(min(_EXPIRE_EVERY_S, settings.film_keep_hours * 3600))
        finally:
            await asyncio.to_thread(receiver.close)


def _listen(settings: Settings, take: Callable[[bytes, str], Answer], observe: Callable[[str], None]) -> Receiver:
    if not settings.dicom_cert and (settings.dicom_key or settings.dicom_client_ca):
        raise InputError("--dicom-key and --dicom-client-ca need --dicom-cert")
    tls = settings.dicom_cert and server_tls(settings.dicom_cert, settings.dicom_key, settings.dicom_client_ca)
    host, port, allowed = settings.dicom_host, settings.dicom_port, AllowList(settings.dicom_allow)
    require_guard("DICOM", host, allowed, tls)
    try:
        return Receiver((host, port), take, allowed=allowed, tls=tls, turned_away=observe)
    except OSError as error:
        cause = error.strerror or type(error).__name__
        raise InputError(f"cannot listen on {host} port {port}: {cause}; change --dicom-port or --dicom-host") from None


class _Intake:
    """Called on the receiver's threads. A sender hears of success only once the disk and Kafka both have its film."""

    def __init__(self, store: FilmStore, producer: Producer, observe: Callable[[str], None]) -> None:
        self._store, self._producer, self._observe = store, producer, observe
        self._loop = asyncio.get_running_loop()
        self._decoding = threading.Lock()  # bounds memory, and leaves the other cores to the agents

    def take(self, data: bytes, sender: str) -> Answer:
        headers = [(RECEIVED_HEADER, b"%d" % wall_ms())]
        answer, outcome = Answer(SUCCESS), "accepted"
        try:
            with self._decoding, refusing_damage("DICOM file"):
                check_length(len(data))
                dataset = dicom.parse(data)
                record = reduced_dicom(film_of(dicom.shown_levels(dataset)), dataset, sender)
        except Refused as refusal:
            # An image of a knee is no fault of the sender, who would only send it again if it were told so.
            answer = answer if refusal.kind == "not_chest" else Answer(CANNOT_UNDERSTAND, str(refusal))
            outcome, record = "refused", data
            if len(data) > _FITS_ANY_CLUSTER_BYTES:
                record = reduced_dicom(Image.frombytes("L", (32, 1), film_key(data).encode()), Dataset(), sender)
            note = f"{refusal.kind} {refusal}; the gateway keeps it as {self._store.path(film_key(record)).name}"
            headers.append((REFUSED_HEADER, note.encode()))
        try:
            self._store.put(film_key(record), data)
            asyncio.run_coroutine_threadsafe(self._publish(record, headers), self._loop).result(2 * _KAFKA_PATIENCE_S)
        except (OSError, KafkaUnavailableError) as error:
            _log.error("a film was not stored, and its sender was asked to try again", exc_info=error)
            answer, outcome = Answer(OUT_OF_RESOURCES, "not stored: send it again later"), "retry"
        self._observe(outcome)
        return answer

    async def _publish(self, record: bytes, headers: Headers) -> None:
        await self._producer.send(IMAGING, record, key=film_key(record).encode(), headers=headers)
