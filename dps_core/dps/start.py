"""Where a fit starts: at a guess, improved on a part of the data where that is much cheaper."""

from dataclasses import replace

import numpy as np

from dps_core.dps import likelihood as kernel
from dps_core.dps import parameters as column
from dps_core.dps.design import Panel
from dps_core.dps.marginal import MarginalLikelihood, climb
from dps_core.progress import Progress
from dps_core.records import Floats, Ints

_VISITS, _SUBJECTS = 4, 1500  # of the part
# Of all visits. A larger part saves little, and in a small cohort it can lead to a lower top.
_LARGEST_SHARE = 0.45
_ROUGH_TOLERANCE = 5.0


def rough_start(likelihood: MarginalLikelihood, panel: Panel, progress: Progress) -> Floats:
    """Long histories pin their subjects, so that the curves could only creep from afar."""
    guess, subjects = first_guess(likelihood, panel), len(panel.subjects)
    weights = np.zeros(subjects)
    weights[np.linspace(0, subjects - 1, min(subjects, _SUBJECTS)).round().astype(int)] = 1
    visits = _spaced_visits(panel.owner)
    if weights[panel.owner[visits]].sum() > _LARGEST_SHARE * len(panel.owner):
        return guess
    # It shares the nodes, and so leaves them near each subject's posterior.
    part = replace(likelihood, series=panel.series(visits, panel.owner[visits]), weights=weights)
    return climb(part, guess, _ROUGH_TOLERANCE, progress).parameters


def _spaced_visits(owner: Ints) -> Ints:
    """Each subject's first and last, and some evenly between."""
    counts = np.bincount(owner)
    rank = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
    stretch = rank * (_VISITS - 1) // np.maximum(counts[owner] - 1, 1)
    return np.flatnonzero((rank == 0) | (np.diff(stretch, prepend=-1) != 0))


def first_guess(likelihood: MarginalLikelihood, panel: Panel) -> Floats:
    """Gentle curves, each as steep as its marker goes with the others."""
    layout, direction = likelihood.layout, likelihood.direction
    vector = layout.prior[0].copy()
    markers, population, _ = layout.split(vector)
    markers[:, column.SPAN] = 1.4 * direction / np.abs(direction).max()
    markers[:, column.LOG_NOISE : column.LOG_DOF] = -1.0, -0.8, -1.5
    markers[:, column.LOADING] = 0.5 * _main_contrast(panel, direction)
    population[kernel.COUPLING] = 0.1
    return vector[layout.free]


def _main_contrast(panel: Panel, direction: Floats) -> Floats:
    """How subjects' mean values differ most, apart from in `direction`."""
    begins = np.flatnonzero(np.diff(panel.owner, prepend=-1))
    sums = np.add.reduceat(np.nan_to_num(panel.standard), begins)
    means = sums / np.maximum(np.add.reduceat(~np.isnan(panel.standard) * 1.0, begins), 1)
    means -= means.mean(axis=0)
    means -= np.outer(means @ direction, direction)
    variances, axes = np.linalg.eigh(means.T @ means / len(means))
    axis = axes[:, -1]
    return axis * np.sign(axis[np.abs(axis).argmax()]) * np.sqrt(abs(variances[-1]))
