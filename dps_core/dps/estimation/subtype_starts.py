"""Where a fit with subtypes starts: at the best of many quick fits of a plainer mixture.

In that mixture visits are independent, noise is normal, and the score takes a few equally likely
values. EM then fits it from all starts at once, for the cost of a few steps of the real fit.
"""

from typing import NamedTuple

import numpy as np

from dps_core.model.diagnosis import logistic
from dps_core.records import Floats, Ints

_ROUNDS = ((16, 7), (4, 20))  # how many starts go on, and for how many steps
_NODES, _MOST_VISITS = 12, 1500
# The prior SDs of a, d, and each subtype's log b and c, about those of one timeline.
_SDS = np.array([1.0, 1.0, 0.25, 1.0])
_LONGEST_STEP = 0.4
_STEEPEST = 3.0  # one timeline can mimic subtypes by a row of sudden steps
_AFRESH = 8  # of the first round's best, how many start again
_CLEARLY_BETTER = 10.0  # in log-likelihood; the two searches have different priors


class _Fits(NamedTuple):
    """Each has the starts on its first axis, with the best first."""

    fit: Floats
    points: Floats
    variances: Floats
    weights: Floats


def first_subtypes(
    values: Floats, scores: Floats, curves: Floats, count: int, must_rise: np.ndarray
) -> tuple[Floats, Floats, Floats]:
    """(subtypes, markers, 4): a, b, c and d; each marker's variance; and the subtypes' shares.

    `values` (visits, markers) are in order of their `scores` on one timeline with these `curves`.
    The markers that `must_rise`, or else most of them, say which way the score runs.
    """
    every = 1 + len(values) // _MOST_VISITS
    values, scores = values[::every], scores[::every]
    a, b, c, d = curves.T
    residuals = np.nan_to_num(values - d - a * logistic(b * (scores[:, None] - c)))
    known = np.nan_to_num(values)
    data: np.ndarray = np.hstack([~np.isnan(values), known, known**2]).astype(np.float32)
    nodes = np.quantile(scores, (np.arange(_NODES) + 0.5) / _NODES)
    members = _first_members(residuals, count)
    centre = np.column_stack([a, d, *[np.log(b.clip(max=_STEEPEST))] * count, *[c] * count])
    weights = members[:, :, None] * _by_node(np.arange(len(values)))
    first, best = _search(np.tile(centre, (len(members), 1, 1)), weights, nodes, data)
    # With no early subjects, one timeline can run across the subtypes, and even turn a marker
    # round. The subtypes that it leads to are still right enough to find the way along them.
    members, rising = first.weights[:_AFRESH].sum(axis=2), must_rise | ~must_rise.any()
    _, again = _search(*_afresh(values, members, rising, nodes), nodes, data)
    best = again if again.fit[0] > best.fit[0] + _CLEARLY_BETTER else best
    (a, d), (log_b, c) = best.points[0].T[:2], best.points[0].T[2:].reshape(2, count, -1)
    found = np.dstack(np.broadcast_arrays(a, np.exp(log_b), c, d))
    return found, best.variances[0, 0, 0], _shares(best.weights)[0]


def _search(centres: Floats, weights: Floats, nodes: Floats, data: Floats) -> list[_Fits]:
    """The fits after each round. They start from the `centres` of their priors."""
    points, rounds = centres, []
    for kept, steps in _ROUNDS:
        points, centres, weights = points[:kept], centres[:kept], weights[:kept]
        for _ in range(steps):
            sums = np.split(weights.astype(np.float32) @ data, 3, axis=-1)
            points = _improved(points, centres, nodes, sums)
            means = _means(points, nodes)[0]
            variances = _variances(means, sums)
            fit, weights = _weighed(means, variances, _shares(weights), data)
        best = np.argsort(-fit, kind="stable")
        points, centres, weights = points[best], centres[best], weights[best]
        rounds.append(_Fits(fit[best], points, variances[best], weights))
    return rounds


def _afresh(
    values: Floats, members: Floats, rising: np.ndarray, nodes: Floats
) -> tuple[Floats, Floats]:
    """Centres and weights, along the main axis within the subtypes of each start's `members`.

    Each curve covers its marker's range. The axis runs the way of the `rising` markers.
    """
    known, count = np.nan_to_num(values - np.nanmean(values, axis=0)), members.shape[1]
    means = members @ known / (members.sum(axis=2, keepdims=True) + 1)
    within = known - members.swapaxes(1, 2) @ means
    within /= within.std(axis=1, keepdims=True) + 1e-9
    axes = np.linalg.eigh(within.swapaxes(1, 2) @ within)[1][..., -1]
    rises = axes * (axes @ rising)[:, None] >= 0
    ranks = (np.where(rises, 1, -1) @ known.T).argsort(axis=1, kind="stable").argsort(axis=1)
    low, high = np.nanquantile(values, [0.05, 0.95], axis=0)
    a, d = np.where(rises, high - low, low - high), np.where(rises, low, high)
    log_b, c = np.full_like(a, np.log(_STEEPEST)), np.full_like(a, np.median(nodes))
    centres = np.dstack([a, d, *[log_b] * count, *[c] * count])
    return centres, members[:, :, None] * _by_node(ranks)[:, None]


