"""Adaptive quadrature over a subject's two latents.

The coordinates are η and the score at a pivot: the time at which the subject's values fix their
score best. A posterior that is a curved ridge in start and rate is nearly normal in these. Points
for a standard normal are moved to the posterior's mean and covariance, which are found from the
points themselves. A fit uses a Gauss-Hermite rule, and staging a lattice.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import population
from dps_core.dps.likelihood.arrays import LANES, Gradient, Parameters, Scratch
from dps_core.dps.likelihood.design import Cases, Subjects
from dps_core.dps.likelihood.subject import add_gradient, log_density
from dps_core.model.compiling import inline, kernel
from dps_core.model.fastmath import exp, log
from dps_core.records import Floats

# A case's placement: η = ETA + ETA_SD x, and its score at PIVOT = SCORE + TILT x + SCORE_SD y.
# From USED on, the same as `differentiate` last had them, before it moved on.
PIVOT, ETA, ETA_SD, SCORE, TILT, SCORE_SD, USED = range(7)

# The rows of a rule, and of a sample that is taken with it.
X, Y, LOG_WEIGHT = range(3)
START, RATE, WEIGHT = range(3)

# What `differentiate` takes the gradient of.
LOG_LIKELIHOOD, MEAN_START, MEAN_RATE = range(3)

_FOLLOWS = -1.0
_MAX_MOVES = 30
_LATTICE_STEPS = {256: 99, 1024: 275}  # generators whose lattices have no wide gaps
_LATTICE_SCALE = 0.8


def _gauss_hermite(along_eta: int, along_score: int) -> Floats:
    (x, across), (y, along) = hermegauss(along_eta), hermegauss(along_score)
    x, y = (each.ravel() for each in np.meshgrid(x, y, indexing="ij"))
    rule = np.array([x, y, np.log(np.outer(across, along).ravel()) + (x**2 + y**2) / 2])
    unused = np.tile([[0.0], [0.0], [-1e3]], LANES - len(x))
    return np.hstack([rule, unused])


def _along_the_score() -> Floats:
    """The trapezoid rule, with steps that lengthen in the tails.

    One visit on a plateau leaves a wide posterior that ends in a cliff. Gauss-Hermite points lie
    too far apart for that, and a fit would follow their error.
    """
    even, step = np.linspace(-1.4, 1.4, LANES, retstep=True)
    weights = np.sqrt(2 * np.pi) * 2.5 * np.cosh(even) * step
    return np.array([np.zeros(LANES), 2.5 * np.sinh(even), np.log(weights)])


GAUSS_HERMITE = _gauss_hermite(4, 8)
WITHOUT_RATE = _along_the_score()  # with one visit each, η is independent and normal


@cache
def lattice(count: int) -> Floats:
    """A rank-1 lattice under the logistic distribution, whose tails cover a skewed posterior."""
    index = np.arange(count)
    uniform = (np.array([index * _LATTICE_STEPS[count] % count, index]) + 0.5) / count
    points = _LATTICE_SCALE * np.log(uniform / (1 - uniform))
    density = (uniform * (1 - uniform) / _LATTICE_SCALE).prod(axis=0)
    return np.vstack([points, -np.log(count * density)])


def unplaced(cases: int) -> Floats:
    return np.zeros((cases, 2 * USED))


def chained(cases: Cases) -> Floats:
    """As `unplaced`, but `integrate` starts a subject's case from where their last one settled."""
    placement = unplaced(len(cases.subject))
    placement[1:, ETA_SD] = _FOLLOWS * (np.diff(cases.subject) == 0)
    return placement


class Integrals(NamedTuple):
    log_likelihood: Floats  # (cases)
    moments: Floats  # (cases, 5): the means of start and rate, then their three covariances

    @classmethod
    def zeros(cls, cases: int) -> "Integrals":
        return cls(np.zeros(cases), np.zeros((cases, 5)))


