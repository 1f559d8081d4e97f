"""Each row's age in years, from whichever of ages, offsets and dates the file has."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from dps_core.cohort.mapping import Mapping, Question, TimeUnit
from dps_core.cohort.names import key, label_key, listed, matching
from dps_core.cohort.presets import Preset, preset_named
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.rows.wide import SUFFIX
from dps_core.cohort.tables import dates
from dps_core.cohort.tables.columns import Column
from dps_core.cohort.tables.dates import DAYS_A_YEAR, PER_YEAR, UNITS, unit_named
from dps_core.records import Floats, Ints

OLDEST = 125.0
LONGEST_GAP = 40.0  # years between two visits

_FILLERS = {"ses", "session", "visit", "follow", "up", "followup", "fu", "v"}
_ENTRIES = ("enroll?(ment)?|inclusion|intake|entry|initial", "screen(ing)?|sc")
_LONGEST_VISIT = 0.25  # years over which the forms of one labelled visit may be spread


class Times(NamedTuple):
    years: Floats  # NaN where a row has no time
    are_ages: bool


def unit_of(name: str, preset: Preset, column: Column | None = None) -> TimeUnit | None:
    """The unit of time that the file declares for a column, or that its name states."""
    if column and (declared := unit_named(column.unit)):
        return declared
    for pattern, unit in preset.time_units.items():
        if matching([pattern], [name]):
            return unit
    if word := re.search("year|yr|month|week|day|hour", key(name)):
        return unit_named(word[0])
    ending = re.search(r"[_ (\[.]([a-z]+)[)\]]?$", name.lower())
    words = re.findall(r"[a-z]{3,}", column.title.lower()) if column else []
    titled = {*map(unit_named, words)} - {None}
    return (unit_named(ending[1]) if ending else None) or (
        titled.pop() if len(titled) == 1 else None
    )


def label_years(label: str) -> float:
    """The time in a visit's label, such as `bl`, `m06` or `Week 8`; NaN if it states none."""
    return _stated_years(*_label_parts(label))


def cell_years(column: Column) -> Floats:
    """The time in each cell's label."""
    labels = [_label_parts(column.value_labels.get(text, text)) for text in column.spellings]
    years = np.array([_stated_years(*parts) for parts in labels])
    if not (years == 0).any():  # the first of a study's events stands in for a baseline
        found = ([bool(re.fullmatch(e, "".join(words))) for words, _ in labels] for e in _ENTRIES)
        years[next(filter(any, found), [])] = 0
    return years[column.codes]


def _label_parts(label: str) -> tuple[list[str], list[float]]:
    """Its words and numbers, without a trial's arm or the count in `visit 2, month 6`."""
    label = re.sub(r"(?<![a-z])arm[\s_]*\d.*", "", label.lower())
    if len(re.findall(r"\d+(?:\.\d+)?", label)) > 1:
        label = re.sub(r"(?<![a-z])(visit|v|fu)[\s_]*\d+", "", label, count=1)
    words = [word for word in re.findall(r"[a-z]+", label) if word not in _FILLERS]
    return words, [*map(float, re.findall(r"(?:(?<= )-)?\d+(?:\.\d+)?", label))]


def _stated_years(words: list[str], numbers: list[float]) -> float:
    if not numbers:
        return 0.0 if words[:1] in (["bl"], ["baseline"]) else np.nan
    units = [
        unit for word in words if (len(word) > 1 or len(words) == 1) and (unit := unit_named(word))
    ]
    if len(numbers) == len(units) == 1:
        return numbers[0] / PER_YEAR[units[0]]
    return 0.0 if numbers == [0] and not words else np.nan


def has_labels(rows: Rows, name: str) -> bool:
    """Whether a column of times holds visits' labels, rather than numbers."""
    return bool(rows.numbers(name).text.any() or rows.columns[name].value_labels)


