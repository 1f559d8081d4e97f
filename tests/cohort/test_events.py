"""When follow-up ended, and why."""

import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from dps_core.cohort.read import read_cohort
from dps_core.cohort.store import load_cohort, save_cohort
from dps_core.errors import InputError

TIDY = """subject,age,exit_age,exit,x
a,70,73.5,death,1
a,71,73.5,death,2.5
b,60,66.25,,3
b,62,66.25,,5
c,80,81.25,transplant,4
c,81,81.25,transplant,8
"""
TABLE = pd.read_csv(io.StringIO(TIDY))
ENTRY = TABLE.groupby("subject")["age"].transform("first")
VISITS = TABLE[["subject", "age", "x"]]
CODES = TABLE["exit"].map({"transplant": 1, "death": 2}).fillna(0)
EXPECTED = {"a": (73.5, "death"), "b": (66.25, ""), "c": (81.25, "transplant")}


def exits(cohort):
    each = cohort.visits.drop_duplicates("subject").fillna({"exit": ""})
    return {row.subject: (round(row.exit_age, 2), row.exit) for row in each.itertuples()}


def on_calendar(ages):
    return (pd.Timestamp("1930-03-20") + pd.to_timedelta((ages * 365.25).round(), "D")).dt.date


def test_a_tidy_files_events_survive_every_step(write, tmp_path, dps):
    cohort = read_cohort(write(TIDY))
    assert (cohort.marker_names, cohort.covariates) == (["x"], ())
    assert (cohort.events, exits(cohort)) == (("death", "transplant"), EXPECTED)
    save_cohort(cohort, tmp_path / "stored")
    dps("convert", write(TIDY), "-o", tmp_path / "tidy.csv")
    for copy in (load_cohort(tmp_path / "stored"), read_cohort(tmp_path / "tidy.csv")):
        assert copy.events == cohort.events
        assert_frame_equal(copy.visits, cohort.visits)
    assert exits(cohort.where(cohort.visits["x"] > 2)) == EXPECTED


@pytest.mark.parametrize(
    ("table", "roles"),
    [
        (VISITS.assign(end=TABLE["exit_age"]), {"exit_age": "end"}),
        (VISITS.assign(months=(TABLE["exit_age"] - ENTRY) * 12), {"exit_time": "months"}),
        (
            VISITS.assign(
                age=ENTRY, date=on_calendar(TABLE["age"]), end=on_calendar(TABLE["exit_age"])
            ),
            {"exit_date": "end"},
        ),
        (VISITS.assign(dob="1930-03-20", end=on_calendar(TABLE["exit_age"])), {"exit_date": "end"}),
    ],
)
def test_the_user_picks_the_time_and_the_codes(read, table, roles):
    codes = "0=,1=transplant,2=death"
    reading = read(table.assign(why=CODES), exit="why", exit_codes=codes, **roles)
    assert exits(reading.cohort) == EXPECTED
    assert (reading.cohort.marker_names, reading.cohort.covariates) == (["x"], ())
    assert exits(read(table.assign(why=CODES), mapping=reading.mapping).cohort) == EXPECTED


def test_an_unknown_code_is_named(read):
    table = VISITS.assign(status=CODES, fu_years=TABLE["exit_age"] - ENTRY)
    guessed = read(table).cohort
    assert (guessed.events, guessed.covariates) == ((), ())
    assert "unknown code 1, 2" in " ".join(guessed.notes)
    with pytest.raises(InputError, match=r'"status" has the unknown code 1 \(first on line 6\)'):
        read(table, exit="status", exit_time="fu_years", exit_codes={0: None, 2: "death"})


def test_start_stop_and_event(read):
    text = "id,start,stop,event,x\n1,0,6,0,5\n1,6,18,1,7\n2,0,12,0,4\n2,12,30,0,5\n"
    cohort = read(text, time_unit="months").cohort
    assert cohort.visits["age"].tolist() == [0, 0.5, 0, 1]
    assert (cohort.marker_names, exits(cohort)) == (["x"], {"1": (1.5, "event"), "2": (2.5, "")})