@inline
def set_lanes(parameters: Parameters, place: Floats, x: Floats, y: Floats, lanes: Floats) -> None:
    base, skew = parameters.population[at.RATE], parameters.population[at.SKEW]
    pivot, centre, sd = place[PIVOT], place[ETA], place[ETA_SD]
    score, tilt, score_sd = place[SCORE], place[TILT], place[SCORE_SD]
    for m in range(LANES):
        eta = centre + sd * x[m]
        rate = population.rate_at(base, skew, eta)
        lanes[at.ETA + m], lanes[at.PACE + m] = eta, rate
        lanes[at.START + m] = score + tilt * x[m] + score_sd * y[m] - rate * pivot


@kernel
def weigh(
    data: Subjects,
    cases: Cases,
    case: int,
    parameters: Parameters,
    place: Floats,
    rule: Floats,
    work: Scratch,
    sample: Floats,
) -> float:
    """Fill `sample` at the rule's points, and give the log of the marginal likelihood."""
    lanes, weights, top, total = work.lanes, sample[WEIGHT], -np.inf, 0.0
    for first in range(0, rule.shape[1], LANES):
        set_lanes(parameters, place, rule[X, first:], rule[Y, first:], lanes)
        log_density(data, cases, case, parameters, work)
        for m in range(LANES):
            sample[START, first + m] = lanes[at.START + m]
            sample[RATE, first + m] = lanes[at.PACE + m]
            weights[first + m] = lanes[at.DENSITY + m] + rule[LOG_WEIGHT, first + m]
            top = max(top, weights[first + m])
    for n in range(rule.shape[1]):
        weights[n] = exp(weights[n] - top)
        total += weights[n]
    for n in range(rule.shape[1]):
        weights[n] /= total
    return top + math.log(total * place[ETA_SD] * place[SCORE_SD])


@inline
def _moments(weights: Floats, first: Floats, second: Floats, count: int) -> tuple:
    """Two means, then the first's variance, the covariance and the second's variance."""
    a = b = aa = ab = bb = 0.0
    for n in range(count):
        a += weights[n] * first[n]
        b += weights[n] * second[n]
    for n in range(count):
        aa += weights[n] * (first[n] - a) ** 2
        ab += weights[n] * (first[n] - a) * (second[n] - b)
        bb += weights[n] * (second[n] - b) ** 2
    return a, b, aa, ab, bb


@inline
def _match(rule: Floats, sample: Floats) -> tuple[float, float, float, float, float, float]:
    """The move, in the rule's own coordinates, to the sample's moments; and last, its size."""
    x, y, xx, xy, yy = _moments(sample[WEIGHT], rule[X], rule[Y], rule.shape[1])
    # A posterior that is far off, or falls between the points, shows too little spread.
    least = min(0.1 + 0.1 * (x * x + y * y), 1.0)
    xx = max(xx, least) if rule[X, 0] else 1.0  # a rule along the score leaves η where it is
    tilt = xy / xx
    yy = max(yy - tilt * xy, least)
    size = x * x + y * y + tilt * tilt + 0.5 * (log(xx) ** 2 + log(yy) ** 2)
    return x, y, math.sqrt(xx), tilt, math.sqrt(yy), size


@inline
def _move(parameters: Parameters, move: tuple, latest: float, place: Floats) -> None:
    x, y, x_sd, tilt, y_sd, _ = move
    place[ETA] += place[ETA_SD] * x
    place[SCORE] += place[TILT] * x + place[SCORE_SD] * y
    place[TILT] = (place[TILT] + place[SCORE_SD] * tilt) * x_sd
    place[ETA_SD] *= x_sd
    place[SCORE_SD] *= y_sd
    # The pivot goes to where the score is uncorrelated with the rate, within the visits.
    base, skew = parameters.population[at.RATE], parameters.population[at.SKEW]
    slow = population.rate_at(base, skew, place[ETA] - place[ETA_SD])
    fast = population.rate_at(base, skew, place[ETA] + place[ETA_SD])
    spread = 0.5 * (fast - slow) + 1e-12
    pivot = min(max(place[PIVOT] - place[TILT] / spread, 0.0), max(latest, 0.0))
    place[SCORE] += 0.5 * (fast + slow) * (pivot - place[PIVOT])
    place[TILT] += spread * (pivot - place[PIVOT])
    place[PIVOT] = pivot


