"""Send HL7 over MLLP, one message at a time."""

import asyncio
import ssl

from ardswatch.streams.formats.hl7.ack import Ack, header_fields, read_ack
from ardswatch.streams.mllp.framing import Framer, frame


class MllpClient:
    """Connects when first needed, and again after a failure. Not for two tasks at once."""

    def __init__(self, host: str, port: int, *, tls: ssl.SSLContext | None = None, timeout_s: float = 30) -> None:
        self._host, self._port, self._tls, self._timeout_s = host, port, tls, timeout_s
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._framer = Framer()

    async def send(self, message: bytes) -> Ack:
        """The receiver's answer to this message. Raises OSError, of which TimeoutError is one, if there is none."""
        try:
            async with asyncio.timeout(self._timeout_s):
                return await self._exchange(message)
        except BaseException:
            self.close()
            raise

    async def _exchange(self, message: bytes) -> Ack:
        if self._streams is None or self._streams[0].at_eof():
            self.close()
            self._streams = await asyncio.open_connection(self._host, self._port, ssl=self._tls)
        reader, writer = self._streams
        control_id = header_fields(message)[9]
        writer.write(frame(message))
        while data := await reader.read(2**16):
            for answer in self._framer.feed(data):
                # A second answer to an earlier message must not pass for this one's. A receiver that could not read
                # the message cannot name it.
                ack = read_ack(answer.content)
                if ack and (ack.control_id == control_id or not (ack.control_id or ack.accepted)):
                    return ack
        raise ConnectionResetError("the receiver closed the connection without answering")

    def close(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams, self._framer = None, Framer()

    async def __aenter__(self) -> "MllpClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
