"""Ways in which patients are unlike the model's cohort: out of its range, or contradictory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from dps_core.cohort.cohort import Cohort, Covariate, Marker
from dps_core.cohort.patients import rows_a_batch, take_visits
from dps_core.cohort.scales import known_scale
from dps_core.records import Floats, Ints

if TYPE_CHECKING:
    from dps_core.model.base import ProgressionModel

CONTRADICTION = 0.004
"""A result is at odds with the rest when this share of what they predict, or less, goes as far."""

_MARGIN = 0.1  # of a usual range; among many results, one is often just outside it
_SUSPECT, _SUSPECTS_EACH = 0.03, 3  # the copula's tail within which the model itself is asked
_SIMULATED, _SHRINKAGE = 2000, 0.02
_RANGE = (0.05, 0.95)


class Contradiction(NamedTuple):
    """A result, and the 90% range that the patient's other markers give for it."""

    subject: str
    marker: Marker
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        value, low, high = (float(f"{each:.3g}") for each in self[2:])
        name = self.marker.label or self.marker.name
        return f"{name} is {value:g} where the others suggest {low:g} to {high:g}"


def unlike_cohort(model: "ProgressionModel", patients: Cohort, staged: pd.DataFrame) -> pd.Series:
    """By subject, a phrase for each thing that is unusual; "" if there is none."""
    phrases = outside_cohort(model, patients, staged)
    for each in contradictions(model, patients):
        phrases[each.subject].append(f"the markers contradict each other: {each}")
    return pd.Series({subject: "; ".join(each) for subject, each in phrases.items()}, dtype="str")


def outside_cohort(
    model: "ProgressionModel", patients: Cohort, staged: pd.DataFrame
) -> dict[str, list[str]]:
    """By subject, a phrase for each thing outside the cohort's usual range."""
    summary, visits = model.cohort, patients.visits.set_index("subject")
    # Only the latest visit's: an earlier one is dated back from it, and is not the stage shown.
    scores = staged[model.score_column].set_axis(visits.index).groupby(level=0).last()
    checks = [("the stage", scores, summary.usual_scores, 0.0)]
    if summary.time_is_age:
        youngest, oldest = summary.entry_ages
        checks.insert(0, ("age", visits["age"], (youngest, round(oldest + summary.follow_up)), 0.0))
    at_entry = model.entry_values(patients) if model.entry_markers and len(visits) else visits
    variables: list[Marker | Covariate] = [*model.markers, *model.entry_markers, *model.covariates]
    for each in variables:
        if usual := summary.usual_ranges.get(each.name):
            values = (at_entry if each in model.entry_markers else visits)[each.name]
            checks.append((each.label or each.name, values, usual, _MARGIN))
    phrases: dict[str, list[str]] = {subject: [] for subject in visits.index.unique()}
    for name, values, (low, high), margin in checks:
        outside = abs(values.to_numpy(float) - (low + high) / 2) > (0.5 + margin) * (high - low)
        for subject in set(values.index[outside]):
            phrases[subject].append(f"{name} is outside its usual {low:g} to {high:g}")
    for name in summary.absent_diagnoses:
        for subject in set(visits.index[visits["diagnosis"] == name]):
            phrases[subject].append(f"it had next to nobody with the diagnosis {name}")
    return phrases


def entry_tests(model: "ProgressionModel") -> list[Marker]:
    """The tests that are read at entry only. A cohort may have given one as a covariate."""
    scales = [each for each in model.covariates if (s := known_scale(each.name)) and s.worsens]
    tests = [Marker(name=each.name, label=each.label, unit=each.unit) for each in scales]
    return [*model.entry_markers, *(t for t in tests if t.name in model.cohort.usual_ranges)]


def contradictions(model: "ProgressionModel", patients: Cohort) -> list[Contradiction]:
    """Each marker's latest result, and each test at entry, that the others make very unlikely."""
    if patients.visits.empty or len(model.markers) + len(entry_tests(model)) < 2:
        return []
    copula = EntryCopula.of(model)
    return [*_among_markers(model, patients, copula), *_at_entry(model, patients, copula)]


@dataclass(frozen=True)
class EntryCopula:
    """How age and the tests go together at entry, among subjects that the model simulates."""

    names: list[str]
    ordered: Floats  # (names, subjects)
    correlation: Floats  # of normal scores

    @classmethod
    def of(cls, model: "ProgressionModel") -> Self:
        names = ["age", *model.marker_names, *(each.name for each in entry_tests(model))]
        values = model.simulate(_SIMULATED, np.zeros(1)).visits[names].to_numpy(float)
        ordered = np.sort(values.T)
        normals = ndtri(np.mean(_shares(ordered, values), axis=0))
        products = np.cov(normals.T) + _SHRINKAGE * np.eye(len(names))
        spreads = np.sqrt(np.diag(products))
        return cls(names, ordered, products / np.outer(spreads, spreads))

    def given_others(self, values: Floats) -> tuple[Floats, Floats]:
        """The mean and deviation of each normal score, given the rest of its row; NaN if blank."""
        normals = ndtri(np.mean(_shares(self.ordered, values), axis=0))
        means, deviations = np.full((2, *values.shape), np.nan)
        patterns, pattern_of = np.unique(np.isfinite(values), axis=0, return_inverse=True)
        for pattern, rows in pd.Series(pattern_of).groupby(pattern_of).indices.items():
            known = patterns[pattern]
            precision = np.linalg.inv(self.correlation[np.ix_(known, known)])
            cells, variances = np.ix_(rows, known), 1 / np.diag(precision)
            means[cells] = normals[cells] - normals[cells] @ precision * variances
            deviations[cells] = np.sqrt(variances)
        return means, deviations

    def tails(self, values: Floats) -> Floats:
        """The chance of a result as far out as each, given the rest of its row."""
        means, deviations = self.given_others(values)
        below, up_to = ndtr((ndtri(_shares(self.ordered, values)) - means) / deviations)
        return np.minimum(up_to, 1 - below)

    def quantiles(self, name: str, others: pd.Series, levels: Sequence[float] | Floats) -> Floats:
        """Of one variable, given a patient's other values."""
        column, values = self.names.index(name), others[self.names].to_numpy(float, copy=True)
        values[column] = 0.0  # it has no say in its own prediction
        means, deviations = self.given_others(values[np.newaxis])
        shares = ndtr(means[0, column] + deviations[0, column] * ndtri(levels))
        return np.quantile(self.ordered[column], shares, method="nearest")