@inline
def _place_at_prior(parameters: Parameters, covariates: Floats, place: Floats) -> None:
    start, eta = population.means(parameters.population, covariates)
    coupling, sd = parameters.population[at.COUPLING], parameters.population[at.RATE_SD]
    total = math.sqrt(coupling**2 + sd**2)
    place[PIVOT], place[ETA], place[ETA_SD] = 0.0, eta + coupling * start, total
    place[SCORE], place[TILT], place[SCORE_SD] = start, coupling / total, sd / total


@kernel
def settle(
    data: Subjects,
    cases: Cases,
    case: int,
    parameters: Parameters,
    place: Floats,
    rule: Floats,
    tolerance: float,
    work: Scratch,
    sample: Floats,
) -> float:
    """`weigh`, after moving `place` until a further move would be smaller than `tolerance`."""
    if place[ETA_SD] == 0:
        _place_at_prior(parameters, data.covariates[cases.subject[case]], place)
    for moves in range(_MAX_MOVES + 1):
        value = weigh(data, cases, case, parameters, place, rule, work, sample)
        move = _match(rule, sample)
        # A posterior with two modes never settles, so the tolerance widens.
        if moves == _MAX_MOVES or not move[5] > tolerance * (1 + 0.05 * moves**2):
            break
        _move(parameters, move, cases.until[case], place)
    return value


@inline
def _summarise(value: float, sample: Floats, count: int, case: int, out: Integrals) -> None:
    out.log_likelihood[case] = value
    for column, moment in enumerate(_moments(sample[WEIGHT], sample[START], sample[RATE], count)):
        out.moments[case, column] = moment


@kernel
def integrate(
    data: Subjects,
    cases: Cases,
    parameters: Parameters,
    placement: Floats,
    rule: Floats,
    tolerance: float,
    work: Scratch,
    samples: Floats,
    out: Integrals,
) -> None:
    """`samples` is (cases, 3, points) to keep every case's, or (1, 3, points)."""
    for case in range(len(placement)):
        sample, place = samples[case % len(samples)], placement[case]
        if place[ETA_SD] == _FOLLOWS:
            for column in range(USED):
                place[column] = placement[case - 1, column]
        value = settle(data, cases, case, parameters, place, rule, tolerance, work, sample)
        _summarise(value, sample, rule.shape[1], case, out)


@kernel
def differentiate(
    data: Subjects,
    cases: Cases,
    parameters: Parameters,
    placement: Floats,
    rule: Floats,
    tolerance: float,
    target: int,
    work: Scratch,
    sample: Floats,
    out: Integrals,
    gradient: Gradient,
) -> None:
    """Add each case's gradient of `target`. It is exact for the rule, with its points held fixed.

    The rule has LANES points. With a finite `tolerance`, they then move on for the next call.
    """
    lanes = work.lanes
    for case in range(len(placement)):
        place = placement[case]
        value = settle(data, cases, case, parameters, place, rule, tolerance, work, sample)
        _summarise(value, sample, LANES, case, out)
        for m in range(LANES):
            weight = sample[WEIGHT, m]
            lanes[at.BY_START + m] = weight * (target == MEAN_START)
            lanes[at.BY_PACE + m] = weight * (target == MEAN_RATE)
            if target != LOG_LIKELIHOOD:  # the slope of a mean is a covariance with the gradient
                weight *= sample[target - MEAN_START, m] - out.moments[case, target - MEAN_START]
            lanes[at.WEIGHT + m] = weight
        add_gradient(data, cases, case, parameters, place[PIVOT], work, gradient)
        for column in range(USED):
            place[USED + column] = place[column]
        if tolerance < np.inf and abs(value) < np.inf:
            _move(parameters, _match(rule, sample), cases.until[case], place)
