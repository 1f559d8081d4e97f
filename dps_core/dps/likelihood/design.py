"""From visits to the flat, standardised arrays that the kernels read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import Field, PositiveFloat, model_validator

from dps_core.cohort.cohort import ONSET_COLUMNS, Cohort, Covariate
from dps_core.dps.likelihood.scales import AnyScale, Continuous, Observed, recognise_scale
from dps_core.errors import InputError
from dps_core.records import Floats, Ints, Record

MAX_SERIES = 1000
"""The most values of one marker in one subject."""

TIMED = 2
"""The first columns of `Subjects.covariates`, 1 and age at entry, act through time since entry."""

LATE_SHARE = 0.02
"""Of patients, those who are first seen later in the disease than the cohort's subjects were."""

BASELINE_KNOTS = 5

ONSET = "being diagnosed"

_FARTHEST = 4.0  # standard deviations; a linear effect is not followed beyond


class Subjects(NamedTuple):
    """Values grouped by subject, then by marker, then in time. One marker's are a series."""

    first_series: Ints  # (subjects + 1)
    marker: Ints  # (series)
    first_value: Ints  # (series + 1)
    visits: Ints  # (subjects): how many each has
    visit: Ints  # (values): its place among them
    time: Floats  # (values): since entry, in the design's time unit
    low: Floats  # as in `Observed`
    high: Floats
    information: Floats
    covariates: Floats  # (subjects, TIMED + features); 0 where missing


class Cases(NamedTuple):
    """Subjects, each as known up to some time."""

    subject: Ints
    until: Floats  # later values are left out
    exit_time: Floats  # (cases, hazards): up to which each event had not happened
    event: Floats  # 1 if it happened then
    late_share: Floats  # the chance of having come later in the disease than the cohort did


class Feature(Record):
    """A fact at entry: a numeric column, or being at one `level` of a categorical one."""

    column: str
    level: str | None = None
    reference: str | None = None  # the level that the others are compared with
    mean: float
    sd: PositiveFloat

    @classmethod
    def all_of(
        cls, entries: pd.DataFrame, covariates: Sequence[Covariate], time_is_age: bool
    ) -> Iterator[Self]:
        """Those that differ between subjects."""
        wanted: list[tuple[str, str | None, str | None]] = [("age", None, None)] * time_is_age
        for covariate in covariates:
            name = covariate.name
            present = [level for level in covariate.levels if (entries[name] == level).any()]
            wanted += [(name, level, present[0]) for level in present[1:]]
            wanted += [] if covariate.levels else [(name, None, None)]
        for column, level, reference in wanted:
            values = _feature_values(entries, column, level)
            values = values[~np.isnan(values)]
            if len(values) > 1 and np.ptp(values) > 0:
                mean, sd = values.mean(), values.std()
                yield cls(column=column, level=level, reference=reference, mean=mean, sd=sd)

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column}={self.level}"

    def standardise(self, entries: pd.DataFrame) -> Floats:
        standard = (_feature_values(entries, self.column, self.level) - self.mean) / self.sd
        return standard if self.level else standard.clip(-_FARTHEST, _FARTHEST)


