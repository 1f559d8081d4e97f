"""Adaptive quadrature over a subject's three latents.

The nodes are Stroud's 27-point rule of degree 7 for a standard normal, moved to a normal
approximation of the subject's posterior. That approximation is found from the densities at the
nodes themselves: the quadratic that fits them best gives a Newton step for its mean and
covariance. This needs no derivatives, and sees the posterior over its whole width, not only at
its mode.
"""

from itertools import product
from typing import NamedTuple, Self

import numpy as np

from dps_core.dps.design import Series
from dps_core.dps.likelihood import LANES, LATENTS, Parameters, Scratch, cholesky, evaluate
from dps_core.model.compiling import in_place
from dps_core.model.fastmath import exp, log
from dps_core.records import Floats

SETTLED = 2e-3
"""Nodes stay put when a move would be less than this, in squared standard deviations."""

_MAX_MOVES = 40


def _stroud_rule() -> tuple[Floats, Floats]:
    """The centre, and the faces, edges and corners of three cubes; then lanes of no weight."""
    root = np.sqrt(15)
    radius = np.sqrt([0, (15 - root) / 2, 6 + root, 9 - 2 * root])
    points = np.array(list(product((0, -1, 1), repeat=LATENTS)))
    kind = np.abs(points).sum(axis=1)
    nodes = points * radius[kind, None]
    powers = np.array([(0, 0, 0), (2, 0, 0), (2, 2, 0), (2, 2, 2)])  # each has the moment 1
    moments = [np.bincount(kind, (nodes**power).prod(axis=1)) for power in powers]
    weights = np.linalg.solve(moments, np.ones(4))[kind]
    spare = LANES - len(nodes)
    return np.pad(nodes, ((0, spare), (0, 0))).T.copy(), np.pad(weights, (0, spare))


NODES, WEIGHTS = _stroud_rule()


class Placement(NamedTuple):
    """Each subject's nodes are mean + root · NODES."""

    mean: Floats  # (subjects, LATENTS)
    root: Floats  # (subjects, LATENTS, LATENTS), lower triangular

    @classmethod
    def of_prior(cls, subjects: int) -> Self:
        return cls(np.zeros((subjects, LATENTS)), np.tile(0.7 * np.eye(LATENTS), (subjects, 1, 1)))

    def copy(self) -> "Placement":
        return Placement(self.mean.copy(), self.root.copy())

    def take_from(self, other: "Placement") -> None:
        self.mean[:], self.root[:] = other


def moving_scratch() -> Floats:
    """For `settle`: the last good placement, a quadratic, and the root of a step."""
    return np.zeros((3, LATENTS + 1, LATENTS))


@in_place
def spread(mean: Floats, root: Floats, standard: Floats, latents: Floats) -> None:
    for q in range(LATENTS):
        centre, first, second, third = mean[q], root[q, 0], root[q, 1], root[q, 2]
        for m in range(latents.shape[1]):
            latents[q, m] = (
                centre + first * standard[0, m] + second * standard[1, m] + third * standard[2, m]
            )


@in_place
def settle(
    series: Series,
    subject: int,
    means: Floats,
    parameters: Parameters,
    work: Scratch,
    mean: Floats,
    root: Floats,
    tolerance: float,
    moving: Floats,
) -> None:
    """Move `mean` and `root` to the subject's posterior, and leave `work` filled at its nodes."""
    kept, quadratic, step = moving[0], moving[1], moving[2]
    best = -np.inf
    for move in range(_MAX_MOVES + 1):
        spread(mean, root, NODES, work.latents)
        evaluate(series, subject, means, parameters, work)
        size, average = _fit_quadratic(work.density, quadratic)
        bound = average + _log_volume(root)  # the variational bound, which good moves raise
        if move == _MAX_MOVES or (move == 0 and not np.isfinite(bound + size)):
            return
        if not bound > best - 0.05:
            _blend(kept[LATENTS], kept, mean, root, 0.5)
            continue
        if size < tolerance:
            return
        if bound - best < 0.1 * tolerance:
            # Go back, so that another call at the same parameters gives the same value.
            _blend(kept[LATENTS], kept, mean, root, 1.0)
            spread(mean, root, NODES, work.latents)
            evaluate(series, subject, means, parameters, work)
            return
        best = bound
        _blend(mean, root, kept[LATENTS], kept, 1.0)
        _newton_step(quadratic, step, mean, root)


