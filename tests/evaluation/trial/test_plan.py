from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from benchmarks import trial_references as linear
from benchmarks.trial_references import LinearModel, closed_form_size
from dps_core import InputError, TrialDesign, load_model, plan_trial
from dps_core.evaluation.trial.plan import preview
from dps_core.evaluation.trial.pool import Pool
from dps_core.evaluation.trial.power import Trials
from dps_core.evaluation.trial.results import TrialPlan
from dps_core.evaluation.trial.variables import endpoints, for_model
from dps_core.figures.trial import contents

LINES = LinearModel.of()


def quick(model=LINES, **settings):
    return plan_trial(model, TrialDesign(precision="quick", **settings))


def enrolled(model, subjects=2000, **settings):
    design = for_model(TrialDesign(**settings), model)
    pool = Pool.enrol(model, design, wanted=subjects, screen_at_most=subjects)
    return design, pool, pool.outcomes(endpoints(model)[design.endpoint], subjects)


@pytest.mark.parametrize(
    "settings",
    [
        {"dropout": 0, "analysis": "ancova"},
        {"dropout": 0.25, "slowing": 0.5, "allocation": 2, "visits": (3, 12)},
        {"shift": 0.6, "months": 12},
    ],
)
def test_a_linear_case_agrees_with_the_closed_form(settings):
    design = TrialDesign(**settings)
    plan = plan_trial(LINES, design)
    for size in plan.sizes:
        assert size.simulated
        assert size.subjects == pytest.approx(closed_form_size(design, size.power), rel=0.05)
        assert size.low == size.subjects == size.high == size.screened
        assert size.drug == design.allocation * size.placebo
    formula = plan.enrichment.rows[0].cells["Y"].subjects
    assert formula == pytest.approx(closed_form_size(design, 0.8), rel=0.05)
    years = design.visit_months / 12
    assert plan.placebo.mean == pytest.approx(years, abs=0.03)
    on_drug = (1 - design.slowing) * years - design.shift * (years > 0)
    assert plan.drug.mean == pytest.approx(on_drug, abs=0.03)


def test_the_stated_monte_carlo_error_is_the_spread_over_seeds(monkeypatch):
    monkeypatch.setattr("dps_core.evaluation.trial.plan.effect_margin", lambda *_: 0.0)
    sizes = [quick(seed=seed, every=12).sizes[0] for seed in range(25)]
    spread = np.std([size.subjects for size in sizes], ddof=1)
    assert spread / np.mean([size.error for size in sizes]) == pytest.approx(1, abs=0.35)


@pytest.mark.parametrize("endpoint", ["score", "CDRSB"])
def test_a_drug_with_no_effect_is_rejected_in_5_percent(model, endpoint):
    design, _, outcomes = enrolled(model, slowing=0, endpoint=endpoint, dropout=0.2)
    rates = Trials(outcomes, design, np.random.default_rng(0)).rejection_rates([100, 400], 10_000)
    assert rates == pytest.approx([0.05, 0.05], abs=3 * np.sqrt(0.05 * 0.95 / 10_000))


def test_a_plan_with_no_effect_gives_no_size_and_says_why():
    plan = quick(slowing=0, alpha=0.1)
    assert not plan.sizes and plan.enrichment.smallest() is None
    assert "no effect" in plan.messages[0]
    assert all(abs(point.power - 0.1) < 3.5 * point.error for point in [*plan.curve[2:], plan.null])


@pytest.mark.parametrize("criterion", [{"score": (2, None)}, {"ranges": {"Y": (2, None)}}])
def test_screening_sees_the_noise(criterion):
    plan = quick(**criterion)
    measured_sd = np.hypot(linear.START_SD, linear.NOISE_SD)
    assert plan.eligible_share == pytest.approx(norm.sf(2 / measured_sd), abs=0.005)  # not 0.159
    assert plan.sizes[0].screened == np.ceil(plan.sizes[0].subjects / plan.eligible_share)
    regression_to_the_mean = plan.baseline[0] * (linear.NOISE_SD / measured_sd) ** 2
    assert plan.placebo.mean[-1] == pytest.approx(2 - regression_to_the_mean, abs=0.06)


