"""`ardswatch cohort`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ardswatch.cli._engine import takes_engine
from ardswatch.cli._inputs import Inputs, imaging_options, takes_inputs

if TYPE_CHECKING:
    from ardswatch.models.engine import Engine

_OUTPUT = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option("--out", type=_OUTPUT, required=True, help="CSV or Parquet file for one row a stay.")
@click.option("--html", type=_OUTPUT, help="File for the summary.  [default: --out, ending in .html]")
@click.option("--no-html", is_flag=True, help="Write no summary.")
@click.option(
    "--confirm", is_flag=True, help="Count an onset only if another value meets the criterion 1 to 6 h later."
)
@imaging_options
@click.option("--jobs", type=click.IntRange(1), help="Worker processes.  [default: one for each core]")
@takes_inputs
@takes_engine
def command(
    inputs: Inputs,
    engine: "Engine",
    out: Path,
    html: Path | None,
    no_html: bool,
    confirm: bool,
    reports: Path | None,
    films: Path | None,
    jobs: int | None,
) -> None:
    """Find who met the criteria for ARDS, from when, and how they were ventilated.

    INPUT is an event table (CSV or Parquet), a CLIF or PhysioNet challenge folder, or HL7 or FHIR files.
    """
    from ardswatch.streams.cohort.finding import write_cohort

    if not html and not no_html and (out.is_file() or not out.exists()):  # a pipe has no place beside it
        html = out.with_suffix(".html")
    summary = None if no_html else html
    outputs = [path.resolve() for path in (out, summary) if path]
    read = [path.resolve() for path in (*inputs.paths, reports, films) if path]
    if len(set(outputs)) < len(outputs) or set(outputs) & set(read):
        raise click.UsageError("--out and --html must be two different files, and neither may be an input")
    results = write_cohort(inputs.read_with_imaging(reports, films), engine, out, summary, confirm, jobs)
    click.echo(
        f"Of {results.total():,} stays, {results['ards']:,} met every criterion that data can show, and "
        f"{results['possible_ards']:,} all but imaging. Wrote {out}{f' and {summary}' if summary else ''}.",
        err=True,
    )
