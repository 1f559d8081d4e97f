"""Running queued jobs. Each gets a process of its own, which the runner watches and can end."""

import multiprocessing
import os
import sqlite3
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

from threadpoolctl import threadpool_limits

from dps_core.progress import Progress
from dps_core.workspace.database import Database
from dps_core.workspace.failures import explain
from dps_core.workspace.kernels import processes
from dps_core.workspace.queue import Lease, claim
from dps_core.workspace.running import RunningJob
from dps_core.workspace.tasks import task_named

_BEAT_SECONDS = 0.25
_RENEW_SECONDS = 2.0
_KILLED = "This job was stopped from outside, perhaps because the server ran out of memory."


def drain(database: Database, cores: int) -> None:
    """Run jobs, one at a time, until none can start. Call it from a process with one thread."""
    while lease := claim(database, cores):
        _supervise(database, lease)


def _supervise(database: Database, lease: Lease) -> None:
    news, reporter = processes.Pipe(duplex=False)
    process = processes.Process(target=_work, args=(database.home, lease, reporter))
    reason = "The server was stopped while this job ran."
    try:
        process.start()
        reporter.close()
        reason = _watch(database, lease, news)
    except Exception as error:
        reason = explain(error)
    finally:
        _end(process)
        news.close()
        with suppress(sqlite3.Error):  # on a full disk, the lease runs out instead
            lease.fail(database, reason)  # no effect on a job that is done or cancelled


def _watch(database: Database, lease: Lease, news: Connection) -> str:
    """Pass on progress until the job's process ends. Give the reason, should it have failed."""
    progress, recorded, renewed = (0.0, "Starting"), None, 0.0
    while True:
        if progress != recorded or time.monotonic() - renewed > _RENEW_SECONDS:
            lease.renew(database, *progress)
            recorded, renewed = progress, time.monotonic()
        next_beat = time.monotonic() + _BEAT_SECONDS
        while (left := next_beat - time.monotonic()) > 0 and news.poll(left):
            try:
                message = news.recv()
            except EOFError:
                return _KILLED
            if isinstance(message, str):
                return message
            progress = message
        if lease.was_withdrawn(database):
            return ""


def _end(process: BaseProcess) -> None:
    if process.pid:
        process.kill()
        process.join()


def _work(home: Path, lease: Lease, reporter: Connection) -> None:
    threading.Thread(target=_die_with_runner, daemon=True).start()
    if hasattr(os, "nice"):
        # Pages come first; but a job that is starved may be holding the index's lock.
        os.nice(10 if lease.low_priority else 5)
    try:
        with threadpool_limits(1):
            run_task(Database(home), lease, _reporting_to(reporter))
    except Exception as error:
        reporter.send(explain(error))


def run_task(database: Database, lease: Lease, progress: Progress) -> None:
    job = RunningJob(database, lease, progress)
    task_named(job.workspace.jobs.get(lease.job_id).task).run(job)
    if lease.holds(database):
        job.save_result()


def _reporting_to(reporter: Connection) -> Progress:
    one_at_a_time = threading.Lock()

    def report(fraction: float, step: str) -> None:
        with one_at_a_time:
            reporter.send((min(1.0, max(0.0, float(fraction))), step))

    return report


def _die_with_runner() -> None:
    if runner := multiprocessing.parent_process():
        runner.join()
        os._exit(1)
