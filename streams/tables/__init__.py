"""Readers of stored stays."""

import sys
from pathlib import Path

import polars as pl

from ardswatch.processors.stays import Stays
from ardswatch.processors.variables import ID
from ardswatch.streams.tables.collector import Collector
from ardswatch.streams.tables.conventions import UNSTATED, Conventions
from ardswatch.streams.tables.sheets import Sheet


def read_stays(*paths: Path | str, conventions: Conventions = UNSTATED) -> Stays:
    collector = Collector()
    for sheet in (Sheet(Path(path)) for path in paths):
        for frame in sheet.batches():
            columns = (pl.col("variable").replace_strict(ID), pl.col("time").dt.epoch("ms").alias("time_ms"))
            collector.add(sheet, frame.select("row", "patient", "value", *columns))
    for note in collector.notes():
        print(note, file=sys.stderr)
    return collector.builder.build()
