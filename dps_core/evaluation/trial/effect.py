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


class Effect(NamedTuple):
    """The z statistic that a trial expects, over the root of its size. Benefit is positive."""

    size: float
    error: float  # from the pool being finite

    @property
    def is_benefit(self) -> bool:
        return self.size > 2 * self.error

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
        return float(((z + ndtri(power)) / self.size) ** 2 + z**2 / 2)


def effect_in(outcomes: Floats, design: TrialDesign, sign: float) -> Effect:
    """Of (arms, subjects, visits), with a jackknife's error. `sign` is that of a benefit."""
    groups = _group_means(outcomes, design, _GROUPS)
    total = groups.sum(axis=0)
    sizes = sign * _sizes(np.array([total / _GROUPS, *(total - groups) / (_GROUPS - 1)]), design)
    return Effect(float(sizes[0]), float(sizes[1:].std() * np.sqrt(_GROUPS - 1)))


def effects_in_halves(outcomes: Floats, design: TrialDesign, sign: float) -> Floats:
    return sign * _sizes(_group_means(outcomes, design, 2), design)


def _group_means(outcomes: Floats, design: TrialDesign, groups: int) -> Floats:
    """(groups, columns, columns): mean cross products, over arms in the design's proportion."""
    rows = mmrm.subject_rows(outcomes[..., design.analysed_visits])
    each = rows.shape[1] // groups
    grouped = rows[:, : each * groups].reshape(2, groups, each, -1)
    placebo, drug = grouped.swapaxes(-1, -2) @ grouped / each
    return placebo + design.treated_share * (drug - placebo)


def _sizes(means: Floats, design: TrialDesign) -> Floats:
    by_last_visit = -np.diff(design.retention[design.analysed_visits[1:]], append=0)
    tests = mmrm.analyse(_ENDLESS * by_last_visit[:, None, None] * means[:, None])
    # Rounding leaves a trace of a difference between arms that are identical.
    return np.nan_to_num(tests.difference / tests.error / np.sqrt(_ENDLESS)).round(10)
