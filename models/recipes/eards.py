"""eARDS as published (Singhal et al., PLoS ONE 2021;16:e0257056): one 16 h window for each stay, and XGBoost.

A case's window ends 12 h before onset, and a control's at the end of its record. Missing values take the global median.
Each batch of trees sees every case and as many controls. The paper gives no hyperparameters.
"""

import numpy as np
import polars as pl
import xgboost

from ardswatch.models.hours import HORIZON_H, ONSETS
from ardswatch.models.manifest import Route
from ardswatch.models.recipes import Fit, Recipe
from ardswatch.models.recipes.exporting import from_xgboost, medians_of
from ardswatch.models.trees import Array, Trees
from ardswatch.processors.features.eards import EARDS, MEASURED, STATISTICS

_BATCHES, _ROUNDS = 4, 80
_PARAMETERS = {"objective": "binary:logistic", "base_score": 0.5, "max_depth": 4, "eta": 0.08, "nthread": 1}


def _fit(examples: pl.DataFrame) -> Fit:
    members: dict[str, Trees] = {}
    for onset in ONSETS:
        lead_h = pl.col(f"lead_{onset}")
        is_case, is_control = lead_h.floor() == HORIZON_H, lead_h.is_infinite() & pl.col("stay").is_last_distinct()
        windows = examples.filter(is_case.any().over("cohort"), is_case | is_control)
        if len(windows):
            members[onset] = _boost(windows["features"].to_numpy(), windows.select(is_case).to_series().to_numpy())
    risk, risk_sf = ((Route(0.0, {onset: 1 / _BATCHES}),) if onset in members else None for onset in ONSETS)
    return Fit(members, risk, risk_sf, {"xgboost": xgboost.__version__, "parameters": _PARAMETERS})


def _boost(features: Array, is_case: Array) -> Trees:
    fill = medians_of(features)
    # A variable that is filled in throughout has its median as least and greatest value, and no spread.
    by_variable = fill[: len(MEASURED) * len(STATISTICS)].reshape(len(MEASURED), -1)
    by_variable[:, :2], by_variable[:, 3:] = by_variable[:, 2:3], 0
    features = np.where(np.isnan(features), fill, features)

    cases, controls, chance = np.flatnonzero(is_case), np.flatnonzero(~is_case), np.random.default_rng(0)
    trees, width = [], features.shape[1]
    for _ in range(_BATCHES):
        batch = np.r_[cases, chance.permutation(controls)[: len(cases)]]
        booster = xgboost.train(_PARAMETERS, xgboost.DMatrix(features[batch], is_case[batch], nthread=1), _ROUNDS)
        trees += from_xgboost(booster, range(width), width, fill).trees
    return Trees(trees, width)


EARDS_RECIPE = Recipe("eards", EARDS.name, _fit)
