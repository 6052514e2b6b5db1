"""Receive HL7 over MLLP, and answer each message only once it is durable."""

import asyncio
import logging
import re
import socket
import ssl
from collections.abc import Callable, Iterable
from typing import Final

from ardswatch.streams.clock import wall_ms
from ardswatch.streams.formats.decoder import Decoder, routing_key
from ardswatch.streams.formats.hl7.ack import Verdict, ack_code, header_fields, make_ack
from ardswatch.streams.formats.hl7.syntax import is_one_bare_message, split_batch
from ardswatch.streams.formats.outcome import MAX_MESSAGE_BYTES, Refused
from ardswatch.streams.formats.publishing import Publish, published
from ardswatch.streams.mllp.access import AllowList, require_guard
from ardswatch.streams.mllp.framing import Frame, Framer, frame

MAX_CONNECTIONS: Final = 4096
MAX_HELD_BYTES: Final = 32 * MAX_MESSAGE_BYTES
"""Received and not yet answered, over all connections."""
STALL_S: Final = 60.0
"""A sender may be silent between messages for ever, but not within one, nor leave its answers unread."""

_READ_BYTES = 2**16
_HOLD_S = 0.5
# Their senders would wait for an answer for ever. And a web page could hide a frame in a request to loopback.
_OTHER_PROTOCOLS = (b"MSH|", b"GET ", b"POST ", b"PUT ", b"OPTIONS ", b"\x16\x03")
_BATCH_HEADER = re.compile(rb"\W{0,16}[FB]HS")
_UNAVAILABLE = "the message could not be stored: send it again"

log = logging.getLogger(__name__)


