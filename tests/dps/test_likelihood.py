from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import factorial2

from dps_core import fit_dps, read_cohort
from dps_core.dps.marginal import MarginalLikelihood
from dps_core.dps.quadrature import NODES, SETTLED, WEIGHTS
from dps_core.dps.warp import Warp, unwarped, warp_slope, warped
from tests.dps import marginal_reference as reference


def likelihood_of(model, cohort, node_tolerance=1e-9):
    layout = model.unpacked.layout
    whole = MarginalLikelihood.of(layout, layout.design.panel(cohort))
    return replace(whole, node_tolerance=node_tolerance)


@given(st.lists(st.integers(0, 7), min_size=3, max_size=3).filter(lambda powers: sum(powers) <= 7))
def test_the_rule_integrates_polynomials_of_degree_seven(powers):
    moments = [0 if power % 2 else factorial2(power - 1) if power else 1 for power in powers]
    found = WEIGHTS @ (NODES ** np.array(powers)[:, None]).prod(axis=0)
    assert found == pytest.approx(np.prod(moments), abs=1e-10)


@given(st.lists(st.floats(0.05, 8), min_size=3, max_size=3), st.floats(-6, 6))
def test_the_warp_is_the_integral_of_its_slope_and_has_an_inverse(slopes, y):
    bends = np.diff(slopes, prepend=1)
    warp, (h, slope) = Warp(-1.5, 1.2, *bends), reference.warp(bends, (-1.5, 2.1))
    assert warped(warp, y) == pytest.approx(h(y), abs=1e-6)
    assert warp_slope(warp, y) == pytest.approx(slope(y), abs=1e-3)
    assert unwarped(warp, warped(warp, y)) == pytest.approx(y, abs=1e-9)


def test_likelihood_and_posterior_agree_with_a_dense_grid(smooth):
    _, cohort, model = smooth
    visit = cohort.visits.groupby("subject").cumcount()
    subject = np.arange(len(visit)) // 5
    few = cohort.where((subject < 5) & (visit <= subject))
    few.visits.loc[[2, 4, 7], "middle"] = np.nan
    staging, fit = model.staging(few), model.unpacked
    values = likelihood_of(model, few).scores(fit.vector).value
    latents, panel = staging.posterior.latents, staging.panel
    for i, value in enumerate(values):
        rows = panel.owner == i
        arrays = (panel.time[rows], panel.standard[rows], latents.mean[i], latents.root[i])
        exact = reference.Subject(fit.parameters, staging.means[i], *arrays)
        assert value == pytest.approx(exact.log_likelihood, abs=0.03)
        for k, truth in enumerate((exact.start, exact.rate)):
            mean = exact.weights @ truth
            sd = np.sqrt(exact.weights @ (truth - mean) ** 2)
            assert staging.posterior.lines[i, k] == pytest.approx(mean, abs=0.05 * sd)
            # The draws also carry the parameters' uncertainty, so they are a little wider.
            drawn = np.quantile(staging.lines[i, k], [0.05, 0.95])
            assert drawn == pytest.approx(exact.quantiles(truth, [0.05, 0.95]), abs=0.6 * sd)


@pytest.mark.parametrize("seed", range(3))
def test_gradient_matches_finite_differences_with_censoring(demo_with_truth, demo_model, seed):
    cohort = demo_with_truth[0]
    likelihood = likelihood_of(demo_model, cohort.where(cohort.visits.index.to_series() < 200))
    assert likelihood.series.side.any()
    random, free = np.random.default_rng(seed), demo_model.unpacked.layout.free
    point = demo_model.unpacked.vector[free] + random.normal(0, 0.05, free.sum())
    likelihood(point)
    fixed_nodes = replace(likelihood, node_tolerance=np.inf)
    gradient = fixed_nodes(point).gradient
    for direction in random.normal(0, 1e-6, (8, len(point))):
        direction[-2:] = 0  # the effects of age are not taken at fixed nodes
        change = fixed_nodes(point + direction).value - fixed_nodes(point - direction).value
        assert change / 2 == pytest.approx(gradient @ direction, rel=1e-4)


def test_the_same_parameters_give_the_same_value(shared_data):
    cohort = read_cohort(shared_data / "cohorts/pbcseq.csv")
    model = fit_dps(cohort)
    likelihood, fit = likelihood_of(model, cohort, SETTLED), model.unpacked
    values = [likelihood(fit.vector[fit.layout.free]).value for _ in range(8)]
    assert np.ptp(values[2:]) < 0.1


@pytest.mark.parametrize("subject", [0, 1])
def test_gradients_through_the_prior_match_differences_on_a_dense_grid(smooth, subject):
    _, cohort, model = smooth
    fit, staging = model.unpacked, model.staging(cohort)
    scores = likelihood_of(model, cohort).scores(fit.vector)
    latents, panel, rows = staging.posterior.latents, staging.panel, staging.panel.owner == subject
    arrays = (panel.time[rows], panel.standard[rows], latents.mean[subject], latents.root[subject])

    def exact(step):
        parameters = fit.parameters._replace(population=fit.parameters.population + step[:4])
        return reference.Subject(
            parameters, staging.means[subject] + step[4:], *arrays
        ).log_likelihood

    slopes = [(exact(step) - exact(-step)) / 2e-3 for step in 1e-3 * np.eye(6)]
    found = np.append(scores.prior[subject], scores.means[subject])
    assert found == pytest.approx(slopes, rel=0.05, abs=0.05)
