import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dps_core.evaluation import metrics

seeds = st.integers(0, 10_000)


@given(seeds)
def test_auc_is_the_mann_whitney_statistic_with_ties(seed):
    rng = np.random.default_rng(seed)
    risk, event = rng.integers(0, 6, 50).astype(float), np.arange(50) < 18
    expected = stats.mannwhitneyu(risk[event], risk[~event]).statistic / (18 * 32)
    assert metrics.auc(risk, event) == pytest.approx(expected)


def test_auc_needs_both_outcomes():
    assert metrics.auc(np.arange(3.0), np.zeros(3, bool)) is None
    assert metrics.multiclass_auc(np.ones((3, 2)), np.zeros(3, int)) is None


def test_multiclass_measures_ignore_class_sizes():
    classes = np.array([0] * 8 + [1, 2])
    chances = np.eye(3)[[0] * 8 + [1, 1]]
    # Pairs (0, 1): 1 and 1; (0, 2): 1 and 1/2; (1, 2): 1/2 and 1/2.
    assert metrics.multiclass_auc(chances, classes) == pytest.approx(4.5 / 6)
    assert metrics.balanced_accuracy(chances.argmax(1), classes) == pytest.approx(2 / 3)


@given(seeds, st.sampled_from([1.0, 2.5, 4.0]))
def test_event_rate_is_kaplan_meier(seed, horizon):
    rng = np.random.default_rng(seed)
    years, event = rng.integers(1, 12, 60) / 2, rng.random(60) < 0.5
    curve = stats.ecdf(stats.CensoredData.right_censored(years, ~event)).cdf
    assert metrics.event_rate(years, event, horizon) == pytest.approx(curve.evaluate(horizon))


def test_weights_recover_the_auc_that_censoring_hides():
    rng = np.random.default_rng(0)
    risk = rng.normal(size=40_000)
    onset, leaves = rng.exponential(6 * np.exp(-1.5 * risk)), rng.exponential(3, len(risk))
    years, event = np.minimum(onset, leaves), onset <= leaves
    converted, weights = event & (years <= 5), metrics.censoring_weights(years, event, 5)
    truth = metrics.auc(risk, onset <= 5)
    assert metrics.auc(risk, converted, weights) == pytest.approx(truth, abs=0.008)
    assert metrics.auc(risk, converted, 1.0 * (weights > 0)) > truth + 0.015


@given(st.lists(st.floats(0, 1), min_size=1, max_size=80))
def test_risk_groups_share_out_every_row_and_none_is_small(risks):
    groups = metrics.risk_groups(np.array(risks), 10)
    assert sorted(np.concatenate(groups)) == list(range(len(risks)))
    assert min(map(len, groups)) >= min(10, len(risks))
