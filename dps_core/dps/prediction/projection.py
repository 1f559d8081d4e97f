"""Markers at other times: the curve at the patient's score, plus what their residuals foretell.

Draws come in blocks of LANES, each under its own draw of the parameters. A draw keeps its random
numbers at every time, so each time's distribution does not depend on which others are asked for.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dps_core.dps.estimation.estimates import PARAMETER_DRAWS
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import curve, hazard
from dps_core.dps.likelihood.arrays import LANES, Parameters, Scratch
from dps_core.dps.likelihood.design import Subjects
from dps_core.dps.likelihood.subject import adjustments, filter_markers
from dps_core.dps.prediction.posterior import DRAWS
from dps_core.dps.prediction.typical import errors_at
from dps_core.model.compiling import inline, kernel
from dps_core.model.fastmath import exp
from dps_core.records import Floats, Ints

# Each makes an even lattice with the draws' own order, which is that of the score.
_FACTOR_STEP, _MARKER_STEPS = 155, (449, 283, 447, 393, 425, 317, 231)


class Asked(NamedTuple):
    first: Ints  # (subjects + 1): where each subject's times begin
    time: Floats


class Projection(NamedTuple):
    """On the standard scales. Each ends in (PARAMETER_DRAWS, LANES), which is all draws."""

    expected: Floats  # (times, markers): without the noise of a measurement
    measured: Floats  # the same with it. It is right at each time, but is the same noise at all
    noise: Floats  # (times, markers): the noise's SD, as a step from `expected`
    hazards: Floats  # (subjects, events, 2): intercept and trend of the log hazard


class _Numbers(NamedTuple):
    factor: Floats  # (blocks, LANES), standard normal
    normals: Floats  # (markers, blocks, LANES)
    errors: Floats  # the same quantiles of each marker's own errors


def in_blocks(draws: Floats) -> Floats:
    """Deal the last axis out, so that each block spans the whole posterior."""
    return draws.reshape(*draws.shape[:-1], LANES, PARAMETER_DRAWS).swapaxes(-1, -2).copy()


@cache
def _normals(step: int) -> Floats:
    return in_blocks(ndtri(((np.arange(DRAWS) * step + DRAWS // 3) % DRAWS + 0.5) / DRAWS))


def project(
    data: Subjects,
    estimated: Parameters,
    drawn: Parameters,
    latents: Floats,
    asked: Asked,
    *,
    only_measured: bool = False,
) -> Projection:
    """`latents` is (subjects, 2, blocks, LANES), and `drawn` has the blocks as its first axis.

    With `only_measured`, `expected` and `noise` have no markers.
    """
    markers, events, blocks = len(estimated.markers), len(estimated.hazards), latents.shape[2:]
    normals = np.array([_normals(_MARKER_STEPS[k % len(_MARKER_STEPS)]) for k in range(markers)])
    shapes = estimated.markers[:, at.SHAPE]
    errors = np.array([errors_at(*pair) for pair in zip(shapes, normals, strict=True)])
    measured = np.empty((len(asked.time), markers, *blocks))
    expected, noise = np.empty((2, len(asked.time), 0 if only_measured else markers, *blocks))
    out = Projection(expected, measured, noise, np.empty((len(latents), events, 2, *blocks)))
    numbers, work = (
        _Numbers(_normals(_FACTOR_STEP), normals, errors),
        Scratch.sized(data, estimated),
    )
    if len(asked.time) or events:
        _project(data, drawn, latents, asked, numbers, work, np.empty(at.MEAN + LANES), out)
    return out


@kernel
def _project(
    data: Subjects,
    drawn: Parameters,
    latents: Floats,
    asked: Asked,
    numbers: _Numbers,
    work: Scratch,
    tape: Floats,
    out: Projection,
) -> None:
    lanes = work.lanes
    for i in range(len(latents)):
        first, last = data.first_series[i], data.first_series[i + 1]
        for block in range(PARAMETER_DRAWS):
            parameters = Parameters(
                drawn.markers[block],
                drawn.population[block],
                drawn.hazards[block],
                drawn.knots,
                drawn.baseline_times,
            )
            for m in range(LANES):
                lanes[at.START + m] = latents[i, 0, block, m]
                lanes[at.PACE + m] = latents[i, 1, block, m]
                lanes[at.FACTOR + m] = 0.0
            sd = math.sqrt(filter_markers(data, i, np.inf, parameters, 1.0, work))
            hazard.set_lines(parameters, data.covariates[i], data.marker[first:last], work)
            for e in range(len(parameters.hazards)):
                for m in range(LANES):
                    out.hazards[i, e, 0, block, m] = work.hazards[e, at.INTERCEPT + m]
                    out.hazards[i, e, 1, block, m] = work.hazards[e, at.TREND + m]
            # Given the shared factor, each marker's residuals are independent of the others'.
            for m in range(LANES):
                lanes[at.FACTOR + m] += sd * numbers.factor[block, m]
            filter_markers(data, i, np.inf, parameters, 0.0, work)
            series = first
            for k in range(len(parameters.markers)):
                begin = end = data.first_value[series]
                if series < last and data.marker[series] == k:
                    series += 1
                    end = data.first_value[series]
                row = parameters.markers[k]
                warp = curve.warp_of(row, parameters.knots[k])
                normals, errors = numbers.normals[k, block], numbers.errors[k, block]
                for r in range(asked.first[i], asked.first[i + 1]):
                    curve.forward(row, warp, asked.time[r], lanes, tape)
                    left = _add_residual(data, i, begin, end, row, asked.time[r], work, tape)
                    own, noise = math.sqrt(left), math.sqrt(row[at.NOISE])
                    whole = math.sqrt(left + row[at.NOISE])
                    _unwarp(warp, tape, whole, errors, out.measured[r, k, block])
                    if not out.expected.shape[1]:
                        continue
                    _unwarp(warp, tape, own, normals, out.expected[r, k, block])
                    expected, step = out.expected[r, k, block], out.noise[r, k, block]
                    for m in range(LANES):
                        step[m] = noise / curve.warp_slope(warp, expected[m])


@inline
def _unwarp(warp: curve.Warp, tape: Floats, sd: float, numbers: Floats, out: Floats) -> None:
    for m in range(LANES):
        out[m] = curve.unwarped(warp, tape[at.MEAN + m] + sd * numbers[m])


@inline
def _add_residual(
    data: Subjects,
    subject: int,
    begin: int,
    end: int,
    row: Floats,
    time: float,
    work: Scratch,
    tape: Floats,
) -> float:
    """Add to MEAN the adjustments and the residual's mean at `time`. Give its variance.

    The filter is linear, so it turns the residual's covariances with the values into its
    covariances with their innovations.
    """
    constant, trend = adjustments(row, data.covariates[subject])
    first_test = time <= (data.time[begin] if end > begin else 0.0) + 1e-9
    fixed, loading = constant + trend * time + row[at.PRACTICE] * first_test, row[at.LOADING]
    for m in range(LANES):
        tape[at.MEAN + m] += fixed + loading * work.lanes[at.FACTOR + m]
    left = row[at.OFFSET] + row[at.SLOPE] * time**2 + row[at.DRIFT]
    offset = slope = drift = 0.0
    for j in range(begin, end):
        seen, step = data.time[j], work.tape[j - data.first_value[data.first_series[subject]]]
        covariance = row[at.OFFSET] + row[at.SLOPE] * time * seen
        covariance += row[at.DRIFT] * exp(-row[at.DECAY] * abs(time - seen))
        drift *= step[at.PERSISTENCE]
        gain = (covariance - offset - slope * seen - drift) * step[at.PRECISION]
        learnt = gain * data.information[j]
        offset, slope = offset + step[at.GAIN] * learnt, slope + step[at.GAIN + 1] * learnt
        drift, left = drift + step[at.GAIN + 2] * learnt, left - gain * learnt
        for m in range(LANES):
            tape[at.MEAN + m] += gain * step[at.INNOVATION + m]
    return max(left, 0.0)


def at_quantiles(draws: Floats, weights: Floats, like: Floats | None = None) -> Floats:
    """Equally likely `draws` (rows, ..., DRAWS), moved to the quantiles that `weights` give them.

    Each keeps its rank, so that it stays one course across rows; or takes that of its `like`.
    """
    flat = np.ascontiguousarray(draws).reshape(len(draws), -1, DRAWS)
    order, out = np.argsort(flat, axis=-1), np.empty_like(flat)
    places = order if like is None else np.argsort(like.reshape(flat.shape), axis=-1)
    _move_to_quantiles(flat, order, places, weights, out)
    return out.reshape(draws.shape)


@kernel
def _move_to_quantiles(
    draws: Floats, order: Ints, places: Ints, weights: Floats, out: Floats
) -> None:
    for r in range(draws.shape[0]):
        for k in range(draws.shape[1]):
            ranked = order[r, k]
            source, reached = 0, weights[r, ranked[0]]
            for rank in range(DRAWS):
                while reached < (rank + 0.5) / DRAWS and source < DRAWS - 1:
                    source += 1
                    reached += weights[r, ranked[source]]
                out[r, k, places[r, k, rank]] = draws[r, k, ranked[source]]
