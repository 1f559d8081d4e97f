"""Steps of the parameters that only move or stretch the latents.

Curves that all shift together describe the same disease, so the likelihood is nearly flat that
way, which the optimiser must know. A refit would calibrate the shift away, so it is no
uncertainty about a calibrated score or curve, and is taken out of the covariance.
"""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood.parameters import Layout, curve_columns
from dps_core.model.diagnosis import logistic
from dps_core.records import Floats

_STEP = 1e-6
_NODES, _WEIGHTS = hermegauss(15)


def on_a_fixed_scale(layout: Layout, vector: Floats, root: Floats) -> Floats:
    """A root of the covariance, given that the score neither shifts nor stretches."""
    if layout.fixed_curves is not None:
        return root
    markers = layout.split(vector).markers
    a, b, c, _ = column.sigmoids(markers).T[..., None]
    height = logistic(b * (_NODES - c))
    by_logit = a * height * (1 - height)
    by_curve = np.stack([height, by_logit * (_NODES - c), -by_logit * b, np.ones_like(height)], -1)
    by_step = by_curve @ layout.jacobians(vector)[0][:, at.A : at.D + 1, column.CURVE]
    variances = np.exp(2 * markers[:, column.LOG_NOISE : column.LOG_DECAY]).sum(axis=1)
    # The least-squares shift and stretch, over the cohort's scores, that a step amounts to.
    pull, gauge = _WEIGHTS * by_logit * b / variances[:, None], np.zeros((2, len(vector)))
    line = np.stack([np.ones_like(_NODES), _NODES])
    layout.split(gauge).markers[..., column.CURVE] = np.einsum(
        "ln,kn,knc->lkc", line, pull, by_step
    )
    axes = np.linalg.qr((gauge @ root).T).Q
    return root - root @ axes @ axes.T


def joint_directions(layout: Layout, vector: Floats) -> Floats:
    """(directions, size): steps that subjects' latents can follow, all markers at once.

    The score shifts, stretches or bends; the shared factor shifts or stretches; an adjustment
    stands in for the score or the factor; or a parameter of no marker moves.
    """
    markers = layout.split(vector).markers
    curves, loadings = column.sigmoids(markers), markers[:, column.LOADING]
    _, b, c, _ = curves.T
    near, none = c.clip(-2, 3), np.zeros_like(c)
    moves = [
        (none, none, none + 1, none),
        (none, -b, c, none),
        (none, -2 * b * near, near**2, none),
        (none, none, none, loadings),
    ]
    spans = markers[:, column.SPAN]
    columns = [(column.LOADING, loadings)]
    columns += [(place, spans) for place in range(column.PRACTICE, layout.shifts.start)]
    columns += [(place, none + 1) for place in range(layout.shifts.start, markers.shape[1])]
    directions = np.zeros((len(moves) + len(columns), len(vector)))
    rows = layout.split(directions).markers
    for row, move in zip(rows, moves, strict=False):
        moved = curve_columns(curves + _STEP * np.transpose(move))
        row[:, column.CURVE] = (moved - markers[:, column.CURVE]) / _STEP
    for row, (place, step) in zip(rows[len(moves) :], columns, strict=True):
        row[:, place] = step
    others = np.eye(len(vector) - markers.size, len(vector), markers.size)
    return np.vstack([directions, *_subtype_warps(layout, markers), others])


def _subtype_warps(layout: Layout, markers: Floats) -> Iterator[Floats]:
    """Steps that stretch or bend the score of one subtype alone."""
    for subtype, shifts in enumerate(markers[:, layout.shifts].T):
        near = (markers[:, column.INFLECTION] + shifts).clip(-2, 3)
        for power in 1, 2, 3:
            rows = layout.split(step := np.zeros(layout.size)).markers
            rows[:, layout.shifts.start + subtype] = near**power / power
            rows[:, layout.steepenings.start + subtype] = -(near ** (power - 1))
            yield step
