"""A cohort's scores as the kernels take them, with time counted from each subject's entry."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.dot.scale import OPEN_END, Scale
from dps_core.records import Floats, Ints

_SCREENING_YEARS = 0.5
"""A marker that is blank at entry is taken from a visit at most this long before."""


@dataclass(frozen=True)
class Histories:
    """Entry is a subject's first visit with a score, or their first visit if none has one."""

    subjects: pd.Index
    owners: Ints  # (visits,): each visit's place in `subjects`
    years: Floats  # (visits,): since entry
    entry_rows: Ints  # (subjects,)
    counted: np.ndarray  # (visits,): whose score is in the likelihood
    scores: Floats  # (counted visits, 3): years, and the logits that bound the score
    bounds: Ints  # (subjects + 1,): subject i has scores[bounds[i]:bounds[i + 1]]

    @classmethod
    def of(cls, cohort: Cohort, scale: Scale, count_entry: bool) -> Self:
        owners, subjects = pd.factorize(cohort.visits["subject"])
        ages, values = (cohort.visits[name].to_numpy(float) for name in ("age", scale.name))
        scored = np.isfinite(values)
        entry_rows = np.searchsorted(owners, np.arange(len(subjects)))
        with_score, first = np.unique(owners[scored], return_index=True)
        entry_rows[with_score] = np.flatnonzero(scored)[first]
        years, counted = ages - ages[entry_rows][owners], scored.copy()
        counted[entry_rows] &= count_entry
        low, high = scale.intervals(values[counted])
        if scale.name in cohort.censoring:
            beyond = cohort.censoring[scale.name].to_numpy()[counted] * scale.sign
            low, high = np.where(beyond < 0, -OPEN_END, low), np.where(beyond > 0, OPEN_END, high)
        bounds = np.searchsorted(owners[counted], np.arange(len(subjects) + 1))
        scores = np.column_stack([years[counted], low, high])
        return cls(subjects, owners, years, entry_rows, counted, scores, bounds)

    def entry(self, cohort: Cohort) -> pd.DataFrame:
        """By subject: `age` and every marker and covariate, a category as its level's place."""
        visits = cohort.visits
        columns = {"age": visits["age"].to_numpy(float)[self.entry_rows]}
        near = np.flatnonzero((self.years <= 0) & (self.years >= -_SCREENING_YEARS))
        for name in cohort.marker_names:
            values, columns[name] = (
                visits[name].to_numpy(float),
                np.full(len(self.subjects), np.nan),
            )
            rows = near[np.isfinite(values[near])]
            columns[name][self.owners[rows]] = values[rows]  # the latest row is written last
        for covariate in cohort.covariates:
            at_entry = visits[covariate.name].iloc[self.entry_rows]
            if covariate.levels:
                places = pd.Index(covariate.levels).get_indexer(at_entry)
                columns[covariate.name] = np.where(places < 0, np.nan, places)
            else:
                columns[covariate.name] = at_entry.to_numpy(float)
        return pd.DataFrame(columns, index=self.subjects)
