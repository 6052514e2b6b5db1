"""The cohort's summary: one HTML file that needs no network and runs no script."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2
import polars as pl

from ardswatch.models.engine import Engine
from ardswatch.processors.cohort.review import CASES, Review
from ardswatch.processors.cohort.rows import Row
from ardswatch.processors.rules import Rules
from ardswatch.processors.studies import shows_bilateral
from ardswatch.streams.cohort.timeline import LEFT, RIGHT, ratio_y, timeline
from ardswatch.streams.outputs import replacing

_FLOW = (  # the result that leaves the flow, why, and who remains
    ("under_18", "under 18", "Adults"),
    ("undetermined", "with no ratio that can be judged", "Oxygenation could be judged"),
    ("no_hypoxaemia", "never met it", "Met the oxygenation criterion"),
    ("unconfirmed", "with no second value", "Confirmed 1 to 6 h later"),
    ("late_onset", "began later", "Onset within 7 days"),
    ("not_bilateral", "with no bilateral opacities", "Cases: no criterion failed"),
    ("possible_ards", "with no conclusive imaging", "ARDS: imaging met too"),
)


class Step(NamedTuple):
    title: str
    stays: int
    left: int = 0
    why: str = ""


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.globals |= {"ratio_y": ratio_y, "LEFT": LEFT, "RIGHT": RIGHT}
    environment.filters |= {"when": "{:%Y-%m-%d %H:%M}".format, "count": "{:,}".format, "percent": "{:.0%}".format}
    return environment


def case_card(row: Row, review: Review, rules: Rules) -> str:
    drawing = timeline(review, [shows_bilateral(study, rules) for study in review.log.studies])
    return _templates().get_template("case.html").render(row=row, drawing=drawing)


def write_summary(path: Path, table: pl.DataFrame, cards: Iterable[str], engine: Engine, confirm: bool) -> None:
    results = Counter(table["result"])
    steps = [Step("All stays", table.height)]
    for result, why, title in _FLOW:
        if result != "unconfirmed" or confirm:
            steps.append(Step(title, steps[-1].stays - results[result], results[result], why))
    cases = table.filter(pl.col("result").is_in(CASES))
    warned = cases.filter("warned_at_onset")
    judged_hours = cases["judged_hours_from_onset"].sum()
    within_hours = (cases["judged_hours_from_onset"] * cases["protective_share_from_onset"]).sum()
    page = (
        _templates()
        .get_template("summary.html")
        .generate(
            rules=engine.rules,
            model=engine.bundle.version,
            steps=steps,
            results=results,
            cases=cases.height,
            severities=Counter(cases["worst_severity"]),
            warned=warned.height,
            warning_hours=warned["warning_hours"].median(),
            judged_hours=judged_hours,
            within_hours=within_hours,
            detected=table["detector_onset"].count() if engine.detector else None,
            cards=cards,
        )
    )
    with replacing(path) as file:
        file.writelines(part.encode() for part in page)
