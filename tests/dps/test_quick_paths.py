"""Forecasts and validation take a short cut, and must get the numbers of the patient page."""

import numpy as np
import pandas as pd
import pytest

from dps_core.dps.likelihood import arrays as at


@pytest.mark.parametrize("dropout", [False, True])
def test_quick_paths_have_the_draws_of_whole_paths(smooth, dropout):
    _, cohort, model = smooth
    if dropout:
        row = np.zeros(at.RATIO)
        row[at.ON_SCORE], row[at.BASELINE :] = 1.0, -1.0
        estimates = model.estimates.model_copy(update={"dropout": tuple(row)})
        model = model.model_copy(update={"estimates": estimates})
    patients = cohort.where(cohort.visits.index.to_series() < 12)
    asked = pd.DataFrame({"subject": ["P0002", "nobody", "P0000", "P0002"], "age": [80, 80, 85, 9]})
    whole, quick = model.paths(patients, asked), model.quick_paths(patients, asked)
    assert model.capabilities.dropout == dropout and np.isfinite(whole.measured[0]).all()
    for name in "score", "measured":
        np.testing.assert_allclose(*(np.sort(getattr(each, name)) for each in (quick, whole)))
    np.testing.assert_array_equal(
        model.quick_paths(patients, asked, markers=False).score, quick.score
    )
