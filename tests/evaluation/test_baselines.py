import numpy as np
import pandas as pd
import pytest

from dps_core.evaluation.baselines import MixedModel, last_values


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(120), rng.integers(1, 7, 120))
    entry = rng.normal(72, 7, 120)[subject]
    years = pd.Series(subject).groupby(subject).cumcount().to_numpy() * 1.3
    start, slope = rng.multivariate_normal([25, -1], [[4, 0.5], [0.5, 0.4]], 120)[subject].T
    value = start + slope * years - 0.1 * (entry - 72) + rng.normal(0, 1, len(subject))
    value[rng.random(len(value)) < 0.1] = np.nan
    return pd.DataFrame(
        {"subject": [f"{s:03}" for s in subject], "age": entry + years, "y": value}
    ).assign(years=years, entry=entry)


def test_mixed_model_forecasts_as_statsmodels_does(visits):
    from statsmodels.formula.api import mixedlm

    seen = visits.dropna()
    peer = mixedlm("y ~ years * entry", seen, groups="subject", re_formula="~years").fit()
    ours = MixedModel.fit(visits, "y").forecast(visits, seen)
    assert ours == pytest.approx(peer.fittedvalues.clip(seen.y.min(), seen.y.max()), abs=0.01)


def test_mixed_model_does_not_depend_on_units_or_need_ages(visits):
    since_entry = visits.assign(age=visits["years"])
    scaled = since_entry.assign(y=visits["y"] * -1000)
    plain = MixedModel.fit(since_entry, "y").forecast(since_entry, since_entry)
    assert MixedModel.fit(scaled, "y").forecast(scaled, scaled) == pytest.approx(
        plain * -1000, rel=1e-4
    )


def test_a_constant_marker_has_no_mixed_model(visits):
    assert MixedModel.fit(visits.assign(y=3.0), "y") is None


def test_last_value_skips_blanks():
    history = pd.DataFrame({"subject": list("aaab"), "y": [1, 2, np.nan, np.nan]})
    at = pd.DataFrame({"subject": list("bac")})
    np.testing.assert_equal(last_values(history, at, "y"), [np.nan, 2, np.nan])
