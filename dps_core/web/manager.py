"""The manager of the one background callback, which drains the workspace's queue."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import diskcache
import multiprocess
import psutil
from dash import DiskcacheManager
from numba.core.compiler_lock import global_compiler_lock

from dps_core.web.context import installation
from dps_core.workspace import kernels, queue, runner
from dps_core.workspace.database import Database
from dps_core.workspace.failures import explain
from dps_core.workspace.settings import Settings

_NO_PROCESS = 0


class QueueManager(DiskcacheManager):
    """Forks only when a job can start, and with no cache connection open in any thread."""

    def __init__(self, folder: Path) -> None:
        # Whatever Python's default, a job must inherit the kernels where it can.
        multiprocess.set_start_method(kernels.processes.get_start_method(), force=True)
        self._lock = threading.RLock()
        super().__init__(diskcache.Cache(folder))
        self.handle.close()

    def call_job_fn(self, key: str, job_fn: Any, args: Any, context: Any) -> int:
        here = installation()
        # A child hangs if another thread was compiling at the fork.
        if kernels.warming.is_set() or not queue.has_work(here.database, here.settings.cores):
            return _NO_PROCESS
        with global_compiler_lock, self._alone():
            return super().call_job_fn(key, job_fn, args, context)

    def terminate_job(self, job: Any) -> None:
        """Do nothing: the process may be running another user's job, and ends by itself."""

    def job_running(self, job: Any) -> bool:
        with self._lock:
            multiprocess.active_children()  # reaps those that have ended
        try:
            return super().job_running(job)
        except psutil.NoSuchProcess:
            return False

    def get_result(self, key: str, job: Any) -> Any:
        with self._alone():
            return super().get_result(key, job)

    def get_updated_props(self, key: str) -> Any:
        with self._alone():
            return super().get_updated_props(key)

    @contextmanager
    def _alone(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            finally:
                self.handle.close()


def drain_queue(settings: Settings) -> None:
    """The body of the background callback, in a process just forked from a web worker."""
    if global_compiler_lock.is_locked():
        global_compiler_lock.release()  # held for the fork; a job's threads would wait for ever
    if _forked_during_an_import():
        return  # the page's next poll forks again
    _leave_the_server()
    try:
        runner.drain(Database(settings.home), settings.cores)
    except Exception as error:
        explain(error)  # Dash would send the traceback to the browser


def _forked_during_an_import() -> bool:
    """The importing thread is gone, so a job that needed its module would wait for ever."""
    specs = (getattr(module, "__spec__", None) for module in list(sys.modules.values()))
    return any(getattr(spec, "_initializing", False) for spec in specs)


def _leave_the_server() -> None:
    """Let go of the server's sockets, so that it can restart while a job runs."""
    if sys.platform == "win32":
        return
    signal.set_wakeup_fd(-1)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    with Path(os.devnull).open() as nothing:
        for connection in psutil.Process().net_connections("all"):
            os.dup2(nothing.fileno(), connection.fd)
