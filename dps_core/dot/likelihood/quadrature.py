"""Each patient's marginal likelihood by adaptive quadrature, with its gradient.

While onsets vary by months, one Gauss-Hermite grid around the posterior's peak is enough. When
they vary by years the posterior is a curved ridge, which no such grid follows. It is then cut
into slices of equal onset, each with a grid around its own peak.

By Fisher's identity the gradient is the posterior mean of the gradient at given deviations, so
the nodes that give the likelihood give the gradient too. In a long history that is a small mean of
large terms. So the slope of the log posterior in z, whose mean is 0, serves as a control variate.
"""

import math
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from dps_core.dot.likelihood import parameters as p
from dps_core.dot.likelihood.curve import ALPHA, BLC, DOT, KPL, PERSON, PL, RATE, SIGMA
from dps_core.dot.likelihood.mode import (
    FRAME,
    PEAK,
    Triple,
    find_mode,
    follow_mode,
    onset_width,
    set_lanes,
    shape_frame,
)
from dps_core.dot.likelihood.observation import (
    LANES,
    LOG_LIKELIHOOD,
    SLOPE,
    SLOPES,
    VECTOR,
    WEIGHT,
    Z,
    evaluate,
    new_work,
)
from dps_core.dot.likelihood.precision import ONE, ZERO, exp, single
from dps_core.model.compiling import inline, kernel
from dps_core.model.threads import map_in_threads
from dps_core.records import Floats, Ints

NEGLIGIBLE = 16.0
"""A class whose approximate log-likelihood is this far below the other's is not integrated."""

_DEPTH, _SLICE_DEPTH = 11.0, 10.0
"""A node or a slice whose log weight is this far below the largest is left out."""
_NARROWEST, _WIDEST, _MOST_SLICES = 1e-3, 1.0, 200
_SCORES_A_PART = 3000  # enough to be worth a thread
_RIDGE = single(1.0001), single(0.1)  # a factor and a term

# What is averaged over a class's posterior: each slope, the first three times z, z, and z².
_TIMES_Z = PERSON
_MEAN = _TIMES_Z + 3
_MOMENTS = _MEAN + 6


class Rule(NamedTuple):
    orders: tuple[int, int, int]  # along the onset, the acceleration and the placebo term
    spacing: float = 0.0  # of slices, in SDs of the onset's posterior; 0 for none


PEAK_ONLY, COARSE, WHOLE = Rule((1, 1, 1)), Rule((3, 3, 4)), Rule((3, 7, 7))
SLICED = Rule((1, 7, 11), 1.5)


class Integrals(NamedTuple):
    """Arrays with a row a patient."""

    log_likelihood: Floats
    gradient: Floats  # in the patient's row of `typical`
    p_slow: Floats
    z_moments: Floats  # (patients, class, 6): means of z and z², in the fast and the slow class


