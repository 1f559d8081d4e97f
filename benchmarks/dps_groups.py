"""Do comparisons of groups keep their level and cover the truth?

`python -m benchmarks.dps_groups [COHORTS] [CASE ...]`. The last cases toss coins for the patients
of a real cohort, where the model is not the truth.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit

from benchmarks.dps_events import CURVES
from benchmarks.scoring import SPLITS
from dps_core import fit_dps, read_cohort
from dps_core.dps.groups import compare_groups
from dps_core.dps.results.comparison import AHEAD, EARLIER, FASTER

RATE, HALFWAY = 0.25, "late=2"
CASES = {  # the kind, the true years earlier and percent faster, and the group's share
    "observed, no difference": ("observed", 0, 0, 0.5),
    "observed": ("observed", 2, 20, 0.5),
    "a small group, no difference": ("observed", 0, 0, 0.1),
    "randomised, no difference": ("randomised", 0, 0, 0.5),
    "randomised": ("randomised", 0, -25, 0.5),
    "started": ("started", 0, -25, 0.5),
    "sampled by age": ("observed", 3, 20, 0.5),
    "sampled by stage": ("observed", 3, 20, 0.5),
    "PBC, no difference": ("observed", 0, 0, 0.5),
    "PBC, started, no difference": ("started", 0, 0, 0.5),
}


def two_groups(
    kind: str,
    earlier: float,
    faster: float,
    seed: int,
    subjects: int = 200,
    share: float = 0.5,
    sampled_by: str = "",
):
    """Yearly visits for four years. The covariate is `group`, whose members are ahead at entry.

    If `sampled_by` age or stage, they are instead younger when the late marker is halfway.
    """
    random = np.random.default_rng(seed)
    member, entry = random.random(subjects) < share, random.normal(70, 5, subjects).round(2)
    start = random.normal(0, 1, subjects) + RATE * earlier * member
    rate = RATE * random.lognormal(-0.125, 0.5, subjects)
    if sampled_by:
        halfway = random.normal(76, 3, subjects) - earlier * member
        speed, score = rate * (1 + faster / 100 * member), CURVES["late"][2]
        if sampled_by == "age":
            start = score + speed * (entry - halfway)
        else:
            start = random.normal(0.5, 1, subjects)
            entry = halfway + (start - score) / speed
    begins = random.uniform(0.5, 2.5, subjects) * (kind == "started")
    owner, years = np.arange(subjects).repeat(5), np.tile(np.arange(5.0), subjects)
    clock = years + faster / 100 * member[owner] * (years - begins[owner]).clip(0)
    group = np.where(member, entry + begins, np.nan) if kind == "started" else member * 1
    table = pd.DataFrame({"subject": owner, "age": entry[owner] + years, "group": group[owner]})
    for name, (a, b, c, d) in CURVES.items():
        noise = 0.06 * random.standard_t(6, len(owner)) + random.normal(0, 0.05, subjects)[owner]
        table[name] = d + a * (expit(b * (start[owner] + rate[owner] * clock - c)) + noise)
    return read_cohort(table, markers=list(CURVES), covariates=["group"], higher_is_worse=["late"])


def mmrm_rejects(cohort) -> dict[str, bool]:
    """By marker. With no missing visit, MMRM at the last one is this ANCOVA."""
    subjects, found = cohort.visits.groupby("subject"), {}
    first, last = subjects.first(), subjects.last()
    for name in CURVES:
        design = sm.add_constant(first[["group", name]].astype(float))
        found[name] = sm.OLS(last[name], design).fit().pvalues["group"] < 0.05
    return found


def read_pbc():
    markers = "bili,albumin,protime,platelet,ast"
    return read_cohort(SPLITS.parent / "cohorts/pbcseq.csv", markers=markers, covariates=["trt"])


def by_coin(pbc, kind: str, seed: int, share: float):
    """With a `trt` that does nothing."""
    random, subjects = np.random.default_rng(seed), pbc.visits.groupby("subject")
    owner = subjects.ngroup().to_numpy()
    member = random.random(subjects.ngroups)[owner] < share
    starts = subjects["age"].transform("min") + random.uniform(0.5, 6, subjects.ngroups)[owner]
    trt = starts.where(member) if kind == "started" else member * 1.0
    return replace(pbc, visits=pbc.visits.assign(trt=trt))


def comparisons(case: str, replicates: range) -> Iterator[pd.DataFrame]:
    """Each case has seeds of its own, so that their results can be pooled."""
    kind, earlier, faster, share = CASES[case]
    sampled_by = case.partition("sampled by ")[2]
    truths = {FASTER: faster, EARLIER if sampled_by else AHEAD: earlier}
    truths |= {} if earlier else {EARLIER: 0}
    if real := case.startswith("PBC"):
        model = fit_dps(pbc := read_pbc())
    for replicate in replicates:
        seed, group = 100_000 * list(CASES).index(case) + replicate, "trt" if real else "group"
        if real:
            cohort = by_coin(pbc, kind, seed, share)
        else:
            cohort = two_groups(kind, earlier, faster, seed, share=share, sampled_by=sampled_by)
            model = fit_dps(cohort, reference=HALFWAY if sampled_by else None)
        table = compare_groups(model, cohort, group, kind=kind).table
        table["true"] = table["measure"].map(truths)
        yield table.dropna().assign(
            case=case, **mmrm_rejects(cohort) if kind == "randomised" else {}
        )


def summary(found: pd.DataFrame) -> pd.DataFrame:
    found = found.assign(
        covered=100 * found["true"].between(found["low"], found["high"]),
        rejected=100 * (found["p"] < 0.05),
        **{f"MMRM {name}": 100 * found[name].astype(float) for name in CURVES if name in found},
    )
    rows = found.groupby(["case", "measure"], sort=False)
    means = rows[[*found.filter(regex="true|estimate|covered|rejected|MMRM")]].mean()
    return means.assign(SE=rows["estimate"].sem(), cohorts=rows.size()).round(2)


def main(cohorts: str = "200", *cases: str) -> None:
    print(*compare_groups(fit_dps(pbc := read_pbc()), pbc, "trt", kind="randomised").sentences())
    for case in cases or CASES:
        print(summary(pd.concat(comparisons(case, range(int(cohorts))))).to_string(), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
