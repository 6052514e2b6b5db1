"""The PhysioNet challenges of 2012 and 2019, in their publisher's layouts: one small file for each stay."""

import lzma
import tarfile
import zlib
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

import polars as pl

from ardswatch.processors.errors import InputError
from ardswatch.processors.times import HOUR_MS, MINUTE_MS
from ardswatch.processors.variables import ID
from ardswatch.streams.tables.cells import Table
from ardswatch.streams.tables.collector import Collector
from ardswatch.streams.tables.conventions import Conventions
from ardswatch.streams.tables.sheets import split_lines

_START_MS = 1_577_836_800_000
"""The challenges give only the time since admission, so every stay starts at 2020-01-01T00:00Z."""
_LINES_AT_ONCE = 40_000
_LARGEST_RECORD_BYTES = 10_000_000
_HEADER_2012 = "time,parameter,value"
_HEADER_2019 = "hr|o2sat|"

# The 2012 RespRate is left out on purpose: only stays that were never ventilated have it, so it tells the future.
_OTHER_NAMES = {
    "heart_rate": ["hr"],
    "resp_rate": ["resp"],
    "spo2": ["o2sat"],
    "sbp": ["sysabp", "nisysabp"],
    "dbp": ["diasabp", "nidiasabp"],
    "map": ["nimap"],
    "temperature": ["temp"],
    "ventilated": ["mechvent"],
    "bicarbonate": ["hco3"],
    "sodium": ["na"],
    "potassium": ["k"],
    "bilirubin": ["bilirubin_total"],
    "hemoglobin": ["hgb"],
    "hematocrit": ["hct"],
    "urine_output": ["urine"],
    "male": ["gender"],
}
_IDS = ID | {name: ID[variable] for variable, names in _OTHER_NAMES.items() for name in names}
_UNKNOWN_IN_2012 = -1


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".tar", ".tar.gz", ".tgz", ".tar.xz"))


def is_challenge_record(content: bytes) -> bool:
    return content[:64].decode("utf-8-sig", "replace").lower().startswith((_HEADER_2012, _HEADER_2019))


class _Records(Table):
    """Files with one header, parsed together because each is too small to be worth a call."""

    def __init__(self, header: str) -> None:
        super().__init__(Conventions(decimal="point"))
        self.header = header
        self.lines: list[str] = []
        self._names: list[str] = []
        self._starts: list[int] = []

    def add(self, name: str, lines: list[str]) -> None:
        self._names.append(name)
        self._starts.append(len(self.lines))
        self.lines += [f"{line}\n" for line in lines]

    def error(self, row: int, cause: str) -> InputError:
        file = bisect_right(self._starts, row) - 1
        return InputError(f"{self._names[file]}, row {row - self._starts[file] + 2}: {cause}")

    def batches(self) -> Iterator[pl.DataFrame]:
        separator = "|" if "|" in self.header else ","
        names = self.header.split(separator)
        cells = split_lines(self, self.lines, (), separator, len(names), 0)
        cells = cells.select("row", **{name: pl.nth(at) for at, name in enumerate(names, 1)})
        stems = pl.Series("stem", [PurePath(name).stem for name in self._names])
        files = pl.Series(self._starts).search_sorted(cells["row"].cast(pl.Int64), "right") - 1
        yield cells.with_columns(stems.gather(files)).filter(pl.any_horizontal(pl.exclude("row", "stem") != ""))


def _contents(paths: Iterable[Path]) -> Iterator[tuple[str, bytes]]:
    for path in paths:
        if not is_archive(path):
            yield str(path), path.read_bytes()
            continue
        try:
            with tarfile.open(path) as archive:
                for member in archive:
                    if member.size > _LARGEST_RECORD_BYTES:
                        raise InputError(f"{path} holds more than a challenge's records: unpack it first")
                    file = archive.extractfile(member) if member.isfile() else None
                    if file and is_challenge_record(content := file.read()):
                        yield f"{path}/{member.name}", content
        except (tarfile.TarError, EOFError, lzma.LZMAError, zlib.error):
            raise InputError(f"{path} is damaged or cut short") from None


def read_challenge_files(paths: Iterable[Path], collector: Collector) -> None:
    """Take records, or tar archives of them as the publisher hands them out."""
    records = _Records("")
    for name, content in _contents(paths):
        header, *lines = content.decode("utf-8-sig", "replace").splitlines()
        if header.lower() != records.header or len(records.lines) >= _LINES_AT_ONCE:
            _collect(records, collector)
            records = _Records(header.lower())
        records.add(name, lines)
    _collect(records, collector)


def _collect(records: _Records, collector: Collector) -> None:
    if records.lines:
        read = _read_2012 if records.header.startswith(_HEADER_2012) else _read_2019
        for batch in records.batches():
            collector.add(records, read(records, batch))


def _mark(name: str) -> dict[str, pl.Expr]:
    return {"variable": pl.lit(ID[name], pl.Int64), "value": pl.lit(1.0)}


def _read_2012(records: _Records, batch: pl.DataFrame) -> pl.DataFrame:
    clock = records.text(batch, "time").str.extract_groups(r"^([0-9]{1,5}):([0-5][0-9])$").struct
    time_ms = _START_MS + clock[0].cast(pl.Int64) * HOUR_MS + clock[1].cast(pl.Int64) * MINUTE_MS
    records.refuse(batch, time_ms.is_null(), "Time is not hours and minutes since admission, such as 27:45")
    values = batch.select(
        "row",
        patient=pl.format("c12-{}.1", "stem"),
        time_ms=time_ms,
        variable=records.text(batch, "parameter").str.to_lowercase().replace_strict(_IDS, default=None),
        value=records.numbers(batch, "value"),
    )
    admissions = values.unique("patient", maintain_order=True).with_columns(time_ms=_START_MS, **_mark("admitted"))
    known = values.drop_nulls("variable").filter(pl.col("value").ne_missing(_UNKNOWN_IN_2012))
    return pl.concat([admissions, known])


def _read_2019(records: _Records, batch: pl.DataFrame) -> pl.DataFrame:
    hours = records.required(batch, records.numbers(batch, "iculos").alias("ICULOS"))
    records.refuse(batch, ~hours.is_between(0, 100_000), "ICULOS is not a number of hours since admission")
    rows = batch.select(
        "row", patient=pl.format("c19-{}.1", "stem"), time_ms=_START_MS + (hours * HOUR_MS).cast(pl.Int64)
    )
    firsts, lasts = rows["patient"].is_first_distinct(), rows["patient"].is_last_distinct()
    parts = [rows.filter(firsts).with_columns(time_ms=_START_MS, **_mark("admitted"))]
    for name in (name for name in batch.columns if name in _IDS):
        values = rows.with_columns(variable=pl.lit(_IDS[name], pl.Int64), value=records.numbers(batch, name))
        if name in ("age", "gender"):  # repeated in every row
            values = values.filter(firsts).with_columns(time_ms=_START_MS)
        parts.append(values.drop_nulls("value"))
    return pl.concat([*parts, rows.filter(lasts).with_columns(**_mark("discharged"))])
