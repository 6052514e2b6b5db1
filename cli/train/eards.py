"""`ardswatch train eards`"""

from typing import Any

import click

from ardswatch.cli._training import run_training, training_options


@click.command()
@training_options
def command(**options: Any) -> None:
    """Fit the eARDS recipe as published, for comparison with the default forecast."""
    from ardswatch.models.recipes.eards import EARDS_RECIPE

    run_training(EARDS_RECIPE, **options)
