"""The default estimator: the mode of the marginal likelihood times the prior."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from dps_core.dps.estimation.gauge import joint_directions
from dps_core.dps.estimation.prior import Prior, Stiffness
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood import quadrature
from dps_core.dps.likelihood.arrays import LANES, Gradient, Scratch
from dps_core.dps.likelihood.design import Cases, Panel, Subjects
from dps_core.dps.likelihood.parameters import Layout
from dps_core.dps.likelihood.quadrature import GAUSS_HERMITE, WITHOUT_RATE, Integrals
from dps_core.model.curvature import Curvature
from dps_core.model.optimiser import Evaluation, Optimum, maximise
from dps_core.model.threads import map_in_threads
from dps_core.progress import Progress, portion, silent
from dps_core.records import Floats

TOLERANCE = 0.02
"""Of log-likelihood, for each hundred parameters: on average 2% of a standard error each."""

_NODE_TOLERANCE = 0.3
_PART = 30_000  # values
_MOST_DENSE = 160  # parameters, up to which one solve is quicker than one a marker
_QUADRATURE_ERROR = 0.5  # of the log-likelihood of 1,500 subjects, about
_MEMORY, _LONGEST_STEP = 6, 0.6  # the way to the optimum curves, so older secants mislead
_CAUTION = 0.01  # the share of the marker-by-marker curvature that a joint step keeps


class BySubject(NamedTuple):
    log_likelihood: Floats
    gradients: Floats  # (subjects, size)
    chances: Floats  # (subjects, subtypes)
    moments: Floats  # (subjects, 2): the posterior means of start and rate


@dataclass(frozen=True)
class MarginalLikelihood:
    """The log posterior of the free parameters. A call moves `placement` along with them."""

    prior: Prior
    data: Subjects
    cases: Cases
    weights: Floats  # how often each case counts
    placement: Floats  # (subtypes, cases, columns)
    node_tolerance: float = _NODE_TOLERANCE

    @classmethod
    def of(cls, prior: Prior, panel: Panel) -> Self:
        count, subtypes = len(panel.ids), prior.layout.design.subtypes
        placement = np.array([quadrature.unplaced(count)] * subtypes)
        return cls(prior, panel.subjects, panel.histories(), np.ones(count), placement)

    @property
    def layout(self) -> Layout:
        return self.prior.layout

    def reweighted(self, weights: Floats) -> Self:
        """With each case so many times."""
        kept = np.flatnonzero(weights)
        cases = Cases._make(part[kept] for part in self.cases)
        placement = self.placement.take(kept, axis=1)
        return replace(self, cases=cases, weights=weights[kept], placement=placement)

    def with_fixed_nodes(self) -> Self:
        """A smooth function with an exact gradient, which agrees with the last call there."""
        placement = np.tile(self.placement[..., quadrature.USED :], 2)
        return replace(self, placement=placement, node_tolerance=np.inf)

    @cached_property
    def _work(self) -> Scratch:
        return Scratch.sized(self.data, self.layout.natural(self.prior.mean))

    @cached_property
    def _parts(self) -> list[slice]:
        """Of the cases. A part's own arrays stay small, and parts can run side by side."""
        values = np.diff(self.data.first_value[self.data.first_series])[self.cases.subject].sum()
        ends = np.linspace(0, len(self.weights), (2 * round(values / _PART / 2) or 1) + 1)
        return [slice(*pair) for pair in pairwise(np.unique(ends.astype(int)).tolist())]

    def by_subject(self, vector: Floats, jacobians: tuple | None = None) -> BySubject:
        layout, count = self.layout, len(self.weights)
        jacobians, shares = jacobians or layout.jacobians(vector), layout.shares(vector)
        subtypes = [layout.natural(vector, subtype) for subtype in range(len(shares))]
        rule = GAUSS_HERMITE if layout.design.followed else WITHOUT_RATE
        out = BySubject(
            np.empty(count), *(np.empty((count, n)) for n in (layout.size, len(shares), 2))
        )

        @np.errstate(all="ignore")  # the optimiser refuses a step that is not finite
        def fill(part: slice) -> None:
            cases, size = Cases._make(each[part] for each in self.cases), part.stop - part.start
            work, integrals, gradients = Scratch._make(map(np.zeros_like, self._work)), [], []
            for subtype, parameters in enumerate(subtypes):
                integrals.append(Integrals.zeros(size))
                gradient = Gradient.zeros(size, parameters)
                quadrature.differentiate(
                    *(self.data, cases, parameters, self.placement[subtype, part], rule),
                    *(self.node_tolerance, quadrature.LOG_LIKELIHOOD, work),
                    *(np.empty((3, LANES)), integrals[-1], gradient),
                )
                gradients.append(layout.chain(gradient, vector, jacobians, subtype))
            out.log_likelihood[part], chances = mixture(integrals, shares)
            means = [each.moments[:, :2] for each in integrals]
            out.chances[part], out.moments[part] = chances, np.einsum("ng,gnm->nm", chances, means)
            if len(shares) == 1:
                out.gradients[part] = gradients[0]
            else:
                np.einsum("ng,gnp->np", chances, gradients, out=out.gradients[part])
                layout.split(out.gradients[part]).subtypes[:] = chances - shares

        list(map_in_threads(fill, self._parts))
        return out

    def __call__(self, estimated: Floats) -> Evaluation:
        vector, before = self.prior.whole(estimated), self.placement.copy()
        with np.errstate(all="ignore"):
            jacobians = self.layout.jacobians(vector)
            values, gradients, _, _ = self.by_subject(vector, jacobians)
            value, gradient, stiffness = self.prior.evaluate(vector, jacobians[0])
            value += float(self.weights @ values)
            gradient += self.weights @ gradients
        return Evaluation(
            float(value),
            gradient[self.prior.free],
            lambda: self._information(vector, gradients, stiffness, across=0.0),
            lambda: np.copyto(self.placement, before),
        )

    def information(self, vector: Floats, gradients: Floats) -> Floats:
        """Minus the Hessian at the optimum, from the spread of the subjects' gradients.

        Between markers that spread is noise once parameters outnumber subjects, so it fades.
        """
        free = self.prior.free.sum()
        noise = free / (free + self.weights.sum())
        stiffness = self.prior.evaluate(vector, self.layout.jacobians(vector)[0])[2]
        return self._information(vector, gradients, stiffness, across=1 - noise**2).dense()

    def _information(
        self, vector: Floats, gradients: Floats, stiffness: Stiffness, across: float
    ) -> Curvature:
        weights, free, prior = self.weights, self.prior.free, stiffness.curvature()
        # Centred, since far from the optimum the mean gradient would shorten every step.
        centred = gradients.compress(free, axis=1)
        centred -= weights @ centred / weights.sum()
        centred *= np.sqrt(weights)[:, None]
        parts = np.split(centred, np.cumsum([len(block) for block in prior.blocks[:-1]]), axis=1)
        blocks = [
            (1 - across) * (part.T @ part) + block
            for part, block in zip(parts, prior.blocks, strict=True)
        ]
        matrix = replace(prior, blocks=blocks)
        if len(blocks) > 1 and centred.shape[1] <= _MOST_DENSE:
            matrix = Curvature.of(matrix.dense())
        if across:
            matrix = Curvature.of(matrix.dense() + across * (centred.T @ centred))
        else:  # at zero a loading has no gradient, and so would seem to have no curvature either
            extra = np.zeros(len(free))
            self.layout.split(extra).markers[:, [column.LOADING, column.OCCASION]] = (
                np.array([0.5, 0.1]) * weights.sum()
            )
            matrix = matrix.plus_diagonal(extra[free])
        # Marker by marker, steps that all markers take together look far too steep.
        joint = _orthonormal(joint_directions(self.layout, vector)[:, free], matrix)
        slopes = centred @ joint.T
        true, axes = np.linalg.eigh(slopes.T @ slopes + prior.times(joint) @ joint.T)
        return matrix.plus(axes.T @ matrix.times(joint), (1 - _CAUTION) * (true - 1))


