"""The report's charts, each as SVG for a page to hold."""

import io
import re
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ardswatch.processors.variables import BY_NAME

Report = Mapping[str, Any]

_ACCENT, _SOFT, _LINE, _INK = "#1f5fa8", "#566273", "#dde2e9", "#1b2430"
_OTHERS = ("#d4561e", "#7a4fb5", "#2a9d8f", "#c79100", "#9aa6b5", "#b3268a", "#5c8a1e", "#6b4a2b")
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ardswatch",
    "text.parse_math": False,
    "font.size": 10,
    "axes.edgecolor": _LINE,
    "axes.labelcolor": _SOFT,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#eef1f5",
    "xtick.color": _SOFT,
    "ytick.color": _SOFT,
    "legend.frameon": False,
    "legend.fontsize": 9,
}
_TOPICS = {
    "pf": "P/F and PaO2",
    "sf": "S/F and ROX",
    "oxygen": "oxygen given",
    "support": "ventilator support",
    "gases": "blood gases drawn",
    "build": "weight and BMI",
    "admission": "time in the unit",
}
_TOPICS_SHOWN = 14


def draw(report: Report) -> dict[str, str]:
    charts: dict[str, Callable[[Axes, Report], None]] = {
        "roc": _roc,
        "precision_recall": _precision_recall,
        "calibration": _calibration,
        "hours_ahead": _hours_ahead,
        "shap": _shap,
    }
    if "burden" in report:
        charts |= {"burden": _burden, "lead_times": _lead_times}
    with matplotlib.rc_context(_STYLE):
        return {name: _svg(chart, report) for name, chart in charts.items()}


