"""The choices of a training run."""

from typing import Final, NamedTuple

LUNG_STEPS: Final = 2000


class Recipe(NamedTuple):
    weights: str = "timm/densenet121.tv_in1k"
    teacher: str | None = "timm/convnext_tiny.fb_in22k"
    blocks: int = 3  # how many of the four dense blocks are fine-tuned, from the last
    steps: int = 2000
    pretraining_steps: int = 0
    rate: float = 8e-4
    equalise: bool = True
    crop: bool = True
    augment: bool = True
    boxes: bool = True
    seed: int = 0
