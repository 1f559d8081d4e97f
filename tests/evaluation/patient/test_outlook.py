import re
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

import dps_core
from dps_core.cohort.mapping import Mapping
from dps_core.errors import InputError
from dps_core.evaluation.patient import influence
from dps_core.evaluation.patient.crossing import (
    Crossing,
    diagnosis_crossing,
    diagnosis_in_words,
    marker_crossing,
)
from dps_core.evaluation.patient.many import split_patients, stage_patients
from dps_core.evaluation.patient.outlook import Estimate, Outlook
from dps_core.figures.patient import charts, words
from dps_core.figures.patient.assessment import Assessment
from dps_core.model.cautions import contradictions
from dps_core.web.components.patient import results


def patient(ages=(72, 73), **columns):
    values = {"CDRSB": [1.5, 2.5][: len(ages)], "MMSE": [27, 26][: len(ages)]} | columns
    return pd.DataFrame({"subject": "a", "age": ages, **values})


def said(model, visits):
    return Assessment(Outlook.of(model, visits)).note("m")


def test_the_page_gives_the_numbers_of_stage_and_forecast(model):
    outlook = Outlook.of(model, patient(), in_study=True)
    staged = model.stage(patient()).iloc[-1]
    ahead = model.forecast(patient(), pd.DataFrame({"subject": ["a"], "age": [75.0]})).iloc[0]
    assert outlook.score.value == staged[model.score_column]
    assert model.kind == "dot" or outlook.pace.value == staged["rate"]
    assert outlook.projected(model.marker_names.index("CDRSB"), 2) == pytest.approx(
        tuple(ahead[["CDRSB", "CDRSB_low", "CDRSB_high"]])
    )


def test_a_recorded_diagnosis_is_certain_now_and_changes_the_future(model):
    chances = {
        name: Outlook.of(model, patient(diagnosis=name)).probabilities for name in ("MCI", "AD")
    }
    now = Outlook.of(model, patient()).now
    assert chances["MCI"][now] == pytest.approx([0, 1, 0])
    assert chances["MCI"][now:].sum(axis=1) == pytest.approx(1)
    assert chances["MCI"][now + 4, 2] < chances["MCI"][-1, 2]
    assert chances["MCI"][now + 4, 2] < chances["AD"][now + 4, 2] - 0.1


def test_chances_sooner_than_the_cohorts_visits_run_straight_to_the_first_gap(model):
    link = model.cohort.diagnosis_link.model_copy(update={"shortest_gap": 2.0})
    summary = model.cohort.model_copy(update={"diagnosis_link": link})
    visits = patient(diagnosis="MCI")
    sparse, usual = (
        Outlook.of(each, visits) for each in (model.model_copy(update={"cohort": summary}), model)
    )
    in_two_years = usual.probabilities[usual.row(2), 2]
    assert sparse.probabilities[sparse.now :, 2][:9] == pytest.approx(
        np.linspace(0, in_two_years, 9)
    )


def test_no_probabilities_follow_a_diagnosis_that_the_fit_left_out(dot_model):
    note = said(dot_model, patient(diagnosis="CN"))
    assert "next to nobody with the diagnosis CN" in note
    assert "In 1 year" not in note


