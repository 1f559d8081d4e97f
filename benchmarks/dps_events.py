"""The joint model: `python -m benchmarks.dps_events [SEEDS] [COHORTS]`.

Risks on real cohorts, in the peers' protocol; then simulated cohorts in which the sick die sooner,
fitted with and without their events. benchmarks/dps_events_speed.py has the times.
"""

import runpy
import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.scoring import SPLITS
from dps_core import fit_dps, read_cohort
from dps_core.dps.likelihood import population
from dps_core.dps.prediction.posterior import Posterior
from dps_core.dps.results.effects import Z, hazard_ratios, with_errors
from dps_core.evaluation.baselines import cox_risks

COHORTS = SPLITS.parent / "cohorts"
REAL = {  # and the columns that the peers leave out
    "pbc_events": [],
    "renal": ["proteinuria", "sex"],
    "heart_valve": ["sex", "valve"],
    "framingham": ["sex"],
}
CURVES = {"early": (4, 1.6, -0.4, -2), "middle": (-8, 1.2, 0.6, 3), "late": (6, 1.4, 1.5, -1)}
MEAN_RATE = 0.25


def real_risks(name: str, seed: int) -> dict[str, float]:
    """The means over landmarks, for the joint model and for a Cox model at each landmark."""
    protocol = runpy.run_path(str(SPLITS.parents[1] / "peers" / "events.py"))
    table = pd.read_csv(COHORTS / f"{name}.csv").drop(columns=REAL[name])
    timed, horizon, risks = protocol["with_clock"](table, seed), protocol["HORIZON"], []
    landmarks = [t for t in protocol["LANDMARKS"] if t + horizon < timed["exit_years"].max()]
    for fold in range(5):
        model = fit_dps(table[timed["fold"] != fold])
        for landmark in landmarks:
            seen = timed[(timed["exit_years"] > landmark) & (timed["years"] <= landmark)]
            latest = seen.groupby("subject", as_index=False).last()
            test, known = latest[latest["fold"] == fold], latest[latest["fold"] != fold]
            now = test[["subject"]].assign(age=test["entry"] + landmark + 1e-6)
            history = seen.loc[seen["fold"] == fold, ["subject", "age", *model.marker_names]]
            later = now.assign(age=now["age"] + horizon)
            forecast = model.forecast(pd.concat([history, now]), later)
            joint = sum(forecast[f"p_{kind}"] for kind in model.capabilities.events).to_numpy()
            terms, years = ["entry", *model.marker_names], known["exit_years"] - landmark
            outcome = years.to_numpy(), known["exit"].notna().to_numpy()
            cox = cox_risks(known[terms], *outcome, test[terms], horizon)
            risks.append(now.assign(landmark=landmark, joint=joint, cox=cox).dropna())
    risks, measures = pd.concat(risks), ("AUC", "Brier", "observed less predicted")
    return {
        f"{method}: {measure}": value
        for method in ("joint", "cox")
        for measure, value in zip(
            measures, protocol["scores"](table, risks.assign(risk=risks[method])), strict=True
        )
    }


def dying_cohort(subjects: int, seed: int, link: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Visits two years apart, and the true `score` and `rate`. The log hazard is link · score."""
    random = np.random.default_rng(seed)
    start, rate = random.normal(0, 1, subjects), random.normal(MEAN_RATE, 0.2, subjects)
    base, growth = 0.1 * np.exp(link * (start - 1)), link * rate + 1e-9
    with np.errstate(invalid="ignore"):
        death = np.nan_to_num(
            np.log1p(random.exponential(size=subjects) * growth / base) / growth, nan=99
        )
    owner, years = np.nonzero(np.arange(0, 9, 2) < death[:, None])
    years, entry = 2.0 * years, random.normal(70, 5, subjects).round(2)[owner]
    truth = pd.DataFrame({"score": start[owner] + rate[owner] * years, "rate": rate[owner]})
    table = pd.DataFrame({"subject": [f"P{i:05}" for i in owner], "age": entry + years})
    table["exit_age"] = entry + death.clip(max=9)[owner]
    table["exit"] = np.where(death[owner] < 9, "death", "")
    for name, (a, b, c, d) in CURVES.items():
        noise = random.normal(0, 0.12, len(owner)) + random.normal(0, 0.05, subjects)[owner]
        table[name] = d + a * (expit(b * (truth["score"] - c)) + noise)
    return table, truth


def estimates(table: pd.DataFrame, truth: pd.DataFrame, events: bool) -> pd.DataFrame:
    """Each `estimate` and `se`, and the `unit` and `origin` that make the score the true one."""
    cohort = read_cohort(table, higher_is_worse=["late"])  # deaths with no link do not say
    model = fit_dps(cohort, events=events)
    fit, panel = model.unpacked, model.estimates.design.panel(cohort)
    starts = Posterior.of(fit.layout, fit.vector, panel.subjects, panel.histories()).means[:, 0]
    unit, origin = np.polyfit(
        model.calibration.scores(starts), truth["score"][panel.first_visit], 1
    )
    found = model.parameter_table().loc[[f"{name}: {each}" for name in CURVES for each in "abcd"]]
    found, normals = found[["estimate", "se"]], np.random.default_rng(0).normal(size=(3, 500))
    people, normals = panel.covariates[:500].repeat(2, axis=0), np.kron(normals, [1, -1])

    def mean_rate(vector: np.ndarray) -> np.ndarray:
        rates = population.draw(fit.layout.natural_population(vector), people, normals)[1]
        return rates.mean() * unit / model.calibration.unit / fit.layout.design.time_unit

    found.loc["rate"] = with_errors(model, mean_rate)
    for row in hazard_ratios(model).itertuples():
        scale = unit if row.term in ("score", "rate") else 1
        found.loc[f"hazard: {row.term}"] = row.estimate / scale, row.error / scale
    return found.assign(unit=unit, origin=origin)


def recovery(cohorts: int, link: float, events: bool) -> pd.DataFrame:
    """A curve's interval holds the calibration's error, so its truth is on the mean scale."""
    runs = pd.concat(estimates(*dying_cohort(500, seed, link), events) for seed in range(cohorts))
    unit, origin = runs[["unit", "origin"]].mean()
    true = {"rate": MEAN_RATE, "hazard: score": link}
    for name, (a, b, c, d) in CURVES.items():
        calibrated = a, b * unit, (c - origin) / unit, d
        true |= {f"{name}: {each}": value for each, value in zip("abcd", calibrated, strict=True)}
    error = runs["estimate"] - [true.get(name, 0.0) for name in runs.index]
    z = (error / runs["se"]).abs()
    each = {"bias": error, "se": runs["se"], "90% cover": z < Z, "95% cover": z < 1.96}
    by_name = pd.DataFrame(each).groupby(level=0, sort=False)
    return by_name.mean().assign(sd=by_name["bias"].std())


def reports(seeds: int = 3, cohorts: int = 200) -> Iterator[tuple[str, pd.DataFrame]]:
    for name in REAL if seeds else ():
        table = pd.DataFrame([real_risks(name, seed) for seed in range(seeds)])
        yield name, table.T.assign(mean=table.mean())
    for link, events in [(1.0, True), (1.0, False), (0.0, True)] if cohorts else ():
        title = f"True log hazard ratio {link}, {'with' if events else 'without'} events"
        yield title, recovery(cohorts, link, events)


if __name__ == "__main__":
    for title, table in reports(*map(int, sys.argv[1:])):
        print(title, table.round(4).to_string(), sep="\n", flush=True)
