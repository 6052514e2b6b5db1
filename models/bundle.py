"""A trained early-warning model with all that is needed to use it: a folder of JSON and XGBoost files, no pickle."""

from collections.abc import Sequence
from pathlib import Path

import msgspec
import numpy as np
import xgboost

from ardswatch.processors.assessment import Assessment
from ardswatch.processors.errors import InputError
from ardswatch.processors.features.trends import TRENDS
from ardswatch.processors.policy import Policy
from ardswatch.processors.records import Driver

BUNDLE_FORMAT = 1
SHIPPED = Path(__file__).parent / "shipped"


class Manifest(msgspec.Struct):
    format: int
    version: str
    features: tuple[str, ...]
    policy: Policy


class Bundle:
    def __init__(self, folder: Path = SHIPPED) -> None:
        self.manifest = msgspec.json.decode((folder / "manifest.json").read_bytes(), type=Manifest)
        if self.manifest.format != BUNDLE_FORMAT or self.manifest.features != TRENDS.names:
            raise InputError(f"{folder} was made for other features or another bundle format")
        self.version = self.manifest.version
        self.features = TRENDS
        self.policy = self.manifest.policy
        self._booster = xgboost.Booster({"nthread": 1}, model_file=folder / "risk.ubj")

    def forecast(self, assessments: Sequence[Assessment]) -> None:
        """Fill in `model` and, where there are features, the risks."""
        for assessment in assessments:
            assessment.model = self.version
        if scored := [assessment for assessment in assessments if assessment.features]:
            rows = np.frombuffer(b"".join([each.features for each in scored]), np.float32).reshape(len(scored), -1)
            for assessment, risk in zip(scored, self._booster.inplace_predict(rows).tolist(), strict=True):
                assessment.risk = risk

    def explain(self, assessment: Assessment) -> tuple[Driver, ...]:
        if assessment.model != self.version or not assessment.features:
            return ()
        row = np.frombuffer(assessment.features, np.float32)
        shap = self._booster.predict(xgboost.DMatrix(row[None], nthread=1), pred_contribs=True)[0, :-1]
        names = self.features.names
        return tuple(
            Driver(names[at], f"{names[at]} is {row[at]:.3g}", float(shap[at])) for at in np.argsort(-shap)[:3]
        )
