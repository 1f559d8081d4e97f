"""From scores to the probability of each clinical diagnosis, now and later.

Each boundary between neighbouring diagnoses has a logistic regression for being past it: one on
the score at a visit, and, for each diagnosis at that visit, one on the score at a later visit,
its change and the years between. A diagnosis that a cohort never reverses is then not reversed.

A cohort's scores are estimates, and their error would flatten these regressions. A new patient's
draws carry an error of their own, so the cohort's is integrated out here, or it would count twice.
A subject's nth visit weighs 1/n, since patients are mostly staged early, and a diagnosis that has
stood for years is not that of a newcomer with the same score.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import ArrayLike
from pydantic import PositiveFloat, model_validator

from dps_core.records import Floats, Ints, Record

LONGEST_GAP = 6.0
"""Visits further apart than this many years say little about the horizons that are shown."""

LEAST_CHANCE = 1e-6
"""A diagnosis that no score supports is still believed, and then favours none."""

MIN_SUBJECTS = 20
MIN_CHANGES = 5

_MAX_PAIRS = 6000
_MAX_VISITS = 20_000
_NODES = 9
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
    longest_gap: PositiveFloat  # years, beyond which only the score moves the probabilities
    shortest_gap: PositiveFloat = 1.0  # the cohort's visits do not say what happens sooner

    @model_validator(mode="after")
    def _check_shapes(self) -> Self:
        rows = [len(row) for row in self.later]
        if rows and rows != [len(self.now)] * (len(self.now) + 1):
            raise ValueError("the diagnoses and their boundaries differ in number")
        if len(self.scale) < 2 or (np.diff(self.scale, axis=0) <= 0).any():
            raise ValueError("the scale must rise")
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
        nodes, shares = hermegauss(1 if errors is None else _NODES)
        spread = np.outer(np.zeros(len(scores)) if errors is None else errors, nodes)
        scores, shares = np.interp(scores[:, None] + spread, *scale.T), shares / shares.sum()
        weights = 1 / (1 + np.arange(len(subjects)) - np.searchsorted(subjects, subjects))
        weights /= weights.mean()
        rows = np.flatnonzero(subjects % (1 + len(subjects) // _MAX_VISITS) == 0)
        visits = Cases(_now_design(scores[rows]), shares, weights[rows])
        now = np.array([visits.regress(stages[rows] > k, np.zeros(2)) for k in range(count - 1)])
        first, second = _pairs(subjects, ages)
        years = ages[second] - ages[first]
        later = []
        if len(np.unique(subjects[first[stages[first] != stages[second]]])) >= MIN_CHANGES:
            for stage in range(count):
                rows = stages[first] == stage
                start, end = scores[first[rows]], scores[second[rows]]
                agreeing = shares * (_shares(_now_design(start), now)[..., stage] + LEAST_CHANCE)
                pairs = Cases(
                    _later_design(start, end, years[rows, None]),
                    agreeing / agreeing.sum(axis=1, keepdims=True),
                    weights[first[rows]],
                )
                later.append(_fit_moves(pairs, stages[second[rows]], stage, now))
        link = {"scale": scale.tolist(), "now": now.tolist(), "later": later}
        if not later:
            return cls(**link, longest_gap=LONGEST_GAP)
        shortest, longest = np.quantile(years, [0.1, 0.95])
        return cls(**link, shortest_gap=round(shortest, 2), longest_gap=np.ceil(longest))

    def at_visit(self, scores: Floats) -> Floats:
        """Each diagnosis's probability at true `scores`, on a new last axis."""
        return _shares(_now_design(self._standard(scores)), self.now)

    def after(self, stage: int, scores: Floats, later_scores: Floats, years: Floats) -> Floats:
        """The same, `years` after a visit that had the diagnosis `stage` and `scores`."""
        gap = np.clip(years, self.shortest_gap, self.longest_gap)
        design = _later_design(self._standard(scores), self._standard(later_scores), gap)
        return _shares(design, self.later[stage])

    def _standard(self, scores: Floats) -> Floats:
        return np.interp(scores, *np.transpose(self.scale))