@in_place
def integrate(density: Floats, root: Floats, posterior: Floats) -> float:
    """The log of the integral of exp(density); fills `posterior` with each node's share."""
    top, total = -np.inf, 0.0
    for m in range(len(density)):
        posterior[m] = density[m] + 0.5 * (NODES[0, m] ** 2 + NODES[1, m] ** 2 + NODES[2, m] ** 2)
        top = max(top, posterior[m])
    for m in range(len(density)):
        posterior[m] = WEIGHTS[m] * exp(posterior[m] - top)
        total += posterior[m]
    for m in range(len(density)):
        posterior[m] /= total
    return top + np.log(total) + _log_volume(root)


@in_place
def _log_volume(root: Floats) -> float:
    return log(root[0, 0] * root[1, 1] * root[2, 2])


@in_place
def _blend(mean: Floats, root: Floats, to_mean: Floats, to_root: Floats, share: float) -> None:
    for q in range(LATENTS):
        to_mean[q] += share * (mean[q] - to_mean[q])
        for r in range(LATENTS):
            to_root[q, r] += share * (root[q, r] - to_root[q, r])


@in_place
def _fit_quadratic(density: Floats, quadratic: Floats) -> tuple[float, float]:
    """By Stein's identity, in the nodes' own coordinates: the precision less one, then the slope.

    Returns how far these are from zero, and the mean of `density`.
    """
    average, size = 0.0, 0.0
    for m in range(len(density)):
        average += WEIGHTS[m] * density[m]
    for q in range(LATENTS):
        slope = first = second = third = 0.0
        for m in range(len(density)):
            term = WEIGHTS[m] * (density[m] - average) * NODES[q, m]
            slope += term
            first -= term * NODES[0, m]
            second -= term * NODES[1, m]
            third -= term * NODES[2, m]
        quadratic[q, 0], quadratic[q, 1], quadratic[q, 2] = first, second, third
        quadratic[q, q] -= 1
        quadratic[LATENTS, q] = slope
        size += slope**2 + 0.2 * (
            quadratic[q, 0] ** 2 + quadratic[q, 1] ** 2 + quadratic[q, 2] ** 2
        )
    return size, average


@in_place
def _newton_step(quadratic: Floats, step: Floats, mean: Floats, root: Floats) -> None:
    last, share = LATENTS - 1, 1.0
    # Where the density is not concave, go only so far that no variance grows past 2.5 times.
    while not _factor_reversed(quadratic, share, 0.6, step) and share > 1e-12:
        share *= 0.6
    _factor_reversed(quadratic, share, 1.0, step)
    # Reversed, the factor R of the precision R'R is lower triangular, and so is root R⁻¹.
    slope = quadratic[LATENTS]
    for r in range(last, -1, -1):
        for i in range(r + 1, LATENTS):
            slope[r] -= slope[i] * step[last - r, last - i]
            for q in range(LATENTS):
                root[q, r] -= root[q, i] * step[last - r, last - i]
        slope[r] /= step[last - r, last - r]
        for q in range(LATENTS):
            root[q, r] /= step[last - r, last - r]
            mean[q] += share * root[q, r] * slope[r]


@in_place
def _factor_reversed(quadratic: Floats, share: float, diagonal: float, factor: Floats) -> bool:
    last = LATENTS - 1
    for q in range(LATENTS):
        for r in range(LATENTS):
            factor[last - q, last - r] = share * quadratic[q, r] + diagonal * (q == r)
    return cholesky(factor, LATENTS)
