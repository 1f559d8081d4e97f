"""Each command, from the start of its process to the end."""

import subprocess
import sys
from pathlib import Path

from benchmarks.steps.cases import Case
from benchmarks.steps.sheet import Sheet
from dps_core import load_model

DPS = Path(sys.executable).with_name("dps")


def run(case: Case, sheet: Sheet, _screenshots: Path | None) -> None:
    def dps(arguments: str, budget: float | None = None, step: str = "") -> None:
        with sheet.timing(f"dps {step or arguments.split()[0]}", budget):
            command = [DPS, *arguments.split()]
            done = subprocess.run(command, cwd=case.folder, capture_output=True, text=True)
            if done.returncode:
                raise RuntimeError(done.stderr.splitlines()[-1])

    def refit(option: str) -> None:
        dps(f"{fit} -o other.json {option}", step=f"fit {option}")

    fit = f"fit cohort.csv --model {case.kind}"
    dps("compile")  # so that no later step has to
    dps("--help", 0.3)
    dps(f"simulate out.csv --model {case.kind} --subjects {case.subjects}")
    dps("convert cohort.csv -o out.csv")
    dps(f"{fit} -o model.json")
    stages = not load_model(case.folder / "model.json").why_not_for_staging
    if stages:
        dps("stage model.json patient.csv -o out.csv", 1.5, "stage, one patient")
        dps("stage model.json cohort.csv -o out.csv", step="stage, the cohort")
        dps("forecast model.json patients.csv --at future.csv -o out.csv")
        dps("trial model.json")
    refit("--report report")
    if case.kind == "dps":
        refit("--method paper")
    if case.refits:
        refit("--bootstrap 100")
    if case.refits and stages:
        dps("validate cohort.csv --model model.json")
