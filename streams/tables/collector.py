"""Where every reader of tables ends: values are converted and checked, and what is left out is counted."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl
from tqdm import tqdm

from ardswatch.processors.events import BEST_SOURCE, FINAL, RETRACTED, Event
from ardswatch.processors.stays import Rows, StaysBuilder
from ardswatch.processors.units import UnknownUnitError, converter
from ardswatch.processors.variables import VARIABLES
from ardswatch.streams.tables.cells import Table

_DEFAULTS = {
    "authority": pl.lit(""),
    "unit": pl.lit(""),
    "known_ms": pl.col("time_ms"),
    "status": pl.lit(FINAL),
    "rank": pl.lit(BEST_SOURCE),
}


class Collector:
    def __init__(self, progress: "tqdm[Any]") -> None:
        self._progress = progress
        self.builder = StaysBuilder()
        self._left_out: dict[str, Counter[str]] = {}

    def add(self, table: Table, frame: pl.DataFrame) -> None:
        """Take columns row, patient, time_ms, variable (its id) and value, and any of those that have defaults."""
        self._progress.update(frame.height)
        measure = [name for name in ("variable", "unit", "value") if name in frame]
        identity = [name for name in ("patient", "authority") if name in frame]
        frame = frame.with_columns(**{name: default for name, default in _DEFAULTS.items() if name not in frame})
        frame = frame.join(self._convert(table, frame, measure), on=measure, how="left", maintain_order="left")
        retracted = pl.col("status") == RETRACTED
        frame = frame.with_columns(
            canonical=pl.when(retracted).then(pl.col("canonical").fill_null(np.nan)).otherwise("canonical")
        )
        if frame["canonical"].has_nulls():
            dropped = frame.filter(pl.col("canonical").is_null())
            for variable, empty, count in dropped.group_by("variable", pl.col("value").is_null()).len().rows():
                self.leave_out("empty values" if empty else "implausible values", VARIABLES[variable].name, count)
            frame = frame.drop_nulls("canonical")
        patients = frame.select("patient", "authority").unique(identity, maintain_order=True)
        numbers = pl.Series("number", [self.builder.number(*patient) for patient in patients.rows()], pl.Int64)
        frame = frame.join(patients.select(*identity, numbers), on=identity, how="left", maintain_order="left")
        columns = ("number", "known_ms", "time_ms", "variable", "canonical", "status", "rank")
        self.builder.add_rows(Rows(*(frame[name].to_numpy() for name in columns)))

    def add_events(self, events: Iterable[Event]) -> None:
        def counted(event: Event) -> Event:
            self._progress.update(len(event.readings))
            return event

        self.builder.add_events(map(counted, events))

    def leave_out(self, what: str, name: str, count: int) -> None:
        if count:
            self._left_out.setdefault(what, Counter())[name] += count

    def notes(self) -> list[str]:
        return [
            f"Left out {what}: "
            + ", ".join(f"{name} {count:,}" for name, count in sorted(counts.items(), key=lambda c: (-c[1], c[0])))
            for what, counts in sorted(self._left_out.items())
        ]

    @staticmethod
    def _convert(table: Table, frame: pl.DataFrame, measure: list[str]) -> pl.DataFrame:
        """Charted values repeat, so the live path's own converter is run once for each distinct one."""
        distinct = frame.select("row", "variable", "unit", "value").unique(measure, keep="first", maintain_order=True)
        converted = []
        for row, variable, unit, value in distinct.drop_nulls("value").rows():
            try:
                converted.append(converter(variable, unit)(value))
            except UnknownUnitError as error:
                raise table.error(row, str(error)) from None
        return distinct.drop_nulls("value").select(*measure, pl.Series("canonical", converted, pl.Float64))
