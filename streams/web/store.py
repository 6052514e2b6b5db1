"""The board's copy of the topics, in SQLite: history stays out of memory, and a restart reads only what is new.

Kafka has the truth. A copy that is damaged, or of another format or another log, is emptied and filled again.
"""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, TypeAlias, TypeVar

import msgspec

from ardswatch.streams.web.census import HISTORY_MS, Chart

RiskRow: TypeAlias = tuple[str, int, int, str, float | None, float | None, float | None]
"""Chart, time, offset, status, risk, risk_sf, fused_risk."""
ValuesRow: TypeAlias = tuple[str, int, int, int, bytes, int, float | None]
"""Chart, time, offset, the patient's clock, the head of `Assessment.latest`, the latest verdict's time, and its P/F."""
AlertRow: TypeAlias = tuple[str, str, int, bytes]
"""Chart, the alert's id, when it was written, and its JSON."""

_FORMAT: Final = 1
_TABLES: Final = f"""
    CREATE TABLE progress (content BLOB);
    CREATE TABLE charts (chart TEXT PRIMARY KEY, content BLOB);
    CREATE TABLE risks (chart TEXT, time_ms INT, offset INT, status TEXT, risk REAL, risk_sf REAL, fused_risk REAL,
                        PRIMARY KEY (chart, time_ms)) WITHOUT ROWID;
    CREATE TABLE newest (chart TEXT, time_ms INT, offset INT, clock_ms INT, latest BLOB, verdict_ms INT, pf REAL,
                         PRIMARY KEY (chart, time_ms)) WITHOUT ROWID;
    CREATE TABLE alerts (number INTEGER PRIMARY KEY AUTOINCREMENT, chart TEXT, id TEXT, written_ms INT, content BLOB,
                         UNIQUE (chart, id));
    PRAGMA user_version = {_FORMAT};
"""
_SETTINGS: Final = """
    PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON; PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 8000;
    PRAGMA journal_size_limit = 0; BEGIN EXCLUSIVE; COMMIT;
"""
_ADD_RISK: Final = """INSERT INTO risks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE
    SET offset = ?3, status = ?4, risk = ?5, risk_sf = ?6, fused_risk = ?7 WHERE ?3 >= offset"""
_ADD_VALUES: Final = """INSERT INTO newest VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE
    SET offset = ?3, clock_ms = ?4, latest = ?5, verdict_ms = ?6, pf = ?7 WHERE ?3 >= offset"""
_ADD_ALERT: Final = "INSERT OR IGNORE INTO alerts (chart, id, written_ms, content) VALUES (?, ?, ?, ?)"
_T = TypeVar("_T")
_log = logging.getLogger(__name__)


class Place(msgspec.Struct, array_like=True):
    """How far one partition has been read. `gaps` are spans of offsets before `next` that are still to read."""

    next: int
    last_written_ms: int = 0  # of the record before `next`, which tells this log from another of the same name
    gaps: list[tuple[int, int]] = []


Progress: TypeAlias = dict[tuple[str, int], Place]


@dataclass
class Rows:
    risks: list[RiskRow] = field(default_factory=list)
    values: list[ValuesRow] = field(default_factory=list)
    alerts: list[AlertRow] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.risks) + len(self.values) + len(self.alerts)


class Store:
    """All work is done on one thread of its own, in the order of the calls."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1, "board-store")
        self._database: sqlite3.Connection | None = None

    async def open(self) -> tuple[Progress, list[Chart]]:
        return await self._run(self._open)

    async def empty(self) -> None:
        await self._run(self._empty)

    async def close(self) -> None:
        await self._run(self._close)

    def save(self, rows: Rows, charts: list[tuple[str, bytes]], progress: Progress) -> asyncio.Future[None]:
        """All or nothing, so the progress never runs ahead of the rows."""
        packed = msgspec.msgpack.encode(progress)

        def write() -> None:
            with self._connection() as database:
                database.executemany(_ADD_RISK, rows.risks)
                database.executemany(_ADD_VALUES, rows.values)
                database.executemany(_ADD_ALERT, rows.alerts)
                database.executemany("REPLACE INTO charts VALUES (?, ?)", charts)
                database.execute("REPLACE INTO progress (rowid, content) VALUES (1, ?)", (packed,))

        return self._run(write)

    async def prune(self, forgotten: list[str], kept: list[str]) -> None:
        """Delete whole patients, and what is older than the history of those who stay."""

        def delete() -> None:
            with self._connection() as database:
                for table in ("charts", "risks", "newest", "alerts"):
                    database.executemany(f"DELETE FROM {table} WHERE chart = ?", zip(forgotten))
                for table in ("risks", "newest"):
                    newest = f"SELECT max(time_ms) FROM {table} WHERE chart = ?1"
                    old = f"DELETE FROM {table} WHERE chart = ?1 AND time_ms < ({newest}) - {HISTORY_MS}"
                    database.executemany(old, zip(kept))

        await self._run(delete)

    async def select(self, query: str, values: tuple[Any, ...], shape: Callable[[list[Any]], _T]) -> _T:
        """`shape` turns the rows into the result, off the event loop."""
        return await self._run(lambda: shape(self._connection().execute(query, values).fetchall()))

    def _run(self, work: Callable[[], _T]) -> asyncio.Future[_T]:
        return asyncio.shield(asyncio.get_running_loop().run_in_executor(self._thread, work))

    def _connection(self) -> sqlite3.Connection:
        if self._database is None:
            raise sqlite3.OperationalError("the store is closed")
        return self._database

    def _open(self) -> tuple[Progress, list[Chart]]:
        try:
            database = self._connect()
            if database.execute("PRAGMA user_version").fetchone()[0] == _FORMAT:
                progress = database.execute("SELECT content FROM progress").fetchone() or (b"\x80",)
                decode = msgspec.msgpack.Decoder(Chart).decode
                charts = [decode(content) for (content,) in database.execute("SELECT content FROM charts")]
                return msgspec.msgpack.decode(progress[0], type=Progress), charts
        except (sqlite3.DatabaseError, msgspec.DecodeError) as error:
            _log.warning("the board's copy of the topics is damaged, and will be made again", exc_info=error)
        self._empty()
        return {}, []

    def _connect(self) -> sqlite3.Connection:
        while True:
            self._close()
            self._database = database = sqlite3.connect(self._path, timeout=0)
            try:
                database.executescript(_SETTINGS)
                return database
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise
                self._path = self._path.with_stem(f"{self._path.stem}+")  # another process shares the data folder

    def _empty(self) -> None:
        self._close()
        for ending in ("", "-wal"):
            self._path.with_name(self._path.name + ending).unlink(missing_ok=True)
        self._connect().executescript(_TABLES)

    def _close(self) -> None:
        if self._database is not None:
            self._database.close()
            self._database = None
