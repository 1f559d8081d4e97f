import numpy as np
import pytest

from benchmarks.varied import varied_cohort
from dps_core import fit_dps, read_cohort
from dps_core.dps import start


def test_thinning_keeps_both_ends_of_each_history():
    owner = np.repeat(np.arange(4), [1, 3, 10, 4])
    assert start._spaced_visits(owner).tolist() == [0, 1, 2, 3, 4, 7, 10, 13, 14, 15, 16, 17]


@pytest.mark.parametrize(("subjects", "visits"), [(120, 16), (4000, 3)])
def test_a_start_from_a_part_of_the_data_leads_to_the_same_fit(subjects, visits, monkeypatch):
    cohort = read_cohort(varied_cohort(subjects, 4, visits)[0])
    quick = fit_dps(cohort)
    monkeypatch.setattr(start, "_LARGEST_SHARE", 0)
    plain = fit_dps(cohort)
    assert quick.convergence.converged
    assert quick.convergence.trace[0] > plain.convergence.trace[0]
    scores = [model.running_scores(cohort)["score"] for model in (quick, plain)]
    assert (scores[0] - scores[1]).abs().mean() < 0.02 * scores[1].std()