def _svg(chart: Callable[[Axes, Report], None], report: Report) -> str:
    figure = Figure((5.2, 3.7), layout="constrained")
    chart(figure.add_subplot(), report)
    figure.savefig(text := io.StringIO(), format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = text.getvalue()
    return re.sub(r' id="[a-z2.]+d?_\d+"', "", svg[svg.index("<svg") :])  # they would repeat from chart to chart


def _curves(axes: Axes, report: Report, kind: str) -> None:
    others = (name for name in report["curves"] if name)
    for number, name in enumerate(["", *others]):
        if points := report["curves"][name][kind]:
            colour, width = (_OTHERS[(number - 1) % len(_OTHERS)], 1.1) if name else (_ACCENT, 2.4)
            axes.plot(
                *np.transpose(points), color=colour, linewidth=width, label=name or "this model", zorder=width + 1
            )
    axes.set(xlim=(0, 1), ylim=(0, 1.01))


def _roc(axes: Axes, report: Report) -> None:
    axes.plot([0, 1], [0, 1], color=_SOFT, linewidth=0.8, linestyle=":", label="chance")
    _curves(axes, report, "roc")
    axes.set(xlabel="False positive rate", ylabel="Sensitivity")
    axes.legend(loc="lower right")


def _precision_recall(axes: Axes, report: Report) -> None:
    axes.axhline(report["hourly_prevalence"], color=_SOFT, linewidth=0.8, linestyle=":", label="prevalence")
    _curves(axes, report, "precision_recall")
    axes.set(xlabel="Recall", ylabel="Precision")
    axes.legend(loc="upper right")


def _calibration(axes: Axes, report: Report) -> None:
    deciles, smoothed = report["calibration"]["deciles"], np.array(report["calibration"]["smoothed"])
    predicted, observed = ([decile[name] for decile in deciles] for name in ("predicted", "observed"))
    low, high = np.transpose([decile["intervals"]["observed"] or [decile["observed"]] * 2 for decile in deciles])
    top = min(1, 1.3 * max(*predicted, *high))
    axes.plot([0, 1], [0, 1], color=_SOFT, linewidth=0.8, linestyle=":", label="perfect")
    axes.plot(*smoothed.T, color=_ACCENT, alpha=0.45, label="smoothed")
    axes.vlines(predicted, low, high, color=_ACCENT, linewidth=1)
    axes.plot(predicted, observed, "o", color=_ACCENT, markersize=4.5, label="deciles of risk")
    axes.set(xlim=(0, top), ylim=(0, top), xlabel="Predicted risk", ylabel="Onset within 12 h")
    _in_percent(axes.xaxis, axes.yaxis)
    axes.legend(loc="upper left")


def _hours_ahead(axes: Axes, report: Report) -> None:
    known = [each for each in report["auroc_by_hours_ahead"] if each["auroc"] is not None]
    hours = [each["hours_ahead"] for each in known]
    low, high = np.reshape([each["intervals"]["auroc"] or [each["auroc"]] * 2 for each in known], (-1, 2)).T
    axes.axhline(0.5, color=_SOFT, linewidth=0.8, linestyle=":")
    axes.fill_between(hours, low, high, color=_ACCENT, alpha=0.15, linewidth=0)
    axes.plot(hours, [each["auroc"] for each in known], color=_ACCENT, linewidth=2)
    axes.set(xlim=(0, 36), ylim=(0.4, 1), xticks=range(0, 37, 6), xlabel="Hours before onset", ylabel="AUROC")


def _burden(axes: Axes, report: Report) -> None:
    def place(point: Report) -> tuple[float, float]:
        return point["alerts_share_of_hours"] or 0, point["alerts_warned_in_time"] or 0

    axes.plot(*np.transpose([(0, 0), *map(place, report["burden"])]), color=_ACCENT, linewidth=2, label="any threshold")
    for name, point in report["operating_points"].items():
        axes.plot(*place(point), "o", color=_INK, markersize=5)
        axes.annotate(name, place(point), (8, -12), textcoords="offset points", color=_INK)
    axes.plot(*place(report), "o", color=_OTHERS[0], markersize=10, fillstyle="none", label="as run")
    axes.set(xlim=(0, None), ylim=(0, 1.01), xlabel="Patient-hours under warning", ylabel="Onsets warned of in time")
    _in_percent(axes.xaxis, axes.yaxis)
    axes.legend(loc="lower right")


def _lead_times(axes: Axes, report: Report) -> None:
    counts = report["lead_times"]["in_3h_bins"]
    axes.bar(-4.5, report["lead_times"]["unwarned"], 2.7, color=_OTHERS[0])
    axes.bar(np.arange(len(counts)) * 3 + 1.5, counts, 2.7, color=["#9aa6b5"] * 2 + [_ACCENT] * (len(counts) - 2))
    axes.set_xticks([-4.5, *range(0, 37, 6)], ["none", *map(str, range(0, 31, 6)), "36+"])
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(axis="x", visible=False)
    axes.set(xlabel="Hours from the warning's start to onset", ylabel="Onsets")


def _shap(axes: Axes, report: Report) -> None:
    topics = report["shap"][:_TOPICS_SHOWN][::-1]
    lowest, low, middle, high, highest = np.reshape([topic["percentiles"] for topic in topics], (-1, 5)).T
    rows = range(len(topics))
    axes.axvline(0, color=_SOFT, linewidth=0.8)
    axes.hlines(rows, lowest, highest, color=_ACCENT, linewidth=1)
    axes.hlines(rows, low, high, color=_ACCENT, linewidth=7, alpha=0.55)
    axes.plot(middle, rows, "|", color=_INK, markersize=8)
    axes.set_yticks(rows, [label(topic["topic"]) for topic in topics])
    axes.grid(axis="y", visible=False)
    axes.set(xlabel="Contribution to the log odds")


def label(name: str) -> str:
    """A topic or an item of a score, in words."""
    return _TOPICS.get(name) or (
        BY_NAME[name].label if name in BY_NAME else name.replace("_", " ").replace("bmi", "BMI")
    )


def _in_percent(*sides: Any) -> None:
    for side in sides:
        side.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
        side.set_major_formatter(lambda share, _: f"{share * 100:g}%")