@dataclass(frozen=True)
class Panel:
    """A cohort's visits as arrays. A subject enters at their first visit with a value."""

    ids: pd.Index
    owner: Ints  # (visits): position in `ids`
    time: Floats  # (visits)
    observed: Observed  # each (visits, markers)
    entry_age: Floats  # (subjects)
    covariates: Floats  # as in `Subjects`
    exit_time: Floats  # as in `Cases`
    event: Floats
    onset: bool = False  # as in `Design`

    @property
    def standard(self) -> Floats:
        return self.observed.middle

    @cached_property
    def first_visit(self) -> Ints:
        return np.searchsorted(self.owner, np.arange(len(self.ids)))

    @cached_property
    def last_time(self) -> Floats:
        """(subjects): of the last row, which may hold no value."""
        return self.time[np.searchsorted(self.owner, np.arange(len(self.ids)), "right") - 1]

    @cached_property
    def subjects(self) -> Subjects:
        rows, marker = np.nonzero(~np.isnan(self.standard))
        key = self.owner[rows] * self.standard.shape[1] + marker
        order = np.argsort(key, kind="stable")
        rows, marker = rows[order], marker[order]
        begins = np.append(np.flatnonzero(np.diff(key[order], prepend=-1)), len(rows))
        if np.diff(begins).max(initial=0) > MAX_SERIES:
            raise InputError(
                f"A subject has more than {MAX_SERIES:,} values of one marker. Repeats can be "
                "averaged by day or month."
            )
        return Subjects(
            np.searchsorted(self.owner[rows[begins[:-1]]], np.arange(len(self.ids) + 1)),
            marker[begins[:-1]],
            begins,
            np.bincount(self.owner),
            rows - self.first_visit[self.owner[rows]],
            self.time[rows],
            self.observed.low[rows, marker],
            self.observed.high[rows, marker],
            self.observed.information[rows, marker],
            np.ascontiguousarray(self.covariates),
        )

    def histories(self) -> Cases:
        """Each subject with all that the cohort knows of them, their exit too."""
        everyone, none_late = np.arange(len(self.ids)), np.zeros(len(self.ids))
        return Cases(everyone, self.last_time, self.exit_time, self.event, none_late)

    def up_to(self, subjects: Ints, times: Floats) -> Cases:
        """As a clinic knows them: their values so far, and that no event has happened yet."""
        exit_time = np.maximum(times, 0)[:, None].repeat(self.event.shape[1], axis=1)
        if self.onset:  # a stage rests on the markers, and never on the diagnosis
            exit_time[:, -1] = 0
        late = np.full(len(subjects), LATE_SHARE)
        return Cases(subjects, times, exit_time, np.zeros_like(exit_time), late)

    def of_subjects(self, chosen: Ints) -> "Panel":
        """`chosen` must rise."""
        ends = np.append(self.first_visit[1:], len(self.owner))
        sizes = (ends - self.first_visit)[chosen]
        rows = np.arange(sizes.sum()) + np.repeat(ends[chosen] - sizes.cumsum(), sizes)
        return Panel(
            self.ids[chosen],
            np.repeat(np.arange(len(chosen)), sizes),
            self.time[rows],
            Observed._make(part[rows] for part in self.observed),
            self.entry_age[chosen],
            self.covariates[chosen],
            self.exit_time[chosen],
            self.event[chosen],
            self.onset,
        )

    def parts(self, visits: int) -> Iterator["Panel"]:
        """Whole subjects, about so many visits at a time. An empty panel has one empty part."""
        for first, end in pairwise([0, *np.unique(self.owner[visits::visits]), len(self.ids)]):
            yield self.of_subjects(np.arange(first, end))


