"""The population's parameters: their names, their meaning and the scale on which they are fitted.

A parameter's link is its value on that scale. Kernels take a row of links in this order.
"""

import math
from typing import Literal, NamedTuple

IMPOSSIBLE = 300.0
"""Stands for infinity in the link of a value that is fixed at 0 or at a probability of 1."""


class Parameter(NamedTuple):
    name: str
    symbol: str
    label: str
    scale: Literal["log", "logit", "plain", "spread"]
    unit: float = 1.0  # a large step of the link

    def link(self, value: float) -> float:
        if self.scale in ("plain", "spread"):
            return value
        if value <= 0:
            return -IMPOSSIBLE
        if self.scale == "log":
            return math.log(value)
        return math.log(value / (1 - value)) if value < 1 else IMPOSSIBLE

    def value(self, link: float) -> float:
        """The likelihood is even in a spread, which lets its estimate reach 0."""
        if self.scale in ("plain", "spread"):
            return link if self.scale == "plain" else abs(link)
        odds = math.exp(min(link, IMPOSSIBLE)) if link > -IMPOSSIBLE else 0.0
        return odds if self.scale == "log" else odds / (1 + odds)


PARAMETERS = (
    Parameter("onset", "DOT", "Onset, on a clock that reads 22 years at entry", "log", 0.15),
    Parameter("acceleration", "α", "Acceleration of fast progressors (per year)", "log"),
    Parameter("slow_share", "P(slow)", "Probability of slow progression", "logit"),
    Parameter("placebo", "PL", "Placebo term (points)", "log"),
    Parameter("fast_rate", "RATE fast", "Rate of fast progressors (logits a year)", "log"),
    Parameter("slow_rate", "RATE slow", "Rate of slow progressors (logits a year)", "log"),
    Parameter("placebo_rate", "KPL", "Rate at which the placebo term sets in (per year)", "log"),
    Parameter("baseline_logit", "BLC", "Minus the logit of the score before onset", "plain"),
    Parameter("residual_sd", "σ", "Residual SD (logits)", "log"),
    Parameter("onset_sd", "ω DOT", "Variation in onset (SD of the log)", "spread", 0.05),
    Parameter("acceleration_sd", "ω α", "Variation in acceleration (SD of the log)", "spread", 0.4),
    Parameter("placebo_sd", "ω PL", "Variation in the placebo term (SD of the log)", "spread", 0.4),
)
(
    ONSET,
    ACCELERATION,
    SLOW_SHARE,
    PLACEBO,
    FAST_RATE,
    SLOW_RATE,
    PLACEBO_RATE,
    BASELINE_LOGIT,
    RESIDUAL_SD,
    ONSET_SD,
    ACCELERATION_SD,
    PLACEBO_SD,
) = range(len(PARAMETERS))
NAMES = tuple(parameter.name for parameter in PARAMETERS)

Target = Literal["onset", "acceleration", "slow_share"]
TARGETS: dict[Target, str] = {
    "onset": "onset",
    "acceleration": "acceleration",
    "slow_share": "class",
}
"""The parameters that covariates act on, which come first, and what the user calls each."""

CONVENTIONS = {"placebo_rate": 1.0, "baseline_logit": 4.48}
"""Fixed at the paper's values unless they are asked for, or the data reject the value."""
