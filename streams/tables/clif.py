"""Folders of tables in the Common Longitudinal ICU data Format, version 2."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from ardswatch.processors.errors import InputError
from ardswatch.processors.times import HOUR_MS
from ardswatch.processors.variables import ID
from ardswatch.streams.tables.collector import Collector
from ardswatch.streams.tables.conventions import Conventions
from ardswatch.streams.tables.sheets import Sheet

_FILE_NAME = re.compile(r"clif_(\w+)\.(?:parquet|csv|csv\.gz)", re.IGNORECASE)
_KEY = "hospitalization_id"

_CATEGORIES = {  # besides those that are named as the variables are
    "respiratory_rate": "resp_rate",
    "temp_c": "temperature",
    "height_cm": "height",
    "weight_kg": "weight",
    "po2_arterial": "pao2",
    "pco2_arterial": "paco2",
    "ph_arterial": "ph",
    "so2_arterial": "sao2",
    "bilirubin_total": "bilirubin",
    "glucose_serum": "glucose",
    "platelet_count": "platelets",
    "gcs_total": "gcs",
}
_IDS = ID | {category: ID[variable] for category, variable in _CATEGORIES.items()}
_SUPPORT = {  # the first column that has a value counts
    "fio2": ("fio2_set",),
    "o2_flow": ("lpm_set",),
    "peep": ("peep_set", "peep_obs"),
    "tidal_volume": ("tidal_volume_obs", "tidal_volume_set"),
    "vent_resp_rate": ("resp_rate_obs", "resp_rate_set"),
    "plateau_pressure": ("plateau_pressure_obs",),
    "peak_pressure": ("peak_inspiratory_pressure_obs",),
    "mean_airway_pressure": ("mean_airway_pressure_obs",),
    "minute_volume": ("minute_vent_obs",),
}
_DEVICES = {"ventilated": ["imv"], "niv": ["nippv", "cpap"], "high_flow": ["high flow nc"]}
_SAME_STAY_MS = HOUR_MS  # a shorter gap between two ICU rows is a move between beds
_ROOM_AIR_FIO2 = 0.21
_SEXES = {"male": 1.0, "female": 0.0}


def clif_table_name(path: Path) -> str | None:
    match = _FILE_NAME.fullmatch(path.name)
    return match[1].lower() if match else None


class ClifFolder:
    """A stay is an unbroken run of ICU rows in `adt`, or the whole hospitalization where there is no such table."""

    def __init__(self, paths: Sequence[Path], conventions: Conventions, collector: Collector) -> None:
        self._folder, self._conventions, self._collector = paths[0].parent, conventions, collector
        # Of a table that is there in two formats, Parquet is read.
        self._paths = {clif_table_name(path): path for path in sorted(paths, key=lambda path: path.suffix.lower())}
        for table in ("hospitalization", "respiratory_support"):
            if table not in self._paths:
                raise InputError(f"{self._folder}: a CLIF folder needs clif_{table}.parquet or clif_{table}.csv")

    def read(self) -> None:
        self._read_stays()
        self._read_support()
        self._read_long("vitals", "recorded_dttm", "vital_category", "vital_value")
        self._read_long("labs", "lab_collect_dttm", "lab_category", "lab_value_numeric")
        self._read_long("patient_assessments", "recorded_dttm", "assessment_category", "numerical_value")
        self._read_ecmo()

    def _sheet(self, table: str, required: Sequence[str], optional: Sequence[str] = ()) -> Sheet:
        return Sheet(self._paths[table], required, optional, self._conventions)

    def _batches(
        self, table: str, required: Sequence[str], optional: Sequence[str] = ()
    ) -> Iterator[tuple[Sheet, pl.DataFrame]]:
        if table in self._paths:
            sheet = self._sheet(table, required, optional)
            yield from ((sheet, batch) for batch in sheet.batches())

    def _read_stays(self) -> None:
        sheet = self._sheet(
            "hospitalization", ("patient_id", _KEY, "admission_dttm"), ("discharge_dttm", "age_at_admission")
        )
        parts = [
            batch.select(
                "row",
                sheet.identifiers(batch, "patient_id"),
                sheet.identifiers(batch, _KEY),
                start_ms=sheet.required(batch, sheet.times_ms(batch, "admission_dttm")),
                end_ms=sheet.times_ms(batch, "discharge_dttm"),
                age=sheet.numbers(batch, "age_at_admission"),
            )
            for batch in sheet.batches()
        ]
        if not parts:
            raise InputError(f"{sheet.path} has no rows")
        stays = pl.concat(parts)
        sheet.refuse(stays, ~stays[_KEY].is_first_distinct(), f"{_KEY} is there twice")
        if "adt" in self._paths:
            spans = self._icu_spans()
            outside = stays.join(spans, on=_KEY, how="anti").height
            self._collector.leave_out("hospitalizations with no ICU stay", self._folder.name, outside)
            stays = stays.drop("start_ms", "end_ms").join(spans, on=_KEY)
        stays = stays.sort("patient_id", "start_ms", _KEY)
        nth = pl.int_range(1, pl.len() + 1).over(_KEY)
        # The count also keeps a spreadsheet from taking the identifier for a number, and rounding it.
        stays = stays.with_columns(patient=pl.format("{}.{}-{}", "patient_id", _KEY, nth), admitted=1.0)
        sexes = {
            person: _SEXES.get(sex)
            for people, batch in self._batches("patient", ("patient_id", "sex_category"))
            for person, sex in zip(
                people.identifiers(batch, "patient_id"), _category(people, batch, "sex_category"), strict=True
            )
        }
        stays = stays.with_columns(
            male=pl.Series([sexes.get(person) for person in stays["patient_id"]], dtype=pl.Float64)
        )
        starts = _lengthen(stays.with_columns(time_ms="start_ms"), ["admitted", "age", "male"], "patient")
        ends = _lengthen(stays.with_columns(time_ms="end_ms", discharged=1.0), ["discharged"], "patient")
        self._collector.add(sheet, pl.concat([starts, ends.drop_nulls("time_ms")]))
        self._stays = stays.select(_KEY, "patient", "start_ms", "end_ms")

    def _icu_spans(self) -> pl.DataFrame:
        parts = [pl.DataFrame(schema={_KEY: pl.String, "start_ms": pl.Int64, "end_ms": pl.Int64})]
        for sheet, batch in self._batches("adt", (_KEY, "in_dttm", "out_dttm", "location_category")):
            icu = batch.filter(_category(sheet, batch, "location_category") == "icu")
            start_ms, end_ms = sheet.required(icu, sheet.times_ms(icu, "in_dttm")), sheet.times_ms(icu, "out_dttm")
            sheet.refuse(icu, end_ms < start_ms, "out_dttm is before in_dttm")
            parts.append(pl.DataFrame({_KEY: sheet.identifiers(icu, _KEY), "start_ms": start_ms, "end_ms": end_ms}))
        rows = pl.concat(parts).sort(_KEY, "start_ms")
        # A row with no end lasts until the next one starts, or is still going on.
        rows = rows.with_columns(pl.col("end_ms").fill_null(pl.col("start_ms").shift(-1).over(_KEY)))
        after_gap = (pl.col("start_ms") - pl.col("end_ms").cum_max().shift().over(_KEY) > _SAME_STAY_MS).fill_null(True)
        end = pl.when(pl.col("end_ms").last().is_not_null()).then(pl.col("end_ms").max())
        return rows.group_by(_KEY, after_gap.cum_sum().alias("run")).agg(pl.col("start_ms").min(), end).drop("run")

    def _read_long(self, table: str, time: str, category: str, value: str) -> None:
        optional = ("reference_unit", "lab_result_dttm") if table == "labs" else ()
        for sheet, batch in self._batches(table, (_KEY, time, category, value), optional):
            variable = _category(sheet, batch, category).replace_strict(_IDS, default=None, return_dtype=pl.Int64)
            batch = batch.with_columns(variable=variable).drop_nulls("variable")
            values = _timed(sheet, batch, time).with_columns(
                batch["variable"],
                value=sheet.numbers(batch, value),
                unit=sheet.text(batch, "reference_unit").fill_null(""),
                known_ms=sheet.times_ms(batch, "lab_result_dttm"),
            )
            self._add_within_stays(sheet, values)

    def _read_support(self) -> None:
        settings = [name for names in _SUPPORT.values() for name in names]
        required = (_KEY, "recorded_dttm", "device_category", "fio2_set", "peep_set")
        optional = [name for name in settings if name not in required]
        for sheet, batch in self._batches("respiratory_support", required, optional):
            device = _category(sheet, batch, "device_category")
            wide = _timed(sheet, batch, "recorded_dttm").with_columns(
                **{flag: device.is_in(devices).cast(pl.Float64) for flag, devices in _DEVICES.items()},
                **{name: pl.coalesce(sheet.numbers(batch, c) for c in columns) for name, columns in _SUPPORT.items()},
            )
            wide = wide.with_columns(pl.col("fio2").fill_null(pl.when(device == "room air").then(_ROOM_AIR_FIO2)))
            self._add_within_stays(sheet, _lengthen(wide, [*_DEVICES, *_SUPPORT], _KEY))

    def _read_ecmo(self) -> None:
        for sheet, batch in self._batches("ecmo_mcs", (_KEY, "recorded_dttm"), ("mcs_group", "device_category")):
            on_ecmo = [_category(sheet, batch, name).str.contains("ecmo") for name in ("mcs_group", "device_category")]
            rows = _timed(sheet, batch.filter(on_ecmo[0] | on_ecmo[1]), "recorded_dttm")
            self._add_within_stays(sheet, _lengthen(rows.with_columns(ecmo=1.0), ["ecmo"], _KEY))

    def _add_within_stays(self, sheet: Sheet, values: pl.DataFrame) -> None:
        """Height is often charted before the ICU, so it carries into the hospitalization's later stays."""
        if "known_ms" not in values:
            values = values.with_columns(known_ms="time_ms")
        paired = values.with_row_index("position").join(self._stays, on=_KEY, maintain_order="left_right")
        time_ms = pl.col("time_ms")
        inside = paired.filter(
            (time_ms >= pl.col("start_ms")) | (pl.col("variable") == ID["height"]),
            (time_ms <= pl.col("end_ms")).fill_null(True),
        )
        outside = values.height - inside["position"].n_unique()
        self._collector.leave_out("values from outside the stays", sheet.path.name, outside)
        # A result that came back after the stay still belongs to it.
        known_ms = pl.min_horizontal(pl.max_horizontal("known_ms", "time_ms"), "end_ms")
        self._collector.add(
            sheet, inside.with_columns(time_ms=pl.max_horizontal("time_ms", "start_ms"), known_ms=known_ms)
        )


def _category(sheet: Sheet, batch: pl.DataFrame, name: str) -> pl.Series:
    return sheet.text(batch, name).str.to_lowercase()


def _timed(sheet: Sheet, batch: pl.DataFrame, time: str) -> pl.DataFrame:
    time_ms = sheet.required(batch, sheet.times_ms(batch, time)).alias("time_ms")
    return pl.DataFrame([batch["row"], sheet.identifiers(batch, _KEY), time_ms])


def _lengthen(wide: pl.DataFrame, variables: Sequence[str], key: str) -> pl.DataFrame:
    """One row for each value in the columns that are named after variables."""
    long = wide.unpivot(variables, index=["row", key, "time_ms"]).drop_nulls("value")
    return long.with_columns(pl.col("variable").replace_strict(ID, return_dtype=pl.Int64))