def _shares(ordered: Floats, values: Floats) -> Floats:
    """(2, rows, names): the share of subjects below each value, and the share up to it."""
    values = values.clip(ordered[:, 0], ordered[:, -1])
    ranks = [
        [
            np.searchsorted(each, column, side)
            for each, column in zip(ordered, values.T, strict=True)
        ]
        for side in ("left", "right")
    ]
    return (np.swapaxes(ranks, 1, 2) + 0.5) / (ordered.shape[1] + 1)


def _at_entry(
    model: "ProgressionModel", patients: Cohort, copula: EntryCopula
) -> Iterator[Contradiction]:
    if not (tests := entry_tests(model)):
        return
    entry = model.entry_values(patients)[copula.names]
    entry = entry[entry.drop(columns="age").count(axis=1) > 1]
    odd = copula.tails(entry.to_numpy(float)) <= CONTRADICTION
    for test in tests:
        bounded = patients.visits["subject"][_sides(patients, test.name) != 0]
        for subject in entry.index[odd[:, copula.names.index(test.name)]].difference(bounded):
            low, high = copula.quantiles(test.name, entry.loc[subject], _RANGE)
            yield Contradiction(subject, test, entry[test.name][subject], low, high)


def _among_markers(
    model: "ProgressionModel", patients: Cohort, copula: EntryCopula
) -> Iterator[Contradiction]:
    """Staging everyone without each marker would cost several times the staging itself."""
    visits, count = patients.visits, len(model.markers)
    owners, values = pd.factorize(visits["subject"])[0], visits[model.marker_names].to_numpy(float)
    numbered = np.where(np.isfinite(values), np.arange(len(visits))[:, np.newaxis], -1)
    latest = np.maximum.reduceat(numbered, np.flatnonzero(np.diff(owners, prepend=-1)))
    latest = latest[(latest >= 0).sum(axis=1) > 1]
    results = np.full((len(latest), len(copula.names)), np.nan)
    results[:, 1 : count + 1] = np.where(latest < 0, np.nan, values[latest, np.arange(count)])
    tails = copula.tails(results)[:, 1 : count + 1]
    whose, markers = np.nonzero((tails <= _SUSPECT) & (tails.argsort().argsort() < _SUSPECTS_EACH))
    rows, step = latest[whose, markers], rows_a_batch(patients)
    for start in range(0, len(rows), step):
        yield from _confirmed(model, patients, rows[start:][:step], markers[start:][:step])


def _confirmed(
    model: "ProgressionModel", patients: Cohort, rows: Ints, markers: Ints
) -> Iterator[Contradiction]:
    visits, names = patients.visits, [model.marker_names[index] for index in markers]
    subjects = visits["subject"].iloc[rows].tolist()
    copies = copies_without(patients, subjects, names)
    at = {"subject": copies.visits["subject"].unique(), "age": visits["age"].to_numpy()[rows]}
    measured = model.paths(copies, pd.DataFrame(at), in_study=False).measured
    for subject, row, index, drawn in zip(subjects, rows, markers, measured, strict=True):
        marker = model.markers[index]
        value, seen = visits[marker.name][row], as_reported(patients, marker, row, drawn[index])
        if min(np.mean(seen <= value), np.mean(seen >= value)) <= CONTRADICTION:
            low, high = np.quantile(drawn[index], _RANGE, method="nearest")
            yield Contradiction(subject, marker, value, low, high)


def copies_without(patients: Cohort, subjects: Sequence[str], markers: Sequence[str]) -> Cohort:
    """A copy of each of `subjects`, in order, that lacks all results of its one of `markers`."""
    rows_of = patients.visits.groupby("subject").indices
    copy = np.repeat(np.arange(len(subjects)), [len(rows_of[subject]) for subject in subjects])
    copies = take_visits(patients, np.concatenate([rows_of[subject] for subject in subjects]))
    copies.visits["subject"] = [f"{number:06}" for number in copy]
    for table, blank in ((copies.visits, np.nan), (copies.censoring, 0)):
        for name in set(markers).intersection(table):
            table[name] = table[name].mask(np.array(markers)[copy] == name, blank)
    return copies


def as_reported(patients: Cohort, marker: Marker, row: int, draws: Floats) -> Floats:
    """A result such as >1700 agrees with every draw past that limit."""
    side, limit = _sides(patients, marker.name)[row], patients.visits[marker.name][row]
    return np.where(side * (draws - limit) > 0, limit, draws)


def _sides(patients: Cohort, name: str) -> np.ndarray:
    censoring = patients.censoring
    return censoring[name].to_numpy() if name in censoring else np.zeros(len(patients.visits))
