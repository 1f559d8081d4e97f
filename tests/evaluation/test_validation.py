from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import dps_core
from dps_core.cohort.cohort import Cohort, Marker
from dps_core.errors import InputError
from dps_core.evaluation import validation
from dps_core.evaluation.held_out.conversions import outcomes
from dps_core.evaluation.held_out.forecasts import predict
from dps_core.evaluation.patient.outlook import Outlook
from dps_core.figures.card import text
from dps_core.figures.card.contents import card_sections, forecast_table
from dps_core.figures.patient import charts
from dps_core.figures.patient.assessment import Assessment
from dps_core.model.base import Capabilities
from dps_core.model.evidence import Evidence
from dps_core.model.threads import at_most_threads
from dps_core.registry import Plugin


@pytest.fixture(scope="module")
def cohort():
    return dps_core.simulate_dot_cohort(150, controls=20)


@pytest.fixture(scope="module")
def model(cohort):
    return dps_core.fit_dot(cohort)


@pytest.fixture(scope="module")
def crossed(cohort, model):
    return validation.validate(cohort, model, folds=2)


def test_cross_validation_of_a_true_model(crossed):
    error = crossed.error_of("CDRSB")
    assert (crossed.folds, crossed.subjects) == (2, 150)
    assert "left out: 20" in crossed.notes[-1]
    assert error.model < error.mixed_model < error.last_value
    assert error.gain[0] < error.last_value - error.model < error.gain[1]
    assert 0.88 < error.coverage_90 < 0.98
    assert {each.by for each in crossed.errors} == {"all", "horizon", "visits", "sex", "age"}
    for by in ("visits", "sex", "age"):
        assert sum(each.forecasts for each in crossed.errors if each.by == by) == error.forecasts
    assert crossed.conversions[0].auc > crossed.conversions[0].baselines["MMSE alone"] + 0.1


def test_no_fold_is_fitted_to_the_subjects_that_it_is_tested_on(cohort, model, monkeypatch):
    fitted, tested = [], []

    def refit(self, model, training):
        fitted.append(set(training.visits["subject"]))
        return model

    def watched(self, model, training, test, predict=validation.HeldOut.predict):
        assert set(training.visits["subject"]) <= fitted[-1]
        tested.append(set(test.visits["subject"]))
        return predict(self, model, training, test)

    monkeypatch.setattr(Plugin, "refit", refit)
    monkeypatch.setattr(validation.HeldOut, "predict", watched)
    with at_most_threads(1):
        validation.validate(cohort, model, folds=2)
    assert [seen & held_out for seen, held_out in zip(fitted, tested, strict=True)] == [set()] * 2
    assert len(set.union(*tested)) == sum(map(len, tested)) == 150


def test_no_later_visit_informs_an_earlier_prediction(cohort, model):
    test = model.read(cohort.where(cohort.visits.groupby("subject").ngroup() < 20)).cohort
    late = test.visits.groupby("subject").cumcount() >= 2
    altered = test.visits.copy()
    altered.loc[late, ["CDRSB", "diagnosis"]] = 17.0, "AD"

    def predictions(visits):
        made = predict(model, model.read(cohort).cohort, replace(test, visits=visits))
        forecasts, diagnoses = (pd.concat(t).query("visits <= 2") for t in vars(made).values())
        return forecasts.drop(columns="observed"), diagnoses.drop(columns="stage")

    for before, after in zip(predictions(test.visits), predictions(altered), strict=True):
        assert len(before) > 50
        pd.testing.assert_frame_equal(before, after)


def test_conversions_leave_out_the_converted_and_censor_the_rest():
    histories = {
        "already": ["MCI", "AD", "AD"],
        "reverted": ["AD", "MCI", "AD"],
        "converts": ["MCI", "MCI", "MCI", None, "AD"],
        "censored": ["MCI", None, "MCI", "MCI", None],
        "unfollowed": ["MCI", "MCI"],
        "undiagnosed": [None, None, "AD"],
    }
    rows = [(s, 70.0 + i, name) for s, names in histories.items() for i, name in enumerate(names)]
    visits = pd.DataFrame(rows, columns=["subject", "age", "diagnosis"])
    table = outcomes(Cohort(visits, (Marker(name="y"),), diagnoses=("MCI", "AD")), 1)
    assert table["event"].to_dict() == {"censored": False, "converts": True}
    assert set(table["years"]["censored"]) == {2}
    assert table["years"]["converts"].to_numpy() == pytest.approx(np.linspace(1.1, 2.9, 10))


