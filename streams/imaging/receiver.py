"""A DICOM C-STORE and C-ECHO provider, with the limits and access rules that pynetdicom leaves to its users."""

import logging
import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Final, NamedTuple

from pydicom import Dataset
from pynetdicom import AE, evt, sop_class
from pynetdicom.transport import RequestHandler, ThreadedAssociationServer

from ardswatch.models.film import dicom  # noqa: F401 (importing it keeps header values out of the libraries' logs)
from ardswatch.models.film.pixels import TRANSFER_SYNTAXES
from ardswatch.models.film.refusal import MAX_FILE_BYTES
from ardswatch.streams.mllp.access import AllowList

SUCCESS: Final = 0x0000
OUT_OF_RESOURCES: Final = 0xA700  # senders try again later
CANNOT_UNDERSTAND: Final = 0xC000

MAX_CONNECTIONS: Final = 16
STORAGE_CLASSES: Final = (
    sop_class.ComputedRadiographyImageStorage,  # type: ignore[attr-defined]
    sop_class.DigitalXRayImageStorageForPresentation,  # type: ignore[attr-defined]
    sop_class.DigitalXRayImageStorageForProcessing,  # type: ignore[attr-defined]
    sop_class.SecondaryCaptureImageStorage,  # type: ignore[attr-defined]
    sop_class.MultiFrameGrayscaleByteSecondaryCaptureImageStorage,  # type: ignore[attr-defined]
    sop_class.MultiFrameGrayscaleWordSecondaryCaptureImageStorage,  # type: ignore[attr-defined]
)
_MAX_PDU_BYTES: Final = 2**20
_SILENCE_S: Final = 60
_HANDSHAKE_S: Final = 10
_log = logging.getLogger(__name__)


class Answer(NamedTuple):
    status: int
    comment: str = ""


class Receiver(ThreadedAssociationServer):
    """Calls `take(file, calling AE title)` on the association's thread, and answers with what that returns.

    It answers to any called AE title. `turned_away` is told the cause of each connection that it closes.
    """

    daemon_threads = True
    request_queue_size = 64

    def __init__(
        self,
        address: tuple[str, int],
        take: Callable[[bytes, str], Answer],
        *,
        allowed: AllowList,
        tls: ssl.SSLContext | None = None,
        turned_away: Callable[[str], None] = lambda cause: None,
    ) -> None:
        entity = AE("ARDSWATCH")
        entity.maximum_pdu_size = _MAX_PDU_BYTES // 4
        entity.maximum_associations = MAX_CONNECTIONS
        entity.network_timeout = _SILENCE_S
        entity.acse_timeout = _HANDSHAKE_S
        for service in (sop_class.Verification, *STORAGE_CLASSES):  # type: ignore[attr-defined]
            entity.add_supported_context(service, list(TRANSFER_SYNTAXES))
        self._take, self._allowed, self._tls, self._turned_away = take, allowed, tls, turned_away
        self._places = threading.Semaphore(MAX_CONNECTIONS)
        super().__init__(entity, address, entity.ae_title, entity.supported_contexts)
        threading.Thread(target=self.serve_forever, args=(0.1,), name="dicom", daemon=True).start()

    def close(self) -> None:
        """A film that is cut off was not answered, so its sender still has it."""
        self.ae._servers.append(self)
        self.shutdown()
        for association in self.active_associations:
            if association.dul.socket and association.dul.socket.socket:
                with suppress(OSError):
                    association.dul.socket.socket.shutdown(socket.SHUT_RDWR)

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if not self._allowed.admits(client_address[0]):
            self._turned_away("not_allowed")
        elif not self._places.acquire(blocking=False):
            self._turned_away("too_many_connections")
        else:
            return True
        return False

    def finish_request(self, request: Any, client_address: Any) -> None:
        """The TLS handshake is here, on the connection's own thread, where a silent client holds up nobody else."""
        try:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request.settimeout(_HANDSHAKE_S)
            request = self._tls.wrap_socket(request, server_side=True) if self._tls else request
            request.settimeout(_SILENCE_S)
            _Connection(request, client_address, self)
        except OSError:
            self._turned_away("handshake")
        finally:
            request.close()
            self._places.release()

    def service_actions(self) -> None:
        """pynetdicom would run a full garbage collection here, which stops the alert path too."""


class _Connection(RequestHandler):
    server: Receiver

    def handle(self) -> None:
        self._unanswered_bytes = 0
        association = self._create_association()
        association.bind(evt.EVT_REQUESTED, _follow_senders_preference)
        association.bind(evt.EVT_C_STORE, self._store)
        association.dul.socket.recv = self._read  # type: ignore[method-assign, union-attr]
        association.daemon = association.dul.daemon = True
        association.start()
        # pynetdicom waits out its time limit for a peer that has left without a word, as health checks do.
        while association.is_alive() and self.request.fileno() != -1:
            association.join(0.05)
        if association.requestor.primitive is None:
            association.dul.to_user_queue.put(None)  # type: ignore[arg-type]

    def _read(self, wanted_bytes: int) -> bytearray:
        """pynetdicom would gather whatever length a peer announces, and however many pieces it sends."""
        self._unanswered_bytes += wanted_bytes
        if wanted_bytes > _MAX_PDU_BYTES or self._unanswered_bytes > MAX_FILE_BYTES + _MAX_PDU_BYTES:
            self.server._turned_away("too_large")
            raise OSError("over the size limit")
        data = bytearray()
        while len(data) < wanted_bytes and (piece := self.request.recv(wanted_bytes - len(data))):
            data += piece
        return data

    def _store(self, event: evt.Event) -> Dataset:
        self._unanswered_bytes = 0
        try:
            answer = self.server._take(event.encoded_dataset(), event.assoc.requestor.ae_title)
        except Exception as error:
            _log.error("a film could not be stored", exc_info=error)
            answer = Answer(OUT_OF_RESOURCES, "not stored: send it again later")
        status = Dataset()
        status.Status = answer.status
        if answer.comment:
            status.ErrorComment = answer.comment.encode("ascii", "ignore").decode()[:64]
        return status


def _follow_senders_preference(event: evt.Event) -> None:
    """Senders put first the encoding that they hold, and many cannot convert it to another."""
    offered = [syntax for context in event.assoc.requestor.requested_contexts for syntax in context.transfer_syntax]
    if usable := [syntax for syntax in dict.fromkeys(offered) if syntax in TRANSFER_SYNTAXES]:
        for context in event.assoc.acceptor.supported_contexts:
            context.transfer_syntax = list(usable)
