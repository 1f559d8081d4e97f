"""Simulated cohorts that the onset model's benchmarks share."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort, Covariate

SEARCHED = 19


def with_noise_covariates(cohort: Cohort, seed: int) -> Cohort:
    """Covariates of no influence, up to the paper's 19 with age and those that the cohort has."""
    random = np.random.default_rng([seed, SEARCHED])
    owners, subjects = pd.factorize(cohort.visits["subject"])
    draws = (
        lambda: random.standard_normal(len(subjects)),
        lambda: random.lognormal(5, 0.4, len(subjects)),
        lambda: 1.0 * (random.random(len(subjects)) < 0.4),
    )
    count = SEARCHED - 1 - len(cohort.markers) - len(cohort.covariates)
    noise = {f"noise{at + 1}": draws[at % 3]()[owners] for at in range(count)}
    covariates = cohort.covariates + tuple(Covariate(name=name) for name in noise)
    return replace(cohort, visits=cohort.visits.assign(**noise), covariates=covariates)
