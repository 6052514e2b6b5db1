from pathlib import Path
from typing import Any

import click

from ardswatch.cli.train._films import data_argument, out_option, require_pytorch, seed_option
from ardswatch.models.film.training.recipe import Recipe

_SHIPPED = Recipe()


@click.command()
@data_argument
@out_option
@click.option("--weights", default=_SHIPPED.weights, help="DenseNet-121 to start from: a state dict, or a hub name.")
@click.option(
    "--teacher",
    help="ConvNeXt that learns first, for the DenseNet to imitate: a timm folder, or a hub name.  "
    f"[default: {_SHIPPED.teacher}, unless --weights are your own]",
)
@click.option("--no-teacher", is_flag=True, help="Fine-tune the DenseNet on the labels alone.")
@click.option("--blocks", type=click.IntRange(1, 4), default=_SHIPPED.blocks, help="Dense blocks to fine-tune.")
@click.option("--steps", type=click.IntRange(1), default=_SHIPPED.steps, help="Batches of 16 films.")
@click.option(
    "--pretraining-steps",
    type=click.IntRange(0),
    default=_SHIPPED.pretraining_steps,
    help="Batches of a first stage on the column findings.",
)
@click.option("--learning-rate", "rate", type=click.FloatRange(0, 1, min_open=True), default=_SHIPPED.rate)
@click.option("--augment/--no-augment", default=_SHIPPED.augment)
@seed_option
@click.option("--compare", is_flag=True, help="Write no model: measure what each step adds to a plain fine-tune.")
def command(data: Path, out: Path, compare: bool, teacher: str | None, no_teacher: bool, **choices: Any) -> None:
    """Fit the DenseNet that scores chest films for opacities in both lungs.

    DATA is a table of films with the columns file, patient_id and bilateral, or a folder that has one as labels.csv.
    Prints the AUROCs as JSON.
    """
    import json

    require_pytorch()
    from ardswatch.models.film.training.runs import compare_steps, train_film
    from ardswatch.streams.imaging.labels import read_examples

    if not teacher and choices["weights"] == _SHIPPED.weights:  # other weights may know films better than it does
        teacher = _SHIPPED.teacher
    examples, recipe = read_examples(data, "bilateral"), Recipe(teacher=None if no_teacher else teacher, **choices)
    for report in compare_steps(examples, recipe) if compare else [train_film(examples, out, recipe)]:
        print(json.dumps(report), flush=True)