def read_times_of(rows: Rows, mapping: Mapping) -> Times:
    clocks = [mapping.age, mapping.baseline_age, mapping.time, *(mapping.date or ())]
    for name in filter(None, [*clocks, *(mapping.birth or ())]):
        rows.blank_codes(name, mapping)
    if mapping.date and mapping.birth:
        years, are_ages = _age_from_birth(rows, mapping), True
    elif mapping.time or mapping.date:
        years = _offsets(rows, mapping) if mapping.time else _since_first_date(rows, mapping)
        are_ages = bool(mapping.age or mapping.baseline_age)
        years = years + _age_at_zero(rows, mapping, years) if are_ages else years
        if (
            mapping.age
            and mapping.time
            and (mapping.time == SUFFIX or has_labels(rows, mapping.time))
        ):
            years = _recorded_ages_first(rows, mapping, years)
    elif mapping.age or mapping.baseline_age:
        years, are_ages = _ages(rows, mapping), True
    else:
        raise Question(
            "No column gives the time of a visit: an age, a time since baseline or a date.",
            "age",
        )
    years = _share_within_visits(rows, mapping, years)
    return Times(_period_means(rows, mapping, years) if mapping.average else years, are_ages)


def read_exit_times(rows: Rows, mapping: Mapping, years: Floats) -> tuple[Floats, Floats | float]:
    """Each row's time of exit on the clock of the visits' `years`, and how coarse it may be."""
    for column in filter(None, [mapping.exit_age, mapping.exit_time, *(mapping.exit_date or ())]):
        rows.blank_codes(column, mapping)
    if mapping.exit_date:
        days = days_of(rows, mapping, mapping.exit_date)
        exits = days / DAYS_A_YEAR + years_at_day_zero(rows, mapping, years)
        return exits, dates.coarseness(days)
    if not (name := mapping.exit_age or mapping.exit_time):
        return np.full(len(rows), np.nan), 0.0
    unit = (mapping.age_unit or "years") if mapping.exit_age else mapping.exit_unit
    if unit is None:
        raise Question(f'In which unit of time is "{name}"?', "exit_unit", UNITS)
    values = _numbers(rows, name)
    step = next((step for step in (1, 0.1) if not np.nansum((values / step).round(6) % 1)), 0.01)
    exits = _in_years(values, unit)
    if mapping.exit_time:
        exits += _years_at_baseline(rows, mapping, years)
    return exits, step * float(np.diff(_in_years(np.array([1.0, 2.0]), unit))[0])


def _years_at_baseline(rows: Rows, mapping: Mapping, years: Floats) -> Floats:
    if mapping.time:
        return _least(rows.subject, years - _offsets(rows, mapping))
    if mapping.date and mapping.baseline_date:
        return _least(rows.subject, years - _since_first_date(rows, mapping))
    return _least(rows.subject, years)


def years_at_day_zero(rows: Rows, mapping: Mapping, years: Floats) -> Floats:
    """What puts a date, counted in years, on each subject's own clock."""
    preset = preset_named(mapping.preset)

    def known_as(role: str, stated: tuple[str, ...] | None) -> tuple[str, ...]:
        return stated or tuple(preset.columns_for(role, rows.columns)[:1])

    if known := known_as("date", mapping.date):
        at = years
    elif known := known_as(
        "baseline_date", (mapping.baseline_date,) if mapping.baseline_date else ()
    ):
        at = _years_at_baseline(rows, mapping, years)
    elif (mapping.age or mapping.baseline_age) and (known := known_as("birth", mapping.birth)):
        at = np.zeros(len(rows))
    else:
        raise Question(
            "A date of exit needs another date to count from: that of each visit, of the baseline "
            "or of birth.",
            "baseline_date",
        )
    days = days_of(rows, mapping, known)
    return pd.Series(at - days / DAYS_A_YEAR).groupby(rows.subject).transform("median").to_numpy()


def describe_time(mapping: Mapping) -> str:
    """How a visit's time is worked out, in words."""
    date, age = "/".join(mapping.date or ()), mapping.age or mapping.baseline_age
    if date and mapping.birth:
        return f'''Age is the time from "{"/".join(mapping.birth)}" to "{date}".'''
    if not (mapping.time or date):
        return f'Age at each visit is the column "{age}".' if age else "No column gives a time."
    unit = f" in {mapping.time_unit.replace('-', ' ')}" if mapping.time_unit else ""
    clock = _called(mapping.time) + unit if mapping.time else f'the time elapsed in "{date}"'
    if age:
        return f'Age is "{age}" at entry, plus {clock}.'
    return f"There is no age, so time counts years since entry: {clock}."


def _called(time: str) -> str:
    return "the number in each column's name" if time == SUFFIX else f'"{time}"'


