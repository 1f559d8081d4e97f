"""Which columns give a visit's time. Names propose, and the values decide."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from dps_core.cohort.mapping import Mapping
from dps_core.cohort.names import DATE, is_identifying, matching
from dps_core.cohort.presets import GENERIC, Preset, preset_named
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.rows.wide import SUFFIX
from dps_core.cohort.visits.times import LONGEST_GAP, OLDEST, cell_years, has_labels, unit_of

TIME_FIELDS = ("age", "baseline_age", "time", "date", "birth", "baseline_date")

_ROLES = (*TIME_FIELDS, "vague_time", "date_parts", "birth_parts")
_NO_COLUMNS: dict[str, Any] = dict.fromkeys(TIME_FIELDS, "")
_ANY_DATE = [f".*{DATE}|date.*"]
ANY_AGE = re.compile(r"(?i:^age(?!nt|_?(gr|cat|band)))|(?i:[\W_]age(?![a-z]))|[a-z]Age")
_YOUNGEST_IN_A_TIME_COLUMN = 10


def time_candidates(preset: Preset, header: Collection[str]) -> list[str]:
    """Every column that may help to give a visit's time."""
    return [*named_for_time(preset, header), *filter(ANY_AGE.search, header)]


def named_for_time(preset: Preset, header: Collection[str]) -> list[str]:
    """Those that can be nothing else, as a brain age can."""
    named = [name for role in _ROLES for name in preset.columns_for(role, header)]
    return named + matching(_ANY_DATE, header)


def guess_time(rows: Rows, given: Mapping) -> Mapping:
    """`given`, with every field about time filled in, if only to say that there is no column."""
    preset = preset_named(given.preset)
    fields = {role: getattr(given, role) for role in TIME_FIELDS}
    if None in fields.values():
        fields = _Clues(rows, given, preset).fields()
    age = fields["age"] or fields["baseline_age"]
    return given.changed(
        **fields,
        time_unit=given.time_unit
        or (
            unit_of(fields["time"], preset, rows.columns[fields["time"]])
            if fields["time"]
            else None
        ),
        age_unit=given.age_unit or (unit_of(age, preset, rows.columns[age]) if age else None),
    )


