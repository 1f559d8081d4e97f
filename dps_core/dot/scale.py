"""A bounded clinical scale, rising or falling, and its logits."""

from typing import Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from dps_core.records import Floats, Record

OPEN_END = 1e3
"""The logit that stands for infinity, at the two ends of the scale."""

_STEPS = (10.0, 5.0, 2.0, 1.0, 0.5, 1 / 3, 0.25, 0.2, 0.1)
_FINEST_SHARE, _END_SHARE = 1e-3, 5e-3


class Scale(Record):
    """Scores run from `best` to `worst` in multiples of `step`."""

    name: str
    best: float
    worst: float
    step: PositiveFloat

    @model_validator(mode="after")
    def _check_span(self) -> Self:
        if self.span <= self.step:
            raise ValueError("the scale must be longer than its step")
        return self

    @classmethod
    def of(cls, name: str, best: float, worst: float, scores: Floats) -> Self:
        """The step is the coarsest that nine scores in ten keep to: others are prorated."""
        span, lost = abs(worst - best), np.abs(scores - best)
        kept = (
            step
            for step in _STEPS
            if step < span / 2 and np.mean(np.abs(lost / step - np.round(lost / step)) < 0.02) > 0.9
        )
        return cls(name=name, best=best, worst=worst, step=next(kept, span * _FINEST_SHARE))

    @property
    def span(self) -> float:
        return abs(self.worst - self.best)

    @property
    def sign(self) -> float:
        return 1.0 if self.worst > self.best else -1.0

    def lost(self, scores: Floats) -> Floats:
        """Points away from the best score."""
        return (scores - self.best) * self.sign

    def intervals(self, scores: Floats) -> tuple[Floats, Floats]:
        """The logits between which a measurement rounds to each score."""
        lost, end = self.lost(scores), self._end
        low, high = lost - self.step / 2, lost + self.step / 2
        at_best, at_worst = lost < end, lost > self.span - end
        low = np.select([at_best, at_worst], [0, np.minimum(low, self.span - end)], low)
        high = np.select([at_best, at_worst], [np.maximum(high, end), self.span], high)
        return self._logits(low), self._logits(high)

    def logits(self, scores: Floats) -> Floats:
        """One logit for each score, for starting values and plots; the ends are moved inwards."""
        return self._logits(np.clip(self.lost(scores), self._end / 2, self.span - self._end / 2))

    def exact(self, logits: Floats) -> Floats:
        return self.best + (self.worst - self.best) * (0.5 + 0.5 * np.tanh(0.5 * logits))

    def rounded(self, scores: Floats) -> Floats:
        lost = np.clip(np.round(self.lost(scores) / self.step) * self.step, 0, self.span)
        return self.best + self.sign * lost

    @property
    def _end(self) -> float:
        """Scores this near an end count as one: on a fine scale, their logits are outliers."""
        return self.step * (int(_END_SHARE * self.span / self.step) + 0.5)

    def _logits(self, lost: Floats) -> Floats:
        share = np.clip(lost / self.span, 0, 1)
        with np.errstate(divide="ignore"):
            return np.clip(np.log(share / (1 - share)), -OPEN_END, OPEN_END)
