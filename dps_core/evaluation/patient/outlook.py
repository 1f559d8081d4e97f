"""One patient's stage, their course up to a horizon, and the cohort's course beside it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.errors import InputError
from dps_core.evaluation.stages import HORIZONS, Projection, latest_diagnoses, project
from dps_core.model.base import INTERVAL, SUFFIXES, Paths, ProgressionModel, Visits, quantiles_of
from dps_core.records import Floats

STEP = 0.25
BAND_LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)

_PAST_POINTS = 8
LIKELY = 0.8

_COURSE_SUBJECTS, _COURSE_POINTS = 2000, 40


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


class Risks(NamedTuple):
    """(times, kinds): the chance that each kind of event has come first, and its 90% interval."""

    mean: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, draws: Floats) -> Self:
        return cls(draws.mean(axis=-1), *np.quantile(draws, INTERVAL, axis=-1))


@dataclass(frozen=True)
class Outlook:
    """`paths` and `probabilities` have a row for each of `ages`; `now` is the latest visit's.

    With a model that does not forecast, that is the only row.
    """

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
        if not model.capabilities.forecasts:
            first, horizon = latest, 0.0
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

    @cached_property
    def entry(self) -> pd.Series:
        """The age at entry, and each value that the model took for then."""
        return self.model.entry_values(self.patient).iloc[0]

    @cached_property
    def used(self) -> pd.DataFrame:
        """For each visit and test, whether the model read a result there."""
        visits = self.patient.visits
        used = visits[self.model.marker_names].notna()
        for name in (each.name for each in self.model.entry_markers):
            same = (visits[name] == self.entry[name]) & (visits["age"] <= self.entry["age"])
            used[name] = same & (same.cumsum() == same.sum())
        return used

    @property
    def time_title(self) -> str:
        return "Age (years)" if self.model.cohort.time_is_age else "Years since the first visit"

    @cached_property
    def risks(self) -> Risks:
        """At each of `years`."""
        return Risks.of(self.paths.risks[self.now :])

    def as_of(self, age: float) -> Projection:
        """As it was at the visit at `age`, at `years` from it."""
        then = self.patient.where(self.patient.visits["age"] <= age)
        at = pd.DataFrame({"subject": then.visits["subject"].iloc[0], "age": age + self.years})
        return project(self.model, then, at, in_study=self.in_study)

    @property
    def subtype_chances(self) -> list[float]:
        return self.staged.filter(regex=r"^p_subtype_\d+$").iloc[-1].tolist()

    @property
    def subtype(self) -> int | None:
        """From 1, if it is likely, and owes that to the results and not just to being common."""
        for at, share in enumerate(self.model.subtype_shares):
            if self.subtype_chances[at] >= max(LIKELY, (1 + share) / 2):
                return at + 1
        return None

    @property
    def typical_years(self) -> Estimate | None:
        """Where a typical subject with this score is, if the model has a timeline. May be NaN."""
        return self._staged("disease_years") if self.model.years_origin else None

    @property
    def own_age(self) -> Estimate | None:
        """At the origin of those years, at this patient's own pace. May be NaN."""
        return self._staged("age_at_reference") if "age_at_reference" in self.staged else None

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

    def level_chances(self, marker: int, row: int) -> dict[str, float]:
        return level_chances(self.model, marker, self.paths.measured[row, marker])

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
        for index, name in enumerate(self.model.marker_names):
            # A marker at its plateau, or between two levels, shows no change in this patient.
            curve = self.model.typical_values(name, np.array(self.model.cohort.usual_scores))
            if curve is not None and curve[0] != curve[1]:
                seen[index] = np.sign(curve[1] - curve[0])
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

    @cached_property
    def usual_paces(self) -> Floats | None:
        """The quartiles among patients at this score, or else who started at the same result.

        Among those with the same latest result, a steep decline would raise its own bar.
        """
        model, visits = self.model, self.patient.visits
        if not model.cohort.diagnosis_marker:
            return model.cohort.usual_paces(self.score.value)
        start = self.patient.where(visits["age"] == self.entry["age"])
        others = dict.fromkeys(
            [e.name for e in model.entry_markers] + [e.name for e in model.covariates], np.nan
        )
        start = replace(start, visits=start.visits.assign(**others))
        at = start.visits[["subject"]].assign(age=self.ages[self.now])
        return np.quantile(model.paths(start, at, in_study=self.in_study).pace, (0.25, 0.5, 0.75))

    @property
    def chance_of_fast_pace(self) -> float | None:
        """That the pace is above the median of the cohort's subjects at the same stage."""
        usual = self.usual_paces
        return None if usual is None else float(np.mean(self.paths.pace[self.now] > usual[1]))


def level_chances(model: ProgressionModel, marker: int, draws: Floats) -> dict[str, float]:
    """The chance of each level of a marker that has levels. A count's last one is open, as "4+"."""
    if not (levels := model.levels_of(model.marker_names[marker])):
        return {}
    names = [f"{level:g}" for level in levels]
    names[-1] += "+" * bool(draws.max() > levels[-1])
    return dict(zip(names, _at_level(levels, draws).mean(axis=1).tolist(), strict=True))


def _at_level(levels: tuple[float, ...], values: Floats) -> np.ndarray:
    return np.equal.outer(levels, np.minimum(values, levels[-1]))


@dataclass(frozen=True)
class Course:
    """Each marker against the score, among subjects that the model simulates."""

    scores: Floats
    bands: dict[str, Floats]  # by marker: (low, median, high) × scores
    chances: dict[str, dict[str, Floats]]  # by marker that has levels, and level: at the scores

    @classmethod
    def of(cls, model: ProgressionModel, subtype: int | None = None) -> Self:
        years = np.linspace(0, max(model.cohort.follow_up, 1.0), 5)
        years = years if model.capabilities.forecasts else years[:1]
        share = max(model.subtype_shares[subtype - 1], 0.1) if subtype else 1
        visits = model.simulate(round(_COURSE_SUBJECTS / share), years).visits
        visits = visits[visits["true_subtype"] == subtype] if subtype else visits
        true_scores = visits["true_score"].to_numpy()
        low, high = np.quantile(true_scores, [0.005, 0.995])
        usual = model.cohort.usual_scores
        scores = np.linspace(max(low, usual[0]), min(high, usual[1]), _COURSE_POINTS)
        nearness = np.exp(-0.5 * ((true_scores - scores[:, None]) / (np.ptp(scores) / 32)) ** 2)
        weights = (nearness + 1e-12) / (nearness + 1e-12).sum(axis=1, keepdims=True)
        bands, chances = {}, {}
        for index, name in enumerate(model.marker_names):
            values = visits[name].to_numpy()
            if levels := model.levels_of(name):
                shares = _at_level(levels, values) @ weights.T
                chances[name] = dict(zip(level_chances(model, index, values), shares, strict=True))
            else:
                bands[name] = _quantiles(values, weights)
        return cls(scores, bands, chances)


def _quantiles(values: Floats, nearness: Floats) -> Floats:
    """Interpolated between distinct values, so that a whole score's band has no steps."""
    known = np.isfinite(values)
    levels, places = np.unique(values[known], return_inverse=True)
    quantiles = []
    for weights in nearness[:, known]:
        shares = np.bincount(places, weights) / weights.sum()
        quantiles.append(
            np.interp([INTERVAL[0], 0.5, INTERVAL[1]], shares.cumsum() - shares / 2, levels)
        )
    return np.transpose(quantiles)
