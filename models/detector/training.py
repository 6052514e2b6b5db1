"""From stays and a site's labels to a detector's bundle."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ardswatch.models.detector import levy, pai
from ardswatch.models.detector.bundle import Manifest, Recipe, TrainedDetector, save_detector
from ardswatch.models.detector.examples import record
from ardswatch.models.detector.fit_levy import fit_levy
from ardswatch.models.detector.fit_pai import fit_pai
from ardswatch.models.detector.labels import Label, fingerprint, labelled, truths
from ardswatch.processors.errors import InputError
from ardswatch.processors.stays import Stays

FEWEST_PEOPLE = 10
"""With and without ARDS, for each inner fold to have both."""


def train_detector(
    stays: Stays,
    labels: Sequence[Label],
    folder: Path,
    recipe: Recipe,
    use_concepts: bool = True,
    combination: pai.Combination = "average",
    jobs: int | None = None,
) -> Manifest:
    if recipe == "levy" and (untimed := [label for label in labels if label.ards and label.onset_ms is None]):
        raise InputError(f"{untimed[0].place}: Levy's recipe needs the onset of each case; Pai's does not")
    counts: Counter[str] = Counter()
    spans, recorded = record(labelled(stays, labels), recipe, jobs)
    known = truths(labels, spans, (levy if recipe == "levy" else pai).HORIZON_MS, counts)
    keys = sorted(key for key in known if key in recorded and recorded[key].applied)
    counts["stays too short or out of scope, left out"] = len(known) - len(keys)
    examples, outcomes = [recorded[key] for key in keys], [known[key] for key in keys]

    cases = {truth.person for truth in outcomes if truth.ards}
    others = {truth.person for truth in outcomes} - cases
    if min(len(cases), len(others)) < FEWEST_PEOPLE:
        raise InputError(
            f"training needs {FEWEST_PEOPLE} people with ARDS and {FEWEST_PEOPLE} without, and has {len(cases)} and "
            f"{len(others)}" + "".join(f"; {what}: {count}" for what, count in (+counts).items())
        )
    detector: TrainedDetector
    if recipe == "levy":
        detector, found = fit_levy(examples, outcomes, use_concepts)
    else:
        detector, found = fit_pai(examples, outcomes, combination)
    return save_detector(folder, detector, fingerprint(labels), {"notes": dict(+counts), **found})