def test_crossing_times_are_the_quantiles_of_the_draws(model):
    outlook, index = Outlook.of(model, patient()), model.marker_names.index("CDRSB")
    crossed = outlook.paths.expected[outlook.now :, index] >= 4.5
    times = np.where(crossed.any(axis=0), outlook.years[crossed.argmax(axis=0)], np.inf)
    crossing = marker_crossing(outlook, "CDRSB", 4.5)
    assert crossing.what.endswith("is 4.5 points or above")
    assert crossing.when(0.25) == pytest.approx(np.sort(times)[len(times) // 4], abs=0.25)
    assert diagnosis_crossing(Outlook.of(model, patient(diagnosis="MCI"))).what == "AD"
    with pytest.raises(InputError, match="cannot be 40"):
        marker_crossing(outlook, "CDRSB", 40)


def test_a_falling_marker_crosses_downwards(dps_model):
    outlook = Outlook.of(dps_model, patient())
    near, far = (marker_crossing(outlook, "MMSE", level) for level in (24, 15))
    assert near.what == "MMSE is below 24 points"
    assert near.chances[-1] > far.chances[-1] + 0.2


@pytest.mark.parametrize(
    ("chances", "headline"),
    [
        ([1, 1, 1], "Already reached"),
        ([0.6, 0.7, 0.8], "Probably reached already"),
        ([0, 0.5, 1], "In about 2.5 years"),
        ([0, 0.1, 0.3], "Probably not within the horizon"),
        ([0, 0, 0.04], "Not within the horizon"),
    ],
)
def test_a_crossing_in_words(chances, headline):
    crossing = Crossing("AD", np.array([0, 2.5, 5]), np.array(chances))
    assert words.crossing(crossing, "if alive").headline == headline


@pytest.mark.parametrize(("later", "verdict"), [(12, "Faster"), (4, "Within"), (0.5, "Slower")])
def test_a_new_visit_is_judged_against_its_projection(model, later, verdict):
    outlook = Outlook.of(model, patient(CDRSB=[3, later], MMSE=[25, None]))
    result = influence.follow_up(outlook)
    assert words.against_projection(result).headline.startswith(verdict)
    before = Outlook.of(model, patient([72], CDRSB=[3], MMSE=[25]))
    assert result.comparisons[0].projected == before.projected(model.marker_names.index("CDRSB"), 1)


def test_a_contribution_is_the_difference_from_leaving_the_marker_out(dps_model):
    visits = patient(ADAS=[22, 25])
    outlook, without = (Outlook.of(dps_model, v) for v in (visits, visits.drop(columns="ADAS")))
    adas = next(each for each in influence.contributions(outlook) if each.marker.name == "ADAS")
    assert adas.shift == pytest.approx(outlook.score.value - without.score.value, abs=0.1)
    assert adas.shift > 0


def test_the_promised_narrowing_comes_true_on_average(dps_model):
    visits = pd.DataFrame({"subject": ["a"], "age": 72, "RAVLT30": 3})
    outlook = Outlook.of(dps_model, visits)
    marker, gain = influence.missing_tests(outlook)[0]
    results = outlook.paths.measured[0, dps_model.markers.index(marker), :100]
    tested = visits.loc[[0] * 100].assign(subject=range(100), **{marker.name: results})
    cohort = dps_model.read(tested).cohort
    scores = dps_model.paths(cohort, cohort.visits[["subject", "age"]]).score
    narrowed = 1 - np.sqrt(scores.var(axis=1).mean() / outlook.paths.score[0].var())
    assert gain == pytest.approx(narrowed, abs=0.08)
    assert gain > 0.15


def test_the_note_gives_each_caution_only_when_it_applies(model):
    cautions = {
        "unlike the cohort: age": patient([35, 36]),
        "contradict each other": patient([72], CDRSB=[0.5], MMSE=[12], ADAS=[5], ADAS11=[5]),
        "the pace comes from the cohort": patient([72]),
    }
    ordinary = said(model, patient())
    for phrase, visits in cautions.items():
        assert phrase in said(model, visits)
        assert phrase not in ordinary
    for phrase in ("past the cohort's follow-up", "not validated", "simulated, not for patients"):
        assert phrase in ordinary


def test_a_result_past_an_assays_limit_agrees_with_any_value_beyond_it(dps_model):
    def verdicts(tau):
        outlook = Outlook.of(dps_model, patient(TAU=[None, tau]))
        compared = {each.marker.name: each for each in influence.follow_up(outlook).comparisons}
        return len(contradictions(dps_model, outlook.patient)), compared["TAU"].worse_than

    assert verdicts("11") == (1, pytest.approx(0, abs=0.01))
    assert verdicts(">11") == (0, pytest.approx(0.5, abs=0.01))


def test_every_way_of_staging_flags_the_same_contradiction(model):
    odd = patient([72], CDRSB=[0.5], MMSE=[12], ADAS=[5], ADAS11=[5]).assign(subject="b")
    both = pd.concat([patient(), odd])
    phrase = re.search(r"MMSE is 12 where the others suggest [\d.]+ to [\d.]+\d", said(model, odd))
    for table in (model.stage(both), stage_patients(model, both)):
        flags = table.groupby("subject")["unlike_cohort"].last()
        assert flags["a"] == ""
        assert f"contradict each other: {phrase[0]}" in flags["b"]


def test_the_marker_that_is_at_odds_is_named(dps_model):
    visits = patient(ADAS=[10, 11], RAVLT30=[4, 4], HIPPO=[4, 1.5])
    found = contradictions(dps_model, dps_model.read(visits).cohort)
    assert [each.marker.name for each in found] == ["HIPPO"]


@pytest.mark.parametrize("told", [False, True])
def test_projections_say_whether_they_are_for_those_who_stay(dps_model, declare, told):
    declare(dps_model, dropout=told)
    note = said(dps_model, patient(diagnosis="MCI"))
    assert note.count("if alive") == 3
    assert note.count("still being seen") == 3 * told


def test_gauges_place_the_numbers_on_their_lines():
    pace = words.pace_gauge(Estimate(3.0, 1.0, 6.0), typical=2.0)
    assert (pace.low, pace.point, pace.high) == pytest.approx((0.4, 0.6, 0.9))
    years = np.array([0, 2.5, 5])
    late = words.crossing_gauge(Crossing("AD", years, np.array([0, 0.1, 0.3])))
    assert (late.low, late.point, late.high) == (0.25, None, 1)
    assert words.crossing_gauge(Crossing("AD", years, np.array([0, 0, 0.04]))) is None


def test_the_last_stage_has_no_next(model):
    assert "last stage" in Assessment(Outlook.of(model, patient(diagnosis="AD"))).crossing


def test_an_impossible_value_is_refused_by_name(model):
    with pytest.raises(InputError, match="MMSE is 88"):
        Outlook.of(model, patient(MMSE=[27, 88]))


def test_a_file_gives_each_patient_their_own_numbers_or_a_reason(model):
    visits = getattr(dps_core, f"simulate_{model.kind}_cohort")(12, seed=5).visits
    visits.loc[0, "MMSE"] = 88
    table = stage_patients(model, visits)
    assert list(table["subject"]) == list(visits["subject"].unique())
    assert table["reason"].str.contains("MMSE is 88").tolist() == [True] + [False] * 11
    alone = Outlook.of(model, visits[visits["subject"] == table["subject"][3]])
    assert table[model.score_column][3] == pytest.approx(alone.score.value, abs=1e-3)
    assert table["p_AD_in_3y"][3] == pytest.approx(alone.probabilities[alone.row(3), 2], abs=1e-3)
    refused, parts = split_patients(model, model.read(visits))
    assert (list(refused.columns), len(refused), len(parts)) == (list(table.columns), 1, 1)


def test_an_onset_model_asks_for_its_score_first(dot_model):
    visits = patient([72], CDRSB=[None])
    assert "Blank at the first visit: CDR-SOB" in said(dot_model, visits)
    gains = influence.missing_tests(Outlook.of(dot_model, visits))
    assert {marker.name for marker, _ in gains[:2]} == {"CDRSB", "ADAS11"}


def test_an_onset_model_says_which_results_it_read(dot_model):
    visits = patient([71.8, 72, 73], CDRSB=[None, 2, None], MMSE=[27, None, 15])
    note = said(dot_model, visits)
    assert "From 2 visits with results that the model uses, carried on to age 73.0." in note
    assert "At entry: MMSE = 27" in note
    assert "Not used: MMSE at 73." in note
    assert "MMSE" not in re.search("Blank at the first visit.*", note)[0]


def test_the_note_says_from_when_it_counts_and_what_it_assumes(dot_model):
    outlook = Outlook.of(dot_model, patient(), in_study=True)
    note = Assessment(outlook, visit_date=date(2019, 5, 4)).note("m")
    assert "at age 73.0 (2019-05-04). “Now” and the years ahead count from then" in note
    assert "placebo effect is included" in note
    assert "placebo" not in said(dot_model, patient())


def test_the_note_tells_of_an_old_diagnosis_and_of_visits_out_of_order(dps_model):
    old = Outlook.of(dps_model, patient(diagnosis=["MCI", None]))
    new = Outlook.of(dps_model, patient(diagnosis=[None, "MCI"]))
    for words_of_it in ("MCI, at an earlier visit", "out of order"):
        assert words_of_it in Assessment(old, in_order=False).note("m")
        assert words_of_it not in Assessment(new).note("m")


def test_a_level_that_the_latest_result_is_past_has_been_reached(dps_model):
    outlook = Outlook.of(dps_model, patient(MMSE=[28, 18]))
    crossing = Assessment(outlook, "marker:MMSE", 20).crossing
    assert crossing.headline == "Already reached: the latest result is 18"


@pytest.mark.parametrize(("column", "said"), [("agedem", "with dementia"), ("age_ms", "“age_ms”")])
def test_a_derived_diagnosis_says_of_what(dps_model, column, said):
    provenance = dps_model.provenance.model_copy(update={"conventions": Mapping(onset_age=column)})
    model = dps_model.model_copy(update={"provenance": provenance})
    assert said in diagnosis_in_words(model, "Diagnosed")


def everything_shown(model, visits):
    assessment = Assessment(Outlook.of(model, visits), "marker:MMSE", 10)
    views = [results.VIEWS[view](assessment, 0) for view in results.views_of(model)]
    return str([results.summary(assessment), views, results.report_and_note(assessment, "m")])


def test_without_a_direction_nothing_says_which_way_is_worse(dps_model, declare):
    judging = re.compile(r"(?i)wors[e]|better|normal\b|advanced|later stage")
    summary = dps_model.cohort.model_copy(update={"diagnosis_link": None})
    model, visits = dps_model.model_copy(update={"cohort": summary}), patient(MMSE=[27, 14])
    assert judging.search(everything_shown(model, visits))
    declare(model, oriented=False)
    assert not judging.search(everything_shown(model, visits))


def test_a_model_of_single_visits_stages_and_says_why_it_does_not_project(dps_model, declare):
    declare(dps_model, forecasts=False)
    shown = everything_shown(dps_model, patient())
    assert words.NO_FORECASTS in shown
    assert f"{dps_model.score_label}: {dps_model.stage(patient())['score'][1]:.1f}" in shown
    assert not re.search("1 year|Time until|Projected|the pace|a year", shown)
    assert not any(re.search("pace|_in_", name) for name in stage_patients(dps_model, patient()))


def test_a_marker_with_levels_is_projected_as_their_chances(dps_model, monkeypatch):
    index, paths = dps_model.marker_names.index("MMSE"), type(dps_model).paths

    def in_three_levels(*arguments, **options):
        drawn = paths(*arguments, **options)
        measured = drawn.measured.copy()
        measured[:, index] = 20 + 3 * np.digitize(measured[:, index], [23, 26])
        return replace(drawn, measured=measured)

    for way in "paths", "quick_paths":
        monkeypatch.setattr(type(dps_model), way, in_three_levels)
    monkeypatch.setattr(
        type(dps_model), "levels_of", lambda _, name: (20, 23, 26) * (name == "MMSE")
    )
    visits = patient(MMSE=[26, 26])
    outlook = Outlook.of(dps_model, visits)
    ahead = dps_model.forecast(visits, pd.DataFrame({"subject": ["a"], "age": [76.0]})).iloc[0]
    chances = {level: ahead[f"p_MMSE_{level}"] for level in ("20", "23", "26")}
    assert f"{words.by_level(chances)} in 3 years" in Assessment(outlook).note("m")
    hovers = [t for t in charts.projections(outlook, None, [index])["data"] if "customdata" in t]
    drawn = [trace["customdata"][12] / 100 for trace in hovers]
    assert drawn == pytest.approx(list(chances.values()), abs=0.03)
    assert marker_crossing(outlook, "MMSE", 23).chances[12] == pytest.approx(
        chances["20"], abs=0.03
    )


def test_a_model_stages_its_own_odd_subjects_but_not_another_unit():
    cohort = dps_core.simulate_dps_cohort(100)
    cohort.visits.loc[cohort.visits["HIPPO"].first_valid_index(), "HIPPO"] = 0.04
    model = dps_core.fit_dps(cohort, markers=["MMSE", "HIPPO"])
    assert (model.stage(cohort)["reason"] == "").all()
    assert "check its unit" in model.stage(patient(HIPPO=[0.004, None]))["reason"][0]
