"""When each subject's follow-up ended, and which event, such as death, ended it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from dps_core.cohort.event_names import DEATH, death_from, event_named, is_death
from dps_core.cohort.mapping import Mapping, Question
from dps_core.cohort.names import listed, matching
from dps_core.cohort.quality import Finding
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.tables.columns import Mask
from dps_core.cohort.visits.statuses import UNKNOWN, gives_causes, meanings, says_left
from dps_core.cohort.visits.times import (
    LONGEST_GAP,
    OLDEST,
    Times,
    read_exit_times,
    years_at_day_zero,
)
from dps_core.cohort.visits.tracing import LEAST_SLACK, trace
from dps_core.cohort.visits.visits import Visits
from dps_core.records import Floats

MOST_KINDS = 8
LAST_CONTACT = "(censor(ing)?|last(contact|followup|fu|knownalive)|end(of)?(followup|fu|study))"

_FEWEST_ALIKE = 3  # subjects with one time, for it to be a placeholder


@dataclass(frozen=True)
class Exits:
    """An item for each subject."""

    kinds: tuple[str, ...]
    age: Floats  # NaN where only the visits tell how long the subject was followed
    kind: Floats  # a position in `kinds`; NaN for a subject who had no event
    strays: tuple[int, ...] = ()  # the subjects whose event came too late to count

    def ages_after(self, visits: Visits) -> Floats:
        """At each visit, its subject's age at exit. Whoever was seen had not yet left."""
        ages = self.age.copy()
        np.fmax.at(ages, visits.subject, visits.age)
        return ages[visits.subject]


def read_exits(rows: Rows, mapping: Mapping, times: Times) -> Exits | None:
    """Each subject's first event, or else their last time. Visits after an event are dropped."""
    when = _column_of_times(mapping)
    if not (when or mapping.exit):
        return None
    if not when:
        raise Question(
            f'"{mapping.exit}" says what ended follow-up, but not when. Which column has the age, '
            "the time since baseline or the date?",
            "exit_age",
        )
    if mapping.exit_age and not times.are_ages and mapping.exit_age != "exit_age":
        problem = f'"{when}" is an age, but the visits have none to compare it with.'
        raise Question(problem, "baseline_age")
    ages, coarseness = read_exit_times(rows, mapping, times.years)
    table = pd.DataFrame({"subject": rows.subject, "visit": times.years, "age": ages})
    on_own_rows = when in (mapping.time, "/".join(mapping.date or ()), mapping.age)
    if not on_own_rows:
        table["age"] = table["age"].mask(_placeholders(rows, mapping, table))
    table["kind"] = _kinds_of_rows(rows, mapping, when, table["age"])
    if on_own_rows:
        _take_own_rows(rows, mapping, table)
    table["latest"] = ages + np.maximum(coarseness, LEAST_SLACK)
    table = table[rows.live]
    of_subject = table.groupby("subject")
    absurd = (table["age"] > OLDEST) | (
        table["age"] > of_subject["visit"].transform("max") + 2 * LONGEST_GAP
    )
    _require_few(absurd, table["age"].notna(), f'Most times in "{when}" are impossible.', mapping)
    _report(rows, absurd, when, "an impossible time of exit")
    table.loc[absurd, ["age", "latest"]] = np.nan
    # A time that is given once, or on other rows than the status, holds for the subject.
    table = table.fillna(table.groupby("subject")[["age", "latest"]].transform("max"))

    _time_the_untimed(rows, mapping, table, when)
    events = table[table["kind"].notna()].sort_values(["age", "kind"])
    _report_conflicts(rows, events, when)
    first = events.drop_duplicates("subject").set_index("subject")
    late = table["visit"] > table["subject"].map(first["latest"])
    _drop_late_visits(rows, table, late, first["kind"], mapping, when)

    everyone = pd.RangeIndex(len(rows.subjects))
    age = first["age"].reindex(everyone).fillna(table.groupby("subject")["age"].max())
    age = _with_last_contacts(rows, mapping, times, age)
    kinds, strays = first["kind"], first.index[:0]
    if first.empty:
        rows.notes.append(f'No subject has an event in "{mapping.exit or when}".')
    else:
        age, strays = _with_equal_follow_up(rows, mapping, times, table, age, first.index)
    kind = pd.Categorical(kinds.drop(strays).reindex(everyone))
    codes = np.where(kind.codes < 0, np.nan, kind.codes)
    return Exits(tuple(kind.categories), age.to_numpy(float), codes, tuple(strays))


