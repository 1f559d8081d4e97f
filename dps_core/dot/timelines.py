"""Visits and typical courses on the clock that starts at each patient's onset."""

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.dot import parameters as p
from dps_core.dot.model import DotModel
from dps_core.dot.population import people_of
from dps_core.dot.trajectory import DOT, ENTRY_CLOCK, courses
from dps_core.model.base import ProgressionModel
from dps_core.records import Floats

MAX_DRAWN = 700
"""Patients. More than this hide each other, so a figure shows a random sample."""

_DECILE = 1.2816


def drawn(patients: pd.DataFrame) -> pd.DataFrame:
    return patients.sample(MAX_DRAWN, random_state=0) if len(patients) > MAX_DRAWN else patients


def synchronised(visits: pd.DataFrame, patients: pd.DataFrame, column: str) -> pd.DataFrame:
    """The `patients`' values of a column, with years `since_entry` and `since_onset`."""
    values = pd.DataFrame({name: visits[name] for name in ("subject", "age")})
    values = values.assign(value=visits[column]).dropna().merge(patients, on="subject")
    since_entry = values["age"] - values["entry_age"]
    return values.assign(
        since_entry=since_entry,
        since_onset=since_entry + values["years_since_onset"],
        slow=values["p_slow"] > 0.5,
    )


def scored_by(other: ProgressionModel, cohort: Cohort, patients: pd.DataFrame) -> pd.DataFrame:
    """As `synchronised`, for another model's score, of as many patients as are drawn."""
    sample = cohort.where(cohort.visits["subject"].isin(drawn(patients)["subject"]))
    return synchronised(other.stage(sample), patients, other.score_column)


def typical_courses(model: DotModel, years: Floats) -> pd.DataFrame:
    """The score at `years` since onset, with no placebo term, at the reference covariates.

    `fast_low` and `fast_high` are the first and ninth deciles of the acceleration.
    """
    population = model.population
    typical = population.typical(population.links, np.zeros((1, 1, len(population.effects))))
    typical[..., p.PLACEBO] = -p.IMPOSSIBLE
    z = np.zeros((1, 4, 3))
    z[0, :, 1] = 0, -_DECILE, _DECILE, 0
    people = people_of(typical, z, np.array([[False, False, False, True]]))
    since_entry = years + people[0, DOT, 0] - ENTRY_CLOCK
    logits = courses(people, np.zeros(len(years), dtype=int), since_entry, since_entry)[0]
    columns = ["fast", "fast_low", "fast_high", "slow"]
    return pd.DataFrame(population.scale.exact(logits), index=years, columns=columns)