class Design(Record):
    """The standard scales of a fit, kept so that new patients are put on the same ones."""

    scales: dict[str, AnyScale]
    time_unit: PositiveFloat  # years: the mean follow-up
    followed: bool = True  # False if subjects were seen once, and rates are unknown
    features: tuple[Feature, ...]
    feature_correlations: tuple[tuple[float, ...], ...]
    events: tuple[str, ...] = ()  # they end follow-up, and so compete
    onset: bool = False  # whether a diagnosis has a hazard too, which comes after theirs
    baseline_times: tuple[float, ...]  # where a log hazard may bend
    subtypes: int = 1
    # Of a patient's log-likelihood ratios between subtypes, for the error of the subtypes' curves.
    subtype_shrinkage: float = Field(default=1.0, gt=0, le=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.features)
        if [len(row) for row in self.feature_correlations] != [count] * count:
            raise ValueError("the features and their correlations differ in number")
        if len(self.baseline_times) != BASELINE_KNOTS or (np.diff(self.baseline_times) <= 0).any():
            raise ValueError("the times of the baseline hazard must rise")
        if not self.scales or self.subtypes < 1:
            raise ValueError("a model needs a marker and a subtype")
        return self

    @classmethod
    def of(cls, cohort: Cohort, *, followed: bool, as_recorded: bool) -> Self:
        """For a cohort in which every subject has a value. Every marker is taken to rise.

        Markers are in order of name, so that the order of a file's columns changes nothing.
        With `as_recorded`, all are continuous and on the scale that the user chose.
        """
        markers = sorted(cohort.markers, key=lambda marker: marker.name)
        values, sides = _marker_arrays(cohort, [marker.name for marker in markers])
        owner, ages = pd.factorize(cohort.visits["subject"])[0], cohort.visits["age"].to_numpy()
        entry_rows = _entry_rows(owner, values)
        spans = np.maximum.reduceat(ages - ages[entry_rows][owner], entry_rows)
        scales: dict[str, AnyScale] = {}
        for marker, column, side in zip(markers, values.T, sides.T, strict=True):
            seen = ~np.isnan(column)
            found = marker, column[seen], side[seen] != 0
            scales[marker.name] = (
                Continuous.of(*found, marker.log) if as_recorded else recognise_scale(*found)
            )
        entries = cohort.visits.iloc[entry_rows]
        features = tuple(Feature.all_of(entries, cohort.covariates, cohort.time_is_age))
        known = _feature_matrix(features, entries)
        lengths = np.linalg.norm(known, axis=0)
        unit = spans[spans > 0].mean() if followed else 1.0
        ends = (entries["exit_age"] - entries["age"]).to_numpy() if cohort.events else spans
        last = np.quantile(ends[ends > 0], 0.95) / unit if (ends > 0).any() else 1.0
        return cls(
            scales=scales,
            time_unit=unit,
            followed=followed,
            features=features,
            feature_correlations=(known.T @ known / np.outer(lengths, lengths)).tolist(),
            events=cohort.events,
            onset=cohort.onsets,
            baseline_times=baseline_times(float(f"{last:.3g}")),
        )

    def oriented(self, rises: Sequence[bool] | np.ndarray) -> Self:
        """With the scale reversed of each marker that does not rise with disease."""
        pairs = zip(self.scales.items(), rises, strict=True)
        scales = {name: scale if up else scale.reversed() for (name, scale), up in pairs}
        return self.model_copy(update={"scales": scales})

    @property
    def hazards(self) -> tuple[str, ...]:
        return self.events + (ONSET,) * self.onset

    @property
    def ageing(self) -> Floats:
        """How much each standardised feature grows in a unit of time."""
        return np.array([(f.column == "age") * self.time_unit / f.sd for f in self.features])

    @property
    def correlations(self) -> Floats:
        return np.reshape(self.feature_correlations, (len(self.features),) * 2)

    def covariates(self, entries: pd.DataFrame) -> Floats:
        """For `Subjects`. A missing covariate counts as the cohort's mean."""
        features = _feature_matrix(self.features, entries)
        age = features[:, [each.column == "age" for each in self.features]].sum(axis=1)
        return np.column_stack([np.ones(len(entries)), age, features])

    def panel(self, cohort: Cohort) -> Panel:
        values, sides = _marker_arrays(cohort, list(self.scales))
        owner, ids = pd.factorize(cohort.visits["subject"])
        ages, entry_rows = cohort.visits["age"].to_numpy(float), _entry_rows(owner, values)
        entries, entry_age = cohort.visits.iloc[entry_rows], ages[entry_rows]
        columns = [
            scale.observed(values[:, k], sides[:, k])
            for k, scale in enumerate(self.scales.values())
        ]
        exit_time, event = np.zeros((2, len(ids), len(self.hazards)))
        for e, kind in enumerate(self.events if cohort.events else ()):
            exit_time[:, e], event[:, e] = entries["exit_age"] - entry_age, entries["exit"] == kind
        if self.onset and cohort.onsets:  # whoever enters with the diagnosis is never at risk
            until, ever = entries[list(ONSET_COLUMNS)].to_numpy(float).T
            exit_time[:, -1], event[:, -1] = until - entry_age, (ever == 1) & (until > entry_age)
        return Panel(
            ids,
            owner,
            (ages - entry_age[owner]) / self.time_unit,
            Observed._make(map(np.column_stack, zip(*columns, strict=True))),
            entry_age,
            self.covariates(entries),
            np.nan_to_num(exit_time).clip(0) / self.time_unit,
            event,
            self.onset,
        )


def baseline_times(last: float) -> list[float]:
    """Closer together at first, where hazards change fastest."""
    return (last * np.linspace(0, 1, BASELINE_KNOTS) ** 1.5).tolist()


def _feature_values(entries: pd.DataFrame, column: str, level: str | None) -> Floats:
    cells = entries[column]
    if level is None:
        return cells.to_numpy(float, na_value=np.nan)
    return np.where(cells.isna(), np.nan, cells == level)


def _feature_matrix(features: Sequence[Feature], entries: pd.DataFrame) -> Floats:
    columns = [feature.standardise(entries) for feature in features]
    return np.nan_to_num(np.reshape(columns, (len(features), len(entries))).T)


def _marker_arrays(cohort: Cohort, names: list[str]) -> tuple[Floats, Floats]:
    values = np.column_stack([cohort.visits[name].to_numpy(float) for name in names])
    sides = np.zeros_like(values)
    for k, name in enumerate(names):
        if name in cohort.censoring:
            sides[:, k] = cohort.censoring[name]
    return values, sides


def _entry_rows(owner: Ints, values: Floats) -> Ints:
    """Each subject's first row with a value, or their first row if none has one."""
    order = np.argsort(2 * owner + np.isnan(values).all(axis=1), kind="stable")
    return order[np.flatnonzero(np.diff(owner, prepend=-1))]
