import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from dps_core import fit_dps, read_cohort
from dps_core.dps.demo import simulate_with_truth


@pytest.fixture(scope="session")
def demo_with_truth():
    return simulate_with_truth(seed=3)


@pytest.fixture(scope="session")
def demo_model(demo_with_truth):
    return fit_dps(demo_with_truth[0])


@pytest.fixture(scope="session")
def smooth_table():
    """Makes a cohort of three unbounded markers; `hidden` columns hold the truth."""

    def make(subjects=150, seed=0, *, carrier_effect=0.0, visits=5):
        random = np.random.default_rng(seed)
        carrier = random.random(subjects) < 0.4
        start = random.normal(0, 1, subjects)
        rate = 0.25 + 0.05 * start + random.normal(0, 0.1, subjects) + carrier_effect * carrier
        owner, years = np.arange(subjects).repeat(visits), np.tile(np.arange(visits), subjects)
        score = start[owner] + rate[owner] * years
        table = pd.DataFrame(
            {
                "subject": [f"P{i:04}" for i in owner],
                "age": random.normal(70, 5, subjects).round(2)[owner] + years,
            }
        )
        curves = {
            "early": (4, 1.6, -0.4, -2),
            "middle": (-8, 1.2, 0.6, 3),
            "late": (6, 1.4, 1.5, -1),
        }
        for name, (a, b, c, d) in curves.items():
            noise = random.normal(0, 0.06, len(owner)) + random.normal(0, 0.04, subjects)[owner]
            table[name] = d + a * (expit(b * (score - c)) + noise)
        hidden = pd.DataFrame({"score": score, "rate": rate[owner], "carrier": carrier[owner]})
        return table, hidden

    return make


@pytest.fixture(scope="session")
def smooth(smooth_table):
    """The table, its cohort and its model."""
    table = smooth_table()[0]
    cohort = read_cohort(table)
    return table, cohort, fit_dps(cohort)
