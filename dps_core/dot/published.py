"""The final model of Delor et al. (2013). A simulator's truth, never a model for patients.

The paper's tables were not at hand: the values are those of the nlmixr2lib model library. The
class's intercept is not published; this one makes about two MCI patients in five slow.
"""

import math

from dps_core.cohort.scales import known_scale
from dps_core.dot.effects import Effect
from dps_core.dot.parameters import CONVENTIONS
from dps_core.dot.population import Population
from dps_core.dot.scale import Scale

SCORE = "CDRSB"
HIPPOCAMPAL_RATIO = "RHPNM"

_EFFECTS = {
    Effect(target="onset", covariate=SCORE, form="power", reference=2, floor=0.25): -0.072,
    Effect(target="onset", covariate="ADAS11", form="power", reference=12.67): -0.0439,
    Effect(target="acceleration", covariate="MMSE", form="power", reference=26): -2.01,
    Effect(target="slow_share", covariate=SCORE, form="linear", reference=1): -1.27,
    Effect(target="slow_share", covariate="FAQ", form="linear", reference=1): -0.341,
    Effect(target="slow_share", covariate=HIPPOCAMPAL_RATIO, form="linear", reference=1): 7.5,
}


def papers_name(column: str) -> str:
    """The name that the paper's model has for a column: CDRSB for CDRSUM. Else the column's own."""
    scale = known_scale(column)
    for effect in _EFFECTS:
        papers = known_scale(effect.covariate)
        if scale and papers and scale.label == papers.label:
            return effect.covariate
    return column


def _log_sd(coefficient_of_variation: float) -> float:
    return math.sqrt(math.log1p(coefficient_of_variation**2))


PUBLISHED = Population(
    scale=Scale(name=SCORE, best=0, worst=18, step=0.5),
    effects=tuple(_EFFECTS),
    values={
        "onset": 16.1,
        "acceleration": 0.0499,
        "slow_share": 1 / (1 + math.exp(-1.6)),
        "placebo": 0.434,
        "fast_rate": 0.373,
        "slow_rate": 0.260,
        "residual_sd": 0.377,
        "onset_sd": _log_sd(0.015),
        "acceleration_sd": _log_sd(0.64),
        "placebo_sd": _log_sd(0.86),
        **CONVENTIONS,
        **{effect.name: coefficient for effect, coefficient in _EFFECTS.items()},
    },
)
