"""Rows gathered into visits: repeats and complements merge, and conflicts are reported."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dps_core.cohort.mapping import Mapping
from dps_core.cohort.names import censoring_column
from dps_core.cohort.quality import CONFLICT, DOUBTFUL, NO_VISIT, TEXT, Finding
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.tables.columns import Mask
from dps_core.cohort.visits.times import LONGEST_GAP, OLDEST, Times
from dps_core.records import Floats, Ints

_SAME_TIME = 1e-6  # years
_OUTRANKED = "another row of the visit is the one flagged for analysis"
_NEAR_ENTRY = 1.0  # years within which a measurement that changes still describes entry


class Measured(NamedTuple):
    """One item for each visit."""

    values: Floats
    censoring: NDArray[np.int8]


@dataclass(frozen=True)
class Visits:
    """Sorted by subject and age."""

    rows: Rows
    subject: Ints
    age: Floats
    of_row: Ints  # each row's visit, or -1
    averages: bool = False  # a marker's repeats, which otherwise must agree

    @classmethod
    def of(cls, rows: Rows, times: Times, mapping: Mapping, markers: Iterable[str]) -> Self:
        """`markers` are the columns whose values are lost with a row that has no time."""
        years, measured = times.years, np.zeros(len(rows), bool)
        for name in markers:
            measured[rows.columns[name].rows] = True
        live = rows.live.copy()
        live[rows.of_exits] = False
        absurd = (years > OLDEST) | (years < (0 if times.are_ages else -OLDEST))
        absurd |= _strays(rows, np.where(absurd, np.nan, years))
        reasons = {
            "the time cannot be worked out": np.isnan(years) & measured,
            f"an impossible {'age' if times.are_ages else 'time since entry'}": absurd,
            NO_VISIT: np.isnan(years) & ~measured,
        }
        # These rows stay in the columns, since they may hold facts about their subject.
        for reason, faulty in reasons.items():
            if (dropped := np.flatnonzero(faulty & live)).size:
                typed = _typed_times(rows, mapping, dropped) if reason != NO_VISIT else None
                finding = Finding("row dropped", reason, dropped, "", typed, reason != NO_VISIT)
                rows.findings.append(finding)
        timed = np.flatnonzero(live & ~np.isnan(years) & ~absurd)
        timed = timed[np.lexsort((years[timed], rows.subject[timed]))]
        subject, age = rows.subject[timed], years[timed]
        new = np.ones(len(timed), bool)
        new[1:] = (np.diff(subject) != 0) | (np.diff(age) > _SAME_TIME)
        if (mapping.average or mapping.shape != "measurements") and not new.all():
            reason = f"same subject and {mapping.average or 'time'} as another row"
            rows.findings.append(Finding("row merged", reason, np.sort(timed[~new])))
        of_row = np.full(len(rows), -1)
        of_row[timed] = np.cumsum(new) - 1
        return cls(rows, subject[new], age[new], of_row, bool(mapping.average))

    def __len__(self) -> int:
        return len(self.age)

    def cell_numbers(self, name: str) -> tuple[Floats, NDArray[np.int8]]:
        """A column's numbers and censoring. Cells that hold anything else are reported."""
        numbers, column = self.rows.numbers(name), self.rows.columns[name]
        timed = self.of_row[column.rows] >= 0
        self.rows.report_cells(name, numbers.text & timed, TEXT)
        self.rows.report_cells(name, numbers.doubtful & timed, DOUBTFUL)
        censoring = numbers.censoring
        if flags := self.rows.columns.get(censoring_column(name)):
            sides = flags.is_among(["above"]).astype(np.int8) - flags.is_among(["below"])
            flagged = flags.spread(sides, len(self.rows), 0)[column.rows]
            censoring = np.where(flagged != 0, flagged, censoring)
        return numbers.values, censoring

    def merged(
        self, name: str, values: Floats, censoring: NDArray[np.int8] | None = None
    ) -> Measured:
        """From an item for each cell of a column to one for each visit."""
        sides = np.zeros(len(values), np.int8) if censoring is None else censoring
        visit = self.of_row[self.rows.columns[name].rows]
        used = (visit >= 0) & ~np.isnan(values)
        if self.rows.preferred is not None:
            flagged = self.rows.preferred[self.rows.columns[name].rows]
            outranked = used & ~flagged & np.isin(visit, visit[used & flagged])
            self.rows.report_cells(name, outranked, _OUTRANKED, fault=False)
            used &= ~outranked
        merged = Measured(np.full(len(self), np.nan), np.zeros(len(self), np.int8))
        if not used.all():
            visit, values, sides = visit[used], values[used], sides[used]
        merged.values[visit] = values
        if sides.any():
            merged.censoring[visit] = sides
        if np.count_nonzero(~np.isnan(merged.values)) == len(values):  # no visit has two
            return merged
        if self.averages and censoring is not None:
            return self._means(visit, values, sides)
        differs = ~np.isclose(merged.values[visit], values, rtol=1e-9, atol=0)
        differs |= merged.censoring[visit] != sides
        if differs.any():
            merged.values[visit[differs]], merged.censoring[visit[differs]] = np.nan, 0
            used[used] = np.isnan(merged.values[visit])
            self.rows.report_cells(name, used, CONFLICT)
        return merged

    def _means(self, visit: Ints, values: Floats, sides: NDArray[np.int8]) -> Measured:
        """A mean that takes in a bound is a bound. With bounds on both sides it is unknown."""
        totals, above, below, counts = (
            np.bincount(visit, weights, len(self))
            for weights in (values, sides > 0, sides < 0, None)
        )
        means = totals / np.where((counts == 0) | (above * below > 0), np.nan, counts)
        return Measured(means, (np.sign(above) - np.sign(below)).astype(np.int8))

    def at_entry(self, values: Floats, name: str, cells: Floats | None) -> Floats:
        """Each subject's first value, at all their visits.

        `cells` of the column `name` also count on rows with no time, such as an enrolment form.
        """
        subjects = len(self.rows.subjects)
        first, seen, entry = np.full((3, subjects), np.nan)
        known = np.flatnonzero(~np.isnan(values))[::-1]
        first[self.subject[known]], seen[self.subject[known]] = values[known], self.age[known]
        entry[self.subject[::-1]] = self.age[::-1]
        if (first[self.subject[known]] != values[known]).any():
            first[seen - entry > _NEAR_ENTRY] = np.nan
        if cells is not None:
            rows = self.rows.columns[name].rows
            untimed: Mask = (self.of_row[rows] < 0) & ~np.isnan(cells)
            owners = self.rows.subject[rows[untimed]]
            low, high = np.full((2, subjects), np.nan)
            np.fmin.at(low, owners, cells[untimed])
            np.fmax.at(high, owners, cells[untimed])
            first = np.where(np.isnan(first) & (low == high), low, first)
        return first[self.subject]


