"""The evaluation as one HTML file that needs no network, runs no script and names no patient."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from ardswatch.models.evaluation import charts
from ardswatch.processors.scores import LIPS_HISTORY

_FORMATS = {
    "alerts_warned_in_time": ".0%",
    "alerts_share_of_hours": ".1%",
    "alerts_episodes_per_patient_day": ".2f",
    "alerts_ppv": ".0%",
    "warned_in_time_at_15pct_of_hours": ".0%",
    "predicted_over_observed": ".2f",
}


def render(report: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"count": "{:,}".format, "percent": "{:.1%}".format, "label": charts.label}
    template = environment.get_template("report.html")
    return template.render(r=report, charts=charts.draw(report), formats=_FORMATS, history=LIPS_HISTORY, format=format)
