import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from dps_core.cohort.cohort import Covariate, Marker
from dps_core.cohort.patient_rows import columns_taken
from dps_core.cohort.patients import BATCH_ROWS, NO_VALUES, NO_VISITS, read_patients
from dps_core.cohort.plausible import implausible
from dps_core.cohort.read import read_cohort
from dps_core.cohort.scales import known_scale
from dps_core.errors import InputError
from tests.cohort.studies import adnimerge, tidy

MARKERS = (known_scale("MMSE"), Marker(name="volume", unit="mm³"))
SEX = Covariate(name="sex", levels=("F", "M"))
USUAL = {"MMSE": (12, 30), "volume": (4000, 9000)}


def patients(source, **options):
    return read_patients(source, MARKERS, (SEX,), ("CN", "AD"), USUAL, **options)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("71,88,7000,F", "MMSE is 88: must be 0 to 30"),
        ("71,0.83,7000,F", "MMSE is 0.83"),
        ("71,25,7.1,F", "volume is 7.1: far from the model's cohort (4000 to 9000 mm³)"),
        ("71,25,-4,F", "volume is -4"),
        ("71,high,7000,F", "MMSE is high: text"),
        ("710,25,7000,F", "impossible age"),
        (",25,7000,F", "time cannot be worked out"),
        ("70,21,,F", "MMSE is 26: conflicts"),
    ],
)
def test_one_impossible_value_refuses_one_patient(write, row, reason):
    found = patients(write(f"subject,age,MMSE,volume,sex\nb,70,26,,F\nb,{row}\na,70,0,1500,m\n"))
    assert found.cohort.visits.drop(columns="diagnosis").to_numpy().tolist() == [
        ["a", 70, 0, 1500, "M"]
    ]
    table = found.with_refused(found.cohort.visits[["subject", "age"]].assign(score=1.0))
    assert table["reason"][0] == ""
    assert table["reason"][1:].str.contains(reason, regex=False).all()
    assert table["score"][1:].isna().all()
    assert len(table) == 2 + (not row.startswith("70,"))


def test_blanks_absent_columns_and_unknown_levels():
    table = pd.DataFrame(
        {"subject": [1, 2, 3], "age": 70, "MMSE": [20, None, 20], "sex": list("FFX")}
    )
    found = patients(table)
    assert found.reasons(pd.Series(["4", "3", "2", "1"])).tolist() == [
        NO_VISITS,
        "sex is X: must be one of F, M.",
        NO_VALUES,
        "",
    ]
    assert found.notes == ("Absent, so counted as blank: volume.",)
    assert found.cohort.visits["volume"].dtype == float
    assert patients(table[1:2]).cohort.visits.empty


def test_a_form_typed_by_hand():
    cells = pd.DataFrame(
        {
            "Date": ["13/06/2020", "13/06/2021"],
            "Birth date": ["13/06/1950", ""],
            "mmse score": ["27,5", ""],
            "Volume": [">9000", "7 100"],
            "dx": ["normal", "unsure"],
        }
    )
    cohort = patients(cells).cohort
    assert cohort.visits["age"].tolist() == pytest.approx([70, 71], abs=0.01)
    assert cohort.visits.iloc[0, 2:5].tolist() == ["CN", 27.5, 9000]
    assert cohort.censoring["volume"].tolist() == [1, 0]
    assert columns_taken(cells, MARKERS)["MMSE"] == "mmse score"
    with pytest.raises(InputError, match='no "subject" column'):
        patients(cells.assign(Kennung=["a", "b"]))


def test_the_studys_own_file_and_a_cohort_give_the_same(write):
    path = write(adnimerge(6))
    cohort = read_cohort(path, markers="Hippocampus/ICV,ABETA,MMSE", covariates="APOE4,PTGENDER")
    for source in (path, cohort):
        found = read_patients(source, cohort.markers, cohort.covariates, cohort.diagnoses)
        assert_frame_equal(found.cohort.visits, cohort.visits)
        assert_frame_equal(found.cohort.censoring, cohort.censoring)
    assert_frame_equal(found.times(path), cohort.visits[["subject", "age"]])


def test_ages_and_times_since_entry_are_not_mixed():
    with pytest.raises(InputError, match="needs each visit's age"):
        patients(pd.DataFrame({"subject": 1, "months": [0, 6], "MMSE": 20}))
    found = patients(
        pd.DataFrame({"subject": [1, 2], "age": [0, 70], "MMSE": 20}), time_is_age=False
    )
    assert found.refused["subject"].tolist() == ["2"]


def test_times_keep_their_order_and_nothing_else_is_read(write):
    read_times = patients(write("subject,age,MMSE\na,70,20\n")).times
    times = read_times(write("Planned\nSubject;AGE;MMSE\nb;72,5;x\n\n007;70;88\nb;72,5;1\n"))
    assert times.to_numpy().tolist() == [["b", 72.5], ["007", 70], ["b", 72.5]]
    assert read_times(pd.DataFrame({"subject": [7.0], "age": 70}))["subject"].tolist() == ["7"]
    with pytest.raises(InputError, match="line 3"):
        read_times(write("subject,age\na,70\na,\n"))
    with pytest.raises(InputError, match="Dates alone"):
        read_times(write("subject,baseline_age,date\na,70,2030-01-01\n"))


def test_batches_cover_each_time_once_with_its_own_visits():
    table = tidy(400).assign(volume=7000)
    table.loc[0, "MMSE"] = 88
    times = patients(table).times(table.sample(frac=0.8, random_state=0))
    seen = []
    for cohort, rows in patients(table).batches(times):
        assert set(cohort.visits["subject"]) == set(times["subject"][rows])
        assert len(cohort.visits) == 4 * cohort.visits["subject"].nunique()
        assert len(rows) < BATCH_ROWS + 4
        seen += list(rows)
    assert sorted(seen) == list(np.flatnonzero(times["subject"] != "P00000"))


@pytest.mark.parametrize(
    ("usual", "possible", "impossible"),
    [
        ((8000, 120_000), [3000, 200_000], [40, 0]),  # ventricles, mm³
        ((4, 9), [2, 12], [7000, -99]),  # hippocampi, mL
        ((2, 4.7), [1.1, 8], [35]),  # albumin, g/dL
        ((0.3, 25), [0.05, 60], [9999]),  # bilirubin
        ((10, 40), [0, 1, 55], [999]),  # a count of words
        ((0.05, 1), [0, 0.001, 1.1], [24]),  # a rescaled score
        ((-3, 3), [-9, 12], [-999]),
    ],
)
def test_extreme_is_not_impossible(usual, possible, impossible):
    found = implausible(Marker(name="x"), usual, np.array([*possible, *impossible], float))
    assert found.tolist() == [False] * len(possible) + [True] * len(impossible)


def test_an_enrolment_row_gives_its_facts_and_refuses_nobody(write):
    found = patients(write("subject,age,MMSE,sex\na,,,F\na,70,20,\nb,,,M\n"))
    assert found.cohort.visits[["subject", "sex"]].to_numpy().tolist() == [["a", "F"]]
    assert found.refused[["subject", "reason"]].to_numpy().tolist() == [["b", NO_VALUES]]
