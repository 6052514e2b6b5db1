"""The peer of `score`: the default features at the same times in vectorised pandas, then XGBoost.

    python -m benchmarks.score_with_pandas EVENTS.parquet MODELS_FOLDER RISKS.parquet

It does less than `score`: it has no status, criteria, alerts or explanations, and takes no late or repeated value.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost

from ardswatch.processors.features.charting import AGES, GAPS, LEVELS, MEANS
from ardswatch.processors.variables import VARIABLES

HOUR = pd.Timedelta(hours=1)
WINDOW = 96 * HOUR
LAGS_H = (0, 1, 2, 4, 6, 8, 12, 16, 20)
SIGNALS = {"spo2": 1, "resp_rate": 1, "heart_rate": 1, "temperature": 10, "sbp": 1, "map": 1}
RESULTS = (
    *("gcs", "ph", "paco2", "lactate", "bicarbonate", "creatinine", "bun", "wbc", "platelets", "albumin", "pao2"),
    *("sao2", "sodium", "potassium", "glucose", "bilirubin", "hematocrit"),
)
FACTS = ("age", "male", "height", "weight")


def latest(at: pd.DataFrame, rows: pd.DataFrame, lag_h: int = 0, within: pd.Timedelta | None = WINDOW) -> pd.DataFrame:
    """The row in force `lag_h` before each of `at`. Both are in time order."""
    asked = pd.DataFrame({"patient": at.patient, "time": at.time - lag_h * HOUR})
    return pd.merge_asof(asked, rows, on="time", by="patient", tolerance=within).set_axis(at.index)


def rolling(rows: pd.DataFrame, span: str, statistic: str) -> pd.Series:
    """Of each row's `value` and those before it."""
    windows = rows.groupby("patient").rolling(span, on="time").value
    return pd.Series(windows.agg(statistic).to_numpy(), rows.sort_values("patient", kind="stable").index)


def signal(grid: pd.DataFrame, rows: pd.DataFrame, name: str) -> pd.DataFrame:
    rows = rows[["patient", "time"]].assign(
        value=(rolling(rows, "30min", "median") * SIGNALS[name]).round() / SIGNALS[name]
    )
    levels = pd.DataFrame({lag_h: latest(rows, rows, lag_h).value if lag_h else rows.value for lag_h in LAGS_H}).ffill(
        axis=1
    )
    recent, last_6h = levels[[0, 1, 2]].mean(axis=1), levels[[0, 1, 2, 4, 6]].to_numpy()
    found = {
        name: levels[0],
        f"{name}_6h_ago": levels[6],
        f"{name}_mean_3h": recent,
        f"{name}_mean_24h": levels.mean(axis=1),
        f"{name}_change": recent - levels[[4, 6, 8]].mean(axis=1),
        f"{name}_spread_6h": np.ptp(last_6h, axis=1),
        f"{name}_spread_24h": np.ptp(levels.to_numpy(), axis=1),
    }
    return latest(grid, rows[["patient", "time"]].assign(**found))[list(found)]


