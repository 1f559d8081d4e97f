"""The density of one subject's values at many latent points at once.

A subject has three standard normal latents x. With t the time since entry:

    start = mean_start + x0
    rate  = RATE + (exp(SKEW η) - 1) / SKEW,   η = mean_η + COUPLING start + RATE_SD x1
    s(t)  = start + rate t
    h(y)  = h(A / (1 + exp(-B (s - C))) + D) + LOADING x2 + residual

One marker's residuals are multivariate Student t with DOF degrees of freedom and the scale matrix
OFFSET + DRIFT exp(-|t - t'|) + NOISE [t = t']. Its Cholesky factor turns them into innovations.
A censored value counts as the probability that its innovation is past the limit, by a logistic
approximation, and passes on the innovation's mean given that.

The last axis of every scratch array runs over LANES latent points, so the inner loops are SIMD.
"""

from typing import NamedTuple, Self

import numpy as np

from dps_core.dps.design import Series
from dps_core.dps.warp import Warp, warped
from dps_core.model.compiling import in_place, inline
from dps_core.model.fastmath import exp, log
from dps_core.records import Floats

LANES = 32
LATENTS = 3

A, B, C, D, NOISE, OFFSET, DRIFT, DOF, BEND = range(9)
LOADING = BEND + 3
MARKER_COLUMNS = LOADING + 1
RATE, COUPLING, RATE_SD, SKEW = range(4)

LOGISTIC_SLOPE = 1.6
"""Makes the logistic distribution as wide as a Student t with about ten degrees of freedom."""


class Parameters(NamedTuple):
    markers: Floats  # (markers, MARKER_COLUMNS)
    knots: Floats  # (markers, 2)
    population: Floats  # RATE, COUPLING, RATE_SD, SKEW


class Scratch(NamedTuple):
    latents: Floats  # (LATENTS, LANES): the input
    start: Floats
    rate: Floats
    density: Floats  # the log density of values and latents, less terms that no latent changes
    factor: Floats  # (markers, longest series, the same)
    share: Floats  # (a subject's values, LANES): how far along its sigmoid
    innovation: Floats
    limit: Floats  # for a censored value, the innovation that would just reach it, times its side
    distance: Floats  # (markers, LANES): the sum of squared innovations

    @classmethod
    def sized(cls, series: Series, markers: int) -> Self:
        longest = np.diff(series.begins).max(initial=1)
        most = np.diff(series.begins[series.of_subject]).max(initial=1)
        shapes = [(LATENTS, LANES), *[(LANES,)] * 3, (markers, longest, longest)]
        return cls(*map(np.zeros, [*shapes, *[(most, LANES)] * 3, (markers, LANES)]))


@inline
def warp_of(parameters: Parameters, k: int) -> Warp:
    row, low, high = parameters.markers[k], parameters.knots[k, 0], parameters.knots[k, 1]
    return Warp(low, (high - low) / 3, row[BEND], row[BEND + 1], row[BEND + 2])


@inline
def persistence(time: float, other: float) -> float:
    """The correlation of a marker's drift at two times."""
    return exp(-abs(time - other))


@inline
def share_at(slope: float, inflection: float, score: float) -> float:
    return 1 / (1 + exp(slope * (inflection - score)))


@inline
def rate_of(eta: float, rate: float, skew: float) -> float:
    return rate + (exp(skew * eta) - 1) / skew


@in_place
def cholesky(matrix: Floats, size: int) -> bool:
    """Factor the lower triangle in place. False if the matrix is not positive definite."""
    for j in range(size):
        for i in range(j + 1):
            rest = matrix[j, i]
            for q in range(i):
                rest -= matrix[j, q] * matrix[i, q]
            if i == j and not rest > 0:
                return False
            matrix[j, i] = np.sqrt(rest) if i == j else rest / matrix[i, i]
    return True


