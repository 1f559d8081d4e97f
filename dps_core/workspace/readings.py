"""An upload as it was understood: the Cohort, its mapping and its quality report, in one folder."""

import io
from pathlib import Path
from typing import Any

import pandas as pd

from dps_core.cohort.cohort import Cohort, Covariate, Marker
from dps_core.files import write_atomically
from dps_core.records import Record

Reading = Any


class _Description(Record):
    markers: tuple[Marker, ...]
    covariates: tuple[Covariate, ...]
    diagnoses: tuple[str, ...]
    time_is_age: bool
    exclusions: dict[str, int]
    notes: tuple[str, ...]


def write_reading(folder: Path, cohort: Cohort, mapping: Any = None, report: Any = None) -> None:
    description = _Description(**{key: getattr(cohort, key) for key in _Description.model_fields})
    (folder / "results").mkdir(parents=True)
    write_atomically(folder / "cohort.json", description.model_dump_json().encode())
    if mapping:
        write_atomically(folder / "mapping.json", mapping.model_dump_json().encode())
    write_table(folder / "visits.parquet", cohort.visits)
    write_table(folder / "censoring.parquet", cohort.censoring)
    write_table(folder / "report.parquet", pd.DataFrame() if report is None else report)


def read_stored_cohort(folder: Path, name: str) -> Cohort:
    description = _Description.model_validate_json((folder / "cohort.json").read_bytes())
    visits, censoring = (read_table(folder / f"{part}.parquet") for part in ("visits", "censoring"))
    return Cohort(visits=visits, censoring=censoring, name=name, **dict(description))


def parse_mapping(text: str | bytes) -> Any:
    from dps_core.cohort.mapping import Mapping

    return Mapping.model_validate_json(text)


def read_mapping(folder: Path) -> Any:
    path = folder / "mapping.json"
    return parse_mapping(path.read_bytes()) if path.exists() else None


def read_report(folder: Path) -> pd.DataFrame:
    return read_table(folder / "report.parquet")


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_atomically(path, table.to_parquet())


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(path.read_bytes()), use_threads=False)
