import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.varied import varied_cohort
from dps_core import InputError, bootstrap_dps, fit_dps, read_cohort
from dps_core.dps.demo import simulate_with_truth
from dps_core.dps.estimation import start
from dps_core.dps.estimation.problem import Problem
from dps_core.dps.fit import _marginal_refit
from dps_core.dps.results.effects import adjustments, covariate_effects, curve_errors, rate_trend


def correlation(one, other):
    return np.corrcoef(one, other)[0, 1]


def test_scores_and_rates_follow_the_truth(shared_data):
    cohort = read_cohort(shared_data / "cohorts/adni_like.csv")
    truth = pd.read_csv(shared_data / "cohorts/adni_like_truth.csv")
    staged = (
        fit_dps(cohort).stage(cohort).merge(truth, on=["subject", "age"], suffixes=("", "_true"))
    )
    assert correlation(staged["score"], staged["score_true"]) >= 0.975
    subjects = staged.drop_duplicates("subject")
    assert correlation(subjects["rate"], subjects["rate_true"]) >= 0.92


def test_normal_visits_have_median_zero_and_deviation_one(demo_with_truth, demo_model):
    cohort = demo_with_truth[0]
    scores = demo_model.stage(cohort)["score"]
    normal = scores[cohort.visits["diagnosis"] == "N"]
    assert (normal.median(), normal.abs().median()) == pytest.approx((0, 1), abs=3e-3)
    assert scores[cohort.visits["diagnosis"] == "AD"].median() > 3


def test_without_diagnoses_first_visits_set_the_scale(smooth):
    table, _, model = smooth
    first = model.stage(table).drop_duplicates("subject")
    assert (first["score"].median(), first["score"].abs().median()) == pytest.approx(
        (0, 1), abs=3e-3
    )
    assert first["rate"].median() > 0
    assert any("no control group" in finding for finding in model.findings)


def test_equal_rates_give_no_trend_and_unequal_ones_do(demo_model):
    starts = np.array([0.0, 6.0])
    level = rate_trend(fit_dps(simulate_with_truth(seed=3, equal_rates=True)[0]), starts)
    assert level["low"].max() < level["high"].min()
    rising = rate_trend(demo_model, starts)
    assert rising["high"][0] < rising["low"][1]


def test_one_visit_leaves_the_rate_to_the_prior(smooth):
    _, cohort, model = smooth
    once = cohort.where(~cohort.visits["subject"].duplicated())
    assert model.staging(once).posterior.prior_shares.min() > 0.85
    assert np.median(model.staging(cohort).posterior.prior_shares) < 0.5


@settings(max_examples=4)
@given(st.integers(0, 100), st.floats(1e-3, 1e3), st.sampled_from([-1, 1]), st.floats(-1e3, 1e3))
def test_order_units_and_direction_change_no_score(smooth, seed, unit, sign, origin):
    table, _, model = smooth
    changed = table.assign(middle=sign * unit * (table["middle"] + origin))
    changed = changed.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    ours, plain = fit_dps(read_cohort(changed)).stage(changed), model.stage(table)
    for name in "score", "score_low", "score_high":
        np.testing.assert_allclose(ours[name], plain[name], atol=0.005)


def test_a_covariate_effect_is_found_and_a_null_one_is_not(smooth_table):
    table, hidden = smooth_table(400, carrier_effect=0.15)
    table["carrier"] = np.where(hidden["carrier"], "yes", "no")
    model = fit_dps(read_cohort(table, covariates=["carrier"]), covariates=["carrier"])
    unit = np.polyfit(hidden["score"], model.stage(table)["score"], 1)[0]
    effects = covariate_effects(model).query("column == 'carrier'").set_index("on")
    assert effects["estimate"]["rate"] == pytest.approx(
        0.15 * unit, abs=3 * effects["error"]["rate"]
    )
    assert effects["low"]["rate"] > 0
    assert abs(effects["estimate"]["start"]) < 3 * effects["error"]["start"]


def test_a_detection_limit_does_not_flatten_the_curve(smooth):
    table, _, model = smooth
    cut = table["early"].quantile(0.6).round(2)
    censored = table.assign(
        early=table["early"].round(4).astype(str).mask(table["early"] > cut, f">{cut}")
    )
    curve = fit_dps(read_cohort(censored)).curves[0]
    top = model.curves[0].d + model.curves[0].a
    assert abs(curve.d + curve.a - top) < 0.6 * (top - cut)


