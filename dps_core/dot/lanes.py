"""The likelihood of one patient's scores, for many candidate patients at once.

A candidate is a lane of one flat buffer whose rows have a fixed length, which lets the compiler
use SIMD. A score stands for the interval of logits that round to it, so the ends of the scale
have a likelihood like any other value. A candidate is a typical patient plus three standard
normal deviations z: of the onset, the acceleration and the placebo term.
"""

import math

import numpy as np
from scipy.special import erfcx

from dps_core.dot import trajectory
from dps_core.dot.parameters import (
    ACCELERATION,
    ACCELERATION_SD,
    BASELINE_LOGIT,
    FAST_RATE,
    ONSET,
    ONSET_SD,
    PLACEBO,
    PLACEBO_RATE,
    PLACEBO_SD,
    RESIDUAL_SD,
    SLOW_RATE,
)
from dps_core.dot.polynomial import polynomial_of
from dps_core.dot.trajectory import ALPHA, BLC, DOT, KPL, PERSON, PL, RATE, SIGMA
from dps_core.model.compiling import inline, kernel
from dps_core.model.fastmath import exp, log
from dps_core.records import Floats

LANES = 256
# After the PERSON rows: z, a log weight, the log-likelihood, its slope in the log of each of the
# PERSON rows (in BLC itself), and the Gauss-Newton curvature in the first three, as a triangle.
Z = PERSON
WEIGHT = Z + 3
LOG_LIKELIHOOD = WEIGHT + 1
SLOPE = LOG_LIKELIHOOD + 1
CURVATURE = SLOPE + PERSON
ROWS = CURVATURE + 6

_DENSITY = 1 / math.sqrt(2 * math.pi)
_tail = polynomial_of(lambda t: erfcx((4 / t - 4) / math.sqrt(2)) / (2 * t), 15)


@inline
def _scaled_tail(x: float) -> float:
    """The normal tail beyond x ≥ 0, times exp(x² / 2)."""
    t = 4.0 / (4.0 + x)
    return t * _tail(t)


@inline
def interval(low: float, high: float) -> tuple[float, float, float]:
    """log(Φ(high) − Φ(low)), its slope in the mean, and its slope in the log of the SD."""
    near, far = max(low, -high), max(high, -low)
    outside = near > 0.0
    scale = 0.5 * near * near if outside else 0.0  # taken out, so that no tail underflows
    at_near, at_far = exp(scale - 0.5 * near * near), exp(scale - 0.5 * far * far)
    tail = at_near * _scaled_tail(abs(near))
    mass = (tail if outside else 1.0 - tail) - at_far * _scaled_tail(far)
    mass = max(mass, 1e-300)
    at_near, at_far = at_near * _DENSITY / mass, at_far * _DENSITY / mass
    by_mean = at_near - at_far if low + high > 0.0 else at_far - at_near
    return log(mass) - scale, by_mean, near * at_near - far * at_far


@inline
def place(work: Floats, lane: int, typical: Floats, slow: bool) -> None:
    """Make a candidate from a row of typical values, as links, and the lane's z."""
    z0, z1, z2 = work[Z * LANES + lane], work[(Z + 1) * LANES + lane], work[(Z + 2) * LANES + lane]
    alpha = exp(typical[ACCELERATION] + typical[ACCELERATION_SD] * z1)
    work[DOT * LANES + lane] = exp(typical[ONSET] + typical[ONSET_SD] * z0)
    work[ALPHA * LANES + lane] = 0.0 if slow else alpha
    work[PL * LANES + lane] = min(exp(typical[PLACEBO] + typical[PLACEBO_SD] * z2), 10.0)
    work[RATE * LANES + lane] = exp(typical[SLOW_RATE] if slow else typical[FAST_RATE])
    work[KPL * LANES + lane] = exp(typical[PLACEBO_RATE])
    work[BLC * LANES + lane] = typical[BASELINE_LOGIT]
    work[SIGMA * LANES + lane] = exp(typical[RESIDUAL_SD])


@kernel
def evaluate(work: Floats, count: int, scores: Floats) -> None:
    """Fill the results of `count` placed lanes. `scores` has rows of (years, low, high)."""
    for row in range(LOG_LIKELIHOOD, ROWS):
        for k in range(count):
            work[row * LANES + k] = 0.0
    for visit in range(len(scores)):
        years, low, high = scores[visit, 0], scores[visit, 1], scores[visit, 2]
        clock = trajectory.ENTRY_CLOCK + years
        for k in range(count):
            time, switch = trajectory.time_in_disease(clock, work[DOT * LANES + k])
            amount, speed = trajectory.burden(time, work[RATE * LANES + k], work[ALPHA * LANES + k])
            settling = work[KPL * LANES + k] * years
            to_come = work[PL * LANES + k] * exp(-settling)
            relief = work[PL * LANES + k] - to_come
            logit, by_disease, by_relief = trajectory.logit_of_share(
                amount - work[BLC * LANES + k], relief
            )
            precision = 1.0 / work[SIGMA * LANES + k]
            value, by_mean, by_sd = interval((low - logit) * precision, (high - logit) * precision)
            pull, weight = by_mean * precision, (by_mean * by_mean - by_sd) * precision * precision
            onset = by_disease * speed * (time - clock * switch)
            alpha = by_disease * (speed * time - amount)
            placebo = by_relief * relief
            work[LOG_LIKELIHOOD * LANES + k] += value
            work[(SLOPE + DOT) * LANES + k] += pull * onset
            work[(SLOPE + ALPHA) * LANES + k] += pull * alpha
            work[(SLOPE + PL) * LANES + k] += pull * placebo
            work[(SLOPE + RATE) * LANES + k] += pull * by_disease * amount
            work[(SLOPE + KPL) * LANES + k] += pull * by_relief * to_come * settling
            work[(SLOPE + BLC) * LANES + k] -= pull * by_disease
            work[(SLOPE + SIGMA) * LANES + k] += by_sd
            work[CURVATURE * LANES + k] += weight * onset * onset
            work[(CURVATURE + 1) * LANES + k] += weight * alpha * onset
            work[(CURVATURE + 2) * LANES + k] += weight * alpha * alpha
            work[(CURVATURE + 3) * LANES + k] += weight * placebo * onset
            work[(CURVATURE + 4) * LANES + k] += weight * placebo * alpha
            work[(CURVATURE + 5) * LANES + k] += weight * placebo * placebo


@kernel
def evaluate_around(work: Floats, count: int, scores: Floats, typical: Floats, slow: bool) -> None:
    """Place and evaluate lanes whose z is set, and add the log of its density, less a constant."""
    for k in range(count):
        place(work, k, typical, slow)
    evaluate(work, count, scores)
    for k in range(count):
        work[LOG_LIKELIHOOD * LANES + k] += log_prior(work, k)


@inline
def log_prior(work: Floats, lane: int) -> float:
    z0, z1, z2 = work[Z * LANES + lane], work[(Z + 1) * LANES + lane], work[(Z + 2) * LANES + lane]
    return -0.5 * (z0 * z0 + z1 * z1 + z2 * z2)


@inline
def new_work() -> Floats:
    return np.zeros(ROWS * LANES)
