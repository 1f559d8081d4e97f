from dataclasses import replace

import pytest

from dps_core.errors import InputError
from dps_core.evaluation.patient.sheet import Sheet, Unfinished, pasted_cells
from dps_core.files import csv_bytes

VISITS = [
    {"age": "72", "date": "2020-03-04", "diagnosis": "MCI", "CDRSB": "1.5", "TAU": ">300"},
    {"age": "73.5", "date": "2021-09-01", "diagnosis": "", "CDRSB": "2", "TAU": ""},
]


def load(model, text):
    return Sheet.of_visits(model, pasted_cells(text))[0]


@pytest.mark.parametrize("by_date", [False, True])
def test_downloaded_visits_load_again_as_they_were(dps_model, by_date):
    sheet = Sheet(by_date, {"birth_date": "1948-02-29"}, VISITS)
    loaded = load(dps_model, csv_bytes(sheet.table()).decode())
    assert loaded.by_date == by_date
    assert loaded.table()[sheet.table().columns].equals(sheet.table())


@pytest.mark.parametrize(
    "text",
    [
        "Age\tcdrsb\tDiagnosis\n73,5\t2,5\tmci\n\n72\t1\t\n",
        "Name\tAge\tCDRSB\tDiagnosis\tNotes\nJo\t72\t1\t\ttired\nJo\t73.5\t2.5\tMCI\twell",
        "\tVisit 1\tVisit 2\r\nAge\t72\t73.5\r\nDiagnosis\t\tMCI\r\nCDRSB\t1\t2.5\r\n",
    ],
)
def test_cells_from_a_spreadsheet_are_read_in_any_layout_and_spelling(model, text):
    sheet = load(model, text)
    cells = [(visit["age"], visit["CDRSB"], visit["diagnosis"]) for visit in sheet.visits]
    assert cells == [("72", "1", ""), ("73.5", "2.5", "MCI")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("subject,age,CDRSB\na,70,1\nb,71,1", "2 patients"),
        ("Name,age,CDRSB\nJo,70,1\nAl,71,1", "several patients"),
        ("age,CDRSB\n70,19", "CDRSB is 19"),
        ("date,birth_date,CDRSB\n01/02/2020,03/04/1950,1", "day/month.*year-month-day"),
        ("70\t1.5\n71\t2", "column"),
    ],
)
def test_a_table_that_cannot_be_loaded_says_why(dot_model, text, cause):
    with pytest.raises(InputError, match=cause):
        load(dot_model, text)


@pytest.mark.parametrize(
    ("sheet", "wanted"),
    [
        (Sheet(visits=[{"age": "70", "MMSE": ""}]), "at least one result"),
        (Sheet(visits=[VISITS[0], VISITS[1] | {"age": ""}]), "visit 2"),
        (Sheet(True, {"birth_date": ""}, VISITS), "date of birth"),
    ],
)
def test_an_unfinished_form_says_what_is_missing(sheet, wanted):
    with pytest.raises(Unfinished, match=wanted):
        sheet.finished_table()


def test_dates_give_ages_and_unknown_dates_lose_none():
    sheet = Sheet(False, {"birth_date": "1950-03-04"}, VISITS)
    assert [visit["age"] for visit in sheet.with_ages().visits] == ["70", "71.5"]
    assert replace(sheet, facts={}).with_ages().visits == VISITS


def test_another_version_of_a_test_is_not_carried_to_another_model(dot_model):
    other = dot_model.markers[0].model_copy(update={"version": "with behaviour and language"})
    changed = dot_model.model_copy(update={"markers": (other,)})
    sheet = Sheet(visits=[{"age": "72", "CDRSB": "2", "MMSE": "27"}])
    assert sheet.carried(dot_model, changed).visits == [{"age": "72", "MMSE": "27"}]
