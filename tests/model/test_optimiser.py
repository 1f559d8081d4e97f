import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import rosen, rosen_der

from dps_core.model.optimiser import Evaluation, maximise, observed_information


def quadratic(seed, size=6):
    random = np.random.default_rng(seed)
    root, top = random.normal(size=(2 * size, size)), random.normal(0, 2, size)
    matrix = 20 * root.T @ root

    def objective(x):
        pull = matrix @ (top - x)
        return Evaluation(-0.5 * (top - x) @ pull, pull, lambda: np.diag(np.diag(matrix)))

    return objective, top, matrix


@given(st.integers(0, 1000))
def test_it_climbs_to_the_top_from_a_poor_guess_at_curvature(seed):
    objective, top, _ = quadratic(seed)
    found = maximise(objective, np.zeros(6), tolerance=1e-9)
    assert found.converged
    np.testing.assert_allclose(found.parameters, top, atol=1e-3)
    assert (np.diff(found.trace) >= 0).all()


def valley(x):
    return Evaluation(-rosen(x), -rosen_der(x), lambda: 100 * np.eye(len(x)))


def test_it_follows_a_curved_valley():
    found = maximise(valley, np.array([-1.2, 1.0]), tolerance=1e-10)
    assert found.parameters == pytest.approx([1, 1], abs=1e-3)


def test_running_out_of_iterations_is_not_convergence():
    assert not maximise(valley, np.array([-1.2, 1.0]), max_iterations=2).converged


def test_it_steps_back_from_where_the_objective_is_undefined():
    def objective(x):
        value = 50 * (np.log(x[0]) - 10 * x[0]) if x[0] > 0 else np.nan
        return Evaluation(value, 50 * (1 / x - 10), lambda: np.eye(1))

    assert maximise(objective, np.array([0.6])).parameters == pytest.approx([0.1], abs=1e-3)


def test_observed_information_is_the_hessian():
    objective, top, matrix = quadratic(0)
    np.testing.assert_allclose(observed_information(objective, top), matrix, atol=1e-6)


def test_a_gradient_that_the_value_belies_ends_the_climb_unconverged():
    points = []

    def cliff(point):
        points.append(point)
        return Evaluation(-10.0 * (point[0] > 0.3), np.array([1.0]), lambda: np.eye(1))

    found = maximise(cliff, np.zeros(1))
    assert not found.converged
    assert found.parameters[0] == pytest.approx(0.3, abs=1e-4)
    assert len(points) < 60
