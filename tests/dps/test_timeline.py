"""Years against a simulated course whose years are known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from benchmarks.dps_years import on_a_timeline
from dps_core import InputError, Scored, fit_dps
from dps_core.dps.results.own_age import own_ages, subject_lines
from dps_core.dps.results.timeline import Timeline


@pytest.fixture(scope="module")
def course():
    cohort, years = on_a_timeline(300, seed=100, growth=0.08, pace_sd=0.25)
    return fit_dps(cohort), cohort, years


def test_staged_years_follow_the_true_ones(course):
    model, cohort, true = course
    staged = model.stage(cohort)
    years, low, high = (staged[f"disease_years{end}"] for end in ("", "_low", "_high"))
    assert 0.85 < np.polyfit(true, years, 1)[0] < 1.15
    assert (years - true).std() < 0.8
    assert 0.8 < true.between(low, high).mean() < 0.97


def test_a_subjects_age_at_a_cut_point_is_at_their_own_pace(course):
    model, cohort, true = course
    table = Scored.of(model, cohort).visit_table(reference="M3=0.5")
    after = true + 15 - np.log1p(0.53 * np.expm1(2)) / 0.08
    ages = table["age"] - after / true.groupby(table["subject"]).diff().bfill()
    assert (table["age_at_reference"] - ages).abs().median() < 0.9
    missed = (ages < table["age_at_reference_low"]) | (ages > table["age_at_reference_high"])
    assert 0.03 < missed.mean() < 0.17
    assert table.filter(like="age_at_reference").max(axis=None) <= 100


def test_an_age_at_diagnosis_agrees_with_the_recorded_diagnoses(course):
    model, cohort, _ = course
    table = Scored.of(model, cohort).visit_table()
    diagnosed = table["diagnosis"] == "AD"
    assert (table["age_at_reference_high"] <= table["age"] + 1e-9)[diagnosed].all()
    assert not (table["age_at_reference_low"] < table["age"] - 1e-9)[~diagnosed].any()


def test_an_age_at_diagnosis_allows_for_the_subjects_own_threshold(course):
    model, cohort, _ = course
    visits = cohort.visits
    unlabelled = replace(cohort, visits=visits.drop(columns="diagnosis"), diagnoses=())
    ages = own_ages(model.timeline, subject_lines(model.staging(cohort)), unlabelled)
    low, high = (ages[f"age_at_reference_{end}"].to_numpy().repeat(5) for end in ("low", "high"))
    diagnosed = visits["diagnosis"] == "AD"
    assert ((visits["age"] < low) & diagnosed).sum() <= 0.02 * diagnosed.sum()
    # Thresholds have an SD of a year, so no interval can be much under 3.3 years of the course.
    assert 2 < np.nanquantile(high - low, 0.1) < 4


def test_no_years_are_counted_on_a_plateau_that_subjects_may_never_leave():
    random, owner = np.random.default_rng(0), np.arange(300).repeat(4)
    ages = random.uniform(55, 80, 300)[owner] + np.tile(2.0 * np.arange(4), 300)
    since = np.where(random.random(300) < 0.6, random.normal(60, 8, 300), np.inf)[owner]
    load = 120 * expit((ages - since - 8) / 5) + random.normal(0, 3, len(owner))
    table = pd.DataFrame({"subject": owner, "age": ages, "load": load})
    model = fit_dps(table, worse={"load": "up"}, reference="load=25")
    visits = pd.DataFrame({"subject": np.repeat(["flat", "rising"], 3), "age": [66, 69, 72] * 2})
    staged = model.stage(visits.assign(load=[1, -1, 0, 5, 9, 15])).groupby("subject").last()
    assert staged.loc["flat", ["disease_years_low", "age_at_reference"]].isna().all()
    assert staged.loc["rising", "age_at_reference"] == pytest.approx(75.3, abs=1.5)


def test_years_count_from_a_cut_point(course):
    model, _, _ = course
    timeline = Timeline.of(model, "M2=0.5")
    order = timeline.of_markers(lambda _, curve: curve.c)
    true = np.log1p(np.linspace(0.05, 0.85, 6) * np.expm1(2)) / 0.08
    # Half of the first curve lies before the course, so the data hardly place it.
    assert order["years"].to_numpy()[1:] == pytest.approx(true[1:] - true[2], abs=1.2)
    # The cut point moves with its own marker's curve, so little of that error is left.
    widths = order["high"] - order["low"]
    assert widths.idxmin() == "M2"
    assert timeline.scores_at(timeline.years([0.5, 2])) == pytest.approx([0.5, 2])


@pytest.mark.parametrize("reference", ["N", "M9=1", "M2=high", "M2=7"])
def test_a_reference_that_is_never_passed_is_refused(course, reference):
    with pytest.raises(InputError, match=f"Cannot count years from {reference}"):
        Timeline.of(course[0], reference)


def test_a_model_keeps_its_reference_and_has_no_years_where_nobody_progresses():
    cohort, _ = on_a_timeline(80, seed=1, growth=0, pace_sd=0)
    staged = fit_dps(cohort, reference="M2=0.5").stage(cohort)
    assert ((staged["disease_years"] > 0) == (cohort.visits["M2"] > 0.5)).mean() > 0.9
    # With every other subject's visits in reverse, as many get better as worse.
    visits, names = cohort.visits, cohort.marker_names
    rows = np.arange(len(visits)).reshape(-1, 5)
    rows[::2] = rows[::2, ::-1]
    visits[names] = visits[names].to_numpy()[rows.ravel()]
    model = fit_dps(cohort)
    assert "not clearly above zero" in model.timeline.why_undefined
    assert model.stage(cohort).filter(like="disease_years").isna().all(axis=None)
