"""The report reader's accuracy on Open-i and the NegEx kit, and its speed beside negspacy's where that is installed."""

import csv
import json
import tarfile
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from ardswatch.processors.reports import is_denied, read_report

REPORTS = Path(__file__).resolve().parents[2] / "shared" / "data" / "reports"
_HEADINGS = {"opacity", "airspace disease", "infiltrate", "pulmonary edema", "pneumonia", "consolidation"}


class Labelled(NamedTuple):
    text: str
    bilateral: bool


def open_i(held_out: bool) -> Iterator[Labelled]:
    """The rules were written on the reports with even numbers. The odd ones are held out."""
    with tarfile.open(REPORTS / "NLMCXR_reports.tgz") as archive:
        for member in archive:
            if not member.isfile() or int(Path(member.name).stem) % 2 != held_out:
                continue
            report = ElementTree.parse(archive.extractfile(member))
            parts = {part.get("Label"): part.text or "" for part in report.iter("AbstractText")}
            codes = [[term.strip() for term in code.text.lower().split("/")] for code in report.iter("major")]
            if ["no indexing"] not in codes and (parts["FINDINGS"] or parts["IMPRESSION"]):
                yield Labelled("\n".join(f"{name}: {text}" for name, text in parts.items()), _is_bilateral(codes))


def _is_bilateral(codes: list[list[str]]) -> bool:
    opacities = [set(code) for code in codes if code[0] in _HEADINGS]
    terms = set().union(*opacities)
    edema = any("pulmonary edema" in code and not code & {"left", "right"} for code in opacities)
    return "bilateral" in terms or ("right" in terms and bool(terms & {"left", "lingula"})) or edema


def negex() -> Iterator[tuple[str, str, str, bool]]:
    """The text before a concept, the concept, the text after it, and whether it is negated."""
    with (REPORTS / "negex" / "Annotations-1-120-random.txt").open(encoding="latin-1", newline="") as file:
        for _, *texts, label in csv.reader(file, delimiter="\t"):
            concept, sentence = (" ".join(text.split()) for text in texts)
            at = (
                sentence.find(concept.upper())
                if concept.upper() in sentence
                else sentence.lower().find(concept.lower())
            )
            if at >= 0:
                yield sentence[:at], concept, sentence[at + len(concept) :], label == "Negated"


def scores(truths: Sequence[bool], calls: Sequence[bool]) -> dict[str, float]:
    hits = sum(truth and call for truth, call in zip(truths, calls, strict=True))
    figures = {
        "precision": hits / sum(calls),
        "recall": hits / sum(truths),
        "f1": 2 * hits / (sum(calls) + sum(truths)),
    }
    return {"cases": len(truths), "positive": sum(truths)} | {name: round(x, 3) for name, x in figures.items()}


def accuracy() -> dict[str, dict[str, float]]:
    figures = {}
    for name, held_out in (("even half", False), ("held-out half", True)):
        texts, truths = zip(*open_i(held_out), strict=True)
        verdicts = [read_report(text).bilateral for text in texts]
        figures[f"Open-i, {name}, present"] = scores(truths, [verdict == "present" for verdict in verdicts])
        figures[f"Open-i, {name}, present or uncertain"] = scores(truths, [verdict != "absent" for verdict in verdicts])
    kit = list(negex())
    figures["NegEx kit"] = scores([row[3] for row in kit], [is_denied(before, after) for before, _, after, _ in kit])
    return figures


def _negspacy() -> Callable[[str, str, str], bool]:
    import spacy
    from negspacy.negation import Negex  # noqa: F401 (registers the component)

    language = spacy.blank("en")
    language.add_pipe("sentencizer")
    detect = language.create_pipe("negex")

    def is_negated(before: str, concept: str, after: str) -> bool:
        document = language(f"{before}{concept}{after}".lower())
        document.ents = [document.char_span(len(before), len(before) + len(concept), "X", alignment_mode="expand")]
        return bool(detect(document).ents[0]._.negex)

    return is_negated


def _time_kit(is_negated: Callable[[str, str, str], bool]) -> float:
    kit = list(negex())
    start = time.process_time()
    calls = [is_negated(*row[:3]) for row in kit]
    microseconds = (time.process_time() - start) / len(kit) * 1e6
    assert scores([row[3] for row in kit], calls)["f1"] > 0.9
    return microseconds


def measure() -> list[dict[str, Any]]:
    texts = [report.text for report in open_i(held_out=False)]
    start = time.process_time()
    for text in texts:
        read_report(text)
    per_report = (time.process_time() - start) / len(texts) * 1e6
    ours = _time_kit(lambda before, _, after: is_denied(before, after))
    theirs = _time_kit(_negspacy()) if find_spec("negspacy") else None
    rows = [
        ("Read an Open-i report", None, "CPU µs", per_report, None, None, None),
        ("Negation in a NegEx sentence", theirs and "negspacy", "CPU µs", ours, theirs, theirs and theirs / ours, 2),
    ]
    return [dict(zip(("work", "peer", "unit", "ours", "theirs", "ratio", "target"), row, strict=True)) for row in rows]


if __name__ == "__main__":
    for title, found in accuracy().items():
        print(title, json.dumps(found))
    for line in measure():
        print(json.dumps(line, ensure_ascii=False))
