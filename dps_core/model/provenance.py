"""Where a model came from, and whether its fit can be trusted."""

import hashlib
from dataclasses import replace
from typing import Self

import pandas as pd
from pydantic import JsonValue

from dps_core import __version__
from dps_core.cohort.cohort import ONSET_COLUMNS, SIMULATED_PREFIX, Cohort
from dps_core.cohort.mapping import Mapping
from dps_core.records import Record

SIMULATED_LABEL = "simulated, not for patients"


def simulated_ids(subjects: int) -> pd.Index:
    """They sort in the order given."""
    numbers = pd.RangeIndex(1, subjects + 1).astype("int64[pyarrow]").astype("str")
    return SIMULATED_PREFIX + numbers.str.zfill(max(4, len(str(subjects))))


def data_hash(cohort: Cohort) -> str:
    """Of the visits' values, and of which are censored."""
    digest = hashlib.sha256(_row_hashes(cohort.visits))
    censoring = cohort.censoring.loc[:, cohort.censoring.any()].astype("int64")
    if len(censoring.columns):
        digest.update(repr(sorted(censoring.columns)).encode() + _row_hashes(censoring))
    return digest.hexdigest()


def _row_hashes(table: pd.DataFrame) -> bytes:
    rows = pd.util.hash_pandas_object(table[sorted(table.columns)], index=False)
    return rows.to_numpy().tobytes()


class Provenance(Record):
    product_version: str
    cohort: str
    data_hash: str
    hash_covers_censoring: bool = True  # not in a model from a file of format 1
    simulated: bool
    options: dict[str, JsonValue]
    seed: int
    exclusions: dict[str, int]
    conventions: Mapping | None = None  # how the study writes its files

    @property
    def warnings(self) -> tuple[str, ...]:
        return (f"This model is {SIMULATED_LABEL}.",) if self.simulated else ()

    def matches(self, cohort: Cohort) -> bool:
        """Whether `cohort` holds the very data that were fitted."""
        if not self.hash_covers_censoring:
            visits = cohort.visits.drop(columns=list(ONSET_COLUMNS), errors="ignore")
            cohort = replace(cohort, visits=visits, censoring=pd.DataFrame())
        return data_hash(cohort) == self.data_hash

    @classmethod
    def of(cls, cohort: Cohort, options: dict[str, JsonValue], seed: int) -> Self:
        return cls(
            product_version=__version__,
            cohort=cohort.name,
            data_hash=data_hash(cohort),
            simulated=cohort.simulated,
            options=options,
            seed=seed,
            exclusions=cohort.exclusions,
            conventions=cohort.conventions,
        )


class Convergence(Record):
    converged: bool
    trace: tuple[float, ...]  # the objective after each iteration; higher is better

    @property
    def verdict(self) -> str:
        outcome = "converged in" if self.converged else "did not converge within"
        return f"The fit {outcome} {len(self.trace)} iterations."
