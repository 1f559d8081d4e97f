"""One of a study's tables: whose each row is, when it was, and what kind of table it is."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dps_core.cohort.guessing.layout import guess_layout
from dps_core.cohort.joining.plan import TableJoin
from dps_core.cohort.mapping import DateOrder, Mapping, Question
from dps_core.cohort.names import DATE, find, is_identifying, key, label_key, listed, matching
from dps_core.cohort.presets import Preset
from dps_core.cohort.rows import wide
from dps_core.cohort.rows.loading import load_rows, logical_header
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.scales import known_scale
from dps_core.cohort.tables import dates
from dps_core.cohort.tables.columns import Column
from dps_core.cohort.tables.table import Cells, Table
from dps_core.cohort.visits.times import DAYS_A_YEAR, cell_years, days_of, label_years, unit_of
from dps_core.records import Floats, Ints

BASELINE_DATE = "baseline date"

ClockKind = Literal["date", "time", "age"]

_DAYS = {"years": DAYS_A_YEAR, "months": DAYS_A_YEAR / 12, "weeks": 7.0, "hours": 1 / 24}
_LABELS = (
    "viscode2|eventid|redcapeventname",
    "viscode|a?visit(code|name|label|id|n|no|nr|num|number)?|timepoint|wave|session(id)?|event",
    "time|t",
)
_ANY_DATE = [f".*{DATE}2?|date.*|.*(datum|fecha).*"]
_DATE_OF_NO_VISIT = [".*(user|update|entry|entered|run|export|created|onset|diagnosis|dx|last).*"]
_DEATH = "death|died|dead|deceased|mortality|^dth|^dod$"
_EXIT = f"{_DEATH}|withdr|dropout|^exit|surviv"
_FACTS = ["(pt)?(sex|gender)|(fe)?male|(pt)?(dob|educ).*|birth.*|apoe.*|apgen\\d"]
_ROW_NUMBERS = [f"id|recid|phase|colprot|origprot|update.*|.*({DATE}|dt)2?"]
_STATUS = ["status|event(type)?"]
_EVENTS = [".*(outcome|endpoint|event|disposition).*"]
_DATE_OF_A_FACT = ["(last|end|diag|dx|onset).*date|date.*"]
_ISO = re.compile(r"\d{4}-\d\d-\d\d.*")
_EITHER_ORDER = re.compile(r"(\d\d?)[-/. ]+(\d\d?)(?:[-/. ]+(?=\d{4})|[/.])(\d\d.*)")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MOST_PROBED = 40  # columns that are read to tell what kind of table this is


class Clock(NamedTuple):
    """Columns that say when a row was."""

    kind: ClockKind
    columns: tuple[str, ...]
    days: Floats  # of each row; NaN where it is not known
    source: Column  # the first of them
    unit: float = 1.0  # in days


@dataclass(eq=False)
class Part:
    name: str
    table: Table
    stated: TableJoin
    given: Mapping
    preset: Preset
    reshape: bool = True  # to a column a marker, if a row is a measurement or a subject
    is_stacked: bool = False
    respelt: int = 0  # IDs that another table writes a little differently

    @cached_property
    def layout(self) -> Mapping:
        given, columns = self.given, self.table.columns
        site = given.site and find(given.site, columns)
        kept = ("subject", "decimal", "missing", "date_order", "date_origin", "swapped_dates")
        own = Mapping(**{field: dict(given)[field] for field in kept}, site=site, diagnosis="")
        if self.is_stacked or given.reused_ids == "same":
            own = own.changed(reused_ids="same")
        with suppress(Question):  # whether numbered columns are visits
            laid_out = guess_layout(self.table, own)
            if self.reshape and (laid_out.shape != "subjects" or _states_times(columns)):
                return laid_out
        return guess_layout(self.table, own.changed(shape="visits"))

    @cached_property
    def rows(self) -> Rows:
        header = list(logical_header(self.table, self.layout))
        whole = self.layout.shape != "visits"
        timing = [*self.timing(header), *matching(_LABELS, header), *(self.stated.when or ())]
        try:
            return load_rows(self.table, self.layout, header if whole else timing)
        except Question as asked:
            if asked.field != "reused_ids":
                raise about(self.name, asked) from None
            advice = "Different people need IDs of their own, or a site, before tables are joined."
            question = f"{self.name}: {asked.question} {advice}"
            raise Question(question, "reused_ids", ["same"]) from None

    @cached_property
    def header(self) -> list[str]:
        if self.layout.shape != "visits":
            return list(self.rows.columns)
        return [name for name in self.table.columns if not self._is_repeated_text(name)]

    def _is_repeated_text(self, name: str) -> bool:
        """Such as the "Notes" of each of several forms."""
        copies = [] if self.is_single(name) else self.table.copies(name)
        return bool(copies) and all(each.numbers(self.rows.decimal).text.all() for each in copies)

    def columns(self, names: Sequence[str]) -> list[Column]:
        rows = self.rows
        if unread := [name for name in dict.fromkeys(names) if name not in rows.columns]:
            for name, cells in zip(unread, self.table.read(unread).columns, strict=True):
                live = rows.live[cells.rows]
                rows.columns[name] = cells if live.all() else cells.cells(live)
        return [rows.columns[name] for name in names]

    @cached_property
    def live(self) -> Ints:
        return np.flatnonzero(self.rows.live)

    @cached_property
    def ids(self) -> np.ndarray:
        """Of the live rows."""
        return self.rows.subjects[self.rows.subject[self.live]]

    @cached_property
    def parameter(self) -> Ints:
        """What each row of a table with a row a measurement measures."""
        parameter = np.zeros(len(self.rows), int)
        for place, name in enumerate(self.rows.parameters):
            parameter[self.rows.columns[name].rows] = place + 1
        return parameter

    def timing(self, header: Sequence[str]) -> list[str]:
        """The columns that may tell when a row was."""
        roles = ("date", "time", "vague_time", "age")
        named = [name for role in roles for name in self.preset.columns_for(role, header)]
        named += [name for names in _dates_in_parts(header, self.preset)[:1] for name in names]
        return list(dict.fromkeys([*named, *_visit_dates(header, self.preset)]))

    @cached_property
    def clocks(self) -> list[Clock]:
        """The likeliest first."""
        when, header, preset = self.stated.when, self.header, self.preset
        if when == ():
            return []
        chosen = [tuple(map(self._column, when))] if when else []
        if self.given.date and all(find(name, header) for name in self.given.date):
            chosen.append(tuple(map(self._column, self.given.date)))
        chosen += _dates_in_parts(header, preset)[:1]
        dated = [*preset.columns_for("date", header), *_visit_dates(header, preset)]
        times = [*preset.columns_for("time", header), *preset.columns_for("vague_time", header)]
        chosen += [(name,) for name in dict.fromkeys(dated) if self._is_filled(name)][:1]
        units = [unit_of(n, preset, c) for n, c in zip(times, self.columns(times), strict=True)]
        chosen += [(name,) for name, unit in zip(times, units, strict=True) if unit]
        chosen += [(name,) for name in preset.columns_for("age", header) if self._moves(name)]
        clocks = [self._clock(names) for names in dict.fromkeys(chosen)]
        return [clock for clock in clocks if clock and not np.isnan(clock.days).all()]

    def label_clock(self, name: str) -> Clock | None:
        """The times that labels such as `m06` state."""
        (column,) = self.columns([name])
        years = cell_years(column)
        days = column.spread(years * DAYS_A_YEAR, len(self.rows), np.nan)
        return Clock("time", (name,), days, column) if (years > 0).any() else None

    def clock(self, kind: ClockKind) -> Clock | None:
        return next((clock for clock in self.clocks if clock.kind == kind), None)

    @cached_property
    def label_columns(self) -> list[str]:
        if self.stated.visit is not None:
            return [self._column(self.stated.visit)] if self.stated.visit else []
        stated = [find(self.given.visit or "", self.header), find(wide.SUFFIX, self.header)]
        return list(dict.fromkeys([*filter(None, stated), *matching(_LABELS, self.header)]))

    def labels(self, name: str | None) -> np.ndarray:
        """Each row's label, in a form that `bl` and `Baseline`, or `m06` and `Month 6`, share."""
        if not name:
            return np.full(len(self.rows), "", object)
        (column,) = self.columns([name])
        column = column.cells(~column.is_among([""]))
        years = map(label_years, column.spellings)
        forms = [
            label_key(text) if np.isnan(time) else f"{time:.3f} years"
            for text, time in zip(column.spellings, years, strict=True)
        ]
        return column.spread(np.array(forms, object)[column.codes], len(self.rows), "")

    @cached_property
    def share_repeated(self) -> float:
        """The share of subjects who have several rows."""
        pairs = pd.DataFrame({"id": self.ids, "parameter": self.parameter[self.live]})
        return pairs["id"][pairs.duplicated()].nunique() / pairs["id"].nunique()

    @property
    def has_scales(self) -> bool:
        return any(map(self.is_scale, self.header))

    def is_scale(self, name: str) -> bool:
        scale = known_scale(name)
        return bool((scale and scale.label) or matching(self.preset.markers, [name]))

    def is_diagnosis(self, name: str) -> bool:
        return bool(self.preset.columns_for("diagnosis", [name]))

    @property
    def is_of_exits(self) -> bool:
        named = matching([f".*({_EXIT}).*"], [self.name])
        return bool(named or self.lists_events) and not self.has_scales

    @cached_property
    def lists_events(self) -> bool:
        """Whether a row is something that befell a subject, of which the first counts."""
        named = matching(_EVENTS, [self.name]) and matching(_STATUS, self.header)
        return bool(named) and self.share_repeated < 0.5 and not self.has_scales

    @cached_property
    def is_of_subjects(self) -> bool:
        """Whether it holds facts, such as birth or death, even if a form was filled in twice."""
        if self.is_of_exits:
            return True
        if self.has_scales:
            return False
        if not any(is_fact(name, self.preset) or is_exit(name) for name in self.header):
            return False
        return self.share_repeated < 0.5 or not any(map(self._is_measurement, self._probed()))

    @property
    def is_steady(self) -> bool:
        """Whether a subject's rows only repeat each other."""
        repeats = self.share_repeated > 0.05
        return repeats and all(self.rows.share_varying(name) < 0.2 for name in self._probed())

    @property
    def gives_ages(self) -> bool:
        """Whether it has a birth date or an age, from which each visit's age follows."""
        roles = ("birth", "birth_parts", "baseline_age", "age")
        names = [name for role in roles for name in self.preset.columns_for(role, self.header)]
        return bool(names) and not self.is_of_exits

    def is_single(self, name: str) -> bool:
        return self.table.header.count(name) < 2

    def offered(self, *, as_facts: bool) -> dict[str, str]:
        """The columns that it adds to the main table, each with its name there."""
        preset, header = self.preset, self.header
        timing = {*self.timing(header), *(self.stated.when or ())}
        keys = {self.layout.subject, self.layout.site, *preset.named_for("subject", header)}
        keys |= {*self.label_columns, *matching(_ROW_NUMBERS, header)}
        names = {}
        for name in header:
            called: str | None = name
            if as_facts and matching(_STATUS, [name]):
                called = "vital status" if self._is_of_deaths else name
            elif is_fact(name, preset) or is_exit(name):
                pass
            elif name in timing:
                called = self._as_fact(name) if as_facts else None
            elif name in keys and not (as_facts and matching(_DATE_OF_A_FACT, [name])):
                called = None
            if called:
                names[name] = called
        return names

    def _as_fact(self, name: str) -> str | None:
        """The name of a time in a table of subjects, where it is not the time of a visit."""
        preset, dated = self.preset, bool(matching(_ANY_DATE, [name]))
        has_status = bool(matching(_STATUS, self.header))
        if matching(_LABELS[:2], [name]):
            return None
        if preset.columns_for("age", [name]):  # beside a status, it is the age at entry
            return f"death {name}" if self._is_of_deaths and not has_status else name
        if self.is_of_exits or has_status:
            return f"{'death' if self._is_of_deaths else 'follow-up'} {'date' if dated else name}"
        if preset.columns_for("date", [name]):  # on which the subject had that age
            return BASELINE_DATE if preset.columns_for("age", self.header) else None
        return name if dated else f"{self.name} {name}"

    @property
    def _is_of_deaths(self) -> bool:
        return bool(matching([f".*({_DEATH}).*"], [self.name]))

    def _probed(self) -> list[str]:
        names = [*filter(self.is_single, measured(self.header, self.layout, self.preset))]
        self.columns(names[:_MOST_PROBED])
        return names[:_MOST_PROBED]

    def _is_measurement(self, name: str) -> bool:
        return bool((self.rows.numbers(name).values >= 0).any()) and self._moves(name, codes=False)

    def _is_filled(self, name: str) -> bool:
        return 2 * len(self.columns([name])[0].rows) > len(self.live)

    def _moves(self, name: str, *, codes: bool = True) -> bool:
        """Whether a column changes within subjects, if the table could show that."""
        (column,) = self.columns([name])
        values = pd.Series(self.rows.numbers(name).values)
        groups = (values if codes else values.where(values >= 0)).groupby(
            self.rows.subject[column.rows]
        )
        changes = (groups.min() < groups.max())[groups.count() > 1]
        return bool(changes.mean() > 0.5) if self.share_repeated > 0.05 else key(name) != "age"

    def _column(self, name: str) -> str:
        if found := find(name, self.header):
            return found
        raise Question(f'{self.name} has no column "{name}", only {listed(self.header)}.', "join")

    def _clock(self, names: tuple[str, ...]) -> Clock | None:
        self.columns(names)
        for name in names:
            self.rows.blank_codes(name, self.layout)
        name, column = names[0], self.rows.columns[names[0]]
        unit = unit_of(name, self.preset, column)
        kind: ClockKind = "age" if re.search(r"(?<![a-z])age|age$", name.lower()) else "time"
        if name in self.label_columns and not unit:
            return self.label_clock(name)
        if len(names) > 1 or matching(_ANY_DATE, names) or not (unit or kind == "age"):
            return Clock("date", names, self._days(names), column)
        if self.rows.numbers(name).text.any():
            return None
        days = _DAYS.get(unit or "years", 1.0)
        return Clock(kind, names, self._numbers(name) * days, column, days)

    def _numbers(self, name: str) -> Floats:
        numbers = self.rows.numbers(name)
        values = np.where(numbers.censoring == 0, numbers.values, np.nan)
        return self.rows.columns[name].spread(values, len(self.rows), np.nan)

    def _days(self, names: tuple[str, ...]) -> Floats:
        try:
            return days_of(self.rows, self.layout, names)
        except Question as asked:
            raise about(self.name, asked) from None


