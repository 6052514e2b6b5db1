"""`ardswatch train detector`"""

import json
from pathlib import Path
from typing import Any

import click

from ardswatch.cli._inputs import Inputs, imaging_options, takes_inputs


@click.command()
@click.option(
    "--labels",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    required=True,
    help="Table of adjudicated labels: patient, ards and onset.",
)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="Folder for the detector.")
@click.option(
    "--recipe",
    type=click.Choice(["levy", "pai"], case_sensitive=False),
    default="levy",
    help="levy: every 2 h of the first week. pai: once, after two days.",
)
@click.option("--concepts/--no-concepts", default=True, help="Whether levy's detector uses the reports' concepts.")
@click.option(
    "--combine",
    type=click.Choice(["average", "maximum"], case_sensitive=False),
    default="average",
    help="How pai's detector joins its three models and imaging.",
)
@imaging_options
@click.option("--jobs", type=click.IntRange(1), help="Worker processes.  [default: one for each core]")
@takes_inputs
def command(
    inputs: Inputs,
    labels: Path,
    out: Path,
    recipe: Any,
    concepts: bool,
    combine: Any,
    reports: Path | None,
    films: Path | None,
    jobs: int | None,
) -> None:
    """Fit a detector of ARDS to a site's own labels, and print its cross-validated figures."""
    from ardswatch.models.detector.training import train_detector
    from ardswatch.streams.cohort.labels import read_labels

    stays = inputs.read_with_imaging(reports, films)
    manifest = train_detector(
        stays, read_labels(labels, stays, inputs.conventions), out, recipe, concepts, combine, jobs
    )
    click.echo(
        json.dumps({"detector": manifest.version, "threshold": round(manifest.threshold, 4), **manifest.training})
    )
