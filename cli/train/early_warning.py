"""`ardswatch train early-warning`"""

from typing import Any

import click

from ardswatch.cli._training import run_training, training_options


@click.command()
@training_options
def command(**options: Any) -> None:
    """Fit the default forecast, and print its training record.

    Give each hospital or data set as an INPUT of its own, so that it gets its own base rate.
    """
    from ardswatch.models.recipes.boosted import BOOSTED

    run_training(BOOSTED, **options)
