"""A change on the mapping page keeps the user's other choices, and never leads to a dead end."""

import pytest

from dps_core.cohort.edits import amend, column_edit, offers
from dps_core.cohort.guess import try_mapping
from dps_core.cohort.mapping import Mapping
from tests.cohort.studies import adnimerge, tidy


@pytest.fixture
def after(write):
    path = write(adnimerge(8))

    def make(*changes):
        given = Mapping()
        for change in changes:
            given = amend(given, try_mapping(path, given).mapping, change)
        trial = try_mapping(path, given)
        assert trial.problem is None
        return trial

    return make


def test_another_time_column_brings_its_own_unit(after):
    months = after({"time": "Month"})
    assert (months.mapping.baseline_age, months.mapping.time_unit) == ("AGE", "months")
    dated = after({"time": "Month"}, {"date": ["EXAMDATE"]})
    assert dated.mapping.time == ""
    ages = dated.reading.cohort.visits["age"].to_numpy()
    assert ages == pytest.approx(months.reading.cohort.visits["age"], abs=0.003)


def test_a_cleared_column_is_not_guessed_again(after):
    assert not after({"baseline_age": ""}).reading.cohort.time_is_age
    assert not after({"diagnosis": ""}).reading.cohort.diagnoses


def test_a_column_has_one_role(after):
    mapping = after({"markers": ["MMSE", "FAQ"]}, {"covariates": ["FAQ"]}).mapping
    assert (mapping.markers, mapping.covariates) == (("MMSE",), ("FAQ",))


def test_a_removed_ratio_takes_its_settings_along(after):
    log = column_edit(Mapping(), "Ventricles/ICV", "log", True)
    assert after({"markers": ["Ventricles/ICV"]}, log).reading.cohort.markers[0].log
    assert not after({"markers": ["Ventricles/ICV"]}, log, {"markers": ["MMSE"]}).mapping.settings


def test_a_column_of_stages_is_offered_as_the_diagnosis(write):
    path = write(tidy().rename(columns={"diagnosis": "status"}))
    offered = offers(try_mapping(path, Mapping()))
    assert offered == {"Use status as the diagnosis": {"diagnosis": "status"}}
