"""Access tokens. The file holds only their hashes, so reading it gives no access."""

import hashlib
import logging
import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import msgspec

from ardswatch.processors.errors import InputError

SHORTEST_TOKEN = 16
LONGEST_NAME = 200
_FORMAT = 1
_log = logging.getLogger(__name__)


class User(NamedTuple):
    name: str
    may_act: bool = True


class _Grant(msgspec.Struct, forbid_unknown_fields=True):
    sha256: str
    read_only: bool = False


class _Version(msgspec.Struct):
    format: int


class _File(_Version):
    users: dict[str, _Grant] = {}


def _digest(token: str) -> str:
    """A fast hash is enough for a random token, which cannot be guessed from a dictionary."""
    return hashlib.sha256(token.encode()).hexdigest()


def _read(path: Path) -> _File:
    try:
        text = path.read_text(encoding="utf-8-sig").strip() or f'{{"format": {_FORMAT}}}'
        if msgspec.json.decode(text, type=_Version).format > _FORMAT:
            raise InputError(f"{path} was written by a newer ardswatch: upgrade this one")
        return msgspec.json.decode(text, type=_File)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise InputError(f"{path} is not a file from `ardswatch token`: {error}") from None


def _write(path: Path, content: _File) -> None:
    """In one step, since a running service may read it at any moment."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    draft.touch(path.stat().st_mode & 0o777 if path.exists() else 0o600)
    draft.write_bytes(msgspec.json.format(msgspec.json.encode(content)) + b"\n")
    draft.replace(path)


def issue(path: Path, name: str, *, read_only: bool = False) -> str:
    """A new token for this user, in place of any earlier one."""
    if not (name.strip() and name.isprintable() and len(name) <= LONGEST_NAME):
        raise InputError(f"a user's name is one line of 1 to {LONGEST_NAME} characters")
    content = _read(path) if path.exists() else _File(_FORMAT)
    token = secrets.token_hex(20)
    content.users[name.strip()] = _Grant(_digest(token), read_only)
    _write(path, content)
    return token


def revoke(path: Path, name: str) -> None:
    content = _read(path)
    if content.users.pop(name.strip(), None) is None:
        raise InputError(f"{path} has no user {name!r}; it has {', '.join(content.users) or 'none'}")
    _write(path, content)


class Tokens:
    """Follows changes to the file, so that a revocation needs no restart."""

    def __init__(self, path: Path | None, given: Iterable[str] = ()) -> None:
        self._path = path
        self._given: dict[str, User] = {}
        for pair in given:
            name, _, token = pair.partition(":")
            if not name or len(token) < SHORTEST_TOKEN or not token.isascii():
                raise InputError(f"--http-token takes NAME:TOKEN, with at least {SHORTEST_TOKEN} ASCII characters")
            self._given[_digest(token)] = User(name)
        self._stamp: object = None
        self._filed: dict[str, User] = {}
        self._refresh()

    def __bool__(self) -> bool:
        return bool(self._path or self._given)

    def user_of(self, token: str) -> User | None:
        try:
            self._refresh()
        except (InputError, OSError) as error:
            if self._filed:
                _log.error("the tokens file cannot be read, so none of its tokens is taken", exc_info=error)
            self._stamp, self._filed = None, {}
        digest = _digest(token)
        return self._filed.get(digest) or self._given.get(digest)

    def _refresh(self) -> None:
        if self._path is None:
            return
        status = self._path.stat()
        if (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._stamp:
            users = _read(self._path).users
            self._filed = {grant.sha256: User(name, not grant.read_only) for name, grant in users.items()}
            self._stamp = stamp
