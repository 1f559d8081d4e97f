"""On simulated cohorts: do the score's intervals and the diagnoses' probabilities hold?

python benchmarks/patient_calibration.py [cohorts]

Each cohort is fitted, and new patients from the same source are staged from their first one, two
or five visits, half of them with their diagnoses hidden. One DPS source is the demo; the other is
simulated here, with diagnoses that never revert and ten years of visits.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd

import dps_core
from dps_core.cohort.cohort import Cohort, Marker
from dps_core.dot import demo as dot_demo
from dps_core.dps import demo as dps_demo
from dps_core.evaluation.stages import HORIZONS, project
from dps_core.model.base import INTERVAL, quantiles_of
from dps_core.model.summary import stages_of

KNOWN_VISITS = (1, 2, 5)
NEW_PATIENTS = 600
FEWEST_IN_BAND = 400
DIAGNOSES = ("CN", "MCI", "AD")
YEARS = np.arange(10.0)
# Start, range, slope, inflection, noise, the SD of a subject's own offset, and the share missing.
CURVES = {
    "memory": (8, -8, 0.7, 1.0, 1.3, 0.8, 0.05),
    "volume": (4.6, -1.6, 0.45, 3.0, 0.08, 0.3, 0.3),
    "protein": (60, 70, 0.6, 2.5, 14, 20, 0.7),
    "cognition": (4, 50, 0.35, 9.0, 2.5, 1.5, 0.05),
    "function": (0, 16, 0.5, 8.0, 0.6, 0.3, 0.05),
}


def dps_cohort(subjects, seed, stays=0.88):
    """Yearly visits with dropout. Each subject has thresholds of their own, and never reverts."""
    rng = np.random.default_rng(seed)
    group = rng.choice(3, subjects, p=[0.3, 0.45, 0.25])
    start = rng.normal(np.array([0, 3, 6.5])[group], 1.3)
    rate = 0.1 + 0.11 * start + rng.normal(0, 0.25, subjects)
    scores = start[:, None] + rate[:, None] * YEARS
    judged = scores + rng.normal(0, 0.6, (subjects, 1)) + rng.normal(0, 0.25, scores.shape)
    stages = np.maximum.accumulate(np.digitize(judged, [1.5, 5.2]), axis=1)
    seen = ((rng.random(scores.shape) < stays) | (YEARS == 0)).cumprod(axis=1) > 0
    columns = {
        "subject": np.array([[f"SIM-{number:05}"] * len(YEARS) for number in range(subjects)]),
        "age": rng.integers(60, 88, (subjects, 1)) + YEARS,
        "diagnosis": np.array(DIAGNOSES)[stages],
    }
    for name, (d, a, b, c, noise, offset, missing) in CURVES.items():
        values = d + a / (1 + np.exp(-b * (scores - c))) + rng.normal(0, offset, (subjects, 1))
        values += rng.normal(0, noise, scores.shape)
        columns[name] = np.where(rng.random(scores.shape) < missing, np.nan, values)
    visits = pd.DataFrame({name: column[seen] for name, column in columns.items()})
    markers = tuple(Marker(name=name) for name in CURVES)
    return Cohort(visits, markers, diagnoses=DIAGNOSES), scores[seen]


def dps_demo_cohort(subjects, seed, stays=None):
    cohort, truth = dps_demo.simulate_with_truth(subjects, seed)
    return cohort, truth["score"].to_numpy()


def dps_case(source, seed):
    """The model, new patients, and their true scores on the model's scale."""
    cohort, truth = source(600, seed)
    model = dps_core.fit_dps(cohort)
    # Posterior means are calibrated when the truth regresses on them with a slope of 1.
    scores = model.running_scores(cohort)["score"].to_numpy()
    slope, intercept = np.polyfit(scores[np.isfinite(scores)], truth[np.isfinite(scores)], 1)
    new, new_truth = source(NEW_PATIENTS, 1000 + seed, stays=1.0)
    return model, new, (new_truth - intercept) / slope


def dot_case(seed):
    """Years need no rescaling."""
    model = dps_core.fit_dot(dot_demo.simulate_with_truth(560, seed)[0])
    new, truth = dot_demo.simulate_with_truth(NEW_PATIENTS, 1000 + seed)
    visits = new.visits
    years = visits["age"] - visits.groupby("subject")["age"].transform("first")
    return model, new, (visits["subject"].map(truth["years_since_onset"]) + years).to_numpy()


def staged(model, new, truth):
    """Each patient's visits from the last known one on, with the intervals and probabilities."""
    number = pd.factorize(new.visits["subject"])[0]
    visits = new.visits.assign(
        truth=truth, known=np.take(KNOWN_VISITS, number % 3), diagnosed=number % 2 == 0
    )
    place = visits.groupby("subject").cumcount() + 1
    now = visits["age"].where(place == visits["known"]).groupby(number).transform("max")
    history = visits.assign(diagnosis=visits["diagnosis"].where(visits["diagnosed"]))
    patients = model.read(history.loc[visits["age"] <= now, new.visits.columns])
    years = visits["age"] - now
    at_horizon = (years - years.round()).abs().lt(0.2) & years.round().isin(HORIZONS)
    later = visits.assign(years=years.round())[at_horizon]
    for cohort, rows in patients.batches(later):
        at = later.iloc[rows]
        paths, chances, _ = project(model, cohort, at[["subject", "age"]], in_study=True)
        low, high = quantiles_of(paths.score, INTERVAL).T
        at = at.assign(covered=at["truth"].between(low, high), stage=stages_of(at, new.diagnoses))
        for stage, name in enumerate(new.diagnoses):
            if name not in model.cohort.absent_diagnoses:
                yield at.assign(name=name, chance=chances[:, stage], happened=at["stage"] == stage)


def gaps(rows):
    """In points, over each diagnosis's fifths of probability; `noise` is the worst one's SE."""
    bands = rows.groupby(["name", np.minimum(rows["chance"] * 5 // 1, 4)])
    table = bands[["chance", "happened"]].mean()[bands.size() >= FEWEST_IN_BAND]
    gap = 100 * (table["chance"] - table["happened"]).abs()
    if gap.empty:
        return pd.Series(np.nan, ["mean gap", "worst gap", "noise", "bands"])
    noise = 100 * bands["happened"].sem()[gap.idxmax()]
    return pd.Series(
        {"mean gap": gap.mean(), "worst gap": gap.max(), "noise": noise, "bands": len(gap)}
    )


def main(cohorts=16):
    cases = {
        "DPS": partial(dps_case, dps_cohort),
        "DPS demo": partial(dps_case, dps_demo_cohort),
        "DOT demo": dot_case,
    }
    print(f"{cohorts} cohorts a source, and {NEW_PATIENTS} new patients a cohort")
    for source, case in cases.items():
        parts = [part.assign(seed=seed) for seed in range(cohorts) for part in staged(*case(seed))]
        rows = pd.concat(parts, ignore_index=True)
        covered = 100 * rows[rows["years"] == 0].groupby(["known", "seed"])["covered"].mean()
        print(f"\n{source}: coverage (%) of the score's 90% interval, by visits known")
        print(covered.groupby("known").agg(["mean", "sem"]).round(1))
        estimated = rows[(rows["years"] > 0) | ~rows["diagnosed"]]
        for by in ("years", "known", "diagnosed"):
            print(estimated.groupby(by).apply(gaps).dropna().round(1), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
