"""Judge a trained detector against a site's labels, by running it as the service does."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ardswatch.models.detector import levy, pai
from ardswatch.models.detector.bundle import load_detector, read_manifest
from ardswatch.models.detector.examples import detect
from ardswatch.models.detector.figures import figures
from ardswatch.models.detector.labels import Label, fingerprint, labelled, truths
from ardswatch.processors.errors import InputError
from ardswatch.processors.stays import Stays


def evaluate_detector(stays: Stays, labels: Sequence[Label], folder: Path, jobs: int | None = None) -> dict[str, Any]:
    manifest = read_manifest(folder)
    counts: Counter[str] = Counter()
    detections = detect(labelled(stays, labels), load_detector(folder), jobs)
    known = truths(labels, detections, (levy if manifest.recipe == "levy" else pai).HORIZON_MS, counts)
    judged = {
        span.key: detection
        for span, detection in detections.items()
        if span.key in known and detection and not math.isnan(detection.probability)
    }
    if not judged:
        raise InputError("none of the labelled stays is long enough for the detector")
    counts["stays too short or out of scope, left out"] = len(known) - len(judged)
    probabilities = np.array([detection.probability for detection in judged.values()])
    return {
        "detector": manifest.version,
        "threshold": round(manifest.threshold, 4),
        "trained_on_these_labels": fingerprint(labels) == manifest.labels_sha256,
        "notes": dict(+counts),
        **figures([known[key] for key in judged], probabilities, [detection.onset_ms for detection in judged.values()]),
    }