def _typed_times(rows: Rows, mapping: Mapping, chosen: Ints) -> NDArray[np.object_]:
    """What the chosen rows say of their time, but for a birth date, which identifies a person."""
    names = filter(None, [mapping.age or mapping.baseline_age, mapping.time, *(mapping.date or ())])
    parts = []
    for name in names:
        column = rows.columns[name]
        texts = column.spread(column.texts(), len(rows), "blank")[chosen]
        parts.append([f"{name} is {text}" for text in texts])
    return np.array([", ".join(row) for row in zip(*parts, strict=True)], object)


def _strays(rows: Rows, years: Floats) -> Mask:
    """The rows that lie a lifetime from their subject's others, such as age 7.2 for 72."""
    strays = np.zeros(len(rows), bool)
    timed = np.flatnonzero(rows.live & ~np.isnan(years))
    timed = timed[np.lexsort((years[timed], rows.subject[timed]))]
    gaps = (np.diff(years[timed]) > LONGEST_GAP) & (np.diff(rows.subject[timed]) == 0)
    if gaps.any():
        before, after = timed[:-1][gaps], timed[1:][gaps]
        early = years[before] + years[after] <= 2 * np.median(years[timed])
        last, first = np.full((2, len(rows.subjects)), np.nan)
        last[rows.subject[before[early]]] = years[before[early]]
        first[rows.subject[after[~early]]] = years[after[~early]]
        strays = (years <= last[rows.subject]) | (years >= first[rows.subject])
    return strays
