"""Power, by simulation and by the large-sample formula.

Simulated trials draw their subjects from the pool, lose some, and are analysed. The formula runs
that analysis once, on the cross products that an endless trial of the pool would have.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from dps_core.evaluation.trial import logrank, mmrm
from dps_core.evaluation.trial.design import TrialDesign
from dps_core.model.threads import map_in_threads
from dps_core.progress import Progress, silent
from dps_core.records import Floats, Ints

SMALLEST, LARGEST = 12, 20_000
"""The sizes of trial that are simulated, counting both arms."""

_TRIALS_AT_ONCE = 250
_FATES = 2**16

FEWEST_SUBJECTS = 100
_GROUPS = 50
_ENDLESS = 1e9
_SLIGHTEST = 0.002  # an effect that would take two million subjects


class Recruits(NamedTuple):
    """Subjects of several trials."""

    arms: Ints  # (subjects): 1 for the drug
    picks: np.ndarray  # (trials, subjects): places in the pool
    attended: np.ndarray  # (trials, subjects): how many of the analysed visits after baseline


@dataclass(frozen=True)
class Trials:
    outcomes: Floats  # as `Pool.outcomes` gives them
    design: TrialDesign
    random: np.random.Generator

    @cached_property
    def rows(self) -> Floats:
        return mmrm.subject_rows(self.outcomes[..., self.design.analysed_visits])

    @cached_property
    def _fates(self) -> np.ndarray:
        """Equally likely counts of visits attended."""
        retention = self.design.retention[self.design.analysed_visits[1:]]
        luck = (np.arange(_FATES) + 0.5) / _FATES
        return (luck[:, None] < retention).sum(axis=1, dtype=np.int8)

    @cached_property
    def _lasting(self) -> np.ndarray | None:
        """(arms, subjects): the visits after baseline that precede any event. None if all do."""
        seen = np.isfinite(self.outcomes[..., self.design.analysed_visits[1:]])
        return None if seen.all() else seen.sum(axis=2, dtype=np.int8)

    def recruit(
        self, trials: int, start: int, end: int, random: np.random.Generator | None = None
    ) -> Recruits:
        """Subjects `start` to `end`, allocated so that a trial is balanced wherever it stops."""
        arms = np.diff(np.floor(np.arange(start, end + 1) * self.design.treated_share + 0.5))
        shape, random = (trials, end - start), random or self.random
        picks = random.integers(self.rows.shape[1], size=shape, dtype=np.int32)
        fates = random.integers(_FATES, size=shape, dtype=np.uint16)
        arms, attended = arms.astype(np.int64), self._fates[fates]
        if self._lasting is not None:
            attended = np.minimum(attended, self._lasting[arms, picks])
        return Recruits(arms, picks, attended)

    def analyse(self, recruits: Recruits, sums: Floats | None = None) -> mmrm.Tests:
        """With `sums`, the recruits join those who are already in it."""
        sums = mmrm.new_sums(len(recruits.picks), self.rows) if sums is None else sums
        mmrm.add_subjects(sums, self.rows, *recruits)
        return mmrm.analyse(sums)

    def rejection_rates(
        self, sizes: Sequence[int], trials: int, progress: Progress = silent
    ) -> Floats:
        """At rising `sizes`. A trial that is too small to be analysed rejects nothing."""
        if self.design.analysis == "logrank":
            return self._logrank_rates(sizes, trials, progress)
        counts = np.diff([*range(0, trials, _TRIALS_AT_ONCE), trials])
        batches = list(zip(counts, self.random.spawn(len(counts)), strict=True))
        rejected = []
        for found in map_in_threads(lambda batch: self._rejections(sizes, *batch), batches):
            rejected.append(found)
            progress(len(rejected) / len(batches), "Simulating trials")
        return np.sum(rejected, axis=0) / trials

    def _rejections(self, sizes: Sequence[int], trials: int, random: np.random.Generator) -> Ints:
        sums = mmrm.new_sums(trials, self.rows)
        stages = pairwise([0, *sizes])
        tests = (self.analyse(self.recruit(trials, *ends, random), sums) for ends in stages)
        return np.array([(each.p_values < self.design.alpha).sum() for each in tests])

    def _logrank_rates(self, sizes: Sequence[int], trials: int, progress: Progress) -> Floats:
        chances, rates = logrank.fate_chances(self.outcomes, self.design), []
        treated = np.floor(np.array([0, *sizes]) * self.design.treated_share + 0.5)
        counts = np.zeros((2, trials, *chances.shape[2:]))
        for place, recruits in enumerate(np.diff([[0, *sizes] - treated, treated]).T):
            progress(place / len(sizes), "Simulating trials")
            counts += logrank.draw(chances, recruits, trials, self.random)
            rates.append(
                np.mean(2 * ndtr(-np.abs(logrank.z_statistics(counts))) < self.design.alpha)
            )
        return np.array(rates)


def size_for(power: float, sizes: Sequence[int], rates: Floats) -> float | None:
    """Where the curve first reaches `power`. Its probit is nearly linear in the size's root."""
    if rates.max() < power:
        return None
    above = int(np.argmax(rates >= power))
    pair = slice(max(above - 1, 0), above + 1)
    probits = ndtri(rates[pair].clip(1e-4, 1 - 1e-4))
    return float(np.interp(ndtri(power), probits, np.sqrt(sizes[pair])) ** 2)


