"""What the commands that write a forecast bundle have in common."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ardswatch.cli._engine import Share
from ardswatch.cli._inputs import Inputs, takes_inputs

if TYPE_CHECKING:
    from ardswatch.models.manifest import Manifest
    from ardswatch.models.recipes import Recipe
    from ardswatch.processors.stays import Stays

OUT = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="Folder for the new bundle."
)
JOBS = click.option("--jobs", type=click.IntRange(1), help="Worker processes.  [default: one for each core]")
BUDGET = click.option(
    "--alert-budget", type=Share(), help="Share of patient-hours to warn for by default.  [default: 11%]"
)
ALTITUDE = click.option(
    "--altitude-m", type=click.FloatRange(-500, 6000), default=0, help="P/F is corrected above 1,000 m."
)
_MOST_COHORTS = 16
_OPTIONS = (
    OUT,
    click.option(
        "--calibrate-on",
        type=click.Path(exists=True, path_type=Path),
        multiple=True,
        help="An INPUT whose stays set the risks' scale and the thresholds.  [default: those with SpO2, PaO2 and PEEP]",
    ),
    BUDGET,
    ALTITUDE,
    click.option("--without-demo-people", is_flag=True, help="Leave out the MIMIC-IV patients whom `demo` replays."),
    JOBS,
    takes_inputs,
)


def training_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function passes them on to `run_training`."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def run_training(
    recipe: "Recipe",
    inputs: Inputs,
    out: Path,
    calibrate_on: Sequence[Path],
    alert_budget: float | None,
    altitude_m: float,
    without_demo_people: bool,
    jobs: int | None,
) -> None:
    from ardswatch.models.examples import collect
    from ardswatch.models.manifest import check_writable
    from ardswatch.models.training import train
    from ardswatch.processors.rules import Rules
    from ardswatch.streams.demo_stays import is_demo_person

    names = cohort_names(inputs.paths)
    if any(path.resolve() not in names for path in calibrate_on):
        raise click.UsageError("--calibrate-on must name one of the INPUTs")
    check_writable(out)
    cohorts = read_cohorts(inputs)
    if without_demo_people:
        kept = {name: stays.where(lambda patient: not is_demo_person(patient)) for name, stays in cohorts.items()}
        cohorts = {name: stays for name, stays in kept.items() if stays}
    chosen = [names[path.resolve()] for path in calibrate_on]
    if not cohorts or not cohorts.keys() >= set(chosen):
        raise click.UsageError("no stays are left to calibrate on, or the INPUTs share patients and are one cohort")
    examples = collect(cohorts, recipe.feature_set, Rules(altitude_m=altitude_m), jobs)
    announce(train(recipe, examples, out, chosen, alert_budget), out)


def cohort_names(paths: Sequence[Path]) -> dict[Path, str]:
    """A bundle records these, so they hold no more of a path than its last part."""
    names, seen = {}, Counter[str]()
    for path in dict.fromkeys(path.resolve() for path in paths):
        seen[path.stem] += 1
        names[path] = path.stem if seen[path.stem] == 1 else f"{path.stem} ({seen[path.stem]})"
    return names


def read_cohorts(inputs: Inputs) -> "dict[str, Stays]":
    """Each INPUT is a cohort, unless they share patients or are too many to be anything but the parts of one."""
    names = cohort_names(inputs.paths)
    if len(names) <= _MOST_COHORTS:
        cohorts = {name: inputs.read(path) for path, name in names.items()}
        patients = [identity for stays in cohorts.values() for identity in stays.identities]
        if len(set(patients)) == len(patients):
            return cohorts
    return {"all": inputs.read()}


def announce(manifest: "Manifest", out: Path) -> None:
    thresholds = {name: policy.threshold for name, policy in manifest.operating_points.items()}
    threshold = manifest.policy.threshold if manifest.policy else None
    click.echo(
        json.dumps(
            {"model": manifest.version, "threshold": threshold, "operating_points": thresholds, **manifest.record}
        )
    )
    for name, forecast in (("risk", manifest.risk), ("risk_sf", manifest.risk_sf)):
        if forecast is None:
            click.echo(f"This bundle gives no `{name}`: it had no onsets of that kind to learn from.", err=True)
    click.echo(f"Wrote {manifest.version}. Use it with --model {out}", err=True)
