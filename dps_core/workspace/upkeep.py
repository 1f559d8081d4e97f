"""Clearing away what a killed process left behind."""

import shutil
import time
from contextlib import suppress
from pathlib import Path

from dps_core.workspace.database import Database

_ABANDONED_SECONDS = 15 * 60


def sweep(database: Database) -> None:
    """Remove files that no cohort refers to. It is safe while other processes work."""
    # Folders move into place within a transaction, so none is on its way now.
    with database.transaction():
        readings = dict(map(tuple, database.rows("SELECT id, reading FROM cohorts")))
        strays = [
            part if cohort.name in readings else cohort
            for cohort in database.home.glob("cohorts/*")
            for part in [cohort / "upload", *cohort.glob("*")]
            if cohort.name not in readings or part.name not in ("upload", readings[cohort.name])
        ]
    for folder in {*strays, *filter(_abandoned, database.home.glob("drafts/*"))}:
        shutil.rmtree(folder, ignore_errors=True)


def _abandoned(draft: Path) -> bool:
    with suppress(FileNotFoundError):
        touched = max(path.stat().st_mtime for path in [draft, *draft.rglob("*")])
        return time.time() - touched > _ABANDONED_SECONDS
    return False