def test_an_age_at_death_alone_censors_the_others_at_their_last_visit(read):
    cohort = read(VISITS.assign(age_death=[73.5, None, None, None, None, None])).cohort
    assert exits(cohort) == {"a": (73.5, "death"), "b": (62, ""), "c": (81, "")}
    assert "no end of follow-up for 2 of the subjects" in " ".join(cohort.notes)


def test_a_register_of_deaths_traces_survivors_past_their_last_visit():
    rng, count, hazard = np.random.default_rng(0), 2000, 0.05
    entry, life = rng.uniform(0, 4, count), rng.exponential(1 / hazard, count)
    people = pd.DataFrame({"id": range(count), "entry": entry, "life": life})
    table = people.merge(pd.DataFrame({"t": [0, 1, 2]}), how="cross").query("t < life")
    died = (table["entry"] + table["life"]).where(table["entry"] + table["life"] < 10)
    table = table[["id"]].assign(
        age_bl=70, date=on_calendar(table["entry"] + table["t"]), death_date=on_calendar(died)
    )
    each = read_cohort(table.assign(x=rng.normal(size=len(table)))).visits.drop_duplicates(
        "subject"
    )
    assert each["exit"].count() / (each["exit_age"] - 70).sum() == pytest.approx(hazard, rel=0.1)


def test_a_visit_after_death_is_dropped_and_one_after_censoring_is_not(read):
    reading = read(TIDY + "a,75,73.5,death,9\nb,68,66.25,,9\n")
    assert exits(reading.cohort) == EXPECTED | {"b": (68, "")}
    assert reading.report[["line", "reason"]].to_numpy().tolist() == [
        [8, 'a visit after the death in "exit_age"']
    ]


def test_an_age_at_death_in_whole_years_may_be_below_the_last_visits(read):
    table = VISITS.assign(age=VISITS["age"] + 0.5, death_age=[71, 71, *[None] * 4])
    assert exits(read(table).cohort)["a"] == (71.5, "death")


def test_an_event_with_no_time_counts_after_the_usual_delay(read):
    reading = read(TIDY.replace("73.5", ""))
    assert exits(reading.cohort) == EXPECTED | {"a": (71.25, "death")}
    assert "blank for 1 of the 2 subjects with an event" in " ".join(reading.cohort.notes)
    assert reading.report["action"].tolist() == ["time estimated"]
    with pytest.raises(InputError, match="blank for 2 of the 2 subjects with an event"):
        read(TIDY.replace("73.5", "").replace("81.25", ""))
    with pytest.raises(InputError, match="but not when"):
        read(TABLE.drop(columns="exit_age"))


def test_no_events(read):
    for reading in (read(TABLE.assign(exit="")), read(TABLE, exit="")):
        assert (reading.cohort.events, list(reading.cohort.visits)) == ((), list(VISITS))


def test_an_onset_after_the_last_visit_is_not_lost(read):
    table = VISITS.assign(failed_at=TABLE["exit_age"].where(CODES > 0))
    ended = read(table, onset_age="failed_at").cohort
    assert exits(ended) == {"a": (73.5, "diagnosis"), "b": (62, ""), "c": (81.25, "diagnosis")}
    goes_on = read(table.replace(81.25, 80.5), onset_age="failed_at").cohort
    assert '"failed_at" is after the last visit in 1 of the' in " ".join(goes_on.notes)
    with pytest.raises(InputError, match="ever must hold 1 and 0"):
        read(table.assign(ever=CODES), onset_age="failed_at", onset_flag="ever")


def test_a_diagnosis_that_ends_the_visits_competes_with_death(read):
    table = TABLE.replace("transplant", "death").assign(dx_age=[72, 72, *[None] * 4])
    cohort = read(table, onset_age="dx_age").cohort
    assert exits(cohort) == {"a": (72, "diagnosis"), "b": (62, ""), "c": (81.25, "death")}
    assert not cohort.diagnoses


