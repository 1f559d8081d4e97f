"""An upload as it was understood: the Cohort, its mapping and its quality report, in one folder."""

import io
from dataclasses import replace
from pathlib import Path

import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.mapping import Mapping
from dps_core.cohort.read import Reading
from dps_core.cohort.store import load_cohort, save_cohort
from dps_core.files import write_atomically


def write_cohort(folder: Path, cohort: Cohort) -> None:
    folder.mkdir()
    (folder / "results").mkdir()
    save_cohort(cohort, folder / "cohort.parquet")


def write_reading(folder: Path, reading: Reading) -> None:
    write_cohort(folder, reading.cohort)
    write_atomically(folder / "mapping.json", reading.mapping.model_dump_json(indent=1).encode())
    write_table(folder / "report.parquet", reading.report)


def read_stored_cohort(folder: Path, name: str) -> Cohort:
    return replace(load_cohort(folder / "cohort.parquet"), name=name)


def read_mapping(folder: Path) -> Mapping | None:
    path = folder / "mapping.json"
    return Mapping.model_validate_json(path.read_bytes()) if path.exists() else None


def read_report(folder: Path) -> pd.DataFrame:
    path = folder / "report.parquet"
    return read_table(path) if path.exists() else pd.DataFrame()


def write_table(path: Path, table: pd.DataFrame) -> None:
    write_atomically(path, table.to_parquet())


def read_table(path: Path) -> pd.DataFrame:
    return pd.read_parquet(io.BytesIO(path.read_bytes()), use_threads=False)
