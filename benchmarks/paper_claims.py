"""Whether two claims of the result page hold over simulated cohorts.

`python benchmarks/paper_claims.py [COHORTS]` checks the SD of the explained variance against
its spread between cohorts, and counts how often Fig. 4's test finds a trend, with and without one.
The paper's method finds more false ones, which is why its Fig. 4 shows no trend.
"""

import sys

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from dps_core import fit_dps
from dps_core.dps.demo import simulate_with_truth
from dps_core.dps.scored import Scored
from dps_core.figures.dps.rates import clearly_differ, early_and_late_rates

SUBJECTS = 300


def one_cohort(method: str, seed: int) -> dict[str, object]:
    cohort, level = (simulate_with_truth(SUBJECTS, seed, equal_rates=e)[0] for e in (False, True))
    model = fit_dps(cohort, method=method)
    explained = Scored.of(model, cohort).explained_variance().iloc[0]
    return {
        "share": explained["share"],
        "sd": explained["sd"],
        "refused": bool(model.why_not_for_staging),
        "found": clearly_differ(early_and_late_rates(model)),
        "false": clearly_differ(early_and_late_rates(fit_dps(level, method=method))),
    }


def main(cohorts: int = 40) -> None:
    for method in "marginal", "paper":
        runs = pd.DataFrame(one_cohort(method, seed) for seed in range(cohorts))
        print(
            f"{method}, {cohorts} cohorts of {SUBJECTS}: explains {runs['share'].mean():.1%}, "
            f"stated SD {np.sqrt((runs['sd'] ** 2).mean()):.2%}, "
            f"SD between cohorts {runs['share'].std():.2%}; "
            f"{runs['refused'].sum()} cannot stage; "
            f"a true trend is found in {runs['found'].sum()}, "
            f"and one among equal rates in {runs['false'].sum()}",
            flush=True,
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
