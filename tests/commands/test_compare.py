"""`dps compare`, and the same table from Python and in the report."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.dps_groups import two_groups
from dps_core import load_model, read_cohort
from dps_core.dps.groups import FASTER, compare_groups

MARKERS = ["--higher-is-worse", "late"]


def test_a_trials_table_is_the_same_everywhere(dps, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cohort = two_groups("randomised", 0, -50, seed=2, subjects=100)
    table = cohort.visits.assign(arm=np.where(cohort.visits["group"], "Active", "Placebo"))
    table.drop(columns="group").to_csv("trial.csv", index=False)
    arm = ["--group", "arm", "--group-kind", "randomised"]
    assert dps("fit", "trial.csv", "-o", "model.json", *MARKERS, "--report", "report", *arm)[0] == 0
    status, said = dps("compare", "model.json", "trial.csv", *arm, "-o", "groups.csv")
    assert status == 0, said

    written = pd.read_csv("groups.csv")
    assert set(written["contrast"]) == {"arm = Active against arm = Placebo"}
    speed = written.set_index("measure").loc[FASTER]
    assert speed["low"] < -50 < speed["high"] < 0
    pd.testing.assert_frame_equal(written, pd.read_csv("report/groups.csv"))
    assert "months were saved" in (tmp_path / "report/report.html").read_text(encoding="utf-8")

    table[:-5].to_csv("fewer.csv", index=False)
    for arguments, message in (
        (["trial.csv", *arm, "--against", "Sham"], "It has Active, Placebo"),
        (["trial.csv", "--group", "late"], "is a marker of this model"),
        (["fewer.csv", *arm], "the cohort that the model was fitted to"),
    ):
        status, said = dps("compare", "model.json", *arguments)
        assert status == 2 and message in said


def test_yes_or_no_at_each_visit_means_from_the_first_yes(dps, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visits = two_groups("started", 0, -50, seed=2, subjects=100).visits
    treated = visits["age"] >= visits.pop("group")
    visits.to_csv("fitted.csv", index=False)
    visits.assign(drug=np.where(treated, "yes", "no")).to_csv("more.csv", index=False)
    assert dps("fit", "fitted.csv", "-o", "model.json", *MARKERS)[0] == 0
    started = ["--group", "drug", "--group-kind", "started"]
    status, said = dps("compare", "model.json", "more.csv", *started, "-o", "groups.csv")
    assert status == 0, said

    first = visits[treated].drop_duplicates("subject").set_index("subject")["age"]
    cohort = read_cohort(visits.assign(drug=visits["subject"].map(first)), covariates=["drug"])
    found = compare_groups(load_model("model.json"), cohort, "drug", kind="started")
    assert found.sizes["Treated"] == len(first)
    assert list(pd.read_csv("groups.csv")["estimate"]) == pytest.approx(
        list(found.table["estimate"]), rel=1e-3
    )