def test_ages_at_diagnosis_survive_every_step(read, tmp_path, dps, write):
    onsets = pd.Series([69, 70.5, 70.6, 70.7, 71.5, 74, 73, 70.2]).repeat(2).to_numpy()
    table = pd.DataFrame({"id": np.arange(16) // 2, "age": [70, 71] * 8, "x": np.arange(16) % 5})
    table = table.assign(agedem=onsets, dem=1 * (table["id"] < 6))
    cohort = read(table, onset_age="agedem").cohort
    each = cohort.visits[::2]
    assert each["undiagnosed_until"].tolist() == [69, 70.5, 70.6, 70.7, 71.5, 74, 73, 71]
    assert each["ever_diagnosed"].tolist() == [1] * 6 + [0] * 2
    assert "after the last visit in 2 of the subjects, and counts" in " ".join(cohort.notes)
    save_cohort(cohort, tmp_path / "stored")
    dps(
        "convert",
        write(table.to_csv(index=False)),
        "--onset-age",
        "agedem",
        "-o",
        tmp_path / "t.csv",
    )
    for copy in (load_cohort(tmp_path / "stored"), read_cohort(tmp_path / "t.csv")):
        assert copy.onsets
        assert_frame_equal(copy.visits, cohort.visits)


def test_words_for_death_are_one_event(read):
    assert read(TIDY.replace("transplant", "Died")).cohort.events == ("death",)


def test_a_time_with_its_status_and_a_calendar_year_are_no_markers(read):
    rows = [
        f"{i},{60 + i},{1970 + i},{12 + i % 4 / 3},{30 + 7 * i},{i % 2},{i / 9}" for i in range(9)
    ]
    cohort = read("\n".join(["id,age,dxyr,hgb,ptime,pstat,protime", *rows])).cohort
    assert (cohort.marker_names, [c.name for c in cohort.covariates]) == (
        ["hgb", "protime"],
        ["dxyr"],
    )
    assert "not known at entry: ptime, pstat" in " ".join(cohort.notes)


def test_nacc(read):
    text = """NACCID,BIRTHYR,BIRTHMO,VISITYR,VISITMO,VISITDAY,NACCMMSE,NACCDIED,NACCYOD,NACCMOD
N1,1930,3,2010,3,15,28,1,2012,9
N1,1930,3,2011,3,15,25,1,2012,9
N2,1930,3,2010,3,15,29,0,8888,88
N2,1930,3,2011,9,15,27,0,8888,88
N3,1930,3,2010,3,15,20,1,2011,99
N3,1930,3,2011,9,15,15,1,2011,99
"""
    expected = {"N1": (82.51, "death"), "N2": (81.5, ""), "N3": (81.5, "death")}
    assert exits(read(text).cohort) == expected


def test_adams_time_to_event_rows(read):
    text = """USUBJID,AGE,PARAMCD,ADY,AVAL,CNSR
1,70,ACTOT,1,10,
1,70,ACTOT,366,14,
2,80,ACTOT,1,20,
2,80,ACTOT,366,27,
1,70,OS,,731,0
2,80,OS,,1097,1
1,70,PFS,,400,0
"""
    cohort = read(text).cohort
    assert exits(cohort) == {"1": (72, "death"), "2": (83, "")}
    assert (cohort.marker_names, len(cohort.visits)) == (["ACTOT"], 4)


def test_adam_states_a_unit_in_the_parameters_name(read):
    text = """USUBJID,AGE,PARAMCD,PARAM,ADY,AVAL,CNSR
1,70,ACTOT,ADAS,1,10,
1,70,ACTOT,ADAS,366,14,
1,70,OS,Overall Survival (months),,24,0
"""
    reading = read(text)
    assert exits(reading.cohort) == {"1": (72, "death")}
    assert reading.report.empty


def test_pbcseq_gives_the_events_of_its_tidy_form(shared_data):
    raw, tidy = (read_cohort(shared_data / f"cohorts/{n}.csv") for n in ("pbcseq", "pbc_events"))
    assert_frame_equal(raw.visits[["subject", "exit"]], tidy.visits[["subject", "exit"]])
    assert np.abs(raw.visits["exit_age"] - tidy.visits["exit_age"]).max() < 1e-3
    assert [covariate.name for covariate in raw.covariates] == ["trt", "sex"]
