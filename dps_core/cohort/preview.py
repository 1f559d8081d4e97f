"""An attempt in tables, so that a user can see whether the file was understood."""

from typing import Any

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import Marker
from dps_core.cohort.edits import codes_as_typed
from dps_core.cohort.guess import Attempt
from dps_core.cohort.mapping import MarkerSettings
from dps_core.cohort.names import is_identifying
from dps_core.cohort.presets import preset_named
from dps_core.cohort.visits.statuses import meanings

_ROWS, _COLUMNS = 6, 30
_MOST_CODES = 32


def first_rows(attempt: Attempt) -> pd.DataFrame:
    """The top of the file as it is, without what identifies a person."""
    if attempt.table is None:
        return pd.DataFrame()
    header = attempt.table.header
    names = [name for name in attempt.table.columns[:_COLUMNS] if header.count(name) == 1]
    lines, columns, *_ = attempt.table.read(names, _ROWS)
    cells = {
        name: "hidden" if is_identifying(name) else column.spread(column.texts(), len(lines), "")
        for name, column in zip(names, columns, strict=True)
    }
    return pd.DataFrame(cells, index=range(len(lines)))


def first_visits(attempt: Attempt) -> pd.DataFrame:
    """Those of the subjects at the top of the file."""
    if attempt.reading is None:
        return pd.DataFrame()
    cohort, rows = attempt.reading.cohort, attempt.reading.rows
    in_file = pd.Index(rows.subjects[pd.unique(rows.subject[rows.live])])
    first = np.argsort(in_file.get_indexer(cohort.visits["subject"]), kind="stable")[:_ROWS]
    visits = cohort.visits.iloc[first, :_COLUMNS].copy()
    for name in visits.select_dtypes("number"):
        sides = (
            cohort.censoring[name][first]
            if name in cohort.censoring
            else np.zeros(len(visits), int)
        )
        visits[name] = [
            "" if np.isnan(value) else ("", ">", "<")[side] + _number(value)
            for value, side in zip(visits[name], sides, strict=True)
        ]
    return visits


def column_details(attempt: Attempt) -> list[dict[str, Any]]:
    """For each column in use: what was found in it, and what can be set."""
    mapping, cohort = attempt.mapping, attempt.reading and attempt.reading.cohort
    scales = {marker.name: marker for marker in cohort.markers} if cohort else {}
    groups = {
        "Marker": mapping.markers or (),
        "Covariate": mapping.covariates or (),
        "Time": (mapping.age, mapping.baseline_age, mapping.time, *(mapping.date or ())),
        "Birth": mapping.birth or (),
        "Diagnosis": (mapping.diagnosis, mapping.onset_age, mapping.onset_flag),
        "Event": (mapping.exit, mapping.exit_age, mapping.exit_time, *(mapping.exit_date or ())),
    }
    roles = {name: role for role, names in groups.items() for name in names if name}
    details = []
    for name, role in roles.items():
        stated = mapping.settings.get(name, MarkerSettings()).model_dump(exclude_none=True)
        scale = scales.get(name) or Marker(name=name, **stated)
        codes = [*preset_named(mapping.preset).missing_codes(name), *mapping.missing.get(name, ())]
        found = ""
        if cohort and role in ("Marker", "Covariate"):
            found = _found(cohort.visits[name]) if name in cohort.visits else "left out"
        details.append(
            scale.model_dump(include={"name", "label", "unit", "lower", "upper", "worsens"})
            | {"log": scale.log if role == "Marker" else None}
            | {"role": role, "found": found, "missing": codes_as_typed(codes)}
        )
    return details


def exit_codes(attempt: Attempt) -> list[dict[str, Any]]:
    """Each code of the status column, its number of subjects, and its event (None if unknown)."""
    mapping, rows = attempt.mapping, attempt.rows
    if not (rows and mapping.exit in rows.columns):
        return []
    when = mapping.exit_age or mapping.exit_time or "/".join(mapping.exit_date or ())
    codes, meant = meanings(rows, mapping, when)
    owners = rows.subject[rows.columns[str(mapping.exit)].rows]
    return [
        {"name": code, "subjects": len(set(owners[codes == place])), "event": kind}
        for place, (code, kind) in enumerate(list(meant.items())[:_MOST_CODES])
    ]


def _found(values: pd.Series) -> str:
    if values.dtype != float:
        return ", ".join(sorted(values.dropna().unique()))
    return f"{_number(values.min())} to {_number(values.max())}"


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
