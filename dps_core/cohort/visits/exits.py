"""When each subject's follow-up ended, and which event, such as death, ended it."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dps_core.cohort.diagnoses import cell_labels
from dps_core.cohort.mapping import Mapping, Question
from dps_core.cohort.names import key, label_key, listed, matching
from dps_core.cohort.quality import Finding
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.tables.numerals import parse_numeral
from dps_core.cohort.visits.times import (
    LONGEST_GAP,
    OLDEST,
    Times,
    read_exit_times,
    years_at_day_zero,
)
from dps_core.cohort.visits.visits import Visits
from dps_core.records import Floats

MOST_KINDS = 8
LAST_CONTACT = "(censor(ing)?|last(contact|followup|fu|knownalive)|end(of)?(followup|fu|study))"

_NONE = re.compile(
    r"0|no?|false|none|noevent|eventfree|(still)?(alive|living)(andwell|at.+)?|not(dead|deceased)"
    r"|(right|admin.*)?censor(ed|ing)?|ongoing|active|(still)?(in|on)(study|followup)"
    r"|(study)?complete[dr]?(the)?(study|followup|protocol|trial)?|endof(study|followup|trial)"
    r"|studyend(ed)?"
)
_LEFT = re.compile(
    r"lost(to)?(followup|fu|contact)?|losstofollowup|ltfu?|(consent|subject|patient)?withdr[ae]w.*"
    r"|drop(ped)?out|discontinued|moved(away)?|emigrat(ed|ion)|relocated|transferred(out)?"
)
_HAPPENED = re.compile(r"1|y(es)?|true")
_DEATH = re.compile(r"death|dead|died|deceased|dth|^dod$|mortality")
_ANY_EVENT = re.compile(r"(exit|event|status|outcome|flag)+")
_CENSORED = re.compile(r"cens(or|ored|oring)?|cnsr|alive|surviv(ed|al)|vitalstatus")
_FEWEST_TRACED = 5  # events, to tell for how long they were traced
LEAST_SLACK = 0.01  # years, for ages that were rounded


@dataclass(frozen=True)
class Exits:
    """An item for each subject."""

    kinds: tuple[str, ...]
    age: Floats  # NaN where only the visits tell how long the subject was followed
    kind: Floats  # a position in `kinds`; NaN for a subject who had no event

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
    table["kind"] = _kinds_of_rows(rows, mapping, when, ages)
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

    untimed = table["kind"].notna() & table["age"].isna()
    reason = "an event with no time, so the subject counts as free of it until their last visit"
    _report(rows, untimed, mapping.exit or when, reason)
    events = table[table["kind"].notna() & ~untimed].sort_values(["age", "kind"])
    _report_conflicts(rows, events, when)
    first = events.drop_duplicates("subject").set_index("subject")
    late = table["visit"] > table["subject"].map(first["latest"])
    _drop_late_visits(rows, table, late, first["kind"], mapping, when)

    everyone = pd.RangeIndex(len(rows.subjects))
    age = first["age"].reindex(everyone).fillna(table.groupby("subject")["age"].max())
    age = _with_last_contacts(rows, mapping, times, age)
    kind = pd.Categorical(first["kind"].reindex(everyone))
    if first.empty:
        rows.notes.append(f'No subject has an event in "{mapping.exit or when}".')
    elif unknown := age[table["subject"].unique()].isna().sum():
        blank = f'"{when}" is blank for {unknown:,} of the subjects, who count as free of events'
        traced, zero = None, None
        if unknown >= len(first) / 2:
            if mapping.exit_date:  # then everyone's tracing ends on one date
                days = pd.Series(years_at_day_zero(rows, mapping, times.years))
                zero = days.groupby(rows.subject).first()
            traced = traced_until(table, first["age"], zero, register=not mapping.exit)
        if traced is None:
            rows.notes.append(f"{blank} until their last visit.")
        else:
            age = age.fillna(traced)
            rows.notes.append(
                f"Events were recorded long after visits ended. {blank} for as long after their "
                "own last visit, within the span of the data. Give each one's end of follow-up if "
                "it is known."
            )
    codes = np.where(kind.codes < 0, np.nan, kind.codes)
    return Exits(tuple(kind.categories), age.to_numpy(float), codes)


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


def traced_until(
    table: pd.DataFrame, events: pd.Series, zero: pd.Series | None = None, *, register: bool = True
) -> pd.Series | None:
    """Until when each subject's event would have been recorded, if that outlasts the visits.

    With a register of deaths, to censor survivors at their last visit would leave only the dead
    at risk from then on. `zero` is each subject's age on one date, if there are dates.
    """
    visits = table.dropna(subset="visit").drop_duplicates(["subject", "visit"]).sort_values("visit")
    each = visits.groupby("subject")["visit"]
    entry, last, gap = each.min(), each.max(), each.diff().median()
    delays = (events - last).dropna()
    others_seen = (last - entry).drop(events.index, errors="ignore").quantile(0.9)
    outlasts = delays.quantile(0.75) > 1.5 * gap or (events - entry).median() > others_seen
    if len(delays) < _FEWEST_TRACED or not outlasts:
        return None
    start = entry if zero is None else zero.reindex(last.index)
    end = start + pd.concat([events - start, last - start]).max()
    # A register has everyone. A study that keeps a status hears of the latest deaths by chance.
    delay = delays.max() if register else delays.quantile(0.95)
    return np.fmin(last + delay + LEAST_SLACK, end)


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


def event_named(*columns: str, otherwise: str = "event") -> str:
    """The event that a flag or a time stands for, going by their names."""
    return "death" if any(_DEATH.search(key(name)) for name in columns) else otherwise


def meanings(rows: Rows, mapping: Mapping, when: str) -> tuple[Floats, dict[str, str | None]]:
    """Each status cell's position among the labels, and each label's event; None if unknown."""
    name = str(mapping.exit)
    codes, labels = cell_labels(rows, name, {})
    stated = {_code_key(code): kind for code, kind in mapping.exit_codes.items()}
    stated |= {
        _code_key(label): stated[code]
        for code, label in rows.columns[name].value_labels.items()
        if code in stated
    }
    says_yes = any(_HAPPENED.fullmatch(key(text)) for text in labels)
    if says_yes and not stated and _CENSORED.fullmatch(key(name)):  # yes may mean no event
        return codes, dict.fromkeys(labels)
    is_flag = all(_NONE.fullmatch(key(text)) or _HAPPENED.fullmatch(key(text)) for text in labels)
    deaths = [label for label in labels if _DEATH.fullmatch(key(label))]

    def meaning(label: str) -> str | None:
        if _code_key(label) in stated:
            kind = stated[_code_key(label)]
            return "" if _NONE.fullmatch(key(kind)) else kind
        if _NONE.fullmatch(key(label)):
            return ""
        if stated or (parse_numeral(label) and not is_flag):
            return None
        if is_flag:
            kind = event_named(name, when)
            return name if kind == "event" and not _ANY_EVENT.fullmatch(key(name)) else kind
        # A tidy file's own word is kept, unless it has several for one thing.
        return "death" if label in deaths and (name != "exit" or len(deaths) > 1) else label

    meant = {label: meaning(label) for label in labels}
    # Whoever leaves can still die. As a competing event, leaving would lower that risk.
    left = [label for label in labels if _LEFT.fullmatch(key(label))]
    if not stated and name != "exit" and any(meant[label] for label in {*labels} - {*left}):
        meant |= dict.fromkeys(left, "")
    return codes, meant


def _code_key(code: str) -> str:
    numeral = parse_numeral(code)
    return f"{numeral.value:.15g}" if numeral else label_key(code)


def _kinds_of_rows(rows: Rows, mapping: Mapping, when: str, ages: Floats) -> pd.Series:
    if not mapping.exit:  # then whoever has a time had the event
        return pd.Series(event_named(when), range(len(rows)), "str").where(~np.isnan(ages))
    rows.blank_codes(mapping.exit, mapping)
    codes, meant = meanings(rows, mapping, when)
    column = rows.columns[mapping.exit]
    if len(set(meant.values())) > MOST_KINDS + 1 or len(meant) > 4 * MOST_KINDS:
        problem = f'"{mapping.exit}" has {len(meant)} values, too many to be kinds of event.'
        raise Question(problem, "exit")
    if unknown := [label for label, kind in meant.items() if kind is None]:
        line = rows.lines[column.rows[codes == list(meant).index(unknown[0])][0]]
        raise Question(
            f'"{mapping.exit}" has the unknown code {listed(unknown)} (first on line {line}). '
            "Which event does each of its codes stand for, if any?",
            "exit_codes",
            list(meant),
        )
    if left := [label for label in meant if not meant[label] and _LEFT.fullmatch(key(label))]:
        rows.notes.append(f'In "{mapping.exit}", {listed(left)} ends follow-up with no event.')
    kinds = pd.Series([kind or None for kind in meant.values()], dtype="str")
    return kinds.reindex(column.spread(codes, len(rows), np.nan)).reset_index(drop=True)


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
        field = (
            "exit_unit" if mapping.exit_time else "exit_date" if mapping.exit_date else "exit_age"
        )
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
