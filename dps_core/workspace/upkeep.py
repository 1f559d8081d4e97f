"""Clearing away deleted cohorts, and what a killed process left behind."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from dps_core.workspace.database import Database

_ABANDONED_SECONDS = 15 * 60


def sweep(database: Database) -> None:
    """Remove files that no cohort refers to. It is safe while other processes work."""
    # A cohort's folder moves into place within a transaction, so none is on its way now.
    with database.transaction():
        readings = dict(map(tuple, database.rows("SELECT id, reading FROM cohorts")))
        orphans = [path for path in database.home.glob("cohorts/*") if path.name not in readings]
        drafts = [
            path
            for path in [*database.home.glob("drafts/*"), *database.home.glob("cohorts/*/*")]
            if path.name not in ("upload", readings.get(path.parent.name))
        ]
    for folder in [*orphans, *filter(_abandoned, drafts)]:
        shutil.rmtree(folder, ignore_errors=True)


def _abandoned(draft: Path) -> bool:
    with suppress(FileNotFoundError):
        touched = max(path.stat().st_mtime for path in [draft, *draft.rglob("*")])
        return time.time() - touched > _ABANDONED_SECONDS
    return False
