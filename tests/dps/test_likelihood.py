"""The kernels against a dense grid and finite differences, with every term switched on."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special

from dps_core import read_cohort
from dps_core.cohort.cohort import Marker
from dps_core.dps.estimation.problem import Problem
from dps_core.dps.estimation.start import first_guess
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import curve
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood.scales import recognise_scale
from dps_core.dps.options import DpsOptions
from dps_core.dps.prediction.posterior import Posterior
from dps_core.dps.prediction.typical import errors_at
from tests.dps import reference


@pytest.fixture(scope="module")
def problem(smooth_table):
    """Censored, ordinal and count markers, gaps, covariates, two events and a diagnosis."""
    table, random = smooth_table(40, visits=4)[0], np.random.default_rng(0)
    each = table["subject"].factorize()[0]
    cut = table["early"].quantile(0.7).round(2)
    table = table.assign(
        early=table["early"].round(3).astype(str).mask(table["early"] > cut, f">{cut}"),
        middle=table["middle"].mask(random.random(len(table)) < 0.2),
        grade=np.digitize(table["late"] + random.normal(0, 1, len(table)), [0, 1, 2, 3]),
        falls=random.poisson(np.exp(0.5 * table["late"] - 1)),
        sex=random.choice(["f", "m"], 40)[each],
        weight=random.normal(70, 9, 40).round()[each],
        exit_age=table.groupby("subject")["age"].transform("max") + random.random(40)[each],
        exit=random.choice(["death", "transplant", ""], 40)[each],
        onset=table.groupby("subject")["age"].transform("min") + random.uniform(-1, 8, 40)[each],
        ever=random.integers(0, 2, 40)[each],
    )
    markers = ["early", "middle", "late", "grade", "falls"]
    cohort = read_cohort(
        table, markers=markers, covariates=["sex", "weight"], onset_age="onset", onset_flag="ever"
    )
    options = DpsOptions(covariates=("sex", "weight"))
    return Problem.of(options.select(cohort)[0], options)


def somewhere(problem, likelihood, seed=0):
    prior = likelihood.prior
    vector = first_guess(prior, problem.panel, np.abs(problem.direction.markers))
    return vector + prior.free * np.random.default_rng(seed).normal(0, 0.12, len(vector))


def test_the_cohort_has_every_kind_of_value(problem):
    kinds = {name: scale.kind for name, scale in problem.design.scales.items()}
    assert (kinds["grade"], kinds["falls"], kinds["early"]) == ("ordinal", "count", "continuous")
    assert problem.cohort.censoring["early"].any()
    assert (problem.panel.event.sum(axis=0) > 0).tolist() == [True] * 3


def test_the_likelihood_and_the_posterior_are_those_of_a_dense_grid(problem):
    likelihood, panel = problem.likelihood(), problem.panel
    layout, vector = likelihood.layout, somewhere(problem, likelihood)
    parameters = layout.natural(vector)
    likelihood.by_subject(vector)
    ours = likelihood.by_subject(vector).log_likelihood
    posterior = Posterior.of(layout, vector, panel.subjects, panel.histories())
    for subject in range(0, 40, 5):
        start, rate, weights = reference.latent_grid(
            parameters.population, panel.covariates[subject], points=81
        )
        weights = weights + reference.log_density(panel, subject, parameters, start, rate)
        assert ours[subject] == pytest.approx(special.logsumexp(weights), abs=0.02)
        means = special.softmax(weights) @ np.column_stack([start, rate])
        assert posterior.means[subject] == pytest.approx(means, abs=0.015)


@pytest.mark.parametrize("subtypes", [1, 2])
def test_the_gradient_is_that_of_finite_differences(problem, subtypes):
    likelihood = problem.likelihood(subtypes)
    point = somewhere(problem, likelihood)[likelihood.prior.free]
    likelihood(point)
    still = likelihood.with_fixed_nodes()
    slopes = [
        still(point + step).value - still(point - step).value for step in 1e-5 * np.eye(len(point))
    ]
    assert still(point).gradient == pytest.approx(np.array(slopes) / 2e-5, rel=1e-5, abs=1e-4)


def test_a_posterior_mean_moves_with_the_parameters_as_its_sensitivity_says(problem):
    likelihood, panel = problem.likelihood(), problem.panel
    layout, vector = likelihood.layout, somewhere(problem, likelihood)
    step = somewhere(problem, likelihood, seed=1) - vector

    def posterior(at_vector):
        return Posterior.of(layout, at_vector, panel.subjects, panel.histories())

    moved = (posterior(vector + 0.05 * step).means - posterior(vector - 0.05 * step).means) / 0.1
    slopes = posterior(vector).sensitivities(layout.jacobians(vector), step[:, None])[..., 0]
    assert np.abs(slopes - moved).mean() < 0.05 * np.abs(moved).mean()


@pytest.mark.parametrize("shape", [0.2, 1.0, 8.0])
def test_errors_are_drawn_from_the_density_that_is_fitted(problem, shape):
    layout = problem.likelihood().layout
    vector = np.zeros(layout.size)
    layout.split(vector).markers[:, column.LOG_SHAPE] = np.log(shape)
    row = layout.natural(vector).markers[0]

    def density(z):
        x = abs(row[at.WIDTH] * z)
        return np.exp(row[at.CONSTANT] - shape * (x + 2 * np.log1p(np.exp(-x))))

    upper = errors_at(shape, np.array(special.ndtri(0.95)))
    assert integrate.quad(density, -np.inf, upper)[0] == pytest.approx(0.95, abs=1e-3)
    assert 2 * integrate.quad(lambda z: z * density(z), 0, np.inf)[0] == pytest.approx(
        0.8, abs=0.06
    )


@given(st.lists(st.floats(0.1, 5), min_size=4, max_size=4), st.floats(-6, 6))
def test_the_warp_has_an_inverse(slopes, value):
    row = np.zeros(at.NOISE)
    row[at.WARP :] = np.diff(slopes, prepend=0)
    warp = curve.warp_of(row, np.array([-2.0, -0.5, 0.2, 3]))
    assert curve.unwarped(warp, curve.warped(warp, value)) == pytest.approx(value, abs=1e-9)


@pytest.mark.parametrize(
    ("values", "limits", "kind"),
    [
        (np.arange(200) % 2, {}, "ordinal"),
        (np.arange(200) % 5 / 2, {}, "ordinal"),
        (np.random.default_rng(0).poisson(1.5, 400), {}, "count"),
        (26 + np.arange(200) % 5, {"lower": 0, "upper": 30}, "continuous"),
        (np.arange(200) % 20, {}, "continuous"),
    ],
)
@pytest.mark.parametrize("falling", [False, True])
def test_a_scale_is_recognised_and_records_what_it_read(values, limits, kind, falling):
    values = values.astype(float)
    scale = recognise_scale(Marker(name="m", **limits), values, np.zeros(len(values), bool))
    scale = scale.reversed() if falling else scale
    middle, low, high, _ = scale.observed(values, np.zeros(len(values)))
    assert scale.kind == kind
    assert ((low <= middle) & (middle <= high)).all()
    assert scale.recorded(middle) == pytest.approx(values)


def test_a_weight_of_two_is_the_subject_twice(problem):
    likelihood = problem.likelihood()
    vector = somewhere(problem, likelihood)
    likelihood.by_subject(vector)
    still, counts = likelihood.with_fixed_nodes(), np.arange(40.0) % 3
    point, values = vector[likelihood.prior.free], still.by_subject(vector).log_likelihood
    prior = still(point).value - values.sum()
    assert still.reweighted(counts)(point).value == pytest.approx(prior + counts @ values)
