"""A patient's start, rate and subtype, given their visits.

One patient's posterior may be skewed, or cut off by a plateau, so it is taken on a lattice with
heavy tails. That uses no random numbers, and a result never depends on who else is in the batch.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from dps_core.dps.estimation.marginal import mixture
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import quadrature
from dps_core.dps.likelihood.arrays import LANES, Gradient, Parameters, Scratch
from dps_core.dps.likelihood.design import Cases, Subjects
from dps_core.dps.likelihood.parameters import Layout
from dps_core.dps.likelihood.quadrature import GAUSS_HERMITE, Integrals, lattice
from dps_core.records import Floats

DRAWS = 1024

_MOMENT_POINTS = 256
_SETTLED, _ROUGHLY_SETTLED = 0.02, 0.2


@dataclass(frozen=True)
class Posterior:
    """At one vector of parameters, on the standard scales."""

    layout: Layout
    vector: Floats
    data: Subjects
    cases: Cases
    placement: Floats  # (subtypes, cases, columns)
    integrals: list[Integrals]  # by subtype

    @classmethod
    def of(
        cls,
        layout: Layout,
        vector: Floats,
        data: Subjects,
        cases: Cases,
        *,
        rough: bool = False,
        near: Floats | None = None,
    ) -> Self:
        """If `rough`, by the fit's own rule alone. The search starts from the placement `near`."""
        count, subtypes = len(cases.subject), layout.design.subtypes
        placement = np.array([quadrature.unplaced(count)] * subtypes if near is None else near)
        found = cls(layout, vector, data, cases, placement, [])
        for subtype in range(subtypes):
            tolerance = _ROUGHLY_SETTLED if rough else _SETTLED
            integrals = found._integrate(subtype, GAUSS_HERMITE, tolerance)[0]
            if not rough:
                integrals = found._integrate(subtype, lattice(_MOMENT_POINTS), _ROUGHLY_SETTLED)[0]
            found.integrals.append(integrals)
        return found

    @cached_property
    def chances(self) -> Floats:
        """(cases, subtypes)"""
        shares, power = self.layout.shares(self.vector), self.layout.design.subtype_shrinkage
        return mixture(self.integrals, shares, power)[1]

    @cached_property
    def means(self) -> Floats:
        """(cases, 2): of start and rate."""
        return np.einsum("ng,gnm->nm", self.chances, self._moments[..., :2])

    @cached_property
    def covariances(self) -> Floats:
        """(cases, 2, 2)"""
        within = self._moments[..., [2, 3, 3, 4]].reshape(*self._moments.shape[:2], 2, 2)
        apart = self._moments[..., :2] - self.means
        between = apart[..., None] * apart[..., None, :]
        return np.einsum("ng,gnab->nab", self.chances, within + between)

    @property
    def prior_shares(self) -> Floats:
        """(cases): how much of η's own variance the visits leave unknown."""
        place, population = self.placement, self._parameters[0].population
        coupling, sd = population[at.COUPLING], population[at.RATE_SD]
        left = (self.chances.T * place[..., quadrature.ETA_SD] ** 2).sum(axis=0)
        (start, shared), (_, rate) = self.covariances.transpose(1, 2, 0)
        # η does not follow a late start, so the start explains no more than they correlate.
        explained = np.minimum(coupling**2 * start, left * shared**2 / (start * rate + 1e-300))
        return (left - explained).clip(0, sd**2) / sd**2

    def samples(self, subtype: int, points: int = DRAWS) -> Floats:
        """(cases, 3, points): start, rate and weight, given the subtype."""
        return self._integrate(subtype, lattice(points), np.inf, keep=True)[1]

    def sensitivities(self, jacobians: tuple[Floats, Floats], root: Floats) -> Floats:
        """(cases, 2, columns of `root`): how the means move with the parameters' own error."""
        count, slopes = len(self.cases.subject), []
        for target in quadrature.MEAN_START, quadrature.MEAN_RATE:
            total = np.zeros((count, self.layout.size))
            for subtype, parameters in enumerate(self._parameters):
                gradient = Gradient.zeros(count, parameters)
                quadrature.differentiate(
                    *(self.data, self.cases, parameters, self.placement[subtype], GAUSS_HERMITE),
                    *(np.inf, target, self._work, np.empty((3, LANES))),
                    *(Integrals.zeros(count), gradient),
                )
                chance = self.chances[:, subtype, None]
                total += chance * self.layout.chain(gradient, self.vector, jacobians, subtype)
            slopes.append(total @ root)
        return np.stack(slopes, axis=1)

    @cached_property
    def _moments(self) -> Floats:
        return np.array([each.moments for each in self.integrals])

    @cached_property
    def _parameters(self) -> list[Parameters]:
        return [self.layout.natural(self.vector, g) for g in range(len(self.placement))]

    @cached_property
    def _work(self) -> Scratch:
        return Scratch.sized(self.data, self._parameters[0])

    def _integrate(
        self, subtype: int, rule: Floats, tolerance: float, keep: bool = False
    ) -> tuple[Integrals, Floats]:
        count = len(self.cases.subject)
        out, samples = Integrals.zeros(count), np.empty((count if keep else 1, 3, rule.shape[1]))
        parameters, placement = self._parameters[subtype], self.placement[subtype]
        quadrature.integrate(
            self.data, self.cases, parameters, placement, rule, tolerance, self._work, samples, out
        )
        return out, samples


def score_variances(covariances: Floats, time: Floats) -> Floats:
    """Of start + rate · time."""
    return covariances[:, 0, 0] + time * (2 * covariances[:, 0, 1] + time * covariances[:, 1, 1])


def weighted_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """(rows, levels), between the sample's points."""
    order = np.argsort(values, axis=1)
    values, weights = (np.take_along_axis(each, order, axis=1) for each in (values, weights))
    below = weights.cumsum(axis=1) - weights / 2
    found = [np.interp(levels, *pair) for pair in zip(below, values, strict=True)]
    return np.reshape(found, (len(values), len(levels)))


def resampled(samples: Floats) -> Floats:
    """(cases, 2, DRAWS): equally likely starts and rates, by systematic resampling."""
    reached, steps = samples[:, quadrature.WEIGHT].cumsum(axis=1), (np.arange(DRAWS) + 0.5) / DRAWS
    picks = np.reshape([np.searchsorted(row, steps) for row in reached], (-1, 1, DRAWS))
    return np.take_along_axis(samples[:, :2], np.minimum(picks, DRAWS - 1), axis=2)
