"""What is an event, what only comes with one, and what is no answer at all."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from dps_core.cohort.read import read_cohort
from dps_core.cohort.scales import known_scale
from dps_core.errors import InputError

WHO = np.repeat(np.arange(24), 3)
VISITS = pd.DataFrame({"id": WHO, "age": np.tile([70, 71.1, 72.3], 24), "x": np.sqrt(range(72))})
DEAD = WHO < 8


def events(cohort):
    return cohort.visits.groupby("subject")["exit"].first().value_counts().to_dict()


@pytest.mark.parametrize(
    "word", ["Completed study", "Still alive", "Lost to follow-up", "Withdrew consent", "Moved"]
)
def test_an_end_of_follow_up_does_not_compete_with_death(word):
    table = VISITS.assign(status=np.where(DEAD, "Died", word), age_at_last_contact=73)
    cohort = read_cohort(table)
    assert events(cohort) == {"death": 8}
    assert set(cohort.visits["exit_age"]) == {73}


def test_leaving_is_an_event_if_it_is_named_or_the_only_one():
    table = VISITS.assign(status=np.where(DEAD, "Died", "Withdrew"), event_age=73)
    named = read_cohort(table, exit_codes={"Died": "death", "Withdrew": "withdrew"})
    assert events(named) == events(read_cohort(named.visits)) == {"death": 8, "withdrew": 16}
    assert events(read_cohort(table.replace("Died", "Completed"))) == {"Withdrew": 16}


def test_what_only_the_dead_have_is_no_covariate():
    table = VISITS.assign(
        age_at_death=np.where(DEAD, 73, np.nan),
        place=np.where(DEAD, np.where(WHO % 2, "home", "ward"), ""),
        braak=np.where(DEAD, WHO % 6, np.nan),
        height=np.where(WHO % 2, 150 + WHO, np.nan),
    )
    assert [covariate.name for covariate in read_cohort(table).covariates] == ["height"]


def test_a_table_of_outcomes_gives_each_subjects_earliest_event():
    dates = ["2020-01-01", "2021-01-01", "2022-01-01"] * 24
    visits = VISITS.drop(columns="age").assign(date=dates, dob="1950-01-01")
    outcomes = pd.DataFrame(
        {
            "id": [0, 0, 1, 2],
            "event_date": ["2024-01-01", "2023-01-01", "2022-07-02", "2022-07-02"],
            "event_type": ["death", "nursing home", "death", "death"],
        }
    )
    cohort = read_cohort({"visits": visits, "outcomes": outcomes})
    first = cohort.visits.dropna(subset="exit").groupby("subject").first()
    assert first["exit"].tolist() == ["nursing home", "death", "death"]
    assert first["exit_age"].round(1).tolist() == [73, 72.5, 72.5]


def test_a_label_that_gives_no_answer_is_blank_but_an_inability_is_a_result(tmp_path):
    table = VISITS.assign(walk=np.arange(72.0) % 8, dx=np.tile([1.0, 2, 3], 24))
    labels = {
        "walk": {4: "Unable to walk", 5: "Too ill to be tested", 6: "Weiß nicht", 7: "Can't say"},
        "dx": {1: "Normal", 2: "Dementia", 3: "Unable to classify"},
    }
    pyreadstat.write_sav(table, tmp_path / "a.sav", variable_value_labels=labels)
    cohort = read_cohort(tmp_path / "a.sav")
    assert cohort.visits["walk"].max() == 4
    assert cohort.diagnoses == ("Normal", "Dementia")


def test_a_censoring_flag_is_not_said_to_be_left_out():
    table = pd.DataFrame({"ID": WHO, "TIME": VISITS["age"] - 70, "DV": VISITS["x"], "MDV": 0})
    cohort = read_cohort(table.assign(YTYPE=WHO % 2 + 1, CENS=1 * (WHO == 0)), time_unit="years")
    assert not any("_censored" in note for note in cohort.notes)


@pytest.mark.parametrize(
    ("name", "worsens"), [("PiB_SUVR", "up"), ("florbetapir SUVR", "up"), ("CSF_AB42", "down")]
)
def test_amyloid_rises_on_pet_and_falls_in_fluid(name, worsens):
    assert known_scale(name).worsens == worsens


def test_survivors_are_followed_until_their_last_contact():
    visits = VISITS.drop(columns="age").assign(date=["2020-01-01", "2021-01-01", "2022-01-01"] * 24)
    people = pd.DataFrame({"id": range(24), "dob": "1950-01-01", "last_contact_date": "2026-01-01"})
    deaths = pd.DataFrame({"id": range(8), "date": "2023-01-01"})
    joined = read_cohort({"visits": visits, "people": people, "deaths": deaths})
    single = read_cohort(VISITS.assign(age_death=np.where(DEAD, 73, np.nan), age_last_contact=76))
    for cohort in (joined, single):
        ends = cohort.visits.fillna({"exit": ""}).round({"exit_age": 1})
        assert set(zip(ends["exit"], ends["exit_age"], strict=True)) == {("death", 73), ("", 76)}


def test_a_death_does_not_take_another_events_time():
    assert not read_cohort(VISITS.assign(died=1 * DEAD, event=WHO % 2, event_age=73)).events


DATED = VISITS.drop(columns="age").assign(
    dob="1950-01-01", date=["2020-01-01", "2021-01-01", "2022-01-01"] * 24
)
YEARS = np.where(DEAD, 2.5, 3) + WHO / 1000


def test_a_date_of_death_is_a_death_whatever_its_cause():
    causes = ["cancer"] * 5 + ["unknown", None, "N/A"]
    deaths = pd.DataFrame({"id": range(8), "date_of_death": "2022-06-01", "cause": causes})
    cohort = read_cohort({"visits": DATED, "deaths": deaths}, exit="cause")
    assert events(cohort) == {"death from cancer": 5, "death from an unknown cause": 3}
    assert events(read_cohort(cohort.visits)) == events(cohort)
    stale = VISITS.assign(died=1 * (WHO < 6), age_at_death=np.where(DEAD, 73, np.nan))
    assert events(read_cohort(stale)) == {"death": 8}


@pytest.mark.parametrize("alive", [0, None])
def test_a_time_to_death_that_everyone_has_is_no_death(alive):
    table = VISITS.assign(died=np.where(DEAD, 1, alive), years_to_death=YEARS)
    assert events(read_cohort(table)) == {"death": 8}


def test_an_unknown_exit_is_asked_about_and_an_unknown_vital_status_censors():
    status = np.select([WHO < 2, DEAD], ["Unknown", "death"], "alive")
    table = VISITS.assign(exit=status, exit_age=73)
    with pytest.raises(InputError, match=r"unknown for 2 of the subjects.*unknown=EVENT"):
        read_cohort(table)
    assert events(read_cohort(table, exit_codes="unknown=death")) == {"death": 8}
    assert events(read_cohort(table, exit_codes="unknown=")) == {"death": 6}
    vital = read_cohort(table.rename(columns={"exit": "vital_status"}))
    assert events(vital) == {"death": 6} and "unknown for 2" in " ".join(vital.notes)


@pytest.mark.parametrize(
    ("columns", "kind"),
    [
        ({"os_months": 12 * YEARS, "os_status": np.where(DEAD, "1:DECEASED", "0:LIVING")}, "death"),
        ({"OS.years": YEARS, "OS": 1 * DEAD}, "death"),
        ({"followup_years": YEARS, "alive": 1 * ~DEAD}, "death"),
        ({"survival_years": YEARS, "censored": 1 * ~DEAD}, "event"),
        ({"year_of_death": np.where(DEAD, "2022.0", "")}, "death"),
        ({"death_year": np.where(DEAD, 2022, 0), "death_month": np.where(DEAD, 7, 0)}, "death"),
    ],
)
def test_outcomes_that_can_mean_one_thing_are_read(columns, kind):
    cohort = read_cohort(DATED.assign(**columns))
    assert (events(cohort), cohort.covariates) == ({kind: 8}, ())
    assert cohort.visits.dropna()["exit_age"].to_numpy() == pytest.approx(72.5, abs=0.05)


@pytest.mark.parametrize(
    ("columns", "needed"),
    [
        ({"futime_days": 365 * YEARS, "status": 1 + DEAD}, "unknown code 1, 2"),
        ({"survival_years": YEARS, "cens": 1 * DEAD}, "unknown code 0, 1"),
        ({"survival_years": YEARS}, "who had an event?"),
        ({"status": np.where(DEAD, "dead", "alive")}, "but not when"),
        ({"alive": 1 * ~DEAD}, "but not when"),
        ({"year_of_death": np.where(DEAD, 2022 + WHO % 2, np.nan)}, "another date to count from"),
    ],
)
def test_other_outcomes_say_what_is_needed_and_are_no_covariates(columns, needed):
    cohort = read_cohort(VISITS.assign(**columns))
    assert (cohort.events, cohort.covariates) == ((), ())
    assert needed in " ".join(cohort.notes)


def test_a_death_on_a_row_of_its_own():
    deaths = pd.DataFrame({"id": range(8), "age": 72.9, "status": "dead"})
    cohort = read_cohort(pd.concat([VISITS.assign(status="alive"), deaths]).sort_values("id"))
    assert (events(cohort), len(cohort.visits), cohort.exclusions) == ({"death": 8}, 72, {})
    assert cohort.visits["exit_age"].to_numpy() == pytest.approx(72.9)


@pytest.mark.parametrize(
    ("name", "died", "alive"),
    [
        ("age_at_death", 72.5, 0),
        ("days_to_death", 913, 0),
        ("days_to_death", 913, -1),
        ("date_of_death", "2022-07-02", "1900-01-01"),
        ("date_of_death", "2022-07-02", "2070-12-31"),
    ],
)
def test_a_placeholder_for_the_living_is_no_death(name, died, alive):
    cohort = read_cohort(DATED.assign(**{name: np.where(DEAD, died, alive)}))
    assert (events(cohort), len(cohort.visits)) == ({"death": 8}, 72)
