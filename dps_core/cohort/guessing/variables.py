"""Which columns are markers, which are covariates, and which numbers are missing codes."""

import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import ONSET_COLUMNS
from dps_core.cohort.guessing.layout import onset_flag_for
from dps_core.cohort.guessing.time import ANY_AGE, named_for_time
from dps_core.cohort.mapping import Mapping, Question
from dps_core.cohort.names import (
    censoring_column,
    find,
    is_identifying,
    is_setting,
    key,
    label_key,
    listed,
    matching,
)
from dps_core.cohort.presets import GENERIC, preset_named
from dps_core.cohort.rows.codes import USUAL_CODES, codes_here, suspected_codes
from dps_core.cohort.rows.declared import STATUS, TIME_TO_EVENT
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.rows.wide import SUFFIX
from dps_core.cohort.scales import known_scale
from dps_core.cohort.visits.exits import read_exits
from dps_core.cohort.visits.times import read_times_of
from dps_core.records import Floats

MOST_LEVELS = 12
RESERVED = ("subject", "age", "diagnosis", "exit_age", "exit", *ONSET_COLUMNS)  # a Cohort's own

# Past this many unknown columns, a file is a whole database, and only the known ones are read.
_MOST_UNKNOWN = 200
_SLIPS = 0.05  # of subjects may have two values of a fact, by mistake
_FEWEST_STEPS = 10
_BY_CHANCE = 0.01
_LIKE_A_TIME = re.compile("age|time|year|yr|month|week|day|duration|follow|^fu|^t\\d*$")
_TIME_TO = re.compile("(?:time|days|months|years)(?:to)?(.+)|(.+?)(?:time|days|months|years)")
_YEAR = re.compile("year|yr")
_CHECKBOX = re.compile(r"___\w+$|\(choice=")
_COARSE_UNITS = ("months", "years")  # day −99 may well be a screening visit

Kind = Literal[
    "marker", "steady", "covariate", "text", "clock", "checkbox", "treatment", "outcome", "other"
]
_WHY_LEFT_OUT: dict[Kind, str] = {
    "text": "text",
    "clock": "a counter or another measure of time",
    "checkbox": "checkboxes",
    "treatment": "treatments that change over visits",
    "outcome": "outcomes, which are not known at entry",
}


def candidates(header: Collection[str], mapping: Mapping) -> list[str]:
    """The columns that could be guessed to be a marker or a covariate."""
    preset = preset_named(mapping.preset)
    excluded = {
        *(SUFFIX, STATUS, TIME_TO_EVENT),
        *RESERVED,
        *mapping.role_columns,
        *(rule.column for rule in preset.keep),
        *map(censoring_column, header),
        *(
            name
            for role in ("subject", "diagnosis", "bookkeeping")
            for name in preset.named_for(role, header)
        ),
    }
    free = [name for name in header if name not in excluded and not is_identifying(name)]
    known = {*matching(preset.markers, free), *preset.columns_for("covariates", free)}
    known.update(name for name in free if find(name, mapping.settings))
    if preset.other_markers:
        known.update(filter(known_scale, free))
    if preset.other_covariates and len(free) - len(known) <= _MOST_UNKNOWN:
        return free
    return [name for name in free if name in known]


def guess_columns(rows: Rows, given: Mapping) -> Mapping:
    """`given` with its markers and covariates."""
    markers, covariates = given.markers, given.covariates
    if markers is None or covariates is None:
        chosen = {key(name) for name in (*(markers or ()), *(covariates or ()))}
        kinds = {
            n: kind for n, kind in _Columns(rows, given).kinds().items() if key(n) not in chosen
        }
        of_kind = {kind: [name for name in kinds if kinds[name] == kind] for kind in get_args(Kind)}
        if markers is None:
            markers = tuple(of_kind["marker"])
            if not any(_has_values(rows, name) for name in markers):
                markers += tuple(of_kind["steady"])
            for kind, why in _WHY_LEFT_OUT.items():
                if of_kind[kind]:
                    rows.notes.append(f"Left out, as {why}: {listed(of_kind[kind])}.")
        if covariates is None:
            constant = {*of_kind["steady"], *of_kind["covariate"]} - set(markers)
            covariates = tuple(name for name in kinds if name in constant)
    return given.changed(markers=[*markers, *given.ratios], ratios=(), covariates=covariates)


