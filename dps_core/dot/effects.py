"""How a covariate at entry shifts the link of the onset, the acceleration or the class."""

from typing import Literal

import numpy as np
import pandas as pd
from pydantic import PositiveFloat

from dps_core.dot.parameters import TARGETS, Target
from dps_core.records import Floats, Record


class Effect(Record):
    """A term of a link, which a coefficient multiplies. With x = `origin` + `sign` × covariate:

    power    log(max(x, `floor`) / `reference`), so the parameter goes with a power of x
    linear   x − `reference`
    equals   1 where x is `reference`, else 0; a category's x is the place of its `level`
    """

    target: Target
    covariate: str
    form: Literal["power", "linear", "equals"]
    reference: float
    floor: PositiveFloat = 1.0
    origin: float = 0.0
    sign: Literal[1, -1] = 1
    level: str = ""

    @property
    def name(self) -> str:
        which = f" = {self.level}" if self.form == "equals" else ""
        return f"{self.covariate}{which} on {TARGETS[self.target]}"

    @property
    def formula(self) -> str:
        x = self.covariate
        if self.origin or self.sign < 0:
            x = f"({self.origin:g} {'+' if self.sign > 0 else '−'} {x})"
        if self.form == "power":
            return f"power of {x} / {self.reference:g}"
        return f"slope in {x} − {self.reference:g}" if self.form == "linear" else "shift"

    def term(self, values: Floats) -> Floats:
        x = self.origin + self.sign * values
        if self.form == "power":
            return np.log(np.maximum(x, self.floor) / self.reference)
        return x - self.reference if self.form == "linear" else 1.0 * (x == self.reference)


def design(effects: tuple[Effect, ...], entry: "pd.DataFrame | dict[str, Floats]") -> Floats:
    """The effects' terms along a last axis. `entry` has an array for each covariate, and `age`."""
    terms = np.empty((*np.shape(entry["age"]), len(effects)))
    for column, effect in enumerate(effects):
        terms[..., column] = effect.term(np.asarray(entry[effect.covariate], dtype=float))
    return terms
