"""Simulated subjects who pass screening, each followed both on placebo and on the drug.

The two courses share every random number, so the difference between the arms is known far more
precisely than the size of the pool suggests, and is exactly zero for a drug with no effect.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import call
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.evaluation.trial.design import OPEN, Criteria, Precision, TrialDesign, Window
from dps_core.evaluation.trial.variables import Endpoint
from dps_core.model.base import ProgressionModel
from dps_core.model.predictive_check import as_modelled
from dps_core.model.threads import map_in_threads
from dps_core.progress import Progress, silent
from dps_core.records import Floats

_USUAL_SCORING = 200  # visits² × markers

_BATCH_VALUES = 500_000
_POOL_VALUES = 10_000_000
_EXIT = ["true_exit", "true_exit_years"]
_HOPELESS = 5_000  # screened, with nobody enrolled


class Effort(NamedTuple):
    trials: int  # at each size; fewer if they are very large
    enrolled: int  # subjects in the pool
    scored: int  # those of them whose score is estimated at every visit
    screened: int  # the most that are screened to fill the pool
    draws: int  # of the model's parameters
    enrolled_a_draw: int  # at least
    scored_a_draw: int


_EFFORTS: dict[Precision, Effort] = {
    "quick": Effort(2_000, 8_000, 3_000, 60_000, 30, 300, 200),
    "standard": Effort(20_000, 60_000, 12_000, 200_000, 80, 400, 240),
    "high": Effort(80_000, 240_000, 60_000, 1_000_000, 240, 1_000, 1_000),
}


def effort_for(model: ProgressionModel, design: TrialDesign) -> Effort:
    """Where scoring is costly, fewer are scored, and the Monte Carlo error says so."""
    effort, cost = _EFFORTS[design.precision], scoring_cost(model, design)
    return effort._replace(
        scored=max(round(effort.scored / min(cost, 6)), 1_000),
        scored_a_draw=max(round(effort.scored_a_draw / min(cost, 4)), 100),
    )


def scoring_cost(model: ProgressionModel, design: TrialDesign) -> float:
    """Of one subject, against the usual. Each visit's score reads all the earlier visits."""
    return max(len(design.visit_months) ** 2 * len(model.markers) / _USUAL_SCORING, 1)


@dataclass(frozen=True)
class Screening:
    """First visits, which are all that the criteria may read."""

    model: ProgressionModel
    cohort: Cohort

    @cached_property
    def scores(self) -> pd.DataFrame:
        return _running_scores(self.model, [self.cohort], 1)

    def passes(self, criteria: Criteria) -> np.ndarray:
        """(criteria, subjects), in the order of `criteria_labels`."""
        visits, passed = self.cohort.visits, []
        if criteria.score != OPEN:
            passed.append(_within(self.scores["score"], criteria.score))
        if criteria.p_fast:
            passed.append(_within(self.scores["p_fast"], (criteria.p_fast, None)))
        if criteria.subtype:
            passed.append((self.scores["subtype"] == criteria.subtype).to_numpy())
        passed += [_within(visits[name], window) for name, window in criteria.ranges.items()]
        return np.array(passed, dtype=bool).reshape(len(passed), len(visits))


@dataclass(frozen=True)
class Pool:
    model: ProgressionModel
    arms: tuple[Cohort, Cohort]  # placebo and drug, row for row
    exits: tuple[pd.DataFrame, ...]  # of each arm, by subject; none if the model has no events
    years: Floats  # of the visits, baseline included
    screened: int
    passed: tuple[int, ...]  # how many of those screened met each criterion
    _scores: dict[int, Floats] = field(default_factory=dict)

    @classmethod
    def enrol(
        cls,
        model: ProgressionModel,
        design: TrialDesign,
        *,
        wanted: int,
        screen_at_most: int,
        stream: int = 0,
        parameter_seed: int | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Screen batches until so many are enrolled. Each `stream` has subjects of its own."""
        years = design.visit_months / 12
        values = len(years) * len(model.markers)
        wanted = min(wanted, _POOL_VALUES // values)
        batch = min(_BATCH_VALUES // values, screen_at_most, 20_000)
        seeds = np.random.default_rng([design.seed, stream])
        tables: tuple[list[pd.DataFrame], ...] = ([], [])
        passes, enrolled, screened = [], 0, 0
        while enrolled < wanted and screened < screen_at_most:
            progress(max(enrolled / wanted, screened / screen_at_most), "Screening")
            seed = int(seeds.integers(2**32))
            follow = partial(model.simulate, batch, years, seed=seed, parameter_seed=parameter_seed)
            on_drug = partial(follow, slowing=design.slowing, shift=design.shift)
            untreated, treated = map_in_threads(call, [follow, on_drug])
            placebo = _observed(untreated)
            passes.append(_screening(model, placebo, len(years)).passes(design))
            eligible = passes[-1].all(axis=0)
            for kept, arm in zip(tables, (untreated, treated), strict=True):
                visits = arm.visits[eligible.repeat(len(years))]
                # Each batch numbers its subjects anew.
                kept.append(visits.assign(subject=f"{screened:08}-" + visits["subject"]))
            enrolled, screened = enrolled + int(eligible.sum()), screened + batch
            if not enrolled and screened >= _HOPELESS:
                break
        arms = [replace(placebo, visits=pd.concat(kept, ignore_index=True)) for kept in tables]
        passed = tuple(np.hstack(passes).sum(axis=1).tolist())
        exits = [arm.visits[_EXIT][:: len(years)] for arm in arms if model.capabilities.events]
        observed = _observed(arms[0]), _observed(arms[1])
        return cls(model, observed, tuple(exits), years, screened, passed)

    @property
    def visits(self) -> int:
        return len(self.years)

    def __len__(self) -> int:
        return len(self.arms[0].visits) // self.visits

    @property
    def eligible_share(self) -> float:
        return len(self) / self.screened

    @cached_property
    def screening(self) -> Screening:
        return _screening(self.model, self.arms[0], self.visits)

    def outcomes(self, endpoint: Endpoint, scored: int) -> Floats:
        """(arms, subjects, visits), and NaN after an event. The score, being costly, is of the
        first `scored` subjects. Of a time to an event, they are as `logrank` takes them."""
        if endpoint.events:
            columns = [
                (e["true_exit_years"], e["true_exit"].isin(endpoint.events)) for e in self.exits
            ]
            return np.array(columns, dtype=float).swapaxes(1, 2)
        if endpoint.marker is None:
            if scored not in self._scores:
                self._scores[scored] = self._scored(scored)
            values = self._scores[scored]
        else:
            values = np.array([arm.visits[endpoint.name] for arm in self.arms], dtype=float)
            values = as_modelled(endpoint.marker, values).reshape(2, -1, self.visits)
        return np.where(self.ended[:, : values.shape[1]], np.nan, values) if self.exits else values

    @cached_property
    def ended(self) -> np.ndarray:
        """(arms, subjects, visits): whether an event has come by then."""
        times = [e["true_exit_years"].where(e["true_exit"].notna()) for e in self.exits]
        return (np.array(times)[..., None] <= self.years) & (self.years > 0)

    def _scored(self, subjects: int) -> Floats:
        """One arm at a time, by a model that is not told the arm, from no later visit."""
        arms = [replace(arm, visits=arm.visits.head(subjects * self.visits)) for arm in self.arms]
        scores = _running_scores(self.model, arms, self.visits)["score"]
        return scores.to_numpy().reshape(2, -1, self.visits)


def _running_scores(model: ProgressionModel, cohorts: list[Cohort], visits: int) -> pd.DataFrame:
    """Of one cohort after the other, in which each subject has so many `visits`."""
    rows = max(_BATCH_VALUES // (visits * (visits + 2) * len(model.markers)), 1) * visits
    batches = [
        replace(cohort, visits=cohort.visits.iloc[start : start + rows].reset_index(drop=True))
        for cohort in cohorts
        for start in range(0, max(len(cohort.visits), 1), rows)
    ]
    return pd.concat(map_in_threads(model.running_scores, batches), ignore_index=True)


def _observed(cohort: Cohort) -> Cohort:
    """Without the simulation's truth."""
    columns = ["subject", "age", *cohort.marker_names, *(each.name for each in cohort.covariates)]
    return replace(cohort, visits=cohort.visits[columns])


def _screening(model: ProgressionModel, cohort: Cohort, visits: int) -> Screening:
    firsts = cohort.visits.iloc[::visits].reset_index(drop=True)
    return Screening(model, replace(cohort, visits=firsts))


def _within(values: pd.Series, window: Window) -> np.ndarray:
    low, high = window
    return values.between(-np.inf if low is None else low, np.inf if high is None else high).values
