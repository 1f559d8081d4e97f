"""Algorithm 1 against its plain scipy transcription: `python -m benchmarks.paper_method`."""

import sys
from time import perf_counter

import numpy as np
from threadpoolctl import threadpool_limits

from dps_core.dps.paper import PAPER_ROUNDS, fit_paper
from tests.dps.paper_reference import algorithm_1, simulated_arrays

TARGET = 20


def main(subjects: int = 687) -> None:
    arrays = simulated_arrays(subjects, noise=0.08)[:3]
    fit_paper(*simulated_arrays(20)[:3])  # compilation is not part of a fit
    start = perf_counter()
    _, sigmas, _ = algorithm_1(*arrays)
    reference = perf_counter() - start
    print(f"{subjects} subjects, {len(arrays[1])} visits, one thread; target {TARGET} times faster")
    print(f"{'':22}{'rounds':>7}{'seconds':>9}{'faster':>8}{'σ differs':>11}")
    print(f"{'scipy transcription':22}{PAPER_ROUNDS:7}{reference:9.3f}")
    for name, options in ("the same rounds", {"max_rounds": PAPER_ROUNDS}), ("to convergence", {}):
        start = perf_counter()
        fit = fit_paper(*arrays, **options)
        seconds = perf_counter() - start
        gap = np.abs(fit.sigmas / sigmas - 1).max()
        print(f"{name:22}{len(fit.trace):7}{seconds:9.3f}{reference / seconds:8.0f}{gap:11.3%}")


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*map(int, sys.argv[1:]))
