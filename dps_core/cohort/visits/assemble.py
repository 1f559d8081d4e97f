"""From rows and a complete mapping to a Cohort."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from dps_core.cohort import diagnoses, quality
from dps_core.cohort.cohort import Cohort, Covariate, Marker
from dps_core.cohort.conventions import conventions_of
from dps_core.cohort.guessing.layout import column_named
from dps_core.cohort.guessing.variables import MOST_LEVELS, RESERVED, guess_codes
from dps_core.cohort.mapping import EVERY_COLUMN, PERIODS, Mapping, Question
from dps_core.cohort.names import find, is_identifying, listed, matching
from dps_core.cohort.presets import GENERIC
from dps_core.cohort.rows.declared import TIME_TO_EVENT
from dps_core.cohort.rows.rows import Rows
from dps_core.cohort.rows.subjects import SEX
from dps_core.cohort.tables.dates import UNITS
from dps_core.cohort.visits.exits import read_exits
from dps_core.cohort.visits.measurements import Measurements, columns_behind, ingredients
from dps_core.cohort.visits.onsets import Diagnosed
from dps_core.cohort.visits.times import Times, describe_time, read_times_of
from dps_core.cohort.visits.visits import Measured, Visits
from dps_core.errors import InputError
from dps_core.records import Floats

_LONG_SERIES = 200  # visits of one subject
_FEWEST_CONFLICTS = 20  # rows, for a time that is wrong and not a few slips


def assemble(
    rows: Rows, mapping: Mapping, name: str, needs_markers: bool = True
) -> tuple[Cohort, Mapping]:
    """The cohort, and the mapping with what only the values could tell."""
    mapping = _with_checked_names(rows, mapping)
    kept, known = rows.live.sum(), len(rows.findings)
    times = _without_empty_visits(_times(rows, mapping), rows, mapping)
    if 2 * rows.live.sum() < kept:
        reasons = [f.reason for f in rows.findings[known:] if f.action == "row dropped"]
        field = "birth" if mapping.birth else "baseline_age"
        raise Question(f"Most rows have no age, since {listed(reasons)}.", field)
    exits = read_exits(rows, mapping, times)
    visits = Visits.of(rows, times, mapping, columns_behind(mapping.markers or (), rows.columns))
    _require_visits(visits, mapping)
    measurements = Measurements(visits, mapping)
    markers = _markers(measurements, mapping.markers or ())
    covariates = _covariates(measurements, mapping.covariates or ())
    _require_numbers(rows, mapping)
    _require_distinct_times(visits, mapping, bool(markers))
    if not markers:  # which is no surprise in a few columns of a known study
        _without_markers(rows, mapping, refuse=needs_markers or mapping.preset == GENERIC)
    _note_doubtful_subjects(visits, mapping)
    codes, labels, onsets = diagnoses.read_diagnoses(visits, mapping)
    order = _order(visits, mapping, codes, labels, [values for values, _ in markers.values()])
    diagnosed, timed = onsets and Diagnosed(visits, onsets, mapping, exits), {}
    if diagnosed and diagnosed.ends_follow_up:
        order, exits = [], diagnosed.as_exits()
    elif diagnosed:
        timed = diagnosed.columns()

    table = {"subject": text_column(_ids(rows, mapping), visits.subject), "age": visits.age}
    table |= {"diagnosis": text_column(labels, codes), **timed} if order else {}
    if exits and exits.kinds:
        table["exit_age"] = exits.ages_after(visits)
        table["exit"] = text_column(exits.kinds, exits.kind[visits.subject])
    table |= {marker.name: measured.values for marker, measured in markers.items()}
    table |= {covariate.name: values for covariate, values in covariates.items()}
    cohort = Cohort(
        pd.DataFrame(table),
        tuple(markers),
        tuple(covariates),
        tuple(order),
        censoring_table({marker.name: measured for marker, measured in markers.items()}),
        name,
        times.are_ages,
        quality.exclusions(rows.findings),
        (*rows.notes, *quality.warnings(rows.findings, rows.lines)),
        conventions_of(mapping),
        exits.kinds if exits else (),
        bool(timed),
    )
    return cohort, mapping.changed(diagnoses=order)


def text_column(
    labels: Collection[str | None], positions: np.ndarray
) -> pd.api.extensions.ExtensionArray:
    """The label at each position, and a blank where that is NaN."""
    return pd.array(labels, "str").take(
        np.nan_to_num(positions, nan=-1).astype(int), allow_fill=True
    )


def censoring_table(markers: dict[str, Measured]) -> pd.DataFrame:
    return pd.DataFrame({name: sides for name, (_, sides) in markers.items() if sides.any()})


def _with_checked_names(rows: Rows, mapping: Mapping) -> Mapping:
    available = list(dict.fromkeys([*rows.columns, *mapping.header]))

    def checked(name: str, field: str) -> str:
        derived = not find(name, rows.columns) and ingredients(name, rows.columns)
        name = name if derived else find(name, rows.columns) or column_named(name, available, field)
        if any(map(is_identifying, derived or [name])):
            raise Question(f"{name} identifies a person, so it cannot be modelled.", field)
        if name in (*RESERVED, mapping.subject) or not (derived or name in rows.columns):
            raise Question(f"{name} has another role, so it cannot be among the {field}.", field)
        return name

    markers = [checked(name, "markers") for name in mapping.markers or ()]
    exits = {mapping.exit, mapping.exit_age} & set(RESERVED)  # which a saved mapping may list
    covariates = [checked(n, "covariates") for n in mapping.covariates or () if n not in exits]
    for name in mapping.settings:
        column_named(name, dict.fromkeys([*available, *markers, *covariates]), "")
    for name, codes in mapping.missing.items():
        if codes and name != EVERY_COLUMN:
            column_named(name, available, "missing")
    mapping = mapping.changed(
        markers=markers, covariates=[c for c in covariates if c not in markers]
    )
    return guess_codes(rows, mapping, columns_behind([*markers, *covariates], rows.columns))


def _times(rows: Rows, mapping: Mapping) -> Times:
    clocks = (mapping.age, mapping.baseline_age, mapping.time, mapping.date)
    if not any(clocks) and np.bincount(rows.subject[rows.live]).max() == 1:
        rows.notes.append("There is no age or time, so each subject's one visit is at time 0.")
        return Times(np.zeros(len(rows)), are_ages=False)
    times = read_times_of(rows, mapping)
    if mapping.time or mapping.date:
        rows.notes.append(describe_time(mapping))
        return times
    if "age" not in (mapping.age or mapping.baseline_age or "").lower():
        rows.notes.append(describe_time(mapping))
    first = pd.Series(times.years).groupby(rows.subject).min()
    if (first.abs() < 0.25).mean() > 0.5:
        rows.notes.append("Ages start at 0, so they are taken for years since entry.")
        return Times(times.years, are_ages=False)
    return times


def _without_empty_visits(times: Times, rows: Rows, mapping: Mapping) -> Times:
    """A row that a joined table added, such as a prescription, is no visit unless it is used."""
    if not rows.optional:
        return times
    empty = np.isin(np.arange(len(rows)), rows.optional)
    for name in filter(
        None, [*columns_behind(mapping.markers or (), rows.columns), mapping.diagnosis]
    ):
        empty[rows.columns[name].rows] = False
    return times._replace(years=np.where(empty, np.nan, times.years))


def _require_visits(visits: Visits, mapping: Mapping) -> None:
    rows = visits.rows
    if not rows.live.any():
        raise InputError(
            f"No row is left: {listed(dict.fromkeys(f.reason for f in rows.findings))}."
        )
    lost = rows.live & (visits.of_row < 0)
    lost[rows.of_exits] = False
    for finding in rows.findings:
        lost[finding.rows] &= finding.reason != quality.NO_VISIT or not len(visits)
    if lost.sum() > np.count_nonzero(visits.of_row >= 0):
        line = rows.lines[lost][0]
        absurd = sum(len(f.rows) for f in rows.findings if "impossible" in f.reason)
        column = "time" if mapping.time else "date" if mapping.date else "age"
        if 2 * absurd < lost.sum() or column == "date":
            problem, field = "no time that can be used", column
        else:
            problem, field = "an impossible time", f"{column}_unit"
        raise Question(
            f"Most rows, such as line {line}, have {problem}. "
            f"{describe_time(mapping)} Is that the right column and unit?",
            field,
            UNITS if field != column else (),
        )


def _markers(measurements: Measurements, names: Sequence[str]) -> dict[Marker, Measured]:
    markers = dict(map(measurements.of, names))
    useful = {marker: measured for marker, measured in markers.items() if _varies(measured.values)}
    if left_out := [marker.name for marker in markers if marker not in useful]:
        measurements.visits.rows.notes.append(
            f"Left out, as empty or constant: {listed(left_out, 30)}."
        )
    return useful


def _covariates(measurements: Measurements, names: Sequence[str]) -> dict[Covariate, object]:
    rows, covariates, left_out = measurements.visits.rows, dict[Covariate, object](), []
    for name in names:
        if name in rows.columns:
            rows.blank_codes(name, measurements.mapping)
        if _is_category(rows, name):
            levels, values = measurements.level_at_entry(name)
            if len(levels) > MOST_LEVELS:
                problem = f"{name} has {len(levels)} categories, more than {MOST_LEVELS}."
                raise Question(problem, "covariates")
            present = [levels[int(i)] for i in np.unique(values[~np.isnan(values)])]
            covariate, column = Covariate(name=name, levels=present), text_column(levels, values)
        else:
            scale, values = measurements.number_at_entry(name)
            covariate, column = Covariate(name=name, label=scale.label, unit=scale.unit), values
        if _varies(values):
            covariates[covariate] = column
        else:
            left_out.append(name)
    if left_out:
        rows.notes.append(f"Left out, as blank or the same for everyone: {listed(left_out, 30)}.")
    return covariates


def _is_category(rows: Rows, name: str) -> bool:
    if name not in rows.columns or not len(rows.columns[name].rows):
        return False
    column = rows.columns[name]
    labelled = column.value_labels and column.is_among([*column.value_labels, ""]).all()
    numbers = rows.numbers(name)
    return bool(labelled) or numbers.text.sum() > np.count_nonzero(~np.isnan(numbers.values))


def _varies(values: Floats) -> bool:
    return bool(np.nanmin(values, initial=np.inf) < np.nanmax(values, initial=-np.inf))


def _require_numbers(rows: Rows, mapping: Mapping) -> None:
    for finding in rows.findings:
        if finding.values is None:
            continue
        line = finding.lines_among(rows.lines)[0]
        where = f'{finding.column} has "{finding.values[0]}" on line {line}'
        if finding.reason == quality.DOUBTFUL:
            raise Question(f"{where}. Which is the file's decimal mark?", "decimal", ".,")
        if finding.reason == quality.TEXT and not mapping.blank_text:
            raise Question(
                f"{where}, which is text and not a number ({len(finding.rows):,} such in the "
                "column). Correct the file, or have such cells counted as blank.",
                "blank_text",
            )


def _require_distinct_times(visits: Visits, mapping: Mapping, has_markers: bool) -> None:
    conflicts = [f for f in visits.rows.findings if f.reason == quality.CONFLICT]
    if not conflicts:
        return
    count = len(np.unique(np.concatenate([finding.rows for finding in conflicts])))
    most = count >= _FEWEST_CONFLICTS and 2 * count > np.count_nonzero(visits.of_row >= 0)
    exact = (
        mapping.date
        or mapping.time_unit in ("days", "study-days", "hours")
        or (visits.age % 1).any()
    )
    may_repeat = exact and not mapping.average and len(visits) > len(np.unique(visits.subject))
    if most or not has_markers or len(visits) == len(np.unique(visits.subject)):
        lines = listed(conflicts[0].lines_among(visits.rows.lines), 4)
        problem = (
            f"Rows of one subject have the same time, yet {conflicts[0].column} differs "
            f"(lines {lines}). {describe_time(mapping)} If they are two kinds of row, filter one "
            "out. If not, which column is the time?"
        )
        if not may_repeat:
            raise Question(problem, "time")
        raise Question(f"{problem} If they are repeats, they can be averaged.", "average", PERIODS)
    if may_repeat:
        visits.rows.notes.append("Values that share a time can be averaged by day, and so kept.")


def _without_markers(rows: Rows, mapping: Mapping, *, refuse: bool) -> None:
    why = f"{listed(mapping.markers)}: empty or constant" if mapping.markers else "none is numeric"
    problem = f"No column can be a marker ({why}), so the data do not support a progression model."
    if TIME_TO_EVENT in rows.columns and not rows.parameters:
        raise InputError("The table has only times to an event. Give it with a table of visits.")
    if refuse:
        raise Question(problem, "markers")
    rows.notes.append(problem)


def _note_doubtful_subjects(visits: Visits, mapping: Mapping) -> None:
    rows = visits.rows
    if len(np.unique(visits.subject)) == len(visits):
        rows.notes.append(f'Each subject has one visit, going by the IDs in "{mapping.subject}".')
    if not mapping.average and (most := np.bincount(visits.subject).max(initial=0)) > _LONG_SERIES:
        rows.notes.append(
            f"A subject has {most:,} visits. Repeats can be averaged by day or month."
        )
    for name in matching([SEX], rows.columns):
        if share := rows.share_varying(name):
            rows.notes.append(
                f"{name} changes between the rows of {share:.1%} of subjects. Check that two "
                "people, perhaps at two sites, do not share an ID."
            )


def _order(
    visits: Visits, mapping: Mapping, codes: Floats, labels: list[str], markers: list[Floats]
) -> list[str]:
    """Of the diagnoses that are present."""
    present = [labels[int(i)] for i in np.unique(codes[~np.isnan(codes)])]
    if len(present) > diagnoses.MOST_DIAGNOSES or is_identifying(mapping.diagnosis or ""):
        raise Question(
            f"{mapping.diagnosis} cannot be the diagnosis: it has {len(present)} different values.",
            "diagnosis",
        )
    if mapping.diagnoses and not mapping.onset_age:
        order = diagnoses.stated_order(present, mapping.diagnoses)
    elif (known := diagnoses.known_order(present)) is not None:
        order = known
    else:
        guessed = diagnoses.order_from_markers(labels, codes, visits, markers)
        order = [label for label in guessed if label in present]
        visits.rows.notes.append(
            f"Check the order of diagnoses. Their names do not give it, so it comes from the "
            f"markers: {' < '.join(order)}."
        )
    return order


def _ids(rows: Rows, mapping: Mapping) -> list[str]:
    if not is_identifying(str(mapping.subject)):
        return list(rows.subjects)
    rows.notes.append(f"{mapping.subject} identifies people, so subjects were numbered instead.")
    rows.subjects = np.array([f"S{i + 1:07d}" for i in range(len(rows.subjects))], object)
    return list(rows.subjects)
