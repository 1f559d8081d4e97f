"""The fitted patients' own estimates, from the quadrature: quick, and with no random draws."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dps_core.dot.estimation.data import Histories, Study
from dps_core.dot.estimation.maximisation import rule_for
from dps_core.dot.likelihood import parameters as p
from dps_core.dot.likelihood.curve import ENTRY_CLOCK
from dps_core.dot.likelihood.latent import Population, people_of, slow_probability
from dps_core.dot.likelihood.quadrature import WHOLE, Integrals, integrate
from dps_core.records import Floats


def years_at_entry(typical: Floats, posterior: Integrals) -> tuple[Floats, Floats]:
    """Since onset: the posterior mean and SD, over both classes."""
    chances = np.column_stack([1 - posterior.p_slow, posterior.p_slow])
    mean, square = ((chances * posterior.z_moments[..., at]).sum(axis=1) for at in (0, 3))
    spread = typical[:, p.ONSET_SD]
    variance = spread**2 * np.maximum(square - mean**2, 0)
    onset = np.exp(typical[:, p.ONSET] + spread * mean + variance / 2)
    return ENTRY_CLOCK - onset, onset * np.sqrt(np.expm1(variance))


@dataclass(frozen=True)
class Individuals:
    """Arrays have a row a patient unless they are said to have one a visit."""

    study: Study
    population: Population

    @cached_property
    def posterior(self) -> Integrals:
        histories, rule = self.study.histories, rule_for(self.population)
        return integrate(histories.scores, histories.bounds, self.typical, rule)

    @cached_property
    def typical(self) -> Floats:
        return self.population.typical_at(self.study.entry)

    @cached_property
    def histories(self) -> Histories:
        """With the entry scores, whether or not the fit counted them."""
        return Histories.of(self.study.cohort, self.study.scale, count_entry=True)

    @cached_property
    def after_entry(self) -> Floats:
        """The log-likelihood of the scores after entry."""
        fitted, whole = self.study.histories, self.posterior.log_likelihood
        if not fitted.counted[fitted.entry_rows].all():
            return whole
        each = np.arange(len(whole) + 1)
        return whole - integrate(fitted.entry_scores, each, self.typical, WHOLE).log_likelihood

    @property
    def slow(self) -> np.ndarray:
        """The likelier class, given all visits."""
        return self.posterior.p_slow > 0.5

    @property
    def p_slow_at_entry(self) -> Floats:
        return slow_probability(self.typical)

    @cached_property
    def z(self) -> Floats:
        """The posterior means of the three deviations, in the likelier class."""
        return self.posterior.z_moments[np.arange(len(self.slow)), self.slow.astype(int), :3]

    @cached_property
    def people(self) -> Floats:
        return self.people_at(self.z)

    def people_at(self, z: Floats) -> Floats:
        return people_of(self.typical[:, np.newaxis], z[:, np.newaxis], self.slow[:, np.newaxis])

    @cached_property
    def years_since_onset(self) -> tuple[Floats, Floats]:
        return years_at_entry(self.typical, self.posterior)

    @property
    def shrinkage(self) -> dict[str, float]:
        """Of each spread: 1 − the SD of the patients' own deviations, as a share of the spread."""
        among = {"onset_sd": self.z[:, 0], "acceleration_sd": self.z[~self.slow, 1]}
        among["placebo_sd"] = self.z[:, 2]
        return {name: 1 - float(z.std(ddof=1)) for name, z in among.items() if len(z) > 1}