def test_a_log_marker_is_the_same_model_in_other_units(smooth):
    table, _, model = smooth
    raised = table.assign(late=np.exp(table["late"]))
    other = fit_dps(read_cohort(raised, settings={"late": {"log": True}}))
    at = pd.DataFrame({"subject": "P0001", "age": [80.0]})
    columns = ["late", "late_low", "late_high"]
    np.testing.assert_allclose(
        np.log(other.forecast(raised, at)[columns]), model.forecast(table, at)[columns], atol=1e-3
    )


@pytest.mark.parametrize("markers", [["middle"], ["early", "late"]])
def test_one_or_two_markers_are_enough(smooth_table, markers):
    table, hidden = smooth_table()
    model = fit_dps(read_cohort(table), markers=markers)
    assert correlation(model.stage(table)["score"], hidden["score"]) > 0.93


def test_markers_without_signal_are_named(smooth):
    table = smooth[0].assign(flat=2.5, noise=np.random.default_rng(1).normal(size=len(smooth[0])))
    model = fit_dps(read_cohort(table, markers=["early", "middle", "late", "flat", "noise"]))
    assert model.marker_names == ["early", "middle", "late", "noise"]
    assert [f.split()[0] for f in model.findings if "no clear signal" in f] == ["noise"]


def test_ten_subjects_give_no_model_for_staging(smooth):
    table = smooth[0].head(50)
    with pytest.raises(InputError, match="10 subjects were seen more than once"):
        fit_dps(read_cohort(table)).stage(table)


def test_markers_that_never_change_give_no_model_for_staging(smooth):
    random, table = np.random.default_rng(2), smooth[0]
    names = ["early", "middle", "late"]
    still = table.groupby("subject")[names].transform("first") + random.normal(0, 0.3, (750, 3))
    with pytest.raises(InputError, match="no marker changes with time"):
        fit_dps(read_cohort(table.assign(**still))).stage(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "best"}, "method"),
        ({"markers": ["absent"]}, "no marker named absent"),
        ({"covariates": ["sex"]}, "no covariate named sex"),
        ({"bootstrap": 10**6}, "20 to 10,000"),
        ({"bootstrap": 2}, "fewer give no 90% interval"),
        ({"adjust": ["height"]}, "Cannot adjust for height"),
        ({"worse": {"absent": "up"}}, "no marker named absent"),
        ({"subtypes": 9}, "subtypes"),
        ({"marker": ["late"]}, "none of that name"),
        ({"seed": -1}, "seed"),
    ],
)
def test_a_bad_option_is_named(smooth, options, message):
    with pytest.raises(InputError, match=message):
        fit_dps(smooth[1], **options)


def test_the_bootstrap_repeats_on_any_number_of_threads(smooth):
    _, cohort, model = smooth
    one, two = (bootstrap_dps(model, cohort, 20, threads=n).bootstrap for n in (1, 2))
    assert one == two
    assert len(set(one.replicates)) == 20
    assert fit_dps(cohort, bootstrap=20, seed=1).bootstrap.replicates != one.replicates


def test_a_warm_replicate_is_the_fit_of_its_sample(smooth):
    table, cohort, model = smooth
    (seed,) = np.random.SeedSequence(0).spawn(1)
    drawn = np.random.default_rng(seed).integers(150, size=150)
    sample = pd.concat(
        table[5 * i : 5 * i + 5].assign(subject=f"R{n}") for n, i in enumerate(drawn)
    )
    cold, warm = fit_dps(sample), bootstrap_dps(model, cohort, 20).bootstrap.replicates[0]
    own_scale = np.polyfit(cold.stage(sample)["score"], model.stage(sample)["score"], 1)
    expected = np.polyval(own_scale, [curve.c for curve in cold.curves])
    assert [curve.c for curve in warm] == pytest.approx(expected, abs=0.06)


def test_standard_errors_are_the_spread_over_new_cohorts(smooth_table):
    models = [fit_dps(read_cohort(smooth_table(seed=seed)[0])) for seed in range(30)]
    estimates = [[(f.a, f.b, f.c, f.d) for f in model.curves] for model in models]
    ratios = np.mean([curve_errors(model) for model in models], axis=0) / np.std(estimates, axis=0)
    assert ratios == pytest.approx(1.05, abs=0.4)


