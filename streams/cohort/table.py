"""The cohort's rows as a table in a file."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, get_args

import msgspec
import polars as pl

from ardswatch.processors.cohort.rows import Row
from ardswatch.streams.cohort.roster import FORMULA_STARTS
from ardswatch.streams.outputs import replacing

_TYPES: dict[type, Any] = {str: pl.String, int: pl.Int64, float: pl.Float64, bool: pl.Boolean}
_TYPES[datetime] = pl.Datetime("ms", "UTC")
_SCHEMA = {field.name: _TYPES[(get_args(field.type) or [field.type])[0]] for field in msgspec.structs.fields(Row)}
# A spreadsheet that expects another separator starts a new cell at a semicolon, a tab or a line break.
_FORMULA = f"(^|[;\t\r\n])({'|'.join(map(pl.escape_regex, FORMULA_STARTS))})"


def to_frame(rows: Sequence[Row]) -> pl.DataFrame:
    return pl.DataFrame([msgspec.structs.astuple(row) for row in rows], _SCHEMA, orient="row")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    with replacing(path) as file:
        if path.suffix.lower() == ".parquet":
            frame.write_parquet(file)
        else:
            defused = frame.with_columns(pl.col(pl.String).str.replace_all(_FORMULA, "$1'$2"))
            defused.write_csv(file, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
