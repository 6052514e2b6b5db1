"""A CSV or Parquet file, read in batches so that its size does not matter."""

import csv
import gzip
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from ardswatch.processors.errors import InputError
from ardswatch.streams.tables.cells import Table, plain_name
from ardswatch.streams.tables.conventions import UNSTATED, Conventions

PARQUET_MAGIC = b"PAR1"
_BATCH_ROWS = 250_000
_BATCH_CHARACTERS = 8_000_000
_HEADER_WITHIN_LINES = 50
_HEADER_CHARACTERS = 100_000
_SEPARATORS = ",;\t|"
_BEYOND = "beyond the header"


class Sheet(Table):
    """Batches hold those of the named columns that the file has. Rows are numbered as a spreadsheet shows them."""

    def __init__(
        self, path: Path, required: Sequence[str], optional: Sequence[str] = (), conventions: Conventions = UNSTATED
    ) -> None:
        super().__init__(conventions)
        self.path = path
        self._wanted = (*required, *optional)
        self._header_row, self._separator = 0, ""
        with path.open("rb") as file, self._explained():
            is_parquet = file.read(len(PARQUET_MAGIC)) == PARQUET_MAGIC or path.suffix.lower() == ".parquet"
            self._header = self._scan().collect_schema().names() if is_parquet else self._find_header()
        self.expects_decimal_points = self._separator != ";"
        names = [self._name(cell) for cell in self._header]
        where = f"{path}, row {self._header_row}" if self._header_row else path
        if missing := [name for name in required if name not in names]:
            raise InputError(f"{where}: missing column {', '.join(missing)}; the table needs {', '.join(required)}")
        if repeated := [name for name in self._wanted if names.count(name) > 1]:
            raise InputError(f"{where}: the column {repeated[0]} is there twice")
        self._positions = {name: names.index(name) for name in self._wanted if name in names}
        self.unread_columns = [name for name in names if name and name not in self._wanted]

    def __contains__(self, name: str) -> bool:
        return name in self._positions

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, row {row}: {cause}")

    def batches(self) -> Iterator[pl.DataFrame]:
        with self._explained():
            for batch in self._text_batches() if self._separator else self._parquet_batches():
                if batch.height:
                    yield batch

    def _name(self, cell: str) -> str:
        """A column `units` that went unread would leave every value in the wrong unit."""
        name = plain_name(cell)
        return name[:-1] if name.endswith("s") and name[:-1] in self._wanted else name

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise InputError(f"{self.path} is neither Parquet nor text in UTF-8: save it as CSV UTF-8") from None
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException, gzip.BadGzipFile, zlib.error, EOFError):
            raise InputError(f"{self.path} is damaged or cut short") from None

    def _scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self.path, glob=False)

    def _parquet_batches(self) -> Iterator[pl.DataFrame]:
        columns = self._scan().select(pl.nth(position).alias(name) for name, position in self._positions.items())
        filled = columns.with_row_index("row", 1).filter(pl.any_horizontal(pl.exclude("row").is_not_null()))
        return iter(filled.collect_batches(chunk_size=_BATCH_ROWS))

    def _open(self) -> TextIO:
        if self.path.suffix.lower() == ".gz":
            return gzip.open(self.path, "rt", encoding="utf-8-sig")
        return self.path.open(encoding="utf-8-sig")

    def _find_header(self) -> list[str]:
        """The first line that names the most columns, under whichever separator does so."""
        with self._open() as file:
            lines = file.read(_HEADER_CHARACTERS).split("\n")[:_HEADER_WITHIN_LINES]
        if not "".join(lines).strip():
            raise InputError(f"{self.path} is empty")
        candidates = [
            (row, separator, next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
            for row, line in enumerate(lines, 1)
            for separator in _SEPARATORS
        ]
        self._header_row, self._separator, header = max(
            candidates, key=lambda candidate: len({*map(self._name, candidate[2])} & {*self._wanted})
        )
        while header and not header[-1].strip():
            header.pop()
        return header

    def _text_batches(self) -> Iterator[pl.DataFrame]:
        first_name, first_position = next(iter(self._positions.items()))
        with self._open() as file:
            row = len(list(islice(file, self._header_row))) + 1
            while lines := file.readlines(_BATCH_CHARACTERS):
                cells = split_lines(self, lines, file, self._separator, len(self._header), row)
                row += cells.height
                named = cells.select("row", *(pl.nth(at + 1).alias(name) for name, at in self._positions.items()))
                filled = pl.any_horizontal(pl.exclude("row").str.strip_chars() != "")
                header_again = pl.col(first_name).eq_missing(self._header[first_position])
                yield named.filter(filled & ~header_again)


def split_lines(
    table: Table, lines: list[str], following: Iterable[str], separator: str, width: int, first_row: int
) -> pl.DataFrame:
    """Give the column `row` and `width` columns of text. A quoted cell may run on into the `following` lines."""
    names = [*map(str, range(width)), _BEYOND]
    text = "".join(lines)
    cells = None
    if f'{separator} "' not in text:
        with suppress(pl.exceptions.PolarsError):
            cells = pl.read_csv(f"{separator.join(names)}\n{text}".encode(), separator=separator, infer_schema=False)
    if cells is None or cells.height != len(lines) or text.count('"') % 2:
        # Line breaks in cells, stray quotes and long rows need the parser that can say which row is at fault.
        reader = csv.reader(chain(lines, following), delimiter=separator, skipinitialspace=True, strict=True)
        rows: list[list[str]] = []
        try:
            while reader.line_num < len(lines):
                found = next(reader)
                rows.append([*found[:width], *[""] * (width - len(found)), "".join(found[width:])])
        except csv.Error:
            raise table.error(first_row + len(rows), "a quotation mark is misplaced or never closed") from None
        cells = pl.DataFrame(rows, schema=dict.fromkeys(names, pl.String), orient="row")
    cells = cells.with_row_index("row", first_row)
    cause = f"there are more cells than the header has; put a cell that holds {separator!r} in quotation marks"
    table.refuse(cells, cells[_BEYOND].str.strip_chars() != "", cause)
    return cells.drop(_BEYOND)
