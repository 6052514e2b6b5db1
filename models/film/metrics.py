"""How well the film networks do on labelled films."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import brier_score_loss, roc_auc_score

from ardswatch.models.film.training.examples import Example


def dice(found: NDArray[np.bool_], truth: NDArray[np.bool_]) -> float:
    """
    >>> dice(np.array([True, True, False]), np.array([True, False, False]))
    0.6666666666666666
    """
    return 2 * int((found & truth).sum()) / max(int(found.sum() + truth.sum()), 1)


def film_figures(examples: Sequence[Example], probabilities: Sequence[float] | NDArray[Any]) -> dict[str, Any]:
    """AP films and one-sided opacities get their own AUROC, since the view or any opacity predicts much."""
    truth, scores = np.array([bool(example.bilateral) for example in examples]), np.asarray(probabilities)
    groups = {
        "auroc": [True] * len(examples),
        "auroc_ap": [example.view == "AP" for example in examples],
        "auroc_against_one_sided": [bool(example.bilateral) or any(example.sides or ()) for example in examples],
    }
    figures: dict[str, Any] = {"films": len(examples), "bilateral": int(truth.sum())}
    for name, chosen in groups.items():
        if len(set(truth[chosen])) == 2:
            figures[name] = round(float(roc_auc_score(truth[chosen], scores[chosen])), 4)
    return figures | ({"brier": round(float(brier_score_loss(truth, scores)), 4)} if "auroc" in figures else {})
