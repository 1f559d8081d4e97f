"""From visits to the flat, standardised arrays that the kernels read."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import PositiveFloat, model_validator

from dps_core.cohort.cohort import Cohort, Covariate
from dps_core.dps.features import Feature, feature_matrix, features_of
from dps_core.dps.scales import MarkerScale
from dps_core.errors import InputError
from dps_core.records import Floats, Ints, Record

MAX_SERIES = 200
"""The most values of one marker in one subject. The cost of a series grows with its cube."""


class Series(NamedTuple):
    """Values grouped by subject and then marker. Within a series, censored values come last."""

    of_subject: Ints  # (subjects + 1): where each subject's series begin
    marker: Ints  # (series)
    begins: Ints  # (series + 1): where each series' values begin
    time: Floats  # (values): since entry, in the design's time unit
    value: Floats
    side: Floats  # +1 or -1 if censored


@dataclass(frozen=True)
class Panel:
    """A cohort's visits as arrays. A subject enters at their first visit with a value."""

    subjects: pd.Index
    owner: Ints  # (visits): position in `subjects`
    time: Floats  # (visits)
    standard: Floats  # (visits, markers)
    limits: Floats  # `standard`, but half a step inside a floor or ceiling
    sides: Floats
    entry_age: Floats  # (subjects)
    features: Floats  # (subjects, features)

    def series(self, visits: Ints | None = None, owner: Ints | None = None) -> Series:
        """Of all visits, or of the given ones regrouped under a sorted `owner`."""
        if visits is None or owner is None:
            visits, owner = np.arange(len(self.owner)), self.owner
        place, marker = np.nonzero(~np.isnan(self.standard)[visits])
        key = owner[place] * self.standard.shape[1] + marker
        order = np.argsort(2 * key + (self.sides[visits[place], marker] != 0), kind="stable")
        place, marker = place[order], marker[order]
        rows = visits[place]
        begins = np.append(np.flatnonzero(np.diff(key[order], prepend=-1)), len(rows))
        if np.diff(begins).max(initial=0) > MAX_SERIES:
            raise InputError(
                f"A subject has more than {MAX_SERIES} values of one marker. Average them, for "
                "example by month."
            )
        owners = np.arange(owner.max(initial=-1) + 2)
        return Series(
            np.searchsorted(owner[place[begins[:-1]]], owners),
            marker[begins[:-1]],
            begins,
            self.time[rows],
            self.limits[rows, marker],
            self.sides[rows, marker],
        )

    def parts(self, visits: int) -> Iterator["Panel"]:
        """Whole subjects, about so many visits at a time. An empty panel has one empty part."""
        edges = [0, *np.unique(self.owner[visits::visits]), len(self.subjects)]
        for first, end in pairwise(edges):
            rows = slice(*np.searchsorted(self.owner, [first, end]))
            yield Panel(
                self.subjects[first:end],
                self.owner[rows] - first,
                self.time[rows],
                self.standard[rows],
                self.limits[rows],
                self.sides[rows],
                self.entry_age[first:end],
                self.features[first:end],
            )

    @property
    def last_time(self) -> Floats:
        """(subjects): of the last visit."""
        return self.time[np.searchsorted(self.owner, np.arange(len(self.subjects)), "right") - 1]


