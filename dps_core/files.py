"""Writing files whole or not at all, and tables whose text stays text in a spreadsheet."""

import io
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

# A spreadsheet runs a cell that starts with one of these, unless the cell is a plain number.
_FORMULA_START = r"^(?![-+]?\d+(?:\.\d+)?$)(?=[-=+@\t\r])"


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path`, which only its owner can then read."""
    if not path.parent.is_dir():
        raise FileNotFoundError(2, "No such folder", str(path.parent))
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)


def csv_bytes(table: "pd.DataFrame") -> bytes:
    """`table` as CSV, with an apostrophe before any text that a spreadsheet would run."""
    safe = table.copy()
    for name in table.select_dtypes(exclude=["number", "bool"]):
        safe[name] = table[name].astype("string").str.replace(_FORMULA_START, "'", regex=True)
    safe.columns = table.columns.astype(str).str.replace(_FORMULA_START, "'", regex=True)
    return safe.to_csv(index=False, lineterminator="\n").encode()


def excel_bytes(sheets: Mapping[str, "pd.DataFrame"]) -> bytes:
    """A workbook with a sheet for each table."""
    import pandas as pd

    workbook = io.BytesIO()
    as_text = {"options": {"strings_to_formulas": False, "strings_to_urls": False}}
    with pd.ExcelWriter(workbook, engine="xlsxwriter", engine_kwargs=as_text) as writer:
        for name, table in sheets.items():
            table.to_excel(writer, sheet_name=name, index=False)
    return workbook.getvalue()
