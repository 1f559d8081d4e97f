"""Choosing one of the user's models or cohorts. The value is its ID."""

from typing import Any

import dash_mantine_components as dmc

from dps_core.model.provenance import SIMULATED_LABEL
from dps_core.web.context import workspace
from dps_core.workspace.cohorts import CohortEntry
from dps_core.workspace.models import ModelEntry


def model_picker(
    picker_id: str,
    value: str | None = None,
    *,
    label: str = "Model",
    kind: str | None = None,
    for_staging: bool = False,
    **props: Any,
) -> dmc.Select:
    entries = [
        entry
        for entry in workspace().models.all()
        if kind in (None, entry.kind) and (entry.can_stage or not for_staging)
    ]
    return _picker(picker_id, entries, value, label, "Choose a model", props)


def cohort_picker(
    picker_id: str, value: str | None = None, *, label: str = "Cohort", **props: Any
) -> dmc.Select:
    entries = [entry for entry in workspace().cohorts.all() if entry.mapped]
    return _picker(picker_id, entries, value, label, "Choose a cohort", props)


def _picker(
    picker_id: str,
    entries: list[ModelEntry] | list[CohortEntry],
    value: str | None,
    label: str,
    placeholder: str,
    props: dict[str, Any],
) -> dmc.Select:
    choices: Any = [{"value": entry.id, "label": _label(entry)} for entry in entries]
    return dmc.Select(
        id=picker_id,
        data=choices,
        value=value if any(entry.id == value for entry in entries) else None,
        label=label,
        placeholder=placeholder,
        allowDeselect=False,
        searchable=len(entries) > 8,
        **props,
    )


def _label(entry: ModelEntry | CohortEntry) -> str:
    owner = "" if entry.mine else f", shared by {entry.owner}"
    return entry.name + owner + (f" ({SIMULATED_LABEL})" if entry.simulated else "")