def _take_own_rows(rows: Rows, mapping: Mapping, table: pd.DataFrame) -> None:
    """Where exits share the visits' column of times, an ordinary visit ends no follow-up."""
    empty, had = rows_without_results(rows, mapping) & rows.live, table["kind"].notna()
    is_last = table["visit"] == table.groupby("subject")["visit"].transform("max")
    table["age"] = table["age"].where(had | (empty & is_last))
    table["visit"] = table["visit"].mask(had & empty)
    rows.of_exits += np.flatnonzero(had & empty).tolist()


def rows_without_results(rows: Rows, mapping: Mapping) -> Mask:
    empty = np.ones(len(rows), bool)
    for name in mapping.markers or {*rows.columns} - {*mapping.role_columns}:
        if name in rows.columns and rows.varies(name):
            column = rows.columns[name]
            empty[column.rows[~column.is_among([""])]] = False
    return empty & ~empty.all()


def _placeholders(rows: Rows, mapping: Mapping, table: pd.DataFrame) -> Mask:
    """The rows with a time, such as 0 or 1900-01-01, that is only there to say "no event"."""
    name = mapping.exit_age or mapping.exit_time or (mapping.exit_date or ("",))[0]
    column = rows.columns[name]
    each = table.assign(code=column.spread(column.codes, len(rows), -1))[rows.live]
    visits = each.groupby("subject")["visit"]
    entry, last = visits.transform("min"), visits.transform("max")
    each = each.assign(entry=entry, last=last).dropna(subset="age")
    if (each := each.drop_duplicates(["subject", "code"])).empty:
        return np.zeros(len(rows), bool)
    # Only the commonest can be one. A column in the wrong unit has many times that are impossible.
    code = each["code"].mode()[0]
    age, entry, last = each.loc[each["code"] == code, ["age", "entry", "last"]].to_numpy().T
    shared = len(age) >= _FEWEST_ALIKE
    too_early = (age <= entry + LEAST_SLACK).all() and (age < last - LEAST_SLACK).mean() > 0.5
    too_late = (age > last + LONGEST_GAP).mean() > 0.5
    unborn = (age < entry - LONGEST_GAP).all() or ((age == 0) & (entry > 0)).all()
    is_placeholder = unborn or (shared and (too_early or too_late))
    cells = (column.codes == code) & is_placeholder
    rows.report_cells(name, cells, "a placeholder for no time", fault=False)
    return column.spread(cells, len(rows), False)


def _time_the_untimed(rows: Rows, mapping: Mapping, table: pd.DataFrame, when: str) -> None:
    """Put an event that has no time as long after the last visit as the others typically are."""
    had = table["kind"].notna()
    if not (untimed := had & table["age"].isna()).any():
        return
    last = table.groupby("subject")["visit"].transform("max")
    delays = (table["age"] - last)[had].groupby(table["subject"]).min()
    count = table["subject"][untimed].nunique()
    problem = f'"{when}" is blank for {count:,} of the {len(delays):,} subjects with an event'
    if 2 * count > len(delays):
        raise Question(f"{problem}. Which column says when it happened?", _field_of_times(mapping))
    table.loc[untimed, ["age", "latest"]] = last[untimed] + max(delays.median(), 0)
    rows.notes.append(
        f"{problem}. Each of those events counts, as long after the subject's last visit as the "
        "others typically are."
    )
    once = untimed & ~table["subject"].where(untimed).duplicated()
    rows.findings.append(
        Finding("time estimated", "an event with no time", once.index[once].to_numpy(), when)
    )


