"""The choices of a training run. The defaults made the shipped models."""

from typing import Final, NamedTuple

LUNG_STEPS: Final = 2000


class Recipe(NamedTuple):
    weights: str = "timm/densenet121.tv_in1k"
    blocks: int = 3  # how many of the four dense blocks are fine-tuned, from the last
    steps: int = 1400
    pretraining_steps: int = 0
    rate: float = 3e-4
    equalise: bool = True
    crop: bool = True
    augment: bool = True
    steady: bool = True
    boxes: bool = True
    seed: int = 0
