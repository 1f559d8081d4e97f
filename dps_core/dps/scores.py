"""Each subject's marginal log-likelihood and its gradient.

By Fisher's identity the gradient is the posterior mean of the gradient at fixed latents, which
is taken here by running `likelihood.evaluate` backwards, weighted by each node's share.

That agrees with the quadrature's value, as a line search needs. But where a posterior is narrow
and curved it magnifies the quadrature's error, and the population's parameters would seem far
better known than they are. Their gradient at a fixed start and rate, through the prior alone, has
no such fault, so it serves for covariates and for standard errors.
"""

from typing import NamedTuple, Self

import numpy as np

from dps_core.dps.design import Series
from dps_core.dps.likelihood import (
    BEND,
    COUPLING,
    DOF,
    DRIFT,
    LANES,
    LOGISTIC_SLOPE,
    MARKER_COLUMNS,
    NOISE,
    OFFSET,
    RATE,
    RATE_SD,
    SKEW,
    A,
    B,
    C,
    D,
    Parameters,
    Scratch,
    factorise,
    persistence,
    warp_of,
)
from dps_core.dps.quadrature import Placement, integrate, moving_scratch, settle
from dps_core.dps.warp import ramp, ramp_area, warp_slope
from dps_core.model.compiling import in_place
from dps_core.model.fastmath import exp, log
from dps_core.records import Floats, Ints


class Scores(NamedTuple):
    """The first axis of each runs over the chosen subjects."""

    value: Floats
    markers: Floats  # (subjects, markers, MARKER_COLUMNS)
    population: Floats  # (subjects, 4)
    prior: Floats  # the same, through the prior
    means: Floats  # (subjects, 2), through the prior
    lines: Floats  # (subjects, 2): the posterior mean of start and rate

    @classmethod
    def zeros(cls, subjects: int, markers: int) -> Self:
        shapes = [(), (markers, MARKER_COLUMNS), (4,), (4,), (2,), (2,)]
        return cls(*(np.zeros((subjects, *shape)) for shape in shapes))


class Adjoints(NamedTuple):
    """Derivatives of one subject's log-likelihood by what `Scratch` holds."""

    posterior: Floats  # (LANES): by the density, which is each node's share
    rate: Floats
    distance: Floats  # times -2
    residual: Floats  # (longest series, LANES)
    factor: Floats  # (longest series, the same)
    moving: Floats

    @classmethod
    def sized(cls, work: Scratch) -> Self:
        longest = work.factor.shape[1]
        arrays = [*np.zeros((3, LANES)), np.zeros((longest, LANES)), np.zeros((longest, longest))]
        return cls._make([*arrays, moving_scratch()])


@in_place
def score_subjects(
    series: Series,
    subjects: Ints,
    means: Floats,
    parameters: Parameters,
    constants: Floats,
    placement: Placement,
    tolerance: float,
    work: Scratch,
    back: Adjoints,
    out: Scores,
) -> None:
    """`constants[k, n]` is the t density's log constant for n values, and its slope by DOF."""
    for i, subject in enumerate(subjects):
        mean, root = placement.mean[subject], placement.root[subject]
        factorise(series, subject, parameters.markers, work.factor)
        settle(
            series, subject, means[subject], parameters, work, mean, root, tolerance, back.moving
        )
        out.value[i] = integrate(work.density, root, back.posterior)
        for m in range(len(back.rate)):
            back.rate[m] = 0.0
        first = series.begins[series.of_subject[subject]]
        for s in range(series.of_subject[subject], series.of_subject[subject + 1]):
            k = series.marker[s]
            out.value[i] += _series(
                series, s, first, parameters, constants[k], work, back, out.markers[i, k]
            )
        _lines(parameters.population, means[subject], work, back, i, out)


@in_place
def _series(
    series: Series,
    s: int,
    first: int,
    parameters: Parameters,
    constants: Floats,
    work: Scratch,
    back: Adjoints,
    gradient: Floats,
) -> float:
    """Fill one marker's `gradient`, and return the terms that `evaluate` leaves out."""
    k, begin, end = series.marker[s], series.begins[s], series.begins[s + 1]
    dof, distance, factor = parameters.markers[k, DOF], work.distance[k], work.factor[k]
    observed = 0
    for j in range(begin, end):
        observed += series.side[j] == 0
    constant, by_dof = constants[observed, 0], constants[observed, 1]
    for m in range(len(distance)):
        back.distance[m] = back.posterior[m] * (dof + observed) / (dof + distance[m])
        relative = distance[m] / dof
        by_dof += 0.5 * (back.distance[m] * relative - back.posterior[m] * log(1 + relative))
    gradient[DOF] = by_dof
    _innovations(series.side[begin:end], begin - first, factor, work, back)
    _scale_matrix(series.time[begin:end], factor, back.factor, gradient)
    warp = warp_of(parameters, k)
    for j in range(end - begin):
        value = series.value[begin + j]
        by_value = _curve(
            parameters,
            k,
            series.time[begin + j],
            begin - first + j,
            back.residual[j],
            work,
            back,
            gradient,
        )
        slope, seen = warp_slope(warp, value), series.side[begin + j] == 0
        constant += seen * log(slope / factor[j, j])
        for bend in range(3):
            gradient[BEND + bend] += by_value * ramp_area(warp, bend, value)
            gradient[BEND + bend] += seen * ramp(warp, bend, value) / slope
    return constant


