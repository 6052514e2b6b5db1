from pathlib import Path

import click

from ardswatch.cli.train._films import data_argument, out_option, require_pytorch, seed_option
from ardswatch.models.film.training.recipe import LUNG_STEPS


@click.command()
@data_argument
@out_option
@click.option("--steps", type=click.IntRange(1), default=LUNG_STEPS, help="Batches of 32 images.")
@seed_option
def command(data: Path, out: Path, steps: int, seed: int) -> None:
    """Fit the U-Net that finds the lungs and refuses other images.

    DATA is a table of films with the columns file, patient_id and mask, or a folder that has one as labels.csv.
    Prints the Dice scores as JSON.
    """
    import json

    require_pytorch()
    from ardswatch.models.film.training.runs import train_lungs
    from ardswatch.streams.imaging.labels import read_examples

    print(json.dumps(train_lungs(read_examples(data, "mask"), out, steps=steps, seed=seed)))
