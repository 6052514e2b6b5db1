"""How `cohort` grows with ten times the stays, and the reader of event tables beside pandas."""

import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl

from ardswatch.processors.events import FINAL, Event
from ardswatch.processors.units import converter
from ardswatch.processors.variables import ID
from ardswatch.streams.demo_stays import DEMO_STAYS
from ardswatch.streams.tables import read_stays
from benchmarks._commands import COLUMNS, ICU, PROGRAM, Usage, metered


def run_cohort(table: Path, out: Path) -> Usage:
    return metered(PROGRAM, "cohort", table, "--out", out)


def scaling(source: Path, folder: Path) -> list[tuple[Any, ...]]:
    run_cohort(DEMO_STAYS, folder / "warm.parquet")  # a first run also compiles the features
    stays = pl.scan_parquet(source)
    copies = (stays.with_columns(pl.format(f"{copy}-{{}}", "patient")) for copy in range(10))
    pl.concat(copies).sink_parquet(folder / "ten.parquet")
    once, tenfold = (
        run_cohort(source, folder / "c1.parquet"),
        run_cohort(folder / "ten.parquet", folder / "c10.parquet"),
    )
    small, large = (pl.read_parquet(folder / name).drop("patient") for name in ("c1.parquet", "c10.parquet"))
    assert pl.concat([small] * 10).equals(large)
    work = f"`cohort` on ten times {source.stem} ({large.height:,} stays)"
    return [
        (f"{work}: time", None, "times the CPU of one", tenfold.cpu_s / once.cpu_s, None, None, 10),
        (f"{work}: cores busy", None, "cores", tenfold.cpu_s / tenfold.wall_s, None, None, None),
        (f"{work}: peak memory", None, "MB", tenfold.peak_mb, None, None, 2000),
    ]


def _read_with_pandas(path: Path) -> list[list[Event]]:
    table = pd.read_parquet(path)
    table["variable"] = table.variable.map(ID)
    table["time"] = table.time.dt.as_unit("ms").astype("int64")
    table["value"] = table.groupby("variable").value.transform(lambda values: values.map(converter(values.name, "")))
    stays = []
    for patient, rows in table.dropna().groupby("patient", sort=False):
        events: dict[int, Event] = {}
        rows = rows.sort_values("time", kind="stable")
        for time_ms, variable, value in zip(
            rows.time.tolist(), rows.variable.tolist(), rows.value.tolist(), strict=True
        ):
            if time_ms not in events:
                events[time_ms] = Event(patient, "", time_ms, [], replay=True)
            events[time_ms].readings.append((time_ms, variable, value, FINAL, 0))
        stays.append(list(events.values()))
    return stays


def reading(source: Path) -> tuple[Any, ...]:
    start_s = time.process_time()
    ours = list(read_stays(source))
    middle_s = time.process_time()
    theirs = _read_with_pandas(source)
    our_s, their_s = middle_s - start_s, time.process_time() - middle_s
    assert ours == theirs
    return f"Read {source.stem} into events", "pandas", "CPU s", our_s, their_s, their_s / our_s, 2


def measure(source: Path = ICU / "eicu_demo.parquet") -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        rows = [*scaling(source, Path(folder)), reading(ICU / "challenge2012_a.parquet")]
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


if __name__ == "__main__":
    for line in measure(*map(Path, sys.argv[1:])):
        print(line)
