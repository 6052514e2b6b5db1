import os
import time

import pytest

from ardswatch.streams.imaging.store import FilmStore


def test_files_are_private_and_expire(tmp_path):
    store = FilmStore(tmp_path, keep_s=100)
    store.put("old", b"12")
    store.put("new", b"345")
    os.utime(store.path("old"), (0, time.time() - 101))
    assert store.expire(time.time()) == 3
    assert list(tmp_path.iterdir()) == [store.path("new")]
    assert store.path("new").stat().st_mode & 0o077 == 0


def test_a_failed_write_leaves_nothing(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError):
        FilmStore(tmp_path, 100).put("key", b"1")
    assert not list(tmp_path.iterdir())