def _by_node(ranks: Ints) -> np.ndarray:
    """(..., nodes, visits): equally many visits at each, by the `ranks` of their scores."""
    return ranks[..., None, :] * _NODES // ranks.shape[-1] == np.arange(_NODES)[:, None]


def _first_members(residuals: Floats, count: int) -> Floats:
    """(starts, subtypes, visits): each mostly joins the likest of a few visits that stray far."""
    sizes = np.linalg.norm(residuals, axis=1)
    far = np.flatnonzero(sizes >= np.quantile(sizes, 0.6))
    seeds = np.random.default_rng(0).choice(far, (_ROUNDS[0][0], count))
    likest = ((residuals / sizes.clip(1e-9)[:, None])[seeds] @ residuals.T).argmax(axis=1)
    return likest[:, None] == np.arange(count)[:, None]


def _shares(weights: Floats) -> Floats:
    members = weights.sum(axis=(2, 3)) + 1.0
    return members / members.sum(axis=1, keepdims=True)


def _means(points: Floats, nodes: Floats) -> tuple[Floats, Floats]:
    """(starts, subtypes, nodes, markers), and on a last axis their derivatives by `points`."""
    columns, count = points.swapaxes(1, 2)[:, :, None], points.shape[-1] // 2 - 1
    a, d, log_b, c = np.split(columns, [1, 2, 2 + count], axis=1)
    logits = np.exp(log_b) * (nodes[:, None] - c)
    heights = logistic(logits)
    by_logit, own = (a * heights * (1 - heights))[..., None], np.eye(count)[:, None, None]
    slopes = [heights[..., None], np.ones_like(by_logit)]
    slopes += [by_logit * logits[..., None] * own, -by_logit * np.exp(log_b)[..., None] * own]
    return d + a * heights, np.concatenate(slopes, axis=-1)


def _variances(means: Floats, sums: list[Floats]) -> Floats:
    """(starts, 1, 1, markers). `sums` are of the weights times 1, the values and their squares."""
    counts, totals, squares = sums
    errors = (squares - 2 * means * totals + counts * means**2).sum(axis=(1, 2), keepdims=True)
    return (errors + 0.1) / (counts.sum(axis=(1, 2), keepdims=True) + 1)


def _improved(points: Floats, centre: Floats, nodes: Floats, sums: list[Floats]) -> Floats:
    """The M step: one of Gauss and Newton, for each start and marker."""
    (means, slopes), (counts, totals, _) = _means(points, nodes), sums
    starts, markers, size = points.shape
    variances, precision = _variances(means, sums), _SDS.repeat([1, 1, *[size // 2 - 1] * 2]) ** -2

    def by_marker(array: Floats) -> Floats:
        return array.reshape(starts, -1, markers, array.shape[-1]).swapaxes(1, 2)

    pulls = by_marker(slopes / variances[..., None]).swapaxes(2, 3)
    curvature = pulls @ by_marker(slopes * counts[..., None]) + np.diag(precision)
    gradient = pulls @ by_marker((totals - counts * means)[..., None])
    steps = np.linalg.solve(curvature, gradient - (precision * (points - centre))[..., None])[
        ..., 0
    ]
    return points + steps / np.maximum(np.abs(steps).max(axis=-1, keepdims=True) / _LONGEST_STEP, 1)


def _weighed(
    means: Floats, variances: Floats, shares: Floats, data: Floats
) -> tuple[Floats, Floats]:
    """The E step: each start's log-likelihood, and weights (starts, subtypes, nodes, visits)."""
    terms = np.broadcast_arrays(means**2 + variances * np.log(variances), -2 * means, 1)
    factors = np.concatenate([each / (-2 * variances) for each in terms], axis=-1)
    joint = factors.astype(np.float32) @ data.T
    joint += np.log(shares).astype(np.float32)[..., None, None]
    top = joint.max(axis=(1, 2), keepdims=True)
    weights = np.exp((joint - top).clip(-30))  # subnormal numbers are slow
    total = weights.sum(axis=(1, 2), keepdims=True)
    return (top + np.log(total)).sum(axis=(1, 2, 3), dtype=float), weights / total
