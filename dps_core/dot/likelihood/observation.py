"""The observation model: a bounded scale, and the likelihood of scores for many candidates at once.

A candidate is a lane of one flat buffer whose rows have a fixed length, which lets the compiler
use SIMD. A score stands for the interval of logits that round to it, so the ends of the scale
have a likelihood like any other value. A candidate is a typical patient plus three standard
normal deviations z: of the onset, the acceleration and the placebo term.
"""

import math
from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator
from scipy.special import erfcx

from dps_core.dot.likelihood.curve import (
    ALPHA,
    BLC,
    DOT,
    ENTRY_CLOCK,
    KPL,
    PERSON,
    PL,
    RATE,
    SIGMA,
    burden,
    logit_of_share,
    time_in_disease,
)
from dps_core.dot.likelihood.parameters import (
    ACCELERATION,
    ACCELERATION_SD,
    BASELINE_LOGIT,
    FAST_RATE,
    IMPOSSIBLE,
    ONSET,
    ONSET_SD,
    PLACEBO,
    PLACEBO_RATE,
    PLACEBO_SD,
    RESIDUAL_SD,
    SLOW_RATE,
)
from dps_core.dot.likelihood.precision import HALF, ONE, ZERO, exp, log, polynomial_of, single
from dps_core.model.compiling import inline
from dps_core.model.diagnosis import logistic
from dps_core.records import Floats, Record

OPEN_END = 1e3
"""The logit that stands for infinity, at the two ends of the scale."""

_STEPS = (10.0, 5.0, 2.0, 1.0, 0.5, 1 / 3, 0.25, 0.2, 0.1)
_FINEST_SHARE, _END_SHARE = 1e-3, 5e-3


class Scale(Record):
    """Scores run from `best` to `worst` in multiples of `step`."""

    name: str
    best: float
    worst: float
    step: PositiveFloat

    @model_validator(mode="after")
    def _check_span(self) -> Self:
        if self.span <= self.step:
            raise ValueError("the scale must be longer than its step")
        return self

    @classmethod
    def of(cls, name: str, best: float, worst: float, scores: Floats) -> Self:
        """The step is the coarsest that nine scores in ten keep to: others are prorated."""
        span, lost = abs(worst - best), np.abs(scores - best)
        kept = (
            step
            for step in _STEPS
            if step < span / 2 and np.mean(np.abs(lost / step - np.round(lost / step)) < 0.02) > 0.9
        )
        return cls(name=name, best=best, worst=worst, step=next(kept, span * _FINEST_SHARE))

    @property
    def span(self) -> float:
        return abs(self.worst - self.best)

    @property
    def sign(self) -> float:
        return 1.0 if self.worst > self.best else -1.0

    def lost(self, scores: Floats) -> Floats:
        """Points away from the best score."""
        return (scores - self.best) * self.sign

    def intervals(self, scores: Floats) -> tuple[Floats, Floats]:
        """The logits between which a measurement rounds to each score."""
        lost, end = self.lost(scores), self._end
        low, high = lost - self.step / 2, lost + self.step / 2
        at_best, at_worst = lost < end, lost > self.span - end
        low = np.select([at_best, at_worst], [0, np.minimum(low, self.span - end)], low)
        high = np.select([at_best, at_worst], [np.maximum(high, end), self.span], high)
        return self._logits(low), self._logits(high)

    def logits(self, scores: Floats) -> Floats:
        """One logit for each score, for starting values and plots; the ends are moved inwards."""
        return self._logits(np.clip(self.lost(scores), self._end / 2, self.span - self._end / 2))

    @property
    def last_logit(self) -> float:
        """Where the worst score would end, were its own logit the middle of its interval."""
        worst = np.array([self.worst])
        return float((2 * self.logits(worst) - self.intervals(worst)[0])[0])

    def exact(self, logits: Floats) -> Floats:
        return self.best + (self.worst - self.best) * logistic(logits)

    def rounded(self, scores: Floats) -> Floats:
        lost = np.clip(np.round(self.lost(scores) / self.step) * self.step, 0, self.span)
        return self.best + self.sign * lost

    @property
    def _end(self) -> float:
        """Scores this near an end count as one: on a fine scale, their logits are outliers."""
        return self.step * (int(_END_SHARE * self.span / self.step) + 0.5)

    def _logits(self, lost: Floats) -> Floats:
        share = np.clip(lost / self.span, 0, 1)
        with np.errstate(divide="ignore"):
            return np.clip(np.log(share / (1 - share)), -OPEN_END, OPEN_END)


LANES = 256
# After the PERSON rows: z, a log weight, the log-likelihood, its slope in the log of each of the
# PERSON rows (in BLC itself), and the Gauss-Newton curvature in the first three, as a triangle.
Z = PERSON
WEIGHT = Z + 3
LOG_LIKELIHOOD = WEIGHT + 1
SLOPE = LOG_LIKELIHOOD + 1
CURVATURE = SLOPE + PERSON
ROWS = CURVATURE + 6

VECTOR = 8
"""Lanes in a SIMD register. Loops over a multiple of it leave no scalar remainder."""

VALUES, SLOPES, CURVATURES = SLOPE, CURVATURE, ROWS
"""How much to evaluate: the row before which results stop."""

_DENSITY, _FOUR, _LEAST_MASS = single(1 / math.sqrt(2 * math.pi)), single(4), single(1e-30)
_MOST_PLACEBO = single(math.log(10))
_tail = polynomial_of(lambda t: erfcx((4 / t - 4) / math.sqrt(2)) / (2 * t), (7, 15))


@inline
def _scaled_tail(x: float) -> float:
    """The normal tail beyond x ≥ 0, times exp(x² / 2)."""
    t = _FOUR / (_FOUR + x)
    return t * _tail(t)


