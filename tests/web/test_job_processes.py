"""A job's process inherits nothing from the web worker that starts it."""

import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
from numba.core.compiler_lock import global_compiler_lock
from werkzeug.serving import make_server

import dps_core
from benchmarks.visitor import Visitor
from dps_core.evaluation.trial.pool import Screening
from dps_core.web.factory import create_app
from dps_core.workspace.database import Database
from dps_core.workspace.settings import Settings
from dps_core.workspace.workspace import Workspace

ROOT = Path(__file__).parents[2]


def test_jobs_run_whatever_the_servers_threads_hold(tmp_path):
    (tmp_path / "random.py").write_text("raise SystemExit('a script in the working folder ran')")
    # In a new process, since one can make only one app.
    done = subprocess.run(
        [sys.executable, __file__],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


def stall_a_request():
    """For ever, inside numba's compiler and a cached property, which has a lock in Python 3.11."""
    inside = threading.Event()

    def stall(_cohort):
        with global_compiler_lock:
            inside.set()
            threading.Event().wait()

    screening = Screening(SimpleNamespace(running_scores=stall), None)
    threading.Thread(target=lambda: screening.scores, daemon=True).start()
    inside.wait()


def run_a_trial(workspace, visitor, model_id, seed):
    design = {"score": (1.5, None), "precision": "quick", "seed": seed}
    job_id = workspace.jobs.submit("trial", model_id=model_id, options=design)
    deadline = time.monotonic() + 120
    while workspace.jobs.get(job_id).active and time.monotonic() < deadline:
        visitor.poll_jobs()
        time.sleep(0.2)
    job = workspace.jobs.get(job_id)
    workspace.jobs.cancel(job_id)
    assert job.state == "done", job


def main():
    home = Path("home").resolve()
    server = make_server("127.0.0.1", 0, create_app(Settings(home=home), hosted=False).server, True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    workspace, visitor = Workspace(Database(home)), Visitor(f"http://127.0.0.1:{server.port}")
    model = dps_core.load_model(ROOT / "tests" / "stored" / dps_core.__version__ / "dps.json")
    model_id = workspace.models.add(model, "Model")
    visitor.reload()
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL  # Dash's handler can deadlock
    stall_a_request()
    run_a_trial(workspace, visitor, model_id, seed=1)

    # The process that jobs are forked from is replaced, should it be killed.
    parents = [each for each in psutil.Process().children() if "forkserver" in each.cmdline()[-1]]
    assert len(parents) == 1
    parents[0].kill()
    while parents[0].status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.02)
    run_a_trial(workspace, visitor, model_id, seed=2)


if __name__ == "__main__":
    main()