def oxygen_given(series: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """At each change: the FiO2, from the oxygen flow where that is later."""
    times = pd.concat([series["fio2"], series["o2_flow"]], ignore_index=True).sort_values("time", kind="stable")
    fio2, flow = latest(times, series["fio2"]), latest(times, series["o2_flow"])
    by_flow = flow.value.notna() & (fio2.value.isna() | (flow.value <= 15) & (flow.charted > fio2.charted + HOUR))
    value = (fio2.value * 100).mask(by_flow, 21 + 3 * flow.value.clip(upper=15)).round() / 100
    return times[["patient", "time"]].assign(value=value, charted=fio2.charted.mask(by_flow, flow.charted))


def oxygenation(grid: pd.DataFrame, series: dict[str, pd.DataFrame]) -> dict[str, pd.Series]:
    given = oxygen_given(series)
    now = latest(grid, given)
    held_until = now.charted + 4 * HOUR
    anchors = grid.assign(time=grid.time.mask(grid.time > held_until, held_until))[now.value.notna()].sort_values(
        "time"
    )
    levels = pd.DataFrame({0: now.value} | {lag_h: latest(anchors, given, lag_h).value for lag_h in (2, 4, 6)}).ffill(
        axis=1
    )

    gases = series["pao2"]
    fio2 = latest(gases, given)
    gases = gases.assign(value=gases.value / fio2.value)[gases.time - fio2.charted <= 4 * HOUR]
    before = gases.groupby("patient")[["time", "value"]].shift()
    ratios = {
        "pf": gases.value,
        "pf_before": before.value.where(gases.time - before.time < 24 * HOUR),
        "pf_lowest_24h": rolling(gases, "24h", "min"),
        "pf_mean_24h": rolling(gases, "24h", "mean"),
    }
    return {
        "fio2": now.value,
        "fio2_mean_6h": levels.mean(axis=1),
        "fio2_age_h": age_h(grid, latest(grid, series["fio2"]).charted),
        **latest(grid, gases[["patient", "time"]].assign(**ratios))[list(ratios)],
    }


def support(grid: pd.DataFrame, series: dict[str, pd.DataFrame]) -> dict[str, pd.Series]:
    least = {"peep": 4.5, "ventilated": 1, "niv": 1}
    newest = {name: latest(grid, series[name]) for name in least}
    on = pd.DataFrame({name: rows.charted.where(rows.value >= least[name]) for name, rows in newest.items()}).max(
        axis=1
    )
    extubated = (newest["ventilated"].value == 0) & (newest["ventilated"].charted > on)
    given = pd.concat([series[name][series[name].value >= least[name]] for name in least]).sort_values("time")
    window_starts = grid.assign(time=grid.time - WINDOW)
    first = pd.merge_asof(window_starts, given, on="time", by="patient", direction="forward", tolerance=WINDOW).charted
    return {
        "peep": newest["peep"].value.round(),
        "support_age_h": age_h(grid, on.mask(extubated)),
        "support_began_h": ((grid.time - first) / HOUR).clip(upper=48).fillna(48),
    }


def gas_pace(grid: pd.DataFrame, series: dict[str, pd.DataFrame]) -> pd.DataFrame:
    found = []
    for rows in (series["pao2"], series["paco2"]):
        rows = rows.assign(value=rows.groupby("patient").cumcount() + 1)
        now = latest(grid, rows, within=None)
        counts = {f"gases_{h}h": now.value.fillna(0) - latest(grid, rows, h, None).value.fillna(0) for h in (3, 6, 12)}
        found.append(pd.DataFrame(counts).assign(gas_age_h=(now.charted - grid.time) / HOUR))
    both = np.fmax(*found)
    return both.assign(gas_age_h=(-both.gas_age_h).clip(upper=48).fillna(48))


def charting(grid: pd.DataFrame, series: dict[str, pd.DataFrame]) -> dict[str, pd.Series]:
    found = {name: latest(grid, series[name]).value for name in LEVELS}
    for name in AGES:
        found[f"{name}_charted_h"] = ((grid.time - latest(grid, series[name]).charted) / HOUR).clip(upper=24).fillna(24)
    for name in MEANS:
        means = {f"{name}_charted_mean_{span}": rolling(series[name], span, "mean") for span in ("6h", "24h")}
        means[f"{name}_charted_lowest_24h"] = rolling(series[name], "24h", "min")
        means[f"{name}_charted_highest_24h"] = rolling(series[name], "24h", "max")
        found |= latest(grid, series[name][["patient", "time"]].assign(**means), within=72 * HOUR)[list(means)]
    for name in GAPS:
        gaps_h = series[name].groupby("patient").time.diff() / HOUR
        gaps = series[name][["patient", "time"]].assign(value=gaps_h.where(gaps_h < 24))
        found[f"{name}_charted_gap_h"] = latest(grid, gaps, within=72 * HOUR).value
    return found


def age_h(grid: pd.DataFrame, charted: pd.Series) -> pd.Series:
    return ((grid.time - charted) / HOUR).clip(4, 24).fillna(24)


def features(events: pd.DataFrame) -> pd.DataFrame:
    """One row for each time at which a patient has a value."""
    limits = pd.DataFrame(VARIABLES).set_index("name")
    events = events.sort_values("time", kind="stable")
    by_variable = events.groupby("variable", observed=True).indices
    series = {}
    for name in limits.index:
        rows = events.iloc[by_variable.get(name, [])][["patient", "time", "value"]]
        rows = rows[rows.value.between(limits.low[name], limits.high[name])]
        series[name] = rows.assign(charted=rows.time)
    grid = events.loc[~events.variable.isin(FACTS), ["patient", "time"]].drop_duplicates(ignore_index=True)
    table = pd.DataFrame(
        {
            **grid,
            **{column: values for name in SIGNALS for column, values in signal(grid, series[name], name).items()},
            **{name: latest(grid, series[name]).value for name in RESULTS},
            **{name: latest(grid, series[name], within=None).value for name in ("age", "height", "weight")},
            **oxygenation(grid, series),
            **support(grid, series),
            **gas_pace(grid, series),
            **charting(grid, series),
            "hours_in_unit": ((grid.time - latest(grid, series["admitted"], within=None).charted) / HOUR).clip(0, 96),
        }
    )
    table["sf"] = table.spo2_mean_3h.astype("float32") / table.fio2
    table["rox"] = table.sf.astype("float32") / table.resp_rate_mean_3h.astype("float32")
    table["bmi"] = table.weight / (table.height / 100) ** 2
    return table


def score(events_path: Path, models: Path, risks_path: Path) -> None:
    events = pd.read_parquet(events_path)
    numbers, patients = events.patient.factorize()
    table = features(events.assign(patient=numbers, time=events.time.dt.as_unit("us")))
    manifest = json.loads((models / "manifest.json").read_text())
    rows = table.reindex(columns=manifest["features"]).to_numpy(np.float32)
    boosters = {name: xgboost.Booster(model_file=models / f"{name}.json") for name in manifest["members"]}
    outputs = {name: booster.inplace_predict(rows) for name, booster in boosters.items() if name != "charted"}
    by_hand = table[["spo2", "resp_rate", "peep"]].isna().all(axis=1).to_numpy()
    outputs["charted"] = np.zeros(len(rows))
    outputs["charted"][by_hand] = boosters["charted"].inplace_predict(rows[by_hand])

    def log_odds(route: dict) -> pd.Series:
        total = route["intercept"] + sum(weight * outputs[name] for name, weight in route["weights"].items())
        applies = table[route.get("with_none", [])].isna().all(axis=1)
        return pd.Series(total).where(table[route["with_any"]].notna().any(axis=1) if "with_any" in route else applies)

    highest = {name: np.fmax.reduce([log_odds(route) for route in manifest[name]]) for name in ("risk", "risk_sf")}
    risks = {name: 1 / (1 + np.exp(-each)) for name, each in highest.items()}
    pd.DataFrame({"patient": patients[table.patient], "time": table.time, **risks}).to_parquet(risks_path)


if __name__ == "__main__":
    score(*map(Path, sys.argv[1:]))
