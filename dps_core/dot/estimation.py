"""Starting values, and the climb from them to the best maximum."""

from collections.abc import Mapping

import numpy as np

from dps_core.dot import parameters as p
from dps_core.dot.effects import Effect
from dps_core.dot.likelihood import Likelihood, Maximum, rule_for
from dps_core.dot.options import DotOptions
from dps_core.dot.population import Population
from dps_core.dot.quadrature import WHOLE
from dps_core.dot.study import Study
from dps_core.dot.trajectory import ENTRY_CLOCK
from dps_core.dot.uncertainty import Uncertainty
from dps_core.errors import InputError
from dps_core.progress import Progress, portion

OFV_THRESHOLD = 10.828
"""The fall in the objective function that one more parameter must bring: p < 0.001."""

_ROUGH_TOLERANCE, _ROUGH_ITERATIONS = 0.3, 25
_MUST_BE_POSITIVE = ("onset", "fast_rate", "slow_rate", "placebo_rate", "residual_sd")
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
    best = _climb(usual, portion(progress, 0, 0.6))
    if "baseline_logit" in options.fixed:
        return best
    asked = "baseline_logit" in options.free
    freed = best.likelihood.changed(held=usual.held - {"baseline_logit"})
    if not asked and best.converged and promised_fall(freed) < OFV_THRESHOLD / 2:
        return best
    # The other way to read a cohort: patients enter on a plateau, and many are yet to fall ill.
    held.pop("baseline_logit", None)
    plateau = _likelihood(study, effects, held, 0.3 - float(_entry_logits(study).mean()))
    tries = [
        _climb(each, portion(progress, start, start + 0.2))
        for each, start in ((freed, 0.6), (plateau, 0.8))
    ]
    rival = min(tries, key=_handicapped)
    wins = _handicapped(rival) < _handicapped(best) - (0 if asked else OFV_THRESHOLD)
    return rival if wins else best


def _handicapped(maximum: Maximum) -> float:
    """A fit that converged is preferred, unless one that did not shows it to be far off the top."""
    return maximum.ofv + 10 * OFV_THRESHOLD * (not maximum.converged)


def _climb(likelihood: Likelihood, progress: Progress) -> Maximum:
    """Most of the way under the quicker rule."""
    quick = likelihood.changed(rule=WHOLE)
    rough = quick.maximum(None, _ROUGH_TOLERANCE, portion(progress, 0, 0.5), _ROUGH_ITERATIONS)
    return rough.refined(portion(progress, 0.5, 1))


def promised_fall(likelihood: Likelihood) -> float:
    """The score statistic: by how much a fit from here should lower the objective function."""
    here = likelihood(likelihood.start)
    return float(here.gradient @ np.linalg.solve(here.information(), here.gradient))


def _entry_logits(study: Study) -> np.ndarray:
    return study.scale.logits(study.entry[study.scale.name].to_numpy())


def likelihood_at(study: Study, population: Population, uncertainty: Uncertainty) -> Likelihood:
    """The likelihood that a fitted model maximised."""
    held = frozenset(population.names) - set(uncertainty.free)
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
    _check_fixed(held, values)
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


def _check_fixed(held: Mapping[str, float], known: Mapping[str, float]) -> None:
    for name, value in held.items():
        if name not in known:
            raise InputError(f"There is no parameter {name} to fix. There are: {', '.join(known)}.")
        if name not in p.NAMES or name == "baseline_logit":
            continue
        if value < 0 or (value == 0 and name in _MUST_BE_POSITIVE):
            raise InputError(f"{name} cannot be fixed at {value:g}: it must be positive.")
        if name == "slow_share" and value > 1:
            raise InputError(f"slow_share is a probability, and cannot be fixed at {value:g}.")
