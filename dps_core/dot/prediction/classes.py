"""Who is a slow progressor, on the curve or off it.

On the curve, it is the latent class. An own course is slow while its pace is nearer
to that of the typical slow patient with the same entry values than to the typical fast one's.
"""

from dataclasses import dataclass

import numpy as np

from dps_core.dot.likelihood.curve import courses
from dps_core.dot.likelihood.latent import Population, people_of
from dps_core.dot.likelihood.sampling import shuffled_normals
from dps_core.dot.prediction.own_course import Mixture, follow_paces, without_placebo
from dps_core.model.diagnosis import logistic
from dps_core.records import Floats, Ints

_CURVES_A_CLASS = 24
_BATCH = 500


def slow_limits(typical: Floats, owners: Ints, years: Floats) -> Floats:
    """The pace that parts slow from fast, for each of `owners` at a time since entry."""
    classes = np.tile([False, True], (len(typical), 1))
    people = people_of(typical[:, np.newaxis], np.zeros((2, 3)), classes)
    return courses(people, owners, years, years)[1].mean(axis=1)


@dataclass(frozen=True)
class Classes:
    """Some patients, with their `typical` rows and the curve's `p_slow` before any score."""

    population: Population
    mixture: Mixture
    typical: Floats
    p_slow: Floats

    def at_entry(self, entries: Floats) -> Floats:
        """The chance of being slow, from a row of scores for each patient."""
        each = np.arange(len(entries) + 1)
        return self.after(entries, each, self.p_slow, np.zeros(len(entries)))

    def after(self, scores: Floats, bounds: Ints, p_slow: Floats, evidence: Floats) -> Floats:
        """The chance up to each score, from the curve's and its log-likelihood after entry."""
        if not 0 < self.population.values["slow_share"] < 1:
            return p_slow
        off_curve, slow = np.empty((2, len(scores)))
        for start in range(0, len(self.typical), _BATCH):
            own = bounds[start : start + _BATCH + 1]
            rows, patients = slice(own[0], own[-1]), slice(start, start + _BATCH)
            off_curve[rows], slow[rows] = self._off_curve(patients, scores[rows], own - own[0])
        on_curve = logistic(evidence + np.log(self.mixture.priors[0]) - off_curve)
        return slow + on_curve * (p_slow - slow)

    def _off_curve(self, patients: slice, scores: Floats, bounds: Ints) -> tuple[Floats, Floats]:
        # Both classes get as many curves, so that a rare one is not left to chance.
        typical, slow = self.typical[patients], np.repeat([False, True], _CURVES_A_CLASS)
        z = np.tile(shuffled_normals(_CURVES_A_CLASS, 3, 7), (2, 1))
        people = people_of(typical[:, np.newaxis], z, np.tile(slow, (len(typical), 1)))
        owners, years = np.repeat(np.arange(len(typical)), np.diff(bounds)), scores[:, 0].copy()
        chances = self.p_slow[patients, np.newaxis].clip(1e-12, 1 - 1e-12)
        return follow_paces(
            *courses(without_placebo(people), owners, years, years),
            slow_limits(typical, owners, years),
            scores,
            bounds,
            np.log(np.where(slow, chances, 1 - chances)),
            np.log(self.mixture.priors[1:]),
            self.mixture.kinds,
            self.mixture.sigma,
        )
