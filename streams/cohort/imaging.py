"""Add reports and films that are kept apart from the stays' other data."""

import os
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from ardswatch.processors.definitions import IMAGING_WITHIN_MS
from ardswatch.processors.errors import InputError
from ardswatch.processors.events import Imaging, Notice
from ardswatch.processors.reports import read_report
from ardswatch.processors.stays import Identity, Stays
from ardswatch.streams.cohort.roster import Roster
from ardswatch.streams.formats.files import explain
from ardswatch.streams.formats.outcome import Refused
from ardswatch.streams.report_files import report_text
from ardswatch.streams.tables.conventions import Conventions
from ardswatch.streams.tables.sheets import Sheet

_MOST_THREADS = 8


class _Item(NamedTuple):
    place: str
    patient: str
    authority: str
    time_ms: int
    study: str
    content: str | Path


def add_imaging(stays: Stays, reports: Path | None, films: Path | None, conventions: Conventions) -> Stays:
    """Each goes to its patient's stays within 48 h of it. What is left out is counted on stderr."""
    if not reports and not films:
        return stays
    roster, spans_ms = Roster(stays.identities), stays.spans_ms()
    added: dict[Identity, list[tuple[int, Notice]]] = defaultdict(list)

    def starts_ms(item: _Item) -> dict[Identity, int]:
        named = roster.find(item.patient, item.authority, item.place)
        spans = {identity: spans_ms.get(identity, (item.time_ms, item.time_ms)) for identity in named}
        return {
            identity: first_ms
            for identity, (first_ms, last_ms) in spans.items()
            if first_ms - IMAGING_WITHIN_MS <= item.time_ms <= last_ms + IMAGING_WITHIN_MS
        }

    for source, path in (("report", reports), ("film", films)):
        if path is None:
            continue
        left_out: Counter[str] = Counter()
        items = list(_dicom_items(path, conventions, left_out) if path.is_dir() else _listed(path, source, conventions))
        wanted = [item for item in items if starts_ms(item)]
        if not wanted:
            raise InputError(f"{path}: no {source} names a patient in INPUT and a time within 48 h of their stay")
        left_out["no stay of that patient at that time"] = len(items) - len(wanted)
        findings = _score_films(wanted) if source == "film" else map(_read_report, wanted)
        for item, finding in zip(tqdm(wanted, f"Reading {source}s", disable=None, delay=1), findings, strict=True):
            if isinstance(finding, str):
                left_out[finding] += 1
                continue
            for identity, start_ms in starts_ms(item).items():
                added[identity].append((max(start_ms, item.time_ms), finding))
        for cause, count in (+left_out).items():
            print(f"Left out {source}s: {cause} {count:,}", file=sys.stderr)
    return stays.with_notices(added)


def _listed(path: Path, source: str, conventions: Conventions) -> Iterator[_Item]:
    contents = ("text", "file") if source == "report" else ("file",)
    sheet = Sheet(path, ("patient", "time"), ("authority", "study", *contents), conventions)
    if not any(name in sheet for name in contents):
        raise InputError(f"{path}: missing column {' or '.join(contents)}")
    for batch in sheet.batches():
        patients, times_ms = sheet.identifiers(batch, "patient"), sheet.required(batch, sheet.times_ms(batch, "time"))
        texts = (sheet.text(batch, name).fill_null("") for name in ("authority", "study", "text", "file"))
        for row, patient, time_ms, authority, study, text, file in zip(
            batch["row"], patients, times_ms, *texts, strict=True
        ):
            if not text and not (path.parent / file).is_file():
                raise sheet.error(row, "file does not exist" if file else f"there is no {' or '.join(contents)}")
            yield _Item(f"{path}, row {row}", patient, authority, time_ms, study, text or path.parent / file)


def _read_report(item: _Item) -> Imaging:
    try:
        if isinstance(item.content, str):
            report = read_report(item.content)
        else:
            with item.content.open("rb") as file:
                report = read_report(report_text(file))
    except InputError as error:
        raise InputError(f"{item.place}: {error}") from None
    return Imaging(
        item.time_ms,
        "report",
        report.probability,
        item.study,
        report.evidence,
        report.cardiac_hint,
        concepts=report.concepts,
    )


def _dicom_items(folder: Path, conventions: Conventions, left_out: Counter[str]) -> Iterator[_Item]:
    from ardswatch.models.film.dicom import parse
    from ardswatch.models.film.refusal import check_length, refusing_damage
    from ardswatch.streams.imaging.header import profile_of, study_of

    profiles = conventions.profiles()
    for path in sorted(path for path in folder.rglob("[!.]*") if path.is_file()):
        try:
            with refusing_damage("header"), warnings.catch_warnings(action="ignore"):  # they quote the file
                check_length(path.stat().st_size)
                header = parse(path.read_bytes())
                study = study_of(profiles, profile_of(profiles, header, ""), header, 0)
        except Refused as refused:
            if refused.cause == "no_time_zone":
                raise InputError(f"{path}: {explain(refused)}") from None
            left_out["no patient or time in a DICOM header"] += 1
        except InputError:
            left_out["unreadable"] += 1
        else:
            yield _Item(str(path), study.patient, study.authority, study.time_ms, study.accession, path)


def _score_films(items: list[_Item]) -> Iterator[Imaging | str]:
    """Each film's finding, or why it was refused."""
    from ardswatch.models.film import refusal
    from ardswatch.models.film.scorer import FilmScorer

    scorer = FilmScorer()

    def score(item: _Item) -> Imaging | str:
        try:
            probability = scorer.score(Path(item.content)).bilateral
        except refusal.Refused as refused:
            return refused.kind.replace("_", " ")
        return Imaging(item.time_ms, "film", probability, item.study, evidence=str(item.content))

    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS)) as pool:
        yield from pool.map(score, items)
