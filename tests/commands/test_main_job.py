import pandas as pd
import pytest

from dps_core import fit_dps, read_cohort


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize(("kind", "score"), [("dps", "score"), ("dot", "years_since_onset")])
def test_from_a_simulated_cohort_to_a_forecast(dps, folder, kind, score):
    assert dps("simulate", "cohort.csv", "--model", kind, "--subjects", 150)[0] == 0
    assert dps("fit", "cohort.csv", "-o", "model.json", "--model", kind)[0] == 0
    visits = pd.read_csv("cohort.csv")
    visits = visits[visits["subject"] == visits["subject"][visits["diagnosis"] == "MCI"].iloc[0]]
    visits.to_csv("visits.csv", index=False)
    visits[["subject"]].head(1).assign(age=visits["age"].max() + 2).to_csv("at.csv", index=False)
    code, said = dps("stage", "model.json", "visits.csv", "-o", "staged.csv")
    assert (code, "simulated, not for patients" in said) == (0, True)
    staged = pd.read_csv("staged.csv")
    assert staged[score].between(staged[f"{score}_low"], staged[f"{score}_high"]).all()
    assert dps("forecast", "model.json", "visits.csv", "--at", "at.csv", "-o", "out.csv")[0] == 0
    (row,) = pd.read_csv("out.csv").itertuples()
    assert 0 <= row.CDRSB_low <= row.CDRSB <= row.CDRSB_high <= 18


def test_seeds_repeat_and_python_agrees(dps, folder):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        dps("simulate", f"{name}.csv", "--subjects", 80, "--seed", seed)
    a, b, c = ((folder / f"{name}.csv").read_bytes() for name in "abc")
    assert a == b != c
    dps("fit", "a.csv", "-o", "model.json")
    fit_dps(read_cohort("a.csv")).save("python.json")
    assert (folder / "model.json").read_bytes() == (folder / "python.json").read_bytes()


@pytest.mark.parametrize(
    ("content", "command", "cause"),
    [
        ("", "fit in.csv -o m.json", "empty"),
        ("age,MMSE\n70,28\n71,27\n", "fit in.csv -o m.json", "subject"),
        (
            "subject,age,MMSE\na,70,28\na,71,high\nb,70,25\nb,72,24\n",
            "fit in.csv -o m.json",
            "MMSE",
        ),
        ("subject,age,MMSE\na,70,28\nb,70,25\n", "fit in.csv -o m.json", "two visits"),
        ("x", "fit absent.csv -o m.json", "absent.csv"),
        ("x", "fit in.csv -o in.csv", "would replace"),
        ("x", "fit in.csv -o absent/m.json", "no folder"),
        ("x", "fit in.csv -o m.json --model dot --method paper", "for --model dps"),
        ("x", "stage in.csv in.csv -o out.csv", "not a model file"),
        ("x", "simulate out.csv --subjects 0", "between 1 and"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(dps, folder, content, command, cause):
    (folder / "in.csv").write_text(content)
    code, said = dps(*command.split())
    assert code == 2
    assert cause in said.split("Error: ")[1]
    assert [path.name for path in folder.iterdir()] == ["in.csv"]
    assert (folder / "in.csv").read_text() == content
