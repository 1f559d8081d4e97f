"""The marginal likelihood of a study, starting values, and the search for its maximum.

A weak normal penalty on each link keeps a parameter that the data say nothing about finite. It
is left out of every log-likelihood that is reported.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dps_core.dot.estimation.data import Study
from dps_core.dot.likelihood import parameters as p
from dps_core.dot.likelihood.curve import ENTRY_CLOCK
from dps_core.dot.likelihood.latent import Population
from dps_core.dot.likelihood.parameters import Effect, design
from dps_core.dot.likelihood.quadrature import SLICED, WHOLE, Integrals, Rule, integrate
from dps_core.dot.options import DotOptions
from dps_core.errors import InputError
from dps_core.model.optimiser import Evaluation, maximise
from dps_core.progress import Progress, portion, silent
from dps_core.records import Floats

PENALTY_SD = 3.0
"""In units of a large step of each link."""

_ORDER_STIFFNESS = 400.0
_TOLERANCE, _SLICED_TOLERANCE = 1e-3, 1e-2  # the slices' gradient is rougher
_LEAST_ERROR, _ERROR_A_PATIENT, _USUAL_SCORES = 0.2, 5e-4, 6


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
    def _quadrature_error(self) -> float:
        """The quadrature's error. A long history makes a patient's posterior harder to follow."""
        lengths = np.maximum(np.diff(self.study.histories.bounds) / _USUAL_SCORES, 1)
        return max(_LEAST_ERROR, _ERROR_A_PATIENT * float(lengths @ lengths))

    def links(self, point: Floats) -> Floats:
        links = self.population.links
        links[self.free] = point * self.units
        return links

    def integrals(self, point: Floats) -> Integrals:
        return self.at_links(self.links(point))

    def at_links(self, links: Floats) -> Integrals:
        scores, bounds, terms, _ = self._drawn
        return integrate(scores, bounds, self.population.typical(links, terms), self._rule)

    def gradients(self, subjects: Integrals) -> Floats:
        """Each patient's gradient in the free parameters."""
        by_effect = subjects.gradient[:, self.targets] * self._drawn[2]
        return np.hstack([subjects.gradient, by_effect])[:, self.free] * self.units

    def __call__(self, point: Floats) -> Evaluation:
        subjects, weights = self.integrals(point), self._drawn[3]
        each, penalty = self.gradients(subjects), self.penalty(point)
        value = float(weights @ subjects.log_likelihood) + penalty.value
        gradient = weights @ each + penalty.gradient
        if not np.isfinite(value + gradient.sum()):
            value, gradient = -np.inf, np.zeros(len(point))
        return Evaluation(
            value, gradient, lambda: (each.T * weights) @ each + penalty.information()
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
        tolerance: float = _TOLERANCE,
        progress: Progress = silent,
        max_iterations: int = 200,
    ) -> "Maximum":
        found = maximise(
            self,
            self.start,
            curvature=curvature,
            tolerance=tolerance,
            quadrature_error=self._quadrature_error,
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

    def prospects(self) -> tuple[float, float]:
        """The OFV under the rule that the estimates call for, and about that of `refined`."""
        exact = self.likelihood.changed(rule=rule_for(self.population))
        here = exact(exact.start)
        ofv = -2 * (here.value - exact.penalty(exact.start).value)
        return ofv, ofv - _predicted_fall(here)

    def refined(self, progress: Progress = silent) -> "Maximum":
        """The maximum to full precision, under the rule that its own estimates call for."""
        rule = rule_for(self.population)
        curvature = self.curvature if self.converged else None
        tolerance = _SLICED_TOLERANCE if rule == SLICED else _TOLERANCE
        found = self.likelihood.changed(rule=rule).maximum(curvature, tolerance, progress)
        found = replace(found, trace=self.trace + found.trace)
        outgrown = rule == WHOLE and rule_for(found.population) == SLICED
        return found.refined(progress) if outgrown else found


OFV_THRESHOLD = 10.828
"""The fall in the objective function that one more parameter must bring: p < 0.001."""

_ROUGH_TOLERANCE, _ROUGH_ITERATIONS = 0.3, 25
_MUST_BE_POSITIVE = (
    "onset",
    "fast_rate",
    "slow_rate",
    "placebo_rate",
    "residual_sd",
)
# A parameter that is 0, or a share of 1, leaves others with nothing to do.
_IDLE = {
    ("slow_share", 0): ("slow_rate",),
    ("slow_share", 1): ("fast_rate", "acceleration", "acceleration_sd"),
    ("placebo", 0): ("placebo_rate", "placebo_sd"),
    ("acceleration", 0): ("acceleration_sd",),
}


def idle(held: Mapping[str, float]) -> set[str]:
    """The parameters that play no part, given the values that are fixed."""
    return {name for (key, at), names in _IDLE.items() if held.get(key) == at for name in names}


def estimate(
    study: Study, effects: tuple[Effect, ...], options: DotOptions, progress: Progress
) -> Maximum:
    """BLC stays at its convention unless the data reject that."""
    held = options.held
    usual = _likelihood(study, effects, held, p.CONVENTIONS["baseline_logit"])
    tries = [_rough_maximum(usual, portion(progress, 0, 0.3))]
    asked = "baseline_logit" in options.free
    freed = tries[0].likelihood.changed(held=usual.held - {"baseline_logit"})
    if "baseline_logit" not in options.fixed and (
        asked or not tries[0].converged or score_statistic(freed) > OFV_THRESHOLD / 2
    ):
        # The other way to read a cohort: patients enter on a plateau, and many are yet to fall ill.
        held.pop("baseline_logit", None)
        plateau = _likelihood(study, effects, held, 0.3 - float(_entry_logits(study).mean()))
        tries += [
            _rough_maximum(each, portion(progress, start, start + 0.15))
            for each, start in ((freed, 0.3), (plateau, 0.45))
        ]
    return _best_refined(tries, 0 if asked else OFV_THRESHOLD, portion(progress, 0.6, 1))


def _rough_maximum(likelihood: Likelihood, progress: Progress) -> Maximum:
    """Most of the way, under the quicker rule."""
    quick = likelihood.changed(rule=WHOLE)
    return quick.maximum(None, _ROUGH_TOLERANCE, progress, _ROUGH_ITERATIONS)


def _best_refined(tries: list[Maximum], margin: float, progress: Progress) -> Maximum:
    """Any but the first must win by `margin`. Only those that promise to win are refined.

    A fit that converged is preferred, unless one that did not is far better.
    """
    if len(tries) == 1:
        return tries[0].refined(progress)
    margins = np.where(np.arange(len(tries)) > 0, margin, 0)
    now, promised = np.array([each.prospects() for each in tries]).T + margins
    best, least, settled = tries[0], np.inf, set()
    for at in np.argsort(now):
        if promised[at] < least and tries[at].likelihood.held not in settled:
            found = tries[at].refined(progress)
            if found.converged:
                settled.add(found.likelihood.held)
            handicapped = found.ofv + margins[at] + 10 * OFV_THRESHOLD * (not found.converged)
            if handicapped < least:
                best, least = found, handicapped
    return best


def score_statistic(likelihood: Likelihood) -> float:
    """Rao's: by how much a fit from here should lower the objective function."""
    return _predicted_fall(likelihood(likelihood.start))


def _predicted_fall(here: Evaluation) -> float:
    return float(here.gradient @ np.linalg.solve(here.information(), here.gradient))


def _entry_logits(study: Study) -> np.ndarray:
    return study.scale.logits(study.entry[study.scale.name].to_numpy())


def likelihood_at(study: Study, population: Population, free: tuple[str, ...]) -> Likelihood:
    """The likelihood that a fitted model maximised."""
    held = frozenset(population.names) - set(free)
    return Likelihood(study, population, held, _centre(study), rule_for(population))


def _likelihood(
    study: Study, effects: tuple[Effect, ...], held: Mapping[str, float], baseline: float
) -> Likelihood:
    values = _start(study, held.get("baseline_logit", baseline))
    for effect in effects:
        # The higher the entry score, the earlier the onset.
        leads = (effect.target, effect.covariate) == ("onset", study.scale.name)
        power = -min(0.6 / values["fast_rate"] / values["onset"], 0.3)
        values[effect.name] = power if leads and effect.form == "power" else 0.0
    population = Population(scale=study.scale, effects=effects, values={**values, **held})
    idle_too = frozenset({*held, *idle(held)})
    likelihood = Likelihood(study, population, idle_too, _centre(study), WHOLE)
    if not likelihood.free:
        raise InputError("Every parameter is fixed, so there is nothing to fit.")
    return likelihood


def _start(study: Study, baseline: float) -> dict[str, float]:
    rate = float(np.clip(np.nan_to_num(study.yearly_changes.median()), 0.08, 1.5))
    risen = _entry_logits(study) + baseline
    onset = ENTRY_CLOCK - float(np.clip(np.median(risen) / rate, -2, 12))
    return {
        "onset": onset,
        "acceleration": 0.05,
        "slow_share": 0.3,
        "placebo": 0.02 * study.scale.span,
        "fast_rate": rate,
        "slow_rate": 0.6 * rate,
        "placebo_rate": p.CONVENTIONS["placebo_rate"],
        "baseline_logit": baseline,
        "residual_sd": float(np.clip(np.nan_to_num(study.scatter, nan=0.45), 0.05, 2)),
        "onset_sd": float(np.clip(0.3 * risen.std() / rate / onset, 0.02, 0.2)),
        "acceleration_sd": 0.6,
        "placebo_sd": 0.6,
    }


def _centre(study: Study) -> dict[str, float]:
    start = _start(study, p.CONVENTIONS["baseline_logit"])
    return {e.name: e.link(start[e.name]) for e in p.PARAMETERS if e.scale != "spread"}


def check_fixed(held: Mapping[str, float], effects: tuple[Effect, ...]) -> None:
    known = [*p.NAMES, *(effect.name for effect in effects)]
    for name, value in held.items():
        if name not in known:
            raise InputError(f"There is no parameter {name} to fix. There are: {', '.join(known)}.")
        if name not in p.NAMES or name == "baseline_logit":
            continue
        if value < 0 or (value == 0 and name in _MUST_BE_POSITIVE):
            raise InputError(f"{name} cannot be fixed at {value:g}: it must be positive.")
        if name == "slow_share" and value > 1:
            raise InputError(
                f"slow_share is a probability, and cannot be fixed at {value:g}: write 40% as 0.4."
            )
