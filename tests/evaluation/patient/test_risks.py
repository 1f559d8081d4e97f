import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import dps_core
from dps_core.evaluation.patient.many import split_patients, stage_patients
from dps_core.evaluation.patient.outlook import Outlook
from dps_core.figures.numbers import whole_percent
from dps_core.figures.patient import words
from dps_core.figures.patient.assessment import Assessment
from dps_core.figures.patient.risks import Events
from dps_core.model.base import Capabilities
from dps_core.web.components.patient import results
from tests.evaluation.patient.with_events import cohort_with_events

VISITS = pd.DataFrame({"subject": "a", "age": [72, 73], "MMSE": [27, 22], "CDRSB": [2, 5]})


@pytest.fixture(scope="module")
def joint():
    return dps_core.fit_dps(cohort_with_events(), markers=["MMSE", "CDRSB", "ADAS"], subtypes=2)


def forecast(model, visits, age):
    return model.forecast(visits, pd.DataFrame({"subject": ["a"], "age": [age]})).iloc[0]


def test_the_states_sum_to_one_and_the_risks_are_those_of_forecast(joint):
    events = Assessment(Outlook.of(joint, VISITS), with_death=True).events
    for column in events.chances.values():
        assert sum(chance.share for chance in column.values()) == pytest.approx(1)
    ahead, row = forecast(joint, VISITS, 76), events.chances["In 3 years"]
    assert list(row)[-3:] == ["AD, no event", "Death", "Transplant"]
    assert row["Death"].share == pytest.approx(ahead["p_death"])
    free = 1 - ahead["p_death"] - ahead["p_transplant"]
    assert f"{whole_percent(free)} in 3 years" in events.reaching
    table = stage_patients(joint, VISITS)
    assert table["p_transplant_in_3y"][0] == pytest.approx(ahead["p_transplant"], abs=1e-3)
    assert list(split_patients(joint, joint.read(VISITS))[0]) == list(table)


def test_nothing_tells_of_death_until_it_is_asked_for(joint):
    def shown(with_death):
        assessment = Assessment(Outlook.of(joint, VISITS), with_death=with_death)
        views = [results.VIEWS[view](assessment, 0) for view in results.views_of(joint)]
        return str([results.summary(assessment), views, results.report_and_note(assessment, "m")])

    telling = ["Death", ", no event", "The chance of that"]
    asked, unasked = shown(True), shown(False)
    assert [each for each in telling if each in asked] == telling
    assert not [each for each in telling if each in unasked]
    assert "Transplant" in unasked
    assert "if alive and with no transplant" in unasked


@pytest.mark.parametrize(
    ("kind", "switch"),
    [
        ("death from cancer", "the risk of death"),
        ("event", "the risk of events that may include death"),
        ("PFS", "the risk of events that may include death"),
        ("graft_failure", ""),
    ],
)
def test_whatever_may_be_a_death_is_behind_a_switch_that_says_so(kind, switch):
    model = SimpleNamespace(capabilities=Capabilities(events=(kind,)))
    assert words.hidden_risk(model) == switch
    assert bool(Events(SimpleNamespace(model=model), with_death=False).kinds) == (not switch)


def test_the_risk_follows_each_visit_and_never_the_recorded_exit(joint):
    outlook = Outlook.of(joint, VISITS.assign(exit_age=73.5, exit="death"))
    assert outlook.risks.mean[8, 0] == pytest.approx(forecast(joint, VISITS, 75)["p_death"])
    before = outlook.as_of(72).paths.risks[8, 0].mean()
    assert before == pytest.approx(forecast(joint, VISITS[:1], 74)["p_death"])
    assert before < outlook.risks.mean[8, 0]
    later = pd.concat([VISITS, pd.DataFrame({"subject": ["a"], "age": [75]})])
    assert forecast(joint, later, 75)["p_death"] == 0


@pytest.mark.parametrize(("chance", "headline"), [(0.55, "Too early"), (0.1, "Probably subtype 2")])
def test_a_subtype_is_named_only_when_it_is_likely(joint, chance, headline):
    outlook = Outlook.of(joint, VISITS[:1].assign(MMSE=29, CDRSB=0.5))
    assert outlook.subtype_chances[0] == joint.stage(outlook.patient)["p_subtype_1"][0]
    outlook.staged[["p_subtype_1", "p_subtype_2"]] = chance, 1 - chance
    said = words.subtype(outlook)
    assert said.headline.startswith(headline)
    assert re.search(rf"Subtype 1[^:]*: {chance:.0%}", said.detail)


def test_the_stage_leads_with_a_typical_subjects_years_where_they_are_defined(dps_model):
    outlook = Outlook.of(dps_model, VISITS)
    years = dps_model.stage(VISITS)["disease_years"][1]
    said = words.standing(outlook)
    size = re.match(r"Like a typical subject ([\d.]+) year", said.headline)[1]
    assert float(size) == pytest.approx(abs(years), abs=0.51)
    assert said.headline.endswith(
        f"{'before' if years < 0 else 'after'} {dps_model.timeline.label}"
    )
    assert "not a diagnosis" in said.detail
    outlook.staged["disease_years"] = np.nan
    assert words.standing(outlook).headline.startswith(dps_model.score_label)
    assert "not defined" in words.standing(outlook).detail
