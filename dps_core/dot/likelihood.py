"""The marginal likelihood of a study, as the optimiser sees it, and its maximum.

A weak normal penalty on each link keeps a parameter that the data say nothing about finite. It
is left out of every log-likelihood that is reported.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dps_core.dot import parameters as p
from dps_core.dot.effects import design
from dps_core.dot.population import Population
from dps_core.dot.quadrature import SLICED, WHOLE, Rule, Subjects, integrate
from dps_core.dot.study import Study
from dps_core.model.optimiser import Evaluation, maximise
from dps_core.progress import Progress, silent
from dps_core.records import Floats

PENALTY_SD = 3.0
"""In units of a large step of each link."""

_ORDER_STIFFNESS = 400.0
_LEAST_BLUR, _BLUR_A_PATIENT, _USUAL_SCORES = 0.2, 5e-4, 6


def rule_for(population: Population) -> Rule:
    """Slices, once the variation in onset moves a score by half as much as the noise does."""
    values = population.values
    logits = values["onset_sd"] * values["onset"] * values["fast_rate"]
    return SLICED if logits > values["residual_sd"] / 2 else WHOLE


@dataclass(frozen=True)
class Likelihood:
    """A function of the parameters that are not `held`, each in its own unit, from `population`."""

    study: Study
    population: Population
    held: frozenset[str]
    centre: dict[str, float]  # of the penalty; an effect's and a spread's is 0
    rule: Rule
    weights: Floats | None = None  # how often a bootstrap drew each patient

    @cached_property
    def terms(self) -> Floats:
        return design(self.population.effects, self.study.entry)

    @cached_property
    def free(self) -> list[int]:
        return [at for at, name in enumerate(self.population.names) if name not in self.held]

    @property
    def free_names(self) -> list[str]:
        return [name for name in self.population.names if name not in self.held]

    @cached_property
    def targets(self) -> list[int]:
        return [p.NAMES.index(effect.target) for effect in self.population.effects]

    @cached_property
    def units(self) -> Floats:
        """Of the free links. An effect's is its target's, for one SD of the covariate."""
        own = np.array([each.unit for each in p.PARAMETERS])
        spreads = np.where(
            [each.form == "equals" for each in self.population.effects], 1.0, self.terms.std(axis=0)
        )
        return np.append(own, own[self.targets] / np.where(spreads > 0, spreads, 1.0))[self.free]

    @cached_property
    def start(self) -> Floats:
        return self.population.links[self.free] / self.units

    @cached_property
    def _penalty_centre(self) -> Floats:
        return np.array([self.centre.get(name, 0.0) for name in self.free_names]) / self.units

    @cached_property
    def _rule(self) -> Rule:
        """With one node along an axis on which patients cannot differ."""
        values, names = self.population.values, ("onset", "acceleration", "placebo")
        onset, alpha, placebo = (
            1 if not values[name] or (f"{name}_sd" in self.held and not values[f"{name}_sd"]) else n
            for name, n in zip(names, self.rule.orders, strict=True)
        )
        return Rule((onset, alpha, placebo), self.rule.spacing)

    @cached_property
    def _drawn(self) -> tuple[Floats, np.ndarray, Floats, Floats]:
        """The scores, bounds, terms and weights of the patients who count."""
        histories, counts = self.study.histories, np.diff(self.study.histories.bounds)
        weights = np.ones(len(counts)) if self.weights is None else self.weights
        kept = weights > 0
        bounds = np.append(0, np.cumsum(counts[kept]))
        return histories.scores[np.repeat(kept, counts)], bounds, self.terms[kept], weights[kept]

    @property
    def _blur(self) -> float:
        """The quadrature's error. A long history makes a patient's posterior harder to follow."""
        lengths = np.maximum(np.diff(self.study.histories.bounds) / _USUAL_SCORES, 1)
        return max(_LEAST_BLUR, _BLUR_A_PATIENT * float(lengths @ lengths))

    def links(self, point: Floats) -> Floats:
        links = self.population.links
        links[self.free] = point * self.units
        return links

    def subjects(self, point: Floats) -> Subjects:
        return self.at_links(self.links(point))

    def at_links(self, links: Floats) -> Subjects:
        scores, bounds, terms, _ = self._drawn
        return integrate(scores, bounds, self.population.typical(links, terms), self._rule)

    def scores(self, subjects: Subjects) -> Floats:
        """Each patient's gradient in the free parameters."""
        by_effect = subjects.gradient[:, self.targets] * self._drawn[2]
        return np.hstack([subjects.gradient, by_effect])[:, self.free] * self.units

    def __call__(self, point: Floats) -> Evaluation:
        subjects, weights = self.subjects(point), self._drawn[3]
        scores, penalty = self.scores(subjects), self.penalty(point)
        value = float(weights @ subjects.log_likelihood) + penalty.value
        gradient = weights @ scores + penalty.gradient
        if not np.isfinite(value + gradient.sum()):
            value, gradient = -np.inf, np.zeros(len(point))
        return Evaluation(
            value, gradient, lambda: (scores.T * weights) @ scores + penalty.information()
        )

    def penalty(self, point: Floats) -> Evaluation:
        """It also holds the slow rate under the fast one, so that the classes cannot swap."""
        away, links = (point - self._penalty_centre) / PENALTY_SD, self.links(point)
        excess = max(links[p.SLOW_RATE] - links[p.FAST_RATE], 0.0) * self.population.has_mixture
        contrast = np.zeros(len(links))
        contrast[[p.SLOW_RATE, p.FAST_RATE]] = (1, -1) if excess else (0, 0)
        contrast = contrast[self.free] * self.units
        return Evaluation(
            -0.5 * float(away @ away + _ORDER_STIFFNESS * excess**2),
            -away / PENALTY_SD - _ORDER_STIFFNESS * excess * contrast,
            lambda: (
                np.eye(len(point)) / PENALTY_SD**2 + _ORDER_STIFFNESS * np.outer(contrast, contrast)
            ),
        )

    def changed(self, **changes: object) -> Self:
        return replace(self, **changes)  # type: ignore[arg-type]

    def maximum(
        self,
        curvature: Floats | None = None,
        tolerance: float = 1e-3,
        progress: Progress = silent,
        max_iterations: int = 200,
    ) -> "Maximum":
        found = maximise(
            self,
            self.start,
            curvature=curvature,
            tolerance=tolerance,
            blur=self._blur,
            max_iterations=max_iterations,
            progress=progress,
        )
        there = self.changed(population=self.population.with_links(self.links(found.parameters)))
        flipped = np.where(there.start * found.parameters < 0, -1.0, 1.0)  # a spread's sign
        return Maximum(
            there,
            found.value - self.penalty(found.parameters).value,
            found.curvature * np.outer(flipped, flipped),
            found.converged,
            found.trace,
        )


@dataclass(frozen=True)
class Maximum:
    likelihood: Likelihood  # whose population holds the estimates
    log_likelihood: float
    curvature: Floats
    converged: bool
    trace: tuple[float, ...]

    @property
    def population(self) -> Population:
        return self.likelihood.population

    @property
    def ofv(self) -> float:
        return -2 * self.log_likelihood

    def refined(self, progress: Progress = silent) -> "Maximum":
        """The maximum to full precision, under the rule that its own estimates call for."""
        rule = rule_for(self.population)
        curvature = self.curvature if self.converged else None
        found = self.likelihood.changed(rule=rule).maximum(curvature, progress=progress)
        found = replace(found, trace=self.trace + found.trace)
        outgrown = rule == WHOLE and rule_for(found.population) == SLICED
        return found.refined(progress) if outgrown else found
