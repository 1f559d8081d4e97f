"""A line of the covariate search's table, as the model file keeps it."""

from typing import Literal

from dps_core.dot.parameters import Target
from dps_core.records import Record


class SearchStep(Record):
    """One model that was fitted on the way."""

    step: int
    action: Literal["add", "remove"]
    target: Target
    covariate: str
    ofv: float
    change: float
    degrees_of_freedom: int
    p_value: float
    accepted: bool
