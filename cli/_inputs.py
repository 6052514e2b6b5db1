"""The INPUT argument and its options, the same for every command that reads stored stays."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from ardswatch.cli._settings import feed_tables

if TYPE_CHECKING:
    from ardswatch.processors.stays import Stays
    from ardswatch.streams.tables.conventions import Conventions


class Inputs(NamedTuple):
    paths: tuple[Path, ...]
    conventions: "Conventions"

    def read(self, *paths: Path) -> "Stays":
        """All of INPUT together, or only the given paths."""
        from ardswatch.streams.tables import read_stays

        return read_stays(*(paths or self.paths), conventions=self.conventions)

    def read_with_imaging(self, reports: Path | None, films: Path | None) -> "Stays":
        from ardswatch.streams.cohort.imaging import add_imaging

        return add_imaging(self.read(), reports, films, self.conventions)


def imaging_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Add `reports` and `films`, for `Inputs.read_with_imaging`."""
    reports = click.option(
        "--reports",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="Table of chest radiology reports: patient, time, and text or file.",
    )
    films = click.option(
        "--films",
        type=click.Path(exists=True, path_type=Path),
        help="Folder of DICOM chest films, or a table of patient, time and file.",
    )
    return reports(films(function))


def takes_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    """Put this under `click.command`. The function receives `inputs: Inputs`."""

    @click.argument("paths", metavar="INPUT...", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
    @click.option("--timezone", metavar="ZONE", help="Zone of times that name none, such as UTC or Europe/Berlin.")
    @click.option(
        "--date-order",
        type=click.Choice(["dmy", "mdy"], case_sensitive=False),
        help="How to read 01/02/2024, where no date in the file settles it.",
    )
    @click.option(
        "--decimal",
        type=click.Choice(["point", "comma"], case_sensitive=False),
        help="The decimal mark, where no number in the file settles it.",
    )
    @click.option(
        "--clock-change",
        type=click.Choice(["before", "after"], case_sensitive=False),
        help="Read local times in a repeated or skipped hour by the clock before or after the change.",
    )
    @functools.wraps(function)
    def with_inputs(paths: tuple[Path, ...], **options: Any) -> Any:
        from ardswatch.streams.tables.conventions import Conventions

        stated = {name: options.pop(name) for name in ("timezone", "date_order", "decimal", "clock_change")}
        conventions = Conventions(feeds=feed_tables(), **stated)
        return function(inputs=Inputs(paths, conventions), **options)

    return with_inputs