def integrate(scores: Floats, bounds: Ints, typical: Floats, rule: Rule) -> Integrals:
    """Patient i has `scores[bounds[i]:bounds[i + 1]]`."""
    onset, alpha, placebo = rule.orders
    grids = _grid(onset, alpha, placebo), _grid(onset, 1, placebo)
    size = math.ceil(len(typical) / (1 + len(scores) // _SCORES_A_PART)) or 1

    def part(start: int) -> tuple[Floats, ...]:
        own = bounds[start : start + size + 1], typical[start : start + size]
        return _marginal(scores, *own, *grids, rule.spacing)

    parts = map_in_threads(part, range(0, len(typical) or 1, size))
    return Integrals(*map(np.concatenate, zip(*parts, strict=True)))


@cache
def _grid(*orders: int) -> Floats:
    """Rows of three coordinates and a log weight, for an integrand that has its own density."""
    axes = []
    for order in orders:
        nodes, weights = np.polynomial.hermite_e.hermegauss(order)
        axes.append(list(zip(nodes, np.log(weights / weights.sum()), strict=True)))
    cube = np.array(list(product(*axes)))
    nodes, log_weights = cube[..., 0], cube[..., 1].sum(axis=1)
    # Most of a cube's nodes are in its corners, where they weigh nothing. The rest fit the lanes.
    heaviest_left_out = np.append(np.sort(log_weights)[::-1], np.full(LANES, -np.inf))[LANES]
    kept = log_weights > max(log_weights.max() - _DEPTH, heaviest_left_out + 1e-9)
    log_weights = log_weights - np.log(np.exp(log_weights[kept]).sum())
    grid = np.vstack([nodes.T, log_weights + 0.5 * (nodes**2).sum(axis=1)])[:, kept]
    spare = np.tile([[0.0], [0.0], [0.0], [-p.IMPOSSIBLE]], -kept.sum() % VECTOR)
    return np.ascontiguousarray(np.hstack([grid, spare]), single)


@kernel
def _marginal(
    scores: Floats,
    bounds: Ints,
    typical: Floats,
    fast_grid: Floats,
    slow_grid: Floats,
    spacing: float,
) -> tuple[Floats, Floats, Floats, Floats]:
    count = len(typical)
    values, gradients = np.empty(count), np.zeros(typical.shape)
    p_slow, z_moments = np.empty(count), np.zeros((count, 2, 6))
    work, frames, moments = new_work(), np.empty((2, *FRAME)), np.empty((2, _MOMENTS))
    priors, rough, exact = np.empty(2), np.empty(2), np.empty(2)
    for i in range(count):
        own, row = scores[bounds[i] : bounds[i + 1]], typical[i]
        priors[0], priors[1] = log_class_priors(row[p.SLOW_SHARE])
        for c in range(2):
            rough[c] = -np.inf
            if priors[c] > -p.IMPOSSIBLE / 2:
                rough[c] = priors[c] + find_mode(work, own, row, c == 1, frames[c])
        moments[:] = 0.0
        exact[:] = -np.inf
        for c in (0, 1) if rough[0] > rough[1] else (1, 0):
            if rough[c] > rough[1 - c] - NEGLIGIBLE:
                nodes = slow_grid if c == 1 else fast_grid
                shape_frame(work, own, row, c == 1, frames[c], rough[c] - priors[c])
                frame, sums = frames[c], moments[c]
                if spacing:
                    other = exact[1 - c] - priors[c]
                    value = _sum_slices(work, own, row, c == 1, frame, nodes, spacing, other, sums)
                else:
                    value = _sum_nodes(work, own, row, c == 1, frame, nodes, sums)
                exact[c] = priors[c] + value
        values[i] = np.logaddexp(exact[0], exact[1])
        p_slow[i] = math.exp(exact[1] - values[i])
        gradients[i, p.SLOW_SHARE] = p_slow[i] - math.exp(priors[1])
        _add_gradient(gradients[i], moments[0], 1.0 - p_slow[i], p.FAST_RATE)
        _add_gradient(gradients[i], moments[1], p_slow[i], p.SLOW_RATE)
        for c in range(2):
            for m in range(6):
                z_moments[i, c, m] = moments[c, _MEAN + m]
    return values, gradients, p_slow, z_moments


@inline
def log_class_priors(slow_logit: float) -> tuple[float, float]:
    total = max(slow_logit, 0.0) + math.log1p(math.exp(-abs(slow_logit)))
    return -total, slow_logit - total


@kernel
def _sum_slices(
    work: Floats,
    scores: Floats,
    typical: Floats,
    slow: bool,
    frame: Floats,
    nodes: Floats,
    spacing: float,
    other: float,
    moments: Floats,
) -> float:
    """As `_sum_nodes`, by the trapezoid rule over onsets, outwards from the peak of `frame`.

    It stops at a slice that is negligible beside the sum so far, or the `other` class's.
    """
    step = spacing * min(max(onset_width(frame), _NARROWEST), _WIDEST)
    given, own, part, drift = typical.copy(), np.empty(FRAME), np.empty(_MOMENTS), np.empty(2)
    given[p.ONSET_SD] = 0.0
    total = -np.inf
    for side in (1, -1):
        for axis in range(1, 3):
            own[PEAK, axis] = frame[PEAK, axis]
            drift[axis - 1] = 0.0
        for k in range(side < 0, _MOST_SLICES):
            z = frame[PEAK, 0] + side * k * step
            given[p.ONSET] = typical[p.ONSET] + typical[p.ONSET_SD] * z
            peak = follow_mode(work, scores, given, slow, own, drift)
            weight = math.log(step / math.sqrt(2 * math.pi)) - 0.5 * z * z
            if weight + peak + math.log(own[1, 1] * own[2, 2]) < max(total, other) - _SLICE_DEPTH:
                break
            shape_frame(work, scores, given, slow, own, peak)
            value = weight + _sum_nodes(work, scores, given, slow, own, nodes, part)
            part[_TIMES_Z], part[_MEAN], part[_MEAN + 3] = z * part[DOT], z, z * z
            total = np.logaddexp(total, value)
            share = math.exp(value - total)
            for m in range(_MOMENTS):
                moments[m] += share * (part[m] - moments[m])
    return total


@kernel
def _sum_nodes(
    work: Floats,
    scores: Floats,
    typical: Floats,
    slow: bool,
    frame: Floats,
    nodes: Floats,
    moments: Floats,
) -> float:
    """One class's log marginal likelihood; `moments` receives its posterior means."""
    count, peak = set_lanes(work, frame, nodes, 0), single(-np.inf)
    evaluate(work, count, scores, typical, slow, SLOPES)
    for k in range(count):
        work[LOG_LIKELIHOOD * LANES + k] += work[WEIGHT * LANES + k]
    for k in range(count):
        peak = max(peak, work[LOG_LIKELIHOOD * LANES + k])
    total = ZERO
    for k in range(count):
        work[WEIGHT * LANES + k] = exp(work[LOG_LIKELIHOOD * LANES + k] - peak)
        total += work[WEIGHT * LANES + k]
    _control(work, count, typical, total)
    weights = work[WEIGHT * LANES :]
    for row in range(PERSON):
        slopes, slope = work[(SLOPE + row) * LANES :], ZERO
        for k in range(count):
            slope += weights[k] * slopes[k]
        moments[row] = slope
    for axis in range(3):
        slopes, z = work[(SLOPE + axis) * LANES :], work[(Z + axis) * LANES :]
        times_z = mean = square = ZERO
        for k in range(count):
            times_z += weights[k] * z[k] * slopes[k]
            mean += weights[k] * z[k]
            square += weights[k] * z[k] * z[k]
        moments[_TIMES_Z + axis] = times_z
        moments[_MEAN + axis], moments[_MEAN + 3 + axis] = mean, square
    return float(peak) + math.log(np.float64(total))


@inline
def _control(work: Floats, count: int, typical: Floats, total: float) -> None:
    """Tilt the WEIGHT row to sum to 1, and to give the log posterior's slope a mean of 0."""
    at = p.ONSET_SD
    spreads = single(typical[at]), single(typical[at + 1]), single(typical[at + 2])
    m0 = m1 = m2 = c00 = c10 = c11 = c20 = c21 = c22 = ZERO
    for k in range(count):
        weight = work[WEIGHT * LANES + k] / total
        s0, s1, s2 = _slopes_in_z(work, k, spreads)
        m0, m1, m2 = m0 + weight * s0, m1 + weight * s1, m2 + weight * s2
        c00, c10, c11 = c00 + weight * s0 * s0, c10 + weight * s1 * s0, c11 + weight * s1 * s1
        c20, c21, c22 = c20 + weight * s2 * s0, c21 + weight * s2 * s1, c22 + weight * s2 * s2
    # Solve c t = m by elimination. The ridge is for an axis with one node, and for rounding.
    d0 = c00 * _RIDGE[0] + _RIDGE[1]
    l10, l20 = c10 / d0, c20 / d0
    d1 = c11 * _RIDGE[0] + _RIDGE[1] - l10 * c10
    l21 = (c21 - l20 * c10) / d1
    d2 = c22 * _RIDGE[0] + _RIDGE[1] - l20 * c20 - l21 * l21 * d1
    t2 = (m2 - l20 * m0 - l21 * (m1 - l10 * m0)) / d2
    t1 = (m1 - l10 * m0) / d1 - l21 * t2
    t0 = m0 / d0 - l10 * t1 - l20 * t2
    base = ONE + t0 * m0 + t1 * m1 + t2 * m2
    for k in range(count):
        s0, s1, s2 = _slopes_in_z(work, k, spreads)
        work[WEIGHT * LANES + k] *= (base - t0 * s0 - t1 * s1 - t2 * s2) / total


@inline
def _slopes_in_z(work: Floats, lane: int, spreads: Triple) -> Triple:
    return (
        spreads[0] * work[SLOPE * LANES + lane] - work[Z * LANES + lane],
        spreads[1] * work[(SLOPE + 1) * LANES + lane] - work[(Z + 1) * LANES + lane],
        spreads[2] * work[(SLOPE + 2) * LANES + lane] - work[(Z + 2) * LANES + lane],
    )


@inline
def _add_gradient(gradient: Floats, moments: Floats, weight: float, rate: int) -> None:
    gradient[p.ONSET] += weight * moments[DOT]
    gradient[p.ACCELERATION] += weight * moments[ALPHA]
    gradient[p.PLACEBO] += weight * moments[PL]
    gradient[rate] += weight * moments[RATE]
    gradient[p.PLACEBO_RATE] += weight * moments[KPL]
    gradient[p.BASELINE_LOGIT] += weight * moments[BLC]
    gradient[p.RESIDUAL_SD] += weight * moments[SIGMA]
    for axis in range(3):
        gradient[p.ONSET_SD + axis] += weight * moments[_TIMES_Z + axis]
