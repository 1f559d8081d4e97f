"""The one background callback, which drains the workspace's queue, and its manager.

Its processes come from a fork server that has the kernels loaded. Forked from a web worker, a job
would inherit whatever locks the worker's other threads held, and wait on them for ever.
"""

import os
import signal
import sys
import threading
from typing import Any

import diskcache
import multiprocess
import psutil
from dash import Dash, DiskcacheManager, Input

from dps_core.workspace import kernels, queue, runner
from dps_core.workspace.database import Database
from dps_core.workspace.failures import explain
from dps_core.workspace.settings import Settings

_NO_PROCESS = 0


class QueueManager(DiskcacheManager):
    """Starts a process only when a job can start."""

    def __init__(self, database: Database, cores: int) -> None:
        self._database, self._cores = database, cores
        self._starting = threading.Lock()
        super().__init__(diskcache.Cache(database.home / "callbacks"))
        self.handle.close()  # or gunicorn's workers would inherit the connection

    def call_job_fn(self, key: str, job_fn: Any, args: Any, context: Any) -> int:
        if kernels.warming.is_set() or not queue.has_work(self._database, self._cores):
            return _NO_PROCESS
        # A new fork server takes seconds to answer. The page's next poll asks again.
        if not self._starting.acquire(blocking=False):
            return _NO_PROCESS
        try:
            start_fork_server()
            return super().call_job_fn(key, job_fn, args, context)
        finally:
            self._starting.release()

    def terminate_job(self, job: Any) -> None:
        """Do nothing: the process may be running another user's job, and ends by itself."""

    def job_running(self, job: Any) -> bool:
        try:
            return super().job_running(job)
        except psutil.NoSuchProcess:
            return False


def start_fork_server() -> None:
    """Unless this process has one. Call it early, so that the first job need not wait for it."""
    if sys.platform != "win32":  # where each process starts afresh
        from multiprocess import forkserver

        # Else it would import from the working folder before the installed packages.
        os.environ["PYTHONSAFEPATH"] = "1"
        multiprocess.set_start_method("forkserver", force=True)
        forkserver.set_forkserver_preload(["dps_core.web.preload"])
        forkserver.ensure_running()


def run_jobs_on(app: Dash, wake: Input, settings: Settings) -> None:
    @app.callback(wake, background=True, prevent_initial_call=True)
    def run_jobs(_: Any) -> None:
        _drain_queue(settings)


def _drain_queue(settings: Settings) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))  # so that the job is marked as stopped
    try:
        runner.drain(Database(settings.home), settings.cores)
    except Exception as error:
        explain(error)  # Dash would send the traceback to the browser
