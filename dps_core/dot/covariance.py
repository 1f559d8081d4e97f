"""The estimates' covariance, from the curvature of the likelihood at its maximum."""

import numpy as np

from dps_core.dot.likelihood import PENALTY_SD, Likelihood, Maximum
from dps_core.dot.parameters import NAMES, PARAMETERS
from dps_core.dot.uncertainty import Uncertainty
from dps_core.progress import Progress
from dps_core.records import Floats

_STEP = 0.6
"""In standard errors. Over a much shorter step, the moving nodes' roughness would show."""

_CLEARLY_NOT_ZERO = 3.0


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
    return Uncertainty(
        free=likelihood.free_names,
        covariance=(covariance * np.outer(likelihood.units, likelihood.units)).tolist(),
        unidentified=unidentified,
    )


def _covariance(maximum: Maximum, spreads: list[int], progress: Progress) -> Floats:
    likelihood = maximum.likelihood
    subjects = likelihood.subjects(likelihood.start)
    # A spread's score shrinks with the spread, but its variance's does not.
    by_variance = likelihood.scores(subjects)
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
    """Minus the Hessian, by central differences of each patient's `gradient` in their links.

    An effect only shifts one of those links, so it needs no differences of its own. They are
    taken along the axes of a guess at the Hessian, which has at `least` that diagonal.
    """
    acts_on = np.array([*range(len(NAMES)), *likelihood.targets])[likelihood.free]
    moved, first, places = np.unique(acts_on, return_index=True, return_inverse=True)
    units = np.array([each.unit for each in PARAMETERS])[moved]
    scores = gradient[:, moved] * units
    root = np.linalg.cholesky(scores.T @ scores + np.diag(least[first] + PENALTY_SD**-2))
    changes = np.empty((len(moved), *scores.shape))
    for at, step in enumerate(_STEP * np.linalg.inv(root)):
        progress(at / len(moved), "Standard errors")
        links, shift = likelihood.population.links, np.zeros(len(likelihood.population.names))
        shift[moved] = step * units
        below, above = (likelihood.at_links(links + s).gradient for s in (-shift, shift))
        changes[at] = (below - above)[:, moved] / (2 * _STEP)
    own = np.tensordot(root / units[:, np.newaxis], changes, 1)  # (links, patients, links)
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
