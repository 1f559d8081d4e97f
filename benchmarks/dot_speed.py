"""The onset model's speed, and its speed and one-class estimates against nlmixr2's.

`python -m benchmarks.dot_speed [--rscript PATH]`, with the Rscript of an environment made by
`micromamba create -p DIR -c conda-forge r-nlmixr2 c-compiler cxx-compiler fortran-compiler make`.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np
import pandas as pd
import typer
from threadpoolctl import threadpool_limits

from benchmarks.dot_cohorts import with_noise_covariates
from dps_core.cohort.cohort import Cohort
from dps_core.dot.demo import simulate_dot_cohort, simulate_with_truth
from dps_core.dot.estimates import estimates
from dps_core.dot.estimation.data import Histories
from dps_core.dot.estimation.published import PUBLISHED
from dps_core.dot.fit import fit_dot
from dps_core.dot.likelihood.curve import ENTRY_CLOCK, courses
from dps_core.dot.likelihood.latent import draw_people


def seconds(work: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return float(np.median(times))


def one_class(seed: int) -> tuple[Cohort, pd.DataFrame]:
    """The fast progressors, and the same as nlmixr2's table.

    Their scores are drawn anew and not rounded, since nlmixr2 takes a score as exact.
    """
    cohort, truth = simulate_with_truth(seed=seed)
    cohort = cohort.where(~cohort.visits["subject"].map(truth["slow"]))
    random, fast = np.random.default_rng(seed), PUBLISHED.with_values({"slow_share": 0.0})
    histories = Histories.of(cohort, fast.scale, count_entry=False)
    entry, years, owners = histories.entry(cohort), histories.years, histories.owners
    logits = courses(draw_people(fast.typical_at(entry), 1, random)[0], owners, years, years)[0]
    logits = logits[:, 0] + fast.values["residual_sd"] * random.standard_normal(len(years))
    scores = cohort.visits["CDRSB"].where(~histories.counted, fast.scale.exact(logits))
    table = pd.DataFrame({"ID": owners + 1, "TIME": ENTRY_CLOCK + years, "DV": logits})
    for column, effect in zip(("score", "adas", "mmse"), fast.effects, strict=False):
        table[f"log_{column}"] = effect.term(entry[effect.covariate].to_numpy())[owners]
    return replace(cohort, visits=cohort.visits.assign(CDRSB=scores)), table[histories.counted]


def nlmixr2(rscript: Path, table: pd.DataFrame) -> pd.Series:
    path = f"{rscript.parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        data, result = Path(folder, "data.csv"), Path(folder, "result.csv")
        table.to_csv(data, index=False)
        script = Path(__file__).with_name("dot_nlmixr2.R").resolve()
        command = [rscript, script, data, result]
        done = subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr[-2000:])
        return pd.read_csv(result, index_col="name")["value"]


def main(rscript: Path | None = None, seed: int = 0) -> None:
    fit_dot(simulate_dot_cohort(40))  # compilation happens once for an installation
    times = {}
    for patients in (560, 1400, 2800, 5600):
        cohort = simulate_dot_cohort(patients, seed)
        times[patients] = seconds(lambda: fit_dot(cohort))  # noqa: B023
        each = 1000 * times[patients] / patients
        print(f"Full model, {patients} patients: {times[patients]:.2f} s, {each:.2f} ms each")
    wide = with_noise_covariates(simulate_dot_cohort(seed=seed), seed)
    search = seconds(lambda: fit_dot(wide, covariate_model="search"), repeats=1)
    print(f"Search over 19 covariates: {search:.1f} s")
    if rscript is None:
        return
    cohort, table = one_class(seed)
    ours, theirs = estimates(fit_dot(cohort, mixture=False)), nlmixr2(rscript, table)
    both = ours[["estimate", "se"]].join(theirs.rename("nlmixr2"), how="inner")
    both["gap in SEs"] = (both["estimate"] - both["nlmixr2"]) / both["se"]
    print(f"\nOne class, {table['ID'].nunique()} patients")
    print(both.assign(truth=pd.Series(PUBLISHED.values)).round(4))
    whole, steps = theirs["whole_call"], theirs["optimisation_and_covariance"]
    print(f"nlmixr2's whole call: {whole:.0f} s, {whole / times[560]:.0f} times ours (target 80)")
    same = seconds(lambda: fit_dot(cohort, mixture=False))
    print(f"Ours of its own one-class model: {same:.2f} s, {whole / same:.0f} times faster")
    print(f"Optimisation and covariance: {steps:.1f} s, {steps / times[560]:.1f} times (target 2)")
    print(f"Our search takes {search / whole:.2f} of the whole call (target: under 1)")


if __name__ == "__main__":
    with threadpool_limits(1):
        typer.run(main)
