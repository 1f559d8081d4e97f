"""Cohorts with known subtypes, and the chances that the true model gives.

Each subtype has the same rising curves in a random order. A fifth of the subjects are controls,
who lie before every curve. Half of the noise's variance is a subject's own, and half a visit's.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import expit, softmax

Noise = Literal["normal", "skewed", "heavy-tailed", "correlated", "all three"]

_HEIGHT, _STEEPNESS, _LAST_SCORE = 5.0, 0.9, 11.0
_CONTROLS = 0.2


@dataclass(frozen=True)
class Simulated:
    visits: pd.DataFrame
    subtype: np.ndarray  # of each subject, from 0; -1 for a control
    inflections: np.ndarray  # (subtypes, markers)
    shares: np.ndarray
    courses: np.ndarray  # (equally likely stages of a patient, subtypes, markers)

    @property
    def first_visits(self) -> pd.DataFrame:
        return self.visits.groupby("subject").head(1)

    def true_chances(self) -> np.ndarray:
        """(subjects, subtypes), of a patient from their first visit, under normal noise."""
        values = self.first_visits.filter(like="region").to_numpy()
        squares = (values[:, None, None] - self.courses) ** 2
        joint = softmax(np.log(self.shares) - squares.sum(axis=-1) / 2, axis=(1, 2))
        return joint.sum(axis=1)

    def accuracy(self, chances: np.ndarray) -> float:
        """The share of patients whose likeliest subtype is their own."""
        return float((chances.argmax(axis=1) == self.subtype)[self.subtype >= 0].mean())


def matched(truth: Simulated, chances: np.ndarray) -> np.ndarray:
    """With its columns in the order of the true subtypes."""
    shared = (truth.subtype == np.arange(chances.shape[1])[:, None]) @ chances
    return chances[:, linear_sum_assignment(shared, maximize=True)[1]]


def simulate(
    subtypes: int, seed: int, noise: Noise = "normal", subjects: int = 750, markers: int = 8
) -> Simulated:
    random = np.random.default_rng([seed, subtypes])
    inflections = np.array(
        [random.permutation(np.linspace(2, 10, markers)) for _ in range(subtypes)]
    )
    shares = 0.65 ** np.arange(subtypes)
    shares /= shares.sum()
    subtype = random.choice(subtypes, subjects, p=shares)
    well = random.random(subjects) < _CONTROLS
    start = np.where(well, random.normal(-4, 1, subjects), random.uniform(0, _LAST_SCORE, subjects))
    rate = np.where(well, 0.05, random.lognormal(np.log(0.5), 0.35, subjects))
    owner, years = np.arange(subjects).repeat(4), np.tile(np.arange(4), subjects)
    scores = start[owner] + rate[owner] * years
    errors = _errors(noise, subjects * 5, markers, random)
    values = _curves(scores[:, None], inflections[subtype[owner]])
    values += (errors[owner] + errors[subjects:]) / np.sqrt(2)
    visits = _table(owner, random.normal(70, 7, subjects)[owner] + years, well[owner], values)
    courses = _curves(np.linspace(0, _LAST_SCORE, 111)[:, None, None], inflections)
    return Simulated(visits, np.where(well, -1, subtype), inflections, shares, courses)


def simulate_z_scores(seed: int, subjects: int = 750, markers: int = 8) -> Simulated:
    """One visit each, from the model of SuStaIn (Young et al. 2018), with three subtypes.

    A subtype is a random order of the events at which a marker reaches z = 1, 2 and 3. Markers
    are linear in between, and all end at 5. So these subtypes differ little.
    """
    random, events, shares = np.random.default_rng(seed), 3 * markers, np.array([0.5, 0.3, 0.2])
    courses, halfway = np.empty((events, len(shares), markers)), np.empty((len(shares), markers))
    for g in range(len(shares)):
        reached: list[list[int]] = [[] for _ in range(markers)]
        for stage in range(1, events + 1):
            waiting = [k for k in range(markers) if len(reached[k]) < 3]
            reached[random.choice(waiting)].append(stage)
        for k, stages in enumerate(reached):
            line = [0, *stages, events + 1], [0, 1, 2, 3, _HEIGHT]
            courses[:, g, k], halfway[g, k] = np.interp(np.arange(events) + 1.5, *line), stages[1]
    subtype, well = random.choice(3, subjects, p=shares), random.random(subjects) < _CONTROLS
    values = courses[random.integers(events, size=subjects), subtype] * ~well[:, None]
    values += random.normal(size=values.shape)
    visits = _table(np.arange(subjects), random.normal(70, 7, subjects), well, values)
    return Simulated(visits, np.where(well, -1, subtype), halfway, shares, courses)


def _table(
    owner: np.ndarray, ages: np.ndarray, well: np.ndarray, values: np.ndarray
) -> pd.DataFrame:
    columns = {
        "subject": [f"S{each:05d}" for each in owner],
        "age": ages,
        "diagnosis": np.where(well, "CN", "AD"),
        **{f"region_{chr(97 + k // 26)}{chr(97 + k % 26)}": v for k, v in enumerate(values.T)},
    }
    return pd.DataFrame(columns).round(3)


def _curves(scores: np.ndarray, inflections: np.ndarray) -> np.ndarray:
    return _HEIGHT * expit(_STEEPNESS * (scores - inflections))


def _errors(noise: Noise, rows: int, markers: int, random: np.random.Generator) -> np.ndarray:
    """With a variance of about 1."""
    errors = random.normal(size=(rows, markers))
    if noise in ("correlated", "all three"):  # three factors hold 60% of the variance
        loadings = random.normal(size=(3, markers))
        loadings /= np.linalg.norm(loadings, axis=0)
        errors = 0.4**0.5 * errors + 0.6**0.5 * random.normal(size=(rows, 3)) @ loadings
    if noise in ("skewed", "all three"):
        errors = np.exp(0.7 * errors)
    errors -= errors.mean()
    if noise in ("heavy-tailed", "all three"):  # multivariate t, so a row's values stray together
        errors /= np.sqrt(random.chisquare(4, (rows, 1)))
    return errors / errors.std()
