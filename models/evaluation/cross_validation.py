"""Judge the default recipe on people whom neither its trees, nor its calibration, nor its thresholds have seen."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from ardswatch.models.engine import Engine
from ardswatch.models.evaluation.observing import Observed, observe
from ardswatch.models.examples import collect
from ardswatch.models.hours import Onset, person_of
from ardswatch.models.recipes.boosted import BOOSTED
from ardswatch.models.training import FOLDS, train
from ardswatch.processors.stays import Stays


def cross_validate(
    cohorts: Mapping[str, Stays],
    also_trained_on: Mapping[str, Stays],
    folds: int,
    engine: Engine,
    others: Mapping[str, Engine],
    onset: Onset,
    jobs: int | None,
) -> Observed:
    """Each fold is a whole `train`, calibrated on the rest of `cohorts`, and then the whole engine."""
    examples = collect({**also_trained_on, **cohorts}, BOOSTED.feature_set, engine.rules, jobs)
    parts = []
    for fold in range(folds):
        # Training's own folds use the remainder.
        rest = examples.hours.filter(pl.col("person") // FOLDS % folds != fold)
        held_out = {name: stays for name, each in cohorts.items() if (stays := _of_fold(each, fold, folds))}
        if held_out:
            with TemporaryDirectory() as folder:
                train(BOOSTED, examples._replace(hours=rest), Path(folder), list(cohorts))
                parts.append(observe(held_out, replace(engine, model=Path(folder)), others, onset, jobs))
    return Observed.joined(parts)


def _of_fold(stays: Stays, fold: int, folds: int) -> Stays:
    return stays.where(lambda patient: person_of(patient) // FOLDS % folds == fold)
