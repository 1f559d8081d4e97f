"""Patients' visits, checked against what a model was fitted to."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort, Covariate, Marker
from dps_core.records import Ints

BATCH_ROWS = 500
NO_VISITS = "There are no visits of this subject."
NO_VALUES = "No marker has a value."


@dataclass(frozen=True)
class Patients:
    """`cohort` holds those who can be staged; `refused` has the others' subject, age and reason."""

    cohort: Cohort
    refused: pd.DataFrame
    notes: tuple[str, ...] = ()

    def with_refused(self, table: pd.DataFrame) -> pd.DataFrame:
        """`table`, which has a row for each visit of `cohort`, and a row for each refused one."""
        table = table.assign(reason="")
        if self.refused.empty:
            return table
        both = pd.concat([table, self.refused]) if len(table) else self.refused
        return both.reindex(columns=table.columns).sort_values(
            ["subject", "age"], ignore_index=True
        )

    def reasons(self, subjects: pd.Series) -> pd.Series:
        """Why each subject cannot be staged; "" for those who can."""
        known = dict.fromkeys(self.cohort.visits["subject"].tolist(), "")
        known.update(zip(self.refused["subject"], self.refused["reason"], strict=True))
        reasons = [known.get(subject, NO_VISITS) for subject in subjects.tolist()]
        return pd.Series(reasons, index=subjects.index, dtype="str")

    def batches(self, times: pd.DataFrame) -> Iterator[tuple[Cohort, Ints]]:
        """A few whole subjects at a time: their visits, and the positions of their `times`."""
        owner, subjects = pd.factorize(self.cohort.visits["subject"])
        asker = subjects.get_indexer(times["subject"])
        asked = np.bincount(asker[asker >= 0], minlength=len(subjects))
        batch_of = np.where(asked > 0, (np.cumsum(asked) - asked) // BATCH_ROWS, -1)
        visits = _positions(batch_of[owner])
        for batch, rows in _positions(np.append(batch_of, -1)[asker]).items():
            if batch >= 0:
                yield _take(self.cohort, visits[batch]), rows


def _positions(keys: Ints) -> dict[int, Ints]:
    return pd.Series(keys).groupby(keys).indices


def _take(cohort: Cohort, rows: Ints) -> Cohort:
    censoring = cohort.censoring
    if len(censoring.columns):
        censoring = censoring.iloc[rows].reset_index(drop=True)
    visits = cohort.visits.iloc[rows].reset_index(drop=True)
    return replace(cohort, visits=visits, censoring=censoring)


def read_patients(
    source: str | Path | pd.DataFrame | Cohort,
    markers: Sequence[Marker],
    covariates: Sequence[Covariate] = (),
    diagnoses: Sequence[str] = (),
    usual_ranges: Mapping[str, tuple[float, float]] | None = None,
    time_is_age: bool = True,
) -> Patients:
    """The visits in `source`, with a column for each of a model's markers and covariates."""
    cohort = source if isinstance(source, Cohort) else Cohort(_table(source), ())
    names = [marker.name for marker in markers]
    wanted = list(dict.fromkeys(names + [covariate.name for covariate in covariates]))
    absent = [name for name in wanted if name not in cohort.visits]
    visits = cohort.visits.sort_values(["subject", "age"], ignore_index=True)
    visits = visits.reindex(columns=["subject", "age", *["diagnosis"] * bool(diagnoses), *wanted])
    visits[names] = visits[names].astype(float)
    measured = visits[names].notna().any(axis=1).groupby(visits["subject"]).transform("any")
    cohort = replace(
        cohort,
        visits=visits,
        markers=tuple(markers),
        covariates=tuple(covariates),
        diagnoses=tuple(diagnoses),
        time_is_age=time_is_age,
    )
    refused = visits.loc[~measured, ["subject", "age"]].assign(reason=NO_VALUES)
    notes = (f"Absent, so counted as blank: {', '.join(absent)}.",) if absent else ()
    return Patients(cohort.where(measured), refused, notes)


def read_times(source: str | Path | pd.DataFrame) -> pd.DataFrame:
    """The `subject` and `age` of each row of `source`, in its order."""
    return _table(source)[["subject", "age"]].reset_index(drop=True)


def _table(source: str | Path | pd.DataFrame) -> pd.DataFrame:
    if not isinstance(source, pd.DataFrame):
        source = pd.read_csv(source, dtype={"subject": str})
    return source.astype({"subject": str, "age": float})