def test_nothing_reads_the_simulated_truth(model, monkeypatch):
    settings = {"score": (3, 7), "endpoint": "score", "p_fast": 0.5 * (model.kind == "dot")}
    honest, simulate = enrolled(model, 400, **settings)[2], type(model).simulate

    def without_truth(*arguments, **options):
        cohort = simulate(*arguments, **options)
        return replace(
            cohort, visits=cohort.visits.drop(columns=cohort.visits.filter(like="true_"))
        )

    monkeypatch.setattr(type(model), "simulate", without_truth)
    np.testing.assert_array_equal(enrolled(model, 400, **settings)[2], honest)


def test_scores_are_those_that_staging_gives_at_each_visit(model):
    fast = 0.6 * (model.kind == "dot")
    _, pool, outcomes = enrolled(model, 150, score=(3, 7), p_fast=fast, endpoint="score")
    assert outcomes[0, :, 0].min() >= 3 and outcomes[0, :, 0].max() <= 7
    for arm, scores in zip(pool.arms, outcomes, strict=True):
        staged = model.score_visits(arm)
        gaps = staged[f"{model.score_column}_at_visit"] - scores.ravel()
        assert gaps.abs().median() < 0.06
    if fast:
        assert 1 - staged["p_slow_at_entry"].max() == pytest.approx(fast, abs=0.08)


def test_the_range_is_that_of_the_uncertain_rate():
    size = plan_trial(LinearModel.of(rate_error=0.1), TrialDesign(slowing=0.5)).sizes[0]
    expected = [size.subjects / (1 + sign * 1.645 * 0.1) ** 2 for sign in (1, -1)]
    assert [size.low, size.high] == pytest.approx(expected, rel=0.08)
    doubtful = quick(LinearModel.of(rate_error=1.0))
    assert doubtful.sizes[0].high is None and "may not move" in doubtful.messages[0]


def test_a_cell_of_the_map_is_the_plan_of_that_design(model):
    plan = quick(model, endpoint="CDRSB")
    found = plan.enrichment
    assert list(found.endpoints) == ["score", *model.marker_names]
    assert any(row.criteria.p_fast for row in found.rows) == (model.kind == "dot")
    row, _ = found.smallest("CDRSB")
    enriched = quick(model, endpoint="CDRSB", **row.criteria.model_dump())
    size, cell = enriched.sizes[0], row.cells["CDRSB"]
    assert size.low < size.subjects < size.high
    assert size.subjects == pytest.approx(cell.subjects, abs=3 * np.hypot(size.error, cell.error))
    assert enriched.eligible_share == pytest.approx(row.eligible_share, abs=0.02)
    assert enriched.saving == pytest.approx(1 - size.subjects / plan.sizes[0].subjects, abs=0.1)
    assert enriched.saving > 0.1
    assert TrialPlan.model_validate_json(enriched.model_dump_json()) == enriched


def test_the_seed_settles_the_plan_and_the_preview_is_near_it():
    plan = quick(score=(0, None))
    assert plan == quick(score=(0, None)) != quick(score=(0, None), seed=1)
    doubtful = LinearModel.of(rate_error=0.1)
    assert plan_trial(doubtful, plan.design, threads=1) == plan_trial(
        doubtful, plan.design, threads=3
    )
    first = preview(LINES, plan.design)
    assert first.subjects == pytest.approx(plan.sizes[0].subjects, rel=0.2)
    assert first.eligible_share == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("answer", [plan_trial, preview])
