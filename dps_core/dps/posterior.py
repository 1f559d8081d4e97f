"""A patient's start and rate given their visits, by importance sampling.

Quadrature is enough for a sum over subjects, but one patient's posterior may be skewed, or have
two modes when markers disagree. So the proposal is fitted from an early and from a late start,
has heavy tails, and is then matched to the moments that it finds. Every patient gets the same
quasi-random numbers, so a result never depends on who else is in the batch.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from dps_core.dps.design import Series
from dps_core.dps.likelihood import (
    LANES,
    LATENTS,
    Parameters,
    Scratch,
    cholesky,
    evaluate,
    factorise,
    lines_at,
)
from dps_core.dps.quadrature import Placement, integrate, moving_scratch, settle, spread
from dps_core.model.compiling import in_place
from dps_core.model.fastmath import exp
from dps_core.model.points import heavy_tailed
from dps_core.records import Floats

BLOCKS = 32
"""Draws of the model's parameters. Each gives LANES draws of a patient."""

_NARROW, _WIDE, _WIDE_SHARE = 1.1, 2.4, 0.2
_FIRST_STARTS = (-1.5, 1.5)
_MOMENT_CHUNKS = 10
_CHUNKS_A_BLOCK = 2
_ROUGHLY_SETTLED = 0.05


class Posterior(NamedTuple):
    """At the estimates of the parameters, on the standard scales."""

    latents: Placement  # their mean, and the root of their covariance
    lines: Floats  # (subjects, 5): means of start, rate, start², start · rate and rate²


class Draws(NamedTuple):
    latents: Floats  # (subjects, BLOCKS, LATENTS, LANES)
    lines: Floats  # (subjects, 2, BLOCKS, LANES): start and rate


@cache
def _proposal(chunks: int) -> Floats:
    """(chunks, LATENTS + 1, LANES): heavy-tailed points, and under each minus its log density."""
    table = heavy_tailed(chunks * LANES, LATENTS, _NARROW, _WIDE, _WIDE_SHARE)
    return table.reshape(chunks, LANES, -1).swapaxes(1, 2).copy()


def posterior(series: Series, means: Floats, parameters: Parameters) -> Posterior:
    work = Scratch.sized(series, len(parameters.markers))
    modes = _modes(series, means, parameters, _FIRST_STARTS)
    found = Posterior(_merged(*modes), np.zeros((len(means), 5)))
    sample = np.empty((LATENTS + 3, _MOMENT_CHUNKS * LANES))
    _match_moments(series, means, parameters, work, _proposal(_MOMENT_CHUNKS), sample, found)
    return found


def rough_lines(series: Series, means: Floats, parameters: Parameters) -> Floats:
    """(subjects, 2): start and rate at the mean of the latents, by quadrature alone."""
    centres = _modes(series, means, parameters, (0.0,))[0].mean
    return lines_at(parameters.population, means, centres.T).T


def draws(series: Series, means: Floats, drawn: Parameters, latents: Placement) -> Draws:
    """Equally likely draws. `means` and the parameters have BLOCKS as their first axis."""
    count, work = len(latents.mean), Scratch.sized(series, drawn.markers.shape[1])
    out = Draws(np.empty((count, BLOCKS, LATENTS, LANES)), np.empty((count, 2, BLOCKS, LANES)))
    proposal = _proposal(BLOCKS * _CHUNKS_A_BLOCK).reshape(BLOCKS, -1, LATENTS + 1, LANES)
    sample = np.empty((LATENTS + 3, _CHUNKS_A_BLOCK * LANES))
    _resample(series, means, drawn, latents, work, proposal, sample, out)
    return out


def _modes(
    series: Series, means: Floats, parameters: Parameters, starts: tuple[float, ...]
) -> tuple[Placement, Floats]:
    """Where the nodes settle from each of `starts`, and the log of the mass there."""
    work = Scratch.sized(series, len(parameters.markers))
    modes, masses = (
        Placement.of_prior(len(means) * len(starts)),
        np.empty((len(means), len(starts))),
    )
    modes.mean[:, 0] = np.tile(starts, len(means))
    _find_modes(series, means, parameters, work, modes, masses, np.empty(LANES), moving_scratch())
    return modes, masses


