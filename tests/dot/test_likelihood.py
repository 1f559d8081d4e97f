import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.special import expit
from scipy.stats import norm

from dps_core.dot.estimation.data import prepare
from dps_core.dot.estimation.maximisation import Likelihood
from dps_core.dot.estimation.published import PUBLISHED
from dps_core.dot.likelihood import curve, observation
from dps_core.dot.likelihood.observation import Scale
from dps_core.dot.likelihood.quadrature import COARSE, SLICED, Rule
from dps_core.dot.options import DotOptions
from dps_core.dot.prediction.individuals import Individuals
from tests.dot import reference


def burden(clock, onset, rate, alpha):
    return curve.burden(curve.time_in_disease(clock, onset)[0], rate, alpha)[0]


def test_the_closed_form_gives_the_known_values():
    known = {
        15.0: 0.02040844,
        16.1: 0.13465616,
        18.0: 0.74011058,
        21.7: 2.39536737,
        26.0: 4.75756059,
    }
    for clock, value in known.items():
        assert burden(clock, 16.1, 0.373, 0.0499) == pytest.approx(value, abs=1e-8)


@given(
    st.floats(5, 45), st.floats(8, 35), st.floats(0.05, 1), st.sampled_from([0, 1e-6, 0.01, 0.2])
)
def test_the_closed_form_solves_the_differential_equation(clock, onset, rate, alpha):
    def slope(time, amount):
        return (rate + alpha * amount) * time**30 / (onset**30 + time**30)

    solved = solve_ivp(slope, (0, clock), [0], "DOP853", rtol=1e-11, atol=1e-12, max_step=1).y[
        0, -1
    ]
    assert burden(clock, onset, rate, float(alpha)) == pytest.approx(solved, rel=1e-7, abs=1e-9)


@given(st.floats(-60, 60), st.floats(0.01, 5) | st.just(2000.0))
def test_an_interval_has_its_normal_mass_far_into_the_tails(low, width):
    def log_mass(mean, log_sd):
        ends = (np.array([low, low + width]) - mean) / np.exp(log_sd)
        near, far = norm.logsf(ends if ends.sum() > 0 else -ends[::-1])
        return near + np.log(-np.expm1(far - near))

    value, by_mean, by_sd = observation.interval(low, low + width)
    assert value == pytest.approx(log_mass(0, 0), abs=1e-6)
    slopes = [(log_mass(*step) - log_mass(*-step)) / 2e-5 for step in 1e-5 * np.eye(2)]
    assert [by_mean, by_sd] == pytest.approx(slopes, rel=1e-4, abs=1e-4)


@given(st.sampled_from([(0, 18, 0.5), (30, 0, 1), (-5, 5, 0.1), (0, 1, 0.001)]), st.floats(-12, 12))
def test_a_measurement_lies_in_the_interval_of_its_score(ends, logit):
    scale = Scale(name="score", best=ends[0], worst=ends[1], step=ends[2])
    low, high = scale.intervals(scale.rounded(scale.exact(np.array([logit]))))
    assert low - 1e-9 <= logit <= high + 1e-9


def test_scores_near_the_end_of_a_fine_scale_count_as_one():
    scale = Scale(name="score", best=0, worst=1, step=0.001)
    low, high = expit(scale.intervals(np.array([0, 0.004, 0.006, 1])))
    assert low == pytest.approx([0, 0, 0.0055, 0.9945])
    assert high == pytest.approx([0.0055, 0.0055, 0.0065, 1])


def test_the_step_ignores_prorated_scores_and_sees_continuous_ones():
    whole = np.append(np.arange(60.0), [12.7, 33.1])
    assert Scale.of("score", 0, 70, whole).step == 1
    assert Scale.of("score", 0, 70, np.random.default_rng(0).uniform(0, 70, 50)).step == 0.07


@pytest.mark.parametrize(("onset_sd", "every"), [(0.015, 10), (0.1, 40)])
def test_quadrature_agrees_with_brute_force(small, onset_sd, every):
    population = PUBLISHED.with_values({"onset_sd": onset_sd})
    study = prepare(small, DotOptions())
    individuals = Individuals(study, population)
    found, histories = individuals.posterior, study.histories
    scores = study.cohort.visits["CDRSB"].to_numpy()
    floor, ceiling = (histories.owners[pick(scores)] for pick in (np.argmin, np.argmax))
    doubtful = np.abs(found.p_slow - 0.5).argmin()
    errors = []
    for patient in (floor, ceiling, doubtful, *range(0, 120, every)):
        rows = (histories.owners == patient) & histories.counted
        value, p_slow, onset = reference.posterior(
            population.values, study.entry.iloc[patient], histories.years[rows], scores[rows]
        )
        errors.append(abs(found.log_likelihood[patient] - value))
        assert found.p_slow[patient] == pytest.approx(p_slow, abs=0.005)
        assert individuals.years_since_onset[0][patient] == pytest.approx(22 - onset, abs=0.01)
    assert max(errors) < 0.05
    assert np.median(errors) < 0.002


@pytest.mark.parametrize(("onset_sd", "rule"), [(0.015, Rule((3, 7, 15))), (0.08, SLICED)])
def test_the_gradient_is_that_of_the_likelihood(small, onset_sd, rule):
    # The slow rate is over the fast one, so that the order's penalty acts.
    population = PUBLISHED.with_values({"slow_rate": 0.39, "onset_sd": onset_sd})
    # Near the floor, the quadrature's own error would hide a small fault in the algebra.
    clear = small.where(small.visits.groupby("subject")["CDRSB"].transform("min") >= 2.5)
    likelihood = Likelihood(prepare(clear, DotOptions()), population, frozenset(), {}, rule)
    point = likelihood.start
    here = likelihood(point)
    steps = 0.01 * np.eye(len(point))
    slopes = [(likelihood(point + s).value - likelihood(point - s).value) / 0.02 for s in steps]
    assert np.abs((here.gradient - slopes) / np.sqrt(np.diag(here.information()))).max() < 0.02


def test_a_bootstrap_weight_of_two_is_the_patient_twice(small):
    likelihood = Likelihood(prepare(small, DotOptions()), PUBLISHED, frozenset(), {}, COARSE)
    point, weights = likelihood.start, np.arange(120.0) % 3
    expected = (
        weights @ likelihood.integrals(point).log_likelihood + likelihood.penalty(point).value
    )
    assert likelihood.changed(weights=weights)(point).value == pytest.approx(expected)
