"""`ardswatch evaluate`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ardswatch.cli._engine import takes_engine
from ardswatch.cli._inputs import Inputs, imaging_options, takes_inputs
from ardswatch.cli._training import JOBS, read_cohorts

if TYPE_CHECKING:
    from ardswatch.models.engine import Engine

_OUTPUT = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option("--html", type=_OUTPUT, help="File for the report.  [default: evaluation.html, unless --json is given]")
@click.option("--json", "json_file", type=_OUTPUT, help="File for all figures and curves. The main ones go to stdout.")
@click.option(
    "--onset",
    type=click.Choice(["pf", "sf"], case_sensitive=False),
    default="pf",
    help="Judge `risk` against the P/F onset, or `risk_sf` against the S/F onset.",
)
@click.option(
    "--compare",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    help="Another bundle to judge beside the model. Repeatable.",
)
@click.option("--folds", type=click.IntRange(2, 20), help="Cross-validate `train early-warning` on INPUT, by person.")
@click.option(
    "--also-train-on",
    type=click.Path(exists=True, path_type=Path),
    multiple=True,
    help="With --folds: a cohort that each fold also learns from. Repeatable.",
)
@click.option("--bootstrap", type=click.IntRange(0, 5000), default=200, help="Resamples for the intervals.")
@click.option(
    "--labels",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Judge --detector, and not the forecast, against this table of adjudicated labels.",
)
@imaging_options
@JOBS
@takes_inputs
@takes_engine
def command(
    inputs: Inputs,
    engine: "Engine",
    html: Path | None,
    json_file: Path | None,
    onset: Any,
    compare: tuple[Path, ...],
    folds: int | None,
    also_train_on: tuple[Path, ...],
    bootstrap: int,
    labels: Path | None,
    jobs: int | None,
    **imaging: Any,
) -> None:
    """Judge a forecast hour by hour on stored stays, and write a report.

    Each INPUT is a cohort. They are judged together, and each alone.
    """
    from ardswatch.streams.outputs import replacing

    if also_train_on and not folds:
        raise click.UsageError("--also-train-on needs --folds")
    if bool(labels) != bool(engine.detector) or (labels and (html or folds or compare)):
        raise click.UsageError("--detector and --labels go together, and without --html, --folds or --compare")
    if any(imaging.values()) and not labels:
        raise click.UsageError("reports and films are read only to judge a --detector")
    if engine.rules.definition != "berlin" and not labels:
        raise click.UsageError("the forecast is of Berlin's criterion, so it is judged under that; see --onset sf")
    html = html or (None if json_file or labels else Path("evaluation.html"))
    outputs = [path.resolve() for path in (html, json_file) if path]
    given = [path.resolve() for path in (*inputs.paths, *also_train_on, labels) if path]
    if len(set(outputs)) < len(outputs) or set(outputs) & set(given):
        raise click.UsageError("--html and --json must be two different files, and neither may be an input")

    if labels:
        report = summary = _judge_detector(inputs, labels, imaging, jobs)
    else:
        from ardswatch.models.evaluation.report import evaluate

        cohorts = read_cohorts(inputs)
        extra = read_cohorts(inputs._replace(paths=also_train_on)) if also_train_on else {}
        extra = {f"{name} (training)" if name in cohorts else name: stays for name, stays in extra.items()}
        report = evaluate(cohorts, engine, onset, compare, folds, extra, bootstrap, jobs)
        summary = {name: value for name, value in report.items() if not isinstance(value, dict | list)}
        summary |= {"intervals": report["intervals"], "cautions": report["cautions"]}
    click.echo(json.dumps(summary))
    if json_file:
        with replacing(json_file) as file:
            file.write(json.dumps(report).encode() + b"\n")
    if html:
        from ardswatch.models.evaluation.page import render

        with replacing(html) as file:
            file.write(render(report).encode())
        click.echo(f"Wrote {html}", err=True)


def _judge_detector(inputs: Inputs, labels: Path, imaging: dict[str, Any], jobs: int | None) -> dict[str, Any]:
    from ardswatch.models.detector.evaluation import evaluate_detector
    from ardswatch.streams.cohort.labels import read_labels

    stays, folder = inputs.read_with_imaging(**imaging), click.get_current_context().params["detector"]
    return evaluate_detector(stays, read_labels(labels, stays, inputs.conventions), folder, jobs)
