"""Every shape of table and every way of telling the time."""

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from dps_core.cohort.read import read_cohort
from dps_core.errors import InputError
from tests.cohort.studies import tidy

TABLE = tidy().drop(columns="diagnosis")
STEP = TABLE.groupby("subject").cumcount()
ENTRY = TABLE.groupby("subject")["age"].transform("first")


def ages(reading):
    return pytest.approx(reading.cohort.visits["age"].tolist(), abs=0.005)


def test_a_row_a_measurement(read):
    long = tidy().melt(["subject", "age", "diagnosis"], var_name="marker")
    reading = read(long.sample(frac=1, random_state=0))
    assert_frame_equal(reading.cohort.visits, tidy())
    assert reading.report.empty


@pytest.mark.parametrize("spelling", ["{}_w{}", "{}.{}", "v{1}_{0}", "{}{}"])
def test_a_row_a_subject_with_an_age_at_each_wave(read, spelling):
    wide = TABLE.assign(wave=STEP + 1).drop(index=3).pivot(index="subject", columns="wave")
    wide.columns = [spelling.format(*parts) for parts in wide.columns]
    reading = read(wide.reset_index())
    assert_frame_equal(reading.cohort.visits, TABLE.drop(index=3).reset_index(drop=True))
    assert reading.report.empty


def test_a_row_a_subject_with_the_time_in_the_names(read):
    text = "id,age,sex,MMSE_0,MMSE_12,FAQ_0,FAQ_12\na,70,F,28,26,1,2\nb,80,M,25,NA,5,\n"
    with pytest.raises(InputError, match="--time-unit"):
        read(text)
    expected = [["a", 70, 28, 1, "F"], ["a", 71, 26, 2, "F"], ["b", 80, 25, 5, "M"]]
    assert read(text, time_unit="months").cohort.visits.to_numpy().tolist() == expected
    stated = text.replace("_0", "_bl").replace("_12", "_m12")
    assert read(stated).cohort.visits.to_numpy().tolist() == expected


def test_numbered_markers_do_not_make_a_table_wide(read):
    table = TABLE.rename(columns={"MMSE": "score_1", "volume": "score_2"})
    assert read(table).cohort.marker_names == ["score_1", "score_2"]


@pytest.mark.parametrize("age", ["age", "baseline_age", "Age at baseline"])
@pytest.mark.parametrize(
    ("time", "half_a_year"),
    [
        ("months", 6),
        ("Visit Month", 6),
        ("days_since_baseline", 182.6),
        ("week", 26.1),
        ("Time (years)", 0.5),
    ],
)
def test_a_baseline_age_and_an_offset(read, age, time, half_a_year):
    table = TABLE.drop(columns="age").assign(**{age: ENTRY, time: STEP * half_a_year})
    reading = read(table)
    assert TABLE["age"].tolist() == ages(reading)
    assert reading.cohort.marker_names == ["MMSE", "volume"]


def test_an_age_at_each_visit_gets_no_offset_added(read):
    reading = read(TABLE.assign(months=STEP * 6, visit=STEP, date="01/02/2020"))
    assert_frame_equal(reading.cohort.visits, TABLE)


def test_whole_ages_are_told_apart_by_the_offset(read):
    assert ages(read("id,age,months,x\n1,70,0,1\n1,70,6,2\n1,71,12,3\n")) == [70, 70.5, 71]


def test_time_since_entry_alone(read):
    for table in (TABLE.drop(columns="age").assign(years=STEP / 2), TABLE.assign(age=STEP / 2)):
        reading = read(table)
        assert (STEP / 2).tolist() == ages(reading)
        assert not reading.cohort.time_is_age


def test_an_age_that_never_changes_asks_for_the_time(read):
    with pytest.raises(InputError, match=r"same time.*--time"):
        read(TABLE.assign(age=ENTRY, visit=STEP))


def test_ages_in_another_unit(read):
    with pytest.raises(InputError, match="--age-unit"):
        read(TABLE.assign(age=TABLE["age"] * 12))
    assert TABLE["age"].tolist() == ages(
        read(TABLE.assign(age=TABLE["age"] * 12), age_unit="months")
    )


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y"),
        *("%d-%b-%Y", "%d%b%Y", "%B %d, %Y", "%Y-%m-%dT10:30:00Z", "%m/%Y"),
    ],
)
def test_birth_and_visit_dates(read, spelling):
    dates = pd.to_datetime(["2019-03-15", "2020-09-15", "1931-03-15"]).strftime(spelling)
    table = pd.DataFrame({"id": 1, "Visit date": dates[:2], "DOB": dates[2], "x": [1, 2]})
    assert ages(read(table)) == [88, 89.505]


def test_dates_that_read_both_ways_are_never_guessed(read):
    text = "id,age,date,x\n1,70,01/02/2020,1\n1,70,01/08/2020,2\n"
    with pytest.raises(InputError, match=r"--date-order day-first\|month-first"):
        read(text)
    assert ages(read(text, date_order="day-first")) == [70, 70.498]
    assert ages(read(text, date_order="month-first")) == [70, 70.016]
    with pytest.raises(InputError, match="can only be day-first"):
        read(text.replace("01/08", "21/08"), date_order="month-first")


def test_a_date_in_three_columns_is_not_an_offset(read):
    text = "id,age,year,month,day,x\n1,70,2020,11,1,1\n1,70,2021,5,2,2\n"
    assert ages(read(text)) == [70, 70.498]


def test_a_frame_indexed_by_subject_and_time():
    indexed = TABLE.rename(columns={"subject": "ID", "age": "TIME"}).set_index(["ID", "TIME"])
    assert_frame_equal(read_cohort(indexed).visits, TABLE)


def test_markers_called_test_and_score_do_not_make_a_table_long(read):
    table = TABLE.rename(columns={"MMSE": "score", "volume": "test"})
    assert read(table).cohort.marker_names == ["score", "test"]


def test_an_age_that_the_dates_replace_is_no_covariate(read):
    text = "id,age,dob,date,x\n1,70,1950-01-01,2020-07-02,1\n1,70,,2021-07-02,2\n"
    assert ages(read(text + "2,80,1940-01-01,2020-01-01,3\n")) == [70.5, 71.5, 80]
