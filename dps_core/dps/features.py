"""The facts at entry on which a subject's start and rate may depend: age and covariates."""

from typing import Self

import numpy as np
import pandas as pd
from pydantic import PositiveFloat

from dps_core.cohort.cohort import Covariate
from dps_core.records import Floats, Record

_FARTHEST = 4.0  # standard deviations; a linear effect is not followed beyond


class Feature(Record):
    """A numeric column, or being at one `level` of a categorical one."""

    column: str
    level: str | None = None
    reference: str | None = None  # the level that the others are compared with
    mean: float
    sd: PositiveFloat

    @classmethod
    def of(
        cls,
        entries: pd.DataFrame,
        column: str,
        level: str | None = None,
        reference: str | None = None,
    ) -> Self | None:
        """None if it is the same for everyone."""
        values = _values(entries, column, level)
        values = values[~np.isnan(values)]
        if len(values) < 2 or np.ptp(values) == 0:
            return None
        return cls(
            column=column, level=level, reference=reference, mean=values.mean(), sd=values.std()
        )

    def standardise(self, entries: pd.DataFrame) -> Floats:
        standard = (_values(entries, self.column, self.level) - self.mean) / self.sd
        return standard if self.level else standard.clip(-_FARTHEST, _FARTHEST)


def features_of(
    entries: pd.DataFrame, covariates: tuple[Covariate, ...], time_is_age: bool
) -> tuple[Feature, ...]:
    found = [Feature.of(entries, "age")] if time_is_age else []
    for covariate in covariates:
        if not covariate.levels:
            found.append(Feature.of(entries, covariate.name))
        present = [level for level in covariate.levels if (entries[covariate.name] == level).any()]
        found += [Feature.of(entries, covariate.name, level, present[0]) for level in present[1:]]
    return tuple(feature for feature in found if feature)


def feature_matrix(features: tuple[Feature, ...], entries: pd.DataFrame) -> Floats:
    """(subjects, features), NaN where a covariate is missing."""
    columns = [feature.standardise(entries) for feature in features]
    return np.reshape(columns, (len(features), len(entries))).T


def _values(entries: pd.DataFrame, column: str, level: str | None) -> Floats:
    cells = entries[column]
    if level is None:
        return cells.to_numpy(float, na_value=np.nan)
    return np.where(cells.isna(), np.nan, cells == level)
