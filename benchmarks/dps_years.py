"""Years from the score: against the truth in simulations, and against diagnoses in PAQUID.

python benchmarks/dps_years.py [cohorts of each kind] [path to paquid.csv]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import norm, truncnorm

from dps_core import DpsModel, fit_dps, read_cohort
from dps_core.cohort.cohort import Cohort, Marker
from dps_core.dps.results.own_age import ages_seen, subject_lines, years_from_entry

PAQUID = Path(__file__).parents[2] / "shared" / "data" / "cohorts" / "paquid.csv"
FOLDS = 5
LEVELS = (np.arange(50) + 0.5) / 50


def on_a_timeline(
    subjects: int, seed: int, growth: float, pace_sd: float
) -> tuple[Cohort, pd.Series]:
    """Five yearly visits somewhere in a course of 25 years, and each one's years from diagnosis.

    The markers are sigmoids of a severity whose rate grows by `growth` a year. Subjects go through
    the course at paces with a log SD of `pace_sd`, and are diagnosed around its 15th year.
    """
    random = np.random.default_rng(seed)
    owner, time = np.arange(subjects).repeat(5), np.tile(np.arange(5.0), subjects)
    pace = random.lognormal(0, pace_sd, subjects)[owner]
    years = random.uniform(0, 21, subjects)[owner] + pace * time
    severity = np.expm1(growth * years) / np.expm1(growth * 25) if growth else years / 25
    visits = pd.DataFrame(
        {
            "subject": [f"S{n:05}" for n in owner],
            "age": random.normal(70, 6, subjects)[owner] + time,
            "diagnosis": np.where(years > random.normal(15, 1, subjects)[owner], "AD", "N"),
        }
    )
    markers = [Marker(name=f"M{k}", worsens="up") for k in range(6)]
    for marker, middle in zip(markers, np.linspace(0.05, 0.85, 6), strict=True):
        noise = random.normal(0, 0.04, subjects)[owner] + random.normal(0, 0.05, len(owner))
        visits[marker.name] = expit(9 * (severity - middle)) + noise
    return Cohort(visits, tuple(markers), diagnoses=("N", "AD")), pd.Series(years - 15)


def against_truth(
    seed: int, growth: float, pace_sd: float, subjects: int = 500
) -> dict[str, float]:
    cohort, truth = on_a_timeline(subjects, seed, growth, pace_sd)
    model = fit_dps(cohort)
    staged = model.stage(cohort)
    known = staged["disease_years"].notna()
    years, true = staged["disease_years"][known], truth[known]
    low, high = staged["disease_years_low"][known], staged["disease_years_high"][known]
    at_mean = true / np.exp(pace_sd**2 / 2)  # the truth is at the median pace, and the fit's is not
    return {
        "defined": known.mean(),
        "slope": np.polyfit(true, years, 1)[0],
        "bias": (years - true).mean(),
        "error SD": (years - true).std(),
        "coverage": 1 - ((true < low) | (true > high)).mean(),
        "of the mean pace": 1 - ((at_mean < low) | (at_mean > high)).mean(),
    }


def simulations(cohorts: int) -> None:
    for growth, pace_sd in (0, 0), (0.08, 0), (0, 0.25), (0.08, 0.25):
        rows = pd.DataFrame(against_truth(seed, growth, pace_sd) for seed in range(cohorts))
        print(f"Rate grows by {growth:.0%} a year; subjects' paces differ by {pace_sd:.0%}")
        print(rows.agg(["mean", "sem", "min", "max"]).round(3), flush=True)


def paquid(path: Path) -> None:
    """The age at diagnosis of held-out subjects, from their markers.

    Those who are diagnosed before they die or leave are the early ones, so among them any sound
    forecast is late. Both sides are therefore tried with and without knowing that it came.
    """
    cohort = read_cohort(path, onset_age="agedem", onset_flag="dem")
    visits, rows = cohort.visits, pd.read_csv(path, dtype={"ID": str}).groupby("ID")
    truth = rows.agg(onset=("agedem", "first"), had=("dem", "first"), end=("age", "max"))
    own, folds = truth.loc[visits["subject"]], pd.factorize(visits["subject"])[0] % FOLDS
    before = (visits["age"] < own["onset"].to_numpy()) | (own["had"].to_numpy() == 0)
    early = before & (visits.groupby("subject").cumcount() < 2)
    models = [fit_dps(cohort.where(pd.Series(folds != fold))) for fold in range(FOLDS)]
    for name, seen in {"all visits": True, "the first two visits, before it": early}.items():
        seen = visits["MMSE"].notna() & seen
        facts = visits[seen].groupby("subject")[["age", "MMSE"]].last().join(truth)
        for told in False, True:
            facts["after"] = facts["age"] if name != "all visits" else np.nan
            facts["by"] = facts["end"] if told else np.nan
            held_out = [cohort.where(seen & (folds == fold)) for fold in range(FOLDS)]
            ages = pd.concat(map(quantiles_of_age, models, held_out, [facts] * FOLDS))
            print(f"PAQUID, from {name}; {'' if told else 'not '}told that it came by the last")
            print(scores(ages, facts.loc[ages.index], everyone=name != "all visits" and not told))


def quantiles_of_age(model: DpsModel, cohort: Cohort, facts: pd.DataFrame) -> pd.DataFrame:
    """At `LEVELS`, by each method, knowing only that the diagnosis lies `after` and `by` an age."""
    lines = subject_lines(model.staging(cohort))
    own, others = facts.loc[lines.index], facts.drop(lines.index)
    followed = ages_seen(model.timeline, cohort).loc[lines.index, "followed"]
    entry, seen = lines[["entry_age"]].to_numpy(), np.c_[followed, own[["after", "by"]]]
    found = {
        "DPS": entry + years_from_entry(model.timeline, lines, seen - entry, LEVELS),
        "age and MMSE": regression(others, own),
        "the same, of cases alone": regression(others.query("had == 1"), own),
    }
    return pd.concat({k: pd.DataFrame(v, lines.index) for k, v in found.items()}, axis=1)


def regression(training: pd.DataFrame, asked: pd.DataFrame) -> np.ndarray:
    """Of the age at diagnosis on the latest age and MMSE: normal, and censored for the others."""
    x, new = (np.c_[np.ones(len(t)), t["age"] - 80, t["MMSE"] - 25] for t in (training, asked))

    def cost(terms: np.ndarray) -> float:
        fit = norm(x @ terms[1:], np.exp(terms[0]))
        onset = training["onset"]
        return -np.where(training["had"], fit.logpdf(onset), fit.logsf(onset)).sum()

    terms = minimize(cost, [2, 85, 0.5, 0.5]).x
    mean, sd = new @ terms[1:, None], np.exp(terms[0])
    low, high = asked[["after"]].fillna(0).to_numpy(), asked[["by"]].fillna(200).to_numpy()
    return truncnorm.ppf(LEVELS, (low - mean) / sd, (high + 1e-6 - mean) / sd, mean, sd)


def scores(ages: pd.DataFrame, facts: pd.DataFrame, everyone: bool) -> pd.DataFrame:
    """Errors among those who were diagnosed; and, of `everyone`, how many diagnoses were due."""
    had, onset, rows = facts["had"] == 1, facts["onset"], {}
    for method in ages.columns.unique(0):
        errors = ages[method].sub(onset, axis=0)
        middle = errors.median(axis=1)[had]
        rows[method] = {
            "diagnosed": had.sum(),
            "bias": middle.mean(),
            "MAE": middle.abs().mean(),
            "90% covers": (errors[2] * errors[47] <= 0)[had].mean(),
        }
        if everyone:  # the sum of their cumulative hazards
            rows[method]["expected"] = -np.log1p(-(errors < 0).mean(axis=1).clip(0, 0.99)).sum()
    return pd.DataFrame(rows).T.round(2)


if __name__ == "__main__":
    if cohorts := int(sys.argv[1]) if sys.argv[1:] else 20:
        simulations(cohorts)
    paquid(Path(sys.argv[2]) if sys.argv[2:] else PAQUID)