def _with_equal_follow_up(
    rows: Rows, mapping: Mapping, times: Times, table: pd.DataFrame, ends: pd.Series, had: pd.Index
) -> tuple[pd.Series, pd.Index]:
    """`ends` for those without an event too, and the subjects whose event comes too late."""
    blank = ends[table["subject"].unique()].drop(had).isna()
    if not blank.any():
        return ends, had[:0]
    zero = None
    if mapping.exit_date:  # then everyone's tracing ends on one date
        zero = pd.Series(years_at_day_zero(rows, mapping, times.years))
        zero = zero.groupby(rows.subject).first()
    said = (
        f'"{_column_of_times(mapping)}" gives no end of follow-up for {blank.sum():,} of the '
        "subjects, who count as free of events"
    )
    if blank.mean() < 0.5 or not (traced := trace(table, ends[had], zero)):
        rows.notes.append(f"{said} until their last visit.")
        return ends, had[:0]
    rows.notes.append(
        f"{said} for as long after their last visit as others' events were recorded. Give each "
        "one's last contact if it is known."
    )
    report_strays(rows, traced.strays, _column_of_times(mapping))
    return ends.drop(traced.strays).reindex(ends.index).fillna(traced.until), traced.strays


def report_strays(rows: Rows, subjects: pd.Index, column: str) -> None:
    live = pd.Series(rows.subject)[rows.live].drop_duplicates()
    reason = "an event after the time until which others were traced, so it does not count"
    _report(rows, live.isin(subjects), column, reason)


def _with_last_contacts(rows: Rows, mapping: Mapping, times: Times, ends: pd.Series) -> pd.Series:
    """`ends`, with its blanks filled if the file has a last contact beside a time of death."""
    others = [name for name in rows.columns if name not in mapping.role_columns]
    dates = matching([f"date(of)?{LAST_CONTACT}|{LAST_CONTACT}date"], others)
    ages = matching([f"age(at)?{LAST_CONTACT}|{LAST_CONTACT}age"], others)
    dates, ages = dates[:1] if mapping.date else [], ages if times.are_ages else []
    if ends.notna().all() or not (dates or ages):
        return ends
    name = (dates or ages)[0]
    contact = mapping.changed(exit_date=dates, exit_age="" if dates else name, exit_time="")
    try:
        seen = pd.Series(read_exit_times(rows.copy(), contact, times.years)[0])
    except Question:  # about a column that nobody chose
        return ends
    seen = seen.where(seen < np.fmin(OLDEST, times.years + LONGEST_GAP))[rows.live]
    filled = ends.fillna(seen.groupby(rows.subject[rows.live]).max())
    if count := filled.count() - ends.count():
        rows.notes.append(f'For {count:,} of the subjects, follow-up ends at "{name}".')
    return filled


def describe_exit(mapping: Mapping) -> str:
    """Where events are read from, in words."""
    unit = (
        f" in {mapping.exit_unit.replace('-', ' ')}"
        if mapping.exit_time and mapping.exit_unit
        else ""
    )
    when = f'Follow-up ends at "{_column_of_times(mapping)}"{unit}'
    return f'{when}, with the event in "{mapping.exit}".' if mapping.exit else f"{when}."


def _column_of_times(mapping: Mapping) -> str:
    return mapping.exit_age or mapping.exit_time or "/".join(mapping.exit_date or ())


def _field_of_times(mapping: Mapping) -> str:
    return "exit_time" if mapping.exit_time else "exit_date" if mapping.exit_date else "exit_age"