def about(table: str, asked: Question) -> Question:
    return Question(f"{table}: {asked.question}", asked.field, asked.choices)


def with_named_months(table: Table, stated: DateOrder | None) -> Table:
    """`table` with 03/04/2020 as 03 Apr 2020, since another table may put the month first."""
    dated = matching([*_ANY_DATE, ".*(dob|dod|birth|born|death|died|dt).*"], table.columns)
    places = [table.header.index(name) for name in dated]

    @cache
    def order_of(place: int) -> DateOrder | None:
        """What the column proves, or else the table's other dates, or else the user says."""
        columns = table.fetch(places, None).columns
        for evidence in ([columns[places.index(place)]], columns):
            with suppress(Question):
                return dates.date_order(evidence, None)
        return stated

    def named(column: Column, place: int) -> Column:
        found = [*map(_EITHER_ORDER.fullmatch, column.spellings)]
        # Beside true dates, they show whether a spreadsheet swapped those.
        mixed = any(found) and any(map(_ISO.fullmatch, column.spellings))
        if mixed or not any(found) or not (order := order_of(place)):
            return column
        day, month = (1, 2) if order == "day-first" else (2, 1)
        texts = [
            f"{parts[day]} {_MONTHS[int(parts[month]) - 1]} {parts[3]}"
            if parts and 1 <= int(parts[month]) <= len(_MONTHS)
            else text
            for text, parts in zip(column.spellings, found, strict=True)
        ]
        return column.recoded(column.rows, column.codes, pa.array(texts, pa.large_string()))

    def fetch(positions: list[int], limit: int | None) -> Cells:
        cells = table.fetch(positions, limit)
        pairs = zip(cells.columns, positions, strict=True)
        return cells._replace(columns=[named(c, p) if p in places else c for c, p in pairs])

    return replace(table, fetch=fetch)


