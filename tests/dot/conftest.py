import pytest

from dps_core.dot.demo import simulate_with_truth
from dps_core.dot.fit import fit_dot


@pytest.fixture(scope="session")
def simulated():
    return simulate_with_truth(560, seed=3, controls=60)


@pytest.fixture(scope="session")
def cohort(simulated):
    return simulated[0]


@pytest.fixture(scope="session")
def model(cohort):
    return fit_dot(cohort)


@pytest.fixture(scope="session")
def small():
    return simulate_with_truth(120, seed=1, controls=40)[0]