def _kinds_of_rows(rows: Rows, mapping: Mapping, when: str, ages: pd.Series) -> pd.Series:
    if not mapping.exit:  # then whoever has a time had the event
        return pd.Series(event_named(when), range(len(rows)), "str").where(ages.notna())
    rows.blank_codes(mapping.exit, mapping)
    codes, meant = meanings(rows, mapping, when)
    column = rows.columns[mapping.exit]
    if len(set(meant.values())) > MOST_KINDS + 1 or len(meant) > 4 * MOST_KINDS:
        problem = f'"{mapping.exit}" has {len(meant)} values, too many to be kinds of event.'
        raise Question(problem, "exit")
    if unknown := [label for label, kind in meant.items() if kind is None]:
        line = rows.lines[column.rows[codes == list(meant).index(unknown[0])][0]]
        if unknown == [UNKNOWN]:
            count = len(np.unique(rows.subject[column.rows[codes == len(meant) - 1]]))
            raise Question(
                f'"{mapping.exit}" is unknown for {count:,} of the subjects (first on line {line}).'
                " Which event did they have, if any?",
                "exit_codes",
                list(meant) if mapping.exit_codes else unknown,
            )
        raise Question(
            f'"{mapping.exit}" has the unknown code {listed(unknown)} (first on line {line}). '
            "Which event does each of its codes stand for, if any?",
            "exit_codes",
            list(meant),
        )
    if left := [label for label in meant if not meant[label] and says_left(label)]:
        rows.notes.append(f'In "{mapping.exit}", {listed(left)} ends follow-up with no event.')
    at = column.spread(codes, len(rows), np.nan)
    kinds, labels = (
        pd.Series(texts, dtype="str").reindex(at).reset_index(drop=True)
        for texts in ([kind or None for kind in meant.values()], list(meant))
    )
    if is_death(when):
        causes = gives_causes([*meant], mapping.exit, when)
        dead = _dead_by_their_time(rows, mapping, kinds, labels, ages, causes)
        kinds = kinds.mask(dead, death_from("an unknown cause") if causes else DEATH)
    if meant.get(UNKNOWN) == "" and (unsure := (labels == UNKNOWN) & kinds.isna()).any():
        count = len(np.unique(rows.subject[unsure]))
        rows.notes.append(
            f'"{mapping.exit}" is unknown for {count:,} of the subjects, who count as having had '
            "no event while they were followed."
        )
    return kinds


def _dead_by_their_time(
    rows: Rows, mapping: Mapping, kinds: pd.Series, labels: pd.Series, ages: pd.Series, causes: bool
) -> pd.Series:
    """The rows with a time of death, of subjects whose status does not say that they died."""
    silent = kinds.groupby(rows.subject).transform("count").eq(0) & rows.live
    timed = ages.groupby(rows.subject).transform("count") > 0
    unsaid = labels.isna() | (labels == UNKNOWN)
    # Some studies put the end of follow-up in that column for the living.
    if timed[silent].groupby(rows.subject[silent]).first().mean() < 0.5:
        dead = silent & (unsaid | (not mapping.exit_codes))
    else:
        dead = silent & unsaid & (causes and not mapping.exit_time)
    dead &= ages.notna() & ~(labels.eq(UNKNOWN) & (UNKNOWN in mapping.exit_codes))
    if count := len(np.unique(rows.subject[dead])):
        rows.notes.append(
            f'{count:,} of the subjects have a time of death but no event in "{mapping.exit}". '
            "They count as dead."
        )
    return dead


def _report(rows: Rows, faulty: pd.Series, column: str, reason: str) -> None:
    if faulty.any():
        at = faulty.index[faulty].to_numpy()
        rows.findings.append(Finding("cell blanked", reason, at, column, fault=True))


def _report_conflicts(rows: Rows, events: pd.DataFrame, when: str) -> None:
    first = events.groupby("subject")[["age", "kind"]].transform("first")
    other = (events["age"] > first["age"] + LEAST_SLACK) | (events["kind"] != first["kind"])
    _report(rows, other, when, "differs from the subject's first event, which is the one used")


def _require_few(faulty: pd.Series, among: pd.Series, problem: str, mapping: Mapping) -> None:
    if faulty.sum() > max(among.sum() / 2, 2):
        field = "exit_unit" if mapping.exit_time else _field_of_times(mapping)
        raise Question(f"{problem} Is that the right column and unit?", field)


def _drop_late_visits(
    rows: Rows, table: pd.DataFrame, late: pd.Series, kinds: pd.Series, mapping: Mapping, when: str
) -> None:
    seen_later = late.groupby(table["subject"]).any()[kinds.index]
    problem = f'Most subjects with an event have visits after "{when}", so it ends no follow-up.'
    _require_few(seen_later, kinds.notna(), problem, mapping)
    for kind, chosen in table[late].groupby(table["subject"].map(kinds)).groups.items():
        dropped = np.isin(np.arange(len(rows)), chosen)
        rows.drop(dropped, f'a visit after the {kind} in "{when}"', fault=True)
