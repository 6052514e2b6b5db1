"""Run stays through the engine, with a recorder or a trained detector in the place that a detector has live."""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from ardswatch.models.detector import levy, pai
from ardswatch.models.detector.bundle import Recipe
from ardswatch.models.detector.labels import Span
from ardswatch.models.detector.linear import Array
from ardswatch.models.detector.series import NAN
from ardswatch.models.parallel import over_chunks
from ardswatch.processors.assessing import Method
from ardswatch.processors.assessment import Assessment, Detection, Detector
from ardswatch.processors.cohort.log import StayKey
from ardswatch.processors.rules import Rules
from ardswatch.processors.stays import Stays
from ardswatch.processors.ward import assess_stays
from ardswatch.processors.window import Window


class Seen(NamedTuple):
    """What a detector is given at one time."""

    time_ms: int
    values: Array
    concepts: frozenset[str] = frozenset()
    imaging: float = NAN


@dataclass
class Example:
    applied: list[Seen] = field(default_factory=list)
    trained: list[Seen] = field(default_factory=list)  # Levy's wider windows


def record(stays: Stays, recipe: Recipe, jobs: int | None) -> tuple[list[Span], dict[StayKey, Example]]:
    spans: list[Span] = []
    examples: dict[StayKey, Example] = {}
    for found, recorded in over_chunks(partial(_record_chunk, recipe), stays, "Features", jobs):
        spans += found
        examples |= recorded
    return spans, examples


def detect(stays: Stays, detector: Detector, jobs: int | None) -> dict[Span, Detection | None]:
    """Each stay's last detection."""
    parts = over_chunks(partial(_last_detections, detector), stays, "Detecting", jobs)
    return {span: detection for part in parts for span, detection in part.items()}


def _last_detections(detector: Detector, stays: Stays) -> dict[Span, Detection | None]:
    firsts: dict[StayKey, Assessment] = {}
    lasts: dict[StayKey, Assessment] = {}
    for assessment in assess_stays(stays, Method(Rules(), detector=detector)):
        firsts.setdefault(_key(assessment), assessment)
        lasts[_key(assessment)] = assessment
    return {
        Span(key, firsts[key].clock_ms if last.admitted_ms is None else last.admitted_ms, last.clock_ms): last.detection
        for key, last in lasts.items()
        if last.status != "merged"
    }


def _record_chunk(recipe: Recipe, stays: Stays) -> tuple[list[Span], dict[StayKey, Example]]:
    examples: dict[StayKey, Example] = {}
    recorder = partial(_record_levy if recipe == "levy" else _record_pai, examples)
    return list(_last_detections(recorder, stays)), examples


def _record_levy(examples: dict[StayKey, Example], window: Window, assessment: Assessment) -> Detection:
    progress = levy.Progress.of(assessment)
    for end_ms in progress.ends_due_ms(assessment.clock_ms):
        progress = progress._replace(scored_until_ms=end_ms)
        example = examples.setdefault(_key(assessment), Example())
        for width_ms, seen in ((levy.WINDOW_MS, example.applied), (levy.TRAINING_WINDOW_MS, example.trained)):
            if (end_ms - progress.start_ms) % width_ms == 0 and (
                row := levy.features(window, assessment, end_ms, width_ms)
            ):
                seen.append(Seen(end_ms, np.array(row), levy.concepts(assessment, end_ms, width_ms)))
    return Detection(NAN, memory=msgspec.msgpack.encode(progress))


def _record_pai(examples: dict[StayKey, Example], window: Window, assessment: Assessment) -> Detection:
    start_ms, key = pai.start_of(assessment), _key(assessment)
    if key not in examples and pai.is_due(assessment, start_ms) and (row := pai.features(window, assessment, start_ms)):
        imaging = pai.imaging_probability(assessment, start_ms)
        examples[key] = Example([Seen(assessment.clock_ms, np.array(row), imaging=imaging)])
    return Detection(NAN, memory=msgspec.msgpack.encode(start_ms))


def _key(assessment: Assessment) -> StayKey:
    return assessment.patient, assessment.authority, assessment.stay
