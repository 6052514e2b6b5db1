"""A site's adjudicated labels, as a table."""

from pathlib import Path

from ardswatch.models.detector.labels import Label
from ardswatch.processors.errors import InputError
from ardswatch.processors.stays import Stays
from ardswatch.streams.cohort.roster import Roster
from ardswatch.streams.tables.conventions import UNSTATED, Conventions
from ardswatch.streams.tables.sheets import Sheet

_VERDICTS = dict.fromkeys(("yes", "y", "true", "1", "1.0", "1,0", "ards"), 1)
_VERDICTS |= dict.fromkeys(("no", "n", "false", "0", "0.0", "0,0", "not_ards", "no_ards"), 0)


def read_labels(path: Path, stays: Stays, conventions: Conventions = UNSTATED) -> list[Label]:
    """A row whose `ards` is empty has not been adjudicated, and is skipped."""
    sheet, roster = (
        Sheet(path, ("patient", "ards"), ("authority", "onset", "stay"), conventions),
        Roster(stays.identities),
    )
    labels = []
    for batch in sheet.batches():
        batch = batch.with_columns(sheet.choices(batch, "ards", _VERDICTS)).drop_nulls("ards")
        numbers = sheet.numbers(batch, "stay")
        sheet.refuse(batch, (numbers < 1) | (numbers % 1 != 0), "stay is not a count from 1")
        patients, authorities = sheet.identifiers(batch, "patient"), sheet.text(batch, "authority").fill_null("")
        columns = (batch["row"], patients, authorities, numbers, batch["ards"], sheet.times_ms(batch, "onset"))
        for row, patient, authority, stay, ards, onset_ms in zip(*columns, strict=True):
            place = f"{path}, row {row}"
            identities = roster.find(patient, authority, place)
            labels.append(Label(place, identities, stay and int(stay), bool(ards), onset_ms if ards else None))
    if not any(label.identities for label in labels):
        cause = "none of its patients is in INPUT; a spreadsheet may have dropped leading zeros"
        raise InputError(f"{path}: {cause if labels else 'no row has a label'}")
    return labels