def logistic(log_odds: Floats) -> Floats:
    return 1 / (1 + np.exp(np.minimum(-log_odds, 700)))  # SciPy's expit has no SIMD


class Cases(NamedTuple):
    """The rows of a logistic regression, each of which may be one of several."""

    design: Floats  # (cases, alternatives, terms)
    shares: Floats  # the chance of each alternative
    weights: Floats

    @classmethod
    def exact(cls, design: Floats) -> Self:
        return cls(design[:, None], np.ones(1), np.ones(len(design)))

    def regress(self, outcome: np.ndarray, prior_mean: Floats) -> Floats:
        """By Fisher scoring, under a weak normal prior that keeps a rare outcome's terms finite."""
        precision = np.eye(len(prior_mean)) / _PRIOR_SD**2
        terms, flat = np.zeros_like(prior_mean), self.design.reshape(-1, len(prior_mean))
        for _ in range(50):
            each = logistic(flat @ terms).reshape(self.design.shape[:2])
            parts = each * self.shares
            chance = parts.sum(axis=1)
            slopes = np.einsum("ca,cat->ct", parts * (1 - each), self.design)
            weighted = slopes.T * self.weights / np.maximum(chance * (1 - chance), 1e-12)
            gradient = weighted @ (outcome - chance) - precision @ (terms - prior_mean)
            step = np.linalg.solve(weighted @ slopes + precision, gradient)
            longest = np.abs(step).max()
            terms = terms + step / max(1.0, longest / 3)
            if longest < 0.02:
                break
        return terms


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
    return _design(1.0, scores)


def _later_design(scores: Floats, later: Floats, years: Floats) -> Floats:
    return _design(1.0, later, later - scores, np.log(years))


def _design(*terms: Floats | float) -> Floats:
    """On the last axis, but first in memory: NumPy is slow along so short an axis."""
    return np.moveaxis(np.stack(np.broadcast_arrays(*terms)), 0, -1)


def _shares(design: Floats, boundaries: ArrayLike) -> Floats:
    """Of each diagnosis, on the last axis. `boundaries` has the terms of each one's log odds."""
    log_odds = np.tensordot(np.asarray(boundaries), np.moveaxis(design, -1, 0), 1)
    shares = np.empty((len(log_odds) + 1, *log_odds.shape[1:]))
    shares[0], shares[1:] = 1.0, logistic(log_odds)
    for k in range(len(log_odds)):
        shares[k + 1] = np.minimum(shares[k], shares[k + 1])
        shares[k] -= shares[k + 1]
    return np.moveaxis(shares, 0, -1)


def _fit_moves(pairs: Cases, reached: Ints, stage: int, now: Floats) -> list:
    """With few visits to go by, a diagnosis is kept until the score rises."""
    priors = [
        [-_STAYING, slope, 0, 0] if boundary >= stage else [_STAYING, 0, 0, 0]
        for boundary, slope in enumerate(np.minimum(now[:, 1], _PRIOR_SD))
    ]
    return [
        pairs.regress(reached > boundary, np.array(prior, dtype=float)).tolist()
        for boundary, prior in enumerate(priors)
    ]


def _pairs(subjects: Ints, ages: Floats) -> tuple[Ints, Ints]:
    """An even sample of the pairs of one subject's visits, as positions of earlier and later."""
    clock = ages + subjects * (np.ptp(ages) + 2 * LONGEST_GAP)
    start = np.searchsorted(clock, clock + 1e-2)
    counts = np.searchsorted(clock, clock + LONGEST_GAP) - start
    ends = np.cumsum(counts)
    wanted = min(ends[-1], np.clip(len(ages), _MAX_PAIRS, _MAX_VISITS))
    picks = np.linspace(0, ends[-1], wanted, endpoint=False).astype(int)
    first = np.searchsorted(ends, picks, side="right")
    return first, start[first] + picks - (ends - counts)[first]
