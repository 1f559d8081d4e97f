"""Markers at other times: the curve at the patient's score, plus what their residuals foretell.

A draw keeps its random numbers at every time. Each time's distribution is then exact, does not
depend on which other times are asked for, and a draw is a smooth course.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from dps_core.dps.design import Series
from dps_core.dps.likelihood import (
    DOF,
    DRIFT,
    LANES,
    LATENTS,
    LOADING,
    OFFSET,
    A,
    B,
    C,
    D,
    Parameters,
    Scratch,
    evaluate,
    factorise,
    persistence,
    share_at,
    warp_of,
)
from dps_core.dps.posterior import BLOCKS, Draws
from dps_core.dps.warp import unwarped, warped
from dps_core.model.compiling import in_place
from dps_core.model.points import even_normals
from dps_core.records import Floats, Ints


class Asked(NamedTuple):
    of_subject: Ints  # (subjects + 1): where each subject's times begin
    time: Floats


@cache
def _normals() -> Floats:
    """(BLOCKS, 3, LANES): for the size of a series' residuals, its drift and its noise."""
    points = np.random.default_rng(0).permutation(even_normals(BLOCKS * LANES, 3))
    return points.reshape(BLOCKS, LANES, 3).swapaxes(1, 2).copy()


def project(
    series: Series, means: Floats, drawn: Parameters, noise: Floats, draws: Draws, asked: Asked
) -> Floats:
    """(2, times, markers, draws) on the standard scales: without, then with, measurement noise.

    `noise` is its variance before any rounding, (BLOCKS, markers).
    """
    markers = drawn.markers.shape[1]
    work = Scratch.sized(series, markers)
    out = np.empty((2, len(asked.time), markers, BLOCKS, LANES))
    rows = np.empty((4, max(LANES, work.factor.shape[1])))
    _project(series, means, drawn, noise, draws.latents, asked, _normals(), work, rows, out)
    return out.reshape(2, len(asked.time), markers, BLOCKS * LANES)


@in_place
def observe(parameters: Parameters, k: int, scores: Floats, residuals: Floats, out: Floats) -> None:
    """One marker's standard values at these scores and residuals."""
    row, warp = parameters.markers[k], warp_of(parameters, k)
    a, b, c, d = row[A], row[B], row[C], row[D]
    for m in range(len(out)):
        out[m] = unwarped(warp, warped(warp, d + a * share_at(b, c, scores[m])) + residuals[m])


@in_place
def _project(
    series: Series,
    means: Floats,
    drawn: Parameters,
    noise: Floats,
    latents: Floats,
    asked: Asked,
    normals: Floats,
    work: Scratch,
    rows: Floats,
    out: Floats,
) -> None:
    scores, residuals, sizes, gains = rows[0], rows[1], rows[2], rows[3]
    for i in range(len(latents)):
        first = series.begins[series.of_subject[i]]
        for block in range(BLOCKS):
            parameters = Parameters(drawn.markers[block], drawn.knots, drawn.population[block])
            for q in range(LATENTS):
                for m in range(LANES):
                    work.latents[q, m] = latents[i, block, q, m]
            factorise(series, i, parameters.markers, work.factor)
            evaluate(series, i, means[block, i], parameters, work)
            s = series.of_subject[i]
            for k in range(len(parameters.markers)):
                begin = end = series.begins[s]
                if s < series.of_subject[i + 1] and series.marker[s] == k:
                    s += 1
                    end = series.begins[s]
                row, normal = parameters.markers[k], normals[(block + 7 * k) % BLOCKS]
                _residual_sizes(
                    row[DOF], series.side[begin:end], work.distance[k], normal[0], sizes[:LANES]
                )
                for r in range(asked.of_subject[i], asked.of_subject[i + 1]):
                    time = asked.time[r]
                    unknown = _condition(row, work.factor[k], series.time[begin:end], time, gains)
                    for m in range(LANES):
                        scores[m] = work.start[m] + work.rate[m] * time
                        residuals[m] = row[LOADING] * work.latents[2, m]
                        residuals[m] += unknown * sizes[m] * normal[1, m]
                    for j in range(end - begin):
                        for m in range(LANES):
                            residuals[m] += gains[j] * work.innovation[begin - first + j, m]
                    observe(parameters, k, scores, residuals, out[0, r, k, block])
                    for m in range(LANES):
                        residuals[m] += np.sqrt(noise[block, k]) * sizes[m] * normal[2, m]
                    observe(parameters, k, scores, residuals, out[1, r, k, block])


@in_place
def _residual_sizes(
    dof: float, sides: Floats, distance: Floats, normal: Floats, out: Floats
) -> None:
    """Draws of the t distribution's scale given a series, with Wilson and Hilferty's chi-square."""
    total = dof
    for side in sides:
        total += side == 0
    variance = 2 / (9 * total)
    for m in range(len(out)):
        chi_square = total * max(1 - variance + normal[m] * np.sqrt(variance), 0.1) ** 3
        out[m] = np.sqrt((dof + (distance[m] if len(sides) else 0.0)) / chi_square)


@in_place
def _condition(row: Floats, factor: Floats, times: Floats, time: float, gains: Floats) -> float:
    """Fill each innovation's weight in the residual at `time`; return the SD that is left."""
    left = row[OFFSET] + row[DRIFT]
    for j in range(len(times)):
        gain = row[OFFSET] + row[DRIFT] * persistence(time, times[j])
        for i in range(j):
            gain -= factor[j, i] * gains[i]
        gains[j] = gain / factor[j, j]
        left -= gains[j] ** 2
    return np.sqrt(max(left, 0.0))
