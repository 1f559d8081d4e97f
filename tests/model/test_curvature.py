import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import block_diag

from dps_core.model.curvature import Curvature


@given(st.lists(st.integers(1, 5), min_size=1, max_size=4), st.integers(0, 6), st.integers(0, 99))
def test_it_acts_as_the_dense_matrix(sizes, terms, seed):
    random, size = np.random.default_rng(seed), sum(sizes)
    blocks = [root.T @ root for root in (random.normal(size=(2 * n, n)) for n in sizes)]
    vectors, weights = random.normal(size=(terms, size)), random.choice([-0.01, 0, 3], terms)
    diagonal, rows = random.uniform(2, 3, size), random.normal(size=(2, size))
    dense = block_diag(*blocks) + vectors.T @ np.diag(weights) @ vectors + np.diag(diagonal)
    matrix = Curvature.of_blocks(blocks).plus(vectors, weights).plus_diagonal(diagonal)
    np.testing.assert_allclose(matrix.dense(), dense, atol=1e-12)
    np.testing.assert_allclose(matrix.diagonal(), np.diag(dense))
    np.testing.assert_allclose(matrix.times(rows), rows @ dense)
    np.testing.assert_allclose(matrix.times(rows[0]), dense @ rows[0])
    np.testing.assert_allclose(matrix.solve(rows[0]), np.linalg.solve(dense, rows[0]))
