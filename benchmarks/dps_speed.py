"""DPS beside Leaspy: `python -m benchmarks.dps_speed [SPLIT ...]`. It takes about 25 minutes.

First: UV_PROJECT_ENVIRONMENT=.venv-leaspy uv sync --only-group leaspy
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.scoring import SPLITS, error, split_tables
from benchmarks.timing import median_seconds
from dps_core import bootstrap_dps, fit_dps, read_cohort


def leaspy(python: str, split: Path, iterations: int) -> dict:
    with tempfile.NamedTemporaryFile() as out:
        script = Path(__file__).with_name("leaspy_peer.py")
        command = [python, "-W", "ignore", script, split, out.name, str(iterations)]
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        return json.load(out)


def compare(name: str, python: str, iterations: int) -> None:
    train, history, future = split_tables(name)
    peer, cohort = leaspy(python, SPLITS / name, iterations), read_cohort(train)
    model = fit_dps(cohort)
    patients = model.read(history)
    ours = error(model.forecast(patients, future[["subject", "age"]]), future, train)
    theirs = error(pd.DataFrame(peer["forecast"]), future, train)
    print(f"{name}: error {ours:.3f}; Leaspy's {theirs:.3f}")
    for task, work, against, target in [
        ("fit", lambda: fit_dps(cohort), "fit", 500),
        (
            "fit and 100 bootstraps",
            lambda: bootstrap_dps(fit_dps(cohort), cohort, threads=2),
            "fit",
            15,
        ),
        ("staging with intervals", lambda: model.stage(patients), "stage", 200),
    ]:
        seconds = median_seconds(work, 3 if "bootstraps" in task else 7)
        print(
            f"  {task:24}{seconds:8.3f} s; Leaspy {peer[against]:6.1f} s; "
            f"{peer[against] / seconds:5.0f} times faster (target {target})",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splits", nargs="*", default=sorted(each.name for each in SPLITS.iterdir()))
    parser.add_argument("--python", default=".venv-leaspy/bin/python", help="one that has Leaspy")
    parser.add_argument("--iterations", type=int, default=10_000, help="Leaspy's")
    given = parser.parse_args()
    with threadpool_limits(1):
        for split in given.splits:
            compare(split, given.python, given.iterations)
