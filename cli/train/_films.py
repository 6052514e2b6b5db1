"""What `train film` and `train lungs` share."""

from importlib.util import find_spec
from pathlib import Path

import click

from ardswatch.processors.errors import InputError

data_argument = click.argument("data", type=click.Path(exists=True, path_type=Path))
out_option = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="film-models",
    help="The model repository to write, for Triton or --film-models.",
)
seed_option = click.option("--seed", type=click.IntRange(0), default=0)


def require_pytorch() -> None:
    if not all(find_spec(name) for name in ("torch", "timm", "onnx")):
        raise InputError("training the film models needs PyTorch: install ardswatch with its extra `train-film`")
