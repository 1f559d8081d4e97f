"""The sample size by the large-sample formula, where simulating trials would take too long.

The analysis is run once, on the cross products that an endless trial of the pool would have.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from dps_core.evaluation.trial import mmrm
from dps_core.evaluation.trial.design import TrialDesign
from dps_core.records import Floats

FEWEST_SUBJECTS = 100
_GROUPS = 50
_ENDLESS = 1e9
_SLIGHTEST = 0.002  # an effect that would take two million subjects


class Effect(NamedTuple):
    """The z statistic that a trial expects, over the root of its size. Benefit is positive."""

    size: float
    error: float  # from the pool being finite
    spread: float  # the SD of z: 1, unless the arms differ both in size and in variance

    @property
    def is_benefit(self) -> bool:
        return self.size > max(2 * self.error, _SLIGHTEST)

    @property
    def is_harm(self) -> bool:
        return self.size < -2 * self.error

    @property
    def relative_error(self) -> float:
        """Of a sample size."""
        return 2 * self.error / self.size

    def subjects(self, power: float, alpha: float) -> float:
        """In both arms. The last term is Guenther's allowance for the t test."""
        z = ndtri(1 - alpha / 2)
        return float(((z + self.spread * ndtri(power)) / self.size) ** 2 + z**2 / 2)


def effect_in(outcomes: Floats, design: TrialDesign, sign: float) -> Effect:
    """Of (arms, subjects, visits), with a jackknife's error. `sign` is that of a benefit."""
    groups, treated = _group_means(outcomes, design, _GROUPS), design.treated_share
    whole = groups.mean(axis=1, keepdims=True)
    size = _sizes(whole, design, treated)[0]
    jackknife = _sizes((_GROUPS * whole - groups) / (_GROUPS - 1), design, treated)
    # The test weights each arm's variance by its own share, where the truth takes the other's.
    by_true_error = _sizes(whole, design, 1 - treated)[0]
    spread = size / by_true_error if by_true_error else 1.0
    return Effect(float(sign * size), float(jackknife.std() * np.sqrt(_GROUPS - 1)), float(spread))


def effects_in_halves(outcomes: Floats, design: TrialDesign) -> Floats:
    return _sizes(_group_means(outcomes, design, 2), design, design.treated_share)


def _group_means(outcomes: Floats, design: TrialDesign, groups: int) -> Floats:
    """(arms, groups, columns, columns): mean cross products."""
    rows = mmrm.subject_rows(outcomes[..., design.analysed_visits])
    each = rows.shape[1] // groups
    grouped = rows[:, : each * groups].reshape(2, groups, each, -1)
    return grouped.swapaxes(-1, -2) @ grouped / each


def _sizes(arms: Floats, design: TrialDesign, treated_share: float) -> Floats:
    means = arms[0] + treated_share * (arms[1] - arms[0])
    by_last_visit = -np.diff(design.retention[design.analysed_visits[1:]], append=0)
    tests = mmrm.analyse(_ENDLESS * by_last_visit[:, None, None] * means[:, None])
    # Rounding leaves a trace of a difference between arms that are identical.
    return np.nan_to_num(tests.difference / tests.error / np.sqrt(_ENDLESS)).round(10)
