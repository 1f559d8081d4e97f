import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dps_core.model.base import quantiles_of
from dps_core.model.points import even_normals, heavy_tailed


@given(st.integers(0, 1000))
def test_without_ties_they_are_the_usual_quantiles(seed):
    draws, levels = np.random.default_rng(seed).random((3, 1000)), [0.05, 0.5, 0.95]
    usual = np.quantile(draws, levels, axis=-1).T
    np.testing.assert_allclose(quantiles_of(draws, levels), usual, atol=0.01)


@pytest.mark.parametrize(("zeros", "low"), [(6, 1), (9, 1), (12, 0)])
def test_with_ties_the_share_left_outside_is_the_nearer_one(zeros, low):
    draws = np.repeat([0.0, 1.0], [zeros, 100 - zeros])
    assert quantiles_of(draws, [0.05]) == [low]


def test_even_points_are_standard_normal():
    points = even_normals(1024, 3)
    np.testing.assert_allclose(points.mean(axis=0), 0, atol=1e-12)
    np.testing.assert_allclose(np.cov(points.T), np.eye(3), atol=0.05)


def test_heavy_tailed_points_reweight_to_a_standard_normal():
    *points, minus_log_density = heavy_tailed(4096, 3, 1.1, 2.4, 0.2).T
    weights = np.exp(minus_log_density - 0.5 * np.square(points).sum(axis=0))
    assert weights.mean() == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose(np.square(points) @ weights / weights.sum(), 1, atol=0.04)
