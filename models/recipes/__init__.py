"""Ways to fit a forecast: the default, and those of the papers. Calibration and thresholds are common to all."""

from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from ardswatch.models.manifest import Forecast
from ardswatch.models.trees import Trees


class Fit(NamedTuple):
    members: dict[str, Trees]
    risk: Forecast | None
    risk_sf: Forecast | None
    record: dict[str, Any]


class Recipe(NamedTuple):
    """`fit` gets the rows of `Examples.hours` that have features."""

    name: str
    feature_set: str
    fit: Callable[[pl.DataFrame], Fit]
