"""Turn the learner's tally into a recalibration, and that into a new bundle."""

from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from ardswatch.models.bundle import Bundle, probability
from ardswatch.models.calibration import FEWEST_ONSETS, fit_scale
from ardswatch.models.learning.outcomes import BINS_PER_LOG_ODDS, Tally
from ardswatch.models.manifest import Manifest, rescaled, write_bundle
from ardswatch.processors.errors import InputError
from ardswatch.processors.policy import Policy


def proposed_scale(tally: Tally) -> tuple[float, float] | None:
    """The slope and intercept on the log odds that fit the site's outcomes, once there are enough of those."""
    if tally.onsets < FEWEST_ONSETS:
        return None
    hours, observed = np.array(list(tally.bins.values()), float).T
    return fit_scale(np.array(list(tally.bins)) / BINS_PER_LOG_ODDS, observed, hours)


def summary_of(tally: Tally) -> dict[str, Any]:
    slope, intercept = proposed_scale(tally) or (None, None)
    figures = {
        "predicted_over_observed": tally.predicted / tally.observed if tally.observed else None,
        "warning_precision": tally.true_warnings / tally.warnings if tally.warnings else None,
        "slope": slope,
        "intercept": intercept,
    }
    counts = {"hours": tally.hours, "onsets": tally.onsets, "warnings": tally.warnings}
    return counts | {name: None if value is None else round(value, 4) for name, value in figures.items()}


def promote(bundle: Bundle, tally: Tally, out: Path) -> Manifest:
    """Thresholds move with the scale, so the same patients are warned of as before."""
    manifest, scale = bundle.manifest, proposed_scale(tally)
    if scale is None or manifest.risk is None or manifest.policy is None:
        raise InputError(
            f"the service has seen {tally.onsets} onsets in {tally.hours:,} labelled hours of {bundle.version}, and a "
            f"recalibration needs {FEWEST_ONSETS}; give the --model that it runs, or wait"
        )

    def moved(policy: Policy) -> Policy:
        limits = np.clip([policy.threshold, policy.release], 1e-9, 1 - 1e-9)
        threshold, release = probability(scale[0] * np.log(limits / (1 - limits)) + scale[1]).round(7).tolist()
        return replace(policy, threshold=threshold, release=release)

    promoted = replace(
        manifest,
        risk=rescaled(manifest.risk, *scale),
        policy=moved(manifest.policy),
        operating_points={name: moved(policy) for name, policy in manifest.operating_points.items()},
        budgets=[(share, moved(policy)) for share, policy in manifest.budgets],
        record=manifest.record | {"promoted": {"from": bundle.version, **summary_of(tally)}},
    )
    return write_bundle(out, promoted, bundle.members)