def mixture(integrals: list[Integrals], shares: Floats, power: float = 1) -> tuple[Floats, Floats]:
    """The mixture term: each case's log-likelihood, and its chance of each subtype."""
    joint = power * np.column_stack([each.log_likelihood for each in integrals]) + np.log(shares)
    values = np.logaddexp.reduce(joint, axis=1)
    return values, np.exp(joint - values[:, None])


def _orthonormal(directions: Floats, metric: Curvature) -> Floats:
    sizes, axes = np.linalg.eigh(metric.times(directions) @ directions.T)
    kept = sizes > 1e-9 * sizes[-1]
    return (axes[:, kept] / np.sqrt(sizes[kept])).T @ directions


def maximise_likelihood(
    likelihood: MarginalLikelihood,
    initial: Floats,
    tolerance: float = TOLERANCE,
    progress: Progress = silent,
) -> Optimum:
    """From a whole vector to an optimum that holds one.

    While the nodes follow the parameters, their moves jolt the value a little. If that stops the
    search short, it ends with the nodes held still.
    """
    subjects, free = float(likelihood.weights.sum()), likelihood.prior.free
    tolerance *= max(1, free.sum() / 100) * max(1, subjects / 1000)
    optimum = maximise(
        likelihood,
        initial[free],
        tolerance=tolerance,
        learn_below=0.4 * subjects,
        quadrature_error=_QUADRATURE_ERROR * max(1, subjects / 1500),
        memory=_MEMORY,
        longest_step=_LONGEST_STEP,
        max_iterations=200,
        progress=portion(progress, 0, 0.9),
    )
    if not optimum.converged:
        last = maximise(
            likelihood.with_fixed_nodes(),
            optimum.parameters,
            tolerance=tolerance,
            learn_below=np.inf,
            max_iterations=200,
            progress=portion(progress, 0.9, 1),
        )
        optimum = replace(last, trace=optimum.trace + last.trace)
    return replace(optimum, parameters=likelihood.prior.whole(optimum.parameters))