def _numbers(rows: Rows, name: str) -> Floats:
    numbers, column = rows.numbers(name), rows.columns[name]
    if numbers.doubtful.any():
        raise Question(f"Is the mark in the numbers of {name} a decimal one?", "decimal", ".,")
    values = np.where(numbers.censoring == 0, numbers.values, np.nan)  # an age of ">89" is none
    return column.spread(values, len(rows), np.nan)


def _in_years(values: Floats, unit: TimeUnit) -> Floats:
    if unit == "study-days":  # day 1 is the baseline, and there is no day 0
        return (values - (values > 0)) / DAYS_A_YEAR
    return values / PER_YEAR[unit]


def _ages(rows: Rows, mapping: Mapping) -> Floats:
    ages = _numbers(rows, str(mapping.age or mapping.baseline_age))
    return _in_years(ages, mapping.age_unit or "years")


def _offsets(rows: Rows, mapping: Mapping) -> Floats:
    name = str(mapping.time)
    column, values = rows.columns[name], _numbers(rows, name)
    worded = rows.numbers(name).text
    labelled = np.full(len(rows), np.nan)
    if has_labels(rows, name):
        labelled = column.spread(cell_years(column), len(rows), np.nan)
        if mapping.time_unit:  # such as w12, which may be a wave or a week
            digits = [_label_parts(text)[1] for text in column.spellings]
            counts = np.array([d[0] if len(d) == 1 else np.nan for d in digits])[column.codes]
            values = np.where(np.isnan(values), column.spread(counts, len(rows), np.nan), values)
    unknown = np.isnan(labelled)
    needs_unit = np.nan_to_num(values[unknown]).any() or (worded.any() and unknown.all())
    if not mapping.time_unit and (needs_unit or (worded.any() and not np.nansum(labelled))):
        question = f"In which unit of time is {_called(name)}?"
        if name == SUFFIX or worded.any():
            question += " If it only counts visits, choose a column of ages or dates."
        raise Question(question, "time_unit", UNITS)
    years = np.where(unknown, _in_years(values, mapping.time_unit or "years"), labelled)
    if np.nanmin(years, initial=np.inf) > 1800 and mapping.time_unit == "years":  # of the calendar
        return years - _least(rows.subject, years)
    return years


def _least(groups: Ints, values: Floats) -> Floats:
    """For each row, the least value of its group."""
    least = np.full(groups.max(initial=0) + 2, np.nan)
    np.fmin.at(least, groups, values)
    return least[groups]


def _of_subject(rows: Rows, values: Floats, name: str) -> Floats:
    """A fact that some of a subject's rows give, on them all. Most rows outvote a slip."""
    least, most = _least(rows.subject, values), -_least(rows.subject, -values)
    if not (disputed := (least < most) & rows.live).any():
        return least
    votes = pd.DataFrame({"subject": rows.subject, "value": values})[disputed].value_counts()
    winners = votes[2 * votes > votes.groupby("subject").transform("sum")].reset_index()
    usual = winners.set_index("subject")["value"].reindex(rows.subject).to_numpy()
    outvoted = disputed & ~np.isnan(values + usual) & (values != usual)
    if outvoted.any():
        rows.note_once(
            f'"{name}" differs from the subject\'s other rows on line '
            f"{listed(rows.lines[outvoted], 6)}, so their value is used."
        )
    rows.drop(
        disputed & np.isnan(usual), f'"{name}" differs between the subject\'s rows', fault=True
    )
    return np.where(disputed, usual, least)


def _age_at_zero(rows: Rows, mapping: Mapping, offsets: Floats) -> Floats:
    ages = _ages(rows, mapping)
    if not mapping.age:
        return _of_subject(rows, ages, str(mapping.baseline_age))
    timed = np.where(np.isnan(ages), np.nan, offsets)
    first = timed == _least(rows.subject, timed)
    return _least(rows.subject, np.where(first, ages - offsets, np.nan))


def _recorded_ages_first(rows: Rows, mapping: Mapping, planned: Floats) -> Floats:
    """A label says when a visit was due. It only sharpens an age in whole years, or fills a gap."""
    if rows.share_varying(str(mapping.age)) < 0.5:  # the age at entry, on every row
        return planned
    ages = _ages(rows, mapping)
    slack = 0 if np.nansum(ages % 1) else 1 - 1e-6
    if (recorded := ~np.isnan(ages) & ~(np.abs(planned - ages) <= slack)).any():
        rows.note_once(
            f'Where a label disagrees with the age in "{mapping.age}", that age is used.'
        )
    return np.where(recorded, ages, planned)


