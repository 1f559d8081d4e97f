"""A model together with its cohort's subjects: the tables behind every figure that shows one."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dps_core.cohort.cohort import Cohort
from dps_core.dps.curves import Curve
from dps_core.dps.explained import explained_variance
from dps_core.dps.identifiability import with_at_least
from dps_core.dps.model import DpsModel
from dps_core.dps.selection import DpsOptions
from dps_core.dps.subjects import subject_lines
from dps_core.errors import InputError
from dps_core.model.base import INTERVAL
from dps_core.model.provenance import data_hash
from dps_core.model.summary import stages_of
from dps_core.records import Floats, Ints

Z = NormalDist().inv_cdf(INTERVAL[1])
MOSTLY = 0.5

FILTERED = "Left out by the filter on the number of values."
NO_VALUES = "Left out: none of the model's markers was measured."
SHORT = "Left out by the paper's method: no marker was measured at two different times."
UNPLACED = "Unplaced by the paper's method: these values fix no score and rate."

_LINE = ["entry_age", "start", "rate", "start_sd", "rate_sd", "covariance", "prior_share"]


def subject_table(model: DpsModel, cohort: Cohort) -> pd.DataFrame:
    """A row for each subject of the whole cohort, in its order. `note` says why one has no score.

    `start` is the score at `entry_age`; `stage` is the place of their first diagnosis, or -1.
    """
    table = cohort.visits.groupby("subject", sort=False).size().to_frame("visits")
    notes = pd.Series(FILTERED, table.index)
    passed = with_at_least(cohort, model_options(model).at_least).visits["subject"].unique()
    notes[passed] = SHORT if model.method == "paper" else NO_VALUES
    lines = subject_lines(model, model.fitted_cohort(cohort)).set_index("subject")
    notes[lines.index] = np.where(lines["unplaced"], UNPLACED, "")
    table = table.join(lines[~lines["unplaced"]].reindex(columns=_LINE))
    stages = pd.Series(stages_of(cohort.visits, cohort.diagnoses))
    first = stages.where(stages >= 0).groupby(cohort.visits["subject"], sort=False).first()
    return table.assign(stage=first.fillna(-1).astype(int), note=notes).reset_index()


def model_options(model: DpsModel) -> DpsOptions:
    return DpsOptions.model_validate(model.provenance.options)


@dataclass(frozen=True)
class Scored:
    model: DpsModel
    cohort: Cohort
    subjects: pd.DataFrame  # from `subject_table`; a subject is known by their row in it

    @classmethod
    def of(cls, model: DpsModel, cohort: Cohort) -> Self:
        if data_hash(cohort) != model.provenance.data_hash:
            raise InputError("The figures and tables need the cohort that the model was fitted to.")
        return cls(model, cohort, subject_table(model, cohort))

    @cached_property
    def rows(self) -> Ints:
        """Each visit's subject."""
        return np.repeat(np.arange(len(self.subjects)), self.subjects["visits"])

    @cached_property
    def placed(self) -> NDArray[np.bool_]:
        return self.subjects["start"].notna().to_numpy()

    @property
    def unplaced(self) -> int:
        return int((self.subjects["note"] == UNPLACED).sum())

    @cached_property
    def rate_from_prior(self) -> NDArray[np.bool_]:
        return (self.subjects["prior_share"] > MOSTLY).to_numpy()

    @cached_property
    def stages(self) -> Ints:
        return stages_of(self.cohort.visits, self.cohort.diagnoses)

    @cached_property
    def scores(self) -> Floats:
        """Of each visit; NaN for a subject who has none."""
        return self._at_visits("start") + self._at_visits("rate") * self._years

    def visits_of(self, row: int) -> slice:
        return slice(*np.searchsorted(self.rows, [row, row + 1]))

    def row_of(self, subject: str) -> int | None:
        names, typed = self.subjects["subject"], subject.strip()
        for matches in names == typed, names.str.lower() == typed.lower():
            if matches.any():
                return int(matches.argmax())
        return None

    def values(self, visits: slice | Ints) -> Floats:
        """(visits, markers), in the markers' units."""
        return self._values[visits]

    def residuals(self, visits: slice | Ints) -> Floats:
        """About the curves alone, on the scale that is modelled."""
        return self._modelled(self._values[visits]) - self._expected(self.scores[visits])

    def explained_variance(self) -> pd.DataFrame:
        values = pd.DataFrame(self._modelled(self._values), columns=self.model.marker_names)
        return explained_variance(self.rows, self.scores, values, self._expected(self.scores))

    def visit_table(self, visits: slice = slice(None)) -> pd.DataFrame:
        """Each visit's score and its subject's rate, with 90% intervals given the fitted curves."""
        own, years = self.subjects.iloc[self.rows[visits]], self._years[visits]
        facts = ["subject", "age", *(["diagnosis"] if self.cohort.diagnoses else [])]
        table = self.cohort.visits[facts].iloc[visits].reset_index(drop=True)
        variance = own["start_sd"] ** 2 + years * (
            2 * own["covariance"] + years * own["rate_sd"] ** 2
        )
        estimates = {
            "score": (self.scores[visits], np.sqrt(variance.to_numpy())),
            "rate": (own["rate"].to_numpy(), own["rate_sd"].to_numpy()),
        }
        for name, (value, error) in estimates.items():
            table[name] = value
            table[f"{name}_low"], table[f"{name}_high"] = value - Z * error, value + Z * error
        return table.assign(
            rate_share_from_population=own["prior_share"].to_numpy(), note=own["note"].to_numpy()
        )

    @cached_property
    def _values(self) -> Floats:
        return self.cohort.visits[self.model.marker_names].to_numpy(float)

    @cached_property
    def _years(self) -> Floats:
        return self.cohort.visits["age"].to_numpy() - self._at_visits("entry_age")

    def _at_visits(self, column: str) -> Floats:
        return self.subjects[column].to_numpy(float)[self.rows]

    def _expected(self, scores: Floats) -> Floats:
        curves = range(len(self.model.markers))
        return self._modelled(
            np.column_stack([curve_values(self.model, k, scores) for k in curves])
        )

    def _modelled(self, values: Floats) -> Floats:
        logged = np.array([curve.log for curve in self.model.curves])
        return np.log(np.maximum(values, 1e-300), out=values.copy(), where=logged)


def curve_values(model: DpsModel, index: int, scores: Floats, curve: Curve | None = None) -> Floats:
    """A marker's curve, or a replicate of it, kept within the values that are possible."""
    scale = model.estimates.design.scales[model.markers[index].name]
    return np.clip((curve or model.curves[index]).values(scores), *scale.limits)
