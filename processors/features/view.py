"""Windows as flat arrays, which compiled feature kernels read."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Features: TypeAlias = NDArray[np.float32]

Kernel: TypeAlias = Callable[[Ints, Floats, Ints, Features, Ints, Floats], Features]
"""(times, values, spans, latest, clocks_ms, hours in the unit) -> a row for each instant, with a value for each name.

At instant i, variable v's rows of `times` and `values` are `spans[i, v, 0]` up to `spans[i, v, 1]`, oldest first.
`latest` is described in `latest.py`. A kernel must not raise, as one call serves many patients.
"""


class Feature(NamedTuple):
    """An explanation adds up the contributions of a topic's features, and gives them one sentence."""

    name: str
    topic: str
    effect: Literal[-1, 0, 1] | None = 0  # the way in which a higher value may move the risk; None: only for wording


class FeatureSet(NamedTuple):
    name: str
    features: tuple[Feature, ...]
    kernel: Kernel
    describe: Callable[[str, Mapping[str, float]], str | None]  # (topic, values by name); None if nothing is known
    background: tuple[str, ...] = ()  # topics that say less and less about how the patient is now

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)
