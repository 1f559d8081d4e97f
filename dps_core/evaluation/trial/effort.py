"""How much is simulated."""

from typing import NamedTuple

from dps_core.evaluation.trial.design import Precision


class Effort(NamedTuple):
    trials: int  # at each size; fewer if they are very large
    enrolled: int  # subjects in the pool
    scored: int  # those of them whose score is estimated at every visit
    screened: int  # the most that are screened to fill the pool
    draws: int  # of the model's parameters
    enrolled_a_draw: int  # at least


EFFORTS: dict[Precision, Effort] = {
    "quick": Effort(2_000, 8_000, 3_000, 60_000, 30, 300),
    "standard": Effort(20_000, 60_000, 12_000, 200_000, 80, 400),
    "high": Effort(80_000, 240_000, 60_000, 1_000_000, 240, 1_000),
}
