"""Turn the columns of a table into text, numbers and times, and say where a cell cannot be read."""

import difflib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from functools import cache, partial
from typing import Any

import polars as pl

from ardswatch.processors.errors import InputError
from ardswatch.processors.times import to_ms
from ardswatch.streams.tables import spellings
from ardswatch.streams.tables.conventions import Conventions
from ardswatch.streams.tables.spellings import AMBIGUOUS_NUMBER, MISSING, UnreadableError

_ISO_WITH_ZONE = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:[0-5]\d(\.\d+)?(Z|[+-]\d\d:\d\d)$"
_ROUNDED_BY_SPREADSHEET = r"^\d([.,]\d+)?E\+\d\d$"
_EARLIEST_MS, _LATEST_MS = (to_ms(datetime.fromisoformat(f"{year}-01-01T00:00Z")) for year in (1800, 3000))
_GAP = r"[\s\x00\u200b\ufeff]+"
_NAME_GAP = re.compile(r"[\s_-]+")


def plain_name(text: str) -> str:
    """
    >>> plain_name(" Heart Rate ")
    'heart_rate'
    """
    return _NAME_GAP.sub("_", text.strip().strip("\ufeff").lower())


class Table(ABC):
    """Each method takes a batch, which has the column `row`, and the name of the column to read."""

    expects_decimal_points = True

    def __init__(self, conventions: Conventions) -> None:
        self._conventions = conventions
        self._shown = cache(self._shown_anywhere)

    @abstractmethod
    def batches(self) -> Iterator[pl.DataFrame]: ...

    @abstractmethod
    def error(self, row: int, cause: str) -> InputError: ...

    def refuse(self, batch: pl.DataFrame, wrong: pl.Series, cause: str) -> None:
        if wrong.any():
            raise self.error(batch["row"].filter(wrong)[0], cause)

    def required(self, batch: pl.DataFrame, column: pl.Series) -> pl.Series:
        self.refuse(batch, column.is_null(), f"{column.name} is empty")
        return column

    def text(self, batch: pl.DataFrame, name: str) -> pl.Series:
        """Trimmed, and null where empty or where the table has no such column."""
        column: pl.Series | None = batch.get_column(name, default=None)
        if column is None:
            return pl.repeat(None, batch.height, dtype=pl.String, eager=True).alias(name)
        if column.dtype.is_nested():
            raise self.error(batch["row"][0], f"{name} holds {column.dtype.base_type()} values, not single ones")
        text = column.fill_nan(None).cast(pl.String).str.strip_suffix(".0") if column.dtype.is_float() else column
        return text.cast(pl.String).str.strip_chars().replace("", None)

    def identifiers(self, batch: pl.DataFrame, name: str) -> pl.Series:
        """Kept as text, so that 007 and 7 stay two patients."""
        column = self.required(batch, self.text(batch, name))
        distinct = column.unique()
        if distinct.str.contains(_GAP).any():  # gaps that look alike must not make two patients of one
            column = self.required(batch, column.str.replace_all(_GAP, " ").str.strip_chars().replace("", None))
        if distinct.str.contains(_ROUNDED_BY_SPREADSHEET).any():
            cause = f"{name} has been rounded by a spreadsheet, as in 1.23E+11: export the column as text"
            self.refuse(batch, column.str.contains(_ROUNDED_BY_SPREADSHEET), cause)
        return column

    def choices(self, batch: pl.DataFrame, name: str, meanings: Mapping[str, int]) -> pl.Series:
        def meaning(text: str) -> int:
            if (plain := plain_name(text)) in meanings:
                return meanings[plain]
            guesses = difflib.get_close_matches(plain[:40], meanings, n=1)
            advice = f"did you mean {guesses[0]!r}?" if guesses else f"use one of {', '.join(meanings)}"
            raise UnreadableError(f"{text[:40]!r} is unknown; {advice}")

        return self._each_distinct(batch, self.text(batch, name), meaning, pl.lit(None, pl.Int64))

    def numbers(self, batch: pl.DataFrame, name: str) -> pl.Series:
        column: pl.Series | None = batch.get_column(name, default=None)
        if column is not None and column.dtype == pl.Float32:  # 0.21 must not become 0.2099999934
            return column.cast(pl.String).cast(pl.Float64).fill_nan(None)
        if column is not None and column.dtype.is_numeric():
            return column.cast(pl.Float64).fill_nan(None)
        read = partial(spellings.read_number, decimal=partial(self._decimal, name))
        plain = pl.when(~pl.col(name).str.contains(AMBIGUOUS_NUMBER)).then(pl.col(name).cast(pl.Float64, strict=False))
        return self._each_distinct(batch, self.text(batch, name), read, plain.fill_nan(None))

    def times_ms(self, batch: pl.DataFrame, name: str) -> pl.Series:
        column: pl.Series | None = batch.get_column(name, default=None)
        if column is not None and isinstance(column.dtype, pl.Datetime) and column.dtype.time_zone:
            times_ms = column.dt.epoch("ms")
        else:
            read = partial(
                spellings.read_time_ms, conventions=self._conventions, date_order=partial(self._date_order, name)
            )
            iso = pl.when(pl.col(name).str.contains(_ISO_WITH_ZONE)).then(pl.col(name).str.replace(" ", "T"))
            parsed = iso.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="ms", strict=False).dt.epoch("ms")
            times_ms = self._each_distinct(batch, self.text(batch, name), read, parsed)
        self.refuse(batch, ~times_ms.is_between(_EARLIEST_MS, _LATEST_MS), f"{name} is not in the years 1800 to 2999")
        return times_ms

    def _each_distinct(
        self, batch: pl.DataFrame, column: pl.Series, read: Callable[[str], Any], quickly: pl.Expr
    ) -> pl.Series:
        """Read each distinct cell once: by `quickly` where that gives a result, and otherwise by `read`."""
        distinct = column.drop_nulls().unique(maintain_order=True).to_frame().with_columns(read=quickly)
        texts, results = distinct.get_columns()
        others, values = results.is_null().arg_true(), []
        for text in texts.gather(others):
            try:
                values.append(None if text.lower() in MISSING else read(text))
            except UnreadableError as cause:
                raise self.error(batch["row"].filter(column == text)[0], f"{column.name} {cause}") from None
        if values:
            results = results.scatter(others, pl.Series(values, dtype=results.dtype))
        return column.replace_strict(texts, results, default=None, return_dtype=results.dtype)

    def _date_order(self, name: str) -> str | None:
        if self._conventions.date_order:
            return self._conventions.date_order
        shown = self._shown(name, spellings.date_order_shown)
        if len(shown) > 1:
            raise self.error(max(shown.values()), f"{name} has the day first in some rows and second in others")
        return next(iter(shown), None)

    def _decimal(self, name: str) -> str | None:
        if self._conventions.decimal:
            return self._conventions.decimal
        shown = self._shown(name, _decimal_shown)
        if not shown and self.expects_decimal_points and not self._shown(name, _comma_shown):
            return "point"
        return next(iter(shown)) if len(shown) == 1 else None

    def _shown_anywhere(self, name: str, shows: Callable[[str], str | None]) -> dict[str, int]:
        """Each convention that some cell of the whole column gives away, with the first row that does."""
        shown: dict[str, int] = {}
        for batch in self.batches():
            cells = pl.DataFrame([batch["row"], self.text(batch, name)]).drop_nulls()
            for row, text in cells.unique(name, keep="first", maintain_order=True).rows():
                if convention := shows(text):
                    shown.setdefault(convention, row)
        return shown


def _decimal_shown(text: str) -> str | None:
    readings = spellings.number_readings(text)
    return next(iter(readings)) if len(readings) == 1 else None


def _comma_shown(text: str) -> str | None:
    return "comma" if "," in text else None
