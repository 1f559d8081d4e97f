"""The default estimator: curves and population by maximum marginal likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import digamma, gammaln

from dps_core.dps import likelihood as kernel
from dps_core.dps import parameters as column
from dps_core.dps.design import Panel, Series, disease_direction
from dps_core.dps.gauge import joint_directions
from dps_core.dps.parameters import Layout
from dps_core.dps.quadrature import SETTLED, Placement
from dps_core.dps.scores import Adjoints, Scores, score_subjects
from dps_core.model.curvature import Curvature
from dps_core.model.optimiser import Evaluation, Optimum, maximise
from dps_core.progress import Progress, silent
from dps_core.records import Floats

TOLERANCE = 0.02
"""Of log-likelihood, for each hundred parameters: on average 2% of a standard error each.

It also grows with each thousand subjects, as the quadrature's own error does.
"""

_CAUTION = 0.01  # the share of the marker-by-marker curvature that a joint step keeps


@dataclass(frozen=True)
class MarginalLikelihood:
    """The log posterior of the free parameters. A call moves `placement` along with them."""

    layout: Layout
    series: Series
    features: Floats
    direction: Floats  # of the disease, among the markers
    weights: Floats  # how often each subject counts
    placement: Placement
    node_tolerance: float = SETTLED

    @classmethod
    def of(cls, layout: Layout, panel: Panel) -> Self:
        count = len(panel.subjects)
        return cls(
            layout,
            panel.series(),
            np.nan_to_num(panel.features),
            disease_direction(panel.standard, panel.owner, panel.time),
            np.ones(count),
            Placement.of_prior(count),
        )

    def reweighted(self, weights: Floats) -> Self:
        return replace(self, weights=weights, placement=self.placement.copy())

    def whole(self, free: Floats) -> Floats:
        vector = self.layout.prior[0].copy()
        vector[self.layout.free] = free
        return vector

    @cached_property
    def subjects(self) -> np.ndarray:
        return np.flatnonzero(self.weights)

    @cached_property
    def _scratch(self) -> tuple[kernel.Scratch, Adjoints]:
        work = kernel.Scratch.sized(self.series, self.layout.marker_count)
        return work, Adjoints.sized(work)

    @cached_property
    def _prior_precision(self) -> Curvature:
        # The shared offset may only set markers against each other: what moves them all in the
        # direction of the disease is the score.
        along = np.zeros(len(self.layout.free))
        self.layout.split(along)[0][:, column.LOADING] = self.direction
        precisions, free = self.layout.prior[1] ** -2.0, self.layout.free
        independent = Curvature.of_blocks([np.diag(precisions[block]) for block in self._blocks])
        return independent.plus(along[None, free], np.array([100.0 * len(self.weights)]))

    @cached_property
    def _blocks(self) -> list[np.ndarray]:
        """The free parameters of each marker, and then of the population."""
        free = np.flatnonzero(self.layout.free)
        ends = np.arange(1, self.layout.marker_count + 1) * column.COLUMNS
        return np.split(free, np.searchsorted(free, ends))

    def scores(self, vector: Floats) -> Scores:
        """By the kernel's own parameters."""
        parameters, (work, back) = self.layout.for_kernel(vector), self._scratch
        out = Scores.zeros(len(self.subjects), self.layout.marker_count)
        score_subjects(
            self.series,
            self.subjects,
            self.layout.means(vector, self.features),
            parameters,
            _t_constants(parameters.markers[:, kernel.DOF], work.factor.shape[1]),
            self.placement,
            self.node_tolerance,
            work,
            back,
            out,
        )
        return out

    def __call__(self, free: Floats) -> Evaluation:
        before = self.placement.copy()
        value, gradients = self._by_subject(free)
        weights = self.weights[self.subjects]
        offset = free - self.layout.prior[0][self.layout.free]
        pull = self._prior_precision.times(offset)
        return Evaluation(
            float(weights @ value - 0.5 * offset @ pull),
            (weights @ gradients)[self.layout.free] - pull,
            lambda: self._information(free, gradients, across=0.0),
            lambda: self.placement.take_from(before),
        )

    def information(self, free: Floats) -> Floats:
        """Minus the Hessian at the maximum, from the spread of the subjects' gradients.

        Between markers that spread is noise once parameters outnumber subjects, so it fades.
        """
        noise = len(free) / (len(free) + self.weights.sum())
        gradients = self._by_subject(free, through_prior=True)[1]
        return self._information(free, gradients, across=1 - noise**2).dense()

    def _by_subject(self, free: Floats, through_prior: bool = False) -> tuple[Floats, Floats]:
        vector = self.whole(free)
        markers, population, _ = self.layout.split(vector)
        scores = self.scores(vector)
        gradients = np.empty((len(self.subjects), len(vector)))
        by_marker, by_population, by_effect = self.layout.split(gradients)
        jacobians = self.layout.jacobians(markers)
        np.matmul(scores.markers.swapaxes(0, 1), jacobians, out=by_marker.swapaxes(0, 1))
        by_population[:] = scores.prior if through_prior else scores.population
        by_population[:, 2:] *= np.exp(population[2:])
        by_effect[:] = scores.means[:, :, None] * self.features[self.subjects, None]
        return scores.value, gradients

    def _information(self, free: Floats, gradients: Floats, across: float) -> Curvature:
        weights, chosen = self.weights[self.subjects], self.layout.free
        prior = self._prior_precision
        # Centred, since far from the top the mean gradient would shorten every step.
        centred = (gradients - weights @ gradients / weights.sum()) * np.sqrt(weights)[:, None]
        blocks = [
            (1 - across) * (part.T @ part) + precision
            for block, precision in zip(self._blocks, prior.blocks, strict=True)
            for part in [centred[:, block]]
        ]
        matrix = replace(prior, blocks=blocks)
        if across:
            matrix = matrix.plus(centred[:, chosen], np.full(len(centred), across))
        else:  # at zero a loading has no gradient, and so would seem to have no curvature either
            extra = np.zeros(len(chosen))
            self.layout.split(extra)[0][:, column.LOADING] = 0.5 * weights.sum()
            matrix = matrix.plus_diagonal(extra[chosen])
        # Marker by marker, steps that all markers take together look far too steep.
        joint = _orthonormal(joint_directions(self.layout, self.whole(free))[:, chosen], matrix)
        slopes = centred[:, chosen] @ joint.T
        true, axes = np.linalg.eigh(slopes.T @ slopes + prior.times(joint) @ joint.T)
        return matrix.plus(axes.T @ matrix.times(joint), (1 - _CAUTION) * (true - 1))


def _orthonormal(directions: Floats, metric: Curvature) -> Floats:
    sizes, axes = np.linalg.eigh(metric.times(directions) @ directions.T)
    kept = sizes > 1e-9 * sizes[-1]
    return (axes[:, kept] / np.sqrt(sizes[kept])).T @ directions


def climb(
    likelihood: MarginalLikelihood,
    start: Floats,
    tolerance: float = TOLERANCE,
    progress: Progress = silent,
) -> Optimum:
    subjects = float(likelihood.weights.sum())
    return maximise(
        likelihood,
        start,
        tolerance=tolerance * max(1, len(start) / 100) * max(1, subjects / 1000),
        blur=1 + subjects / 200,
        learn_below=0.4 * subjects,
        max_iterations=300,
        progress=progress,
    )


def _t_constants(dof: Floats, longest: int) -> Floats:
    dof, count = dof[:, None], np.arange(longest + 1)
    half, total = dof / 2, (dof + count) / 2
    value = gammaln(total) - gammaln(half) - count / 2 * np.log(np.pi * dof)
    return np.stack([value, (digamma(total) - digamma(half) - count / dof) / 2], axis=-1)
