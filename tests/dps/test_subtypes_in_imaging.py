"""Subtypes in cohorts unlike the model's own: regions thin in sharp ramps, among nuisances."""

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from dps_core import fit_dps, read_cohort
from dps_core.dps.likelihood.design import LATE_SHARE
from dps_core.dps.results.effects import covariate_columns, hazard_ratios
from dps_core.figures.dps.events import event_blocks
from dps_core.figures.dps.subtypes import subtype_blocks

REGIONS = ["hippocampus", *(f"region_{letter}" for letter in "abcdefg")]
PLACES = np.argsort([range(8), [4, 5, 3, 2, 0, 1, 7, 6], [6, 7, 5, 0, 1, 4, 3, 2]])
THREE = (0.5, 0.3, 0.2)


def imaged(shares, seed=0, *, n=400, visits=1, controls=0.25, mildest=0.0, noise=0.12, ramp=0.35):
    """With each subject's `truth`, which is their subtype, and `stage`."""
    random = np.random.default_rng(seed)
    subtype, well = random.choice(len(shares), n, p=shares), random.random(n) < controls
    start = np.where(well, -0.2, random.uniform(mildest, 1.1, n))
    owner, years = np.divmod(np.arange(n * visits), visits)
    stage = start[owner] + (~well * random.lognormal(np.log(0.06), 0.4, n))[owner] * years
    lost = ((stage[:, None] - PLACES[subtype[owner]] / 10) / ramp).clip(0, 1)
    lost += noise * (0.6 * random.normal(size=(n, 8))[owner] + 0.8 * random.normal(size=lost.shape))
    return pd.DataFrame(3 - 0.8 * lost, columns=REGIONS).assign(
        subject=[f"S{each:03d}" for each in owner],
        age=random.normal(70, 8, n)[owner] + years,
        diagnosis=np.where(well[owner], "CN", "AD"),
        truth=subtype[owner],
        stage=stage,
    )


def read(table):
    seen = table.drop(columns=["truth", "stage"])
    return read_cohort(seen, markers=REGIONS, lower_is_worse=["hippocampus"])


def right(model, table):
    """The share of those in mid-course who get their own subtype."""
    found = model.running_scores(read(table))["subtype"] - 1
    return (found == table["truth"])[table["stage"].between(0.2, 0.9)].mean()


def test_a_fit_depends_neither_on_threads_nor_on_rounding():
    table, fits = imaged(THREE), []
    for threads, jitter in (1, 0), (2, 0), (1, 1e-6):
        with threadpool_limits(threads):
            moved = table.assign(region_a=table["region_a"] + jitter * np.cos(table.index))
            fits.append(fit_dps(read(moved), subtypes=3))
    assert fits[0].estimates == fits[1].estimates
    assert fits[2].log_likelihood == pytest.approx(fits[0].log_likelihood, abs=1)
    assert fits[2].subtype_shares == pytest.approx(fits[0].subtype_shares, abs=0.01)
    posterior = fits[0].staging(read(table)).posterior
    finer = np.column_stack([each.log_likelihood for each in posterior.integrals])
    total = np.logaddexp.reduce(finer + np.log(fits[0].subtype_shares), axis=1).sum()
    late = len(table) * np.log(1 - LATE_SHARE)  # staging keeps that share for late comers
    assert late - 2 < total - fits[0].log_likelihood < 2


@pytest.mark.parametrize("shares", [(1,), (0.6, 0.4)])
def test_a_scanners_offset_is_no_subtype_and_hides_none(shares):
    table = imaged(shares).assign(scanner=["GE", "Siemens"] * 200)
    table.loc[table["scanner"] == "GE", REGIONS[::2]] -= 0.32
    model = fit_dps(read(table), subtypes="auto")
    assert model.capabilities.subtypes == len(shares)
    assert not any("cannot tell" in each for each in model.findings)


