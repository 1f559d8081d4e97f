"""The age at which each subject reaches a timeline's reference, at their own pace.

A typical subject is diagnosed at the reference's score, but each has a threshold of their own,
whose distribution is the logistic curve of that diagnosis on the score. The age is when a draw of
the subject's course meets a draw of that threshold, given the diagnoses that were recorded.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtri

from dps_core.cohort.cohort import ONSET_COLUMNS, Cohort
from dps_core.dps.prediction.posterior import weighted_quantiles
from dps_core.dps.prediction.staging import Staging
from dps_core.dps.results.effects import Z, lowest_rate
from dps_core.dps.results.timeline import LONGEST, Timeline
from dps_core.model.base import INTERVAL, SUFFIXES
from dps_core.model.summary import stages_of
from dps_core.records import Floats

OLDEST = 100.0
"""No later age is projected."""

_DRAWS = 251
_EVEN = (np.arange(_DRAWS) * np.c_[[1, 70, 97]] % _DRAWS + 0.5) / _DRAWS  # a lattice
_SUBJECTS_A_BATCH = 2000
_SLOWEST = 1e-6  # score points a year, for a course that does not rise


def subject_lines(staging: Staging) -> pd.DataFrame:
    """By subject, the posterior of their line: score = start + rate · (age - entry_age)."""
    posterior, units = staging.posterior, np.array([staging.calibration.unit, staging.rate_unit])
    covariances = posterior.covariances / np.outer(units, units)
    columns = {
        "entry_age": staging.panel.entry_age,
        "start": staging.calibration.scores(posterior.means[:, 0]),
        "rate": posterior.means[:, 1] / staging.rate_unit,
        "start_sd": covariances[:, 0, 0] ** 0.5,
        "rate_sd": covariances[:, 1, 1] ** 0.5,
        "covariance": covariances[:, 0, 1],
    }
    return pd.DataFrame(columns, staging.panel.ids.rename("subject"))


def own_ages(timeline: Timeline, subjects: pd.DataFrame, cohort: Cohort) -> pd.DataFrame:
    """For `subject_lines`: the median age and its 90% interval, if they live so long.

    Each is NaN if it is over `LONGEST` years from entry, projected past `OLDEST`, or never comes.
    If the cohort has no ages, they are years since entry.
    """
    is_age, entry = timeline.model.cohort.time_is_age, subjects[["entry_age"]].to_numpy(float)
    seen = ages_seen(timeline, cohort).reindex(subjects.index).to_numpy(float)
    ages = entry + years_from_entry(timeline, subjects, seen - entry, np.array([0.5, *INTERVAL]))
    known = np.abs(ages - entry) <= LONGEST
    if is_age:
        known &= (ages > 0) & (ages <= np.fmax.reduce(seen, axis=1, keepdims=True, initial=OLDEST))
    # Whoever may still be on the first plateau, where no rate was seen, may never get there.
    start, rate, sd = (subjects[[name]].to_numpy(float) for name in ("start", "rate", "start_sd"))
    latest = start + rate * (seen[:, :1] - entry) - Z * np.nan_to_num(sd)
    known &= np.isfinite(timeline.years(np.minimum(latest, timeline.score))) | (seen[:, 2:] > 0)
    known[subjects["start_sd"].isna(), 1:] = False
    names = [f"{'age' if is_age else 'time'}_at_reference{end}" for end in SUFFIXES]
    return pd.DataFrame(np.where(known, ages, np.nan), subjects.index, names)


def years_from_entry(
    timeline: Timeline, subjects: pd.DataFrame, seen: Floats, levels: Floats
) -> Floats:
    """(subjects, levels): quantiles, however far off. `seen` is `ages_seen`, less that at entry."""
    years = np.full((len(subjects), len(levels)), np.nan)
    placed = np.flatnonzero(subjects["start"].notna() & (not timeline.why_undefined))
    for first in range(0, len(placed), _SUBJECTS_A_BATCH):
        rows = placed[first : first + _SUBJECTS_A_BATCH]
        followed, without, with_it = seen[rows].T[..., None]
        courses = _Courses.of(timeline, subjects.iloc[rows], np.nan_to_num(followed))
        low, high = (
            np.where(
                np.isnan(time),
                end,
                expit((courses.scores(time) - timeline.score) / timeline.spread),
            )
            for time, end in ((without, 0.0), (with_it, 1.0))
        )
        shares = (low + (high - low) * _EVEN[2]).clip(1e-15, 1 - 1e-15)
        times = courses.times(timeline.score + timeline.spread * logit(shares))
        times, weights = np.fmin(np.fmax(times, without), with_it), high - low + 1e-300
        weights /= weights.sum(axis=1, keepdims=True)
        years[rows] = weighted_quantiles(times, weights, levels)
    return years


def ages_seen(timeline: Timeline, cohort: Cohort) -> pd.DataFrame:
    """By subject, the ages of the last value, and of the visits on either side of the diagnosis."""
    visits, reference = cohort.visits, timeline.reference
    stages, stage = np.full(len(visits), -1), 0
    if by_diagnosis := reference in (diagnoses := timeline.model.cohort.diagnoses):
        stages, stage = stages_of(visits, diagnoses), diagnoses.index(reference)
    age, subject = visits["age"], visits["subject"]
    with_it = age.where(stages >= stage).groupby(subject).transform("min")
    without = age.where((stages >= 0) & ~(age >= with_it))
    if by_diagnosis and cohort.onsets:
        until, ever = (visits[name] for name in ONSET_COLUMNS)
        without, with_it = until.fillna(without), until.where(ever == 1, with_it)
    followed = age.where(visits[timeline.model.marker_names].notna().any(axis=1))
    columns = {"followed": followed, "without": without, "with": with_it}
    return pd.DataFrame(columns).groupby(subject).max()


@dataclass(frozen=True)
class _Courses:
    """Draws of subjects' scores over the years since entry, as (subjects, draws).

    In follow-up each is a line. Outside it, each stays as much faster than typical as it was.
    """

    timeline: Timeline
    start: Floats
    rate: Floats
    followed: Floats
    pace: Floats  # years of the typical course in one of the subject's

    @classmethod
    def of(cls, timeline: Timeline, subjects: pd.DataFrame, followed: Floats) -> Self:
        start, rate, start_sd, rate_sd, covariance = (
            np.nan_to_num(subjects[[name]].to_numpy(float))
            for name in ("start", "rate", "start_sd", "rate_sd", "covariance")
        )
        normals = ndtri(_EVEN[:2])
        # As in the population, a rate lies above a floor by a log-normal amount.
        above = np.maximum(rate - lowest_rate(timeline.model), _SLOWEST)
        spread = np.sqrt(np.log1p((rate_sd / above) ** 2))
        faster = above * np.expm1(spread * normals[0] - spread**2 / 2)
        slope = covariance / np.maximum(rate_sd**2, 1e-24)
        start = (
            start + slope * faster + (start_sd**2 - slope * covariance).clip(0) ** 0.5 * normals[1]
        )
        rate = np.maximum(rate + faster, _SLOWEST)
        middle = start + rate * followed / 2
        pace = rate / np.maximum(timeline.rates(middle), _SLOWEST)
        return cls(timeline, start, rate, followed, pace)

    def scores(self, time: Floats) -> Floats:
        (scores, years), within = self.timeline.course, np.clip(time, 0, self.followed)
        nearest = np.interp(self.start + self.rate * within, scores, years)
        return np.interp(nearest + self.pace * (time - within), years, scores)

    def times(self, scores: Floats) -> Floats:
        within = np.clip((scores - self.start) / self.rate, 0, self.followed)
        nearest, there = np.interp([self.start + self.rate * within, scores], *self.timeline.course)
        return within + (there - nearest) / self.pace
