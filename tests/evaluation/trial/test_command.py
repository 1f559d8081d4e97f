import json

import pandas as pd
import pytest

from dps_core import TrialDesign, plan_trial


def test_designs_are_saved_compared_and_exported(dps, models, model_files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = "--years-since-onset 5: --p-fast 0.6 --range mmse=20:30 --months 84 --visits 12,24"
    options += " --dropout 5 --allocation 2:1 --slowing 30% --precision quick --seed 3"
    code, said = dps("trial", model_files["dot"], *options.split(), "--save-design", "long.json")
    assert code == 0 and "far past the cohort's follow-up" in said and "simulated" in said
    design = TrialDesign(
        **{"score": (5, None), "p_fast": 0.6, "ranges": {"MMSE": (20, 30)}, "endpoint": "CDRSB"},
        **{"months": 84, "visits": (12, 24), "dropout": 0.05, "allocation": 2, "slowing": 0.3},
        **{"precision": "quick", "seed": 3},
    )
    assert TrialDesign(**json.loads((tmp_path / "long.json").read_text())) == design

    (tmp_path / "other.json").write_text(
        '{"name": "=1+1 <i>", "slowing": 0.5, "precision": "quick"}'
    )
    outputs = [f"--output=out.{kind}" for kind in ("html", "xlsx", "csv", "json")]
    designs = ["--design", "long.json", "--design", "other.json", "--shift", "1"]
    assert dps("trial", model_files["dot"], *designs, *outputs)[0] == 0
    expected = plan_trial(models["dot"], design.changed(slowing=0, shift=1)).sizes[0].subjects
    table = pd.read_csv("out.csv")
    assert table["Subjects, 80% power"][0] == expected
    assert set(table["Drug"]) == {"Lowers the years since onset by 1"}
    assert table["Test"].str.contains("MMRM").all()
    sheets = pd.read_excel("out.xlsx", sheet_name=None, engine="calamine")
    assert list(sheets) == ["Designs", "Power", "Courses", "Enrichment"]
    side_by_side = sheets["Designs"].set_index("Item")
    assert side_by_side.loc["Subjects, 80% power", "Design 1: long"] == expected
    assert "do not return" in side_by_side.loc["Missing data", "Design 2: =1+1 <i>"]
    report = (tmp_path / "out.html").read_text()
    assert "Designs side by side" in report and "Design 2: =1+1 &lt;i&gt;" in report
    first, _ = json.loads((tmp_path / "out.json").read_text())
    assert first["design"]["shift"] == 1 and "Screening" in first["assumptions"]
    assert first["sizes"][0]["subjects"] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--slowing 0.25", "Write 25 for 25%"),
        ("--score 2-5", "LOW:HIGH"),
        ("--score 40:", "enrols nobody"),
        ("--range MMSE", "NAME=LOW:HIGH"),
        ("--allocation 1:0", "DRUG:PLACEBO"),
        ("--every 3 --visits 6", "not both"),
        ("--every 0", "quarter of a month"),
        ("--endpoint height", "no endpoint 'height'"),
        ("-o plan.pdf", "use .html"),
        ("--design absent.json", "absent.json"),
    ],
)
def test_a_mistake_gets_one_message(dps, model_files, options, message):
    code, said = dps("trial", model_files["dps"], *options.split())
    assert code == 2 and message in said and said.count("\n") == 1
