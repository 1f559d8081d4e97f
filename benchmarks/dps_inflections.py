"""Do bootstrap intervals of the inflection points cover the truth?

`python -m benchmarks.dps_inflections [COHORTS]`. The truth is put on the fit's scale by one affine
map for all cohorts: the regression of true on fitted scores in a cohort of 15,000 subjects.
"""

import sys

import numpy as np

from dps_core import fit_dps
from dps_core.dps.demo import TRUTHS, simulate_with_truth


def true_inflections() -> tuple[np.ndarray, tuple[float, float]]:
    cohort, truth = simulate_with_truth(15_000, seed=10**6)
    model = fit_dps(cohort)
    # An estimated score is a posterior mean, so it is the truth that is regressed on it.
    slope, origin = np.polyfit(model.score_visits(cohort)["score"], truth["score"], 1)
    return (np.array([each.curve.c for each in TRUTHS]) - origin) / slope, model.cohort.usual_scores


def main(cohorts: int = 40) -> None:
    truth, (lowest, highest) = true_inflections()
    covered, failed = [], 0
    for seed in range(cohorts):
        bootstrap = fit_dps(simulate_with_truth(seed=seed)[0], bootstrap=100).bootstrap
        points = [[curve.c for curve in curves] for curves in bootstrap.replicates]
        low, high = np.quantile(points, [0.05, 0.95], axis=0)
        covered.append((low <= truth) & (truth <= high))
        failed += bootstrap.failed
    shares, inside = np.mean(covered, axis=0), (lowest <= truth) & (truth <= highest)
    for each, point, share, within in zip(TRUTHS, truth, shares, inside, strict=True):
        place = "" if within else ", outside the observed scores"
        print(f"{each.marker.name:8} at {point:5.2f}: covered in {share:.0%}{place}")
    print(f"Inside the observed scores: {shares[inside].mean():.1%}; {failed} replicates failed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