class _Clues:
    def __init__(self, rows: Rows, given: Mapping, preset: Preset) -> None:
        self.rows, self.given, self.preset = rows, given, preset
        taken = given.role_columns
        self.free = [n for n, column in rows.columns.items() if len(column.rows) and n not in taken]
        self.single_visits = len(np.unique(rows.subject[rows.live])) == rows.live.sum()

    def fields(self) -> dict[str, Any]:
        age, baseline = self._ages()
        birth = self._parts("birth")
        date = self._date() or (self._calendar_year() if birth and not (age or baseline) else ())
        if birth and date and self._birth_is_better(age):
            return _NO_COLUMNS | {"date": date, "birth": birth}
        time = "" if self.given.date and not self.given.time else self._time()
        time = time or ("" if date else self._vague_time())
        clock = (time,) if time else date
        if not (age or baseline or self.given.time) and time and self._holds_ages(time):
            age, clock = time, ()
        if age and any(map(self.rows.varies, clock)) and self._is_steady(age):
            # With a slip in a few subjects, it still gives each one's age at the first visit.
            age, baseline = (age, "") if self.rows.varies(age) else ("", age)
        elif age and not (self.given.date or self.given.time or self._sharpens(clock, age)):
            clock = ()
        fields = _NO_COLUMNS | ({"age": age} if age else {"baseline_age": baseline})
        if clock and not time:
            return fields | {"date": date, "baseline_date": self._first("baseline_date")}
        return fields | {"time": time if clock else ""}

    def _birth_is_better(self, age: str) -> bool:
        given = self.given
        if given.birth or given.time or given.age or given.baseline_age:
            return bool(given.birth)
        return bool(given.date) or not age or self._whole(age) or self._is_baseline(age)

    def _is_baseline(self, age: str) -> bool:
        return not self.single_visits and self._is_steady(age)

    def _is_steady(self, age: str) -> bool:
        return self.rows.share_varying(age) < 0.5

    def _named(self, role: str) -> list[str]:
        stated = getattr(self.given, role, None)
        if stated is not None:
            return [stated] if stated else []
        return self.preset.columns_for(role, self.free)

    def _first(self, role: str) -> str:
        return next(iter(self._named(role)), "")

    def _ages(self) -> tuple[str, str]:
        """The column of ages at the visit, and that of ages at baseline."""
        baselines = self._named("baseline_age")
        if self.given.baseline_age and not self.given.age:
            return "", self.given.baseline_age
        ages = self._named("age")
        if not (ages or baselines or self.given.age == "" or self._parts("birth")):
            ages = [*filter(self._grows_like_an_age, filter(ANY_AGE.search, self.free))][:1]
        varying = [name for name in ages if self.rows.varies(name)]
        if varying:
            return varying[0], ""
        ages = [name for name in ages if name not in baselines]
        if self.given.age and matching(self.preset.baseline_age, ages):
            return "", ages[0]
        return next(iter(ages), ""), next(iter(baselines), "")

    def _grows_like_an_age(self, name: str) -> bool:
        """Of a column such as `AgeCog`, or `r_age`."""
        values = pd.Series(self.rows.numbers(name).values)
        steps = values.groupby(self.rows.subject[self.rows.columns[name].rows]).diff().dropna()
        possible = values.dropna().between(0, OLDEST).mean() > 0.9
        return bool(possible and (steps > 0).mean() > 0.5 and (steps < 0).mean() < 0.02)

    def _parts(self, role: str) -> tuple[str, ...]:
        """A date's one column, or its year, month and day."""
        if (stated := getattr(self.given, role)) is not None:
            return stated
        for preset in (self.preset, preset_named(GENERIC)):
            found = [matching([part], self.free) for part in getattr(preset, f"{role}_parts")]
            if found and found[0] and found[1] and self._is_year(found[0][0]):
                return tuple(names[0] for names in found if names)
        return tuple(self.preset.columns_for(role, self.free)[:1])

    def _date(self) -> tuple[str, ...]:
        date = self._parts("date")
        if date or self.given.date is not None:
            return date
        starts = self._named("baseline_date")
        others = [
            n for n in matching(_ANY_DATE, self.free) if not is_identifying(n) and n not in starts
        ]
        others = [name for name in others if self.single_visits or self.rows.varies(name)]
        return tuple(others) if len(others) == 1 else ()

    def _calendar_year(self) -> tuple[str, ...]:
        time = "" if self.given.time else self._time()
        in_years = time and unit_of(time, self.preset, self.rows.columns[time]) == "years"
        return (time,) if in_years and self._is_year(time) else ()

    def _time(self) -> str:
        if self.given.time is not None:
            return self.given.time
        date = self._date()
        vague = matching(self.preset.vague_time, self.free) if date else []
        return self._moving([n for n in self._named("time") if n not in (*date, *vague)])

    def _vague_time(self) -> str:
        """A time whose unit the name does not give, or visit labels that state a time."""
        if self.given.time is not None:
            return self.given.time
        names = self.preset.columns_for("vague_time", list(self.rows.columns))
        counters = matching(preset_named(GENERIC).bookkeeping, names)
        names = [name for name in names if self._states_times(name, name not in counters)]
        return self._moving(names) or (SUFFIX if SUFFIX in self.rows.columns else "")

    def _states_times(self, name: str, numbers_count: bool) -> bool:
        column, worded = self.rows.columns[name], self.rows.numbers(name).text
        if not has_labels(self.rows, name):
            return numbers_count and len(worded) > 0
        usable = ~np.isnan(cell_years(column)) | (~worded & numbers_count)
        return usable.mean() > 0.7

    def _moving(self, names: list[str]) -> str:
        """The first column that changes between a subject's rows, as a time must."""
        moving = [name for name in names if self.rows.varies(name)]
        if moving:
            return moving[0]
        one_time = self.single_visits or self.given.shape == "measurements"
        return names[0] if names and (one_time or self.preset.name != GENERIC) else ""

    def _is_year(self, name: str) -> bool:
        values = self.rows.numbers(name).values
        return bool(((values > 1850) & (values < 2200)).mean() > 0.5)

    def _whole(self, age: str) -> bool:
        return not np.nan_to_num(self.rows.numbers(age).values % 1).any()

    def _sharpens(self, clock: tuple[str, ...], age: str) -> bool:
        """Whether `clock` says more than `age` does, which is in whole years or has gaps."""
        if not clock:
            return False
        if has_labels(self.rows, clock[0]) and self._has_gaps(age, clock[0]):
            return True
        if not self._whole(age):
            return False
        if self.preset.name != GENERIC:
            return True
        column = self.rows.columns[age]
        ages = column.spread(pd.factorize(self.rows.numbers(age).values)[0] + 1, len(self.rows), 0)
        pairs = self.rows.subject * (ages.max() + 1) + ages
        groups = np.unique(pairs, return_inverse=True)[1]
        return clock != (SUFFIX,) and any(self.rows.varies(name, groups) for name in clock)

    def _has_gaps(self, age: str, labels: str) -> bool:
        column = self.rows.columns[labels]
        aged = self.rows.columns[age].rows[~np.isnan(self.rows.numbers(age).values)]
        return not np.isin(column.rows[~np.isnan(cell_years(column))], aged).all()

    def _holds_ages(self, name: str) -> bool:
        """Whether a column such as TIME is an age: nobody starts near 0, or all at once."""
        values, column = self.rows.numbers(name).values, self.rows.columns[name]
        if name == SUFFIX or self.given.time_unit or np.isnan(values).all():
            return False
        if unit_of(name, self.preset, self.rows.columns[name]) not in (None, "years"):
            return False
        first = np.full(len(self.rows.subjects), np.nan)
        np.fmin.at(first, self.rows.subject[column.rows], values)
        if np.nanquantile(values - first[self.rows.subject[column.rows]], 0.95) > LONGEST_GAP:
            return False
        low, high = np.nanquantile(first, [0.05, 0.95])
        return low > _YOUNGEST_IN_A_TIME_COLUMN and high < OLDEST and (low < high or low % 1 > 0)