def test_a_design_that_enrols_nobody_says_so(model, answer):
    with pytest.raises(InputError, match=r"enrols nobody.* ≥ 19 is met by 0\.0%"):
        answer(model, TrialDesign(ranges={"cdrsb": (19, None)}, precision="quick"))
    with pytest.raises(InputError, match="enrols almost nobody"):
        answer(LINES, TrialDesign(score=(6.5, None), precision="quick"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"months": 36}, None),
        ({"months": 3, "slowing": 1}, "first seen again after about 1"),
        ({"months": 42}, "runs past the cohort's follow-up"),
        ({"months": 120, "every": 24}, "runs far past the cohort's follow-up: it lasts 10 years"),
        ({"score": (4.6, None), "slowing": 0.5}, "would have qualified"),
        ({"slowing": 0.02, "every": 24}, "the large-sample formula gave that size"),
        ({"shift": 50}, "Even the smallest trial"),
    ],
)
def test_messages(settings, message, monkeypatch):
    monkeypatch.setattr("dps_core.evaluation.trial.plan.effect_margin", lambda *_: 0.0)
    messages = quick(**settings).messages
    assert any(message in each for each in messages) if message else not messages


def test_slowing_a_recovery_is_no_benefit():
    plan = quick(LinearModel.of(rate=-1.0), every=24)
    assert not plan.sizes and "does worse" in plan.messages[0]
    assert plan.enrichment.smallest() is None


def test_names_are_matched_as_people_type_them(models):
    dps, dot = models["dps"], models["dot"]
    typed = TrialDesign(endpoint=" mmse", ranges={"Age": (60, 80), "tau": (None, None)})
    assert for_model(typed, dps) == typed.changed(endpoint="MMSE", ranges={"age": (60, 80)})
    assert [for_model(TrialDesign(), each).endpoint for each in (dps, dot)] == ["score", "CDRSB"]
    assert for_model(TrialDesign(endpoint="years_since_onset"), dot).endpoint == "score"
    for model, settings, message in [
        (dps, {"p_fast": 0.5}, "no fast and slow class"),
        (dps, {"ranges": {"true_score": (1, 2)}}, "no variable at screening 'true_score'"),
        (dps, {"ranges": {"mmse": (1, 2), "MMSE": (3, 4)}}, "two ranges"),
        (dot, {"endpoint": "FAQ"}, "no endpoint 'FAQ'. It has: score, CDRSB"),
        (dot.model_copy(update={"refusal": "Too few."}), {}, "cannot plan a trial. Too few."),
    ]:
        with pytest.raises(InputError, match=message):
            plan_trial(model, TrialDesign(**settings))


def test_a_model_that_misses_its_cohorts_change_gives_no_size_anywhere():
    model = LinearModel.of(seen_rate=2.0)
    plan = quick(model, endpoint="Y", score=(0, None))
    assert (plan.sizes, plan.curve, plan.enrichment.smallest()) == ((), (), None)
    assert plan.gap.size_ratio == pytest.approx(4, rel=0.2)
    assert "No sample size is given" in plan.messages[0] and "too large" in plan.messages[0]
    first = preview(model, plan.design)
    assert (first.subjects, first.messages[0]) == (None, plan.messages[0])
    plans = {"Fails": plan, "Passes": quick()}
    table = contents.comparison_blocks(plans)[-1].rows.set_index("Item")
    assert table.loc["Predictive check"].tolist() == ["Fails, at year 2", "Passes, at year 2"]
    assert contents.power_blocks(plan)[0].tone == "warning"
    assert all(contents.export(None, plans, kind) for kind in ("csv", "xlsx", "json"))


def test_an_earlier_versions_model_and_plan_say_that_they_are_unchecked(model_files):
    earlier = load_model(model_files["dps"].parents[1] / "0.1.0" / "dps.json")
    assert "has not been checked" in preview(earlier, TrialDesign()).messages[0]
    stored = quick(every=24).model_dump(mode="json", exclude={"check", "gap"})
    opened = TrialPlan.model_validate(stored)
    assert opened.sizes and "did not check" in opened.messages[-1]
