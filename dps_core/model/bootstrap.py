"""The bootstrap over subjects, for any model."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from dps_core.errors import InputError
from dps_core.model.base import INTERVAL
from dps_core.model.threads import map_in_threads
from dps_core.progress import Progress, silent
from dps_core.records import Floats, Ints

MIN_REPLICATES = 20
"""With fewer, a 90% interval would have less than one replicate beyond each end."""

MAX_REPLICATES = 10_000

Estimate = TypeVar("Estimate")


class Replicates(NamedTuple, Generic[Estimate]):
    estimates: tuple[Estimate, ...]
    failed: int


def check_replicates(replicates: int) -> None:
    if not MIN_REPLICATES <= replicates <= MAX_REPLICATES:
        raise InputError(
            f"A bootstrap takes from {MIN_REPLICATES} to {MAX_REPLICATES:,} replicates: "
            "fewer give no 90% interval."
        )


def bootstrap_subjects(
    refit: Callable[[Ints], Estimate | None],
    subjects: int,
    replicates: int,
    *,
    seed: int,
    threads: int | None = None,
    progress: Progress = silent,
) -> Replicates[Estimate]:
    """Call `refit` with how often each subject was drawn, once for each replicate.

    A replicate has failed if `refit` gives None or meets a numerical error, as in a sample with
    no subject of some group. The result does not depend on the number of threads.
    """
    check_replicates(replicates)

    def replicate(own_seed: np.random.SeedSequence) -> Estimate | None:
        drawn = np.random.default_rng(own_seed).integers(subjects, size=subjects)
        try:
            return refit(np.bincount(drawn, minlength=subjects))
        except (ArithmeticError, ValueError):
            return None

    found, seeds = [], np.random.SeedSequence(seed).spawn(replicates)
    with threadpool_limits(1):
        for estimate in map_in_threads(replicate, seeds, threads):
            found.append(estimate)
            progress(len(found) / replicates, f"Bootstrap, {len(found)} of {replicates}")
    estimates = tuple(each for each in found if each is not None)
    return Replicates(estimates, replicates - len(estimates))


def percentile_interval(estimates: Floats) -> Floats:
    """The 90% interval over the first axis, as (2, ...). NaN if too few replicates succeeded.

    The k-th of n replicates stands at k / (n + 1), so a small bootstrap is not too narrow.
    """
    if len(estimates) < MIN_REPLICATES:
        return np.full((2, *estimates.shape[1:]), np.nan)
    return np.quantile(estimates, INTERVAL, axis=0, method="weibull")
