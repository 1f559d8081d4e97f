"""Who is still there to be measured.

Subjects with high scores die or leave a study sooner, so a patient who is seen in five years is
more likely to have had a slow course. A projection is for such a patient: that is the only kind
that later visits can check. The chance that a visit is a subject's last is a logistic regression
on the score that they would have had at the next one, on the time in the study, and on the score
at entry. The last takes up a protocol that follows the sick for less long, which says nothing of
anyone's course.
"""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from dps_core.dps.design import Panel
from dps_core.model.compiling import in_place
from dps_core.model.diagnosis import logistic
from dps_core.model.fastmath import exp, log
from dps_core.model.optimiser import Evaluation, maximise
from dps_core.records import Floats, Ints, Record

_STEPS = 6
_PRIOR_SD = 3.0
_LEAST_EVIDENCE = 2.0  # standard errors; with less, leaving is taken to say nothing
# The slowest third of courses weigh alike. Else a patient who is unlikely to stay would be
# projected from the few draws in which they recover.
_LEVEL_SHARE = 1 / 3


class Attendance(Record):
    """Log odds of leaving after a visit, on the standard scales."""

    by_time: tuple[float, float, float]  # a polynomial, from the constant up
    by_start: float
    by_score: NonNegativeFloat
    gap: PositiveFloat  # the usual time between visits
    horizon: PositiveFloat  # the cohort says nothing of who leaves later than this

    @classmethod
    def fit(cls, panel: Panel, lines: Floats) -> Self:
        last = np.append(np.diff(panel.owner) != 0, True)
        steps = np.diff(panel.time)[~last[:-1]]
        gap, time = float(np.median(steps[steps > 0])), panel.time
        start, rate = lines[panel.owner, :2].T
        next_score = start + rate * (time + gap)
        terms = np.column_stack([np.ones_like(time), time, time**2, start, next_score])

        def objective(weights: Floats) -> Evaluation:
            odds = terms @ weights
            chance = logistic(odds)
            return Evaluation(
                float(
                    last @ odds - np.logaddexp(0, odds).sum() - weights @ weights / 2 / _PRIOR_SD**2
                ),
                (last - chance) @ terms - weights / _PRIOR_SD**2,
                lambda: terms.T * (chance * (1 - chance)) @ terms + np.eye(5) / _PRIOR_SD**2,
            )

        top = maximise(objective, np.array([-2.0, 0, 0, 0, 0]), tolerance=1e-3, learn_below=0)
        *by_time, by_start, by_score = top.parameters
        evident = by_score > _LEAST_EVIDENCE * np.sqrt(np.linalg.inv(top.curvature)[-1, -1])
        follow_up = time[last]
        horizon = float(np.quantile(follow_up[follow_up > 0], 0.9))
        return cls(
            by_time=by_time,
            by_start=by_start,
            by_score=by_score * evident,
            gap=gap,
            horizon=horizon,
        )

    def weights(self, lines: Floats, owner: Ints, since: Floats, until: Floats) -> Floats:
        """(rows, draws), summing to one: each draw's chance of staying from `since` to `until`."""
        until = np.minimum(until, np.maximum(self.horizon, since))
        spans = np.maximum(until - since, 0)
        middles = since[:, None] + spans[:, None] * (np.arange(_STEPS) + 0.5) / _STEPS
        visits = np.maximum(middles - self.gap / 2, 0)
        odds = np.polynomial.polynomial.polyval(visits, self.by_time)
        hazards = np.zeros((len(owner), lines.shape[-1]))
        start, rate = lines[owner, 0], lines[owner, 1]
        now = self.by_start * start + self.by_score * (start + rate * since[:, None])
        ahead = visits + self.gap - since[:, None]
        # Getting better is not taken to keep anyone in a study.
        _sum_hazards(now, self.by_score * rate.clip(0), ahead, odds, hazards)
        hazards *= (spans / (_STEPS * self.gap))[:, None]
        rank = int(_LEVEL_SHARE * hazards.shape[1])
        weights = np.exp(np.minimum(np.partition(hazards, rank)[:, rank, None] - hazards, 0))
        return weights / weights.sum(axis=1, keepdims=True)


def reweighted(draws: Floats, weights: Floats) -> Floats:
    """Equally likely `draws` (rows, ..., draws), moved to the quantiles that `weights` give them.

    Each keeps its rank, so that it stays one smooth course across rows.
    """
    flat = np.ascontiguousarray(draws).reshape(len(draws), -1, draws.shape[-1])
    out = np.empty_like(flat)
    _move_to_quantiles(flat, np.argsort(flat, axis=-1), weights, out)
    return out.reshape(draws.shape)


@in_place
def _sum_hazards(levels: Floats, slopes: Floats, times: Floats, odds: Floats, out: Floats) -> None:
    for r in range(len(out)):
        level, slope, total = levels[r], slopes[r], out[r]
        for step in range(times.shape[1]):
            time, base = times[r, step], odds[r, step]
            for m in range(len(total)):
                total[m] += log(1 + exp(base + level[m] + slope[m] * time))


@in_place
def _move_to_quantiles(draws: Floats, order: Ints, weights: Floats, out: Floats) -> None:
    count = draws.shape[2]
    for r in range(draws.shape[0]):
        for k in range(draws.shape[1]):
            ranked = order[r, k]
            source, reached = 0, weights[r, ranked[0]]
            for rank in range(count):
                while reached < (rank + 0.5) / count and source < count - 1:
                    source += 1
                    reached += weights[r, ranked[source]]
                out[r, k, ranked[rank]] = draws[r, k, ranked[source]]
