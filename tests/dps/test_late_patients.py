"""Patients who are first seen later in the disease than anyone entered the cohort."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from dps_core import fit_dps
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import population


@pytest.fixture(scope="module")
def mild_at_entry():
    random = np.random.default_rng(3)
    owner, years = np.arange(200).repeat(5), np.tile(np.arange(5.0), 200)
    course = random.uniform(0, 3, 200)[owner] + random.lognormal(-0.4, 0.6, 200)[owner] * years
    table = pd.DataFrame({"subject": owner, "age": random.normal(72, 6, 200)[owner] + years})
    for name, best, span in ("MMSE", 30, -30), ("ADAS11", 5, 60):
        noise = random.normal(0, 0.05, len(owner)) + random.normal(0, 0.03, 200)[owner]
        table[name] = (best + span * (expit((course - 6) / 2) + noise)).round().clip(0, 70)
    table["MMSE"] = table["MMSE"].clip(upper=30)
    assert table.groupby("subject")["MMSE"].first().min() > 18
    return fit_dps(table)


def test_one_very_ill_visit_is_staged_late_and_does_not_recover(mild_at_entry):
    visits = pd.DataFrame({"subject": list("abcde"), "age": 72.0, "MMSE": [20, 16, 12, 8, 4]})
    assert (np.diff(mild_at_entry.stage(visits)["score"]) > 0.5).all()
    later = mild_at_entry.forecast(visits, visits[["subject"]].assign(age=73.0))
    assert (later["MMSE"] <= visits["MMSE"] + 1).all()


@pytest.mark.parametrize("late_share", [0.0, 0.3])
def test_the_density_of_start_and_rate_sums_to_one(mild_at_entry, late_share):
    parameters, lanes = mild_at_entry.unpacked.subtypes[0].population, np.zeros(at.USUAL + at.LANES)
    etas, step = np.linspace(-6, 6, at.LANES, retstep=True)
    lanes[at.ETA :][: at.LANES], total = etas * parameters[at.RATE_SD], 0.0
    for start in np.arange(-8, 60, 0.05):
        lanes[at.START :][: at.LANES] = start
        population.forward(parameters, np.array([1.0, 0, 0]), late_share, lanes)
        total += np.exp(lanes[at.DENSITY :][: at.LANES]).sum()
    assert total * 0.05 * step * parameters[at.RATE_SD] == pytest.approx(1, abs=0.01)
