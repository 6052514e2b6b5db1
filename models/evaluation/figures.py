"""All that `evaluate` reports, ready for JSON. A group of figures has its 95% intervals under `intervals`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from ardswatch.models import burden
from ardswatch.models.evaluation.measures import Bootstrap, Hours, Measure, loess
from ardswatch.models.evaluation.observing import LATE_LABS, SCORES, Observed
from ardswatch.models.hours import HORIZON_H, LEAD_H, Onset, at_risk
from ardswatch.models.trees import Array
from ardswatch.processors.errors import InputError
from ardswatch.processors.policy import Policy
from ardswatch.processors.times import HOUR_MS

_MOST_HOURS_AHEAD = 36
_CURVE_POINTS = 150
_FEWEST_IN_A_SUBGROUP = 5
_SEVERITY = "Worst severity"
_LOWEST = -1e9  # ROX is negated, so that higher is worse, and an hour without one ranks last


class Figures:
    def __init__(self, observed: Observed, onset: Onset, replicates: int) -> None:
        self._observed, self._onset = observed, onset
        self._hours = observed.hours.with_columns(person=pl.col("person").rank("dense") - 1, lead_h=f"lead_{onset}")
        self._judged = self._hours.filter(at_risk(onset)).sort("time_ms", maintain_order=True)
        if not (self._judged["lead_h"] <= HORIZON_H).any():
            other = "; try --onset sf where there is no PaO2" if onset == "pf" else ""
            raise InputError(f"no stay has an onset after hour 6, so there is nothing to judge{other}")
        self._bootstrap = Bootstrap(self._hours["person"].n_unique(), replicates)

    def report(self, policies: Mapping[str, Policy]) -> dict[str, Any]:
        """`policies` are the bundle's operating points."""
        judged, ranked = self._judged, _ranked(self._judged, "risk")
        runs = [name.removeprefix("risk:") for name in judged.columns if name.startswith("risk:")]
        report = {
            "onset": self._onset,
            "stays": judged["stay"].n_unique(),
            "hours": len(judged),
            "onsets_judged": _onsets(judged),
            "hours_without_a_risk": round(judged["risk"].null_count() / len(judged), 4),
            **self._estimated(self._of_model("risk") | self._of_alerts("") | {"hourly_prevalence": ranked.prevalence}),
            "late_labs": self._estimated(self._of_model(f"risk:{LATE_LABS}") | self._of_alerts(LATE_LABS)),
            "comparators": {name: self._comparator(name) for name in runs if name != LATE_LABS},
            "subgroups": [
                {"group": group, "name": name, **self._subgroup(judged.filter(members), group != _SEVERITY)}
                for group, name, members in self._subgroups()
            ],
            "auroc_by_hours_ahead": [self._ahead(ranked, hours) for hours in range(_MOST_HOURS_AHEAD + 1)],
            "shap": _shap_summary(self._observed.contributions),
            "curves": {name: self._curves(f"risk:{name}") for name in runs if name != LATE_LABS}
            | {"": self._curves("risk")},
            "calibration": self._calibration(ranked),
        }
        if self._onset == "pf":
            hourly = self._hours.with_columns(risk="fused_risk")
            points = {name: self._point(hourly, policy) for name, policy in policies.items()}
            tried = [self._point(hourly, policy, False) for policy in burden.policies_to_try(hourly)]
            report |= {"operating_points": points, "burden": tried, "lead_times": self._lead_times()}
        return report

    def _estimated(self, measures: Mapping[str, Measure]) -> dict[str, Any]:
        estimates = {name: self._bootstrap.estimate(measure) for name, measure in measures.items()}
        intervals = {name: interval for name, (_, interval) in estimates.items()}
        return {name: value for name, (value, _) in estimates.items()} | {"intervals": intervals}

    def _of_ranking(self, column: str, ranked: Hours) -> dict[str, Measure]:
        return {
            "auroc_6h": ranked.auroc(LEAD_H),
            "auroc_12h": ranked.auroc(HORIZON_H),
            "auroc_6h_on_support": _ranked(self._judged.filter("on_support"), column).auroc(LEAD_H),
            "hourly_auprc": ranked.auprc,
        }

    def _of_model(self, column: str) -> dict[str, Measure]:
        ranked = _ranked(self._judged, column)
        return self._of_ranking(column, ranked) | {
            "warned_in_time_at_15pct_of_hours": ranked.warned_in_time(self._judged["stay"].to_numpy(), 0.15),
            "predicted_over_observed": ranked.predicted_over_observed,
            "ici": ranked.ici(),
        }

    def _of_alerts(self, run: str) -> dict[str, Measure]:
        return _of_episodes(self._hours, self._episodes(run)) if self._onset == "pf" else {}

    def _episodes(self, run: str) -> pl.DataFrame:
        return self._observed.episodes.filter(run=run).drop("run")

    def _comparator(self, name: str) -> dict[str, Any]:
        column, judged = f"risk:{name}", self._judged
        given = {"hours_without_a_risk": round(judged[column].null_count() / len(judged), 4)}
        if judged[column].is_null().all():
            return given | {"intervals": {}}
        if name not in (*SCORES, "ROX"):
            return given | self._estimated(self._of_model(column) | self._of_alerts(name))
        missing = Counter[str]()
        for items, count in judged[f"missing:{name}"].value_counts().rows() if name in SCORES else ():
            missing.update(dict.fromkeys(items.split(), count))
        shares = {item: round(count / len(judged), 3) for item, count in sorted(missing.items())}
        return given | self._estimated(self._of_ranking(column, _ranked(judged, column))) | {"missing": shares}

    def _subgroups(self) -> Iterator[tuple[str, str, pl.Expr]]:
        age, cohorts = pl.col("age").floor(), self._judged["cohort"].unique().sort()
        groups = {
            "Cohort": {name: pl.col("cohort") == name for name in cohorts if len(cohorts) > 1},
            "Age": {f"{low} to {high}": age.is_between(low, high) for low, high in ((18, 40), (41, 60), (61, 80))}
            | {"over 80": age > 80},
            "Sex": {"female": pl.col("male") == 0, "male": pl.col("male") == 1},
            "Support": {"on support": pl.col("on_support"), "not on support": ~pl.col("on_support")},
            # The cases of one grade, against all controls.
            _SEVERITY: {
                name: pl.col("worst").is_in([0, rank])
                for rank, name in enumerate(("mild", "moderate", "severe"), 1)
                if self._onset == "pf"
            },
        }
        for group, members in groups.items():
            yield from ((group, name, each) for name, each in members.items() if len(self._judged.filter(each)))

    def _subgroup(self, hours: pl.DataFrame, has_all_cases: bool) -> dict[str, Any]:
        ranked = _ranked(hours, "risk")
        measures = {"auroc_6h": ranked.auroc(LEAD_H), "auroc_12h": ranked.auroc(HORIZON_H)}
        if has_all_cases:
            measures["predicted_over_observed"] = ranked.predicted_over_observed
        onsets = _onsets(hours)
        figures = self._estimated(measures if onsets >= _FEWEST_IN_A_SUBGROUP else {})
        return {"stays": hours["stay"].n_unique(), "onsets_judged": onsets, **figures}

    def _ahead(self, ranked: Hours, hours: int) -> dict[str, Any]:
        cases = int(ranked.matched_roc(hours)(self._bootstrap.everyone)[0].sum())
        return {"hours_ahead": hours, "cases": cases, **self._estimated({"auroc": ranked.auroc(hours)})}

    def _curves(self, column: str) -> dict[str, list[list[float]]]:
        """ROC at 6 h ahead as (false, true) positive rates, and hourly (recall, precision)."""
        if self._judged[column].is_null().all():
            return {"roc": [], "precision_recall": []}
        ranked = _ranked(self._judged, column)
        cases, controls = ranked.matched_roc(LEAD_H)(self._bootstrap.everyone)
        roc = (
            [np.r_[0, each.cumsum() / each.sum()] for each in (controls, cases)]
            if cases.any() and controls.any()
            else [[], []]
        )
        return {
            "roc": _thinned(*roc),
            "precision_recall": _thinned(*ranked.precision_recall(self._bootstrap.everyone)[::-1]),
        }

    def _calibration(self, ranked: Hours) -> dict[str, Any]:
        weigh, everyone = ranked.calibration(10), self._bootstrap.everyone

        def observed(at: int, weights: Array) -> float:
            return float(weigh(weights)[2][at])

        deciles = [
            {"predicted": round(predicted, 5), **self._estimated({"observed": partial(observed, at)})}
            for at, predicted in enumerate(weigh(everyone)[1].tolist())
        ]
        total, predicted, found = ranked.calibration(100)(everyone)
        return {
            "deciles": deciles,
            "smoothed": np.column_stack([predicted, loess(predicted, found, total)]).round(5).tolist(),
        }

    def _point(self, hours: pl.DataFrame, policy: Policy, intervals: bool = True) -> dict[str, Any]:
        if intervals:
            return {"threshold": policy.threshold} | self._estimated(
                _of_episodes(hours, burden.simulate(hours, policy))
            )
        rates = burden.burden_of(hours, policy)
        return {"threshold": policy.threshold} | {
            name: round(rate, 4) if rate == rate else None for name, rate in rates.items()
        }

    def _lead_times(self) -> dict[str, Any]:
        """For the onsets that could be warned of in time: how long before each began the last warning of its 12 h."""
        hours = burden.with_warnings(self._hours.filter(at_risk(), pl.col("lead_h") <= HORIZON_H), self._episodes(""))
        lead_h = pl.col("lead_h") + (pl.col("time_ms") - pl.col("start_ms")) / HOUR_MS
        onsets = hours.filter(pl.col("lead_h").max().over("stay") >= LEAD_H).group_by("stay")
        leads_h = onsets.agg(lead_h.filter("warned").min())["lead_h"]
        warned = leads_h.drop_nulls().to_numpy()
        return {
            "unwarned": leads_h.null_count(),
            "quartiles_h": np.quantile(warned, [0.25, 0.5, 0.75]).round(1).tolist() if len(warned) else None,
            "in_3h_bins": np.bincount((warned // 3).clip(max=12).astype(int), minlength=13).tolist(),
        }


def _ranked(hours: pl.DataFrame, column: str) -> Hours:
    risk = hours[column].fill_null(_LOWEST if column == "risk:ROX" else 0)
    return Hours(*(each.to_numpy() for each in (risk, hours["lead_h"], hours["hour"], hours["person"].cast(pl.Int64))))


def _onsets(hours: pl.DataFrame) -> int:
    return hours.filter(pl.col("lead_h").is_between(LEAD_H, HORIZON_H))["stay"].n_unique()


def _of_episodes(hours: pl.DataFrame, episodes: pl.DataFrame) -> dict[str, Measure]:
    stays = burden.tally(hours, episodes)
    person, tallies = stays["person"].to_numpy(), stays.select(burden.TALLIES).to_numpy()

    def rate(name: str, weights: Array) -> float:
        return burden.rates(weights[person] @ tallies)[name]

    return {name: partial(rate, name) for name in burden.rates(tallies.sum(axis=0))}


def _thinned(x: Any, y: Any) -> list[list[float]]:
    """A rising `x` with no more points than a chart can show."""
    if not len(x):
        return []
    at = np.unique(np.searchsorted(x, np.linspace(0, 1, _CURVE_POINTS)).clip(max=len(x) - 1))
    return [[round(float(x[each]), 4), round(float(y[each]), 4)] for each in at]


def _shap_summary(contributions: pl.DataFrame) -> list[dict[str, Any]]:
    """Each topic's mean absolute SHAP value and its 1st, 25th, 50th, 75th and 99th percentiles, largest first."""
    topics = [
        {
            "topic": column.name,
            "mean_absolute": round(float(np.abs(values).mean()), 4),
            "percentiles": np.percentile(values, [1, 25, 50, 75, 99]).round(4).tolist(),
        }
        for column in contributions
        if (values := column.to_numpy()).any()
    ]
    return sorted(topics, key=lambda topic: -topic["mean_absolute"])
