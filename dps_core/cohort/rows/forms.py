"""Exports in which each form has its own date, as REDCap's do."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from dps_core.cohort.mapping import Mapping
from dps_core.cohort.names import DATE, is_identifying, key, matching
from dps_core.cohort.presets import preset_named
from dps_core.cohort.tables.columns import Column
from dps_core.records import Ints

FORM_DATE = "each form's date"  # the column that splitting adds
_A_DATE = re.compile(rf"(?:^|[\W_])(?:date|dat|dt)(?:$|[\W_])|{DATE}$", re.IGNORECASE)
_OF_SOMETHING_ELSE = re.compile(
    "death|dth|exit|onset|diag|dx|consent|start|stop|end(date|dt)|next|last|prev|entry|enrol"
    "|base|withdr|updat|surg|admi|discharg"
)


def form_dates(header: Sequence[str], mapping: Mapping) -> list[str]:
    """The columns that date a form, if there are several."""
    if not preset_named(mapping.preset).dated_forms:
        return []
    dates = [
        name
        for name in filter(_A_DATE.search, header)
        if not (is_identifying(name) or _OF_SOMETHING_ELSE.search(key(name)))
    ]
    return dates if len(dates) > 1 else []


def split(
    header: Sequence[str], columns: dict[str, Column], length: int, mapping: Mapping
) -> tuple[Ints, dict[str, Column]]:
    """A row for each date on a row of the file: its row there, and the columns.

    A form with no date of its own takes the visit's, or else the row's first.
    """
    preset, dates = preset_named(mapping.preset), form_dates(header, mapping)
    dates = list(dict.fromkeys([*preset.columns_for("date", dates), *dates]))
    texts = pd.DataFrame({name: _filled_texts(columns[name], length) for name in dates})
    usual = texts.bfill(axis=1).iloc[:, 0].fillna("")
    texts = texts.apply(lambda own: own.fillna(usual))
    pairs = pd.MultiIndex.from_arrays(
        [np.repeat(texts.index, len(dates)), texts.to_numpy().ravel()]
    )
    codes, distinct = pairs.factorize()
    position = dict(zip(dates, codes.reshape(length, -1).T, strict=True))
    origin = distinct.get_level_values(0).to_numpy(np.int64)

    roles = ("age", "baseline_age", "time", "vague_time", "birth")
    shared = {name for role in roles for name in preset.columns_for(role, columns)}
    shared |= {*mapping.role_columns, *(rule.column for rule in mapping.keep)} - {mapping.diagnosis}
    form_of = _forms(header, dates)
    parts = {
        name: column.repeated(origin, length)
        if name in shared
        else column.recoded(position[form_of[name]][column.rows], column.codes, column.distinct)
        for name, column in columns.items()
    }
    dated = Column.of(distinct.get_level_values(1))
    return origin, parts | {
        FORM_DATE: columns[dates[0]].recoded(dated.rows, dated.codes, dated.distinct)
    }


def _filled_texts(column: Column, length: int) -> pd.Series:
    column = column.cells(~column.is_among([""]))
    return pd.Series(column.spread(column.texts(), length, None), dtype="str")


def _forms(header: Sequence[str], dates: list[str]) -> dict[str, str]:
    """Each column's date: the first on its form, if forms' ends show, or else the last before."""
    ends = set(matching([r".*complete\??"], header))
    forms: list[list[str]] = [[]]
    for name in header:
        if name in dates and not ends:
            forms.append([])
        forms[-1].append(name)
        if name in ends:
            forms.append([])
    return {
        name: next((field for field in form if field in dates), dates[0])
        for form in forms
        for name in form
    }
