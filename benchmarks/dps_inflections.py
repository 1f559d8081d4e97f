"""Do bootstrap intervals of the inflection points cover the truth?

`python -m benchmarks.dps_inflections [COHORTS]`. In each cohort, the truth is put on the fit's
scale by the regression of its true scores on its fitted ones.
"""

import sys

import numpy as np
import pandas as pd

from dps_core import fit_dps
from dps_core.dps.demo import TRUTHS, simulate_with_truth
from dps_core.dps.ordering import Ordering


def one_cohort(seed: int) -> pd.DataFrame:
    cohort, truth = simulate_with_truth(seed=seed)
    model = fit_dps(cohort, bootstrap=100)
    # A fitted score is a posterior mean, so it is the truth that is regressed on it.
    scores = model.score_visits(cohort, at_visit=False)["score"]
    slope, origin = np.polyfit(scores, truth["score"], 1)
    true = (np.array([each.curve.c for each in TRUTHS]) - origin) / slope
    shown = Ordering.by_inflection(model).intervals().loc[model.marker_names]
    low, high = shown[["low", "high"]].to_numpy().T
    lowest, highest = model.cohort.usual_scores
    return pd.DataFrame(
        {
            "marker": model.marker_names,
            "inside the scores": (lowest <= true) & (true <= highest),
            "covered": (low <= true) & (true <= high),
            "bias": [curve.c for curve in model.curves] - true,
            "half width": (high - low) / 2,
            "failed replicates": model.bootstrap.failed,
        }
    )


def main(cohorts: int = 30) -> None:
    table = pd.concat(map(one_cohort, range(cohorts)))
    print(table.groupby(["inside the scores", "marker"], sort=False).mean().round(2))
    print(table.groupby("inside the scores")["covered"].agg(["mean", "count"]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