class Design(Record):
    """The standard scales of a fit, kept so that new patients are put on the same ones."""

    scales: dict[str, MarkerScale]
    time_unit: PositiveFloat  # years: the mean follow-up
    features: tuple[Feature, ...]
    feature_correlations: tuple[tuple[float, ...], ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.features)
        if [len(row) for row in self.feature_correlations] != [count] * count:
            raise ValueError("the features and their correlations differ in number")
        return self

    @classmethod
    def of(cls, cohort: Cohort, covariates: tuple[Covariate, ...]) -> Self:
        """For a cohort in which every subject has a value, and some have two visits."""
        values, sides = _marker_arrays(cohort, cohort.marker_names)
        owner, ages = pd.factorize(cohort.visits["subject"])[0], cohort.visits["age"].to_numpy()
        entry_rows = _entry_rows(owner, values)
        years = ages - ages[entry_rows][owner]
        spans = np.maximum.reduceat(years, entry_rows)
        scales = [
            MarkerScale.of(marker, column[seen], side[seen] != 0)
            for marker, column, side, seen in zip(
                cohort.markers, values.T, sides.T, ~np.isnan(values.T), strict=True
            )
        ]
        rising = disease_direction(_standardise(scales, values, sides)[0], owner, years) >= 0
        entries = cohort.visits.iloc[entry_rows]
        features = features_of(entries, covariates, cohort.time_is_age)
        known = np.nan_to_num(feature_matrix(features, entries))
        lengths = np.linalg.norm(known, axis=0)
        return cls(
            scales={
                name: scale if rises else scale.reversed()
                for name, scale, rises in zip(cohort.marker_names, scales, rising, strict=True)
            },
            time_unit=spans[spans > 0].mean(),
            features=features,
            feature_correlations=(known.T @ known / np.outer(lengths, lengths)).tolist(),
        )

    @property
    def knots(self) -> Floats:
        return np.array([scale.knots for scale in self.scales.values()])

    @property
    def correlations(self) -> Floats:
        return np.reshape(self.feature_correlations, (len(self.features),) * 2)

    def feature_matrix(self, entries: pd.DataFrame) -> Floats:
        return feature_matrix(self.features, entries)

    def panel(self, cohort: Cohort) -> Panel:
        values, sides = _marker_arrays(cohort, list(self.scales))
        owner, subjects = pd.factorize(cohort.visits["subject"])
        ages, entry_rows = cohort.visits["age"].to_numpy(), _entry_rows(owner, values)
        return Panel(
            subjects,
            owner,
            (ages - ages[entry_rows][owner]) / self.time_unit,
            *_standardise(list(self.scales.values()), values, sides),
            ages[entry_rows],
            self.feature_matrix(cohort.visits.iloc[entry_rows]),
        )


def subject_changes(standard: Floats, owner: Ints, time: Floats) -> Floats:
    """(subjects, markers): each column sums to the z statistic of a change with time."""
    changes = np.zeros((owner[-1] + 1, standard.shape[1]))
    for column, change in zip(standard.T, changes.T, strict=True):
        seen = ~np.isnan(column)
        who, when = owner[seen], time[seen]
        mean_time = np.bincount(who, when) / np.maximum(np.bincount(who), 1)
        products = np.bincount(who, (when - mean_time[who]) * column[seen], len(change))
        if (size := np.linalg.norm(products)) > 1e-9:
            change[:] = products / size
    return changes


def marker_correlations(standard: Floats) -> Floats:
    filled = np.nan_to_num(standard)
    counts = np.sqrt((~np.isnan(standard)).sum(axis=0))
    return filled.T @ filled / np.outer(counts, counts)


def disease_direction(standard: Floats, owner: Ints, time: Floats) -> Floats:
    """A unit vector over markers: their change with time, and what correlates with it."""
    correlations = marker_correlations(standard)
    direction = correlations @ subject_changes(standard, owner, time).sum(axis=0)
    if not direction.any():
        direction = correlations[0]
    return direction / np.linalg.norm(direction)


def _marker_arrays(cohort: Cohort, names: list[str]) -> tuple[Floats, Floats]:
    values = np.column_stack([cohort.visits[name].to_numpy(float) for name in names])
    sides = np.zeros_like(values)
    for k, name in enumerate(names):
        if name in cohort.censoring:
            sides[:, k] = cohort.censoring[name]
    return values, sides


def _standardise(
    scales: list[MarkerScale], values: Floats, sides: Floats
) -> tuple[Floats, Floats, Floats]:
    columns = [scale.standardise(values[:, k], sides[:, k]) for k, scale in enumerate(scales)]
    standard, limits, oriented = map(np.column_stack, zip(*columns, strict=True))
    return standard, limits, oriented


def _entry_rows(owner: Ints, values: Floats) -> Ints:
    """Each subject's first row with a value, or their first row if none has one."""
    order = np.argsort(2 * owner + np.isnan(values).all(axis=1), kind="stable")
    return order[np.flatnonzero(np.diff(owner, prepend=-1))]
