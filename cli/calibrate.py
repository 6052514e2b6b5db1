"""`ardswatch calibrate`"""

from pathlib import Path

import click

from ardswatch.cli._engine import MODEL
from ardswatch.cli._inputs import Inputs, takes_inputs
from ardswatch.cli._training import ALTITUDE, BUDGET, JOBS, OUT, announce, read_cohorts


@click.command()
@MODEL
@OUT
@BUDGET
@ALTITUDE
@JOBS
@takes_inputs
def command(
    inputs: Inputs, model: Path | None, out: Path, alert_budget: float | None, altitude_m: float, jobs: int | None
) -> None:
    """Fit a bundle's risk scale and thresholds to your own stays, and keep its trees."""
    from ardswatch.models.bundle import SHIPPED, Bundle
    from ardswatch.models.examples import collect
    from ardswatch.models.manifest import check_writable
    from ardswatch.models.training import recalibrate
    from ardswatch.processors.rules import Rules

    bundle = Bundle(model or SHIPPED)
    check_writable(out)
    examples = collect(read_cohorts(inputs), bundle.features.name, Rules(altitude_m=altitude_m), jobs)
    announce(recalibrate(bundle, examples, out, alert_budget), out)
