"""Event tables: one row for each value."""

from pathlib import Path

import polars as pl

from ardswatch.processors.events import CORRECTED, FINAL, PRELIMINARY, RETRACTED
from ardswatch.processors.variables import ID
from ardswatch.streams.tables.collector import Collector
from ardswatch.streams.tables.conventions import Conventions
from ardswatch.streams.tables.sheets import Sheet

_REQUIRED = ("patient", "time", "variable", "value")
_OPTIONAL = ("authority", "unit", "received", "status")
_STATUSES = {"final": FINAL, "preliminary": PRELIMINARY, "corrected": CORRECTED, "retracted": RETRACTED}
_IS_MARK = pl.col("variable").is_in([ID["admitted"], ID["discharged"]])


def read_event_table(path: Path, conventions: Conventions, collector: Collector) -> None:
    sheet = Sheet(path, _REQUIRED, _OPTIONAL, conventions)
    for name in sheet.unread_columns:
        collector.leave_out("unknown columns", name, 1)
    for batch in sheet.batches():
        columns = {
            "row": batch["row"],
            "patient": sheet.identifiers(batch, "patient"),
            "time_ms": sheet.required(batch, sheet.times_ms(batch, "time")),
            "variable": sheet.required(batch, sheet.choices(batch, "variable", ID)),
            "value": sheet.numbers(batch, "value"),
        }
        for name in ("authority", "unit"):
            if name in sheet:
                columns[name] = sheet.text(batch, name).fill_null("")
        if "received" in sheet:
            columns["known_ms"] = sheet.times_ms(batch, "received").fill_null(columns["time_ms"])
        if "status" in sheet:
            columns["status"] = sheet.choices(batch, "status", _STATUSES).fill_null(FINAL)
        collector.add(sheet, pl.DataFrame(columns).with_columns(pl.col("value").fill_null(pl.when(_IS_MARK).then(1))))
