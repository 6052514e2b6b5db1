"""Clinicians' verdicts, from the audit trail, as labels for training a detector."""

import csv
import io
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from ardswatch.streams.cohort.roster import FORMULA_STARTS
from ardswatch.streams.web.audit import AuditRecord, Deed, Subject

VERDICTS = ("ards", "not_ards", "cardiac_cause")


class Label(NamedTuple):
    patient: str
    authority: str
    ards: int
    onset: datetime | None


def labels_of(actions: Iterable[AuditRecord]) -> list[Label]:
    """The last verdict on each episode stands. A patient had ARDS from the first episode that stands confirmed."""
    records = [(record, record.action) for record in actions if record.action]
    failed = {deed.id for record, deed in records if record.event == "failed_action"}
    verdicts: dict[Subject, dict[datetime | None, Deed]] = {}
    for record, deed in records:
        if deed.id in failed:
            continue
        standing = verdicts.setdefault(record.patients[0], {})
        if deed.kind in VERDICTS:
            standing.pop(None, None)  # one that was given before any onset is overtaken by any later one
            standing.pop(deed.onset, None)
            standing[deed.onset] = deed
        elif deed.lifts in VERDICTS and standing:
            standing.popitem()

    labels = []
    for subject, standing in verdicts.items():
        confirmed = [onset for onset, deed in standing.items() if deed.kind == "ards"]
        if standing:
            onset = min(filter(None, confirmed), default=None)
            labels.append(Label(subject.patient, subject.authority, int(bool(confirmed)), onset))
    return labels


def as_csv(labels: Iterable[Label]) -> bytes:
    writer = csv.writer(text := io.StringIO())
    writer.writerow(Label._fields)
    for patient, authority, ards, onset in labels:
        writer.writerow([_as_text(patient), _as_text(authority), ards, onset.isoformat() if onset else ""])
    return text.getvalue().encode()


def _as_text(cell: str) -> str:
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell
