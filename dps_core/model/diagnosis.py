"""From scores to the probability of each clinical diagnosis, now and later.

Each boundary between neighbouring diagnoses has a logistic regression for being past it: one on
the score at a visit, and, for each diagnosis at that visit, one on the score at a later visit,
its change and the years between. A diagnosis that a cohort never reverses is then not reversed.

A cohort's scores are estimates, and their error flattens these regressions. A new patient's
draws carry an error of their own, so the cohort's is taken out here, or it would count twice.
"""

from typing import Self

import numpy as np
from pydantic import model_validator

from dps_core.records import Floats, Ints, Record

LONGEST_GAP = 6.0
"""Visits further apart than this many years say little about the horizons that are shown."""

MIN_SUBJECTS = 20
MIN_CHANGES = 5

_MAX_PAIRS = 6000
_LOGISTIC_VARIANCE = np.pi**2 / 3
_SHARPEST = 0.1  # the least share of that variance that is left to the diagnosis itself
_FAR = 20.0  # standard scores
_NORMAL_BAND_MEANS = (-1.755, -0.861, 0.0, 0.861, 1.755)
_PRIOR_SD = 4.0
_STAYING = 3.0  # prior log odds against a change of diagnosis

_Now = tuple[float, float]
_Later = tuple[float, float, float, float]


class DiagnosisLink(Record):
    """Log odds of being past each boundary, in scores that `scale` has made standard."""

    scale: tuple[tuple[float, float], ...]  # scores and their standard values, joined by lines
    now: tuple[_Now, ...]  # by boundary: constant, score
    # By diagnosis now, then boundary: constant, later score, change of score, log years.
    # Empty if the cohort's diagnoses hardly ever change.
    later: tuple[tuple[_Later, ...], ...]
    longest_gap: float  # years, beyond which only the score moves the probabilities

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        rows = [len(row) for row in self.later]
        if rows and rows != [len(self.now)] * (len(self.now) + 1):
            raise ValueError("the diagnoses and their boundaries differ in number")
        if len(self.scale) < 2 or (np.diff(self.scale, axis=0) <= 0).any() or self.longest_gap <= 0:
            raise ValueError("the scale must rise, and longest_gap must be positive")
        return self

    @classmethod
    def fit(
        cls,
        subjects: Ints,
        ages: Floats,
        stages: Ints,
        count: int,
        scores: Floats,
        errors: Floats | None,
    ) -> Self | None:
        """From sorted visits that have a score and one of `count` stages; None if too few do.

        With no `errors` the scores are a marker's results. Those may be skewed, so they are
        made normal.
        """
        if len(np.unique(subjects)) < MIN_SUBJECTS or np.ptp(stages) == 0 or np.ptp(scores) == 0:
            return None
        scale = _normal_scale(scores) if errors is None else _straight_scale(scores)
        errors = np.zeros(len(scores)) if errors is None else errors / scores.std()
        scores = np.interp(scores, *scale.T)
        design, blur = _now_design(scores), _now_design(errors) * [0, 1]
        now = np.array([_regress(design, blur, stages > k, np.zeros(2)) for k in range(count - 1)])
        first, second = _pairs(subjects, ages)
        years = ages[second] - ages[first]
        later = []
        if len(np.unique(subjects[first[stages[first] != stages[second]]])) >= MIN_CHANGES:
            design = _later_design(scores[first], scores[second], years)
            blur = _later_design(errors[first], errors[second], years) * [0, 1, 1, 0]
            for stage in range(count):
                rows = stages[first] == stage
                later.append(_fit_moves(design[rows], blur[rows], stages[second[rows]], stage, now))
        longest = np.ceil(np.quantile(years, 0.95)) if later else LONGEST_GAP
        return cls(scale=scale.tolist(), now=now.tolist(), later=later, longest_gap=longest)

    def at_visit(self, scores: Floats) -> Floats:
        """Each diagnosis's probability at true `scores`, on a new last axis."""
        return _shares(_now_design(self._standard(scores)) @ np.transpose(self.now))

    def after(self, stage: int, scores: Floats, later_scores: Floats, years: Floats) -> Floats:
        """The same, `years` after a visit that had the diagnosis `stage` and `scores`."""
        gap = np.clip(years, 1e-3, self.longest_gap)
        design = _later_design(self._standard(scores), self._standard(later_scores), gap)
        return _shares(design @ np.transpose(self.later[stage]))

    def _standard(self, scores: Floats) -> Floats:
        return np.interp(scores, *np.transpose(self.scale))


