"""A gateway decodes a message to answer it. A decoder in the same process takes that result, and need not repeat it."""

from typing import Final

from ardswatch.streams.formats.decoder import Decoded, Decoder, Profiles

MOST_KEPT: Final = 2048
LARGEST_KEPT_BYTES: Final = 8192


class HandingDecoder(Decoder):
    """What is not taken in time, because another process got the message or the decoder is behind, is forgotten."""

    def __init__(self, profiles: Profiles) -> None:
        super().__init__(profiles)
        self._kept: dict[tuple[int, bytes], Decoded] | None = None  # until there is someone to take them

    def decode(self, raw: bytes, received_ms: int) -> Decoded:
        decoded = super().decode(raw, received_ms)
        if self._kept is not None and len(raw) <= LARGEST_KEPT_BYTES:
            if len(self._kept) >= MOST_KEPT:
                self._kept.clear()
            self._kept[received_ms, raw] = decoded
        return decoded

    def take(self, raw: bytes, received_ms: int) -> Decoded:
        """What `decode` gives. The result is the caller's to change."""
        if self._kept is None:
            self._kept = {}
        return self._kept.pop((received_ms, raw), None) or super().decode(raw, received_ms)
