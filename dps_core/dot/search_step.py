"""A line of the covariate search's table, as the model file keeps it."""

from typing import Literal

from dps_core.dot.parameters import Target
from dps_core.records import Record

Action = Literal["add", "move", "remove"]
"""A move takes a covariate from the onset to the acceleration, or back."""


class SearchStep(Record):
    """One model that was fitted on the way."""

    step: int
    action: Action
    target: Target
    covariate: str
    ofv: float
    change: float
    degrees_of_freedom: int
    p_value: float  # 1 for a move, which is no test
    accepted: bool
