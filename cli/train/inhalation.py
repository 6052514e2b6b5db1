"""`ardswatch train inhalation`"""

from typing import Any

import click

from ardswatch.cli._training import run_training, training_options


@click.command()
@click.option(
    "--kind",
    type=click.Choice(["forest", "sirus", "published"], case_sensitive=False),
    default="forest",
    help="The random forest, ten rules that SIRUS draws from your stays, or the paper's own ten rules.",
)
@click.option("--trees", type=click.IntRange(10, 5000), default=300, help="Trees in the forest. The paper has 5,000.")
@training_options
def command(kind: str, trees: int, **options: Any) -> None:
    """Fit the inhalation-injury paper's model of heart rate, respiratory rate and temperature."""
    from ardswatch.models.recipes.inhalation import recipe

    run_training(recipe(kind, trees), **options)
