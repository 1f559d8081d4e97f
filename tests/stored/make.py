"""Keep a workspace and model files of this release, which every later release must open.

Run `python tests/stored/make.py` once for each release. All data in them is simulated.
"""

import io
import tempfile
from pathlib import Path

import dps_core
from dps_core.cohort.read import read_with_report
from dps_core.files import csv_bytes
from dps_core.progress import silent
from dps_core.workspace.accounts import Accounts
from dps_core.workspace.backup import back_up
from dps_core.workspace.database import Database
from dps_core.workspace.queue import claim
from dps_core.workspace.runner import run_task
from dps_core.workspace.workspace import Workspace

PASSWORD = "a long enough password"


def fit(database, workspace, kind, cohort):
    cohorts = workspace.cohorts
    cohort_id = cohorts.upload(f"simulated-{kind}.csv", io.BytesIO(csv_bytes(cohort.visits)))
    cohorts.save_reading(cohort_id, read_with_report(cohorts.upload_path(cohort_id)))
    job_id = workspace.jobs.submit(f"fit_{kind}", cohort_id=cohort_id)
    while lease := claim(database, 1):
        run_task(database, lease, silent)
    return workspace.models.load(workspace.jobs.get(job_id).model_id)


def main():
    folder = Path(__file__).parent / dps_core.__version__
    folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        database = Database(Path(home))
        workspace = Workspace(database, Accounts(database).add("owner", PASSWORD))
        for kind in ("dps", "dot"):
            cohort = getattr(dps_core, f"simulate_{kind}_cohort")(120)
            model = fit(database, workspace, kind, cohort)
            model.save(folder / f"{kind}.json")
            visits = cohort.visits.head(8)
            staged = visits.assign(expected=model.stage(visits)[model.score_column])
            (folder / f"{kind}-staged.csv").write_bytes(csv_bytes(staged))
        back_up(database, folder / "workspace.zip")


if __name__ == "__main__":
    main()
