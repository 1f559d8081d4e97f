"""Subtypes: `python -m benchmarks.subtypes PART [SIZE]`.

shared      accuracy and calibration on subtypes.csv and sustain_simulated.csv
z_scores    the same on SIZE fresh cohorts from the z-score model, whose subtypes differ little
several     SIZE cohorts each with 2, 3 and 4 subtypes: the number chosen, and accuracy
one         SIZE cohorts with one subtype under each kind of noise: the number chosen
glaucoma    two halves of the first SIZE patients
forecasts   PAQUID and PBC: what is found, and the error of forecasts with and without
speed       CPU seconds beside bebms; in place of SIZE, a Python that has it
growth      CPU seconds and memory, up to SIZE subjects with 100 markers
"""

import json
import resource
import subprocess
import sys
import time
from tempfile import TemporaryDirectory
from typing import get_args

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from benchmarks.scoring import SPLITS, error, split_tables
from benchmarks.subtype_cohorts import Noise, Simulated, matched, simulate, simulate_z_scores
from dps_core import fit_dps, read_cohort

COHORTS = SPLITS.parent / "cohorts"
_CLEAR_DB = 5  # between the upper and the lower field


def chances_of(model, visits: pd.DataFrame) -> np.ndarray:
    staging = model.staging(read_cohort(visits))  # a whole `stage` would outlast the fit
    return staging.posterior.chances[staging.panel.ids.get_indexer(visits["subject"].unique())]


def judged(truth: Simulated, model, visits: pd.DataFrame) -> dict[str, float]:
    """`claimed` is the mean chance of the likeliest subtype, which `right` should equal."""
    chances = matched(truth, chances_of(model, visits))
    patients = truth.subtype >= 0
    claimed = chances[patients].ravel()
    happened = (truth.subtype[patients, None] == np.arange(chances.shape[1])).ravel()
    gaps = np.bincount((5 * claimed).astype(int).clip(max=4), claimed - happened)
    return {
        "right": truth.accuracy(chances),
        "claimed": chances[patients].max(axis=1).mean(),
        "calibration error": np.abs(gaps).sum() / len(claimed),
    }


def shared(_: int = 0) -> None:
    for name in "subtypes", "sustain_simulated":
        visits = pd.read_csv(COHORTS / f"{name}.csv")
        labels = pd.read_csv(COHORTS / f"{name}_truth.csv").groupby("subject")["subtype"].first()
        subtype = labels[visits["subject"].unique()].to_numpy() - 1
        truth = Simulated(visits, subtype, *np.empty((3, 0)))
        for table in [truth.first_visits] + [visits] * (len(visits) > len(subtype)):
            found = judged(truth, fit_dps(table, subtypes=3), table)
            print(name, f"{len(table)} visits", pd.Series(found).round(3).to_dict(), flush=True)


def z_scores(cohorts: int = 20) -> None:
    rows = []
    for seed in range(1, cohorts + 1):
        truth = simulate_z_scores(seed)
        model = fit_dps(truth.visits, subtypes=3)
        row = {"true model": truth.accuracy(truth.true_chances())}
        row["warned"] = any("do not support" in each for each in model.findings)
        rows.append(row | judged(truth, model, truth.visits))
    print(pd.DataFrame(rows).round(3), pd.DataFrame(rows).mean().round(3), sep="\n")


def several(cohorts: int = 20) -> None:
    rows = []
    for seed in range(1, cohorts + 1):
        for count in 2, 3, 4:
            truth = simulate(count, seed)
            model = fit_dps(truth.first_visits, subtypes="auto")
            row = {"true": count, "chosen": model.capabilities.subtypes}
            if row["chosen"] == count:
                row |= judged(truth, model, truth.first_visits)
                row["true model"] = truth.accuracy(truth.true_chances())
            rows.append(row)
            print(pd.Series(row).round(3).to_dict(), flush=True)
    table = pd.DataFrame(rows)
    print(table.assign(chosen=table["chosen"] == table["true"]).groupby("true").mean().round(3))


