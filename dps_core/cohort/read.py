"""From a file or a DataFrame to a Cohort."""

from pathlib import Path
from typing import Any

import pandas as pd

from dps_core.cohort.cohort import Cohort, Covariate, Marker

_SCALES = {"MMSE": (30, "down"), "CDRSB": (18, "up"), "FAQ": (30, "up"), "ADAS11": (70, "up")}


def read_cohort(source: str | Path | pd.DataFrame, mapping: Any = None, **roles: Any) -> Cohort:
    """The cohort in a table with the columns subject, age, perhaps diagnosis, and markers."""
    is_frame = isinstance(source, pd.DataFrame)
    table = source if is_frame else pd.read_csv(source, dtype={"subject": str})
    table = table.astype({"subject": str}).sort_values(["subject", "age"], ignore_index=True)
    numeric = table.drop(columns=["subject", "age"]).select_dtypes("number").astype(float)
    varies = numeric.groupby(table["subject"]).nunique().max() > 1
    markers = []
    for name in roles.get("markers") or varies.index[varies]:
        upper, worsens = _SCALES.get(name, (None, None))
        if upper and table[name].max() > 1:
            markers.append(Marker(name=name, lower=0, upper=upper, worsens=worsens))
        else:
            markers.append(Marker(name=name))
    constant = list(varies.index[~varies])
    table[list(numeric)] = numeric
    table[constant] = table.groupby("subject")[constant].transform("first")
    found = set(table.get("diagnosis", ()))
    return Cohort(
        table,
        tuple(markers),
        tuple(Covariate(name=name) for name in constant),
        tuple(label for label in ("CN", "N", "MCI", "AD", "Dementia") if label in found),
        name="" if is_frame else Path(source).stem,
    )