def is_fact(name: str, preset: Preset) -> bool:
    """Whether a column says something of a subject that no visit changes."""
    roles = ("birth", "birth_parts", "baseline_age", "baseline_date")
    named = any(preset.columns_for(role, [name]) for role in roles)
    return (named and key(name) != "age") or bool(matching(_FACTS, [name]))


def is_exit(name: str) -> bool:
    return bool(matching([f".*({_EXIT}).*"], [name]))


def is_vague(name: str) -> bool:
    """Whether a name means something only with its table's."""
    return bool(
        matching(["(total|sum|mean|raw)?(score|total|value|result|vol(ume)?|suvr)"], [name])
    )


def is_bookkeeping(name: str, preset: Preset) -> bool:
    roles = ("subject", "bookkeeping", "date", "date_parts", "time", "vague_time", "age")
    named = any(preset.named_for(role, [name]) for role in roles)
    return named or bool(matching([*_LABELS, *_ROW_NUMBERS], [name]))


def measured(header: Sequence[str], mapping: Mapping, preset: Preset) -> list[str]:
    """The columns that say neither who nor when."""
    others = [name for name in header if name not in (mapping.subject, mapping.site)]
    return [n for n in others if not (is_bookkeeping(n, preset) or is_identifying(n))]


def _visit_dates(header: Sequence[str], preset: Preset) -> list[str]:
    names = [n for n in matching(_ANY_DATE, header) if not matching(_DATE_OF_NO_VISIT, [n])]
    return [n for n in names if not (is_fact(n, preset) or is_exit(n) or is_identifying(n))]


def _states_times(header: Sequence[str]) -> bool:
    """Whether numbered columns are visits, as MMSE_m12 is and APOE_2 is not."""
    groups = wide.repeated_columns(header)
    timed = any(label_years(visit) > 0 for group in groups.values() for visit in group)
    return timed or bool(matching(["age", *_ANY_DATE], groups))


def _dates_in_parts(header: Sequence[str], preset: Preset) -> list[tuple[str, ...]]:
    """A year, a month and perhaps a day whose names share a stem, as MRIYR, MRIMO and MRIDY do."""
    stems = [re.sub("(year|yr)$", "", key(name)) for name in matching([".+(year|yr)"], header)]
    endings = ("(year|yr)", "(month|mo)", "(day|dy)")
    patterns = [preset.date_parts, *([re.escape(stem) + end for end in endings] for stem in stems)]
    found = [[matching([part], header)[:1] for part in parts] for parts in patterns]
    dated = [
        tuple(name for names in parts for name in names)
        for parts in found
        if parts and all(parts[:2])
    ]
    return [names for names in dated if not (is_fact(names[0], preset) or is_exit(names[0]))]
