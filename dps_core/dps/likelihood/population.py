"""The latent term: how starts and rates are distributed among subjects with features z.

start = z·γ + a sinh-arcsinh variable, with median 0 and about SD 1
η     ~ Normal(z·δ + COUPLING · start, RATE_SD²)
rate  = RATE + (exp(SKEW η) - 1) / SKEW

A study's entry rules cut that distribution off, but a clinic meets patients at any stage. So in
staging a share of them come late: their start has a long tail above the cohort's, as far as its
fast subjects went in follow-up. Without it, a very ill patient's results would pass for noise.
"""

import math

import numpy as np

from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood.arrays import LANES
from dps_core.dps.likelihood.design import TIMED
from dps_core.model.compiling import inline, kernel
from dps_core.model.fastmath import exp, log
from dps_core.records import Floats

_LOG_TWO_PI = math.log(2 * math.pi)
_LATE_FROM, _LATE_EDGE = 1.5, 3.0  # the start at which that tail sets in, and how steeply
_LATEST = 2.5  # beyond this start, the cohort does not show that rates go on rising


def sinh_arcsinh(normal: Floats | float, tail: Floats, asymmetry: Floats) -> Floats:
    return np.sinh((np.arcsinh(normal) + asymmetry) / tail)


def draw(population: Floats, covariates: Floats, normals: Floats) -> tuple[Floats, Floats]:
    """Each subject's start and rate, from two standard normals."""
    on_start, on_eta = population[at.EFFECT :].reshape(2, -1) @ covariates[:, TIMED:].T
    shaped = sinh_arcsinh(normals[0], population[at.TAIL], population[at.ASYMMETRY])
    start = on_start + (shaped - population[at.LOCATION]) / population[at.SCALE]
    eta = on_eta + population[at.COUPLING] * start + population[at.RATE_SD] * normals[1]
    return start, rates_at(population, eta)


def rates_at(population: Floats, etas: Floats) -> Floats:
    rates = np.empty(len(etas))
    _fill_rates(population[at.RATE], population[at.SKEW], np.ascontiguousarray(etas), rates)
    return rates


@inline
def rate_at(base: float, skew: float, eta: float) -> float:
    return base + (exp(min(skew * eta, 30.0)) - 1) / skew


@kernel
def _fill_rates(base: float, skew: float, etas: Floats, out: Floats) -> None:
    for n in range(len(out)):
        out[n] = rate_at(base, skew, etas[n])


@inline
def means(population: Floats, covariates: Floats) -> tuple[float, float]:
    """z·γ and z·δ."""
    count, start, eta = len(covariates) - TIMED, 0.0, 0.0
    for f in range(count):
        start += population[at.EFFECT + f] * covariates[TIMED + f]
        eta += population[at.EFFECT + count + f] * covariates[TIMED + f]
    return start, eta


@inline
def _normalised(shaped: float, tail: float, asymmetry: float) -> tuple[float, float, float, float]:
    """sqrt(1 + v²) and arcsinh v; then the sinh, which is standard normal, and its cosh."""
    root = math.sqrt(1 + shaped * shaped)
    angle = math.copysign(log(abs(shaped) + root), shaped)
    growth = exp(min(max(tail * angle - asymmetry, -30.0), 30.0))
    return root, angle, 0.5 * (growth - 1 / growth), 0.5 * (growth + 1 / growth)


@kernel
def forward(population: Floats, covariates: Floats, late_share: float, lanes: Floats) -> None:
    """Set DENSITY to the log density of START and ETA, and USUAL to the share that is not late."""
    on_start, on_eta = means(population, covariates)
    coupling, sd, scale = population[at.COUPLING], population[at.RATE_SD], population[at.SCALE]
    location, tail = population[at.LOCATION], population[at.TAIL]
    asymmetry, constant = population[at.ASYMMETRY], log(tail * scale / sd) - _LOG_TWO_PI
    for m in range(LANES):
        start = lanes[at.START + m]
        root, _, normal, cosh = _normalised(location + scale * (start - on_start), tail, asymmetry)
        other = (lanes[at.ETA + m] - on_eta - coupling * start) / sd
        lanes[at.DENSITY + m] = constant + log(cosh / root) - 0.5 * (normal**2 + other**2)
        lanes[at.USUAL + m] = 1.0
    if not late_share:
        return
    fast = rate_at(population[at.RATE], population[at.SKEW], 2 * math.hypot(coupling, sd))
    reach, usual_share = 1 + max(fast, 0.0) / 2, log(1 - late_share)
    constant = log(late_share / reach / sd) - _LOG_TWO_PI / 2
    for m in range(LANES):
        start = lanes[at.START + m] - on_start
        other = (lanes[at.ETA + m] - on_eta - coupling * (on_start + min(start, _LATEST))) / sd
        beyond = start - _LATE_FROM
        late = constant - _softplus(-_LATE_EDGE * beyond) - beyond / reach - 0.5 * other**2
        usual = usual_share + lanes[at.DENSITY + m]
        lanes[at.DENSITY + m] = max(usual, late) + _softplus(-abs(usual - late))
        lanes[at.USUAL + m] = exp(max(usual - lanes[at.DENSITY + m], -300.0))


@inline
def _softplus(x: float) -> float:
    return max(x, 0.0) + log(1 + exp(-min(abs(x), 50.0)))


@kernel
def backward(
    population: Floats, covariates: Floats, pivot: float, lanes: Floats, gradient: Floats
) -> None:
    """With η and the score at the time `pivot` held fixed, as the quadrature's nodes are.

    The distribution of those who come late is taken to be known.
    """
    on_start, on_eta = means(population, covariates)
    coupling, sd, scale = population[at.COUPLING], population[at.RATE_SD], population[at.SCALE]
    location, tail = population[at.LOCATION], population[at.TAIL]
    base, skew, asymmetry = population[at.RATE], population[at.SKEW], population[at.ASYMMETRY]
    by_base = by_skew = by_coupling = by_sd = by_location = by_scale = by_tail = 0.0
    by_asymmetry = by_eta = 0.0
    for m in range(LANES):
        start, eta = lanes[at.START + m], lanes[at.ETA + m]
        weight = lanes[at.WEIGHT + m] * lanes[at.USUAL + m]
        shaped = location + scale * (start - on_start)
        root, angle, normal, cosh = _normalised(shaped, tail, asymmetry)
        other = (eta - on_eta - coupling * start) / sd
        by_angle = weight * normal * (1 / cosh - cosh)
        by_shaped = (by_angle * tail - weight * shaped / root) / root
        pull = weight * other / sd
        by_start = lanes[at.BY_START + m] + by_shaped * scale + pull * coupling
        by_rate, above = lanes[at.BY_PACE + m] - pivot * by_start, lanes[at.PACE + m] - base
        by_base += by_rate
        by_skew += by_rate * ((1 + skew * above) * eta - above) / skew
        by_coupling += pull * start
        by_sd += pull * other - weight / sd
        by_location += by_shaped
        by_scale += by_shaped * (start - on_start) + weight / scale
        by_tail += by_angle * angle + weight / tail
        by_asymmetry -= by_angle
        by_eta += pull
    parts = by_base, by_skew, by_coupling, by_sd, by_location, by_scale, by_tail, by_asymmetry
    for column, part in enumerate(parts):
        gradient[at.RATE + column] += part
    count = len(covariates) - TIMED
    for f in range(count):
        gradient[at.EFFECT + f] -= by_location * scale * covariates[TIMED + f]
        gradient[at.EFFECT + count + f] += by_eta * covariates[TIMED + f]
