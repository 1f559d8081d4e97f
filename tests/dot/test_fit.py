from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dps_core.cohort.cohort import Marker
from dps_core.cohort.read import read_cohort
from dps_core.dot.analysis import Analysis
from dps_core.dot.demo import simulate_with_truth
from dps_core.dot.estimates import ESTIMATED, FIXED, NOT_IDENTIFIED, estimates
from dps_core.dot.estimation import maximisation, search
from dps_core.dot.estimation.covariates import effects_of
from dps_core.dot.estimation.maximisation import Maximum, estimate, likelihood_at
from dps_core.dot.estimation.published import PUBLISHED
from dps_core.dot.fit import Plan, bootstrap_dot, fit_dot, study_of
from dps_core.dot.likelihood.parameters import TARGETS
from dps_core.errors import InputError
from dps_core.model_file import load_model
from dps_core.progress import silent


def test_no_options_recover_the_published_final_model(model):
    assert model.convergence.converged
    assert not model.findings
    assert [e.name for e in model.population.effects] == [e.name for e in PUBLISHED.effects]
    table = estimates(model).drop("years_since_onset")
    table = table[table["status"] == ESTIMATED]
    gaps = (table["estimate"] - pd.Series(PUBLISHED.values)[table.index]) / table["se"]
    assert len(gaps) == 16
    assert gaps.abs().max() < 3
    assert (model.aic - model.ofv, model.bic - model.ofv) == pytest.approx((32, 16 * np.log(560)))


def test_the_bootstrap_agrees_with_the_standard_errors(model, cohort):
    table = estimates(bootstrap_dot(model, cohort, 30))
    ratios = (table["bootstrap_se"] / table["se"]).dropna().drop("onset_sd")  # it is at its bound
    assert ratios.between(0.55, 1.7).all()
    assert ratios.median() == pytest.approx(1, abs=0.15)
    assert (table["bootstrap_low"] < table["bootstrap_high"])[ratios.index].all()


def test_the_covariance_inverts_the_curvature_of_the_likelihood(small):
    model = fit_dot(small, fixed={"onset": 16.1, "onset_sd": 0.015})
    likelihood = likelihood_at(study_of(model, small), model.population, model.uncertainty.free)
    covariance = model.uncertainty.covariance / np.outer(likelihood.units, likelihood.units)
    point, top = likelihood.start, likelihood(likelihood.start).value
    # One standard error away, along any axis, a log-likelihood is lower by a half.
    falls = [
        2 * top - likelihood(point + axis / 2).value - likelihood(point - axis / 2).value
        for axis in np.linalg.cholesky(covariance).T
    ]
    assert 4 * np.array(falls) == pytest.approx(1, abs=0.3)


def test_a_small_cohort_allows_for_the_ridge_between_onset_and_rate():
    # The curvature at this optimum puts the true onset 3.7 standard errors away; a refit, 1.6.
    cohort, truth = simulate_with_truth(40, seed=66)
    model = fit_dot(cohort)
    refit = fit_dot(cohort, fixed={"onset": 16.1, "baseline_logit": 4.48})
    gap = np.log(model.population.values["onset"] / 16.1) / model.uncertainty.errors["onset"]
    assert gap == pytest.approx(np.sqrt(refit.ofv - model.ofv), abs=0.4)
    first = model.stage(cohort).groupby("subject").first()
    ends = first["years_since_onset_low"], first["years_since_onset_high"]
    assert truth["years_since_onset"].between(*ends).mean() > 0.6


def test_a_table_is_fitted_and_summarised(small):
    model = fit_dot(small.visits, covariate_model="base")
    assert model.covariates_used == ["CDRSB", "ADAS11"]
    assert "ADAS11 on onset" in model.summary()
    assert len(Analysis(model, small.visits).patients) == 120


def test_the_search_finds_the_true_covariates_and_no_other(cohort, model):
    found = fit_dot(cohort, covariate_model="search", onset_covariates=["CDRSB", "ADAS11"])
    assert set(found.population.effects) == set(model.population.effects)
    assert found.ofv == pytest.approx(model.ofv, abs=0.05)
    taken = [step for step in found.search if step.accepted and step.action == "add"]
    assert all(step.change < -10.83 for step in taken)
    assert [step.ofv for step in taken] == sorted((step.ofv for step in taken), reverse=True)


