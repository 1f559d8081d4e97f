"""What to tell the user, and what to log, when something fails."""

import errno
import logging
import sqlite3
import traceback

from dps_core.errors import InputError
from dps_core.workspace.database import new_id

DISK_FULL = "The server's disk is full. Free some space, then try again."

logger = logging.getLogger("dps")


def explain(error: BaseException) -> str:
    """A message for the user. A fault of ours is logged without its text, which may quote data."""
    if isinstance(error, InputError):
        return str(error)
    if _disk_is_full(error):
        logger.error("The disk is full.")
        return DISK_FULL
    if isinstance(error, MemoryError):
        return "The server ran out of memory."
    reference = new_id()[:8]
    frames = "".join(traceback.format_tb(error.__traceback__))
    logger.error("Unexpected %s, reference %s\n%s", type(error).__name__, reference, frames)
    return (
        f"DPS met a fault of its own ({type(error).__name__}). "
        f"The server's log has the details, under the reference {reference}."
    )


def _disk_is_full(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
