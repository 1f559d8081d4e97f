"""Kill the whole server at random moments, and check all that it had acknowledged.

python benchmarks/kill.py [--kills 20] [--longest 12] [--seed 0]
"""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

import requests

from benchmarks import journey
from benchmarks.lab import Lab, report, temporary_lab
from benchmarks.visitor import Visitor
from dps_core.workspace.workspace import Workspace

USERS = 3


@dataclass
class User:
    """What the server has told one user that it has."""

    name: str
    workspace: Workspace
    visitor: Visitor
    uploads: dict[str, bytes] = field(default_factory=dict)
    cohorts: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)

    def work_until_cut_off(self) -> None:
        with suppress(requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
            for seed in count(len(self.uploads)):
                content = journey.cohort_file(self.name, 60, seed)
                cohort_id = self.visitor.upload("cohort", "cohort.csv", content)
                self.uploads[cohort_id] = content
                journey.confirm_columns(self.visitor, cohort_id)
                self.cohorts.append(cohort_id)
                self.models.append(journey.fit(self.visitor, cohort_id))

    def check(self) -> None:
        """Raise unless all that was acknowledged is there, and all that is there is whole."""
        cohorts, models = self.workspace.cohorts, self.workspace.models
        for cohort_id, content in self.uploads.items():
            assert cohorts.upload_path(cohort_id).read_bytes() == content
        for cohort_id in {*self.cohorts, *(entry.id for entry in cohorts.all() if entry.mapped)}:
            assert len(cohorts.load(cohort_id).visits) == cohorts.entry(cohort_id).visits
        for model_id in {*self.models, *(entry.id for entry in models.all())}:
            assert models.load(model_id).markers
        fits = [job for job in self.workspace.jobs.recent(-1) if job.task == "fit_dps"]
        assert sum(job.state == "done" for job in fits) == len(models.all())


def skip_waits(lab: Lab) -> None:
    """For dead jobs' leases, during which no job would start, and for a backlog of checks."""
    lab.database.rows("UPDATE jobs SET lease_expires = started WHERE state = 'running'")
    lab.database.rows("UPDATE jobs SET state = 'cancelled' WHERE state = 'queued' AND low_priority")


def settle(lab: Lab, users: list[User]) -> int:
    """Let every job end and retry those that failed. Give their number."""

    def nothing_under_way() -> bool:
        return not any(user.workspace.jobs.active() for user in users)

    journey.wait(users[0].visitor, nothing_under_way)
    failed = [
        (u, job) for u in users for job in u.workspace.jobs.recent(-1) if job.state == "failed"
    ]
    for user, job in failed:
        assert "interrupted" in job.message, job.message
        user.workspace.jobs.retry(job.id)
    journey.wait(users[0].visitor, nothing_under_way)
    return len(failed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20, choices=range(1, 101), metavar="1..100")
    parser.add_argument("--longest", type=float, default=12, help="most seconds before a kill")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    moments, users = random.Random(options.seed), []
    with temporary_lab(USERS) as lab:
        for _ in range(options.kills):
            skip_waits(lab)
            with ThreadPoolExecutor(USERS) as pool, lab.start() as server:
                users = users or [User(n, w, lab.visitor(n)) for n, w in lab.workspaces.items()]
                working = [pool.submit(user.work_until_cut_off) for user in users]
                time.sleep(moments.uniform(0.2, options.longest))
                server.kill()
            for user, work in zip(users, working, strict=True):
                work.result()
                user.check()
        with lab.start():  # the last kill's leases run out by themselves
            interrupted = settle(lab, users)
        for user in users:
            user.check()
        states, faults = lab.job_states(), lab.faults_logged()
        integrity = lab.database.rows("PRAGMA integrity_check")[0][0]
    kept = {
        part: sum(len(getattr(u, part)) for u in users) for part in ("uploads", "cohorts", "models")
    }
    report(
        [
            ("Kills", options.kills, None),
            *((f"Acknowledged {part}, all opened", size, size > 0) for part, size in kept.items()),
            ("Jobs shown as interrupted, then retried", interrupted, None),
            ("Jobs at the end", states, set(states) <= {"done", "cancelled"}),
            ("Faults in the log", faults, faults == 0),
            ("SQLite's integrity check", integrity, integrity == "ok"),
        ]
    )


if __name__ == "__main__":
    main()
