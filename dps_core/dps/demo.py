"""A simulated cohort in the shape of the DPS paper's: its size, seven markers, visits and gaps.

It comes from the paper's own model, with a stable offset for each subject and marker, and with
scores rounded and bounded as the real tests are. The curves are invented to look plausible.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort, Marker
from dps_core.dps.curves import Curve
from dps_core.errors import InputError, whole_number
from dps_core.model.provenance import simulated_ids
from dps_core.records import Floats

PAPER_SUBJECTS = 687
MAX_SUBJECTS = 1_000_000
DIAGNOSES = ("N", "MCI", "AD")


class _Schedule(NamedTuple):
    years: Floats
    planned: np.ndarray  # (diagnoses at entry, years)
    attended: Floats  # the share who are still coming


class _Truth(NamedTuple):
    marker: Marker
    curve: Curve
    noise: float
    offset: float
    step: float
    measured: float  # the share of visits with a value


def _marker(name: str, label: str, unit: str, upper: float | None, rises: bool) -> Marker:
    worsens = "up" if rises else "down"
    return Marker(name=name, label=label, unit=unit, lower=0, upper=upper, worsens=worsens)


TRUTHS = (
    _Truth(
        _marker("RAVLT30", "RAVLT 30-minute recall", "words", 15, False),
        Curve(a=-9.5, b=0.9, c=0.7, d=9.7),
        1.6,
        1.1,
        1,
        0.96,
    ),
    _Truth(
        _marker("HIPPO", "Hippocampus / ICV", "per mille", None, False),
        Curve(a=-2.0, b=0.45, c=2.4, d=5.2),
        0.09,
        0.33,
        0.001,
        0.8,
    ),
    _Truth(
        _marker("ABETA", "CSF amyloid β42", "pg/mL", None, False),
        Curve(a=-90, b=0.7, c=1.8, d=225),
        12,
        30,
        0.1,
        0.48,
    ),
    _Truth(
        _marker("TAU", "CSF tau", "pg/mL", None, True),
        Curve(a=65, b=0.6, c=2.6, d=62),
        10,
        23,
        0.1,
        0.48,
    ),
    _Truth(
        _marker("ADAS", "ADAS-Cog 11", "points", 70, True),
        Curve(a=48, b=0.36, c=9.0, d=3.5),
        2.4,
        1.6,
        1,
        0.98,
    ),
    _Truth(
        _marker("MMSE", "MMSE", "points", 30, False),
        Curve(a=-22, b=0.42, c=9.5, d=29.8),
        1.2,
        0.6,
        1,
        0.98,
    ),
    _Truth(
        _marker("CDRSB", "CDR sum of boxes", "points", 18, True),
        Curve(a=15, b=0.52, c=8.4, d=-0.1),
        0.6,
        0.35,
        0.5,
        0.98,
    ),
)
_SPINAL_TAP = ("ABETA", "TAU")  # half of the subjects never have one
# For N, MCI and AD at entry: share of subjects, and the paper's Table 1 scores.
_SHARES, _MEANS, _SDS = (0.29, 0.48, 0.23), (-0.03, 2.85, 6.49), (1.48, 1.98, 1.61)
_PAPER = _Schedule(
    np.array([0, 0.5, 1, 1.5, 2, 3, 4]),
    np.array([[1, 1, 1, 0, 1, 1, 1], [1, 1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 1, 0, 0]], bool),
    np.array([1, 1, 0.98, 0.95, 0.93, 0.82, 0.6]),
)
_YEARLY = _Schedule(np.arange(9.0), np.ones((3, 9), bool), np.linspace(1, 0.7, 9))
# The hazard of death a year at age 75 and score 0, and its log ratios for a year and a point.
_MORTALITY, _BY_AGE, _BY_SCORE = 0.02, 0.08, 0.18
_THRESHOLDS = (1.2, 5.2)


def simulate_dps_cohort(subjects: int = PAPER_SUBJECTS, seed: int = 0) -> Cohort:
    return simulate_with_truth(subjects, seed)[0]


def simulate_cohort_with_deaths(subjects: int = 500, seed: int = 0) -> Cohort:
    """Seen yearly for eight years. The old and the sick die sooner."""
    cohort, truth = simulate_with_truth(subjects, seed, schedule=_YEARLY)
    visits = cohort.visits
    each = truth.assign(age=visits["age"]).groupby(visits["subject"])
    entry, last = each.first(), each["age"].last()
    hazard = _MORTALITY * np.exp(_BY_AGE * (entry["age"] - 75) + _BY_SCORE * entry["score"])
    growth = (_BY_AGE + _BY_SCORE * entry["rate"]).clip(1e-6)
    luck = np.random.default_rng([seed, 1]).exponential(size=subjects)
    death = (entry["age"] + np.log1p(luck * growth / hazard) / growth).round(3)
    exits = pd.DataFrame({"exit_age": np.minimum(death, (last + 0.5).round(3)), "exit": "death"})
    exits["exit"] = exits["exit"].where(exits["exit_age"] == death)
    visits = visits.join(exits, on="subject")
    cohort = replace(cohort, visits=visits, events=("death",), name="Simulated cohort with deaths")
    return cohort.where(visits["age"] <= visits["exit_age"])


def simulate_with_truth(
    subjects: int = PAPER_SUBJECTS,
    seed: int = 0,
    *,
    equal_rates: bool = False,
    schedule: _Schedule = _PAPER,
) -> tuple[Cohort, pd.DataFrame]:
    """The cohort, and each visit's true `score` and `rate`."""
    if not 1 <= whole_number(subjects, "number of subjects") <= MAX_SUBJECTS:
        raise InputError(f"The number of subjects must be between 1 and {MAX_SUBJECTS:,}.")
    random = np.random.default_rng(whole_number(seed, "seed"))
    group = random.choice(len(_SHARES), subjects, p=_SHARES)
    start = random.normal(np.take(_MEANS, group), np.take(_SDS, group))
    rate = 0.05 + 0.21 * start + random.normal(0, 0.42, subjects)
    rate = np.full(subjects, 0.7) if equal_rates else rate
    coming = random.random((subjects, 1)) < schedule.attended
    owner, visit = np.nonzero(schedule.planned[group] & coming)
    years = schedule.years[visit] + (visit > 0) * random.normal(0, 0.04, len(visit))
    score = start[owner] + rate[owner] * years
    judged = score + random.normal(0, 0.6, subjects)[owner] + random.normal(0, 0.2, len(owner))
    visits = pd.DataFrame(
        {
            "subject": simulated_ids(subjects)[owner],
            "age": (random.normal(75, 6.5, subjects).clip(55, 91)[owner] + years).round(3),
            "diagnosis": np.take(DIAGNOSES, np.digitize(judged, _THRESHOLDS)),
        }
    )
    no_tap = (random.random(subjects) < 0.48)[owner]
    for truth in TRUTHS:
        values = _measure(truth, score, random.normal(size=subjects)[owner], random)
        blank = random.random(len(owner)) > truth.measured
        visits[truth.marker.name] = np.where(
            blank | (no_tap & (truth.marker.name in _SPINAL_TAP)), np.nan, values
        )
    markers = tuple(truth.marker for truth in TRUTHS)
    cohort = Cohort(visits, markers, diagnoses=DIAGNOSES, name="Simulated DPS cohort")
    return cohort, pd.DataFrame({"score": score, "rate": rate[owner]})


def _measure(truth: _Truth, scores: Floats, offsets: Floats, random: np.random.Generator) -> Floats:
    values = (
        truth.curve.values(scores)
        + truth.offset * offsets
        + random.normal(0, truth.noise, len(scores))
    )
    rounded = (np.round(values / truth.step) * truth.step).round(3)
    return np.clip(rounded, 0, truth.marker.upper) + 0.0  # no negative zero
