"""Where a fit starts: at a guess, improved on a part of a large cohort."""

import numpy as np

from dps_core.dps.estimation.marginal import MarginalLikelihood, maximise_likelihood
from dps_core.dps.estimation.prior import Prior
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood.design import Panel
from dps_core.progress import Progress
from dps_core.records import Floats

_SUBJECTS = 1500  # of the part
_ROUGH_TOLERANCE = 1.0


def improved_on_a_part(likelihood: MarginalLikelihood, guess: Floats, progress: Progress) -> Floats:
    subjects = len(likelihood.weights)
    if subjects < 2.5 * _SUBJECTS:  # it would save little
        return guess
    part = likelihood.reweighted(evenly_chosen(subjects, _SUBJECTS))
    return maximise_likelihood(part, guess, _ROUGH_TOLERANCE, progress).parameters


def evenly_chosen(subjects: int, most: int) -> Floats:
    """A weight of 1 for each who is chosen, and 0 for the others."""
    weights = np.zeros(subjects)
    weights[np.linspace(0, subjects - 1, most).round().astype(int)] = 1
    return weights


def first_guess(prior: Prior, panel: Panel, direction: Floats) -> Floats:
    """Gentle curves, each as steep as its marker goes with the others."""
    vector = prior.mean.copy()
    markers, population, _, _ = prior.layout.split(vector)
    markers[:, column.SPAN] = 1.4 * direction / np.abs(direction).max()
    markers[:, column.LOG_NOISE : column.LOG_DECAY] = -1.0, -0.8, -2.0, -1.5
    markers[:, column.LOADING] = 0.5 * _main_contrast(panel, direction)
    markers[:, column.OCCASION] = 0.3
    population[column.COUPLING] = 0.1
    return np.where(prior.free, vector, prior.mean)


def _main_contrast(panel: Panel, direction: Floats) -> Floats:
    """How subjects' mean values differ most, apart from in `direction`."""
    sums = np.add.reduceat(np.nan_to_num(panel.standard), panel.first_visit)
    counts = np.add.reduceat(~np.isnan(panel.standard) * 1.0, panel.first_visit)
    means = sums / np.maximum(counts, 1)
    means -= means.mean(axis=0)
    means -= np.outer(means @ direction, direction)
    variances, axes = np.linalg.eigh(means.T @ means / len(means))
    axis = axes[:, -1]
    return axis * np.sign(axis[np.abs(axis).argmax()]) * np.sqrt(abs(variances[-1]))
