"""The files as they were received, kept for a while on the gateway's disk."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path


def film_key(record: bytes) -> str:
    """The name of a film in events, previews and the store. It tells nothing about the patient."""
    return hashlib.sha256(record).hexdigest()[:32]


class FilmStore:
    def __init__(self, folder: Path, keep_s: float) -> None:
        self._folder = folder
        self._keep_s = keep_s

    def path(self, key: str) -> Path:
        return self._folder / f"{key}.dcm"

    def put(self, key: str, data: bytes) -> None:
        """Returns once the file would survive a power cut. Only this user can read it."""
        descriptor, partial = tempfile.mkstemp(".partial", dir=self._folder)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            Path(partial).replace(self.path(key))
        finally:
            Path(partial).unlink(missing_ok=True)
        if os.name == "posix":
            folder = os.open(self._folder, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)

    def expire(self, now_s: float) -> int:
        """Delete what is past its time, and give the size in bytes of the rest."""
        kept_bytes = 0
        for path in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if (status := path.stat()).st_mtime < now_s - self._keep_s:
                    path.unlink()
                else:
                    kept_bytes += status.st_size
        return kept_bytes
