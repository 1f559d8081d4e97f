"""How much is simulated."""

from typing import NamedTuple

from dps_core.evaluation.trial.design import Precision, TrialDesign
from dps_core.model.base import ProgressionModel

_USUAL_SCORING = 200  # visits² × markers


class Effort(NamedTuple):
    trials: int  # at each size; fewer if they are very large
    enrolled: int  # subjects in the pool
    scored: int  # those of them whose score is estimated at every visit
    screened: int  # the most that are screened to fill the pool
    draws: int  # of the model's parameters
    enrolled_a_draw: int  # at least
    scored_a_draw: int


_EFFORTS: dict[Precision, Effort] = {
    "quick": Effort(2_000, 8_000, 3_000, 60_000, 30, 300, 300),
    "standard": Effort(20_000, 60_000, 12_000, 200_000, 80, 400, 400),
    "high": Effort(80_000, 240_000, 60_000, 1_000_000, 240, 1_000, 1_000),
}


def effort_for(model: ProgressionModel, design: TrialDesign) -> Effort:
    """Where scoring is costly, fewer are scored, and the Monte Carlo error says so."""
    effort, cost = _EFFORTS[design.precision], scoring_cost(model, design)
    return effort._replace(
        scored=max(round(effort.scored / min(cost, 6)), 1_000),
        scored_a_draw=round(effort.scored_a_draw / min(cost, 4)),
    )


def scoring_cost(model: ProgressionModel, design: TrialDesign) -> float:
    """Of one subject, against the usual. Each visit's score reads all the earlier visits."""
    return max(len(design.visit_months) ** 2 * len(model.markers) / _USUAL_SCORING, 1)