@in_place
def _innovations(sides: Floats, place: int, factor: Floats, work: Scratch, back: Adjoints) -> None:
    lanes = len(back.posterior)
    for j in range(len(sides) - 1, -1, -1):
        residual, innovation = back.residual[j], work.innovation[place + j]
        side, precision = sides[j], 1 / factor[j, j]
        for m in range(lanes):
            residual[m] = -back.distance[m] * innovation[m] * (side == 0)
        for i in range(j + 1, len(sides)):
            later, weight = back.residual[i], factor[i, j]
            for m in range(lanes):
                residual[m] -= weight * later[m]
        by_scale = precision * (side == 0)
        if side == 0:
            for m in range(lanes):
                residual[m] *= precision
                by_scale += residual[m] * innovation[m]
        else:
            limit = work.limit[place + j]
            for m in range(lanes):
                hazard = LOGISTIC_SLOPE / (1 + exp(-LOGISTIC_SLOPE * limit[m]))
                excess = side * innovation[m] - limit[m]
                residual[m] = precision * hazard * (residual[m] * excess - side * back.posterior[m])
                by_scale += residual[m] * side * limit[m]
        back.factor[j, j] = -by_scale
        for i in range(j):
            earlier, total = work.innovation[place + i], 0.0
            for m in range(lanes):
                total -= residual[m] * earlier[m]
            back.factor[j, i] = total


@in_place
def _scale_matrix(time: Floats, factor: Floats, by_factor: Floats, gradient: Floats) -> None:
    """`cholesky` and `factorise`, backwards."""
    for j in range(len(time) - 1, -1, -1):
        for i in range(j, -1, -1):
            by_entry = by_factor[j, i] / factor[i, i]
            if i == j:
                by_entry *= 0.5
                gradient[NOISE] += by_entry
            else:
                by_factor[i, i] -= by_entry * factor[j, i]
            for q in range(i):
                by_factor[j, q] -= by_entry * factor[i, q]
                by_factor[i, q] -= by_entry * factor[j, q]
            gradient[OFFSET] += by_entry
            gradient[DRIFT] += by_entry * persistence(time[j], time[i])


@in_place
def _curve(
    parameters: Parameters,
    k: int,
    time: float,
    place: int,
    residual: Floats,
    work: Scratch,
    back: Adjoints,
    gradient: Floats,
) -> float:
    """Add one value's part through the sigmoid, and return the derivative by its h(y)."""
    row, warp, shares = parameters.markers[k], warp_of(parameters, k), work.share[place]
    a, b, c, d = row[A], row[B], row[C], row[D]
    by_a = by_b = by_c = by_d = by_0 = by_1 = by_2 = by_loading = by_value = 0.0
    for m in range(len(residual)):
        share, weight = shares[m], residual[m]
        curve = d + a * share
        by_curve = -weight * warp_slope(warp, curve)
        by_logit = by_curve * a * share * (1 - share)
        by_a += by_curve * share
        by_b += by_logit * (work.start[m] + work.rate[m] * time - c)
        by_c -= by_logit * b
        by_d += by_curve
        by_0 -= weight * ramp_area(warp, 0, curve)
        by_1 -= weight * ramp_area(warp, 1, curve)
        by_2 -= weight * ramp_area(warp, 2, curve)
        by_loading -= weight * work.latents[2, m]
        by_value += weight
        back.rate[m] += by_logit * b * time
    for column, part in enumerate((by_a, by_b, by_c, by_d)):
        gradient[A + column] += part
    for column, part in enumerate((by_0, by_1, by_2, by_loading)):
        gradient[BEND + column] += part
    return by_value


@in_place
def _lines(
    population: Floats, means: Floats, work: Scratch, back: Adjoints, i: int, out: Scores
) -> None:
    """`set_lines`, backwards."""
    base, coupling, sd, skew = (
        population[RATE],
        population[COUPLING],
        population[RATE_SD],
        population[SKEW],
    )
    for m in range(len(work.start)):
        start, above = work.start[m], work.rate[m] - base
        eta, growth = means[1] + coupling * start + sd * work.latents[1, m], 1 + skew * above
        by_eta = back.rate[m] * growth
        out.population[i, RATE] += back.rate[m]
        out.population[i, COUPLING] += by_eta * start
        out.population[i, RATE_SD] += by_eta * work.latents[1, m]
        out.population[i, SKEW] += back.rate[m] * (growth * eta - above) / skew
        # The log prior of a start and a rate is -(x0² + x1²) / 2 - log RATE_SD - SKEW η.
        share, x1 = back.posterior[m], work.latents[1, m]
        pull, shrink = share * x1 / sd, exp(-skew * eta)
        out.prior[i, RATE] += (pull + share * skew) * shrink
        out.prior[i, COUPLING] += pull * start
        out.prior[i, RATE_SD] += pull * x1 - share / sd
        out.prior[i, SKEW] -= (pull / skew + share) * ((1 - shrink) / skew - eta) + share * eta
        out.means[i, 0] += share * work.latents[0, m]
        out.means[i, 1] += pull
        out.lines[i, 0] += share * start
        out.lines[i, 1] += share * work.rate[m]
