import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from dps_core.dot.demo import simulate_with_truth
from dps_core.dot.estimation.published import PUBLISHED
from dps_core.dot.fit import fit_dot
from dps_core.dot.prediction import own_course
from dps_core.dot.prediction.entry import EntryDistribution
from dps_core.errors import InputError
from dps_core.model_file import parse_model
from tests.dot import reference

ENTRY = {"CDRSB": 1.5, "ADAS11": 11.0, "MMSE": 27.0, "FAQ": 2.0, "RHPNM": 0.9}


def patient(*scores, **entry):
    later = [{"CDRSB": score} for score in scores]
    return pd.DataFrame([ENTRY | entry, *later]).assign(subject="new", age=lambda t: 70.0 + t.index)


@pytest.fixture(scope="module")
def unseen():
    return simulate_with_truth(400, seed=9)


@pytest.fixture(scope="module")
def certain(model):
    """The published values, known exactly."""
    tiny = 1e-12 * np.eye(len(model.uncertainty.free))
    uncertainty = model.uncertainty.model_copy(update={"covariance": tiny.tolist()})
    shares = (0.0,) * len(own_course.KINDS)
    known = {"population": PUBLISHED, "uncertainty": uncertainty, "own_course_shares": shares}
    return model.model_copy(update=known)


def test_new_patients_get_their_class_and_onset(model, unseen):
    cohort, truth = unseen
    first = model.stage(cohort).groupby("subject").first()
    mci = cohort.visits.groupby("subject")["diagnosis"].first() == "MCI"
    assert ((first["p_slow"] > 0.5) == truth["slow"])[mci].mean() >= 0.95
    assert 0.72 < ((first["p_slow_at_entry"] > 0.5) == truth["slow"])[mci].mean() < 0.87
    assert first["years_since_onset"].corr(truth["years_since_onset"]) >= 0.95


def test_forecasts_from_two_visits_beat_the_last_value_and_entry_alone(model, unseen):
    visits = unseen[0].visits
    place = visits.groupby("subject").cumcount()
    future = visits[place >= 2].reset_index(drop=True)
    two, one = (model.forecast(visits[place < count], future) for count in (2, 1))
    last = future["subject"].map(visits[place == 1].set_index("subject")["CDRSB"])
    errors = [(each - future["CDRSB"]).abs().mean() for each in (two["CDRSB"], one["CDRSB"], last)]
    assert errors[0] < 0.75 * min(errors[1:])
    assert future["CDRSB"].between(two["CDRSB_low"], two["CDRSB_high"]).mean() > 0.89
    assert future["CDRSB"].between(two["CDRSB_low"], two["CDRSB_high"], "neither").mean() < 0.89


@pytest.mark.parametrize("scores", [(), (1.5,), (1.0, 2.0), (0.0, 0.0, 0.0), (4.0, 9.0)])
def test_draws_agree_with_brute_force(certain, scores, monkeypatch):
    monkeypatch.setattr(own_course, "LEAST_SHARE", 1e-9)  # the reference has the curve alone
    years = np.arange(1.0, len(scores) + 1)
    _, p_slow, onset = reference.posterior(PUBLISHED.values, ENTRY, years, scores)
    visits = patient(*scores)
    assert certain.stage(visits)["p_slow"][0] == pytest.approx(p_slow, abs=0.01)
    paths = certain.paths(certain.read(visits).cohort, visits.head(1))
    assert paths.score.mean() == pytest.approx(22 - onset, abs=0.02)


def test_a_visit_is_staged_alone_as_in_a_batch_and_with_no_later_visit(model, unseen):
    visits = unseen[0].visits.head(700)
    visits = visits.assign(FAQ=visits["FAQ"].mask(visits["subject"] == "SIM-0003"))
    batch = model.stage(visits)
    for name in ("SIM-0003", "SIM-0105"):
        own, rows = visits[visits["subject"] == name], batch[batch["subject"] == name]
        pd.testing.assert_frame_equal(model.stage(own), rows.reset_index(drop=True))
        early = model.stage(own.head(2)).iloc[1]
        assert early["p_slow"] == pytest.approx(rows["p_slow_at_visit"].iloc[1])
        assert early["years_since_onset"] == pytest.approx(
            rows["years_since_onset_at_visit"].iloc[1]
        )


def test_running_scores_are_the_staged_ones_with_no_later_visit(model, unseen):
    visits = unseen[0].visits.head(300)
    cohort = model.read(visits.assign(FAQ=visits["FAQ"].mask(visits.index < 20))).cohort
    quick, staged = model.running_scores(cohort), model.score_visits(cohort)
    assert np.allclose(quick["score"], staged["years_since_onset_at_visit"], atol=0.15)
    assert np.allclose(1 - quick["p_fast"], staged["p_slow_at_entry"], atol=0.03)


def test_a_blank_covariate_is_integrated_over_and_named(model):
    staged = model.stage(patient(FAQ=np.nan, ADAS11=np.nan)).iloc[0]
    known = model.stage(patient()).iloc[0]
    assert (staged["integrated_over"], known["integrated_over"]) == ("ADAS11, FAQ", "")
    low, high = "years_since_onset_low", "years_since_onset_high"
    assert staged[high] - staged[low] > 1.1 * (known[high] - known[low])
    # The same by rejection: simulated patients who are like this one in what is known.
    many = model.simulate(400_000, np.zeros(1)).visits
    alike = many.query("CDRSB == 1.5 and MMSE == 27 and abs(RHPNM - 0.9) < 0.02")
    assert staged["p_slow"] == pytest.approx(alike["true_slow"].mean(), abs=0.04)


