"""What each marker and the latest visit add, found by staging altered copies of the patient."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Cohort, Marker
from dps_core.evaluation.patient.outlook import Estimate, Outlook
from dps_core.model.base import Paths, ProgressionModel, quantiles_of
from dps_core.records import Floats

CONTRADICTION = 0.004
"""A result is at odds with the rest when this few draws, or fewer, go as far."""

_COPIES_AN_EDIT = 7
_RESULT_BINS = 12


@dataclass(frozen=True)
class Contribution:
    marker: Marker
    value: float  # the latest
    shift: float  # of the score, against leaving the marker out
    narrowing: float  # the share of the interval that the marker removes
    pace_shift: float
    expected: Estimate  # what the other markers predict for it
    contradicts: bool


@dataclass(frozen=True)
class Comparison:
    """A result beside what the visits before it projected."""

    marker: Marker
    value: float
    projected: Estimate
    worse_than: float  # this share of the projected results


@dataclass(frozen=True)
class FollowUp:
    years: float  # since the visit before
    comparisons: list[Comparison]
    worse_than: float  # all markers together


def contradictions(outlook: Outlook) -> list[Contribution]:
    """This runs at each edit, so many markers are left out a few at a time."""
    return [each for each in contributions(outlook, _COPIES_AN_EDIT) if each.contradicts]


def contributions(outlook: Outlook, most_copies: int | None = None) -> list[Contribution]:
    """For each measured marker without which the patient could still be staged."""
    model, visits, entry = outlook.model, outlook.patient.visits, outlook.entry
    measured = [model.markers[index] for index in outlook.measured]
    at_entry = [each for each in _entry_tests(model) if pd.notna(visits[each.name][entry])]
    markers = measured * (len(measured) > 1) + at_entry
    if not markers:
        return []
    rows = [visits[each.name].last_valid_index() if each in measured else entry for each in markers]
    count = min(len(markers), most_copies or len(markers))
    copies, asked = _copies(outlook.patient, count), []
    for number, (marker, row) in enumerate(zip(markers, rows, strict=True)):
        copy = number % count
        _blank(copies, marker.name, slice(copy * len(visits), (copy + 1) * len(visits)))
        asked += [(copy, outlook.ages[outlook.now]), (copy, visits["age"][row])]
    distinct, places = np.unique(asked, axis=0, return_inverse=True)
    paths = _paths(outlook, copies, *distinct.T)
    scores, paces = outlook.paths.score[outlook.now], outlook.paths.pace[outlook.now]
    results = []
    for marker, row, (now, then) in zip(markers, rows, places.reshape(-1, 2), strict=True):
        without, value = paths.score[now], visits[marker.name][row]
        if marker in measured:
            draws = paths.measured[then, model.markers.index(marker)]
            extreme = value
        else:
            draws, limits = _entry_draws(outlook, marker)
            extreme = np.clip(value, *limits)
        seen = _as_reported(outlook.patient, marker, row, draws)
        results.append(
            Contribution(
                marker,
                value,
                shift=scores.mean() - without.mean(),
                narrowing=max(0.0, 1 - Estimate.of(scores).width / Estimate.of(without).width),
                pace_shift=paces.mean() - paths.pace[now].mean(),
                expected=Estimate.of(draws),
                contradicts=min(np.mean(seen <= extreme), np.mean(seen >= extreme))
                <= CONTRADICTION,
            )
        )
    return results


def missing_tests(outlook: Outlook) -> list[tuple[Marker, float]]:
    """Each absent test, and the share by which it should narrow the stage; the best first."""
    model, visits, now = outlook.model, outlook.patient.visits, outlook.now
    gains = [
        (marker, _narrowing(outlook.paths.score[now], outlook.paths.measured[now, index]))
        for index, marker in enumerate(model.markers)
        if pd.isna(visits[marker.name].iloc[-1])
    ]
    gains += [
        (marker, _entry_narrowing(outlook, marker))
        for marker in _entry_tests(model)
        if pd.isna(visits[marker.name][outlook.entry])
    ]
    return sorted(gains, key=lambda gain: -gain[1])


def follow_up(outlook: Outlook) -> FollowUp | None:
    """The latest visit against its projection; None without results both at it and before it."""
    model, visits = outlook.model, outlook.patient.visits
    values = visits[model.marker_names].to_numpy(float)
    taken = np.flatnonzero(np.isfinite(values[-1]))
    if not len(taken) or not np.isfinite(values[:-1]).any():
        return None
    before = _copies(outlook.patient.where(visits["age"] < visits["age"].iloc[-1]), 1)
    draws = _paths(outlook, before, np.zeros(1), outlook.ages[outlook.now]).measured[0, taken]
    if np.isnan(draws).any():
        return None
    latest = values[-1, taken]
    seen = [
        _as_reported(outlook.patient, model.markers[index], len(visits) - 1, drawn)
        for index, drawn in zip(taken, draws, strict=True)
    ]
    excess = (np.array(seen) - latest[:, None]) * outlook.worsening[taken, None]
    comparisons = [
        Comparison(model.markers[index], value, Estimate.of(drawn), _share_below_zero(over))
        for index, value, drawn, over in zip(taken, latest, draws, excess, strict=True)
    ]
    together = (excess / (draws.std(axis=1, keepdims=True) + 1e-12)).sum(axis=0)
    return FollowUp(np.diff(visits["age"])[-1], comparisons, _share_below_zero(together))


def _entry_tests(model: ProgressionModel) -> list[Marker]:
    """What an onset model reads at entry. A cohort may have given such a test as a covariate."""
    if not hasattr(model, "entry_distribution"):
        return []
    numbers = [each for each in model.covariates if not each.levels]
    return [
        *model.entry_markers,
        *(Marker(**each.model_dump(exclude={"levels"})) for each in numbers),
    ]


def _as_reported(patient: Cohort, marker: Marker, row: int, draws: Floats) -> Floats:
    """A result such as >1700 agrees with every draw past that limit."""
    side = patient.censoring[marker.name][row] if marker.name in patient.censoring else 0
    limit = patient.visits[marker.name][row]
    return np.where(side * (draws - limit) > 0, limit, draws)


def _share_below_zero(values: Floats) -> float:
    return float(np.mean(values < 0) + np.mean(values == 0) / 2)


def _narrowing(scores: Floats, results: Floats) -> float:
    """From the variance of the score that is left among draws with similar results."""
    edges = np.quantile(results, np.linspace(0, 1, _RESULT_BINS + 1)[1:-1])
    bins = np.unique(np.searchsorted(edges, results), return_inverse=True)[1]
    means = np.bincount(bins, scores) / np.bincount(bins)
    left = np.sum((scores - means[bins]) ** 2) / (len(scores) - len(means))
    return max(0.0, 1 - float(np.sqrt(left / scores.var(ddof=1))))


def _entry_narrowing(outlook: Outlook, marker: Marker) -> float:
    """`Paths` has no entry markers, so stage the patient with some likely results."""
    results = quantiles_of(_entry_draws(outlook, marker)[0], (0.1, 0.3, 0.5, 0.7, 0.9))
    copies = _copies(outlook.patient, len(results))
    copies.visits[marker.name] = np.repeat(results, len(outlook.patient.visits))
    scores = _paths(outlook, copies, np.arange(len(results)), outlook.ages[outlook.now]).score
    left = scores.var(axis=1).mean()
    return max(0.0, 1 - float(np.sqrt(left / outlook.paths.score[outlook.now].var())))


def _entry_draws(outlook: Outlook, marker: Marker) -> tuple[Floats, tuple[float, float]]:
    """An entry marker's likely results, given the others at entry; and the limits of such draws."""
    model: Any = outlook.model
    inputs, entry = model.entry_distribution, outlook.patient.visits.iloc[outlook.entry]
    others = {"age", *(each.name for each in [*model.markers, *_entry_tests(model)])} - {
        marker.name
    }
    known = np.array([[entry[name] if name in others else np.nan for name in inputs.names]])
    normals = np.random.default_rng(0).standard_normal((outlook.paths.score.shape[1], known.size))
    limits = inputs.margins[inputs.names.index(marker.name)].limits
    return inputs.completed(known, normals)[marker.name][0], limits


def _copies(patient: Cohort, count: int) -> Cohort:
    rows = np.tile(np.arange(len(patient.visits)), count)
    names = np.repeat([f"{number:03}" for number in range(count)], len(patient.visits))
    censoring = patient.censoring
    if len(censoring.columns):
        censoring = censoring.iloc[rows].reset_index(drop=True)
    visits = patient.visits.iloc[rows].reset_index(drop=True).assign(subject=names)
    return replace(patient, visits=visits, censoring=censoring)


def _blank(cohort: Cohort, marker: str, rows: slice) -> None:
    for table, blank in ((cohort.visits, np.nan), (cohort.censoring, 0)):
        if marker in table:
            table.iloc[rows, table.columns.get_loc(marker)] = blank


def _paths(outlook: Outlook, copies: Cohort, numbers: np.ndarray, ages: Floats) -> Paths:
    """A row for each of the copies with these `numbers`, at its age."""
    subjects = copies.visits["subject"].unique()[numbers.astype(int)]
    at = pd.DataFrame({"subject": subjects, "age": ages})
    return outlook.model.paths(copies, at, in_study=outlook.in_study)
