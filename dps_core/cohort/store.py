"""A Cohort as one Parquet file, and as the tidy table that `dps convert` writes."""

from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa

from dps_core.cohort.cohort import Cohort, Covariate, Marker
from dps_core.cohort.mapping import Mapping
from dps_core.cohort.names import censoring_column
from dps_core.files import write_atomically
from dps_core.records import Record

_KEY = b"dps-cohort"


class _Description(Record):
    format_version: Literal[1] = 1
    markers: tuple[Marker, ...]
    covariates: tuple[Covariate, ...]
    diagnoses: tuple[str, ...]
    name: str
    time_is_age: bool
    exclusions: dict[str, int]
    notes: tuple[str, ...]
    conventions: Mapping | None = None
    events: tuple[str, ...] = ()
    onsets: bool = False


_DESCRIBED = [name for name in _Description.model_fields if name != "format_version"]


def tidy_table(cohort: Cohort) -> pd.DataFrame:
    """The visits, with a column that says "above" or "below" for each censored marker."""
    flags = {
        censoring_column(str(name)): sides.map({1: "above", -1: "below"}).astype("str")
        for name, sides in cohort.censoring.items()
    }
    return cohort.visits.assign(**flags)


def save_cohort(cohort: Cohort, path: Path) -> None:
    from pyarrow import parquet

    description = _Description(**{name: getattr(cohort, name) for name in _DESCRIBED})
    table = pa.Table.from_pandas(tidy_table(cohort), preserve_index=False)
    content = pa.BufferOutputStream()
    parquet.write_table(
        table.replace_schema_metadata({_KEY: description.model_dump_json()}), content
    )
    write_atomically(path, content.getvalue().to_pybytes())


def load_cohort(path: Path) -> Cohort:
    from pyarrow import parquet

    table = parquet.ParquetFile(path).read(use_threads=False)
    description = _Description.model_validate_json(table.schema.metadata[_KEY])
    visits = table.to_pandas(use_threads=False)
    flags = {
        marker.name: visits.pop(name)
        for marker in description.markers
        if (name := censoring_column(marker.name)) in visits
    }
    sides = {
        name: (flag == "above").astype("int8") - (flag == "below") for name, flag in flags.items()
    }
    described = {name: getattr(description, name) for name in _DESCRIBED}
    return Cohort(visits, censoring=pd.DataFrame(sides), **described)
