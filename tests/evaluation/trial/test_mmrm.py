import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.trial_references import LinearModel, statsmodels_ancova, statsmodels_mmrm
from dps_core import TrialDesign
from dps_core.evaluation.trial import mmrm
from dps_core.evaluation.trial.power import Recruits, Trials, size_for


def trials_of(outcomes=None, seed=0, **settings):
    design = TrialDesign(**settings)
    if outcomes is None:
        years = design.visit_months / 12
        arms = [LinearModel.of().simulate(3000, years, slowing=s) for s in (0, design.slowing)]
        outcomes = np.array([arm.visits["Y"] for arm in arms]).reshape(2, -1, len(years))
    return Trials(outcomes, design, np.random.default_rng(seed))


def test_the_mmrm_is_that_of_statsmodels_on_the_same_trials():
    trials = trials_of(dropout=0.25, allocation=2, every=8)
    recruits = trials.recruit(2, 0, 90)
    ours = trials.analyse(recruits)
    assert set(recruits.attended[0]) == {0, 1, 2, 3}
    for trial in range(2):
        theirs = statsmodels_mmrm(trials, recruits, trial)
        assert ours.difference[trial] == pytest.approx(theirs.difference, abs=1e-3 * theirs.error)
        assert ours.error[trial] == pytest.approx(theirs.error, rel=5e-3)


@pytest.mark.parametrize("settings", [{"analysis": "ancova", "dropout": 0.2}, {"dropout": 0}])
def test_completers_give_the_ancova_of_statsmodels(settings):
    trials = trials_of(**settings)
    recruits = trials.recruit(20, 0, 41)
    ours = trials.analyse(recruits)
    theirs = [statsmodels_ancova(trials, recruits, trial) for trial in range(20)]
    np.testing.assert_allclose(np.transpose([*ours[:2], ours.p_values]), theirs, rtol=1e-8)


@given(st.floats(-6, 6), st.floats(-1e4, 1e4), st.integers(0, 99))
def test_units_and_origin_change_no_test(log_unit, origin, seed):
    outcomes = np.random.default_rng(seed).normal(size=(2, 200, 5)).cumsum(axis=-1)
    trials = [trials_of(each, seed) for each in (outcomes, (outcomes + origin) * 10**log_unit)]
    first, second = (each.analyse(each.recruit(5, 0, 60)).p_values for each in trials)
    np.testing.assert_allclose(first, second, rtol=1e-6, equal_nan=False)


def test_a_trial_that_grows_is_the_trial_recruited_at_once():
    trials = trials_of(allocation=1.5)
    early, late = trials.recruit(3, 0, 33), trials.recruit(3, 33, 80)
    sums = mmrm.new_sums(3, trials.rows)
    trials.analyse(early, sums)
    together = Recruits(*(np.hstack(pair) for pair in zip(early, late, strict=True)))
    assert together.arms.sum() == 48
    np.testing.assert_allclose(trials.analyse(late, sums), trials.analyse(together))


def test_a_baseline_that_is_the_same_for_all_is_left_out():
    outcomes = np.random.default_rng(0).normal(size=(2, 500, 5))
    outcomes[..., 0] = 0.1
    trials = trials_of(outcomes, dropout=0)
    recruits = trials.recruit(1, 0, 100)
    last = outcomes[recruits.arms, recruits.picks[0], -1]
    expected = last[recruits.arms == 1].mean() - last[recruits.arms == 0].mean()
    assert trials.analyse(recruits).difference == pytest.approx([expected])


def test_what_cannot_be_analysed_rejects_nothing():
    assert trials_of(np.ones((2, 50, 5))).rejection_rates([40], 100) == [0]
    assert trials_of(slowing=1, every=1).rejection_rates([12, 200], 100).tolist() == [0, 1]


def test_subjects_leave_at_the_yearly_rate():
    attended = trials_of(dropout=0.2).recruit(100, 0, 1000).attended
    present = [(attended >= visit).mean() for visit in (1, 2, 3, 4)]
    assert present == pytest.approx([0.8**0.5, 0.8, 0.8**1.5, 0.64], abs=0.005)


def test_the_size_is_read_where_the_curve_first_reaches_the_power():
    sizes, rates = [100, 400, 900], np.array([0.158655, 0.5, 0.841345])  # z = root / 10 − 2
    assert size_for(0.691462, sizes, rates) == pytest.approx(625, rel=1e-4)
    assert size_for(0.1, sizes, rates) == pytest.approx(100)
    assert size_for(0.9, sizes, rates) is None
