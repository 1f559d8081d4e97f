"""Which columns say when and why follow-up ended. An event is guessed only if it has a name."""

from collections.abc import Collection
from typing import Any

import numpy as np

from dps_core.cohort.event_names import DEATH, OVERALL_SURVIVAL, UNIT, event_named
from dps_core.cohort.guessing.layout import column_named
from dps_core.cohort.guessing.variables import RESERVED, guess_codes, is_a_calendar_year
from dps_core.cohort.mapping import EXIT_ROLES, Mapping, Question
from dps_core.cohort.names import find, key, matching
from dps_core.cohort.presets import Preset, preset_named
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.visits.exits import (
    LAST_CONTACT,
    describe_exit,
    read_exits,
    rows_without_results,
)
from dps_core.cohort.visits.statuses import ALIVE, CENSORED, EITHER_WAY, says_died
from dps_core.cohort.visits.times import read_times_of, unit_of

_NO_TIME: dict[str, Any] = {"exit_age": "", "exit_time": "", "exit_date": ()}
_ANY_STATUS = ["event(type)?|status", ALIVE, CENSORED, EITHER_WAY, "os"]
_SURVIVAL = f"({OVERALL_SURVIVAL}|surv(ival)?)(time|(time)?{UNIT})"
_END = f"(event|{LAST_CONTACT})"
# Beside a status, these say when follow-up ended, if they are the same on a subject's rows.
_FOLLOW_UP = {
    "exit_time": f"{_SURVIVAL}|(followup|fu|obs|event)(time|(time)?(days|weeks|months|years|yrs))",
    "exit_age": f"age(at)?{_END}|{_END}age",
    "exit_date": f"date(of)?{_END}|({_END}|followup)date",
}


def exit_candidates(preset: Preset, header: Collection[str]) -> list[str]:
    roles = (*EXIT_ROLES, "exit_date", "exit_date_parts")
    named = [name for role in roles for name in preset.columns_for(role, header)]
    return named + matching([*_ANY_STATUS, *_FOLLOW_UP.values()], header)


def with_exit_columns(given: Mapping, header: Collection[str]) -> Mapping:
    """`given` with the columns that it names spelt as the file does."""
    stated = dict(given)
    fields: dict[str, object] = {
        role: column_named(stated[role], header, role) for role in EXIT_ROLES if stated[role]
    }
    if given.exit_date:
        fields["exit_date"] = [column_named(name, header, "exit_date") for name in given.exit_date]
    return given.changed(**fields)


def guess_exit(rows: Rows, given: Mapping) -> Mapping:
    """`given` with every field about exits filled in, if only to say that there are none."""
    when = {role: value for role, value in dict(given).items() if role in _NO_TIME and value}
    none = given.changed(**_NO_TIME, exit="")
    if given.exit == "" and not when:
        return none
    guessed = _completed(rows, given, when)
    if when or given.exit or guessed.exit == "exit":  # the user's word, or a tidy file
        return guessed
    if guessed == none:
        free = [name for name in rows.columns if name not in given.role_columns]
        if times := [name for name in matching([_SURVIVAL], free) if not rows.varies(name)]:
            rows.notes.append(
                f'No events were read. "{times[0]}" says when follow-up ended, but not why. '
                "Which column says who had an event?"
            )
        return none
    doubt = _doubt(rows, guessed)
    rows.notes.append(f"No events were read. {doubt}" if doubt else describe_exit(guessed))
    return none if doubt else guessed


def _completed(rows: Rows, given: Mapping, stated: dict[str, Any]) -> Mapping:
    """`given` with the likeliest status, time, unit and codes. `stated` is its time, if any."""
    preset = preset_named(given.preset)
    chosen = {*(given.markers or ()), *(given.covariates or ())} - set(RESERVED)
    free = [n for n in rows.columns if n not in given.role_columns and not find(n, chosen)]
    status, vague = given.exit, ""
    if status is None:
        status = next(iter(preset.columns_for("exit", free)), "")
        vague = next(iter(matching(_ANY_STATUS, free)), "")
    if status and key(vague).startswith("event"):  # whose time is not that of the death
        free = [name for name in free if not matching([".*event.*"], [name])]
    when = stated or _time_of_exit(rows, given, preset, free, bool(status or vague))
    if not when and (own := _time_of_own_row(rows, given, status or vague)):
        when, status = own, status or vague
    elif not status and vague:
        status = vague if _is_the_status(rows, vague, [*map(str, when.values())]) else ""
    unit = given.exit_unit
    if (time := when.get("exit_time")) and not unit:
        like_visits = given.time and (
            not stated or time == given.time or key(time).endswith("stop")
        )
        unit = unit_of(time, preset, rows.columns[time]) or (
            given.time_unit if like_visits else None
        )
    codes = given.exit_codes or (preset.exit_codes if matching(preset.exit, [status]) else {})
    return given.changed(**_NO_TIME | when, exit=status, exit_unit=unit, exit_codes=codes)


def _is_the_status(rows: Rows, name: str, times: list[str]) -> bool:
    """Whether a vaguely named column says why follow-up ended. A time of death needs none."""
    if times:
        return event_named(*times) != DEATH or bool(matching([_SURVIVAL], times))
    return bool(matching([ALIVE], [name])) or any(map(says_died, rows.columns[name].spellings))


def _time_of_exit(
    rows: Rows, given: Mapping, preset: Preset, free: list[str], has_status: bool
) -> dict[str, Any]:
    parts = matching(preset.exit_date_parts, free)
    found = {
        "exit_date": tuple(parts or preset.columns_for("exit_date", free)[:1]),
        "exit_age": next(iter(preset.columns_for("exit_age", free)), ""),
        "exit_time": next(iter(preset.columns_for("exit_time", free)), ""),
    }
    if (year := str(found["exit_time"])) and is_a_calendar_year(rows, year):
        month = matching(["month(of)?(death|dth)|(death|dth)mo(nth)?"], free)[:1]
        found |= {"exit_time": "", "exit_date": found["exit_date"] or (year, *month)}
    if has_status and not any(found.values()):
        for role, pattern in _FOLLOW_UP.items():
            if ends := [name for name in matching([pattern], free) if not rows.varies(name)]:
                found[role] = (ends[0],) if role == "exit_date" else ends[0]
                break
    stated = dict(given)
    return next(({role: name} for role, name in found.items() if name and stated[role] is None), {})


def _time_of_own_row(rows: Rows, given: Mapping, status: str) -> dict[str, Any]:
    """The visits' own column of times, if deaths have rows of their own, with no results."""
    if not status:
        return {}
    column = rows.columns[status]
    died = column.rows[np.array([*map(says_died, column.spellings)], bool)[column.codes]]
    if not died.size or not rows_without_results(rows, given.changed(exit=status))[died].all():
        return {}
    clocks = {"exit_time": given.time, "exit_date": given.date, "exit_age": given.age}
    return next(({role: name} for role, name in clocks.items() if name), {})


def _doubt(rows: Rows, mapping: Mapping) -> str:
    """What keeps guessed columns from being read. Nobody asked for them, so it stops nothing."""
    rows = rows.copy()
    try:
        mapping = guess_codes(rows, mapping, ())
        times = read_times_of(rows, mapping)
    except Question as question:  # which is asked in its turn, unless there is no time at all
        return "The visits have no times." if question.field == "age" else ""
    try:
        exits = read_exits(rows, mapping, times)
    except Question as question:
        return question.question
    if exits and not mapping.exit and not np.isnan(exits.kind[rows.subject[rows.live]]).any():
        return "Every subject has a time of exit. Which column says who had an event?"
    return ""
