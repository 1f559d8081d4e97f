"""Which job runs next, and the lease under which it runs. One queue serves every web worker."""

import shutil
import sqlite3
import time
from dataclasses import dataclass

from dps_core.workspace.accounts import Account
from dps_core.workspace.database import Database, new_id

LEASE_SECONDS = 15.0
_LEAST_FREE_BYTES = 1_000_000
INTERRUPTED = (
    "This job was interrupted: the server was restarted, or ran out of memory or disk space."
)


@dataclass(frozen=True)
class Lease:
    """The right to run a job. A job that is cancelled, deleted, expired or retried voids it."""

    job_id: str
    token: str
    account: Account
    low_priority: bool
    free_cores: int  # when it began, its own included

    def holds(self, database: Database) -> bool:
        query = "SELECT 1 FROM jobs WHERE id = :id AND lease = :token AND state = 'running'"
        return bool(database.row(query, id=self.job_id, token=self.token))

    def was_withdrawn(self, database: Database) -> bool:
        """Whether the job's process must be ended. One that is done may still be tidying up."""
        query = (
            "SELECT 1 FROM jobs WHERE id = :id AND lease = :token AND state IN ('running', 'done')"
        )
        return not database.row(query, id=self.job_id, token=self.token)

    def renew(self, database: Database, fraction: float, step: str) -> None:
        expires = time.time() + LEASE_SECONDS
        self._update(database, fraction=fraction, message=step, lease_expires=expires)

    def fail(self, database: Database, reason: str) -> None:
        self._update(database, state="failed", message=reason, ended=time.time())

    def _update(self, database: Database, **values: object) -> None:
        with database.transaction():
            if self.holds(database):
                database.update("jobs", self.job_id, **values)


def has_work(database: Database, cores: int) -> bool:
    """Whether a job is waiting that could start now."""
    return _next_job(database, cores) is not None and not _disk_is_full(database)


def why_waiting(database: Database) -> str:
    if _disk_is_full(database):
        return "The server's disk is full. This job starts when there is space."
    return "It starts when a core is free."


def claim(database: Database, cores: int) -> Lease | None:
    with database.transaction():
        expire_leases(database)
        row = _next_job(database, cores)
        if row is None:
            return None
        token, now = new_id(), time.time()
        lease = {"lease": token, "lease_expires": now + LEASE_SECONDS}
        database.update("jobs", row["id"], state="running", started=now, **lease)
    return Lease(
        row["id"], token, Account(row["owner"], row["name"]), bool(row["low_priority"]), row["free"]
    )


def expire_leases(database: Database) -> None:
    database.rows(
        "UPDATE jobs SET state = 'failed', message = :reason, ended = lease_expires "
        "WHERE state = 'running' AND lease_expires < :now",
        reason=INTERRUPTED,
        now=time.time(),
    )


def _disk_is_full(database: Database) -> bool:
    return shutil.disk_usage(database.home).free < _LEAST_FREE_BYTES


def _next_job(database: Database, cores: int) -> sqlite3.Row | None:
    """Users take turns. Jobs of low priority leave a core free, so a fit seldom waits."""
    return database.row(
        """
        WITH running AS (SELECT * FROM jobs WHERE state = 'running' AND lease_expires >= :now)
        SELECT job.id, job.owner, job.low_priority, accounts.name,
            :cores - (SELECT count(*) FROM running) AS free
        FROM jobs AS job JOIN accounts ON accounts.id = job.owner
        WHERE job.state = 'queued'
            AND free > 0
            AND (NOT job.low_priority OR (SELECT total(low_priority) FROM running) < :spare)
        ORDER BY job.low_priority,
            (SELECT count(*) FROM running WHERE owner = job.owner),
            (SELECT max(started) FROM jobs WHERE owner = job.owner),
            job.created
        LIMIT 1
        """,
        now=time.time(),
        cores=cores,
        spare=max(1, cores - 1),
    )
