"""One patient's stage, and their course from the first visit to a horizon."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.errors import InputError
from dps_core.evaluation.stages import HORIZONS, latest_diagnoses, project
from dps_core.model.base import SUFFIXES, Paths, ProgressionModel, Visits, quantiles_of
from dps_core.records import Floats

STEP = 0.25
BAND_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)

_PAST_POINTS = 8


class Estimate(NamedTuple):
    """A value and its 90% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, draws: Floats) -> Self:
        return cls(*quantiles_of(draws, list(SUFFIXES.values())).tolist())

    @property
    def width(self) -> float:
        return self.high - self.low


@dataclass(frozen=True)
class Outlook:
    """`paths` and `probabilities` have a row for each of `ages`; `now` is the latest visit's."""

    model: ProgressionModel
    patient: Cohort
    in_study: bool
    staged: pd.DataFrame  # as `model.score_visits` gives it
    ages: Floats
    now: int
    paths: Paths
    probabilities: Floats | None
    from_markers: Floats | None  # each diagnosis's probability now, had none been recorded

    @classmethod
    def of(
        cls,
        model: ProgressionModel,
        visits: Visits,
        horizon: float = HORIZONS[-1],
        *,
        in_study: bool = False,
    ) -> Self:
        model.require_fit_for_staging()
        patients = model.read(visits)
        if len(patients.refused):
            raise InputError(patients.refused["reason"].iloc[0])
        if patients.cohort.visits["subject"].nunique() != 1:
            raise InputError("Give the visits of one patient.")
        staged = model.score_visits(patients.cohort, in_study=in_study)
        first, latest = staged["age"].iloc[[0, -1]]
        past = np.linspace(first, latest, _PAST_POINTS if latest > first else 0, endpoint=False)
        ages = np.concatenate([past, latest + np.arange(0, horizon + STEP / 2, STEP)])
        at = pd.DataFrame({"subject": staged["subject"].iloc[0], "age": ages})
        paths, chances, from_markers = project(model, patients.cohort, at, in_study=in_study)
        now = len(past)
        today = None if from_markers is None else from_markers[now]
        return cls(model, patients.cohort, in_study, staged, ages, now, paths, chances, today)

    @property
    def years(self) -> Floats:
        """From the latest visit to each later row."""
        return STEP * np.arange(len(self.ages) - self.now, dtype=np.float64)

    @property
    def entry(self) -> int:
        """The first visit with a marker that is forecast: where the entry markers are read."""
        return int(self.patient.visits[self.model.marker_names].notna().any(axis=1).idxmax())

    def row(self, years: float) -> int:
        return self.now + round(years / STEP)

    @cached_property
    def score(self) -> Estimate:
        return self._staged(self.model.score_column)

    @cached_property
    def pace(self) -> Estimate:
        if "rate" in self.staged:
            return self._staged("rate")
        return Estimate.of(self.paths.pace[self.now])

    def _staged(self, column: str) -> Estimate:
        return Estimate(*(float(self.staged[column + end].iloc[-1]) for end in SUFFIXES))

    @cached_property
    def bands(self) -> Floats:
        """(rows, markers, BAND_LEVELS): what a visit would record."""
        return quantiles_of(self.paths.measured, BAND_LEVELS)

    def projected(self, marker: int, years: float) -> Estimate:
        low, _, median, _, high = self.bands[self.row(years), marker].tolist()
        return Estimate(median, low, high)

    @property
    def measured(self) -> list[int]:
        """The places of the markers that have a result."""
        return np.flatnonzero(self.patient.visits[self.model.marker_names].notna().any()).tolist()

    @cached_property
    def stage(self) -> int:
        """The place of the latest recorded diagnosis, or -1."""
        return int(latest_diagnoses(self.patient)["stage"].iloc[0])

    @cached_property
    def worsening(self) -> Floats:
        """For each marker, 1 if it rises with the disease and -1 if it falls."""
        change = self.paths.expected[-1] - self.paths.expected[self.now]
        seen = np.where(change @ (self.paths.score[-1] - self.paths.score[self.now]) < 0, -1.0, 1.0)
        stated = np.array([{"up": 1, "down": -1, None: 0}[m.worsens] for m in self.model.markers])
        return np.where(stated == 0, seen, stated)

    @property
    def supported_until(self) -> float:
        """The age at which this patient has been followed for longer than most of the cohort."""
        return float(self.ages[0] + self.model.cohort.follow_up)

    @property
    def share_of_cohort_below(self) -> float | None:
        """Of the cohort's visits, the share that had a lower score."""
        summary = self.model.cohort
        if not summary.densities:
            return None
        shares = np.cumsum(sum(each.visits * np.array(each.density) for each in summary.densities))
        return float(np.interp(self.score.value, summary.score_grid, shares / shares[-1]))

    @property
    def usual_paces(self) -> Floats | None:
        """The quartiles among the cohort's subjects who were as ill."""
        summary = self.model.cohort
        if name := summary.diagnosis_marker:
            projected = self.projected(self.model.marker_names.index(name), 0).value
            return summary.usual_paces([projected, *self.patient.visits[name].dropna()][-1])
        return summary.usual_paces(self.score.value)

    @property
    def chance_of_fast_pace(self) -> float | None:
        """That the pace is above the median of the cohort's subjects at the same stage."""
        usual = self.usual_paces
        return None if usual is None else float(np.mean(self.paths.pace[self.now] > usual[1]))