def test_the_search_moves_a_covariate_that_it_put_on_the_wrong_parameter(cohort, model):
    plan = Plan.of(cohort, {})
    misplaced = effects_of(plan.study, "acceleration", "ADAS11")
    effects = (*(e for e in plan.effects if e.name != "ADAS11 on onset"), *misplaced)
    offers = {(to, "ADAS11"): effects_of(plan.study, to, "ADAS11") for to in TARGETS}
    [move] = search._moves(estimate(plan.study, effects, plan.options, silent), offers)
    assert move.relation == ("onset", "ADAS11")
    assert move.maximum.ofv == pytest.approx(model.ofv, abs=0.3)
    assert search._is_better("move", move)


def test_simpler_models_fit_worse(small):
    full = fit_dot(small)
    base = fit_dot(small, covariate_model="base")
    assert {effect.target for effect in base.population.effects} == {"onset"}
    one_class, no_placebo = fit_dot(small, mixture=False), fit_dot(small, placebo=False)
    assert min(base.ofv, one_class.ofv, no_placebo.ofv) > full.ofv + 5
    assert not {"slow_rate", "slow_share"} & set(estimates(one_class).index)
    assert not {"placebo", "placebo_sd", "placebo_rate"} & set(estimates(no_placebo).index)
    assert (one_class.stage(small)["p_slow"] == 0).all()


def test_a_parameter_can_be_fixed_or_freed_and_the_fit_repeated(small):
    fixed = {"onset_sd": 0, "placebo": 0.4, "MMSE on acceleration": -2}
    model = fit_dot(small, fixed=fixed, free=["placebo_rate"], count_entry=True)
    table = estimates(model)
    assert table.loc[list(fixed), "estimate"].tolist() == pytest.approx(list(fixed.values()))
    assert (table.loc[list(fixed), "status"] == FIXED).all()
    assert "placebo_rate" in model.uncertainty.free
    assert model.observations == model.cohort.visits
    assert fit_dot(small, **model.provenance.options) == model


def test_an_entry_score_that_is_no_covariate_is_an_observation(small):
    model = fit_dot(small, onset_covariates=[], mixture=False, fixed={"acceleration": 0})
    assert model.observations == model.cohort.visits
    first = small.where(~small.visits["subject"].duplicated() & (small.visits["CDRSB"] > 0))
    years = model.score_visits(first)["years_since_onset"]
    assert years.corr(first.visits["CDRSB"], method="spearman") > 0.95


def test_a_bootstrap_needs_the_cohort_of_the_fit(model, small):
    with pytest.raises(InputError, match="cohort that the model was fitted to"):
        bootstrap_dot(model, small)


def test_a_falling_scale_gives_the_same_model(small):
    options = {"onset_covariates": ["X"], "acceleration_covariates": [], "class_covariates": ["X"]}

    def staged(scores, **marker):
        visits, markers = small.visits.assign(X=scores), (Marker(name="X", **marker),)
        cohort = replace(small, visits=visits, markers=markers)
        return fit_dot(cohort, **options).stage(cohort)[["p_slow", "years_since_onset"]]

    scores = small.visits["CDRSB"]
    rising, falling = staged(scores, lower=0, upper=18), staged(41 - 2 * scores, lower=5, upper=41)
    assert np.allclose(rising, falling, atol=0.1)
    assert rising["years_since_onset"].corr(falling["years_since_onset"]) > 0.999


def test_entry_scores_of_zero_get_their_own_onset(small):
    visits = small.visits
    zeros = ~visits["subject"].duplicated() & (visits["CDRSB"] <= 1)
    model = fit_dot(replace(small, visits=visits.assign(CDRSB=visits["CDRSB"].mask(zeros, 0))))
    assert model.convergence.converged
    assert "CDRSB = 0 on onset" in model.population.values


