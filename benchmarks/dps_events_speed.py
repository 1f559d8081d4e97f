"""A joint fit beside one without events, and Leaspy's: `python -m benchmarks.dps_events_speed`.

Leaspy is installed as for benchmarks/dps_speed.py. Its default is 10,000 iterations, each of which
costs the same. Fewer are run unless you ask for all, and their time is scaled up.
"""

import argparse
import os
import subprocess
from functools import partial
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.dps_events import COHORTS, REAL
from benchmarks.timing import median_seconds
from dps_core import fit_dps, read_cohort

LEASPY_ITERATIONS = 10_000


def joint_seconds(name: str) -> float:
    cohort = read_cohort(pd.read_csv(COHORTS / f"{name}.csv").drop(columns=REAL[name]))
    fit_dps(cohort)
    joint, alone = (median_seconds(partial(fit_dps, cohort, events=each)) for each in (True, False))
    print(f"{name}: {joint:.3f} s, {joint / alone:.1f} times the fit without events (target 3)")
    return joint


def leaspy_seconds(python: str, iterations: int) -> float:
    script = Path(__file__).with_name("leaspy_joint_peer.py")
    command = [python, "-W", "ignore", script, COHORTS / "pbc_events.csv", str(iterations)]
    return float(subprocess.check_output(command, env={**os.environ, "OMP_NUM_THREADS": "1"}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=".venv-leaspy/bin/python", help="one that has Leaspy")
    parser.add_argument("--iterations", type=int, default=2000, help="Leaspy's")
    given = parser.parse_args()
    with threadpool_limits(1):
        ours = {name: joint_seconds(name) for name in REAL}["pbc_events"]
    taken = leaspy_seconds(given.python, given.iterations)
    whole = taken * LEASPY_ITERATIONS / given.iterations
    print(
        f"Leaspy on pbc_events: {taken:.0f} s for {given.iterations:,} iterations, so "
        f"{whole:.0f} s for its default. DPS is {whole / ours:.0f} times faster (target 500)."
    )
