"""How far the effect would move if the model's parameters were others that fit as well."""

import numpy as np
from scipy.special import stdtrit

from dps_core.evaluation.trial.design import TrialDesign
from dps_core.evaluation.trial.effect import Effect, effects_in_halves
from dps_core.evaluation.trial.effort import Effort
from dps_core.evaluation.trial.pool import Pool
from dps_core.evaluation.trial.variables import endpoints
from dps_core.model.base import INTERVAL
from dps_core.progress import Progress

_STREAM = 2
_FEWEST_ENROLLED = 20
_NOISE_A_DRAW = 0.06  # as a share of the effect
_MOST_ENROLLED = 10  # times the effort's least


def effect_margin(
    fitted: Pool, effect: Effect, design: TrialDesign, effort: Effort, progress: Progress
) -> float:
    """Half the width of the 90% range of `effect.size`; infinite if it cannot be told.

    Subjects come from each draw of the parameters, but are screened and scored by the fitted
    model, as they would be. Two halves of a pool share their parameters and nothing else, so
    their covariance over the draws leaves out the noise of simulating so few.
    """
    endpoint, share = endpoints(fitted.model)[design.endpoint], fitted.eligible_share
    wanted, least = effort.scored_a_draw, effort.enrolled_a_draw
    if not endpoint.is_score:  # a coarse or noisy marker needs more, and they are cheap
        needed = len(fitted) * (effect.error / effect.size / _NOISE_A_DRAW) ** 2
        wanted = int(np.clip(needed, least, _MOST_ENROLLED * least))
    screened = round(min(wanted / share, max(2 * _MOST_ENROLLED * least, least / 2 / share)))
    halves = []
    for draw in range(effort.draws):
        progress(draw / effort.draws, "Varying the model's parameters")
        pool = Pool.enrol(
            fitted.model,
            design,
            wanted=wanted,
            screen_at_most=screened,
            stream=_STREAM,
            parameter_seed=design.seed * effort.draws + draw,
        )
        if len(pool) < _FEWEST_ENROLLED:
            return np.inf
        halves.append(effects_in_halves(pool.outcomes(endpoint, wanted), design))
    (first, shared), (_, second) = np.cov(np.transpose(halves))
    # A covariance that is lost in the noise must not pass for certainty.
    variance = max(shared, np.sqrt(first * second / effort.draws))
    return float(stdtrit(effort.draws - 1, INTERVAL[1]) * np.sqrt(variance))
