"""A table of labelled films, for `train film` and `train lungs`."""

from pathlib import Path
from typing import Any, Final

import numpy as np
import polars as pl
from PIL import Image
from tqdm import tqdm

from ardswatch.models.film.preparation import Box
from ardswatch.models.film.reading import read_film
from ardswatch.models.film.refusal import refusing_damage
from ardswatch.models.film.training.examples import Example
from ardswatch.processors.errors import InputError
from ardswatch.streams.tables.sheets import Sheet

_TEXTS: Final = ("source", "view", "mask", "boxes_xywh", "findings", "rsna_class")
_COUNTS: Final = ("right_boxes", "left_boxes")
_YES_OR_NO: Final = {
    **dict.fromkeys(["1", "1.0", "1,0", "true", "yes"], 1),
    **dict.fromkeys(["0", "0.0", "0,0", "false", "no"], 0),
}
_IS_TEST: Final = {"train": 0, "val": 0, "valid": 0, "validation": 0, "test": 1}


def read_examples(data: Path, label: str) -> list[Example]:
    """`data` is the table, or a folder with a labels.csv. It must have the column `label`."""
    sheet = Sheet(data / "labels.csv" if data.is_dir() else data, ("file", "patient_id", label), _optional(label))
    examples, is_test_by_patient = [], dict[str, bool]()
    for row in tqdm(_rows(sheet), "reading films", disable=None):
        try:
            example = _example(row, sheet.path.parent)
        except InputError as error:
            raise sheet.error(row["row"], str(error)) from None
        if is_test_by_patient.setdefault(example.patient, example.test) != example.test:
            raise sheet.error(row["row"], "this patient has films in both the training and the test split")
        examples.append(example)
    return examples


def _optional(label: str) -> list[str]:
    return [name for name in ("split", "bilateral", *_TEXTS, *_COUNTS) if name != label]


def _rows(sheet: Sheet) -> list[dict[str, Any]]:
    rows = []
    for batch in sheet.batches():
        columns = {
            "row": batch["row"],
            "file": sheet.required(batch, sheet.text(batch, "file")),
            "patient_id": sheet.text(batch, "patient_id"),
            "test": sheet.choices(batch, "split", _IS_TEST),
            "bilateral": sheet.choices(batch, "bilateral", _YES_OR_NO),
            **{name: sheet.text(batch, name) for name in _TEXTS},
            **{name: sheet.numbers(batch, name) for name in _COUNTS},
        }
        rows += pl.DataFrame(columns).to_dicts()
    return rows


def _example(row: dict[str, Any], folder: Path) -> Example:
    film = read_film(folder / row["file"].replace("\\", "/"))
    counts = [row[name] for name in _COUNTS]
    boxes = tuple(_box(text) for text in (row["boxes_xywh"] or "").split(";") if text.strip())
    sides = None if None in counts else (counts[0] > 0, counts[1] > 0)  # the patient's right is the image's left
    findings = (row["findings"] or row["rsna_class"] or "").lower().replace("|", ";").split(";")
    return Example(
        film,
        patient=row["patient_id"] or row["file"],
        test=bool(row["test"]),
        source=(row["source"] or "").lower(),
        view=(row["view"] or "").upper(),
        mask=_mask(folder / row["mask"].replace("\\", "/"), film.size) if row["mask"] else None,
        bilateral=None if row["bilateral"] is None else bool(row["bilateral"]),
        sides=sides,
        boxes=boxes if boxes or sides == (False, False) else None,
        findings=tuple(name.strip() for name in findings if name.strip()),
    )


def _box(text: str) -> Box:
    try:
        x, y, width, height = (float(number.replace(",", ".")) for number in text.split())
        if min(x, y) >= 0 and min(width, height) > 0 and max(x + width, y + height) <= 1.01:
            return Box(x, y, x + width, y + height)
    except ValueError:
        pass
    raise InputError("boxes_xywh takes boxes such as '0.1 0.2 0.3 0.4', in fractions of the image, with ; between them")


def _mask(path: Path, size: tuple[int, int]) -> Image.Image:
    """Lungs may be marked with 1, with 255, or with a number for each."""
    if not path.is_file():
        raise InputError("the mask's file is missing")
    with refusing_damage("mask"), Image.open(path) as image:
        levels = np.asarray(image.convert("L") if image.mode.startswith(("RGB", "LA")) else image)
    lungs = levels > (127 if levels.max() > 127 else 0)
    return Image.fromarray(lungs).convert("L").resize(size, Image.Resampling.BILINEAR)
