"""Who is who, what each column is, and which numbers are no values."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from dps_core.cohort.mapping import Mapping, Question
from dps_core.cohort.read import read_cohort
from dps_core.errors import InputError
from tests.cohort.studies import tidy

TABLE = tidy()
STEP = TABLE.groupby("subject").cumcount()
PERSON = np.arange(len(TABLE)) // 4


def subjects(reading):
    return reading.cohort.visits["subject"].unique().tolist()


def test_nonmem_counts_an_id_that_comes_back_as_another_person(read):
    text = "ID,TIME,DV\n1,0,1\n1,1,2\n2,0,3\n2,1,4\n1,2,5\n1,3,6\n"
    assert subjects(read(text, time_unit="years")) == ["1", "1 (2)", "2"]
    assert subjects(read(text, time_unit="years", reused_ids="same")) == ["1", "2"]


def test_an_id_that_comes_back_with_another_sex_is_asked_about(read):
    table = TABLE.assign(sex=np.where(PERSON < 6, "f", "m")).replace("P00011", "P00000")
    with pytest.raises(Question, match=r"line 46.*--reused-ids different\|same"):
        read(table)
    assert len(subjects(read(table, reused_ids="different"))) == 12


def test_na_among_regular_ids_is_no_subject(read):
    reading = read(TABLE.assign(subject=TABLE["subject"].mask(TABLE.index.isin([0, 9]), "NA")))
    assert len(subjects(reading)) == 12
    assert reading.report["reason"].tolist() == ["no subject"] * 2


def test_an_id_has_one_unicode_form(read):
    assert subjects(read("id,age,x\nZo\u00eb,70,1\nZoe\u0308,71,2\n")) == ["Zo\u00eb"]


def test_a_mistyped_birth_date_is_outvoted_or_blamed(read):
    born = {"a": ["1950", "1905", "1950", "1950"], "b": ["1940", "1904"], "c": ["2940"] * 2}
    lines = [
        f"{name},{year}-01-20,{2020 + i}-01-20,{i}"
        for name, years in born.items()
        for i, year in enumerate(years)
    ]
    reading = read("\n".join(["id,dob,date,x", *lines]))
    assert reading.cohort.visits["age"].round().tolist() == [70, 71, 72, 73]
    assert reading.report["reason"].str.startswith('"dob"').tolist() == [True] * 4
    assert '"dob" differs from the subject\'s other rows on line 3' in reading.cohort.notes[0]
    with pytest.raises(Question, match='no age, since "dob" differs'):
        read("\n".join(["id,dob,date,x", *lines[3:]]))


def test_a_code_that_shows_in_one_column_is_blanked_in_all(read):
    rng = np.random.default_rng(0)
    table = TABLE.assign(
        flag=STEP % 2.0, enzyme=rng.lognormal(5, 1.5, len(TABLE)), educ=PERSON + 8.0
    ).assign(change=rng.integers(-6, 6, len(TABLE)) * 1.0)
    table.loc[0, "change"] = -4
    table.loc[[1, 6, 11], ["diagnosis", "volume", "flag", "enzyme", "educ"]] = None
    coded = read(table.to_csv(index=False, na_rep="-4")).cohort
    assert_frame_equal(coded.visits, read(table).cohort.visits)
    assert "In change it could be a value" in coded.notes[0]


def test_a_code_among_words_is_no_category(read):
    table = TABLE.assign(sex=np.array(["F", "M", "-9", "-9"])[PERSON % 4])
    table.loc[:1, "diagnosis"] = ["99", "Refused"]
    cohort = read(table).cohort
    assert (cohort.covariates[0].levels, cohort.diagnoses) == (("F", "M"), ("CN", "MCI", "AD"))


def test_pbc_with_a_code_for_every_blank(shared_data, write):
    path = shared_data / "cohorts/pbcseq.csv"
    coded = write(pd.read_csv(path).to_csv(index=False, na_rep="-4"))
    assert_frame_equal(read_cohort(coded).visits, read_cohort(path).visits)


def test_naccs_codes_in_columns_that_its_preset_does_not_list(read):
    table = TABLE[["subject", "age"]].set_axis(["NACCID", "NACCAGE"], axis=1)
    table = table.assign(UDSVERFC=np.arange(48) % 41, BPSYSL=np.arange(48) + 90, SPAN=STEP + 6)
    table.loc[0, ["UDSVERFC", "BPSYSL"]] = [96, 777]
    report = read(table, markers="UDSVERFC,BPSYSL,SPAN").report
    assert report["value"].tolist() == ["96", "777"]


def test_what_is_neither_a_marker_nor_a_covariate(read):
    others = {
        "n": STEP + 1,
        "line": TABLE.index,
        "symptoms___2": STEP % 2,
        "on_treatment": STEP // 2,
        "DEATH": PERSON % 2,
        "age_stroke": TABLE.groupby("subject")["age"].transform("max") + 3,
        "stroke": PERSON % 2,
    }
    cohort = read(TABLE.assign(**others)).cohort
    assert_frame_equal(cohort.visits, TABLE)
    assert all(name in " ".join(cohort.notes) for name in others)


def test_answers_grades_and_counts_that_change_are_markers(read):
    falls = np.where(STEP + PERSON % 3 > 2, "Yes", "no")
    table = TABLE.assign(falls=falls, grade=(STEP + PERSON) // 4, lesions=STEP * (PERSON % 4))
    table["brain_age"] = 70 + TABLE["MMSE"] % 7
    cohort = read(table, keep=["MMSE>=0"]).cohort
    assert cohort.marker_names == ["MMSE", "volume", "falls", "grade", "lesions", "brain_age"]
    assert cohort.visits["falls"].tolist() == (falls == "Yes").tolist()


def test_a_stated_direction_outranks_a_scales(write, dps, tmp_path):
    path, saved = write(TABLE), tmp_path / "mapping.json"
    options = ["--higher-is-worse", "mmse", "--save-mapping", saved]
    dps("convert", path, "-o", tmp_path / "tidy.csv", *options)

    def directions(*mapping, **roles):
        markers = read_cohort(path, *mapping, **roles).markers
        return [(marker.worsens, marker.direction_stated) for marker in markers]

    assert directions() == [("down", False), (None, False)]
    assert directions(saved, lower_is_worse=["volume"]) == [("up", True), ("down", True)]
    assert directions(saved, lower_is_worse="MMSE")[0] == ("down", True)
    with pytest.raises(InputError, match="both when higher and when lower"):
        Mapping().changed(higher_is_worse="x", lower_is_worse="x")
    with pytest.raises(InputError, match='no column "size"'):
        directions(higher_is_worse="size")


@pytest.mark.parametrize(
    ("name", "values", "upper", "worsens"),
    [
        ("Trails A", [40, 90, 170, 210], None, "up"),
        ("TMT_B", [80, 120, 300, 300], 300, "up"),
        ("Boston", [28, 45, 60, 60], 60, "down"),
        ("Boston (0-30)", [20, 22, 25, 28], 30, "down"),
        ("ADAS", [5, 12, 30, 44], None, "up"),
        ("UPDRS3", [5, 12, 30, 44], None, "up"),
        ("ABETA", [1.05, 1.2, 1.4, 1.8], None, None),
        ("ABETA", [600, 800, 1100, 1500], None, "down"),
        ("amyloid_SUVR", [1.05, 1.2, 1.4, 1.8], None, "up"),
        ("BVRT", [2, 5, 9, 22], None, None),
        ("BVRT errors", [2, 5, 9, 22], None, "up"),
        ("PHQ-9 total", [0, 4, 9, 22], None, "up"),
        ("PHQ-9 total", [-1.3, -0.4, 0.2, 1.5], None, None),
        ("Barthel index", [35, 60, 95, 100], None, "down"),
    ],
)
def test_a_name_gives_only_what_all_its_versions_share(name, values, upper, worsens):
    cohort = read_cohort(pd.DataFrame({"id": 1, "age": [70, 71, 72, 73], name: values}))
    assert cohort.visits[name].tolist() == values
    assert (cohort.markers[0].upper, cohort.markers[0].worsens) == (upper, worsens)


def test_a_value_that_no_version_can_give_is_blanked(read):
    report = read(TABLE.assign(ADAS=np.append(np.arange(47) * 1.5, 93))).report
    assert report[["value", "reason"]].to_numpy().tolist() == [["93.0", "must be 0 to 90"]]


def test_one_visit_each(read):
    table = TABLE[STEP == 0].reset_index(drop=True)
    cohort = read(table.assign(blank=None, sex=["f", "m"] * 6)).cohort
    assert (cohort.marker_names, len(cohort.covariates)) == (["MMSE", "volume"], 1)
    assert not read(table.drop(columns="age")).cohort.time_is_age

    regions = table[["subject", "age"]].assign(region_1=table["MMSE"], region_2=table["volume"])
    with pytest.raises(Question, match=r"different markers.*several waves.*--shape"):
        read(regions)
    for roles in ({"shape": "visits"}, {"higher_is_worse": "region_1"}):
        assert_frame_equal(read(regions, **roles).cohort.visits, regions)
    assert len(read(regions, time_unit="years").cohort.visits) == 24


def test_repeats_are_averaged_on_request(read):
    days = ["01-20", "01-20", "01-31", "02-01", "02-13"]
    text = "id,date,x\n" + "".join(
        f"1,2020-{day},{x}\n" for day, x in zip(days, [1, 2, 6, 4, ">8"], strict=True)
    )
    assert "can be averaged" in " ".join(read(text).cohort.notes)
    assert read(text, average="day").cohort.visits["x"].tolist() == [1.5, 6, 4, 8]
    monthly = read(text, average="month").cohort
    assert (monthly.visits["x"].tolist(), monthly.censoring["x"].tolist()) == ([3, 6], [0, 1])
    assert (monthly.visits["age"] * 365.25).tolist() == pytest.approx([11 / 3, 18])


def test_no_message_advises_an_option_that_was_given(read):
    table = TABLE.assign(age=TABLE["age"] * 365)
    with pytest.raises(Question, match="--age-unit"):
        read(table)
    with pytest.raises(Question, match=r"impossible time[^-]*$"):
        read(table, age_unit="months")


def test_a_saved_mapping_names_the_columns_that_are_new(read):
    notes = read(TABLE.assign(FAQ=STEP), mapping=read(TABLE).mapping).cohort.notes
    assert notes == ("New since the mapping was saved, and not used: FAQ.",)


def test_python_mistakes_are_input_errors_and_a_repr_has_no_data():
    for arguments in ([5], [[1, 2]], [TABLE, 4]):
        with pytest.raises(InputError, match="not an object of type int"):
            read_cohort(*arguments)
    assert repr(read_cohort(TABLE)) == "<Cohort '': 12 subjects, 48 visits of MMSE, volume>"


@pytest.mark.parametrize("visits", [1, 3])
def test_a_word_that_ends_in_date_is_no_date(visits):
    random, names = np.random.default_rng(0), ["putamen", "Left-Caudate", "caudate", "exudate"]
    table = pd.DataFrame(random.normal(3, 0.4, (40 * visits, 4)).round(2), columns=names)
    table = table.assign(subject=table.index // visits, age=70.5 + table.index % visits)
    assert read_cohort(table).marker_names == names


@pytest.mark.parametrize(
    ("name", "size", "worsens"),
    [("hippocampus", 1.3, None), ("hippocampus", 3500, "down"), ("hippocampus (mL)", 3.5, "down")],
)
def test_a_region_has_a_direction_only_as_a_volume(name, size, worsens):
    values = size * np.random.default_rng(0).lognormal(0, 0.1, 40)
    table = pd.DataFrame({"subject": np.arange(40) // 2, "age": [70, 71] * 20, name: values})
    assert read_cohort(table).markers[0].worsens == worsens
