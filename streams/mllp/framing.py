"""Find the messages in a stream of bytes, however it was cut up on the way."""

from typing import Final, NamedTuple

from ardswatch.streams.formats.outcome import MAX_MESSAGE_BYTES

START: Final = b"\x0b"
END: Final = b"\x1c"
_HEAD_BYTES = 4096


def frame(message: bytes) -> bytes:
    return b"\x0b%b\x1c\r" % message


class Frame(NamedTuple):
    content: bytes  # only the beginning, if it is not whole
    is_whole: bool = True


class Framer:
    r"""Bytes between frames are padding. A frame that starts again was abandoned by its sender, who has no ACK for it.

    >>> framer = Framer()
    >>> framer.feed(b"\0\x0bone\x1c\r\0\x0btw"), framer.feed(b"o\x1c")
    ([Frame(content=b'one', is_whole=True)], [Frame(content=b'two', is_whole=True)])
    """

    def __init__(self, max_bytes: int = MAX_MESSAGE_BYTES) -> None:
        self._max_bytes = max_bytes
        self._partial: bytearray | None = None

    @property
    def held_bytes(self) -> int:
        return len(self._partial or b"")

    @property
    def is_mid_frame(self) -> bool:
        return self._partial is not None

    def feed(self, data: bytes) -> list[Frame]:
        """A frame that is too long is given up at once, not whole, and its rest is skipped."""
        frames = []
        *ended, rest = data.split(END)
        for piece in ended:
            self._take(piece)
            if self._partial is not None:
                is_whole = len(self._partial) <= self._max_bytes
                frames.append(Frame(bytes(self._partial if is_whole else self._partial[:_HEAD_BYTES]), is_whole))
                self._partial = None
        self._take(rest)
        if self._partial is not None and len(self._partial) > self._max_bytes:
            frames.append(Frame(bytes(self._partial[:_HEAD_BYTES]), is_whole=False))
            self._partial = None
        return frames

    def _take(self, piece: bytes) -> None:
        _, started, content = piece.rpartition(START)
        if started:
            self._partial = bytearray(content)
        elif self._partial is not None:
            self._partial += content
