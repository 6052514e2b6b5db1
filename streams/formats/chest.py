"""Which reports are of the chest, and what they become."""

import re
from collections.abc import Sequence

from ardswatch.processors.errors import InputError
from ardswatch.processors.events import RETRACTED, Imaging
from ardswatch.streams.formats.mapping import Coding, names_chest_report
from ardswatch.streams.formats.outcome import Unusable
from ardswatch.streams.formats.profiles import Profile

_CHEST = re.compile(r"\b(?:chest(?! (?:pain|wall|tube|drain|physio))|thorax|lungs?|pulmonary angio\w*)\b")
_MODALITY = re.compile(
    r"\b(?:x ?rays?|xr|cr|dx|rx|radiogra\w+|r(?:ö|oe|o)ntgen\w*|films?|portable|port|pa|ap|frontal"
    r"|\d?views?|\d ?v(?:ws?)?|ct|cta|hrct)\b"
)
_CHEST_STUDY = re.compile(r"\b(?:p?cxr\w{0,2}|xchest?|ctpa|7104[5-8]|710[12]0|712[567]0|71275)\b")
_OTHER_STUDY = re.compile(r"\b(?:mri?|mra|us|ultraso\w+|echo\w*|nm|pet|perfusion|biopsy|ecg|ekg|guided|spine)\b")
_OTHER_PART = re.compile(r"\b(?:abd\w*|pelvi\w+|kub|head|brain|neck|shoulder|hip|knee|ankle|foot|hand|wrist)\b")
_RADIOLOGY = re.compile(r"\b(?:rad|rx|xr|xrc|cr|dx|ct|di|radiolog\w+|imaging|18748 4|68604 8|lp29684 5)\b")
_HEADING = re.compile(r"^\W*(?:exam\w*|procedure|study|technique)\s*:\s*(.+)", re.IGNORECASE | re.MULTILINE)
_HEAD_LENGTH = 1000


def _words(*texts: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", " ".join(text[:200] for text in texts).lower()))


def _is_chest_study(words: str, is_radiology: bool) -> bool:
    if _OTHER_STUDY.search(words):
        return False
    return bool(_CHEST_STUDY.search(words) or (_CHEST.search(words) and (is_radiology or _MODALITY.search(words))))


def is_chest_imaging(profile: Profile, codings: Sequence[Coding], section: str) -> bool | None:
    """Whether an order is a chest film or CT. None for radiology whose name does not say: its text may.

    `section` is the department or the kind of document.

    >>> names = ("XR Chest 1 View", "Chest pain panel", "MRI chest", "Radiology report")
    >>> [is_chest_imaging(Profile(), [Coding("1", name)], "") for name in names]
    [True, False, False, None]
    """
    if (named := names_chest_report(profile, codings)) is not None:
        return named
    words = _words(*(text for coding in codings for text in coding[:2]))
    is_radiology = bool(_RADIOLOGY.search(_words(section)))
    if _is_chest_study(words, is_radiology):
        return True
    is_unnamed = not _OTHER_STUDY.search(words) and not _OTHER_PART.search(words)
    return None if is_unnamed and (is_radiology or _RADIOLOGY.search(words)) else False


def is_headed_as_chest(text: str) -> bool:
    """Only the study's own heading counts, or failing that a short first line: other lines name earlier studies."""
    head = text[:_HEAD_LENGTH].strip()
    title = head.partition("\n")[0].partition(":")[0].partition(".")[0]
    heading = found[1] if (found := _HEADING.search(head)) else title if len(title) < 60 else ""
    words = _words(heading.partition(".")[0])
    # "Lungs" and "Lower chest" are also sections of a report on the abdomen.
    return _is_chest_study(words, is_radiology=bool(found) or words in ("chest", "thorax"))


def report_notice(text: str, time_ms: int, study: str, status: int) -> Imaging:
    if status == RETRACTED:
        return Imaging(time_ms, "report", 0.0, study[:100], status=RETRACTED)
    if not text.strip():
        raise Unusable("no_value", "a chest report with no plain text")
    # Its patterns take a while to compile, and most feeds have no reports.
    from ardswatch.processors.reports import read_report

    try:
        report = read_report(text)
    except InputError:
        raise Unusable("too_large", "a report's text") from None
    return Imaging(
        time_ms,
        "report",
        report.probability,
        study[:100],
        report.evidence,
        report.cardiac_hint,
        status,
        tuple(report.concepts),
    )