def is_a_calendar_year(rows: Rows, name: str) -> bool:
    if not _YEAR.search(key(name)):
        return False
    values = rows.numbers(name).values
    values = values[(values > 0) & ~np.isin(values, USUAL_CODES)]
    return bool(values.size and 1850 < np.median(values) < 2100)


def _has_values(rows: Rows, name: str) -> bool:
    return not rows.columns[name].is_among([""]).all()


def guess_codes(rows: Rows, given: Mapping, measured: Collection[str]) -> Mapping:
    """Add the missing codes that show in a column, to every column where they cannot be values."""
    preset, stated = preset_named(given.preset), {key(name) for name in given.missing}
    fine = given.time if given.time_unit not in _COARSE_UNITS else None
    labels = [name for name in (given.diagnosis, given.exit, given.onset_flag) if name]
    times = [
        given.age,
        given.baseline_age,
        given.time,
        given.onset_age,
        given.exit_age,
        given.exit_time,
    ]
    used = filter(None, [*measured, *labels, *times])
    values = {name: _uncoded(rows, given, name) for name in dict.fromkeys(used)}
    open_to_guess = [n for n in values if key(n) not in stated and not preset.lists_codes_of(n)]
    found = {name: suspected_codes(values[name]) for name in open_to_guess if name != fine}
    for name in found:
        if name in labels or (name in (given.covariates or ()) and rows.numbers(name).text.any()):
            found[name] = _codes_among_labels(rows, name, values[name], given)
    shared = {code for codes in found.values() for code in codes}
    blanked, kept = defaultdict[float, list[str]](list), defaultdict[float, list[str]](list)
    guessed = {}
    for name in open_to_guess:
        codes = {*shared, *(preset.usual_codes if name in measured else ())}
        if name in times:  # 99 is a possible age
            codes = {code for code in codes if code < 0}
        here = sorted({*found.get(name, ()), *codes_here(values[name], codes)})
        if here:
            guessed[name] = [f"{code:g}" for code in here]
        for code in here:
            blanked[code].append(name)
        for code in (codes & shared) - set(here):
            if code in values[name]:
                kept[code].append(name)
    for code, names in sorted(blanked.items()):
        note = f"In {listed(names)}, {code:g} lies apart, and was taken for a missing code."
        if kept[code]:
            note += f" In {listed(kept[code])} it could be a value, and was kept: check that."
        rows.notes.append(note)
    return given.changed(missing=given.missing | guessed) if guessed else given


def _uncoded(rows: Rows, mapping: Mapping, name: str) -> Floats:
    values = rows.numbers(name).values
    codes = rows.missing_codes(name, mapping)
    return values[~rows.columns[name].is_among(codes)] if codes else values


def _codes_among_labels(rows: Rows, name: str, values: Floats, mapping: Mapping) -> list[float]:
    named = [*rows.columns[name].value_labels, *(mapping.diagnoses or ()), *mapping.exit_codes]
    usual = [code for code in USUAL_CODES if f"{code}" not in named]
    if name == mapping.exit or not rows.numbers(name).text.any():
        usual = [code for code in usual if code < -1 or (code > 0 and name != mapping.exit)]
    return codes_here(values, usual)


