"""Steps of the parameters that only move or stretch the latents.

Curves that all shift together describe the same disease, so the likelihood is nearly flat that
way, which the optimiser must know. A refit would calibrate the shift away, so it is no
uncertainty about a calibrated score or curve, and is taken out of both.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from dps_core.dps import likelihood as kernel
from dps_core.dps import parameters as column
from dps_core.dps.parameters import Layout, curve_columns
from dps_core.model.diagnosis import logistic
from dps_core.records import Floats

_STEP = 1e-6


def gauge(layout: Layout, vector: Floats) -> Floats:
    """(2, parameters): a small step turns each latent score s into s + shift + stretch · s.

    They are the least-squares fit, over the cohort's scores, that keeps each marker where it was.
    """
    markers, (on_start, _) = layout.split(vector)[0], layout.split(vector)[2]
    nodes, weights = hermegauss(15)
    scores = nodes * np.sqrt(1 + on_start @ layout.design.correlations @ on_start)
    a, b, c, _ = layout.natural(markers)[:, column.CURVE].T[..., None]
    share = logistic(b * (scores - c))
    by_logit = a * share * (1 - share)
    by_curve = np.stack([share, by_logit * (scores - c), -by_logit * b, np.ones_like(share)], -1)
    by_step = by_curve @ layout.jacobians(markers)[:, kernel.A : kernel.D + 1]
    line = np.stack([np.ones_like(scores), scores])
    variances = np.exp(2 * markers[:, column.LOG_NOISE : column.LOG_DOF]).sum(axis=1, keepdims=True)
    pull = weights * by_logit * b / variances
    # Where no marker moves, the prior holds a score in place.
    stiffness = (line * (weights + (pull * by_logit * b).sum(axis=0))) @ line.T
    force = np.zeros((2, len(vector)))
    layout.split(force)[0][:] = np.einsum("ln,kn,knc->lkc", line, pull, by_step)
    return -np.linalg.solve(stiffness, force)


def joint_directions(layout: Layout, vector: Floats) -> Floats:
    """(directions, parameters): steps that subjects' latents can follow, all markers at once.

    The score shifts, stretches or bends; the shared offset shifts or stretches; or one of the
    population's parameters moves.
    """
    markers = layout.split(vector)[0]
    curves, loadings = column.sigmoids(markers), markers[:, column.LOADING]
    _, b, c, _ = curves.T
    near, none = c.clip(-2, 3), np.zeros_like(c)
    moves = [
        (none, none, none + 1, none),
        (none, -b, c, none),
        (none, -2 * b * near, near**2, none),
        (none, none, none, loadings),
    ]
    of_markers = np.zeros((len(moves) + 1, len(vector)))
    *of_curves, of_loadings = layout.split(of_markers)[0]
    for direction, move in zip(of_curves, moves, strict=True):
        moved = curve_columns(curves + _STEP * np.transpose(move))
        direction[:, column.CURVE] = (moved - markers[:, column.CURVE]) / _STEP
    of_loadings[:, column.LOADING] = loadings
    return np.vstack([of_markers, np.eye(len(vector) - markers.size, len(vector), markers.size)])
