"""Long histories, large cohorts and slow jobs, beside another version of DPS.

`python -m benchmarks.versions [--old CHECKOUT] [ROW ...]`. Each version is timed in a process of
its own, after its kernels are compiled.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import typer

from benchmarks.steps.cases import Shape, write_case

HERE = Path(__file__).parent.parent

# It uses only what every version has.
_TIMED = """
import json, resource, sys, time
import dps_core

def tasks(cohort):
    model = None
    def fit():
        nonlocal model
        model = getattr(dps_core, f"fit_{kind}")(cohort)
    return {
        "fit": fit,
        "stage": lambda: model.stage(cohort),
        "report": lambda: dps_core.write_report(model, cohort, file + "-report"),
        "validate": lambda: dps_core.validate(cohort, model),
        "trial": lambda: dps_core.plan_trial(model),
    }

(file, kind, *wanted), found = sys.argv[1:], {}
for cohort in getattr(dps_core, f"simulate_{kind}_cohort")(100), dps_core.read_cohort(file):
    each = tasks(cohort)
    for name in ["fit", *wanted]:
        start = time.perf_counter()
        each[name]()
        found[name] = time.perf_counter() - start
print(json.dumps(found | {"GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}))
"""


class Row(NamedTuple):
    kind: str
    shape: Shape
    after_fit: tuple[str, ...] = ()


ROWS = {
    "dps-6": Row("dps", Shape(visits=6), ("stage", "validate", "trial")),
    "dps-60": Row("dps", Shape(visits=60), ("stage",)),
    "dot-6": Row("dot", Shape(visits=6), ("stage",)),
    "dot-30": Row("dot", Shape(visits=30)),
    "dot-60": Row("dot", Shape(visits=60), ("stage",)),
    "dps-55000": Row("dps", Shape(55_000, markers=10, visits=4)),
    "dot-55000": Row("dot", Shape(55_000), ("report",)),
    "dps-500000": Row("dps", Shape(500_000, markers=10, visits=4)),
}


def measured(checkout: Path, file: Path, row: Row) -> dict[str, float]:
    """Seconds for each task, and the peak of memory."""
    output = subprocess.check_output(
        [sys.executable, "-c", _TIMED, file, row.kind, *row.after_fit],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout.resolve())},
    )
    return json.loads(output.splitlines()[-1])


def main(
    rows: Annotated[list[str] | None, typer.Argument()] = None, old: Path | None = None
) -> None:
    for name in rows or ROWS:
        with TemporaryDirectory() as folder:
            row = ROWS[name]
            case = write_case(Path(folder), name, row.kind, refits=False, shape=row.shape)
            new = measured(HERE, case.file("cohort"), row)
            before = measured(old, case.file("cohort"), row) if old else {}
        print(f"{name}: {case.title}")
        for task, value in new.items():
            beside = f"; old {before[task]:.2f}, {before[task] / value:.1f} times" if old else ""
            print(f"  {task:9}{value:7.2f}{beside}", flush=True)


if __name__ == "__main__":
    typer.run(main)
