from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from statsmodels.duration.survfunc import survdiff

import dps_core
from benchmarks.trial_references import LinearModel, closed_form_size
from dps_core import InputError, TrialDesign, plan_trial
from dps_core.evaluation.trial import logrank
from dps_core.evaluation.trial.pool import Pool
from dps_core.figures.trial import contents
from dps_core.model.base import Capabilities
from dps_core.model.predictive_check import ObservedHazard, PredictiveCheck

HAZARD = 0.2


class Mortal(LinearModel):
    """Death comes at a constant rate, which `slowing` lowers if it `protects`."""

    protects: bool = True

    @property
    def capabilities(self):
        return Capabilities(events=("death",), subtypes=2)

    def simulate(self, subjects, years, *, slowing=0.0, seed=0, **others):
        cohort = super().simulate(subjects, years, slowing=slowing, seed=seed, **others)
        hazard = HAZARD * (1 - slowing * self.protects)
        died = np.random.default_rng([seed, 1]).exponential(1 / hazard, subjects).repeat(len(years))
        kinds, times = np.where(died <= years[-1], "death", None), died.clip(max=years[-1])
        return replace(cohort, visits=cohort.visits.assign(true_exit=kinds, true_exit_years=times))

    def running_scores(self, cohort):
        return super().running_scores(cohort).assign(subtype=1 + (cohort.visits["Y"] > 1))


def test_the_test_is_that_of_statsmodels():
    counts = np.random.default_rng(0).poisson(1.0, (2, 2, logrank.INTERVALS))
    arm, censored, time = np.repeat(np.argwhere(counts >= 0), counts.ravel(), axis=0).T
    assert logrank.z_statistics(counts) ** 2 == pytest.approx(survdiff(time, 1 - censored, arm)[0])


@pytest.mark.parametrize("settings", [{"dropout": 0}, {"dropout": 0.2, "allocation": 1.5}])
def test_the_events_needed_are_schoenfelds(settings):
    design = TrialDesign(endpoint="death", slowing=0.3, every=24, **settings)
    plan, treated = plan_trial(Mortal.of(), design), design.treated_share
    leaving = -np.log(1 - design.dropout)
    seen = [h / (h + leaving) * -np.expm1(-2 * (h + leaving)) for h in (HAZARD, 0.7 * HAZARD)]
    assert plan.hazard_ratio == pytest.approx(0.7, abs=0.015)
    for size in plan.sizes:
        z = norm.ppf(0.975) + norm.ppf(size.power)
        events = z**2 / (treated * (1 - treated) * np.log(0.7) ** 2)
        assert size.events == pytest.approx(events, rel=0.08)
        assert size.events / size.subjects == pytest.approx(
            np.dot([1 - treated, treated], seen), rel=0.02
        )
    cell = plan.enrichment.rows[0].cells["death"]
    assert cell.subjects == pytest.approx(plan.sizes[0].subjects, rel=0.08)
    assert plan.null.power == pytest.approx(0.05, abs=3 * plan.null.error)
    assert plan.placebo.mean[-1] == pytest.approx(-np.expm1(-2 * HAZARD), abs=0.01)
    assert "Schoenfeld" in contents.size_table(plan).caption
    items = contents.comparison_table({"A": plan}).rows["Item"].tolist()
    assert "Have the event on placebo" in items and "Change on" not in str(items)


def test_deaths_are_dropout_from_a_measured_endpoint():
    plan = plan_trial(Mortal.of(protects=False), TrialDesign(dropout=0.1, slowing=0.5))
    as_dropout = TrialDesign(dropout=1 - 0.9 * np.exp(-HAZARD), slowing=0.5)
    expected = closed_form_size(as_dropout, 0.8)
    assert expected > 1.2 * closed_form_size(plan.design, 0.8)
    assert plan.sizes[0].subjects == pytest.approx(expected, rel=0.05)
    assert plan.enrichment.rows[0].cells["Y"].subjects == pytest.approx(expected, rel=0.05)


def test_a_model_that_misses_its_cohorts_deaths_gives_no_size():
    model, seen = Mortal.of(), ObservedHazard(event="death", years=2, hazard=0.8, error=0.03)
    model = model.model_copy(
        update={"cohort": model.cohort.model_copy(update={"hazards": (seen,)})}
    )
    plan = plan_trial(model, TrialDesign(endpoint="death", precision="quick"))
    assert not plan.sizes and "rate of death" in plan.messages[0]
    assert plan.gap.size_ratio == pytest.approx(2, rel=0.06)


def test_enrolment_by_subtype():
    plan = plan_trial(Mortal.of(), TrialDesign(subtype=2, precision="quick"))
    assert plan.eligible_share == pytest.approx(norm.sf(1 / 5**0.5), abs=0.01)
    assert [row.label for row in plan.enrichment.rows[-3:]] == [
        "Subtype 1",
        "Subtype 2",
        "This design",
    ]
    for model, settings, message in [
        (Mortal.of(), {"subtype": 3}, "subtypes 1 to 2"),
        (LinearModel.of(), {"subtype": 1}, "no subtypes"),
        (Mortal.of(), {"analysis": "logrank"}, "time to an event, not of Y"),
    ]:
        with pytest.raises(InputError, match=message):
            plan_trial(model, TrialDesign(**settings))


def test_a_joint_model_simulates_its_cohorts_deaths(shared_data):
    model = dps_core.fit_dps(shared_data / "cohorts" / "pbc_events.csv")
    deaths = [each for each in PredictiveCheck.of(model).hazards if each.observed.event == "death"]
    assert len(deaths) >= 3
    for each in deaths:
        assert each.hazard == pytest.approx(each.observed.hazard, abs=2.5 * each.observed.error)
    pool = Pool.enrol(model, TrialDesign(months=60, every=30), wanted=4000, screen_at_most=4000)
    on_placebo, on_drug = pool.ended[..., -1].mean(axis=1)
    assert on_drug < on_placebo - 0.01
    assert not any(column.startswith("true_") for column in pool.arms[0].visits)
