"""Where only the dead have a time, the risk that is read must be the true one."""

import numpy as np
import pandas as pd
import pytest
from statsmodels.duration.survfunc import SurvfuncRight

from dps_core.cohort.read import read_cohort

COUNT = 4000


def study(recorded, dropout=0.0, staggered=False):
    """Yearly visits until a closing date, and everyone's true years of life."""
    random = np.random.default_rng(0)
    life = 5 * np.log1p(4 * random.exponential(size=COUNT))
    entry = random.uniform(0, 3, COUNT) * staggered
    closing, left = 4.9 + 3 * staggered - entry, random.exponential(1 / (dropout or 1e-9), COUNT)
    due = np.arange(10) + random.normal(0, 0.04, (COUNT, 10)) * (np.arange(10) > 0)
    seen = due < np.min([life, closing, left], axis=0)[:, None]
    missed = due[np.arange(COUNT), seen.sum(axis=1)]
    known = {
        "in a register": life < closing,
        "at the next visit": (life < missed) & (missed < closing),
        "until lost": life < np.minimum(closing, left),
        "some by chance": (life < closing) & ((life < left) | (random.random(COUNT) < 0.1)),
    }[recorded]
    who, died = np.nonzero(seen)[0], np.where(known, life, np.nan)
    table = pd.DataFrame({"id": who, "x": random.normal(size=len(who))})
    if not staggered:
        return table.assign(age=70 + due[seen], age_at_death=70 + died[who]), life

    def dates(years):
        return pd.Timestamp("2000-01-01") + pd.to_timedelta((365.25 * years).round(), "D")

    days = {"date": dates(entry[who] + due[seen]), "death_date": dates((entry + died)[who])}
    return table.assign(age_bl=70, **days), life


def risk(ages, had, years):
    curve = SurvfuncRight(ages - 70, had)
    return 1 - curve.surv_prob[curve.surv_times <= years][-1]


@pytest.mark.parametrize("staggered", [False, True])
@pytest.mark.parametrize(
    ("recorded", "dropout", "years", "within"),
    [
        ("in a register", 0, 4.8, 0.005),
        ("in a register", 0.03, 4.8, 0.005),
        ("in a register", 0.2, 4.8, 0.005),
        ("at the next visit", 0, 3.8, 0.005),
        # No file tells when, between two visits, a subject was lost.
        ("at the next visit", 0.1, 3.8, 0.02),
        ("until lost", 0.1, 4.8, 0.02),
        ("some by chance", 0.1, 4.8, 0.02),
    ],
)
def test_the_living_and_the_dead_are_followed_alike(recorded, dropout, years, within, staggered):
    table, life = study(recorded, dropout, staggered)
    each = read_cohort(table).visits.drop_duplicates("subject")
    found = risk(each["exit_age"], each["exit"].notna(), years)
    assert found == pytest.approx((life <= years).mean(), abs=within)


def test_a_death_that_does_not_count_is_reported_and_its_autopsy_is_no_covariate(read):
    table, _ = study("some by chance", 0.1)
    reading = read(table.assign(braak=(table["id"] % 6).where(table["age_at_death"].notna())))
    counted = reading.cohort.visits.dropna(subset="exit")["subject"].nunique()
    assert counted + len(reading.report) == table.dropna()["id"].nunique() > counted
    assert not reading.cohort.covariates


def test_ages_at_diagnosis_are_traced_as_deaths_are():
    table, life = study("in a register")
    cohort = read_cohort(table.rename(columns={"age_at_death": "agedem"}), onset_age="agedem")
    each = cohort.visits.drop_duplicates("subject")
    found = risk(each["exit_age"], each["exit"].notna(), 4.8)
    assert found == pytest.approx((life <= 4.8).mean(), abs=0.005)
