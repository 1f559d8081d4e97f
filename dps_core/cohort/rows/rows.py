"""The rows of a file that count, each with its subject, and what was found in them."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dps_core.cohort.mapping import EVERY_COLUMN, Mapping
from dps_core.cohort.names import key, label_key
from dps_core.cohort.presets import preset_named
from dps_core.cohort.quality import MISSING_CODE, Finding
from dps_core.cohort.rows.codes import labelled_codes
from dps_core.cohort.tables.columns import Column, DecimalMarks, Mask, Numbers
from dps_core.records import Ints


@dataclass
class Rows:
    lines: Ints
    columns: dict[str, Column]  # which hold no cell of a dropped row
    decimal: DecimalMarks
    subjects: NDArray[np.object_]  # the IDs, sorted
    subject: Ints  # each row's position in `subjects`, or -1
    live: Mask  # the rows that were not dropped
    units: dict[str, list[str]] = field(default_factory=dict)  # that a column's rows state
    parameters: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    preferred: Mask | None = None  # the rows that the file flags for analysis
    optional: list[int] = field(default_factory=list)  # rows that a joined table added
    of_exits: list[int] = field(default_factory=list)  # rows that end follow-up, and are no visit
    column_lines: dict[str, Ints] = field(default_factory=dict)  # of those from other tables

    def __len__(self) -> int:
        return len(self.lines)

    def numbers(self, name: str) -> Numbers:
        return self.columns[name].numbers(self.decimal)

    def drop(self, rows: Mask, reason: str, *, fault: bool = False) -> None:
        rows = rows & self.live
        if rows.any():
            self.findings.append(Finding("row dropped", reason, np.flatnonzero(rows), fault=fault))
            self.live &= ~rows
            self.columns = {name: c.cells(self.live[c.rows]) for name, c in self.columns.items()}

    def note_once(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def copy(self) -> Self:
        """For trying a reading out, which leaves no trace here."""
        copy = replace(self, columns=dict(self.columns), live=self.live.copy(), findings=[])
        return replace(copy, notes=[], of_exits=[*self.of_exits])

    def report_cells(self, name: str, cells: Mask, reason: str, *, fault: bool = True) -> None:
        if cells.any():
            column = self.columns[name]
            rows, values = column.rows[cells], column.texts(cells)
            lines = self.column_lines[name][rows] if name in self.column_lines else None
            self.findings.append(Finding("cell blanked", reason, rows, name, values, fault, lines))

    def missing_codes(self, name: str, mapping: Mapping) -> list[str]:
        """The study's, the file's own, and the user's."""
        codes = preset_named(mapping.preset).missing_codes(name)
        if mapping.missing.get(name) != ():
            codes += labelled_codes(self.columns[name])
        for column, given in mapping.missing.items():
            of_values = name in self.parameters and column == mapping.value
            codes += (
                given if column == EVERY_COLUMN or key(column) == key(name) or of_values else ()
            )
        return codes

    def blank_codes(self, name: str, mapping: Mapping) -> None:
        codes = self.missing_codes(name, mapping)
        if codes and (coded := self.columns[name].is_among(codes)).any():
            self.report_cells(name, coded, MISSING_CODE, fault=False)
            self.columns[name] = self.columns[name].cells(~coded)

    def varies(self, name: str, within: Ints | None = None) -> bool:
        """Whether a column has two values for one subject, or in one of the groups `within`."""
        return self.share_varying(name, within) > 0

    def share_varying(self, name: str, within: Ints | None = None) -> float:
        """Of the subjects who have a column on several rows, the share for whom it changes."""
        column, numbers = self.columns[name], self.numbers(name)
        values, worded = numbers.values, numbers.text | numbers.doubtful
        if worded.any():  # each word gets a number that no cell has
            words = pd.factorize(np.array([*map(label_key, column.spellings)], object))[0]
            values = np.where(worded, 1e200 * (1 + words[column.codes]), values)
        groups = (self.subject if within is None else within)[column.rows]
        if (blank := np.isnan(values)).any():
            groups, values = groups[~blank], values[~blank]
        one = np.zeros(groups.max(initial=0) + 1)
        one[groups] = values
        changing = np.count_nonzero(np.bincount(groups[one[groups] != values]))
        return float(changing / (np.count_nonzero(np.bincount(groups) > 1) or 1))

    @property
    def subject_of_rows(self) -> pd.Categorical:
        return pd.Categorical.from_codes(self.subject, pd.Index(self.subjects, dtype="str"))
