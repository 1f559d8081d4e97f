"""A patient's chance of each kind of event, from the draws of their hazards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import hazard
from dps_core.model.compiling import kernel
from dps_core.model.fastmath import exp
from dps_core.records import Floats

_STEPS = 24


class Incidence(NamedTuple):
    survival: Floats  # (draws): the chance of no event
    risks: Floats  # (events, draws): the chance of each kind being the first
    shares: Floats  # (steps, events): what each takes in a step, of all that got that far


@dataclass(frozen=True)
class Competing:
    """Hazards of which only the first event counts."""

    baselines: Floats  # (events, knots, draws)
    times: Floats  # of the knots
    ageing: Floats  # (events): the baseline's slope after the last knot
    recalibration: Floats  # (events, 2): intercept and slope; or empty

    @classmethod
    def of(
        cls,
        rows: Floats,
        times: Sequence[float],
        draws: int,
        recalibration: ArrayLike = (),
        ageing: Floats | None = None,
    ) -> Self:
        """`rows` is (blocks of draws, events, columns of `Parameters.hazards`).

        Within the cohort's follow-up the baseline holds the effect of growing older. After it,
        the features' ratios act on their `ageing`, as `Design` gives it.
        """
        baselines = rows[..., at.BASELINE : at.RATIO].transpose(1, 2, 0)
        ratios = rows[..., at.RATIO :].mean(axis=0)
        slopes = np.zeros(len(ratios)) if ageing is None else ratios @ ageing
        each = baselines.repeat(draws // len(rows), 2)
        return cls(each, np.array(times), slopes, np.array(recalibration))

    def incidence(
        self, lines: Floats, since: float, until: float, weights: Floats, steps: int = _STEPS
    ) -> Incidence:
        """As fitted. `lines` is (events, 2, draws), and each draw counts by its weight."""
        survival, shares = weights.copy(), np.empty((steps, len(lines)))
        room = np.zeros((2 * len(lines) + 1, len(weights)))
        baselines = self.baselines, self.times, self.ageing
        _incidence(*baselines, lines, since, until, survival, room, shares)
        return Incidence(survival, room[: len(lines)], shares)

    def forecast(
        self, lines: Floats, since: float, until: float, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The survival as fitted, and the risks recalibrated. `weights` have a mean of 1."""
        survival, risks, shares = self.incidence(lines, since, until, weights)
        if not self.recalibration.size or until <= since:
            return survival, risks
        (intercept, slope), span = self.recalibration.T, (until - since) / _STEPS
        hazards = span * np.exp(intercept + slope * log_hazards(shares, span))
        total = hazards.sum(axis=1)
        wanted = np.exp(total - total.cumsum()) * -np.expm1(-total) / total @ hazards
        # A lower risk is taken from each draw's own, and a higher one from what it has left.
        risks *= np.minimum(wanted / (risks.mean(axis=1) + 1e-300), 1)[:, None]
        left = (weights - risks.sum(axis=0)).clip(1e-300)
        risks += np.outer(wanted - risks.mean(axis=1), left / left.mean()).clip(0)
        return survival, risks


def log_hazards(shares: Floats, span: float) -> Floats:
    """From the `shares` of an Incidence whose steps had this `span`."""
    total = shares.sum(axis=-1, keepdims=True).clip(1e-300)
    hazards = -np.log1p(-total.clip(max=1 - 1e-12)) * shares / total / span
    return np.log(hazards.clip(1e-20))


@kernel
def _incidence(
    baselines: Floats,
    times: Floats,
    ageing: Floats,
    lines: Floats,
    since: float,
    until: float,
    survival: Floats,
    risks: Floats,
    shares: Floats,
) -> None:
    """Move `survival` (draws) into the `risks` of each kind (events, draws), step by step.

    `lines` is (events, 2, draws), and `risks` has room for `events + 1` rows more. `shares`
    (steps, events) gets what each kind takes in a step, of all that survived until then.
    """
    span, hazards = max(until - since, 0.0) / len(shares), risks[len(lines) :]
    for step in range(len(shares)):
        time, total, left = since + (step + 0.5) * span, hazards[len(lines)], 0.0
        for n in range(len(total)):
            total[n] = 1e-300
        knot, way = hazard.knot_before(times, time)
        for e in range(len(lines)):
            before, after, own = baselines[e, knot], baselines[e, knot + 1], hazards[e]
            intercept, trend = lines[e, 0], lines[e, 1]
            older = ageing[e] * max(time - times[-1], 0.0)
            for n in range(len(total)):
                level = (1 - way) * before[n] + way * after[n] + intercept[n] + trend[n] * time
                own[n] = span * exp(min(level + older, hazard.HIGHEST))
                total[n] += own[n]
        for n in range(len(total)):
            lost = survival[n] * (1 - exp(-total[n]))
            left += survival[n]
            survival[n] -= lost
            total[n] = lost / total[n]
        for e in range(len(lines)):
            risk, own, taken = risks[e], hazards[e], 0.0
            for n in range(len(total)):
                risk[n] += own[n] * total[n]
                taken += own[n] * total[n]
            shares[step, e] = taken / left if left > 0 else 1 / len(lines)
