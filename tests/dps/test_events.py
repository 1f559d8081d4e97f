"""Risks of events and of a diagnosis, against what the simulated subjects really had."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.dps_events import dying_cohort, estimates
from dps_core import fit_dps, read_cohort
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.prediction.incidence import Competing
from dps_core.dps.results.effects import hazard_ratios
from dps_core.evaluation.held_out.conversions import outcomes
from dps_core.evaluation.stages import project


def constant(hazards, recalibration):
    rows = np.zeros((len(hazards), at.RATIO))
    rows[:, at.BASELINE :] = np.log(hazards)[:, None]
    return Competing.of(rows[None], np.arange(5.0), 200, recalibration)


@pytest.mark.parametrize(
    ("line", "hazards"),
    [([], [0.3, 0.1]), ([[np.log(0.5), 1], [0, 0.5]], [0.15, 0.1**0.5])],
)
def test_competing_risks_are_the_closed_form_under_constant_hazards(line, hazards):
    competing = constant([0.3, 0.1], line)
    survival, risks = competing.forecast(np.zeros((2, 2, 200)), 1.0, 3.5, np.ones(200))
    assert survival == pytest.approx(np.exp(-1))
    total = sum(hazards)
    assert risks[:, 0] == pytest.approx(-np.expm1(-2.5 * total) * np.array(hazards) / total)


def test_past_the_cohorts_follow_up_the_hazard_grows_with_age():
    rows = np.append(np.zeros(at.BASELINE), [*[np.log(0.02)] * 5, 0.6])[None, None]
    competing = Competing.of(rows, np.arange(5.0), 1, ageing=np.array([0.25]))
    survival = competing.forecast(np.zeros((1, 2, 1)), 6.0, 11.0, np.ones(1))[0]
    gompertz = 0.02 / 0.15 * (np.exp(0.15 * 7) - np.exp(0.15 * 2))
    assert survival == pytest.approx(np.exp(-gompertz), rel=1e-3)


@pytest.mark.parametrize("line", [[[-1, 0.5], [1, 1]], [[2, 1.3], [0, 0.3]]])
def test_recalibrated_risks_rise_with_time_and_never_sum_to_over_one(line):
    competing = constant([0.05, 0.2], line)
    lines = np.random.default_rng(0).normal(0, [[2], [1]], (2, 2, 200))
    risks = np.array([competing.forecast(lines, 1, end, np.ones(200))[1] for end in range(1, 7)])
    assert risks.min() == 0 and risks.sum(axis=1).max() < 1 + 1e-9
    assert np.diff(risks.mean(axis=-1), axis=0).min() > -1e-3


def test_deaths_correct_the_rate_and_give_the_hazard_ratio():
    table, truth = dying_cohort(1500, 0, link=1.0)
    joint, alone = (estimates(table, truth, events)["estimate"] for events in (True, False))
    rate = truth["rate"][~table["subject"].duplicated()].mean()
    assert joint["rate"] == pytest.approx(rate, abs=0.01)
    assert alone["rate"] < joint["rate"] - 0.008
    assert joint["hazard: score"] == pytest.approx(1, abs=0.12)


def test_forecasts_are_recalibrated_only_where_they_miss(shared_data):
    assert "recalibrated" not in " ".join(fit_dps(dying_cohort(400, 1, 1.0)[0]).account())
    cohort = read_cohort(shared_data / "cohorts/renal.csv", markers=["gfr", "haematocrit"])
    model, visits = fit_dps(cohort), cohort.visits
    assert "graft_failure are recalibrated" in " ".join(model.account())
    now = visits.groupby("subject")["age"].transform("min") + 1
    early = visits[(visits["age"] <= now) & (visits["exit_age"] > now)]
    latest = early.drop_duplicates("subject", keep="last")
    at_five = latest[["subject"]].assign(age=latest["age"] + 5)
    failed = latest["exit"].notna() & (latest["exit_age"] <= at_five["age"])
    risk = model.forecast(early, at_five)["p_graft_failure"]
    assert risk.mean() == pytest.approx(failed.mean(), abs=0.03)


@pytest.mark.parametrize("deaths", [1, 6])
def test_few_deaths_are_named_and_their_risk_is_not_inflated(deaths):
    table = dying_cohort(200, 0, 0.0)[0]
    kept = table["subject"].isin(table["subject"][table["exit"] == "death"].unique()[:deaths])
    model = fit_dps(table.assign(exit=table["exit"].where(kept)))
    assert f"Few subjects had the event “death” ({deaths})" in " ".join(model.findings)
    first = table.drop_duplicates("subject")
    risks = model.forecast(first, first[["subject"]].assign(age=first["exit_age"]))["p_death"]
    assert risks.sum() == pytest.approx(deaths, rel=0.4)


@pytest.fixture(scope="module")
def diagnosed():
    """Four in five are never seen after their diagnosis."""
    table = dying_cohort(600, 2, 1.0)[0].rename(columns={"exit_age": "dx_age"})
    table["ever"] = 1 * (table.pop("exit") == "death")
    last = table.drop_duplicates("subject", keep="last").query("ever == 1")[::5]
    table = pd.concat([table, last.assign(age=last["age"] + 2, early=np.nan, middle=np.nan)])
    return read_cohort(table, onset_age="dx_age", onset_flag="ever")


def test_a_diagnosis_after_the_last_visit_counts(diagnosed):
    model, visits = fit_dps(diagnosed), diagnosed.visits
    first = diagnosed.where(~visits["subject"].duplicated())
    entries = first.visits
    at_five = entries[["subject"]].assign(age=entries["age"] + 5)
    chances = project(model, model.read(first).cohort, at_five, in_study=True).probabilities
    had = (entries["ever_diagnosed"] == 1) & (entries["undiagnosed_until"] <= at_five["age"])
    assert chances.sum(axis=1) == pytest.approx(1)
    for half in (chances[:, 1] > 0.3, chances[:, 1] <= 0.3):
        assert chances[half, 1].mean() == pytest.approx(had[half].mean(), abs=0.05)
    ratios = hazard_ratios(model).set_index(["event", "term"])
    assert ratios.loc[("being diagnosed", "score"), "low"] > 1.5
    assert not model.capabilities.events


def test_validation_counts_it_too(diagnosed):
    table = outcomes(diagnosed, 1, diagnosed).groupby("subject").first()
    each = diagnosed.visits.groupby("subject").first().loc[table.index]
    assert table["event"].tolist() == (each["ever_diagnosed"] == 1).tolist()
    assert np.allclose(table["age"] + table["years"], each["undiagnosed_until"])
