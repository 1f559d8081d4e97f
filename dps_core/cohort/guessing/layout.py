"""What the header alone tells: the study, the shape, and the columns of subject and diagnosis."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches

import numpy as np

from dps_core.cohort.cohort import ONSET_COLUMNS
from dps_core.cohort.guessing.time import ANY_AGE
from dps_core.cohort.mapping import COLUMN_ROLES, Mapping, Question, Shape
from dps_core.cohort.names import DATE, find, listed, matching
from dps_core.cohort.presets import GENERIC, Preset, preset_named, recognise
from dps_core.cohort.rows import wide
from dps_core.cohort.rows.loading import logical_header
from dps_core.cohort.tables.columns import DecimalMarks
from dps_core.cohort.tables.table import HEAD_ROWS, Table


def column_named(name: str, columns: Collection[str], field: str) -> str:
    if found := find(name, columns):
        return found
    alike = get_close_matches(name, columns, 3)
    hint = f"Is it {' or '.join(alike)}?" if alike else f"There are {listed(columns, 12)}."
    raise Question(f'There is no column "{name}". {hint}', field)


def guess_layout(table: Table, given: Mapping, markers: Sequence[str] = ()) -> Mapping:
    """`given` with its names spelt as the file does, and with what the header suggests.

    A file that has a column for one of `markers` has a row a visit.
    """
    preset = preset_named(given.preset) if given.preset else recognise(table.columns)
    subject = _column_for("subject", given, preset, table.columns)
    plain = any(find(name, table.columns) for name in markers)
    shape = given.shape or ("visits" if plain else _shape(table, given, preset, subject))
    header = logical_header(table, given.changed(shape=shape))
    fields: dict[str, object] = {
        role: column_named(name, header, role)
        for role in COLUMN_ROLES
        if (name := getattr(given, role))
    }
    for role in ("date", "birth"):
        if names := getattr(given, role):
            fields[role] = [column_named(name, header, role) for name in names]
    for role in ("parameter", "value"):
        fields[role] = _column_for(role, given, preset, header) if shape == "measurements" else ""
    tidy = set(ONSET_COLUMNS) <= set(header) and not markers  # patients' futures are never read
    if tidy and given.onset_age is None and given.diagnosis is None:
        fields |= {"diagnosis": "", "onset_age": ONSET_COLUMNS[0], "onset_flag": ONSET_COLUMNS[1]}
    elif given.onset_age:
        onset = str(fields["onset_age"])
        flag = onset_flag_for(onset, header) if given.onset_flag is None else ""
        fields |= {"diagnosis": "", "onset_flag": fields.get("onset_flag", flag)}
    else:
        fields |= {"diagnosis": _column_for("diagnosis", given, preset, header), "onset_flag": ""}
    fields |= {"subject": subject, "visit": _column_for("visit", given, preset, header)}
    return given.changed(**fields, header=table.columns, preset=preset.name, shape=shape)


def require_layout(mapping: Mapping) -> None:
    if not mapping.subject:
        columns = listed(mapping.header, 12)
        raise Question(f"There is no subject column among {columns}.", "subject")
    for role in ("parameter", "value"):
        if mapping.shape == "measurements" and not getattr(mapping, role):
            raise Question(f"With a row a measurement, which column holds the {role}?", role)


def onset_ages(header: Collection[str]) -> list[str]:
    """The columns that look like an age at onset."""
    event = "(onset|dem|dementia|dx|diag|diagnosis)"
    return matching([f"age(at|of)?{event}|{event}age"], header)


def onset_flag_for(onset: str, header: Collection[str]) -> str:
    """The column that says who was ever diagnosed: `dem` for `agedem`."""
    stem = onset.lower().replace("age", "").removeprefix("_at")
    names = [find(stem, header), *matching(["(ever)?(dem|demented|diagnosed)|event"], header)]
    return next((name for name in names if name and name != onset), "")


def _column_for(role: str, given: Mapping, preset: Preset, header: Collection[str]) -> str:
    stated = getattr(given, role)
    if stated is not None:
        return stated and column_named(stated, header, role)
    taken = given.role_columns
    return next((name for name in preset.columns_for(role, header) if name not in taken), "")


def _shape(table: Table, given: Mapping, preset: Preset, subject: str) -> Shape:
    named = [_column_for(role, given, preset, table.columns) for role in ("parameter", "value")]
    if given.parameter or given.value:
        return "measurements"
    if all(named) and (preset.name != GENERIC or _holds_words(table, named[0])):
        return "measurements"
    if preset.name == GENERIC and subject and wide.repeated_columns(table.columns):
        site = [column_named(given.site, table.columns, "site")] if given.site else []
        stacked = wide.stacked_header(table.columns)
        chosen = [*(given.markers or ()), *given.settings]  # if region_1 is, it is no wave
        plain = any(find(name, table.columns) and not find(name, stacked) for name in chosen)
        if not plain and _has_a_row_each(table, list(dict.fromkeys([subject, *site]))):
            _require_clear_waves(table.columns, given)
            return "subjects"
    return "visits"


def _require_clear_waves(header: Sequence[str], given: Mapping) -> None:
    """Columns numbered 1, 2, 3 may as well be regions or items, unless ages are numbered too."""
    groups = wide.repeated_columns(header)
    counted = all(
        set(group) == {str(i + 1) for i in range(len(group))} for group in groups.values()
    )
    timed = any(
        ANY_AGE.search(stem) or matching([f".*({DATE}|time|day|month|year).*"], [stem])
        for stem in groups
    )
    if counted and not (timed or given.time_unit or given.time):
        names = listed(next(iter(groups.values())).values(), 3)
        raise Question(
            f"There is one row a subject. Are {names} different markers at one visit, or one "
            "marker at several waves?",
            "shape",
            ("visits", "subjects"),
        )


def _has_a_row_each(table: Table, identity: list[str]) -> bool:
    other = next(name for name in table.columns if name not in identity)
    lines, (*parts, cells), *_ = table.read([*identity, other])
    named = [part.spread(part.texts(), len(lines), "")[parts[0].rows] for part in parts]
    return len(set(zip(*named, strict=True))) > 0.9 * len(np.union1d(parts[0].rows, cells.rows))


def _holds_words(table: Table, name: str) -> bool:
    """A marker that happens to be called "test" holds numbers."""
    return bool(table.read([name], HEAD_ROWS).columns[0].numbers(DecimalMarks()).text.any())