def logistic(log_odds: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * log_odds)


def fit_logistic(design: Floats, outcome: np.ndarray, prior_mean: Floats) -> Floats:
    """The posterior mode under a weak normal prior, which keeps a rare outcome's finite."""
    precision = np.eye(len(prior_mean)) / _PRIOR_SD**2
    weights = np.zeros_like(prior_mean)
    for _ in range(50):
        chance = logistic(design @ weights)
        gradient = (outcome - chance) @ design - precision @ (weights - prior_mean)
        step = np.linalg.solve((design.T * (chance * (1 - chance))) @ design + precision, gradient)
        longest = np.abs(step).max()
        weights = weights + step / max(1.0, longest / 3)
        if longest < 0.02:
            break
    return weights


def _straight_scale(scores: Floats) -> Floats:
    ends = np.array([-_FAR, _FAR])
    return np.column_stack([scores.mean() + scores.std() * ends, ends])


def _normal_scale(results: Floats) -> Floats:
    """Through the means of five bands of results, and on along the outer lines."""
    edges = (len(results) * np.array([0.1, 0.3, 0.7, 0.9])).astype(int)
    means = np.array([band.mean() for band in np.split(np.sort(results), edges)])
    rising = np.diff(means, prepend=-np.inf) > 1e-6 * results.std()
    knots = np.column_stack([means, _NORMAL_BAND_MEANS])[rising]
    before, after = knots[0] - knots[1], knots[-1] - knots[-2]
    return np.vstack([knots[0] + _FAR * before, knots, knots[-1] + _FAR * after])


def _now_design(scores: Floats) -> Floats:
    return np.stack([np.ones_like(scores), scores], axis=-1)


def _later_design(scores: Floats, later: Floats, years: Floats) -> Floats:
    return np.stack(np.broadcast_arrays(1.0, later, later - scores, np.log(years)), axis=-1)


def _shares(log_odds: Floats) -> Floats:
    past = np.minimum.accumulate(logistic(log_odds), axis=-1)
    return -np.diff(past, axis=-1, prepend=1.0, append=0.0)


def _fit_moves(design: Floats, blur: Floats, reached: Ints, stage: int, now: Floats) -> list:
    """With few visits to go by, a diagnosis is kept until the score rises."""
    priors = [
        [-_STAYING, slope, 0, 0] if boundary >= stage else [_STAYING, 0, 0, 0]
        for boundary, slope in enumerate(np.minimum(now[:, 1], _PRIOR_SD))
    ]
    return [
        _regress(design, blur, reached > boundary, np.array(prior, dtype=float)).tolist()
        for boundary, prior in enumerate(priors)
    ]


def _regress(design: Floats, blur: Floats, outcome: np.ndarray, prior_mean: Floats) -> Floats:
    """Weights for true scores, from a `design` of estimates whose standard errors are `blur`."""
    weights = fit_logistic(design, outcome, prior_mean)
    chance = logistic(design @ weights)
    doubt = chance * (1 - chance)
    from_error = doubt @ (blur @ weights) ** 2 / max(doubt.sum(), 1e-9)
    return weights / np.sqrt(max(1 - from_error / _LOGISTIC_VARIANCE, _SHARPEST))


def _pairs(subjects: Ints, ages: Floats) -> tuple[Ints, Ints]:
    """An even sample of the pairs of one subject's visits, as positions of earlier and later."""
    clock = ages + subjects * (np.ptp(ages) + 2 * LONGEST_GAP)
    start = np.searchsorted(clock, clock + 1e-2)
    counts = np.searchsorted(clock, clock + LONGEST_GAP) - start
    ends = np.cumsum(counts)
    wanted = min(ends[-1], max(_MAX_PAIRS, len(ages)))
    picks = np.linspace(0, ends[-1], wanted, endpoint=False).astype(int)
    first = np.searchsorted(ends, picks, side="right")
    return first, start[first] + picks - (ends - counts)[first]
