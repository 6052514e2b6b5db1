"""Run stored stays through the engine, and write the cohort's table and summary."""

from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import polars as pl

from ardswatch.models.engine import Engine
from ardswatch.models.parallel import over_chunks
from ardswatch.processors.cohort.log import StayLogs
from ardswatch.processors.cohort.review import CASES, review
from ardswatch.processors.cohort.rows import Row, row_of
from ardswatch.processors.records import Alert
from ardswatch.processors.stays import Stays
from ardswatch.streams.cohort.summary import case_card, write_summary
from ardswatch.streams.cohort.table import to_frame, write_table


def write_cohort(
    stays: Stays, engine: Engine, out: Path, summary: Path | None, confirm: bool = False, jobs: int | None = None
) -> Counter[str]:
    """Gives the number of stays with each result."""
    frames = []
    with TemporaryFile("w+", encoding="utf-8") as cards:
        for rows, html in over_chunks(partial(_review_chunk, engine, confirm, bool(summary)), stays, "Reviewing", jobs):
            frames.append(to_frame(rows))
            cards.write(html)
        table = pl.concat(frames)
        write_table(table, out)
        if summary:
            cards.seek(0)
            write_summary(summary, table, cards, engine, confirm)
    return Counter(table["result"])


def _review_chunk(engine: Engine, confirm: bool, with_cards: bool, chunk: Stays) -> tuple[list[Row], str]:
    logs = StayLogs()
    _, _, alerts = engine.score(chunk, logs)
    by_patient: dict[tuple[str, str], list[Alert]] = defaultdict(list)
    for alert in alerts:
        by_patient[alert.patient, alert.authority].append(alert)
    rows, cards = [], []
    for key, log in logs.logs.items():
        reviewed = review(log, by_patient[key[:2]], engine.rules, confirm)
        rows.append(row := row_of(reviewed, engine.rules))
        if with_cards and (row.result in CASES or row.detector_onset):
            cards.append(case_card(row, reviewed, engine.rules))
    return rows, "".join(cards)
