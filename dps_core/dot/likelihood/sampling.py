"""Draws from a patient's posterior, by importance sampling around each class's peak.

Every proposal has its own draw of the population's parameters and of the patient's blank
covariates, so both are integrated over. All patients share the same random numbers.
In a long history the proposals are kept from visit to visit, and only reweighted, until their
effective number has fallen. So staging every visit takes time in proportion to the visits.
"""

import math
from functools import cache

import numpy as np

from dps_core.dot.likelihood import parameters as p
from dps_core.dot.likelihood.mode import FRAME, find_mode, set_lanes, shape_frame
from dps_core.dot.likelihood.observation import (
    LANES,
    LOG_LIKELIHOOD,
    ROWS,
    VALUES,
    WEIGHT,
    add_scores,
    links_of,
    place,
)
from dps_core.dot.likelihood.precision import ONE, ZERO, exp, log, single
from dps_core.dot.likelihood.quadrature import log_class_priors
from dps_core.model.compiling import kernel
from dps_core.model.points import even_normals, heavy_tailed
from dps_core.records import Floats, Ints

PROPOSALS = 1024
DRAWS = 1000
_NEGLIGIBLE = 30.0
_BLOCKS = PROPOSALS // LANES  # of each class
_ALWAYS_AFRESH = 8  # scores
_LEAST_EFFECTIVE = 0.6  # of the effective number that fresh proposals had
SHUFFLE = np.random.default_rng(0).permutation(DRAWS)


@cache
def shuffled_normals(count: int, columns: int, stream: int) -> Floats:
    """Even points in each column, shuffled apart from any other column or `stream`."""
    half = np.tile(even_normals(count, 1)[::2], columns)
    half = np.random.default_rng(stream).permuted(half, axis=0)
    return np.vstack([half, -half])


@cache
def proposals() -> Floats:
    """Points for `mode.set_lanes`. Some are far out, for a posterior with a long tail."""
    return np.ascontiguousarray(
        heavy_tailed(PROPOSALS, 3, 1.05, wide=2.2, wide_share=0.2).T, single
    )


@kernel
def posterior(
    scores: Floats,
    cases: Ints,
    centres: Floats,
    links: Floats,
    shifts: Floats,
    doubts: Floats,
    points: Floats,
    rows: int,
) -> tuple[Floats, Floats, Floats]:
    """People (cases, rows, DRAWS), and each case's probability of being slow and log evidence.

    A case is a row of (patient, first score, end of scores), and they are sorted. A patient's
    typical row is `centres[patient]` on average, and `links[d]` plus `shifts[patient, d]` for
    proposal d. `doubts[patient]` is a further SD of the log onset. The evidence lacks a constant.
    Only the first `rows` of a person's are drawn.
    """
    people = np.empty((len(cases), rows, DRAWS))
    p_slow, evidence = np.empty(len(cases)), np.empty(len(cases))
    blocks, weights = np.zeros((2 * _BLOCKS, ROWS * LANES), single), np.empty(2 * PROPOSALS, single)
    typical, centre = links.copy(), centres[0].copy()
    seen, peak, fresh = -1, 0.0, 0.0
    for case in range(len(cases)):
        patient, own = cases[case, 0], scores[cases[case, 1] : cases[case, 2]]
        if case == 0 or patient != cases[case - 1, 0]:
            seen, centre = -1, centres[patient].copy()
            centre[p.ONSET_SD] = math.hypot(centre[p.ONSET_SD], doubts[patient])
            for d in range(PROPOSALS):
                for target in range(shifts.shape[2]):
                    typical[d, target] = links[d, target] + shifts[patient, d, target]
                typical[d, p.ONSET_SD] = math.sqrt(links[d, p.ONSET_SD] ** 2 + doubts[patient] ** 2)
        while seen < len(own):
            seen = max(seen + 1, min(len(own), _ALWAYS_AFRESH))
            if seen > _ALWAYS_AFRESH:
                for block in range(2 * _BLOCKS):
                    _add(blocks[block], LANES, own[seen - 1 : seen])
                peak, effective = _weigh(blocks, weights)
                if effective > _LEAST_EFFECTIVE * fresh:
                    continue
            _propose(blocks, own[:seen], centre, typical, points)
            peak, fresh = _weigh(blocks, weights)
        fast, slow = float(weights[:PROPOSALS].sum()), float(weights[PROPOSALS:].sum())
        p_slow[case], evidence[case] = slow / (fast + slow), peak + math.log(fast + slow)
        chosen = resample(weights, DRAWS)
        for row in range(rows):
            for draw in range(DRAWS):
                at = chosen[draw]
                people[case, row, SHUFFLE[draw]] = blocks[at // LANES, row * LANES + at % LANES]
    return people, p_slow, evidence


@kernel
def _add(work: Floats, count: int, scores: Floats) -> None:
    """A class that was left out stays so."""
    if work[LOG_LIKELIHOOD * LANES] > -np.inf:
        add_scores(work, count, scores, VALUES)


@kernel
def _propose(
    blocks: Floats, scores: Floats, centre: Floats, typical: Floats, points: Floats
) -> None:
    """Fresh proposals, the fast class's first, with their log weights as their LOG_LIKELIHOOD."""
    frames, peaks, priors = np.empty((2, *FRAME)), np.empty(2), np.empty(2)
    priors[0], priors[1] = log_class_priors(centre[p.SLOW_SHARE])
    for c in range(2):
        peaks[c] = -np.inf
        if priors[c] > -p.IMPOSSIBLE / 2:
            peaks[c] = priors[c] + find_mode(blocks[0], scores, centre, c == 1, frames[c])
    for c in range(2):
        own = blocks[c * _BLOCKS : (c + 1) * _BLOCKS]
        if peaks[c] < peaks[1 - c] - _NEGLIGIBLE:
            own[:, LOG_LIKELIHOOD * LANES : (LOG_LIKELIHOOD + 1) * LANES] = -np.inf
            continue
        shape_frame(own[0], scores, centre, c == 1, frames[c], peaks[c] - priors[c])
        for block in range(_BLOCKS):
            work, rows = own[block], typical[block * LANES :]
            count = set_lanes(work, frames[c], points, block * LANES)
            for k in range(count):
                place(work, k, links_of(rows[k], c == 1))
                prior = -log(ONE + exp(single(rows[k, p.SLOW_SHARE] * (1 - 2 * c))))
                work[LOG_LIKELIHOOD * LANES + k] += work[WEIGHT * LANES + k] + prior
            _add(work, count, scores)


@kernel
def _weigh(blocks: Floats, weights: Floats) -> tuple[float, float]:
    """Set the `weights`; give the log of their unit, and their effective number."""
    for block in range(len(blocks)):
        source, row = blocks[block, LOG_LIKELIHOOD * LANES :], weights[block * LANES :]
        for k in range(LANES):
            row[k] = source[k]
    peak, total, squares = weights.max(), ZERO, ZERO
    for d in range(len(weights)):
        weights[d] = exp(weights[d] - peak)
        total += weights[d]
        squares += weights[d] * weights[d]
    return peak, total * total / squares


@kernel
def resample(weights: Floats, count: int) -> Ints:
    """Systematic resampling: the places of `count` draws, in order."""
    total = 0.0
    for weight in weights:
        total += weight
    chosen, taken, reached = np.empty(count, np.int64), 0, float(weights[0])
    for draw in range(count):
        while reached < (draw + 0.5) * total / count and taken < len(weights) - 1:
            taken += 1
            reached += np.float64(weights[taken])
        chosen[draw] = taken
    return chosen
