"""A cohort that the paper's curve does not describe: each patient has a pace, and wanders."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from dps_core import TrialDesign, plan_trial
from dps_core.dot.analysis import Analysis
from dps_core.dot.fit import fit_dot
from dps_core.evaluation.patient.outlook import Outlook
from dps_core.figures.dot.headline import headline
from dps_core.figures.patient import words
from dps_core.model.predictive_check import PredictiveCheck

YEARS = np.array([0, 0.5, 1, 1.5, 2, 3, 4])


def clinic(patients, seed):
    random, shape = np.random.default_rng(seed), (patients, len(YEARS))
    paces = random.lognormal(-1.1, 0.5, (patients, 1)) * (random.random((patients, 1)) > 0.2)
    wander = (random.normal(0, 0.12, shape) * np.sqrt(np.diff(YEARS, prepend=0))).cumsum(axis=1)
    lost = expit(random.uniform(-3, -1, (patients, 1)) + paces * YEARS + wander)
    columns = {
        "subject": np.arange(patients).repeat(len(YEARS)),
        "age": random.normal(73, 6, (patients, 1)) + YEARS,
        "CDRSB": (np.round(2 * random.normal(18 * lost, 0.4 + lost)) / 2).clip(0, 18),
        "MMSE": np.round(random.normal(30 - 30 * lost, 1.5)).clip(0, 30),
    }
    return pd.DataFrame({name: np.ravel(values) for name, values in columns.items()})


@pytest.fixture(scope="module")
def fits():
    return {score: fit_dot(clinic(300, 0), score=score) for score in ("CDRSB", "MMSE")}


def visits_of(scores, name="CDRSB"):
    return pd.DataFrame({"subject": "new", "age": 72.0 + np.arange(len(scores)), name: scores})


@pytest.mark.parametrize("name", ["CDRSB", "MMSE"])
def test_the_worst_score_is_forecast_as_surely_as_the_one_before_it(fits, name):
    model, at = fits[name], pd.DataFrame({"subject": "new", "age": [72.1, 73, 75]})
    scale = model.population.scale
    worst, before = (visits_of([scale.worst - scale.sign * scale.step * n], name) for n in (0, 1))
    band = model.forecast(worst, at)[[f"{name}_low", f"{name}_high"]]
    assert (band - scale.worst).abs().max(axis=None) <= 0.12 * scale.span
    assert Outlook.of(model, worst).pace.high < 2 * Outlook.of(model, before).pace.high


@pytest.mark.parametrize("scores", [[10] * 4, [4] * 4, [6, 5, 4, 3], [0.5] * 4])
def test_a_flat_patient_is_slow_on_both_cards(fits, scores):
    outlook = Outlook.of(fits["CDRSB"], visits_of(scores))
    assert words.pace(outlook).headline == "Probably slower than others"
    assert outlook.staged["p_slow"].iloc[-1] > 0.7


@pytest.mark.parametrize("first", [1, 4, 7, 10])
def test_a_flatter_history_never_lowers_the_chance_of_being_slow(fits, model, first):
    for each in (fits["CDRSB"], model):
        chances = [
            each.stage(visits_of(first + slope * np.arange(4)).assign(**others))["p_slow"][0]
            for slope in (2.5, 2, 1.5, 1, 0.5, 0)
            for others in [dict.fromkeys((m.name for m in each.entry_markers), np.nan)]
        ]
        assert np.diff(chances).min() > -0.01
        assert chances[0] < 0.1 < 0.6 < chances[-1]


@pytest.mark.parametrize("name", ["CDRSB", "MMSE"])
def test_simulated_patients_change_as_the_truth_does(fits, name):
    def standardised(visits):
        scores = visits[name].to_numpy().reshape(-1, len(YEARS))
        change = scores[:, 4] - scores[:, 0]
        return change.mean() / change.std()

    simulated, true = fits[name].simulate(10_000, YEARS).visits, clinic(10_000, 1)
    assert (standardised(true) / standardised(simulated)) ** 2 == pytest.approx(1, abs=0.3)
    assert not PredictiveCheck.of(fits[name]).gap(name, 2).fails


def test_the_results_class_the_cohort_as_staging_does(fits):
    cohort = clinic(300, 0)
    found = Analysis(fits["CDRSB"], cohort).patients.set_index("subject")["p_slow"]
    staged = fits["CDRSB"].stage(cohort).groupby("subject")["p_slow"].first()
    assert (found - staged).abs().quantile(0.95) < 0.05


def test_a_failed_check_is_in_the_headline_and_has_advice_that_fits(fits):
    model = fits["CDRSB"]
    assert headline(model).count(". ") == 2
    assert "300 patients: simulations reproduce" in headline(model)
    changes = [each.model_copy(update={"mean": 2 * each.mean}) for each in model.cohort.changes]
    wrong = model.model_copy(
        update={"cohort": model.cohort.model_copy(update={"changes": changes})}
    )
    assert "simulations miss the cohort's change" in headline(wrong)
    refusal = plan_trial(wrong, TrialDesign(precision="quick")).messages[0]
    assert "sized by formula" in refusal and "the one marker" not in refusal


def test_nothing_is_said_of_covariates_that_the_cohort_never_had(fits):
    assert not [each for each in fits["CDRSB"].findings if "FAQ" in each or "RHPNM" in each]


def test_only_the_stage_that_is_shown_is_judged_unusual(fits):
    model, visits = fits["CDRSB"], visits_of([0.5] * 4)
    first, *_, latest = model.stage(visits)["years_since_onset"]
    for low, warns in ((first + 1, False), (latest + 1, True)):
        summary = model.cohort.model_copy(update={"usual_scores": (low, 20.0)})
        said = model.model_copy(update={"cohort": summary}).stage(visits)["unlike_cohort"][0]
        assert ("the stage" in said) == warns
