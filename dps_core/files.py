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
    from xlsxwriter import Workbook

    content = io.BytesIO()
    with Workbook(content, {"in_memory": True, "nan_inf_to_errors": True}) as workbook:
        for name, table in sheets.items():
            sheet = workbook.add_worksheet(name)
            # Left to itself, the writer makes a formula of "{=...}" whatever its options say.
            sheet.add_write_handler(str, type(sheet).write_string)
            for place, (title, cells) in enumerate(table.items()):
                values = cells.astype(object).where(cells.notna(), None).tolist()
                sheet.write_column(0, place, [str(title), *values])
    return content.getvalue()
