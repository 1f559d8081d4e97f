"""From a table of any shape to its rows: whose each is, and whether it is kept."""

import operator
import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dps_core.cohort import sites, wide
from dps_core.cohort.columns import Column, Mask, decimal_marks_of
from dps_core.cohort.mapping import Filter, Mapping, Question
from dps_core.cohort.names import find, id_key, is_identifying, key, label_key, listed, matching
from dps_core.cohort.numerals import BLANK_WORDS, parse_numeral
from dps_core.cohort.presets import preset_named
from dps_core.cohort.quality import EMPTY_ROW, Finding
from dps_core.cohort.rows import Rows
from dps_core.cohort.table import Table
from dps_core.errors import InputError
from dps_core.records import Ints

ONLY_PATIENT = "patient"  # the ID in a table that has none

_SUMMARY_ROWS = {"total", "totals", "grand total", "sum", "mean", "average", "median"}
_SENTENCE = re.compile(r"\W+|\S+ \S+ .+")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def logical_header(table: Table, mapping: Mapping) -> dict[str, list[str]]:
    """The columns that a mapping can name, each with the file's columns behind it."""
    if mapping.shape == "subjects":
        return wide.stacked_header(table.columns) | {wide.SUFFIX: []}
    return {name: [name] for name in table.columns}


def load_rows(
    table: Table, mapping: Mapping, wanted: Collection[str], limit: int | None = None
) -> Rows:
    """Read the `wanted` columns, and those that the mapping's layout and filters name."""
    header, preset = logical_header(table, mapping), preset_named(mapping.preset)
    filters = {rule: find(rule.column, header) for rule in (*preset.filters(header), *mapping.keep)}
    for rule, name in filters.items():
        if name is None:
            raise Question(f"The filter {rule} names no column of the file.", "keep")
    label = next(iter(preset.columns_for("parameter_label", header)), None)
    long = mapping.shape == "measurements"
    unit = next(iter(preset.columns_for("parameter_unit", header)), None) if long else None
    site = next(iter(matching(preset.site, header)), None) if mapping.site is None else None
    needed = {*wanted, *mapping.role_columns, *filters.values(), label, unit, site}
    names = [source for name in header if name in needed for source in header[name]]
    lines, cells, short_rows = table.read(names, limit)
    columns = dict(zip(names, cells, strict=True))
    if mapping.shape == "subjects":
        origin, columns = wide.stack(table.columns, columns, len(lines))
        lines, short_rows = lines[origin], np.flatnonzero(np.isin(origin, short_rows)).tolist()

    rows = _with_subjects(lines, columns, mapping)
    if padded := [row for row in short_rows if rows.live[row]]:
        reason = "fewer cells than the header, so the last ones count as blank"
        rows.findings.append(Finding("row padded", reason, np.array(padded)))
    for rule, name in filters.items():
        shown = f"on {rule.column}" if names_people(rule, mapping) else f'"{rule.in_words}"'
        rows.drop(~_holds(rule, str(name), rows), f"not kept by the filter {shown}")
    if not rows.live.any():
        reasons = listed(dict.fromkeys(finding.reason for finding in rows.findings))
        raise InputError(f"No row is left: {reasons}.")
    if site:  # after the filters, which may keep one site
        sites.check_ids_across_sites(rows, site)
    if long:
        _spread_parameters(rows, str(mapping.parameter), str(mapping.value), label, unit)
    return rows


def names_people(rule: Filter, mapping: Mapping) -> bool:
    """Whether a filter's values may be IDs, which a model file must not hold."""
    ids = preset_named(mapping.preset).named_for("subject", [rule.column])
    return bool(ids or is_identifying(rule.column) or find(rule.column, [mapping.subject or ""]))


def _with_subjects(lines: Ints, columns: dict[str, Column], mapping: Mapping) -> Rows:
    ids = columns[mapping.subject] if mapping.subject else Column.of([ONLY_PATIENT] * len(lines))
    filled = np.zeros(len(lines), bool)
    for column in columns.values():
        filled[column.rows] = True
    if not filled.any():
        raise InputError("The file has a header, but no rows of data.")
    subjects, codes = np.unique(np.array(ids.spellings, object), return_inverse=True)
    subject = ids.spread(codes[ids.codes], len(lines), -1)
    others = [column for column in columns.values() if column is not ids]
    decimal = decimal_marks_of(others, mapping.decimal)
    rows = Rows(lines, columns, decimal, subjects, subject, np.ones(len(lines), bool))
    rows.drop(~filled, EMPTY_ROW)

    def named(texts: Collection[str]) -> Mask:
        return np.array([*(name.casefold() in texts for name in subjects), False])[subject]

    rows.drop(named({str(mapping.subject).casefold()}), "repeats the header")
    if named(_SUMMARY_ROWS).any():  # alone, SD is somebody's initials
        rows.drop(named({*_SUMMARY_ROWS, "sd"}), "a total or an average, not a subject")
    if mapping.shape != "subjects":
        _carry_ids_down(rows)
    rows.drop(_remarks(rows, str(mapping.subject)), "a remark or units, not a visit")
    rows.drop(rows.subject < 0, "no subject", fault=True)
    if mapping.site:
        sites.name_subjects_by_site(rows, mapping.site)
    _note_lookalikes(rows)
    return rows