def days_of(rows: Rows, mapping: Mapping, names: tuple[str, ...]) -> Floats:
    """A date, in one column or in parts. The mapping's other dates help to show its order."""
    if len(names) > 1:
        return dates.days_from_parts(*(_numbers(rows, name) for name in names[:3]))
    used = (names, mapping.date, mapping.birth, mapping.exit_date, (mapping.baseline_date,))
    firsts = [parts[0] for parts in used if parts]  # of a date in parts, its year
    columns = {name: rows.columns[name] for name in firsts if name and name in rows.columns}
    column = columns[names[0]]
    days = dates.day_numbers(
        column,
        dates.date_order(list(columns.values()), mapping.date_order),
        dates.date_origin(columns, mapping.date_origin),
        dates.is_half_swapped(names[0], column, mapping.swapped_dates),
    )
    return column.spread(days, len(rows), np.nan)


def _since_first_date(rows: Rows, mapping: Mapping) -> Floats:
    days = days_of(rows, mapping, mapping.date or ())
    start = _least(rows.subject, days)
    if name := mapping.baseline_date:
        stated = _of_subject(rows, days_of(rows, mapping, (name,)), name)
        start = np.where(np.isnan(stated), start, stated)
    return (days - start) / DAYS_A_YEAR


def _age_from_birth(rows: Rows, mapping: Mapping) -> Floats:
    birth, name = mapping.birth or (), "/".join(mapping.birth or ())
    seen = days_of(rows, mapping, mapping.date or ())
    days = seen - _of_subject(rows, days_of(rows, mapping, birth), name)
    if len(birth) == 1 and dates.has_short_years(rows.columns[birth[0]]):
        days = np.where(_least(rows.subject, days) < 0, days + 100 * DAYS_A_YEAR, days)
    ages = days / DAYS_A_YEAR
    possible = np.where((ages >= 0) & (ages <= OLDEST), ages, np.nan)
    unborn = np.isnan(_least(rows.subject, possible)) & ~np.isnan(seen)
    rows.drop(unborn, f'"{name}" is blank, or no possible birth date', fault=True)
    return ages


def _share_within_visits(rows: Rows, mapping: Mapping, years: Floats) -> Floats:
    """Give the rows of one labelled visit its first time, unless they are visits of their own."""
    if not mapping.visit:
        return years
    column = rows.columns[mapping.visit]
    labels = np.unique([*map(label_key, column.spellings)], return_inverse=True)[1]
    pairs = rows.subject[column.rows] * len(labels) + labels[column.codes]
    visit = column.spread(np.unique(pairs, return_inverse=True)[1], len(rows), -1)
    first = _least(visit, years)
    together = (visit >= 0) & (-_least(visit, -years) - first <= _LONGEST_VISIT)
    if (together & (years > first)).any():
        for name in _measured(rows, mapping):  # taken at two times, so the event was repeated
            at = rows.columns[name].spread(years[rows.columns[name].rows], len(rows), np.nan)
            together &= ~(_least(visit, at) < -_least(visit, -at))
    return np.where(together, first, years)


def _measured(rows: Rows, mapping: Mapping) -> list[str]:
    passed_over = {
        *mapping.role_columns,
        *preset_named(mapping.preset).named_for("bookkeeping", rows.columns),
    }
    names = mapping.markers or [name for name in rows.columns if name not in passed_over]
    return [name for name in names if name in rows.columns]


def _period_means(rows: Rows, mapping: Mapping, years: Floats) -> Floats:
    """The mean time of a subject's rows in each day or month: of the calendar, if it is known."""
    if mapping.date and not mapping.time:
        days = days_of(rows, mapping, mapping.date)
        periods = days if mapping.average == "day" else dates.month_numbers(days)
    else:
        start = _years_at_baseline(rows, mapping, years)
        periods = np.floor((years - start) * PER_YEAR[f"{mapping.average}s"] + 1e-6)
    return pd.Series(years).groupby([rows.subject, periods]).transform("mean").to_numpy()