def _merged(modes: Placement, masses: Floats) -> Placement:
    """One normal distribution a subject, with the moments of their modes together."""
    shares = np.exp(masses - masses.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    centres = modes.mean.reshape(*masses.shape, LATENTS)
    roots = modes.root.reshape(*masses.shape, LATENTS, LATENTS)
    mean = (shares[..., None] * centres).sum(axis=1)
    apart = centres - mean[:, None]
    spreads = roots @ roots.swapaxes(-1, -2) + apart[..., None] * apart[..., None, :]
    covariance = (shares[..., None, None] * spreads).sum(axis=1)
    return Placement(mean, np.linalg.cholesky(covariance + 1e-12 * np.eye(LATENTS)))


@in_place
def _find_modes(
    series: Series,
    means: Floats,
    parameters: Parameters,
    work: Scratch,
    modes: Placement,
    masses: Floats,
    shares: Floats,
    moving: Floats,
) -> None:
    for i in range(len(masses)):
        factorise(series, i, parameters.markers, work.factor)
        for j in range(masses.shape[1]):
            mean, root = modes.mean[i * masses.shape[1] + j], modes.root[i * masses.shape[1] + j]
            settle(series, i, means[i], parameters, work, mean, root, _ROUGHLY_SETTLED, moving)
            masses[i, j] = integrate(work.density, root, shares)
            for q in range(LATENTS):
                mean[q] = _expectation(shares, work.latents[q])


@in_place
def _weigh(
    series: Series,
    subject: int,
    means: Floats,
    parameters: Parameters,
    latents: Placement,
    work: Scratch,
    proposal: Floats,
    sample: Floats,
) -> None:
    """Fill the rows of `sample` with the latents, start, rate and weight of each proposed point."""
    factorise(series, subject, parameters.markers, work.factor)
    weights, top, total = sample[LATENTS + 2], -np.inf, 0.0
    for chunk in range(len(proposal)):
        spread(latents.mean[subject], latents.root[subject], proposal[chunk], work.latents)
        evaluate(series, subject, means, parameters, work)
        for m in range(LANES):
            n = chunk * LANES + m
            for q in range(LATENTS):
                sample[q, n] = work.latents[q, m]
            sample[LATENTS, n], sample[LATENTS + 1, n] = work.start[m], work.rate[m]
            weights[n] = work.density[m] + proposal[chunk, LATENTS, m]
            top = max(top, weights[n])
    for n in range(len(weights)):
        weights[n] = exp(weights[n] - top)
        total += weights[n]
    for n in range(len(weights)):
        weights[n] /= total


@in_place
def _expectation(weights: Floats, values: Floats) -> float:
    total = 0.0
    for n in range(len(weights)):
        total += weights[n] * values[n]
    return total


@in_place
def _expected_product(weights: Floats, first: Floats, second: Floats) -> float:
    total = 0.0
    for n in range(len(weights)):
        total += weights[n] * first[n] * second[n]
    return total


@in_place
def _match_moments(
    series: Series,
    means: Floats,
    parameters: Parameters,
    work: Scratch,
    proposal: Floats,
    sample: Floats,
    found: Posterior,
) -> None:
    start, rate, weights = sample[LATENTS], sample[LATENTS + 1], sample[LATENTS + 2]
    for i in range(len(means)):
        mean, root, lines = found.latents.mean[i], found.latents.root[i], found.lines[i]
        for _ in range(4):
            _weigh(series, i, means[i], parameters, found.latents, work, proposal, sample)
            unevenness = _expectation(weights, weights)
            for q in range(LATENTS):
                mean[q] = _expectation(weights, sample[q])
                # A few heavy weights show too little spread, so some of the old spread stays.
                kept = unevenness * root[q, q] ** 2
                for r in range(q + 1):
                    root[q, r] = (
                        _expected_product(weights, sample[q], sample[r]) - mean[q] * mean[r]
                    )
                root[q, q] += kept
            cholesky(root, LATENTS)
            if unevenness * len(weights) < 2:
                break
        lines[0], lines[1] = _expectation(weights, start), _expectation(weights, rate)
        lines[2] = _expected_product(weights, start, start)
        lines[3] = _expected_product(weights, start, rate)
        lines[4] = _expected_product(weights, rate, rate)


@in_place
def _resample(
    series: Series,
    means: Floats,
    drawn: Parameters,
    latents: Placement,
    work: Scratch,
    proposal: Floats,
    sample: Floats,
    out: Draws,
) -> None:
    weights = sample[LATENTS + 2]
    for i in range(len(latents.mean)):
        for block in range(BLOCKS):
            parameters = Parameters(drawn.markers[block], drawn.knots, drawn.population[block])
            _weigh(series, i, means[block, i], parameters, latents, work, proposal[block], sample)
            n, reached, offset = 0, weights[0], (block + 0.5) / BLOCKS
            for m in range(LANES):
                while reached < (m + offset) / LANES and n < len(weights) - 1:
                    n += 1
                    reached += weights[n]
                for q in range(LATENTS):
                    out.latents[i, block, q, m] = sample[q, n]
                for q in range(2):
                    out.lines[i, q, block, m] = sample[LATENTS + q, n]