def test_entry_is_the_first_visit_with_a_score(model):
    screened = pd.concat(
        [pd.DataFrame([{"subject": "new", "age": 69.9, "FAQ": 2.0}]), patient(2.0, FAQ=np.nan)]
    )
    staged, usual = model.stage(screened), model.stage(patient(2.0))
    assert staged["p_slow"][0] == pytest.approx(usual["p_slow"][0])
    assert staged["years_since_onset"][0] == pytest.approx(usual["years_since_onset"][0] - 0.1)
    assert np.isnan(staged["years_since_onset_at_visit"][0])
    assert model.stage(patient(CDRSB=np.nan))["integrated_over"][0] == "CDRSB"
    assert np.isfinite(model.stage(patient(0.0, CDRSB=0.0, FAQ=0.0))["years_since_onset"]).all()


def test_the_placebo_term_can_be_left_out_of_a_projection(model):
    cohort, at = model.read(patient(CDRSB=3.0)).cohort, patient(0, 0)
    clinic, study = (model.paths(cohort, at, in_study=flag).expected for flag in (False, True))
    gaps = np.median(clinic - study, axis=2)[:, 0]
    assert gaps == pytest.approx(
        model.population.values["placebo"] * -np.expm1([0, -1, -2]), abs=0.05
    )


def test_the_pace_is_the_slope_of_the_logit(model):
    at = pd.DataFrame({"subject": "new", "age": [71.99, 72, 72.01]})
    paths = model.paths(model.read(patient(2.5)).cohort, at, in_study=False)
    slopes = (logit(paths.expected[2, 0] / 18) - logit(paths.expected[0, 0] / 18)) / 0.02
    # On a course of the patient's own, the level also wanders about its trend.
    assert np.isclose(paths.pace[1], slopes, rtol=0.01).mean() > 0.85
    assert paths.pace[1].mean() == pytest.approx(slopes.mean(), rel=0.03)


def test_each_time_has_its_own_noise_whichever_others_are_asked_for(model):
    cohort = model.read(patient(4.0, CDRSB=3.0)).cohort
    at = pd.DataFrame({"subject": "new", "age": 71 + 0.0997 * np.arange(12)})
    paths = model.paths(cohort, at)
    noise = paths.measured[:, 0] - paths.expected[:, 0]
    assert np.abs(np.corrcoef(noise) - np.eye(12)).max() < 0.15
    assert np.array_equal(model.paths(cohort, at.iloc[[7, 2]]).measured, paths.measured[[7, 2]])


def test_simulated_patients_are_like_the_cohort_and_a_drug_slows_them(model, cohort):
    years = np.array([0, 1, 2.0])
    placebo, halved = (model.simulate(3000, years, slowing=each).visits for each in (0, 0.5))
    first = cohort.visits.query("diagnosis != 'CN'").groupby("subject").first()[list(ENTRY)]
    drawn = placebo[::3][list(ENTRY)]
    assert np.allclose(drawn.mean(), first.mean(), rtol=0.05)
    assert np.allclose(drawn.std(), first.std(), rtol=0.1)
    assert np.allclose(drawn.corr("spearman"), first.corr("spearman"), atol=0.1)
    pd.testing.assert_frame_equal(placebo[::3], halved[::3])
    assert np.allclose(halved["true_score"][2::3], placebo["true_score"][1::3])
    assert (halved["CDRSB"] <= placebo["CDRSB"]).all()
    shifted = model.simulate(3000, years, shift=1).visits
    assert np.allclose(shifted["true_score"], placebo["true_score"] - np.tile([0, 1, 1], 3000))
    assert not model.simulate(3000, years, parameter_seed=1).visits.equals(placebo)


def test_a_categorical_covariate_is_staged_and_simulated(small):
    model = fit_dot(small, class_covariates=["sex"], onset_covariates=["CDRSB", "age"])
    chances = [model.stage(patient(sex=each))["p_slow"][0] for each in ("female", None, "male")]
    assert min(chances[::2]) < chances[1] < max(chances[::2])
    assert set(model.simulate(50, np.zeros(1)).visits["sex"]) == {"female", "male"}


def test_blanks_follow_the_conditional_normal():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        random.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 5000), columns=["a", "b"]
    )
    normals = random.standard_normal((4000, 2))
    drawn = EntryDistribution.of(table, {}).completed(np.array([[1.0, np.nan]]), normals)["b"]
    assert (drawn.mean(), drawn.std()) == pytest.approx((0.8, 0.6), abs=0.05)


def test_the_file_holds_no_subject_and_gives_the_same_model(model):
    text = model.model_dump_json()
    assert "SIM-" not in text
    assert parse_model(text.encode()) == model


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: file["population"]["values"].pop("onset"),
        lambda file: file["population"]["values"].update(fast_rate=-1),
        lambda file: file["population"]["scale"].update(worst=0),
        lambda file: file["uncertainty"]["covariance"].pop(),
        lambda file: file["uncertainty"]["covariance"][0].__setitem__(0, -1),
        lambda file: file["uncertainty"]["free"].__setitem__(0, "speed"),
        lambda file: file["entry_markers"].pop(),
        lambda file: file["entry_distribution"]["margins"][0]["quantiles"].pop(),
        lambda file: file["provenance"]["options"].update(mixture="perhaps"),
    ],
)
def test_a_damaged_file_is_refused(model, damage):
    file = json.loads(model.model_dump_json())
    damage(file)
    with pytest.raises(InputError, match="damaged"):
        parse_model(json.dumps(file).encode())
