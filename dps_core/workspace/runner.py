"""Running queued jobs, each in a worker process that the runner watches and can end.

Where a process can fork, a worker starts at once with the runner's kernels, and serves one job.
Elsewhere it takes seconds to load them, so workers start before they are needed, and are reused.
"""

import multiprocessing
import os
import signal
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import psutil
from threadpoolctl import threadpool_limits

from dps_core.model.threads import at_most_threads
from dps_core.progress import Progress
from dps_core.workspace import kernels
from dps_core.workspace.database import Database
from dps_core.workspace.failures import explain
from dps_core.workspace.queue import Lease, claim, has_work
from dps_core.workspace.running import RunningJob
from dps_core.workspace.tasks import task_named

TICK_SECONDS = 0.05
_BEAT_SECONDS = 0.25
_RENEW_SECONDS = 2.0
_REUSED_UP_TO_BYTES = 1_000_000_000
_KILLED = "This job was stopped from outside, perhaps because the server ran out of memory."
_STOPPED = "The server was stopped while this job ran."


class Runner:
    """For a process with one thread. Once it is no longer `wanted`, it starts no further job."""

    def __init__(
        self, database: Database, cores: int, wanted: Callable[[], bool] = lambda: True
    ) -> None:
        self.database, self.cores, self.wanted = database, cores, wanted
        self._idle: list[_Worker] = []  # the longest-lived, and so the readiest, first
        self._busy: list[_Assignment] = []

    def prepare(self) -> None:
        """Do now what would delay the next job."""
        if _forks():
            _load_kernels()
        self._keep_spares()

    def drain(self) -> None:
        """Run jobs until none is running and none can start."""
        while self._start_jobs() or self._busy:
            time.sleep(TICK_SECONDS)
            for assignment in [each for each in self._busy if each.has_ended()]:
                self._busy.remove(assignment)
                if assignment.worker.can_be_reused():
                    self._idle.insert(0, assignment.worker)
                else:
                    assignment.worker.end()
                self._keep_spares()

    def close(self) -> None:
        for assignment in self._busy:
            assignment.stop(_STOPPED)
        for worker in self._idle:
            worker.end()

    def _start_jobs(self) -> bool:
        if not (self.wanted() and has_work(self.database, self.cores)):
            return False
        while lease := claim(self.database, self.cores):
            self._idle = [worker for worker in self._idle if worker.process.is_alive()]
            place = -1 if lease.low_priority else 0  # the readiest is kept for someone who waits
            try:
                worker = self._idle.pop(place) if self._idle else _Worker(self.database.home)
                worker.pipe.send(lease)
            except OSError as error:
                lease.fail(self.database, explain(error))
            else:
                self._busy.append(_Assignment(self.database, lease, worker))
        self._keep_spares()
        return True

    def _keep_spares(self) -> None:
        """Two workers at least, so that one is ready after the other's job is cancelled."""
        if not _forks():
            while len(self._idle) < max(1, 2 - len(self._busy)):
                self._idle.append(_Worker(self.database.home))
            while len(self._idle) > 2:
                self._idle.pop().end()


class _Worker:
    def __init__(self, home: Path) -> None:
        self.pipe, far_end = kernels.processes.Pipe()
        self.process = kernels.processes.Process(target=_work, args=(home, far_end, _forks()))
        with far_end:
            self.process.start()

    def can_be_reused(self) -> bool:
        """Not after a large job, whose memory it would keep."""
        with suppress(psutil.NoSuchProcess):
            if self.process.is_alive() and not _forks():
                return psutil.Process(self.process.pid).memory_info().rss < _REUSED_UP_TO_BYTES
        return False

    def end(self) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()


class _Assignment:
    """A job in a worker, which sends its progress, and at last why it failed or else ""."""

    def __init__(self, database: Database, lease: Lease, worker: _Worker) -> None:
        self._database, self._lease, self.worker = database, lease, worker
        self._progress: tuple[float, str] = (0.0, "Starting")
        self._recorded: tuple[float, str] | None = None
        self._beaten = self._renewed = 0.0

    def has_ended(self) -> bool:
        """Also pass on its progress, and end it if it was cancelled."""
        try:
            while self.worker.pipe.poll():
                message = self.worker.pipe.recv()
                if isinstance(message, str):
                    self._fail(message)
                    return True
                self._progress = message
        except (EOFError, OSError):
            self.stop(_KILLED)
            return True
        try:
            if self._beat():
                return False
            self.stop("")
        except Exception as error:
            self.stop(explain(error))
        return True

    def stop(self, reason: str) -> None:
        self.worker.end()
        self._fail(reason)

    def _beat(self) -> bool:
        """Whether the job may go on."""
        now = time.monotonic()
        if now - self._beaten < _BEAT_SECONDS:
            return True
        self._beaten = now
        if self._progress != self._recorded or now - self._renewed > _RENEW_SECONDS:
            self._lease.renew(self._database, *self._progress)
            self._recorded, self._renewed = self._progress, now
        return not self._lease.was_withdrawn(self._database)

    def _fail(self, reason: str) -> None:
        """No effect on a job that is done or cancelled."""
        with suppress(sqlite3.Error):  # on a full disk, the lease runs out instead
            self._lease.fail(self._database, reason)


def _forks() -> bool:
    return kernels.processes.get_start_method() == "fork"


def _load_kernels() -> None:
    with suppress(Exception), threadpool_limits(1):  # a job meets any fault again, and reports it
        kernels.load()


def _work(home: Path, pipe: Connection, forked: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the runner ends it
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_die_with_runner, daemon=True).start()
    # Pages come first; but a job that is starved may be holding the index's lock.
    if sys.platform == "win32":
        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
    else:
        os.nice(5)
    if not forked:
        _load_kernels()
    with suppress(EOFError, ConnectionError):  # the runner is gone
        while lease := pipe.recv():
            if forked and lease.low_priority:
                os.nice(5)  # which cannot be undone for a next job
            pipe.send(_attempt(home, lease, _reporting_to(pipe)))


def _attempt(home: Path, lease: Lease, progress: Progress) -> str:
    try:
        with threadpool_limits(1):
            run_task(Database(home), lease, progress)
    except Exception as error:
        return explain(error)
    return ""


def run_task(database: Database, lease: Lease, progress: Progress) -> None:
    job = RunningJob(database, lease, progress)
    with at_most_threads(job.threads):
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
