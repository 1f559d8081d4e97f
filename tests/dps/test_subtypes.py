import numpy as np
import pytest

from benchmarks.subtype_cohorts import matched, simulate
from dps_core import bootstrap_dps, fit_dps
from dps_core.dps.estimation.subtype_contrasts import halfway_points
from dps_core.dps.results.subtypes import found_again, halfway_scores

SMALL = {"subjects": 240, "markers": 5}


@pytest.fixture(scope="module")
def two():
    truth = simulate(2, seed=1, **SMALL)
    return truth, fit_dps(truth.first_visits, subtypes="auto")


def test_two_subtypes_are_found_about_as_well_as_by_the_true_model(two):
    truth, model = two
    chances = model.stage(truth.first_visits).filter(like="p_subtype").to_numpy()
    assert model.capabilities.subtypes == 2
    assert model.subtypes[0].share > model.subtypes[1].share
    assert truth.accuracy(matched(truth, chances)) > truth.accuracy(truth.true_chances()) - 0.03
    assert not model.weak_markers
    assert not any("subtypes" in finding for finding in model.findings)


def test_each_subtype_has_its_true_order_and_is_named_by_it(two):
    truth, model = two
    for found, true in zip(halfway_scores(model, model.subtypes), truth.inflections, strict=True):
        assert np.corrcoef(found, true)[0, 1] > 0.95
    earliest = model.marker_names[np.argmin(truth.inflections[0] - truth.inflections[1])]
    assert earliest in model.subtype_descriptions[0]
    orders = halfway_scores(model, model.subtypes).argsort()
    for text, order in zip(model.subtype_descriptions, orders, strict=True):
        first, second = np.take(model.marker_names, order[:2])
        assert text.startswith(f"{first} changes first, then {second}")


def test_labels_survive_a_refit_to_shuffled_rows_and_the_bootstrap(two):
    truth, model = two
    visits = truth.first_visits
    again = fit_dps(visits.sample(frac=1, random_state=0), subtypes=2)
    assert (again.stage(visits)["subtype"] == model.stage(visits)["subtype"]).mean() > 0.97
    assert found_again(bootstrap_dps(model, visits, 20, threads=1)).mean(axis=0).tolist() == [1, 1]


def test_noise_does_not_pass_for_subtypes_however_well_they_fit():
    visits = simulate(1, seed=0, noise="correlated", **SMALL).first_visits
    model = fit_dps(visits, subtypes="auto")
    one, *others = model.subtype_counts
    assert min(each.bic for each in others) < one.bic
    assert not model.subtypes
    assert "Subtypes: one." in " ".join(model.account())
    assert "subtype" not in model.stage(visits.head())


def test_a_number_that_the_data_do_not_support_is_fitted_and_said_to_be_so(two):
    model = fit_dps(two[0].first_visits, subtypes=3)
    assert len(model.subtypes) == 3
    assert any(each.startswith("The data do not support 3 subtypes") for each in model.findings)


def test_a_halfway_point_is_the_inflection_only_if_the_whole_curve_is_seen():
    whole, late_half = (halfway_points(*np.array([[[1.0]], [[0]]]), (s, 30)) for s in (-30, 0))
    assert whole.item() == pytest.approx(0, abs=1e-6)
    assert late_half.item() == pytest.approx(np.log(3))
