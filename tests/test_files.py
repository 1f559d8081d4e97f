import io
import zipfile

import pandas as pd
import pytest

from dps_core.files import csv_bytes, excel_bytes, write_atomically

FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", "{=1+1}", "https://example.org"]


def test_a_workbook_holds_the_table_and_no_formula():
    numbers = [1.5, None, -2, 0, 1e-9, 3]
    table = pd.DataFrame({"=id": FORMULAS, "value": numbers, "yes": [True, False] * 3})
    content = io.BytesIO(excel_bytes({"scores": table}))
    pd.testing.assert_frame_equal(pd.read_excel(content, engine="calamine"), table)
    sheet = zipfile.ZipFile(content).read("xl/worksheets/sheet1.xml")
    assert b"<f" not in sheet and b"hyperlink" not in sheet


def test_csv_disarms_formulas_and_leaves_numbers():
    table = pd.DataFrame({"=id": [*FORMULAS[:4], "-7"], "value": -1.5})
    lines = csv_bytes(table).decode().splitlines()
    assert lines == ["'=id,value", *(f"'{text},-1.5" for text in FORMULAS[:4]), "-7,-1.5"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.json"
    write_atomically(path, b"old")
    with pytest.raises(TypeError):
        write_atomically(path, "not bytes")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
