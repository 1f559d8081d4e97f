"""How well the data determine each parameter: the observed information, and the bootstrap."""

from typing import Self

import numpy as np
from pydantic import model_validator

from dps_core.dot.estimation.maximisation import PENALTY_SD, Likelihood, Maximum
from dps_core.dot.likelihood.latent import Population
from dps_core.dot.likelihood.parameters import NAMES, PARAMETERS
from dps_core.model.bootstrap import MIN_REPLICATES, bootstrap_subjects, percentile_interval
from dps_core.progress import Progress
from dps_core.records import Floats, Ints, Record

_NEAR_ZERO_IS_POSSIBLE = ("acceleration", "placebo")


class Bootstrap(Record):
    """Of each free parameter: the SD of its replicates, and their 5th and 95th percentiles."""

    replicates: int
    failed: int
    summaries: dict[str, tuple[float, float, float]]

    def summary(self, name: str) -> tuple[float, ...]:
        """Nothing, if too few replicates converged."""
        return (
            self.summaries.get(name, ()) if self.replicates - self.failed >= MIN_REPLICATES else ()
        )


class Uncertainty(Record):
    """`covariance` is that of the links of the `free` parameters, in that order."""

    free: tuple[str, ...]
    covariance: tuple[tuple[float, ...], ...]
    unidentified: tuple[str, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(np.linalg.cholesky(self.covariance)) != len(self.free):
            raise ValueError("the covariance does not fit the free parameters")
        return self

    @property
    def errors(self) -> dict[str, float]:
        return dict(zip(self.free, np.sqrt(np.diag(self.covariance)).tolist(), strict=True))

    @property
    def condition_number(self) -> float:
        """Of the estimates' correlation matrix."""
        errors = np.sqrt(np.diag(self.covariance))
        return float(np.linalg.cond(np.array(self.covariance) / np.outer(errors, errors)))

    def draw(self, population: Population, normals: Floats) -> Floats:
        """A row of links for each row of independent `normals`."""
        offsets = normals @ np.linalg.cholesky(self.covariance).T
        for column, name in enumerate(self.free):
            if name in _NEAR_ZERO_IS_POSSIBLE:  # the likelihood is nearer normal in the value
                offsets[:, column] = np.log(np.maximum(1 + offsets[:, column], 0.01))
        links = np.tile(population.links, (len(normals), 1))
        links[:, [population.names.index(name) for name in self.free]] += offsets
        return links


_STEP = 0.6
"""In standard errors. Over a much shorter step, the moving nodes' roughness would show."""

_NEARLY_QUADRATIC, _ONE_SIDED_STEP = 400, 0.25
"""From so many patients, short differences to one side do as well, unless there are slices."""

_LEAST_JUMP, _JUMP_FACTOR = 0.05, 10  # standard errors; times the ninth decile of the patients
_CLEARLY_NOT_ZERO = 3.0
ENOUGH_FOR_WALD = 200  # patients
_PROFILE_AT, _MOST_WIDENING = 2.5, 3.0  # standard errors


def uncertainty_of(maximum: Maximum, has_course: bool, progress: Progress) -> Uncertainty:
    """Not identified: a standard error of over 50% for a positive value, else of a large step."""
    likelihood = maximum.likelihood
    by_name = {each.name: each for each in maximum.population.parameters}
    free = [by_name[name] for name in likelihood.free_names]
    spreads = [at for at, each in enumerate(free) if each.scale == "spread"]
    covariance = _covariance(maximum, spreads, progress)
    unidentified = []
    for each, error, point in zip(free, np.diag(covariance) ** 0.5, likelihood.start, strict=True):
        vague = error > (0.5 if each.scale == "log" and each.name != "onset" else 1.0)
        if each.name not in NAMES and abs(point) > _CLEARLY_NOT_ZERO * error:
            vague = False  # an effect that is large, and not one that is unknown
        if vague or not (has_course or each.name == "residual_sd"):
            unidentified.append(each.name)
    if has_course and maximum.converged and len(likelihood.terms) < ENOUGH_FOR_WALD:
        covariance = _widened_by_profile(maximum, covariance)
    return Uncertainty(
        free=likelihood.free_names,
        covariance=(covariance * np.outer(likelihood.units, likelihood.units)).tolist(),
        unidentified=unidentified,
    )


def _widened_by_profile(maximum: Maximum, covariance: Floats) -> Floats:
    """Stretched along the onset, to the flatter side of the onset's profile likelihood.

    The onset trades off against the rates along a curved ridge. In a small cohort the curvature
    at the optimum overstates how soon the ridge falls, and every patient shares the error.
    """
    likelihood = maximum.likelihood
    if "onset" in likelihood.held or len(likelihood.free) == 1:
        return covariance
    at = likelihood.free_names.index("onset")
    ridge, falls = covariance[at] / np.sqrt(covariance[at, at]), []
    curvature = np.delete(np.delete(np.linalg.inv(covariance), at, 0), at, 1)
    best = likelihood(likelihood.start).value
    for side in (-_PROFILE_AT, _PROFILE_AT):
        # No parameter starts more than a large step away: a vague one would be lost on a plateau.
        step = np.clip(side * ridge, -1, 1)
        step[at] = side * ridge[at]
        there = likelihood.population.with_links(likelihood.links(likelihood.start + step))
        held = likelihood.changed(population=there, held=likelihood.held | {"onset"})
        found = held.maximum(curvature, 0.02, max_iterations=30).population
        falls.append(2 * (best - likelihood(found.links[likelihood.free] / likelihood.units).value))
    stretch = np.clip(_PROFILE_AT**2 / max(min(falls), 1e-6), 1, _MOST_WIDENING**2)
    return covariance + (stretch - 1) * np.outer(ridge, ridge)


def _covariance(maximum: Maximum, spreads: list[int], progress: Progress) -> Floats:
    likelihood = maximum.likelihood
    subjects = likelihood.integrals(likelihood.start)
    # A spread's gradient shrinks with the spread, but its variance's does not.
    by_variance = likelihood.gradients(subjects)
    by_variance[:, spreads] /= 2 * np.maximum(likelihood.start[spreads], 1e-12)
    penalty = likelihood.penalty(likelihood.start).information()
    of_variances = np.diag(np.linalg.inv(by_variance.T @ by_variance + penalty))[spreads]
    # Near 0 the likelihood is flat in a spread to second order, though it soon falls.
    least = np.zeros(len(penalty))
    least[spreads] = of_variances**-0.5
    information = _information(likelihood, subjects.gradient, least, progress) + penalty
    for at in spreads:
        information[at, at] += max(least[at] - 1 / _inverse(information)[at, at], 0.0)
    return _inverse(information)


def _information(
    likelihood: Likelihood, gradient: Floats, least: Floats, progress: Progress
) -> Floats:
    """Minus the Hessian, by differences of each patient's `gradient` in their links.

    An effect only shifts one of those links, so it needs no differences of its own. They are
    taken along the axes of a guess at the Hessian, which has at `least` that diagonal.

    Where a posterior has two peaks, the nodes can jump from one to the other. Such a patient's
    gradient is far from straight, and its outer product stands in for their differences.
    """
    acts_on = np.array([*range(len(NAMES)), *likelihood.targets])[likelihood.free]
    moved, first, places = np.unique(acts_on, return_index=True, return_inverse=True)
    units = np.array([each.unit for each in PARAMETERS])[moved]
    each = gradient[:, moved] * units
    root = np.linalg.cholesky(each.T @ each + np.diag(least[first] + PENALTY_SD**-2))
    changes, bends = np.empty((len(moved), *each.shape)), np.zeros(len(each))
    axes = np.linalg.inv(root)
    one_sided = len(gradient) >= _NEARLY_QUADRATIC and not likelihood.rule.spacing
    length = _ONE_SIDED_STEP if one_sided else _STEP
    for at, step in enumerate(length * axes):
        progress(at / len(moved), "Standard errors")
        links, shift = likelihood.population.links, np.zeros(len(likelihood.population.names))
        shift[moved] = step * units
        below = gradient if one_sided else likelihood.at_links(links - shift).gradient
        above = likelihood.at_links(links + shift).gradient
        changes[at] = (below - above)[:, moved] / (length if one_sided else 2 * length)
        if not one_sided:
            bend = (above + below - 2 * gradient)[:, moved] * units @ axes.T
            bends = np.maximum(bends, np.linalg.norm(bend, axis=1))
    own = np.tensordot(root / units[:, np.newaxis], changes, 1)  # (links, patients, links)
    jumped = bends > max(_LEAST_JUMP, _JUMP_FACTOR * np.quantile(bends, 0.9))
    theirs = gradient[jumped][:, moved]
    own[:, jumped] = theirs.T[..., np.newaxis] * theirs
    terms = np.hstack([np.ones_like(gradient), likelihood.terms])[:, likelihood.free]
    terms *= likelihood.units
    matrix = np.array(
        [terms[:, at] @ (own[place][:, places] * terms) for at, place in enumerate(places)]
    )
    return (matrix + matrix.T) / 2


def _inverse(information: Floats) -> Floats:
    """No direction is flatter than the penalty alone makes it."""
    values, vectors = np.linalg.eigh(information)
    inverse = (vectors / np.maximum(values, PENALTY_SD**-2)) @ vectors.T
    return (inverse + inverse.T) / 2


def bootstrap_of(
    likelihood: Likelihood,
    curvature: Floats,
    replicates: int,
    seed: int,
    threads: int | None,
    progress: Progress,
) -> Bootstrap:
    """Refit from the estimates, with the same covariates and the same imputed values."""
    population, names = likelihood.population, likelihood.free_names
    # A spread's gradient vanishes at 0, so no replicate would leave an estimate that is there.
    spreads = [each for each in population.parameters if each.scale == "spread"]
    start = population.with_values(
        {e.name: max(population.values[e.name], e.unit / 8) for e in spreads if e.name in names}
    )

    def refit(counts: Ints) -> list[float] | None:
        found = likelihood.changed(population=start, weights=1.0 * counts).maximum(curvature, 5e-3)
        return [found.population.values[name] for name in names] if found.converged else None

    rows, failed = bootstrap_subjects(
        refit, len(likelihood.terms), replicates, seed=seed, threads=threads, progress=progress
    )
    summaries = {}
    if len(rows) >= MIN_REPLICATES:
        columns = np.vstack([np.std(rows, axis=0, ddof=1), percentile_interval(np.array(rows))])
        summaries = dict(zip(names, columns.T.tolist(), strict=True))
    return Bootstrap(replicates=replicates, failed=failed, summaries=summaries)
