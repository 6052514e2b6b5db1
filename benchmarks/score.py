"""`score` on 20,336 stays beside pandas and XGBoost, each as a whole command that may use all cores."""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xgboost

from ardswatch.models.bundle import SHIPPED, Bundle
from ardswatch.models.trees import Trees
from ardswatch.streams.demo_stays import DEMO_STAYS
from benchmarks._commands import COLUMNS, ICU, PROGRAM, metered

_PEER = "pandas and XGBoost"
_NO_PARENT = 2**31 - 1


def for_xgboost(trees: Trees) -> str:
    """The same trees in XGBoost's own format, written over those of a model with as many."""
    blank = xgboost.DMatrix(np.zeros((1, trees.width)), [0])
    model = json.loads(xgboost.train({"base_score": 0}, blank, len(trees.trees)).save_raw("json"))
    for theirs, tree in zip(model["learner"]["gradient_booster"]["model"]["trees"], trees.trees, strict=True):
        size = len(tree.left)
        parents = {child: node for node in range(size) for child in (tree.left[node], tree.right[node])}
        theirs["tree_param"]["num_nodes"] = str(size)
        theirs.update(
            left_children=tree.left,
            right_children=tree.right,
            parents=[parents.get(node, _NO_PARENT) for node in range(size)],
            split_indices=tree.feature,
            split_conditions=tree.split,
            split_type=[0] * size,
            default_left=tree.missing_left,
            sum_hessian=tree.cover,
            base_weights=tree.split,
            loss_changes=[0.0] * size,
        )
    return json.dumps(model)


def check_agreement(ours: Path, theirs: Path) -> None:
    """A feature that rounds the other way at a split moves a risk a little, so a few may differ."""
    keys = pl.col("patient").cast(pl.String), pl.col("time").dt.cast_time_unit("ms")
    forecasts = pl.read_parquet(ours, columns=["patient", "time", "risk", "risk_sf"]).filter(pl.col("risk") < 1)
    both = forecasts.join(pl.read_parquet(theirs).with_columns(keys), on=("patient", "time"))
    assert len(both) == len(forecasts) > 0
    for name in ("risk", "risk_sf"):
        gaps = (both[name] - both[f"{name}_right"]).abs()
        assert (gaps < 1e-3).mean() > 0.99 and gaps.mean() < 1e-4, (name, (gaps < 1e-3).mean(), gaps.mean())


def measure(source: Path = ICU / "challenge2019_a.parquet") -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(SHIPPED / "manifest.json", folder)
        for member, trees in Bundle().members.items():
            (folder / f"{member}.json").write_text(for_xgboost(trees))
        metered(PROGRAM, "score", DEMO_STAYS, "--risks", folder / "ours.parquet")  # a first run compiles the kernels
        ours = metered(
            PROGRAM, "score", source, "--risks", folder / "ours.parquet", "--alerts", folder / "alerts.jsonl"
        )
        theirs = metered(
            sys.executable, "-m", "benchmarks.score_with_pandas", source, folder, folder / "theirs.parquet"
        )
        check_agreement(folder / "ours.parquet", folder / "theirs.parquet")
    work = f"`score` on {source.stem}"
    rows = [
        (work, _PEER, "s", ours.wall_s, theirs.wall_s, theirs.wall_s / ours.wall_s, 2),
        (f"{work}: CPU", _PEER, "CPU s", ours.cpu_s, theirs.cpu_s, theirs.cpu_s / ours.cpu_s, None),
        (f"{work}: peak memory", None, "MB", ours.peak_mb, None, None, 1000),
        (
            f"{work}: peak memory beside the peer's",
            _PEER,
            "MB",
            ours.peak_mb,
            theirs.peak_mb,
            theirs.peak_mb / ours.peak_mb,
            None,
        ),
    ]
    return [dict(zip(COLUMNS, row, strict=True)) for row in rows]


if __name__ == "__main__":
    for line in measure(*(Path(argument).resolve() for argument in sys.argv[1:])):
        print(line)
