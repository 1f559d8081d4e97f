"""Maximise a marginal likelihood by quasi-Newton steps.

The objective offers a cheap guess at its curvature, such as the outer product of the subjects'
gradients (BHHH). That is good far from the optimum. Nearer, it is corrected by BFGS updates from
the latest steps. A step that is too long is shortened by damping, as in Levenberg-Marquardt, which
reins in the poorly known parameters and leaves the others their full step.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from dps_core.model.curvature import Curvature
from dps_core.progress import Progress, silent
from dps_core.records import Floats

GAIN_TOLERANCE = 1e-4
"""Stop when a full step is predicted to gain less log-likelihood than this."""

_MIN_STEP = 1e-6
_MAX_TRIALS = 8
_PATIENCE = 6
_ERRORS_WHEN_STUCK = 4  # where no step at all gains, the predicted gain is the gradient's own error

Matrix = TypeVar("Matrix", Floats, Curvature)


@dataclass(frozen=True)
class Evaluation(Generic[Matrix]):
    """An objective at one point. Parameters must be scaled so that a step of 1 is a large one."""

    value: float
    gradient: Floats
    information: Callable[[], Matrix]  # a positive semi-definite guess at minus the Hessian
    undo: Callable[[], None] = lambda: None  # puts back the nodes that a refused step has moved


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
    quadrature_error: float = 0.0,
    learn_below: float = 5.0,
    memory: int = 25,
    longest_step: float = 1.0,
    max_iterations: int = 500,
    progress: Progress = silent,
) -> Optimum:
    """BFGS updates begin when a step would gain less than `learn_below`.

    A `curvature` from a similar problem replaces the objective's guess. A search that stalls,
    having had less than the `quadrature_error` to gain, has converged.
    """
    point, here = start, objective(start)
    secants: deque[tuple[Floats, Floats]] = deque(maxlen=memory)
    trace: list[float] = []
    radius, first_gain, least_gain = longest_step, 0.0, np.inf
    for iteration in range(1, max_iterations + 1):
        trace.append(here.value)
        guess = _damped(here.information()) if curvature is None else Curvature.of(curvature)
        matrix = _updated(guess, secants)
        try:
            step = matrix.solve(here.gradient)
        except np.linalg.LinAlgError:
            step = np.zeros_like(point)
        if not here.gradient @ step > 0:  # rounding in the updates has cost it its definiteness
            secants.clear()
            matrix, step = guess, guess.solve(here.gradient)
        gain = 0.5 * float(here.gradient @ step)
        stalled = iteration > _PATIENCE and max(trace) < max(trace[:-_PATIENCE]) + tolerance
        first_gain, least_gain = max(first_gain, gain), min(least_gain, gain)
        if gain < tolerance or (stalled and least_gain < quadrature_error):
            return Optimum(point, here.value, matrix.dense(), True, tuple(trace))
        done = np.log(first_gain / least_gain) / np.log(2 * first_gain / tolerance)
        progress(done, f"Fitting, iteration {iteration}")
        learning = bool(secants) or gain < learn_below or curvature is not None
        for _ in range(_MAX_TRIALS):
            step = _within(radius, step, matrix, here.gradient)
            there = objective(point + step)
            change = here.gradient - there.gradient
            if learning and np.isfinite(there.value + change.sum()):
                secants.append((step, change))
            if _improves(here, there, step, max(trace), quadrature_error):
                break
            there.undo()
            radius = 0.4 * np.abs(step).max()
        else:
            radius = 0.0
        if radius < _MIN_STEP:  # the value and the gradient disagree, so it would only creep
            converged = least_gain < _ERRORS_WHEN_STUCK * quadrature_error
            return Optimum(point, here.value, matrix.dense(), converged, tuple(trace))
        point, here, radius = point + step, there, min(2.5 * radius, longest_step)
    return Optimum(point, here.value, matrix.dense(), False, tuple(trace))


def observed_information(objective: Objective, point: Floats, step: float = 1e-4) -> Floats:
    """Minus the Hessian, by differences of the gradient."""
    gradient = objective(point).gradient
    offsets = step * np.eye(len(point))
    matrix = np.array([gradient - objective(point + offset).gradient for offset in offsets]) / step
    return (matrix + matrix.T) / 2


def _damped(information: Floats | Curvature) -> Curvature:
    # The outer product is singular where parameters outnumber subjects.
    matrix = Curvature.of(information)
    return matrix.plus_diagonal(1e-4 * matrix.diagonal() + 1e-6)


def _within(radius: float, step: Floats, matrix: Curvature, gradient: Floats) -> Floats:
    damping = 0.0
    while (excess := np.abs(step).max() / radius) > 1:
        damping = max(3 * damping, 0.3 * (excess - 1) * (gradient @ step) / (step @ step), 0.5)
        step = matrix.plus_diagonal(np.full(len(step), damping)).solve(gradient)
    return step


def _improves(here: Evaluation, there: Evaluation, step: Floats, best: float, error: float) -> bool:
    slope, gain = float(here.gradient @ step), there.value - here.value
    # Adaptive quadrature moves its nodes with the parameters, which disturbs small differences of
    # the objective; the mean of the two slopes measures a short step more exactly.
    by_slopes = 0.5 * (slope + float(there.gradient @ step))
    short = slope < max(1, 2 * error) and there.value > best - 1 - error
    improves = gain > 1e-4 * slope or (short and by_slopes > 0)
    return improves and bool(np.isfinite(by_slopes + gain))


def _updated(matrix: Curvature, secants: Sequence[tuple[Floats, Floats]]) -> Curvature:
    """After a BFGS update for each secant, damped as by Powell to stay positive definite."""
    if not secants:
        return matrix
    pulls = matrix.times(np.array([step for step, _ in secants]))
    added, removed = np.zeros((2, *pulls.shape))
    for i, (step, change) in enumerate(secants):
        predicted = pulls[i] + (added @ step) @ added - (removed @ step) @ removed
        expected, seen = float(step @ predicted), float(step @ change)
        if not expected > 0:
            continue
        if seen < 0.2 * expected:
            share = 0.8 * expected / (expected - seen)
            change, seen = share * change + (1 - share) * predicted, 0.2 * expected
        added[i], removed[i] = change / np.sqrt(seen), predicted / np.sqrt(expected)
    return matrix.plus(np.vstack([added, removed]), np.repeat([1.0, -1.0], len(secants)))