class MllpServer:
    """Each connection has one message in flight, so that what is acknowledged is stored in the order it was sent.

    Refused messages are published too, so that they are counted and kept as dead letters. `observe` is told what
    became of each message (accepted, refused, retry, too_large) and of each connection that was turned away or cut
    (not_allowed, tls_failed, too_many_connections, not_mllp, stalled, overloaded).
    """

    def __init__(
        self,
        decoder: Decoder,
        publish: Publish,
        host: str = "127.0.0.1",
        port: int = 2575,
        *,
        tls: ssl.SSLContext | None = None,
        allow: Iterable[str] = (),
        observe: Callable[[str], object] = lambda outcome: None,
        max_connections: int = MAX_CONNECTIONS,
        max_held_bytes: int = MAX_HELD_BYTES,
        stall_s: float = STALL_S,
    ) -> None:
        self._allowed = AllowList(allow)
        require_guard("MLLP", host, self._allowed, tls)
        self.host, self.port = host, port
        self._decoder, self._publish, self._tls, self._observe = decoder, publish, tls, observe
        self._max_connections, self._max_held_bytes, self._stall_s = max_connections, max_held_bytes, stall_s
        self._held_bytes = 0
        self._accepting: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._waiting: set[asyncio.Task[None]] = set()
        self._is_stopping = False

    @property
    def connections(self) -> int:
        return len(self._tasks)

    async def start(self) -> None:
        """With a port of 0, `port` then holds the one that the system chose."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        listener = socket.create_server((self.host, self.port), family=family, backlog=1024)
        listener.setblocking(False)
        self.port = listener.getsockname()[1]
        self._accepting = asyncio.create_task(self._accept(listener))
        self._accepting.add_done_callback(lambda _: listener.close())

    async def stop(self, grace_s: float = 5) -> None:
        """Answer the messages that are being stored, and close every connection."""
        self._is_stopping = True
        if self._accepting:
            self._accepting.cancel()
            await asyncio.wait([self._accepting])
        for task in self._waiting:
            task.cancel()
        if self._tasks:
            _, late = await asyncio.wait(self._tasks, timeout=grace_s)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)

    async def __aenter__(self) -> "MllpServer":
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def _accept(self, listener: socket.socket) -> None:
        """Senders are screened before any TLS handshake, so that those who are turned away cost nothing."""
        while True:
            try:
                connection, (peer, *_) = await asyncio.get_running_loop().sock_accept(listener)
            except OSError:  # out of file descriptors, or the sender gave up
                await asyncio.sleep(_HOLD_S)
                continue
            is_allowed = self._allowed.admits(peer)
            if is_allowed and len(self._tasks) < self._max_connections:
                task = asyncio.create_task(self._serve(connection, peer))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)
            else:
                connection.close()
                self._note_cut(peer, "too_many_connections" if is_allowed else "not_allowed")
            await asyncio.sleep(0)

    def _note_cut(self, peer: str, cause: str) -> None:
        log.warning("closed an MLLP connection from %s: %s", peer, cause)
        self._observe(cause)

    async def _serve(self, connection: socket.socket, peer: str) -> None:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        try:
            # Finds the peers that vanished without closing, which would otherwise fill the connection limit.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            transport, protocol = await loop.connect_accepted_socket(
                lambda: asyncio.StreamReaderProtocol(reader), connection, ssl=self._tls
            )
        except OSError:
            connection.close()
            if self._tls:
                self._note_cut(peer, "tls_failed")
            return
        writer = asyncio.StreamWriter(transport, protocol, reader, loop)
        try:
            cause = await self._converse(reader, writer)
        except TimeoutError:
            cause = "stalled"
        except OSError:
            cause = None  # the sender went away, and will send again what it has no answer to
        finally:
            writer.close()
        if cause:
            transport.abort()
            self._note_cut(peer, cause)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> str | None:
        """Until either side is done, or there is a cause to cut the connection."""
        framer, held_bytes = Framer(), 0
        try:
            data = await self._read(reader, None)
            if data.startswith(_OTHER_PROTOCOLS):
                return "not_mllp"
            while data:
                self._held_bytes += len(data)
                held_bytes += len(data)
                if framer.held_bytes > _READ_BYTES and self._held_bytes > self._max_held_bytes:
                    return "overloaded"
                for one in framer.feed(data):
                    if answer := await self._answer(one):
                        writer.write(frame(answer))
                    if self._is_stopping or writer.is_closing():
                        return None
                self._held_bytes -= held_bytes - framer.held_bytes
                held_bytes = framer.held_bytes
                if writer.transport.get_write_buffer_size():
                    async with asyncio.timeout(self._stall_s):
                        await writer.drain()
                data = await self._read(reader, self._stall_s if framer.is_mid_frame else None)
        finally:
            self._held_bytes -= held_bytes
        return None

    async def _read(self, reader: asyncio.StreamReader, timeout_s: float | None) -> bytes:
        if self._is_stopping:
            return b""
        task = asyncio.current_task()
        assert task
        self._waiting.add(task)
        try:
            if timeout_s is None:  # the usual case, in which a timer would cost more than the read
                return await reader.read(_READ_BYTES)
            async with asyncio.timeout(timeout_s):
                return await reader.read(_READ_BYTES)
        finally:
            self._waiting.discard(task)

    async def _answer(self, received: Frame) -> bytes:
        raw, now_ms = received.content, wall_ms()
        if received.is_whole and is_one_bare_message(raw):
            return (await self._store(raw, now_ms))[1]
        try:
            if not received.is_whole:
                raise Refused("too_large")
            messages = split_batch(raw)
        except Refused as refused:
            self._observe("too_large" if refused.cause == "too_large" else "refused")
            msh = header_fields(raw)
            code = ack_code(msh, self._decoder.hl7_profile(msh), "refused")
            return make_ack(msh, code, now_ms, refused.cause, str(refused)) if code else b""
        answers, is_down = [], False
        for message in messages:
            verdict, answer = await self._store(message, now_ms, is_down=is_down)
            is_down = verdict == "retry"
            answers.append(answer)
        if len(answers) == 1 and not _BATCH_HEADER.match(raw):
            return answers[0]
        return b"BHS|^~\\&|ARDSWATCH\r%bBTS|%d\r" % (b"".join(answers), sum(map(bool, answers)))

    async def _store(self, raw: bytes, received_ms: int, *, is_down: bool = False) -> tuple[Verdict, bytes]:
        msh = header_fields(raw)
        profile = self._decoder.hl7_profile(msh)
        verdict: Verdict = "accepted"
        key = cause = text = ""
        try:
            key = routing_key(self._decoder.decode(raw, received_ms))
        except Refused as refused:
            verdict, cause, text = "refused", refused.cause, str(refused)
        while is_down or not await published(self._publish, key, raw, received_ms):
            if ack_code(msh, profile, "retry"):
                verdict, cause, text = "retry", "unavailable", _UNAVAILABLE
                break
            # This sender cannot be told to send it again, so it is made to wait instead.
            is_down = False
            await asyncio.sleep(_HOLD_S)
        self._observe(verdict)
        code = ack_code(msh, profile, verdict)
        return verdict, make_ack(msh, code, received_ms, cause, text) if code else b""
