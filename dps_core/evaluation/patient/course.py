"""Each marker against the score among subjects like the cohort's, which the model simulates."""

from dataclasses import dataclass

import numpy as np

from dps_core.model.base import INTERVAL, ProgressionModel
from dps_core.records import Floats

_SUBJECTS = 2000
_POINTS = 40


@dataclass(frozen=True)
class Course:
    scores: Floats
    bands: dict[str, Floats]  # by marker: (low, median, high) × scores


def cohort_course(model: ProgressionModel) -> Course:
    years = np.linspace(0, max(model.cohort.follow_up, 1.0), 5)
    visits = model.simulate(_SUBJECTS, years).visits
    true_scores = visits["true_score"].to_numpy()
    low, high = np.quantile(true_scores, [0.005, 0.995])
    usual = model.cohort.usual_scores
    scores = np.linspace(max(low, usual[0]), min(high, usual[1]), _POINTS)
    nearness = np.exp(-0.5 * ((true_scores - scores[:, None]) / (np.ptp(scores) / 32)) ** 2)
    bands = {name: _quantiles(visits[name].to_numpy(), nearness) for name in model.marker_names}
    return Course(scores, bands)


def _quantiles(values: Floats, nearness: Floats) -> Floats:
    """Interpolated between distinct values, so that a whole score's band has no steps."""
    known = np.isfinite(values)
    levels, places = np.unique(values[known], return_inverse=True)
    quantiles = []
    for weights in nearness[:, known] + 1e-12:
        shares = np.bincount(places, weights) / weights.sum()
        quantiles.append(
            np.interp([INTERVAL[0], 0.5, INTERVAL[1]], shares.cumsum() - shares / 2, levels)
        )
    return np.transpose(quantiles)
