"""Columns that describe others: what a row measures, its unit, its censoring and its flags."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dps_core.cohort.mapping import Mapping, Question
from dps_core.cohort.names import censoring_column, find, key, label_key, listed
from dps_core.cohort.presets import preset_named
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.tables.columns import Column, Mask
from dps_core.cohort.tables.dates import PER_YEAR, unit_named
from dps_core.cohort.tables.numerals import BLANK_WORDS, parse_numeral

STATUS, TIME_TO_EVENT = "time-to-event status", "time to event"  # from ADaM's rows with a CNSR

_DEATH = re.compile(r"os|t*(death|dth)|(time to death|overall survival)( \(.*\))?", re.IGNORECASE)
_OF_A_VALUE = ("parameter_label", "parameter_unit", "censoring", "detection_limit", "analysis_flag")


def describing(
    names: Collection[str | None], header: Collection[str], mapping: Mapping
) -> list[str]:
    """The columns that say something about those in `names`."""
    found = [*_unit_columns(names, header).values(), *_about_values(header, mapping).values()]
    return [*found, *filter(None, [find("CNSR", header)])]


def apply_declarations(rows: Rows, mapping: Mapping, lenient: bool) -> None:
    """Use those columns up, and give each parameter of a long table a column of its own."""
    about = _about_values(rows.columns, mapping)
    long = mapping.shape == "measurements"
    if name := about.get("analysis_flag"):
        _prefer_flagged(rows, name)
    for name, unit in _unit_columns(rows.columns, rows.columns).items():
        if not (long and name == mapping.value):
            _declare_unit(rows, name, unit)
    value = str(mapping.value) if long else find("DV", rows.columns)
    if value and "censoring" in about:
        _declare_censoring(rows, value, about["censoring"], about.get("detection_limit"))
    if long:
        titles, units = (_texts(rows, about.get(role)) for role in _OF_A_VALUE[:2])
        if censored := find("CNSR", rows.columns):
            _take_events(rows, mapping, censored, titles, units)
        _spread_parameters(rows, mapping, titles, units, lenient)
    for name in set(about.values()) - {*mapping.role_columns, *(mapping.markers or ())}:
        del rows.columns[name]


def _about_values(header: Collection[str], mapping: Mapping) -> dict[str, str]:
    preset = preset_named(mapping.preset)
    if mapping.shape != "measurements" and not preset.censoring:
        return {}
    return {role: names[0] for role in _OF_A_VALUE if (names := preset.columns_for(role, header))}


def _unit_columns(names: Collection[str | None], header: Collection[str]) -> dict[str, str]:
    """The column that has each one's unit: `age_unit`, or ADaM's `AGEU`."""
    columns = {key(name): name for name in header}
    return {
        name: columns[key(name) + ending]
        for name in filter(None, names)
        for ending in ("unit", "units", *["u"] * (key(name) in ("age", "time")))
        if key(name) + ending in columns
    }


def _texts(rows: Rows, name: str | None) -> NDArray[np.object_]:
    column = rows.columns[name] if name else Column.of([])
    return column.spread(column.texts(), len(rows), "")


def _distinct(units: NDArray[np.object_]) -> list[str]:
    spelt = {label_key(text): text for text in sorted(set(units))}
    return [text for text in spelt.values() if text.casefold() not in BLANK_WORDS]


def _prefer_flagged(rows: Rows, name: str) -> None:
    column = rows.columns[name]
    rows.preferred = column.spread(column.is_among(["y", "yes", "1"]), len(rows), False)
    if others := np.count_nonzero(rows.live & ~rows.preferred):
        rows.notes.append(
            f"{others:,} rows are not flagged in {name}. They are used only at a time that has no "
            f"flagged value; the filter {name}=Y leaves them all out."
        )


def _declare_unit(rows: Rows, name: str, unit_column: str) -> None:
    column = rows.columns[name]
    stated = _texts(rows, unit_column)[column.rows]
    units = _distinct(stated)
    if len(units) > 1 and all(map(unit_named, units)):
        per_year = pd.Series(stated).map(lambda text: PER_YEAR.get(str(unit_named(text))))
        years = rows.numbers(name).values / per_year.to_numpy(float)
        rows.columns[name] = replace(
            Column.of(column.spread(years, len(rows), np.nan)), unit="years"
        )
    elif len(units) == 1:
        rows.columns[name] = replace(column, unit=units[0])
    else:
        rows.units[name] = units


def _declare_censoring(rows: Rows, value: str, flag: str, limit: str | None) -> None:
    flags = rows.columns[flag]
    below, above = (
        flags.spread(flags.is_among(codes), len(rows), False)
        for codes in (["1", "y", "yes", "true"], ["-1"])
    )
    column = rows.columns[value]
    unstated = below & ~column.spread(~column.is_among(["", "0", "blq", "bql"]), len(rows), False)
    if unstated.any() and limit:
        texts = np.where(unstated, _texts(rows, limit), _texts(rows, value))
        rows.columns[value] = Column.of(texts)
    elif key(flag) != "cens":  # whose value is the limit, even if that is 0
        rows.report_cells(value, unstated[column.rows], "below a limit that the file does not give")
        rows.columns[value] = column.cells(~unstated[column.rows])
    rows.columns[censoring_column(value)] = Column.of(
        np.select([below, above], ["below", "above"], "")
    )


def _take_events(
    rows: Rows, mapping: Mapping, name: str, titles: NDArray[np.object_], units: NDArray[np.object_]
) -> None:
    """A row with a CNSR gives a time to an event, where that is 0, or else to censoring."""
    flags, values = rows.columns[name], rows.columns[str(mapping.value)]
    timed = flags.spread(~flags.is_among([""]), len(rows), False)
    codes = _texts(rows, mapping.parameter)
    kinds = {
        code: "death" if _DEATH.fullmatch(code) or _DEATH.fullmatch(title) else code
        for code, title in set(zip(codes[timed], titles[timed], strict=True))
    }
    chosen = sorted(code for code, kind in kinds.items() if kind == "death" or len(kinds) == 1)
    if kinds and mapping.exit != "" and len(chosen) != 1:
        raise Question(
            f"There are several times to an event ({listed(sorted(kinds))}). Filter out all but "
            "the one that ends follow-up.",
            "keep",
        )
    if len(kinds) > 1 and chosen:
        rows.notes.append(f"Of the times to an event, only {chosen[0]} is used.")
    used: Mask = timed & np.isin(codes, chosen[:1])
    happened = flags.spread(flags.is_among(["0"]), len(rows), False)
    status = np.where(happened, kinds[chosen[0]] if chosen else "", "censored")
    # ADaM puts the unit in the parameter's name, as in "Overall Survival (months)".
    named = [word for title in set(titles[used]) for word in re.findall(r"\w{3,}", title)[-1:]]
    unit = next(iter([*_distinct(units[used]), *filter(unit_named, named)]), "days")
    rows.of_exits += np.flatnonzero(used).tolist()
    rows.columns[STATUS] = Column.of(np.where(used, status, ""))
    rows.columns[TIME_TO_EVENT] = replace(values.cells(used[values.rows]), unit=unit)
    # Such a row is no visit, whatever date it has.
    for other, column in rows.columns.items():
        if other not in (STATUS, TIME_TO_EVENT, mapping.parameter):
            rows.columns[other] = column.cells(~timed[column.rows])


def _spread_parameters(
    rows: Rows,
    mapping: Mapping,
    titles: NDArray[np.object_],
    units: NDArray[np.object_],
    lenient: bool,
) -> None:
    parameter, value = str(mapping.parameter), str(mapping.value)
    unnamed = np.ones(len(rows), bool)
    unnamed[rows.columns[parameter].rows] = False
    rows.drop(unnamed, f"no {parameter}", fault=True)
    kinds, values = rows.columns.pop(parameter), rows.columns.pop(value)
    flags = rows.columns.pop(censoring_column(value), None)
    spellings = [kinds.value_labels.get(text, text) for text in kinds.spellings]
    names: dict[str, str] = {}
    for text in sorted(spellings):
        names.setdefault(key(text), f"{value}_{text}" if parse_numeral(text) else text)
    position = {name: i for i, name in enumerate(names)}
    kind = np.array([position[key(text)] for text in spellings], int)[kinds.codes]
    of_cell = kinds.spread(kind, len(rows), -1)[values.rows]
    ordered, odd = list(names.values()), np.zeros(len(rows), bool)
    for i, cells in pd.Series(of_cell).groupby(of_cell).indices.items():
        name = ordered[i] if ordered[i] not in rows.columns else f"{value}_{ordered[i]}"
        at = values.rows[cells]
        rows.columns[name] = replace(values.cells(cells), title=titles[at[0]], unit="")
        rows.parameters.append(name)
        rows.units[name] = _distinct(units[at])
        if flags:
            rows.columns[censoring_column(name)] = flags
        if lenient and len(rows.units[name]) > 1:
            stated = pd.Series([*map(label_key, units[at])])
            stated = stated.mask(stated.isin(BLANK_WORDS))
            rows.units[name] = [u for u in rows.units[name] if label_key(u) == stated.mode()[0]]
            odd[at] = stated.notna() & (stated != stated.mode()[0])
    rows.drop(odd, "a unit that differs from that of the marker's other rows", fault=True)
