"""A window as flat arrays, which compiled feature kernels read."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ardswatch.processors.window import Window

Ints: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]
Features: TypeAlias = NDArray[np.float32]

Kernel: TypeAlias = Callable[[Ints, Floats, Ints, Features, int, float], Features]
"""(times, values, ends, latest, clock_ms, hours in the unit) -> one value for each name.

Variable v's rows are `ends[v - 1]` up to `ends[v]`, oldest first. `latest` is described in `latest.py`.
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


def flatten(window: Window) -> tuple[Ints, Floats, Ints]:
    """The times, the values and each variable's number of rows."""
    return (
        np.frombuffer(b"".join(filter(None, window.times)), np.int64),
        np.frombuffer(b"".join(filter(None, window.values)), np.float64),
        np.fromiter(map(len, window.tags), np.int64, len(window.tags)),
    )