def _remarks(rows: Rows, subject: str) -> Mask:
    """Rows with no ID and no digit, such as units, and rows that hold only a sentence."""
    sentences = [bool(_SENTENCE.fullmatch(name)) for name in rows.subjects]
    sentence = np.array([*sentences, False])[rows.subject]
    remarks = rows.live & (sentence | (rows.subject < 0))
    if remarks.any():
        for name, column in rows.columns.items():
            cells = column.cells(remarks[column.rows] & (name != subject))
            digits = np.array([bool(re.search(r"\d", text)) for text in cells.spellings], bool)
            remarks[cells.rows[digits[cells.codes] | sentence[cells.rows]]] = False
    return remarks


def _note_lookalikes(rows: Rows) -> None:
    keys = pd.Index([id_key(name) for name in rows.subjects])
    alike = rows.live & np.append(keys.duplicated(keep=False), False)[rows.subject]
    if alike.any():
        firsts = np.unique(rows.subject[alike], return_index=True)[1]
        rows.notes.append(
            'IDs that differ only in letter case or in a final ".0" are counted as different '
            f"subjects (lines {listed(np.sort(rows.lines[alike][firsts]), 6)})."
        )


def _carry_ids_down(rows: Rows) -> None:
    """Fill in the IDs of a file that gives each on the subject's first row only."""
    given = rows.subject[rows.live]
    named = given[given >= 0]
    followed = np.count_nonzero((given[:-1] >= 0) & (given[1:] < 0))
    habit = 2 * followed > len(named) or (followed >= 10 and len(named) <= 0.75 * len(given))
    if not habit or len(np.unique(named)) < len(named):  # then an ID was forgotten
        return
    above = np.maximum.accumulate(np.where(given >= 0, np.arange(len(given)), 0))
    rows.subject[rows.live] = given[above]
    rows.notes.append("A row with no ID was given to the subject above it.")


def _holds(rule: Filter, name: str, rows: Rows) -> Mask:
    column = rows.columns[name]
    if rule.operator in _COMPARISONS:
        if not (bound := parse_numeral(rule.values[0])):
            raise Question(f"The filter {rule} must compare with a number.", "keep")
        cells = _COMPARISONS[rule.operator](rows.numbers(name).values, bound.value)
    else:
        cells = column.is_among(rule.values)
    holds = column.spread(cells, len(rows), "" in rule.values)
    owners = rows.subject[column.rows]
    # A fact that is given once holds for the subject. A flag on a few bad rows is no such fact.
    once = "" not in rule.values and len(np.unique(owners)) == len(owners)
    flag = rule.operator == "!=" and 2 * len(owners) <= len(rows.subjects)
    if once and not flag and (whole := np.isin(rows.subject, owners[cells]))[~holds].any():
        rows.notes.append(f"{name} is given once a subject, so its filter acts on whole subjects.")
        holds = whole
    return ~holds if rule.operator == "!=" else holds


def _spread_parameters(
    rows: Rows, parameter: str, value: str, label: str | None, unit: str | None
) -> None:
    """Give each parameter of a table with a row a measurement a column of its own."""
    unnamed = np.ones(len(rows), bool)
    unnamed[rows.columns[parameter].rows] = False
    rows.drop(unnamed, f"no {parameter}", fault=True)
    kinds, values = rows.columns.pop(parameter), rows.columns.pop(value)
    names: dict[str, str] = {}
    for text in sorted(kinds.spellings):
        names.setdefault(key(text), f"{value}_{text}" if parse_numeral(text) else text)
    position = {name: i for i, name in enumerate(names)}
    kind = np.array([position[key(text)] for text in kinds.spellings], int)[kinds.codes]
    of_cell = kinds.spread(kind, len(rows), -1)[values.rows]

    def texts(name: str | None) -> NDArray[np.object_]:
        column = rows.columns.pop(name or "", Column.of([]))
        return column.spread(column.texts(), len(rows), "")

    titles, units = texts(label), texts(unit)
    ordered = list(names.values())
    for i, cells in pd.Series(of_cell).groupby(of_cell).indices.items():
        name = ordered[i] if ordered[i] not in rows.columns else f"{value}_{ordered[i]}"
        rows.columns[name] = values.cells(cells)
        rows.parameters.append(name)
        rows.labels[name] = titles[values.rows[cells[0]]]
        spelt = {label_key(text): text for text in sorted(set(units[values.rows[cells]]))}
        rows.units[name] = [text for text in spelt.values() if text.casefold() not in BLANK_WORDS]
