"""`ardswatch score`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ardswatch.cli._engine import takes_engine
from ardswatch.cli._inputs import Inputs, takes_inputs

if TYPE_CHECKING:
    from ardswatch.models.engine import Engine

_OUTPUT = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option("--risks", type=_OUTPUT, help="Parquet file for the risks.")
@click.option("--alerts", type=_OUTPUT, help="JSON lines file for the alerts. With neither file, they go to stdout.")
@click.option("--jobs", type=click.IntRange(1), help="Worker processes.  [default: one for each core]")
@takes_inputs
@takes_engine
def command(inputs: Inputs, engine: "Engine", risks: Path | None, alerts: Path | None, jobs: int | None) -> None:
    """Score stored stays with the service's engine, and no broker.

    INPUT is an event table (CSV or Parquet), a CLIF or PhysioNet challenge folder, or HL7 or FHIR files.
    """
    from ardswatch.streams.scoring import score_to_files

    outputs = [path.resolve() for path in (risks, alerts) if path]
    if len(set(outputs)) < len(outputs) or any(path.resolve() in outputs for path in inputs.paths):
        raise click.UsageError("--risks and --alerts must be two different files, and neither may be an INPUT")
    counts = score_to_files(inputs.read(), engine, risks, alerts if outputs else sys.stdout.buffer, jobs)
    click.echo(f"Scored {counts.stays:,} patients: {counts.risks:,} risks, {counts.alerts:,} alerts.", err=True)
