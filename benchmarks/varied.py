"""Simulated cohorts of any shape, with curves, noise and scales drawn at random."""

import numpy as np
import pandas as pd
from scipy.special import expit


def varied_cohort(
    subjects: int, markers: int = 10, visits: float = 5, missing: float = 0.1, seed: int = 0
) -> tuple[pd.DataFrame, np.ndarray]:
    """A table, and each row's true score. `visits` is the mean number a subject."""
    random = np.random.default_rng(seed)
    counts = 1 + random.poisson(visits - 1, subjects)
    owner = np.arange(subjects).repeat(counts)
    visit = np.arange(len(owner)) - (counts.cumsum() - counts)[owner]
    years = (visit + (visit > 0) * random.uniform(-0.2, 0.2, len(owner))) * 5 / visits
    start = random.normal(size=subjects)
    rate = 0.2 * random.lognormal(0.3 * start, 0.5)
    score = start[owner] + rate[owner] * years
    columns = {"subject": owner, "age": random.normal(70, 7, subjects)[owner] + years}
    for k in range(markers):
        share = expit(random.uniform(0.7, 2) * (score - random.uniform(-1, 2.5)))
        share += random.uniform(0.02, 0.15) * random.normal(size=subjects)[owner]
        share += random.uniform(0.04, 0.12) * random.standard_t(5, len(owner))
        values = [
            100 + 40 * share,  # a measurement
            (30 - 28 * share).round().clip(0, 30),  # a test with a floor and a ceiling
            np.exp(2 * share.clip(-1, 2)),  # a skewed assay
        ][k % 3]
        columns[f"marker_{k + 1}"] = np.where(random.random(len(owner)) < missing, np.nan, values)
    return pd.DataFrame(columns), score
