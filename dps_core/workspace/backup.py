"""A whole workspace as one zip file, taken while the server runs."""

import shutil
import tempfile
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from dps_core.errors import InputError
from dps_core.workspace import audit
from dps_core.workspace.database import INDEX_FILE, Database
from dps_core.workspace.upkeep import sweep


def back_up(database: Database, target: Path) -> None:
    """Write `target`, which only its owner can read. The secret is left out."""
    if not target.parent.is_dir():
        raise InputError(f"There is no folder {target.parent} for the backup.")
    with (
        database.draft() as frozen,
        tempfile.TemporaryDirectory(dir=target.parent, prefix=".draft-") as beside,
    ):
        _freeze(database, frozen)
        draft = Path(beside, "backup.zip")
        draft.touch(mode=0o600)
        with zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for path in sorted(frozen.rglob("*")):
                archive.write(path, path.relative_to(frozen))
                frozen.touch()  # or a long backup would look abandoned
        draft.replace(target)


def restore(source: Path, home: Path) -> None:
    """Fill a workspace folder that is absent or empty."""
    if home.exists() and any(path.name != "lost+found" for path in home.iterdir()):
        raise InputError(
            f"{home} is not empty, and a restore overwrites nothing. "
            "Move it away, or set DPS_HOME to a new folder."
        )
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Unpacked inside the folder, which may be a mount point.
    with tempfile.TemporaryDirectory(dir=home) as unpacked:
        _unpack(source, Path(unpacked))
        _reopen(Database(Path(unpacked)))
        for path in sorted(Path(unpacked).iterdir(), key=lambda path: path.name == INDEX_FILE):
            shutil.move(path, home)


def _freeze(database: Database, frozen: Path) -> None:
    """A file is never changed in place, so a hard link is a copy of it as it is now."""
    audit.record(database, audit.COMMAND_LINE, "backed up")
    with database.transaction():
        (frozen / INDEX_FILE).write_bytes(database.snapshot())
        for cohort_id, reading in database.rows("SELECT id, reading FROM cohorts"):
            for part in filter(None, ("upload", reading)):
                folder = Path("cohorts", cohort_id, part)
                shutil.copytree(database.home / folder, frozen / folder, copy_function=_link)


def _link(source: str, target: str) -> None:
    with suppress(FileNotFoundError):  # a result of a model that has just been deleted
        Path(target).hardlink_to(source)


def _unpack(source: Path, folder: Path) -> None:
    try:
        with zipfile.ZipFile(source) as archive:
            archive.getinfo(INDEX_FILE)
            archive.extractall(folder)
    except (zipfile.BadZipFile, zlib.error, KeyError):
        raise InputError(f"{source} is not a DPS backup, or it is damaged.") from None


def _reopen(database: Database) -> None:
    with database.transaction():
        database.rows("DELETE FROM sessions")
        database.rows("UPDATE jobs SET lease_expires = started WHERE state = 'running'")
        audit.record(database, audit.COMMAND_LINE, "restored")
    sweep(database)
