"""Evaluate a bundle, or cross-validate the default recipe, and say how far the result can be trusted."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ardswatch.models.engine import Engine
from ardswatch.models.evaluation.figures import Figures
from ardswatch.models.evaluation.observing import observe
from ardswatch.models.hours import Onset
from ardswatch.models.manifest import Manifest
from ardswatch.processors.errors import InputError
from ardswatch.processors.stays import Stays

_FEW_ONSETS = 100


def evaluate(
    cohorts: Mapping[str, Stays],
    engine: Engine,
    onset: Onset = "pf",
    compared: Sequence[Path] = (),
    folds: int | None = None,
    also_trained_on: Mapping[str, Stays] | None = None,
    replicates: int = 200,
    jobs: int | None = None,
) -> dict[str, Any]:
    engines = [replace(engine, model=folder) for folder in compared]
    others = {other.bundle.version: other for other in engines}
    fitted = [each.bundle.manifest for each in ([] if folds else [engine]) + engines]
    for manifest in fitted:
        if (manifest.risk if onset == "pf" else manifest.risk_sf) is None:
            raise InputError(f"{manifest.version} does not forecast the {onset} onset; see --onset")
    if folds:
        from ardswatch.models.evaluation.cross_validation import cross_validate

        observed = cross_validate(cohorts, also_trained_on or {}, folds, engine, others, onset, jobs)
        model, threshold, policies = f"the default recipe in {folds} folds", None, {}
    else:
        observed, bundle = observe(cohorts, engine, others, onset, jobs), engine.bundle
        model, threshold, policies = bundle.version, bundle.policy.threshold, bundle.manifest.operating_points

    figures = Figures(observed, onset, replicates).report(policies)
    cautions = [caution for manifest in fitted if (caution := _seen_before(manifest, cohorts))]
    if figures["onsets_judged"] < _FEW_ONSETS:
        cautions.append(f"Only {figures['onsets_judged']} onsets could be judged, so go by the intervals.")
    about = {"schema": 1, "ardswatch": version("ardswatch"), "model": model, "threshold": threshold}
    return about | {"cohorts": list(cohorts), "bootstrap": replicates, "cautions": cautions} | figures


def _seen_before(manifest: Manifest, cohorts: Mapping[str, Stays]) -> str | None:
    record = manifest.record
    used = {*record.get("cohorts", ()), *record.get("calibration", {}).get("cohorts", ())}
    if seen := sorted(used.intersection(cohorts)):
        return (
            f"{manifest.version} was fitted to a cohort named {', '.join(seen)}. If these are the same stays, its "
            "figures are too good: judge it on others, or cross-validate with --folds."
        )
    return None