@pytest.mark.parametrize("shape", [(30, 7, 4, 0.1), (100, 40, 5, 0.8), (25, 12, 3, 0)])
def test_a_small_or_sparse_cohort_that_does_change_is_not_refused(shape):
    assert fit_dps(read_cohort(varied_cohort(*shape)[0])).why_not_for_staging is None


def test_a_yes_or_no_marker_that_follows_the_score_has_a_signal(smooth):
    table = smooth[0].assign(sign=(smooth[0]["late"] > smooth[0]["late"].quantile(0.9)) * 1.0)
    model = fit_dps(read_cohort(table, markers=["early", "middle", "late", "sign"]))
    assert not any("no clear signal" in finding for finding in model.findings)


def test_replicates_converge_where_subjects_have_two_modes(shared_data):
    model = fit_dps(read_cohort(shared_data / "cohorts/pbcseq.csv"), bootstrap=20)
    assert model.bootstrap.failed == 0


def test_a_skewed_marker_gives_a_null_treatment_no_effect(shared_data):
    """Raw bilirubin makes posteriors narrow and curved. The trial's drug did nothing."""
    markers, covariates = "bili,albumin,protime,platelet,ast", ["sex", "trt"]
    cohort = read_cohort(shared_data / "cohorts/pbcseq.csv", markers=markers, covariates=covariates)
    model = fit_dps(cohort, covariates=covariates)
    effects = covariate_effects(model).query("column == 'trt'")
    assert model.convergence.converged
    assert model.convergence.trace[-1] > max(model.convergence.trace) - 1.5
    assert (effects["estimate"].abs() < 2.5 * effects["error"]).all()


def test_a_replicate_that_draws_everyone_once_is_the_fit(demo_with_truth, demo_model):
    cohort = demo_with_truth[0]
    problem = Problem.of(cohort, demo_model.options)
    refit = _marginal_refit(demo_model, problem)
    curves, _ = refit(np.ones(demo_model.cohort.subjects, dtype=int))
    assert [each.c for each in curves] == pytest.approx(
        [each.c for each in demo_model.curves], rel=0.02, abs=0.04
    )


def test_a_start_from_a_part_of_the_subjects_leads_to_the_same_fit(monkeypatch):
    cohort = read_cohort(varied_cohort(1200, 4, 3)[0])
    plain = fit_dps(cohort)
    monkeypatch.setattr(start, "_SUBJECTS", 300)
    quick = fit_dps(cohort)
    assert quick.convergence.converged
    assert quick.convergence.trace[0] > plain.convergence.trace[0]
    scores = [model.running_scores(cohort)["score"] for model in (quick, plain)]
    assert (scores[0] - scores[1]).abs().mean() < 0.02 * scores[1].std()


def test_adjustments_that_are_there_are_found_and_no_others(smooth_table):
    table, hidden = smooth_table(400)
    visit, male = table.groupby("subject").cumcount(), hidden["carrier"]
    table = table.assign(
        sex=np.where(male, "m", "f"),
        early=table["early"] + 0.3 * (visit == 0),
        middle=table["middle"] + 0.8 * male,
        apart=0.2 * visit + np.random.default_rng(0).normal(0, 0.5, len(table)),
    )
    found = adjustments(fit_dps(table)).set_index(["marker", "for"])
    clear = found[found["estimate"].abs() > 3 * found["error"]]["estimate"]
    truth = {("early", "first test"): 0.3, ("middle", "sex=m"): 0.8, ("apart", "own trend"): 0.2}
    assert clear.to_dict() == pytest.approx(truth, rel=0.25)


def test_the_chances_of_a_graded_marker_are_its_frequencies(smooth_table):
    table, hidden = smooth_table(400)
    latent = 2 * hidden["score"] + np.random.default_rng(0).logistic(size=len(table))
    table["grade"] = np.digitize(latent, [0, 1, 4])
    model, later = fit_dps(table), table.groupby("subject").cumcount() == 4
    forecast = model.forecast(table[~later], table.loc[later, ["subject", "age"]])
    chances = forecast.filter(like="p_grade").to_numpy()
    seen = np.eye(4)[table.loc[later, "grade"]]
    assert chances.sum(axis=1) == pytest.approx(1)
    for likely in chances > 0.5, chances < 0.2:
        assert chances[likely].mean() == pytest.approx(seen[likely].mean(), abs=0.05)
