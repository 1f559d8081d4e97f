"""The onset model's held-out forecasts of the next score, in PAQUID's subjects with dementia.

`python -m benchmarks.dot_forecasts PAQUID.csv [--splits N] [--score MMSE|IST|BVRT]`. An error is
positive where the forecast was too mild. A forecast is a median; the mean is judged too.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import typer
from threadpoolctl import threadpool_limits

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.read import read_cohort
from dps_core.dot.fit import Plan, fit_dot

FOLDS = 3
BEST = {"MMSE": 30, "IST": 40, "BVRT": 15}


def next_visits(cohort: Cohort, score: str, seed: int) -> pd.DataFrame:
    """Each score after entry, forecast from all earlier ones by a fit without the patient."""
    options = {"score": score, "bounds": (BEST[score], 0)}
    patients = Plan.of(cohort, options).study.entry.index
    folds = np.random.default_rng(seed).permutation(len(patients)) % FOLDS
    visits, parts = cohort.visits[["subject", "age", score]].dropna(), []
    for fold in range(FOLDS):
        unseen = patients[folds == fold]
        model = fit_dot(cohort.where(~cohort.visits["subject"].isin(unseen)), **options)
        own = visits[visits["subject"].isin(unseen)]
        before = own.groupby("subject").shift()
        change = before.groupby(own["subject"]).diff()
        later = own.assign(case=own.index.astype(str), last=before[score])
        later = later.assign(fall=(-change[score] / change["age"]).fillna(0)).dropna()
        pairs = later[["subject", "case", "age"]].merge(own, on="subject", suffixes=("_at", ""))
        history = pairs.query("age < age_at").assign(subject=lambda table: table["case"])
        history = history[["subject", "age", score]]
        at = later.assign(subject=later["case"])[["subject", "age"]]
        model = model.model_copy(update={"refusal": None})  # such a fit is judged too
        band = model.forecast(history, at).set_index(later.index)
        mean = model.paths(model.read(history).cohort, at).measured[:, 0].mean(axis=1)
        inside = later[score].between(band[f"{score}_low"], band[f"{score}_high"])
        errors = {"error": band[score] - later[score], "mean_error": mean - later[score]}
        parts.append(later.assign(**errors, inside=inside))
    return pd.concat(parts).assign(last_error=lambda table: table["last"] - table[score])


def summary(forecasts: pd.DataFrame) -> pd.DataFrame:
    groups = {
        "all": forecasts,
        "sickest tenth": forecasts[forecasts["last"] <= forecasts["last"].quantile(0.1)],
        "fastest tenth": forecasts[forecasts["fall"] >= forecasts["fall"].quantile(0.9)],
    }
    rows = {
        name: {
            "forecasts": len(each),
            "mean error": each["error"].mean(),
            "its SE": each["error"].sem(),
            "median error": each["error"].median(),
            "mean's error": each["mean_error"].mean(),
            "absolute error": each["error"].abs().mean(),
            "last value's": each["last_error"].abs().mean(),
            "90% band covers": each["inside"].mean(),
        }
        for name, each in groups.items()
    }
    return pd.DataFrame(rows).T


def main(paquid: Path, splits: int = 5, score: str = "MMSE") -> None:
    cohort = read_cohort(paquid, markers=[score], onset_age="agedem", onset_flag="dem")
    tables = [summary(next_visits(cohort, score, seed)) for seed in range(splits)]
    print(f"Means over {splits} splits into {FOLDS} folds")
    print((sum(tables) / splits).round(2).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        typer.run(main)
