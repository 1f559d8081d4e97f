"""On simulated cohorts: do the score's intervals and the diagnoses' probabilities hold?

python -m benchmarks.patient_calibration [cohorts]

Each cohort is fitted, and new patients from the same source are staged from their first visits.
The DPS cohorts are simulated here, by rules that the estimator does not share.
"""

import sys

import numpy as np
import pandas as pd

import dps_core
from dps_core.cohort.cohort import Cohort, Marker
from dps_core.dot.demo import simulate_with_truth
from dps_core.evaluation.held_out.predictions import first_visits
from dps_core.evaluation.stages import HORIZONS, project
from dps_core.model.summary import stages_of

KNOWN_VISITS = (1, 2, 5)
NEW_PATIENTS = 250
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


def dps_case(seed):
    """The model, new patients, and their true scores on the model's scale."""
    cohort, truth = dps_cohort(600, seed)
    model = dps_core.fit_dps(cohort)
    # Posterior means are calibrated when the truth regresses on them with a slope of 1.
    slope, intercept = np.polyfit(model.score_visits(cohort)["score"], truth, 1)
    new, new_truth = dps_cohort(NEW_PATIENTS, 1000 + seed, stays=1.0)
    return model, new, (new_truth - intercept) / slope


def dot_case(seed):
    model = dps_core.fit_dot(simulate_with_truth(560, seed)[0])
    new, truth = simulate_with_truth(NEW_PATIENTS, 1000 + seed)
    visits = new.visits
    years = visits["age"] - visits.groupby("subject")["age"].transform("first")
    return model, new, (visits["subject"].map(truth["years_since_onset"]) + years).to_numpy()


def coverage(model, new, truth, count):
    staged = model.stage(first_visits(new, count)).drop_duplicates("subject", keep="last")
    both = staged.merge(new.visits[["subject", "age"]].assign(truth=truth)).query("reason == ''")
    column = model.score_column
    return both["truth"].between(both[f"{column}_low"], both[f"{column}_high"]).mean()


def predictions(model, new, count, diagnosed):
    """A row for each diagnosis at each horizon: its probability, and whether it was so."""
    history = first_visits(new, count)
    if not diagnosed:
        history.visits["diagnosis"] = None
    patients = model.read(history)
    now = new.visits["subject"].map(patients.cohort.visits.groupby("subject")["age"].max())
    later = new.visits.assign(years=(new.visits["age"] - now).round(1).round())
    later = later[later["years"].isin(HORIZONS[diagnosed:]) & (later["age"] >= now)]
    later = later[(later["years"] > 0) | (later["age"] == now[later.index])]
    for cohort, rows in patients.batches(later):
        at = later.iloc[rows]
        chances = project(model, cohort, at[["subject", "age"]], in_study=True).probabilities
        for stage, name in enumerate(new.diagnoses):
            if name not in model.cohort.absent_diagnoses:
                happened = stages_of(at, new.diagnoses) == stage
                yield at[["years"]].assign(chance=chances[:, stage], happened=happened, name=name)


def gaps(rows):
    """In points, over the bands of probability that hold 200 predictions of a diagnosis."""
    bands = rows.groupby(["name", np.minimum(rows["chance"] * 5 // 1, 4)])
    table = bands[["chance", "happened"]].mean()[bands.size() >= 200]
    gap = 100 * (table["chance"] - table["happened"]).abs()
    return pd.Series({"mean gap": gap.mean(), "worst gap": gap.max(), "bands": len(gap)})


def main(cohorts=6):
    covered, predicted = [], []
    for kind, case in {"DPS": dps_case, "DOT": dot_case}.items():
        for seed in range(cohorts):
            model, new, truth = case(seed)
            for count in KNOWN_VISITS:
                covered.append((kind, count, 100 * coverage(model, new, truth, count)))
                predicted += [
                    rows.assign(model=kind, diagnosed=diagnosed)
                    for diagnosed in (False, True)
                    for rows in predictions(model, new, count, diagnosed)
                ]
    table = pd.DataFrame(covered, columns=["model", "visits", "covered"])
    print(f"Coverage (%) of 90% intervals; {cohorts} cohorts, {NEW_PATIENTS} new patients each")
    print(table.groupby(["model", "visits"])["covered"].agg(["mean", "sem"]).round(1))
    print("\nProbabilities against observed rates, from 1, 2 and 5 visits together")
    rows = pd.concat(predicted, ignore_index=True)
    print(rows.groupby(["model", "diagnosed", "years"]).apply(gaps).dropna().round(1))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
