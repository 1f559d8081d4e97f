"""The estimates' spread over cohorts of patients drawn with replacement."""

import numpy as np

from dps_core.dot.likelihood import Likelihood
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
    likelihood: Likelihood, curvature: Floats, replicates: int, seed: int, progress: Progress
) -> Bootstrap:
    """Refit from the estimates, with the same covariates and the same imputed values."""
    random, count = np.random.default_rng(seed), len(likelihood.study.entry)
    population, names, rows = likelihood.population, likelihood.free_names, []
    # A spread's gradient vanishes at 0, so no replicate would leave an estimate that is there.
    spreads = [each for each in population.parameters if each.scale == "spread"]
    start = population.with_values(
        {e.name: max(population.values[e.name], e.unit / 8) for e in spreads if e.name in names}
    )
    for replicate in range(replicates):
        progress(replicate / replicates, f"Bootstrap, replicate {replicate + 1} of {replicates}")
        weights = random.multinomial(count, np.full(count, 1 / count)).astype(float)
        found = likelihood.changed(population=start, weights=weights).maximum(curvature, 5e-3)
        if found.converged:
            rows.append([found.population.values[name] for name in names])
    summaries = {}
    if len(rows) > 1:
        columns = np.vstack([np.std(rows, axis=0, ddof=1), np.quantile(rows, INTERVAL, axis=0)])
        summaries = dict(zip(names, columns.T.tolist(), strict=True))
    return Bootstrap(replicates=replicates, failed=replicates - len(rows), summaries=summaries)