def warm_up() -> None:
    """Load the kernels."""
    Trials(np.zeros((2, 1, 5)), TrialDesign(), np.random.default_rng(0)).rejection_rates([2], 1)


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
    """Of a pool's outcomes, with a jackknife's error. `sign` is that of a benefit."""
    groups, treated = _group_means(outcomes, design, _GROUPS), design.treated_share
    whole = groups.mean(axis=1, keepdims=True)
    size = _sizes(whole, design, treated)[0]
    jackknife = _sizes((_GROUPS * whole - groups) / (_GROUPS - 1), design, treated)
    # The test weights each arm's variance by its own share, where the truth takes the other's.
    by_true_error = 0 if design.analysis == "logrank" else _sizes(whole, design, 1 - treated)[0]
    spread = size / by_true_error if by_true_error else 1.0
    return Effect(float(sign * size), float(jackknife.std() * np.sqrt(_GROUPS - 1)), float(spread))


def effects_in_halves(outcomes: Floats, design: TrialDesign) -> Floats:
    return _sizes(_group_means(outcomes, design, 2), design, design.treated_share)


def _group_means(outcomes: Floats, design: TrialDesign, groups: int) -> Floats:
    """By arm and group, what the analysis needs of an average subject.

    That is the chances of their fates, or (visits, columns, columns): their cross products, by the
    last visit that they attend.
    """
    if design.analysis == "logrank":
        return logrank.fate_chances(outcomes, design, groups)
    each, visits = outcomes.shape[1] // groups, design.analysed_visits
    values = outcomes[:, : each * groups, visits]
    rows = mmrm.subject_rows(values).reshape(2, groups, 1, each, -1)
    seen = np.isfinite(values[..., 1:]).reshape(2, groups, each, -1).swapaxes(-1, -2)
    attending = rows if seen.all() else rows * seen[..., None]
    products = attending.swapaxes(-1, -2) @ rows / each
    return -np.diff(design.retention[visits[1:], None, None] * products, axis=2, append=0)


def _sizes(arms: Floats, design: TrialDesign, treated_share: float) -> Floats:
    if design.analysis == "logrank":
        z = logrank.z_statistics(
            _ENDLESS * np.array([(1 - treated_share) * arms[0], treated_share * arms[1]])
        )
    else:
        tests = mmrm.analyse(_ENDLESS * (arms[0] + treated_share * (arms[1] - arms[0])))
        z = tests.difference / tests.error
    # Rounding leaves a trace of a difference between arms that are identical.
    return np.nan_to_num(z / np.sqrt(_ENDLESS)).round(10)