@pytest.mark.parametrize("patients", [12, 120])
def test_scores_that_do_not_worsen_support_no_model(small, patients):
    cohort = small.where(small.visits["subject"] <= f"SIM-{patients:04d}")
    noise = np.random.default_rng(0).integers(2, 9, len(cohort.visits)) / 2
    model = fit_dot(replace(cohort, visits=cohort.visits.assign(CDRSB=noise)))
    assert "do not support a progression model" in model.refusal
    assert estimates(model).loc["fast_rate", "status"] == NOT_IDENTIFIED


def test_mmse_in_those_who_develop_dementia(shared_data):
    path = shared_data / "cohorts" / "paquid.csv"
    cohort = read_cohort(path, markers=["MMSE"], onset_age="agedem", onset_flag="dem")
    model = fit_dot(cohort)
    assert model.why_not_for_staging is None
    assert model.cohort.subjects == 127
    assert "Controls left out (Not diagnosed at every visit): 372." in model.account()
    assert 26 < model.population.scale.exact(-model.population.values["baseline_logit"]) < 29.5
    # The model never sees the diagnosis, yet those diagnosed later have later onsets.
    first = model.stage(cohort).groupby("subject").first()
    table = pd.read_csv(path, dtype={"ID": str}).query("dem == 1").groupby("ID").first()
    assert (first["age"] - first["years_since_onset"]).corr(table["agedem"]) > 0.6


def test_twenty_four_weeks_give_no_confident_numbers(shared_data):
    cohort = read_cohort(shared_data / "cohorts" / "cdisc_adqsadas.csv")
    model = fit_dot(cohort)
    table = estimates(model)
    assert model.marker_names == ["ACTOT"]
    assert table.index[table["status"] == ESTIMATED].tolist() == ["residual_sd"]
    assert table.loc[table["status"] == NOT_IDENTIFIED, ["estimate", "se"]].isna().all(axis=None)
    with pytest.raises(InputError, match="too short"):
        model.stage(cohort)


def test_the_commands_simulate_fit_report_stage_and_forecast(dps, tmp_path):
    cohort, file, out = (tmp_path / name for name in ("cohort.csv", "model.json", "out.csv"))
    assert dps("simulate", cohort, "--model", "dot", "--subjects", 80)[0] == 0
    options = ("--no-placebo", "--fix", "onset_sd=0.015", "--on-class", "FAQ", "--bootstrap", 20)
    report = ("--report", tmp_path / "report")
    assert dps("fit", cohort, "-o", file, "--model", "dot", *options, *report)[0] == 0
    model = load_model(file)
    assert model.provenance.simulated
    assert model.bootstrap.replicates == 20
    assert model.provenance.options == {
        "class_covariates": ["FAQ"],
        "placebo": False,
        "fixed": {"onset_sd": 0.015},
    }
    assert "Visual predictive check" in (tmp_path / "report" / "report.html").read_text("utf-8")
    assert dps("stage", file, cohort, "-o", out)[0] == 0
    assert list(pd.read_csv(out).columns[:4]) == ["subject", "age", "p_slow", "years_since_onset"]
    assert dps("forecast", file, cohort, "--at", cohort, "-o", out)[0] == 0
    assert pd.read_csv(out).eval("CDRSB_low <= CDRSB <= CDRSB_high").all()
    code, message = dps("fit", cohort, "-o", file, "--model", "dot", "--fix", "placebo")
    assert (code, "NAME=VALUE" in message) == (2, True)


@pytest.mark.parametrize(("lead", "converged"), [(30, True), (1000, False)])
def test_a_fit_is_not_called_converged_beside_a_far_better_one(
    model, cohort, monkeypatch, lead, converged
):
    likelihood = likelihood_at(study_of(model, cohort), model.population, model.uncertainty.free)
    usual = Maximum(likelihood, -2000.0, np.eye(1), converged=True, trace=())
    stalled = replace(usual, log_likelihood=-2000 + lead / 2, converged=False)
    stalled = replace(stalled, likelihood=likelihood.changed(held=frozenset()))
    monkeypatch.setattr(Maximum, "refined", lambda self, _: self)
    monkeypatch.setattr(Maximum, "prospects", lambda self: (self.ofv, self.ofv))
    assert maximisation._best_refined([usual, stalled], 10.83, silent).converged == converged