@in_place
def factorise(series: Series, subject: int, markers: Floats, factors: Floats) -> None:
    """Factor the scale matrix of each of a subject's series. It is the same at every latent."""
    for s in range(series.of_subject[subject], series.of_subject[subject + 1]):
        row, factor = markers[series.marker[s]], factors[series.marker[s]]
        time = series.time[series.begins[s] : series.begins[s + 1]]
        for j in range(len(time)):
            for i in range(j):
                factor[j, i] = row[OFFSET] + row[DRIFT] * persistence(time[j], time[i])
            factor[j, j] = row[OFFSET] + row[DRIFT] + row[NOISE]
        cholesky(factor, len(time))


@in_place
def set_lines(
    population: Floats, means: Floats, latents: Floats, start: Floats, rate: Floats
) -> None:
    """The start and rate at each latent point, for a subject's `means` of start and η."""
    base, coupling, sd, skew = (
        population[RATE],
        population[COUPLING],
        population[RATE_SD],
        population[SKEW],
    )
    mean_start, mean_eta = means[0], means[1]
    for m in range(len(start)):
        start[m] = mean_start + latents[0, m]
        rate[m] = rate_of(mean_eta + coupling * start[m] + sd * latents[1, m], base, skew)


def lines_at(population: Floats, means: Floats, latents: Floats) -> Floats:
    """(2, subjects): the start and rate of subjects who have one latent point each."""
    shifted = latents.copy()
    shifted[0] += means[:, 0]
    shifted[1] += means[:, 1] / population[RATE_SD]
    lines = np.empty((2, len(means)))
    set_lines(population, np.zeros(2), shifted, lines[0], lines[1])
    return lines


@in_place
def evaluate(
    series: Series, subject: int, means: Floats, parameters: Parameters, work: Scratch
) -> None:
    """Fill `work` at its latents. `factorise` must have run for this subject."""
    x, density, start, rate = work.latents, work.density, work.start, work.rate
    lanes = len(density)
    set_lines(parameters.population, means, x, start, rate)
    for m in range(lanes):
        density[m] = -0.5 * (x[0, m] ** 2 + x[1, m] ** 2 + x[2, m] ** 2)
    first = series.begins[series.of_subject[subject]]
    for s in range(series.of_subject[subject], series.of_subject[subject + 1]):
        k, begin = series.marker[s], series.begins[s]
        row, warp, factor = parameters.markers[k], warp_of(parameters, k), work.factor[k]
        a, b, c, d, loading, dof = row[A], row[B], row[C], row[D], row[LOADING], row[DOF]
        distance, observed = work.distance[k], 0
        for m in range(lanes):
            distance[m] = 0.0
        for j in range(series.begins[s + 1] - begin):
            place = begin - first + j
            time, side = series.time[begin + j], series.side[begin + j]
            value = warped(warp, series.value[begin + j])
            share, innovation = work.share[place], work.innovation[place]
            for m in range(lanes):
                share[m] = share_at(b, c, start[m] + rate[m] * time)
                innovation[m] = value - warped(warp, d + a * share[m]) - loading * x[2, m]
            for i in range(j):
                earlier, weight = work.innovation[place - j + i], factor[j, i]
                for m in range(lanes):
                    innovation[m] -= weight * earlier[m]
            precision = 1 / factor[j, j]
            if side == 0:
                observed += 1
                for m in range(lanes):
                    innovation[m] *= precision
                    distance[m] += innovation[m] ** 2
            else:
                _censor(side, precision, innovation, work.limit[place], density)
        for m in range(lanes):
            density[m] -= 0.5 * (dof + observed) * log(1 + distance[m] / dof)


@inline
def _censor(
    side: float, precision: float, innovation: Floats, limit: Floats, density: Floats
) -> None:
    for m in range(len(density)):
        z = side * innovation[m] * precision
        # Further out the tail is exponential, and the mean excess below would cancel to noise.
        near = min(LOGISTIC_SLOPE * z, 15.0)
        odds = exp(near)
        softplus = log(1 + odds)
        limit[m] = z
        density[m] -= softplus + LOGISTIC_SLOPE * z - near
        innovation[m] = side * (z + (1 + odds) * (softplus - near) / LOGISTIC_SLOPE)
