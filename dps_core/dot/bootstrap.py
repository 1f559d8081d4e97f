"""The estimates' spread over cohorts of patients drawn with replacement."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits

from dps_core.dot.likelihood import Likelihood, Maximum
from dps_core.dot.uncertainty import Bootstrap
from dps_core.errors import InputError
from dps_core.model.base import INTERVAL
from dps_core.progress import Progress
from dps_core.records import Floats

MAX_REPLICATES = 10_000


def check_replicates(replicates: int) -> None:
    if not 2 <= replicates <= MAX_REPLICATES:
        raise InputError(f"A bootstrap takes from 2 to {MAX_REPLICATES:,} replicates.")


def bootstrap_of(
    likelihood: Likelihood,
    curvature: Floats,
    replicates: int,
    seed: int,
    threads: int | None,
    progress: Progress,
) -> Bootstrap:
    """Refit from the estimates, with the same covariates and the same imputed values."""
    count = len(likelihood.study.entry)
    population, names, rows = likelihood.population, likelihood.free_names, []
    # A spread's gradient vanishes at 0, so no replicate would leave an estimate that is there.
    spreads = [each for each in population.parameters if each.scale == "spread"]
    start = population.with_values(
        {e.name: max(population.values[e.name], e.unit / 8) for e in spreads if e.name in names}
    )

    def refit(own_seed: np.random.SeedSequence) -> Maximum:
        weights = np.random.default_rng(own_seed).multinomial(count, np.full(count, 1 / count))
        return likelihood.changed(population=start, weights=1.0 * weights).maximum(curvature, 5e-3)

    with threadpool_limits(1), ThreadPoolExecutor(threads or os.cpu_count()) as pool:
        found = pool.map(refit, np.random.SeedSequence(seed).spawn(replicates))
        for done, each in enumerate(found, 1):
            progress(done / replicates, f"Bootstrap, {done} of {replicates}")
            if each.converged:
                rows.append([each.population.values[name] for name in names])
    summaries = {}
    if len(rows) > 1:
        columns = np.vstack([np.std(rows, axis=0, ddof=1), np.quantile(rows, INTERVAL, axis=0)])
        summaries = dict(zip(names, columns.T.tolist(), strict=True))
    return Bootstrap(replicates=replicates, failed=replicates - len(rows), summaries=summaries)
