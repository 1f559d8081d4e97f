"""How a DPS fit grows, and how it starts: `python -m benchmarks.dps_scaling`."""

import os
import resource
import subprocess
import sys
import tempfile
from time import perf_counter

from threadpoolctl import threadpool_limits

from benchmarks.timing import median_seconds
from benchmarks.varied import varied_cohort
from dps_core import fit_dps, read_cohort


def fit_seconds(subjects: int, markers: int) -> float:
    """The mean over three cohorts, since the number of iterations varies."""
    cohorts = [read_cohort(varied_cohort(subjects, markers, seed=seed)[0]) for seed in range(3)]
    return sum(median_seconds(lambda cohort=cohort: fit_dps(cohort), 1) for cohort in cohorts) / 3


def command_seconds(folder: str, *arguments: str) -> float:
    start, environment = perf_counter(), {**os.environ, "NUMBA_CACHE_DIR": folder}
    command = [sys.executable, "-c", "from dps_core.cli import main; main()", *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command_seconds(folder, "simulate", "cohort.csv")
        cold, warm = (command_seconds(folder, "fit", "cohort.csv", "-o", "m.json") for _ in "12")
        print(f"dps fit, 687 subjects: {cold:.1f} s when it compiles, {warm:.1f} s afterwards")
        table = varied_cohort(55_000, visits=200 / 55)[0]
        table.round(4).to_csv(f"{folder}/large.csv", index=False)
        seconds = command_seconds(folder, "fit", "large.csv", "-o", "m.json")
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e6
        print(f"dps fit, 55,000 subjects, {len(table):,} visits: {seconds:.1f} s, {peak:.2f} GB")
    fit_seconds(50, 3)
    for small, large in [((700, 10), (7000, 10)), ((700, 4), (700, 40)), ((700, 10), (700, 100))]:
        before, after = fit_seconds(*small), fit_seconds(*large)
        print(
            f"{small} to {large}: {before:.2f} s to {after:.2f} s, "
            f"{after / before:.1f} times (target 12)"
        )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
