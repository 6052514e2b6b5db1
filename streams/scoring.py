"""Score stored stays with no broker, and write the records that the service would have published."""

from contextlib import ExitStack
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet

from ardswatch.models.engine import Engine
from ardswatch.models.parallel import over_chunks
from ardswatch.processors.records import Criteria, InputAges
from ardswatch.processors.stays import Stays
from ardswatch.streams.outputs import replacing

_TIME = pa.timestamp("ms", "UTC")
RISK_COLUMNS = pa.schema(
    {
        "schema": pa.int8(),
        **dict.fromkeys(("patient", "authority", "unit", "bed"), pa.string()),
        "time": _TIME,
        "status": pa.string(),
        **dict.fromkeys(("risk", "risk_sf", "fused_risk"), pa.float64()),
        "criteria": pa.struct(dict.fromkeys(Criteria.__struct_fields__, pa.string())),
        "severity": pa.string(),
        "onset": _TIME,
        "input_ages": pa.struct(dict.fromkeys(InputAges.__struct_fields__, pa.int64())),
        "replay": pa.bool_(),
        "model": pa.string(),
    }
)
_as_lines = msgspec.json.Encoder().encode_lines


class Counts(NamedTuple):
    stays: int
    risks: int
    alerts: int


def score_to_files(
    stays: Stays, engine: Engine, risks: Path | None, alerts: Path | IO[bytes] | None, jobs: int | None = None
) -> Counts:
    """Risks go to Parquet, and alerts to JSON lines."""
    risk_count = alert_count = 0
    with ExitStack() as outputs:
        alert_lines = outputs.enter_context(replacing(alerts)) if isinstance(alerts, Path) else alerts
        risk_table = None
        if risks:
            writer = pyarrow.parquet.ParquetWriter(outputs.enter_context(replacing(risks)), RISK_COLUMNS)
            risk_table = outputs.enter_context(writer)
        for table, lines in over_chunks(partial(_score_chunk, engine), stays, "Scoring", jobs):
            risk_count, alert_count = risk_count + len(table), alert_count + lines.count(b"\n")
            if risk_table:
                risk_table.write_table(table)
            if alert_lines:
                alert_lines.write(lines)
    return Counts(len(stays), risk_count, alert_count)


def _score_chunk(engine: Engine, chunk: Stays) -> tuple[pa.Table, bytes]:
    _, risks, alerts = engine.score(chunk)
    return pa.Table.from_struct_array(_as_columns(risks, pa.struct(RISK_COLUMNS))), _as_lines(alerts)


def _as_columns(values: list[Any], kind: pa.DataType) -> pa.Array:
    if not pa.types.is_struct(kind):
        return pa.array(values, kind)
    columns = [_as_columns(list(map(attrgetter(field.name), values)), field.type) for field in kind]
    return pa.StructArray.from_arrays(columns, fields=list(kind))