class _Columns:
    """What each column is, going by its name and by how it changes within subjects."""

    def __init__(self, rows: Rows, mapping: Mapping) -> None:
        self.rows, self.mapping, self.preset = rows, mapping, preset_named(mapping.preset)
        self.single_visits = np.bincount(rows.subject[rows.live]).max() == 1

    def kinds(self) -> dict[str, Kind]:
        rows, mapping, preset = self.rows, self.mapping, self.preset
        measured = {*rows.parameters, *map(censoring_column, rows.parameters)}
        header = [name for name in rows.columns if name not in measured]
        names = [*rows.parameters, *candidates(header, mapping)]
        names = [name for name in names if name not in mapping.role_columns]
        clocks, facts = (
            set(named_for_time(preset, header)),
            preset.columns_for("covariates", names),
        )
        listed_markers = {*matching(preset.markers, names), *rows.parameters}
        treatments = preset.columns_for("treatments", names)
        kinds = {name: self._by_values(name) for name in names}
        constant = [name for name in names if kinds[name] in ("steady", "covariate")]
        outcomes = self._outcomes([n for n in names if kinds[n] == "steady"], constant, names)
        outcomes.update(filter(self._comes_with_an_event, constant))
        for name, kind in kinds.items():
            settings = mapping.settings.get(find(name, mapping.settings) or "")
            if settings and settings.worsens and kind in ("marker", "steady"):
                kind = "steady" if self.single_visits else "marker"
            elif is_setting(name) and self._holds_codes(name):
                # A line through more than two codes would mean nothing.
                pair = kind == "steady" and len(rows.columns[name].distinct) <= 2
                kind = "covariate" if pair or kind == "covariate" else "other"
            elif name in facts or (
                kind == "steady" and name not in outcomes and is_a_calendar_year(rows, name)
            ):
                kind = "covariate"
            elif name in listed_markers:
                kind = "marker" if kind == "steady" and not rows.parameters else kind
            elif name in outcomes and (kind != "marker" or self._has_few_values(name)):
                kind = "outcome"
            elif name in clocks:
                kind = "covariate" if kind == "steady" and "age" in key(name) else "other"
                kind = "clock" if kind == "other" and preset.name == GENERIC else kind
            elif name in treatments or _CHECKBOX.search(name):
                changing: Kind = "treatment" if name in treatments else "checkbox"
                kind = changing if kind == "marker" else "covariate" if kind == "steady" else kind
            elif kind == "marker" and not preset.other_markers:
                kind = "other"
            elif kind == "marker" and self._is_a_clock(name):
                kind = "clock"
            kinds[name] = kind
        guessed = [name for name in names if kinds[name] == "marker" and name not in listed_markers]
        counters = [*filter(self._is_a_counter, guessed)]
        if len(counters) < [*kinds.values()].count("marker"):
            kinds |= dict.fromkeys(counters, "clock")
        return kinds

    def _holds_codes(self, name: str) -> bool:
        return not (np.nan_to_num(self.rows.numbers(name).values) % 1).any()

    def _has_few_values(self, name: str) -> bool:
        return len(self.rows.columns[name].distinct) <= 4

    def _by_values(self, name: str) -> Kind:
        """ "steady" is a number that does not change within a subject, but for slips."""
        rows = self.rows
        column, numbers = rows.columns[name], rows.numbers(name)
        count = np.count_nonzero(~np.isnan(numbers.values) | numbers.doubtful)
        words = numbers.text.sum()
        if not count + words:
            return "marker"  # which is then left out, by name
        scale = known_scale(name)
        varies = rows.share_varying(name) > (0 if scale else _SLIPS)
        if varies and count and (codes := suspected_codes(numbers.values)):
            rows = rows.copy()  # in which a code is no change
            rows.columns[name] = column.cells(~np.isin(numbers.values, codes))
            varies = rows.share_varying(name) > (0 if scale else _SLIPS)
        if count >= words or (scale and count):
            return "marker" if varies else "steady"
        if (scale and scale.upper) or (varies and column.yes_no() is not None):
            return "marker"
        levels = len(set(map(label_key, column.spellings)))
        subjects = len(np.unique(rows.subject[column.rows]))
        if not varies and levels <= min(MOST_LEVELS, max(2, subjects / 3)):
            return "covariate"
        return "text"

    @cached_property
    def _years(self) -> Floats:
        try:
            return read_times_of(self.rows.copy(), self.mapping).years
        except Question:  # which is asked in its turn
            return np.full(len(self.rows), np.nan)

    @cached_property
    def _had_an_event(self) -> np.ndarray:
        """Of each subject."""
        rows, exits = self.rows.copy(), None
        with suppress(Question):  # which is asked in its turn
            exits = read_exits(rows, self.mapping, read_times_of(rows, self.mapping))
        if not exits:
            return np.zeros(len(rows.subjects), bool)
        return ~np.isnan(exits.kind) | np.isin(np.arange(len(exits.kind)), exits.strays)

    def _comes_with_an_event(self, name: str) -> bool:
        """Whether only those who had an event have a value, as with a cause or an autopsy."""
        column = self.rows.columns[name]
        holders = np.unique(self.rows.subject[column.rows[~column.is_among([""])]])
        if len(holders) == len(self.rows.subjects):
            return False
        had = self._had_an_event
        return bool(had[holders].all() and had.mean() ** len(holders) < _BY_CHANCE)

    def _outcomes(self, steady: list[str], constant: list[str], names: list[str]) -> set[str]:
        """By name; a time with its status; or an age that most had not reached, with its flag."""
        outcomes = {*self.preset.columns_for("outcomes", names)}
        outcomes -= {n for n in outcomes if known_scale(n)}
        flags = [name for name in constant if self._has_few_values(name)]
        for name in steady:
            if timed := _TIME_TO.fullmatch(key(name)):
                stem = re.escape(timed[1] or timed[2])
                status = matching([f"{stem}(stat(us)?|event|cens(or|ored)?|ind|flag)"], flags)
                outcomes.update([name, *status] if status else ())
        for name in filter(ANY_AGE.search, steady):
            cells, ages = self.rows.columns[name].rows, self.rows.numbers(name).values
            entry = pd.Series(self._years).groupby(self.rows.subject).transform("min").to_numpy()
            ahead = (ages > entry[cells] + 0.5) & (entry[cells] > 1)
            behind = (ages > 0) & (ages < entry[cells] - 0.5)
            if 2 * ahead.sum() > np.count_nonzero(ages > 0) > 10 * behind.sum():
                outcomes |= {name, onset_flag_for(name, names)}
        times = {key(name).removeprefix("time").removeprefix("to") for name in outcomes}
        return outcomes | {name for name in steady if key(name) in times}

    def _steps(self, name: str) -> tuple[Floats, Floats]:
        """The changes in time and in value between a subject's rows, and the first values."""
        cells, values = self.rows.columns[name].rows, self.rows.numbers(name).values
        years, subject = self._years[cells], self.rows.subject[cells]
        order = np.lexsort((years, subject))
        steps, within = np.diff([years[order], values[order]]), np.diff(subject[order]) == 0
        return steps[:, within & ~np.isnan(steps).any(axis=0)], values[order][
            np.append(True, ~within)
        ]

    def _is_a_clock(self, name: str) -> bool:
        """Whether a column such as `age65` or `disease_duration` only keeps step with the time."""
        if not _LIKE_A_TIME.search(key(name)):
            return False
        steps = self._steps(name)[0]
        products = steps @ steps.T
        in_step = products[0, 1] ** 2 > 0.96 * products[0, 0] * products[1, 1]
        return steps.shape[1] >= _FEWEST_STEPS and bool(in_step)

    def _is_a_counter(self, name: str) -> bool:
        """Whether it numbers each subject's visits from the start, or the file's rows."""
        values = self.rows.numbers(name).values
        if len(values) <= _FEWEST_STEPS or known_scale(name) or (values[:100] % 1 > 0).any():
            return False
        if (np.diff(values) == 1).all():
            return True
        (gaps, steps), firsts = self._steps(name)
        steps = steps[gaps > 0]
        rises = len(steps) >= _FEWEST_STEPS and steps.min() > 0 and np.median(steps) == 1
        return bool(rises and np.median(firsts) <= 1)
