"""Why an image is not scored."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Final, Literal, TypeAlias

from PIL import Image

from ardswatch.processors.errors import InputError

MAX_FILE_BYTES: Final = 160 * 2**20
MAX_PIXELS: Final = 64_000_000  # a 43 cm plate at 70 µm has 38 million
MIN_SIDE_PX: Final = 96
MAX_ASPECT: Final = 3.5

Kind: TypeAlias = Literal["unreadable", "too_large", "not_chest"]


class Refused(InputError):
    """The message is the cause, in words that hold nothing from the file but sizes and standard terms."""

    def __init__(self, kind: Kind, cause: str) -> None:
        super().__init__(cause)
        self.kind = kind


def check_length(length_bytes: int) -> None:
    if length_bytes > MAX_FILE_BYTES:
        raise Refused("too_large", f"the file is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Refused("too_large", f"{width} × {height} pixels is over the limit of {MAX_PIXELS // 10**6} million")
    if min(width, height) < MIN_SIDE_PX:
        raise Refused("not_chest", f"{width} × {height} pixels is too small: each side needs {MIN_SIDE_PX}")
    if max(width, height) > MAX_ASPECT * min(width, height):
        raise Refused("not_chest", f"{width} × {height} pixels is too narrow for a chest film")


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    """Decoders fail on damaged input in every possible way, and their messages may quote the file."""
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise Refused("too_large", f"the image is over the limit of {MAX_PIXELS // 10**6} million pixels") from None
    except Exception as error:
        raise Refused("unreadable", f"the {what} is damaged or cut short ({type(error).__name__})") from None