def test_a_scanner_that_sees_sicker_patients_does_not_explain_their_disease_away():
    table = imaged((1,), noise=0.3, ramp=0.7, visits=2)
    first = table.groupby("subject")["stage"].transform("first")
    model = fit_dps(read(table.assign(scanner=np.where(first > 0.4, "GE", "Siemens"))))
    by_scanner = model.parameter_table().filter(like=": scanner", axis=0)["estimate"]
    assert len(by_scanner) == len(REGIONS)
    assert abs(by_scanner.mean()) < 0.03
    assert covariate_columns(model) == (["age"], ["scanner"])


@pytest.mark.parametrize("seed", [0, 1])
def test_a_cohort_of_patients_only_keeps_its_subtypes(seed):
    table = imaged(THREE, seed, controls=0, mildest=0.3)
    model = fit_dps(read(table), subtypes="auto")
    assert model.capabilities.subtypes == 3
    assert all(curve.a < 0 for curve in model.curves)
    assert right(model, table) > 0.9


@pytest.mark.parametrize("shares", [(1,), (0.6, 0.4)])
def test_head_size_is_no_subtype_and_hides_none(shares):
    table = imaged(shares)
    table[REGIONS] += np.random.default_rng(1).normal(0, 0.2, (len(table), 1))
    model = fit_dps(read(table), subtypes="auto")
    assert model.capabilities.subtypes == len(shares)
    assert len(shares) == 1 or right(model, table) > 0.9


def test_what_cannot_be_told_from_noise_is_not_called_one():
    table = imaged((0.6, 0.4), 1, controls=0, mildest=0.5, noise=0.25)
    model = fit_dps(read(table), subtypes="auto")
    told = " ".join(model.account())
    assert not model.subtypes
    assert "Subtypes: the data cannot tell" in told
    assert "Subtypes: one" not in told
    assert "cannot tell" in subtype_blocks(model, None)[0].text


def test_each_subtype_has_its_own_risk_of_death():
    table = imaged((0.6, 0.4), visits=3, controls=0, mildest=0.1)
    entries = table.groupby("subject").head(1).set_index("subject")
    hazard = 0.03 * np.exp(2 * entries["stage"]) * 3.0 ** entries["truth"]
    lives = np.random.default_rng(1).exponential(size=len(entries)) / hazard
    exits = {
        "exit_age": entries["age"] + lives.clip(0.01, 4),
        "exit": np.where(lives < 4, "death", ""),
    }
    table = table.join(pd.DataFrame(exits), on="subject").query("age < exit_age")
    model = fit_dps(read(table), subtypes=2)

    ratio = hazard_ratios(model).set_index("term").loc["subtype 2"]
    assert 1.5 < ratio["low"] < 3 < ratio["high"]
    assert "Subtype 2 against 1" in event_blocks(model, None)[0].rows["Term"].tolist()

    true = (1 - np.exp(-4 * hazard)).groupby(entries["truth"]).mean()
    firsts = model.read(entries[["age", *REGIONS]].reset_index()).cohort
    asked = firsts.visits[["subject"]].assign(age=firsts.visits["age"] + 4)
    risks = pd.Series(model.paths(firsts, asked).risks.mean(axis=-1)[:, 0], asked["subject"])
    assert risks.groupby(entries["truth"]).mean().tolist() == pytest.approx(true.tolist(), abs=0.09)
    assert model.estimates.recalibration[0] == pytest.approx((0, 1), abs=0.15)

    simulated = model.simulate(4000, np.array([0.0, 4.0])).visits
    died = (simulated["true_exit"] == "death").groupby(simulated["true_subtype"]).mean()
    assert died.tolist() == pytest.approx(true.tolist(), abs=0.09)


def test_a_named_site_is_adjusted_for_and_a_new_one_counts_as_blank(smooth_table):
    table, hidden = smooth_table(200)
    table["Site"] = np.where(hidden["carrier"], "Leeds", "Lyon")
    model = fit_dps(table.assign(middle=table["middle"] + hidden["carrier"]))
    assert model.covariates_used == ["age", "Site"]
    new, blank = (model.stage(table.head(3).assign(Site=site)) for site in ("Oslo", None))
    assert new["score"].tolist() == blank["score"].tolist()
    assert set(new["assumed_typical"]) == {"Site"}