def test_a_saved_model_is_tested_on_another_cohort_and_keeps_both(model, crossed, tmp_path, dps):
    validation.with_validation(model, crossed).save(tmp_path / "model.json")
    other = dps_core.simulate_dot_cohort(60, seed=9).visits
    # A clinic whose patients never change: nothing beats the last value.
    other["CDRSB"] = other.groupby("subject")["CDRSB"].transform("first")
    other.drop(columns="FAQ").to_csv(tmp_path / "clinic.csv", index=False)
    options = "--model", tmp_path / "model.json", "-o", tmp_path / "tested.json", "--independent"
    code, errors = dps("validate", tmp_path / "clinic.csv", *options)
    assert (code, "FAQ" in errors) == (0, True)
    tested = dps_core.load_model(tmp_path / "tested.json")
    assert [each.folds for each in tested.evidence.validations] == [2, None]
    assert "SIM-" not in (tmp_path / "tested.json").read_text()
    visit = pd.DataFrame({"subject": ["a"], "age": 72, "CDRSB": 2})
    assessment = Assessment(Outlook.of(tested, visit), "marker:CDRSB", 4.5)
    figure = charts.projections(assessment.outlook, None, [0])
    for place in (figure, assessment.projected_values["Caution"][0], assessment.crossing):
        assert "no better than the last value" in str(place).lower()
    assert not text.forecast_warning(validation.with_validation(model, crossed), model.markers[0])
    assert "another cohort (clinic)" in text.accuracy(tested)
    shown = {each.marker for each in text.labelled(model, crossed).errors}
    assert shown == {each.label or each.name for each in model.markers}
    assert [len(section.blocks()) > 1 for section in card_sections(tested)] == [True] * 5


def test_the_command_fits_with_the_options_of_dps_fit(tmp_path, dps):
    visits = dps_core.simulate_dps_cohort(100).visits[["subject", "age", "ADAS", "MMSE", "HIPPO"]]
    visits = visits.assign(sex=np.where(visits.groupby("subject").ngroup() % 2, "F", "M"))
    visits.to_csv(tmp_path / "cohort.csv", index=False)
    options = tmp_path / "cohort.csv", "--covariates", "sex", "--at-least", "ADAS=2"
    assert dps("validate", *options, "--folds", 2, "-o", tmp_path / "m.json")[0] == 0
    assert dps("fit", *options, "-o", tmp_path / "fitted.json")[0] == 0
    model, fitted = (dps_core.load_model(tmp_path / name) for name in ("m.json", "fitted.json"))
    assert model.provenance.options == fitted.provenance.options
    assert "sex" in [each.name for each in model.covariates]
    code, said = dps("validate", *options, "--model", tmp_path / "m.json")
    assert code == 2 and "Leave out --at-least" in said
    (result,) = model.evidence.validations
    assert result.error_of("ADAS").beats_last_value
    assert (result.diagnoses, result.conversions) == ((), ())


def test_a_cohort_that_cannot_test_the_model_says_why(cohort, model):
    with pytest.raises(InputError, match="two or more visits"):
        validation.validate(cohort.where(~cohort.visits["subject"].duplicated()), model)
    blank = cohort.visits.assign(**dict.fromkeys(cohort.marker_names, np.nan))
    with pytest.raises(InputError, match="can stage no subject"):
        validation.validate(replace(cohort, name="", visits=blank), model)


@pytest.mark.parametrize(
    ("mixed", "gain_over_mixed", "said"),
    [
        (1.3, (0.1, 0.5), "Better: −0.30 (−0.50 to −0.10)"),
        (1.1, (-0.1, 0.3), "Level: −0.10 (−0.30 to 0.10)"),
        (0.7, (-0.5, -0.1), "Worse: 0.30 (0.10 to 0.50)"),
        (0.7, None, "No interval: 0.300"),
    ],
)
def test_the_verdict_is_against_the_stronger_baseline(crossed, mixed, gain_over_mixed, said):
    errors = {"model": 1, "last_value": 2, "gain": (0.8, 1.2), "mixed_model": mixed}
    error = crossed.overall[0].model_copy(update=errors | {"gain_over_mixed": gain_over_mixed})
    result = crossed.model_copy(update={"errors": (error,)})
    assert forecast_table(result).rows.iloc[0, -1] == said
    assert ("better for" in text.verdict(result)) == said.startswith("Better")


def test_a_failed_fold_is_explained(cohort, model, monkeypatch):
    fits = iter([model, model.model_copy(update={"refusal": "Nobody changes."}), model])
    monkeypatch.setattr(Plugin, "refit", lambda *_: next(fits))
    with at_most_threads(1):
        result = validation.validate(cohort, model, folds=3)
    (reason,) = result.failed_folds
    assert f"Fold 2 is left out, with its {150 - result.subjects} subjects" in reason
    assert reason.endswith("Nobody changes.")
    summary = card_sections(validation.with_validation(model, result))[0].blocks()
    (verdict,) = (each for each in summary if "failed in 1 of the folds" in str(each))
    assert (verdict.tone, verdict.points) == ("warning", (reason,))


def test_a_model_without_rates_says_why_it_is_not_validated(cohort, model, monkeypatch):
    monkeypatch.setattr(type(model), "capabilities", Capabilities(forecasts=False))
    with pytest.raises(InputError, match="no rates of progression"):
        validation.validate(cohort, model)
    with pytest.raises(InputError, match="no rates of progression"):
        dps_core.plan_trial(model)
    assert "does not apply" in card_sections(model)[0].blocks()[-1].text


def test_evidence_is_replaced_and_removed(crossed):
    other = crossed.model_copy(update={"folds": None, "data_hash": "other"})
    again = crossed.model_copy(update={"data_hash": "read with other columns"})
    evidence = Evidence().adding(other).adding(crossed).adding(again)
    assert evidence.validations == (again, other)
    assert evidence.without(again.key).validations == (other,)
    assert evidence.without(again.key).without(other.key) is None


def test_the_threads_change_no_result(cohort, model, crossed):
    with at_most_threads(1):
        assert validation.validate(cohort, model, folds=2).errors == crossed.errors
