import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dps_core.cohort.cohort import Cohort, Marker
from dps_core.evaluation.stages import diagnosis_probabilities
from dps_core.model.summary import CohortSummary

DIAGNOSES = ("CN", "MCI", "AD")


def simulated(subjects, seed=0, noise=0.5, lasting=False):
    """Five yearly visits; the diagnosis is the score plus `noise`, cut at 2 and 5."""
    rng = np.random.default_rng(seed)
    years, paces = np.arange(5), rng.normal(0.5, 0.3, (subjects, 1))
    scores = rng.normal(2.5, 2.5, (subjects, 1)) + paces * years
    stages = np.digitize(scores + rng.normal(0, noise, scores.shape), [2, 5])
    if lasting:
        stages = np.maximum.accumulate(stages, axis=1)
    visits = pd.DataFrame(
        {
            "subject": np.repeat([f"{n:05}" for n in range(subjects)], 5),
            "age": (rng.uniform(60, 80, (subjects, 1)) + years).ravel(),
            "diagnosis": np.array(DIAGNOSES)[stages.ravel()],
            "y": scores.ravel() * 123.456,
        }
    )
    cohort = Cohort(visits, (Marker(name="y"),), diagnoses=DIAGNOSES)
    return cohort, scores.ravel(), np.repeat(paces, 5)


def test_summary_recovers_the_cohort():
    cohort, scores, paces = simulated(2000)
    summary = CohortSummary.of(cohort, scores, paces)
    assert (summary.subjects, summary.visits, summary.follow_up) == (2000, 10_000, 4.0)
    assert summary.entry_ages == (60, 80)
    assert summary.thresholds == pytest.approx((2, 5), abs=0.15)
    assert summary.case_mix == tuple(
        cohort.visits["diagnosis"][::5].value_counts()[list(DIAGNOSES)]
    )
    assert summary.usual_paces(3.5) == pytest.approx([0.3, 0.5, 0.7], abs=0.04)
    for each in summary.densities:
        assert np.trapezoid(each.density, summary.score_grid) == pytest.approx(1, abs=0.02)
    assert not np.isin(summary.usual_ranges["y"], cohort.visits["y"]).any()


@given(st.integers(1, 40), st.floats(0, 1), st.floats(0, 1), st.integers(0, 100))
def test_gaps_and_tiny_cohorts_give_a_valid_summary(subjects, unscored, undiagnosed, seed):
    cohort, scores, paces = simulated(subjects, seed)
    rng = np.random.default_rng(seed)
    scores[rng.random(len(scores)) < unscored] = np.nan
    cohort.visits.loc[rng.random(len(scores)) < undiagnosed, "diagnosis"] = None
    summary = CohortSummary.of(cohort, scores, paces)
    assert CohortSummary.model_validate_json(summary.model_dump_json()) == summary
    assert subjects >= 5 or not summary.densities


def test_the_error_of_the_cohorts_scores_is_not_counted_twice():
    cohort, truth, paces = simulated(4000)
    mean, variance = truth.mean(), truth.var()
    trust = variance / (variance + 0.7**2)
    noisy = truth + np.random.default_rng(1).normal(0, 0.7, len(truth))
    estimates, errors = mean + trust * (noisy - mean), np.full(len(truth), 0.7 * trust**0.5)
    grid = np.linspace(3.5, 6.5, 13)

    def worst_gap(errors):
        link = CohortSummary.of(cohort, estimates, paces, errors).diagnosis_link
        return np.abs(link.at_visit(grid)[:, 2] - stats.norm.cdf(grid, 5, 0.5)).max()

    assert worst_gap(errors) < 0.04
    assert worst_gap(None) > 0.08


def test_probabilities_follow_the_current_diagnosis_and_match_what_happens():
    cohort, scores, paces = simulated(3000, lasting=True)
    link = CohortSummary.of(cohort, scores, paces).diagnosis_link
    new, truth, _ = simulated(5000, seed=1, lasting=True)
    stages = new.visits["diagnosis"].map(DIAGNOSES.index).to_numpy()
    now, later = truth[1::5, None], truth[4::5, None]
    chances = diagnosis_probabilities(link, stages[1::5], now, later, np.full(5000, 3.0))
    assert chances.sum(axis=1) == pytest.approx(1)
    for stage in range(3):
        rows = stages[1::5] == stage
        observed = np.bincount(stages[4::5][rows], minlength=3) / rows.sum()
        assert chances[rows].mean(axis=0) == pytest.approx(observed, abs=0.03)
    today = diagnosis_probabilities(link, stages[1::5], now, now, np.zeros(5000))
    assert today == pytest.approx(np.eye(3)[stages[1::5]])


def test_diagnoses_that_never_change_give_no_future_probabilities():
    cohort, scores, paces = simulated(200)
    cohort.visits["diagnosis"] = cohort.visits.groupby("subject")["diagnosis"].transform("first")
    link = CohortSummary.of(cohort, scores, paces).diagnosis_link
    draws = np.full((2, 1), 3.5)
    chances = diagnosis_probabilities(link, np.array([-1, -1]), draws, draws, np.array([0.0, 2.0]))
    assert chances[0].argmax() == 1
    assert np.isnan(chances[1]).all()


def test_a_positive_range_does_not_round_down_to_zero():
    cohort, scores, paces = simulated(200)
    cohort.visits["y"] = np.linspace(8200, 118_000, len(scores))
    assert CohortSummary.of(cohort, scores, paces).usual_ranges["y"] == (8000, 120_000)


@pytest.mark.parametrize("shape", [np.exp, lambda y: -np.exp(y), lambda y: np.maximum(y, 0.7)])
def test_a_skewed_falling_or_floored_marker_can_stand_for_the_score(shape):
    cohort, scores, paces = simulated(2000, noise=1.0)
    cohort.visits["y"] = shape(scores / 3)
    link = CohortSummary.of(cohort, 0 * scores, paces, diagnosis_marker="y").diagnosis_link
    grid = np.linspace(3, 7, 9)
    chances = link.at_visit(shape(grid / 3))[:, 2]
    assert chances == pytest.approx(stats.norm.cdf(grid, 5, 1.0), abs=0.06)
