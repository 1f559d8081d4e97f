from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

from benchmarks.trial_references import LinearModel
from dps_core.cohort.cohort import Covariate
from dps_core.evaluation import metrics
from dps_core.evaluation.baselines import cox_risks
from dps_core.evaluation.held_out.events import Landmarks, unaware
from dps_core.model.base import Capabilities


def true_risk(values, years):
    return -np.expm1(-0.08 * np.exp(0.8 * values) * years)


def followed(subjects, seed=0):
    """Each one's value, time of death, and years and outcome as a study sees them."""
    random = np.random.default_rng(seed)
    values, left = random.normal(size=subjects), random.uniform(0, 16, subjects)
    died = random.exponential(size=subjects) / (0.08 * np.exp(0.8 * values))
    return values, died, np.minimum(died, left), died < left


def test_scores_under_censoring_are_those_of_full_follow_up():
    values, died, years, event = followed(40_000)
    outcome, risk, case = metrics.Censored(years, event, 5), true_risk(values, 5), died <= 5
    assert outcome.censored > 8000
    assert outcome.auc(risk) == pytest.approx(metrics.auc(risk, case), abs=0.005)
    assert outcome.brier(risk) == pytest.approx(np.mean((case - risk) ** 2), abs=0.002)
    for group in outcome.calibration(risk, 1000):
        assert group.observed == pytest.approx(group.predicted, abs=0.03)
    low, high = outcome.interval(outcome.brier, risk / 2, risk, seed=0)
    assert 0 < low < outcome.brier(risk / 2) - outcome.brier(risk) < high


def test_the_cox_baseline_finds_the_true_risks():
    values, _, years, event = followed(1500)
    known, new = pd.DataFrame({"x": values, "same": 1.0}), np.array([-1, 0, 1, np.nan])
    risks = cox_risks(known, years, event, pd.DataFrame({"x": new, "same": 1.0}), 5)
    assert risks == pytest.approx(true_risk(np.nan_to_num(new), 5), abs=0.04)
    flat = cox_risks(known[["same"]], years, event, known[["same"]][:1], 5)
    curve = SurvfuncRight(years, event)
    assert flat[0] == pytest.approx(1 - curve.surv_prob[curve.surv_times <= 5][-1], abs=0.001)


class TrueRisks(LinearModel):
    @property
    def capabilities(self):
        return Capabilities(events=("death",))

    def forecast(self, visits, at):
        assert "exit" not in visits.visits
        known = visits.visits.groupby("subject").last().loc[at["subject"]]
        assert np.allclose(at["age"].to_numpy() - known["age"], 5)
        return at.assign(p_death=true_risk(known["Y"].to_numpy(), 5))


def test_risks_are_tested_at_landmarks_from_earlier_visits_alone():
    values, _, years, event = followed(4000)
    model, times = TrueRisks.of(), np.array([0, 0.7, 5.5])
    cohort = model.simulate(4000, times)
    ends = {"exit_age": years, "exit": np.where(event, "death", None), "Y": values}
    visits = cohort.visits.assign(**{name: each.repeat(3) for name, each in ends.items()})
    visits.loc[visits["age"] > 5, "Y"] = 9.0  # after every landmark
    cohort = replace(cohort, visits=visits, events=("death",))
    cohort = cohort.where(visits["age"] < visits["exit_age"])
    landmarks, half = Landmarks.of(cohort), cohort.visits["subject"].astype(int) % 2 == 0
    parts = [unaware(cohort.where(each)) for each in (half, ~half)]
    found = landmarks.accuracies(pd.concat(landmarks.predict(model, *parts)), 0)
    assert [(each.landmark, each.years) for each in found] == [(1, 5), (3, 5), (5, 5)]
    for each in found:
        assert each.subjects == (years[1::2] > each.landmark).sum()
        assert each.auc_interval[0] < each.auc < each.auc_interval[1] and each.auc > 0.65
        assert each.baseline_auc == pytest.approx(each.auc, abs=0.01)
        assert each.baseline_brier == pytest.approx(each.brier, abs=0.01)


def test_cox_has_the_covariates_and_a_landmark_that_is_left_out_is_named():
    values, _, years, event = followed(2000)
    model, sex = TrueRisks.of(), np.where(values > 0, "M", "F")
    cohort = model.simulate(2000, np.array([0.0]))
    kinds = np.where(event & (years < 9), "death", None)
    visits = cohort.visits.assign(exit_age=years.clip(max=9), exit=kinds, sex=sex, Y=0.0)
    facts = (Covariate(name="sex", levels=("F", "M")),)
    cohort = replace(cohort, visits=visits, events=("death",), covariates=facts)
    landmarks, half = Landmarks.of(cohort), visits["subject"].astype(int) % 2 == 0
    parts = [unaware(cohort.where(each)) for each in (half, ~half)]
    found = landmarks.accuracies(pd.concat(landmarks.predict(model, *parts)), 0)
    assert [each.baseline_auc > 0.6 for each in found] == [True, True]
    assert "not scored from year 5." in landmarks.left_out(found)[0]
