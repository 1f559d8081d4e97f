"""Maximise a marginal likelihood from each subject's score vector.

The first steps use the outer product of the scores as curvature (BHHH), which is good far from
the optimum and costs nothing more than the gradient. BFGS updates then learn the true curvature.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dps_core.progress import Progress, silent
from dps_core.records import Floats

GAIN_TOLERANCE = 1e-4
"""Stop when a full step is predicted to gain less log-likelihood than this."""

_BFGS_BELOW_GAIN = 5.0
_MAX_STEP = 1.0
_MAX_HALVINGS = 12


@dataclass(frozen=True)
class Evaluation:
    """An objective at one point. Parameters must be scaled so that a step of 1 is a large one."""

    value: float
    gradient: Floats
    information: Callable[[], Floats]  # a positive semi-definite guess at minus the Hessian


Objective = Callable[[Floats], Evaluation]


@dataclass(frozen=True)
class Optimum:
    parameters: Floats
    value: float
    curvature: Floats
    converged: bool
    trace: tuple[float, ...]


def maximise(
    objective: Objective,
    start: Floats,
    *,
    curvature: Floats | None = None,
    tolerance: float = GAIN_TOLERANCE,
    max_iterations: int = 500,
    progress: Progress = silent,
) -> Optimum:
    """Climb from `start`. A `curvature` from a similar problem skips the BHHH steps."""
    point, here = start, objective(start)
    learning = curvature is not None
    matrix = _damped(here.information()) if curvature is None else curvature
    trace: list[float] = []
    first_gain, done = None, 0.0
    for iteration in range(max_iterations):
        trace.append(here.value)
        direction = np.linalg.solve(matrix, here.gradient)
        gain = 0.5 * float(here.gradient @ direction)
        if gain < tolerance:
            return Optimum(point, here.value, matrix, True, tuple(trace))
        first_gain = first_gain or gain
        done = max(done, np.log(first_gain / gain) / np.log(first_gain / tolerance))
        progress(done, f"Fitting, iteration {iteration + 1}")
        found = _line_search(objective, point, here, direction)
        if found is None:
            if not learning:
                break
            learning, matrix = False, _damped(here.information())
            continue
        step, there = found
        learning = learning or gain < _BFGS_BELOW_GAIN
        if learning:
            matrix = _bfgs_update(matrix, step, here.gradient - there.gradient)
        else:
            matrix = _damped(there.information())
        point, here = point + step, there
    return Optimum(point, here.value, matrix, False, tuple(trace))


def observed_information(objective: Objective, point: Floats, step: float = 1e-4) -> Floats:
    """Minus the Hessian, by differences of the gradient."""
    gradient = objective(point).gradient
    columns = [gradient - objective(point + offset).gradient for offset in step * np.eye(len(point))]
    matrix = np.array(columns) / step
    return (matrix + matrix.T) / 2


def _damped(information: Floats) -> Floats:
    # The outer product is singular where parameters outnumber subjects.
    return information + np.diag(1e-4 * np.diag(information) + 1e-6)


def _line_search(
    objective: Objective, point: Floats, here: Evaluation, direction: Floats
) -> tuple[Floats, Evaluation] | None:
    step = direction * min(1.0, _MAX_STEP / np.abs(direction).max())
    for _ in range(_MAX_HALVINGS):
        there = objective(point + step)
        slope = float(here.gradient @ step)
        # Adaptive quadrature moves its nodes with the parameters, which blurs small differences
        # of the objective; the mean of the two slopes measures a short step more exactly.
        by_slopes = 0.5 * (slope + float(there.gradient @ step))
        gain = there.value - here.value
        if gain > 1e-4 * slope or (slope < 1 and by_slopes > 0 and gain > -1):
            return step, there
        step = step * 0.4
    return None


def _bfgs_update(matrix: Floats, step: Floats, change: Floats) -> Floats:
    """Powell's damped update, which stays positive definite."""
    predicted = matrix @ step
    expected, seen = float(step @ predicted), float(step @ change)
    if seen < 0.2 * expected:
        share = 0.8 * expected / (expected - seen)
        change, seen = share * change + (1 - share) * predicted, 0.2 * expected
    return matrix + np.outer(change, change) / seen - np.outer(predicted, predicted) / expected
