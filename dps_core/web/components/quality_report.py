"""What reading a file noted, dropped, merged and blanked."""

from collections.abc import Sequence
from typing import Any

import dash_mantine_components as dmc
import pandas as pd

from dps_core.cohort.quality import summarise
from dps_core.web.components.layout import note
from dps_core.web.components.tables import data_table

_HEADINGS = {
    "count": "Count",
    "action": "What happened",
    "column": "Column",
    "reason": "Why",
    "lines": "Lines in the file",
}


def remarks(notes: Sequence[str]) -> list[dmc.List]:
    """Notes that only repeat a row of the report are left out."""
    notes = [text for text in notes if not text.startswith(("Row ", "Cell "))]
    return [dmc.List([dmc.ListItem(text) for text in notes], size="sm")] if notes else []


def quality_report(report: pd.DataFrame) -> Any:
    if report.empty:
        return note("No row was dropped or merged, and no cell was blanked.")
    table = summarise(report)[list(_HEADINGS)].rename(columns=_HEADINGS)
    return data_table(table[:300], "Quality report")