@inline
def interval(low: float, high: float) -> tuple[float, float, float]:
    """log(Φ(high) − Φ(low)), its slope in the mean, and its slope in the log of the SD."""
    near, far = max(low, -high), max(high, -low)
    gap, inside = max(near, ZERO), min(near, ZERO)  # the gap's density is taken out of both tails
    at_near, at_far = exp(-HALF * inside * inside), exp(HALF * (gap - far) * (gap + far))
    tail = at_near * _scaled_tail(abs(near))
    mass = max((tail if near > ZERO else ONE - tail) - at_far * _scaled_tail(far), _LEAST_MASS)
    share = _DENSITY / mass
    at_near, at_far = at_near * share, at_far * share
    by_mean = at_near - at_far if low + high > ZERO else at_far - at_near
    return log(mass) - HALF * gap * gap, by_mean, near * at_near - far * at_far


@inline
def links_of(typical: Floats, slow: bool) -> tuple[float, ...]:
    """From a row of typical values: the link of each PERSON row, then the three spreads."""
    return (
        single(typical[ONSET]),
        single(-IMPOSSIBLE if slow else typical[ACCELERATION]),
        single(typical[PLACEBO]),
        single(typical[SLOW_RATE] if slow else typical[FAST_RATE]),
        single(typical[PLACEBO_RATE]),
        single(typical[BASELINE_LOGIT]),
        single(typical[RESIDUAL_SD]),
        single(typical[ONSET_SD]),
        single(typical[ACCELERATION_SD]),
        single(typical[PLACEBO_SD]),
    )


@inline
def place(work: Floats, lane: int, links: tuple[float, ...]) -> None:
    """Make a candidate from `links_of` and the lane's z. Its log-likelihood starts as z's."""
    z0, z1, z2 = work[Z * LANES + lane], work[(Z + 1) * LANES + lane], work[(Z + 2) * LANES + lane]
    work[DOT * LANES + lane] = exp(links[DOT] + links[PERSON + DOT] * z0)
    work[ALPHA * LANES + lane] = exp(links[ALPHA] + links[PERSON + ALPHA] * z1)
    work[PL * LANES + lane] = exp(min(links[PL] + links[PERSON + PL] * z2, _MOST_PLACEBO))
    work[RATE * LANES + lane] = exp(links[RATE])
    work[KPL * LANES + lane] = exp(links[KPL])
    work[BLC * LANES + lane] = links[BLC]
    work[SIGMA * LANES + lane] = exp(links[SIGMA])
    work[LOG_LIKELIHOOD * LANES + lane] = -HALF * (z0 * z0 + z1 * z1 + z2 * z2)


@inline
def add_scores(work: Floats, count: int, scores: Floats, depth: int) -> None:
    """Add to the results of `count` placed lanes. `scores` has rows of (years, low, high).

    Where `depth` is a constant, the compiler drops the arithmetic that it does not need.
    """
    for visit in range(len(scores)):
        years, clock = single(scores[visit, 0]), single(ENTRY_CLOCK + scores[visit, 0])
        low, high = single(scores[visit, 1]), single(scores[visit, 2])
        for k in range(count):
            time, switch = time_in_disease(clock, work[DOT * LANES + k])
            amount, speed = burden(time, work[RATE * LANES + k], work[ALPHA * LANES + k])
            settling = work[KPL * LANES + k] * years
            to_come = work[PL * LANES + k] * exp(-settling)
            relief = work[PL * LANES + k] - to_come
            logit, by_disease, by_relief = logit_of_share(amount - work[BLC * LANES + k], relief)
            precision = ONE / work[SIGMA * LANES + k]
            value, by_mean, by_sd = interval((low - logit) * precision, (high - logit) * precision)
            pull, weight = by_mean * precision, (by_mean * by_mean - by_sd) * precision * precision
            onset = by_disease * speed * (time - clock * switch)
            alpha = by_disease * (speed * time - amount)
            placebo = by_relief * relief
            work[LOG_LIKELIHOOD * LANES + k] += value
            if depth >= SLOPES:
                work[(SLOPE + DOT) * LANES + k] += pull * onset
                work[(SLOPE + ALPHA) * LANES + k] += pull * alpha
                work[(SLOPE + PL) * LANES + k] += pull * placebo
            if depth == SLOPES:
                work[(SLOPE + RATE) * LANES + k] += pull * by_disease * amount
                work[(SLOPE + KPL) * LANES + k] += pull * by_relief * to_come * settling
                work[(SLOPE + BLC) * LANES + k] -= pull * by_disease
                work[(SLOPE + SIGMA) * LANES + k] += by_sd
            if depth == CURVATURES:
                work[CURVATURE * LANES + k] += weight * onset * onset
                work[(CURVATURE + 1) * LANES + k] += weight * alpha * onset
                work[(CURVATURE + 2) * LANES + k] += weight * alpha * alpha
                work[(CURVATURE + 3) * LANES + k] += weight * placebo * onset
                work[(CURVATURE + 4) * LANES + k] += weight * placebo * alpha
                work[(CURVATURE + 5) * LANES + k] += weight * placebo * placebo


@inline
def evaluate(
    work: Floats, count: int, scores: Floats, typical: Floats, slow: bool, depth: int
) -> None:
    """Place and evaluate lanes whose z is set: the log posterior, less a constant."""
    links = links_of(typical, slow)
    for k in range(count):
        place(work, k, links)
    for row in range(SLOPE, depth):
        for k in range(count):
            work[row * LANES + k] = ZERO
    add_scores(work, count, scores, depth)


@inline
def new_work() -> Floats:
    return np.zeros(ROWS * LANES, single)
