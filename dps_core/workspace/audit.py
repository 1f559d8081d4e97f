"""Who did what to which cohort or model. It holds IDs, never a name of a file or a value."""

import time
from typing import TYPE_CHECKING

from dps_core.workspace.database import Database

if TYPE_CHECKING:
    import pandas as pd

COMMAND_LINE = "(command line)"
_ONE_VIEW_SECONDS = 10 * 60


def record(
    database: Database, account: str, action: str, kind: str = "", item: str = "", detail: str = ""
) -> None:
    entry = {"account": account, "action": action, "kind": kind, "item": item, "detail": detail}
    database.insert("audit", time=time.time(), **entry)


def record_view(database: Database, account: str, kind: str, item: str) -> None:
    """A page reads its cohort many times; views close together count as one."""
    seen = database.row(
        "SELECT 1 FROM audit WHERE item = :item AND time > :since "
        "AND account = :account AND action = 'viewed'",
        item=item,
        since=time.time() - _ONE_VIEW_SECONDS,
        account=account,
    )
    if not seen:
        record(database, account, "viewed", kind, item)


def entries(database: Database, limit: int = -1) -> "pd.DataFrame":
    """The log, newest first."""
    import pandas as pd

    rows = database.rows(
        "SELECT strftime('%Y-%m-%d %H:%M:%S', time, 'unixepoch'), account, action, kind, item, "
        "detail FROM audit ORDER BY rowid DESC LIMIT :limit",
        limit=limit,
    )
    columns = ["time (UTC)", "account", "action", "kind", "ID", "detail"]
    return pd.DataFrame(map(tuple, rows), columns=columns)
