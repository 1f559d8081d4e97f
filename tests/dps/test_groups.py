import numpy as np
import pandas as pd
import pytest

from benchmarks.dps_groups import HALFWAY, two_groups
from dps_core import InputError, fit_dps, read_cohort
from dps_core.dps.estimation.exposure import Exposure, Grouping
from dps_core.dps.groups import compare_groups
from dps_core.dps.results.comparison import AHEAD, EARLIER, FASTER, NOT_AN_EFFECT, SAVED


def compared(kind, earlier, faster):
    cohort = two_groups(kind, earlier, faster, seed=1, subjects=300)
    return compare_groups(fit_dps(cohort), cohort, "group", kind=kind)


def test_carriers_who_start_earlier_and_progress_faster():
    found = compared("observed", 3, 40)
    table = found.table.set_index("measure")
    for measure, truth in (AHEAD, 3), (FASTER, 40):
        assert 0 < table["low"][measure] < truth < table["high"][measure]
    assert "years earlier" in found.sentences()[0] and found.sentences()[-1] == NOT_AN_EFFECT
    ends = found.courses.groupby("group").last()
    assert ends["high"]["group = 0"] < ends["low"]["group = 1"] < ends["score"]["group = 1"]
    entry = found.markers.query("measure == 'at entry'").set_index("marker")
    assert entry["low"]["late"] > 0 > entry["high"]["middle"]


@pytest.mark.parametrize("sampled_by", ["age", "stage"])
@pytest.mark.parametrize(("earlier", "faster"), [(4, 0), (0, 50)])
def test_years_earlier_are_at_the_reference_however_subjects_were_recruited(
    sampled_by, earlier, faster
):
    cohort = two_groups("observed", earlier, faster, 0, 400, sampled_by=sampled_by)
    found = compare_groups(fit_dps(cohort, reference=HALFWAY), cohort, "group")
    table = found.table.set_index("measure")
    assert table["low"][EARLIER] < earlier < table["high"][EARLIER]
    # Speeds are compared at one stage, and sampling by age puts a faster group at an earlier one.
    if sampled_by == "stage" or not faster:
        assert table["low"][FASTER] < faster < table["high"][FASTER]
    assert table["high"][EARLIER] - table["low"][EARLIER] < 4
    assert "subjects reached late 2 " in found.sentences()[0]


def test_a_slowing_is_found_whole_where_change_flattens_in_both_arms():
    random, owner = np.random.default_rng(0), np.arange(300).repeat(7)
    years, arm = np.tile(np.arange(7) / 4, 300), owner % 2
    change = 16 * random.lognormal(0, 0.3, 300)[owner] * -np.expm1(-years * (1 - 0.25 * arm))
    loss = random.normal(30, 5, 300)[owner] + change + random.normal(0, 1.5, len(owner))
    table = pd.DataFrame({"subject": owner, "years": years, "arm": arm, "loss": loss})
    cohort = read_cohort(table, covariates=["arm"], higher_is_worse=["loss"])
    speed = compare_groups(fit_dps(cohort), cohort, "arm", kind="randomised").table.iloc[0]
    assert speed["low"] < -25 < speed["high"] < -10


@pytest.mark.parametrize("kind", ["randomised", "started"])
def test_a_treatment_acts_only_from_its_start(kind):
    found = compared(kind, 0, -40)
    table = found.table.set_index("measure")
    assert list(table.index) == [FASTER, SAVED]
    assert table["low"][FASTER] < -40 < table["high"][FASTER] < 0
    assert table["estimate"][SAVED] == pytest.approx(
        -0.12 * found.years * table["estimate"][FASTER]
    )
    assert (NOT_AN_EFFECT in found.sentences()) == (kind == "started")
    starts = found.courses.query("years == 0")["score"]
    assert np.ptp(starts) == pytest.approx(0)


def test_a_slowing_that_comes_to_everyone_is_not_put_down_to_a_treatment():
    cohort = two_groups("started", 0, 0, seed=2, subjects=250)
    visits = cohort.visits
    entry = visits.groupby("subject")["age"].transform("min")
    for name in "age", "group":  # the same changes take ever longer
        visits[name] += 0.15 * (visits[name] - entry) ** 2
    speed = compare_groups(fit_dps(cohort), cohort, "group", kind="started").table.iloc[0]
    assert speed["low"] < 0 < speed["high"]


def test_a_small_group_has_the_degrees_of_freedom_of_welchs_test():
    values = (np.arange(400) < 12)[:, None] * 1.0
    exposure = Exposure("group", "observed", ["a"], ["b", "a"], {}, values, np.zeros(400))
    factor, freedom = exposure.small_sample(np.ones(400))
    shares = 1 / np.array([12, 388])
    assert freedom == pytest.approx(shares.sum() ** 2 / (shares**2 @ (1 / (1 / shares - 1))))
    assert factor == pytest.approx((12 / 11) ** 0.5, abs=0.005)


@pytest.mark.parametrize(
    ("group", "options", "message"),
    [
        ("sex", {}, "no covariate named sex"),
        ("group", {"kind": "matched"}, "option kind"),
        ("group", {"adjusted_for": ["height"]}, "no covariate named height"),
        ("group", {}, "at least 10 subjects"),
    ],
)
def test_a_comparison_that_cannot_be_made_says_why(group, options, message):
    cohort = two_groups("observed", 0, 0, seed=0, subjects=18)
    with pytest.raises(InputError, match=message):
        compare_groups(fit_dps(cohort), cohort, group, **options)


@pytest.mark.parametrize("written", ["0 for never", "years since entry", "1 for ever"])
def test_a_start_that_is_no_age_is_refused(written):
    cohort = two_groups("started", 0, 0, seed=0, subjects=30)
    starts, entry = cohort.visits["group"], cohort.visits.groupby("subject")["age"].transform("min")
    Grouping(group="group", kind="started").check(cohort)
    cohort.visits["group"] = {
        "0 for never": starts.fillna(0),
        "years since entry": starts - entry,
        "1 for ever": starts.notna() * 1.0,
    }[written]
    with pytest.raises(InputError, match="must hold the age"):
        Grouping(group="group", kind="started").check(cohort)


def test_the_reference_can_be_chosen_among_numbers():
    cohort = two_groups("observed", 0, 0, seed=0, subjects=30)
    cohort.visits["group"] = cohort.visits.groupby("subject").ngroup() % 3 * 1.0
    assert Grouping(group="group").applied(cohort).covariates[0].levels == ()
    chosen = Grouping(group="group", against=1).applied(cohort)
    assert chosen.covariates[0].levels == ("1", "0", "2")
    assert list(chosen.visits["group"].astype(float)) == list(cohort.visits["group"])
