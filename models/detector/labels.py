"""A site's verdicts on its patients, and what they say of each stay."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ardswatch.processors.cohort.log import StayKey
from ardswatch.processors.errors import InputError
from ardswatch.processors.stays import Identity, Stays
from ardswatch.processors.times import DAY_MS

_ONSET_OUTSIDE_STAY_MS = 7 * DAY_MS  # ARDS may have begun in another unit, but not long before


class Label(NamedTuple):
    place: str  # the file and row
    identities: tuple[Identity, ...]  # several where it names a person or a hospitalization with several stays
    stay: int | None  # from 1, as `cohort` counts
    ards: bool
    onset_ms: int | None


class Span(NamedTuple):
    key: StayKey
    start_ms: int
    end_ms: int


class Truth(NamedTuple):
    """Whether a stay had ARDS within the detector's horizon, and from when."""

    person: str
    ards: bool
    onset_ms: int | None


def labelled(stays: Stays, labels: Sequence[Label]) -> Stays:
    return stays.select(patient for label in labels for patient, _ in label.identities)


def fingerprint(labels: Iterable[Label]) -> str:
    """Recognises a set of labels without keeping anyone's identifier."""
    return hashlib.sha256(repr(sorted(repr(label[1:]) for label in labels)).encode()).hexdigest()


def truths(
    labels: Iterable[Label], spans: Iterable[Span], horizon_ms: int, counts: Counter[str]
) -> dict[StayKey, Truth]:
    """`No` holds for all the stays that a label names. `Yes` holds for that of its onset, or else for the first."""
    by_identity: dict[Identity, list[Span]] = {}
    for span in spans:
        by_identity.setdefault(span.key[:2], []).append(span)
    found: dict[StayKey, Truth] = {}
    for label in labels:
        named = [span for identity in label.identities for span in by_identity.get(identity, ())]
        named = sorted(
            (span for span in named if label.stay in (None, span.key[2] + 1)), key=lambda span: span.start_ms
        )
        counts["labels with no stay"] += not named
        if label.ards and named:
            counts["other stays of patients with ARDS, left out"] += len(named) - 1
            named = [_stay_of_onset(label, named)]
        for span in named:
            in_time = label.onset_ms is None or label.onset_ms - span.start_ms <= horizon_ms
            counts["onsets past the horizon, taken as no ARDS"] += label.ards and not in_time
            is_case = label.ards and in_time
            truth = Truth(span.key[0].partition(".")[0], is_case, label.onset_ms if is_case else None)
            if found.setdefault(span.key, truth) != truth:
                raise InputError(f"{label.place}: an earlier row says something else of the same stay")
    return found


def _stay_of_onset(label: Label, spans: list[Span]) -> Span:
    onset_ms = label.onset_ms
    if onset_ms is None:
        return spans[0]
    distance_ms, nearest = min((max(0, span.start_ms - onset_ms, onset_ms - span.end_ms), span) for span in spans)
    if distance_ms > _ONSET_OUTSIDE_STAY_MS and onset_ms < nearest.start_ms:
        raise InputError(f"{label.place}: onset is more than 7 days before the patient's stay; check the date")
    return nearest
