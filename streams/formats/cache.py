"""Remember what a text means, in bounded memory, at the cost of a dictionary look-up."""

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")

_BYTES_PER_ENTRY = 300


class Cache(dict[Key, Value]):
    """Computes what is missing, and starts afresh when full. Senders choose the keys, so their length counts too.

    >>> lengths = Cache(len, max_bytes=1000)
    >>> [lengths[word] for word in ("a", "bb", "ccc", "dddd")], len(lengths)
    ([1, 2, 3, 4], 1)
    """

    __slots__ = ("_bytes", "_compute", "_max_bytes")

    def __init__(self, compute: Callable[[Key], Value], max_bytes: int = 2**21) -> None:
        self._compute = compute
        self._max_bytes = max_bytes
        self._bytes = 0

    def __missing__(self, key: Key) -> Value:
        value = self._compute(key)
        size = _BYTES_PER_ENTRY + len(str(key))
        self._bytes += size
        if self._bytes > self._max_bytes:
            self.clear()
            self._bytes = size
        self[key] = value
        return value