def one(cohorts: int = 20) -> None:
    for noise in get_args(Noise):
        tables = (simulate(1, seed, noise).first_visits for seed in range(1, cohorts + 1))
        chosen = [fit_dps(table, subtypes="auto").capabilities.subtypes for table in tables]
        print(f"{noise}: one in {chosen.count(1)} of {cohorts}", chosen, flush=True)


def glaucoma(patients: int = 4000) -> None:
    eyes = pd.read_csv(COHORTS / "glaucoma_baseline.csv")
    patient = pd.factorize(eyes["subject"].str[:-1])[0]
    shown = eyes.iloc[:: max(1, len(eyes) // 1000)]
    lean = shown.filter(like="upper").mean(axis=1) - shown.filter(like="lower").mean(axis=1)
    worse = pd.cut(lean, [-99, -_CLEAR_DB, _CLEAR_DB, 99], labels=["upper", "neither", "lower"])
    labels = []
    for half in 0, 1:
        own = eyes[(patient < patients) & (patient % 2 == half)]
        model = fit_dps(own, subtypes="auto", worse={"central": "down"})
        labels.append(chances_of(model, shown).argmax(axis=1) + 1)
        print(f"{len(own)} eyes", *model.subtype_counts, *model.subtype_descriptions, sep="\n")
        print(pd.crosstab(worse.to_numpy(), labels[-1]), flush=True)
    both = pd.crosstab(*labels).to_numpy()
    agreed = both[linear_sum_assignment(both, maximize=True)].sum() / both.sum()
    print(f"The halves' models agree on {agreed:.0%} of eyes", both, sep="\n")


def forecasts(_: int = 0) -> None:
    for name in "paquid", "pbc":
        train, history, future = split_tables(name)
        for wanted in 1, 2, "auto":
            model = fit_dps(train, subtypes=wanted)
            found = error(model.forecast(history, future[["subject", "age"]]), future, train)
            print(name, wanted, f"error {found:.3f}", model.subtype_descriptions, flush=True)
        print(*model.subtype_counts, sep="\n")


def _seconds(visits: pd.DataFrame, wanted: int | str) -> float:
    start = time.process_time()
    fit_dps(visits, subtypes=wanted)
    return time.process_time() - start


def speed(python: str) -> None:
    path, script = COHORTS / "subtypes.csv", SPLITS.parents[1] / "peers" / "event_based.py"
    visits = pd.read_csv(path).groupby("subject").head(1)
    _seconds(visits, 3)  # loads the kernels, as the peer's script does before it starts its clock
    three, auto = (np.median([_seconds(visits, n) for _ in range(3)]) for n in (3, "auto"))
    print(f"Three subtypes {three:.2f} s; auto {auto:.2f} s, {auto / three:.1f} times", flush=True)
    with TemporaryDirectory() as folder:
        said = subprocess.check_output([python, script, path, "3", f"{folder}/out.csv"], cwd=folder)
    peer = json.loads(said.splitlines()[-1])["fit_cpu"]
    print(f"bebms {peer:.0f} s, {peer / three:.0f} times as long as three subtypes")


def growth(subjects: int = 10_000) -> None:
    fit_dps(simulate(2, 0, subjects=100).first_visits, subtypes=2)  # loads the kernels
    for size in (subjects // 2, 25), (subjects, 25), (subjects, 100):
        taken = _seconds(simulate(3, 0, "normal", *size).first_visits, 3)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{size[0]} subjects, {size[1]} markers: {taken:.1f} s, {peak:.2f} GB", flush=True)


if __name__ == "__main__":
    parts = shared, z_scores, several, one, glaucoma, forecasts, speed, growth
    given = [int(each) if each.isdecimal() else each for each in sys.argv[2:]]
    {part.__name__: part for part in parts}[sys.argv[1]](*given)
