"""A table in a file, read in batches."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from ardswatch.processors.errors import InputError


class Sheet:
    def __init__(self, path: Path) -> None:
        self.path = path

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, row {row}: {cause}")

    def batches(self) -> Iterator[pl.DataFrame]:
        yield from pl.scan_parquet(self.path, glob=False).with_row_index("row", 1).collect_batches(chunk_size=250_000)
