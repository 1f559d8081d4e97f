"""How far the effect would move if the model's parameters were others that fit as well."""

import numpy as np
from scipy.special import stdtrit

from dps_core.evaluation.trial.design import TrialDesign
from dps_core.evaluation.trial.effect import effects_in_halves
from dps_core.evaluation.trial.effort import Effort
from dps_core.evaluation.trial.pool import Pool
from dps_core.evaluation.trial.variables import Endpoint
from dps_core.model.base import INTERVAL, ProgressionModel
from dps_core.progress import Progress

_STREAM = 2
_FEWEST_ENROLLED = 20


def effect_margin(
    model: ProgressionModel,
    design: TrialDesign,
    endpoint: Endpoint,
    eligible_share: float,
    effort: Effort,
    progress: Progress,
) -> float:
    """Half the width of the 90% range of `Effect.size`; infinite if it cannot be told.

    Subjects come from each draw of the parameters, but are screened and scored by the fitted
    model, as they would be. Two halves of a pool share their parameters and nothing else, so
    their covariance over the draws leaves out the noise of simulating so few.
    """
    wanted = effort.enrolled_a_draw
    screened = round(min(wanted / eligible_share, max(10 * wanted, wanted / 4 / eligible_share)))
    halves = []
    for draw in range(effort.draws):
        progress(draw / effort.draws, "Varying the model's parameters")
        pool = Pool.enrol(
            model,
            design,
            wanted=wanted,
            screen_at_most=screened,
            stream=_STREAM,
            parameter_seed=design.seed * effort.draws + draw,
        )
        if len(pool) < _FEWEST_ENROLLED:
            return np.inf
        halves.append(effects_in_halves(pool.outcomes(endpoint, wanted), design, 1.0))
    variance = max(np.cov(np.transpose(halves))[0, 1], 0.0)
    return float(stdtrit(effort.draws - 1, INTERVAL[1]) * np.sqrt(variance))
