"""A patient's visits as a flow sheet: a row for each test and a column for each visit."""

from typing import Any

import dash_mantine_components as dmc
from dash import html

from dps_core.cohort.cohort import Covariate, Marker
from dps_core.evaluation.patient.sheet import AGE, BIRTH, DATE, DIAGNOSIS, FACT, Sheet
from dps_core.model.base import ProgressionModel
from dps_core.web.components.icons import icon

_TYPING_PAUSE_MS = 30


def cell_id(visit: Any, field: Any) -> dict[str, Any]:
    return {"patient": "cell", "visit": visit, "field": field}


def remove_id(visit: Any) -> dict[str, Any]:
    return {"patient": "remove", "visit": visit}


def flow_sheet(model: ProgressionModel, sheet: Sheet, focus_last: bool = False) -> html.Div:
    """The fields come visit by visit, so that the Tab key goes down a column."""
    clocks = {AGE: time_label(model), DATE: "Date"}
    hint = "years, such as 74.5" if model.cohort.time_is_age else "since the first visit"
    markers = model.markers + model.entry_markers
    headings = [
        html.Div(),
        _heading("Date", "") if sheet.by_date else _heading(clocks[AGE], hint),
        *[_heading("Diagnosis", "if known")] * bool(model.cohort.diagnoses),
        *(_heading(marker.label or marker.name, _hint(model, marker)) for marker in markers),
    ]
    columns = [html.Div(headings, className="headings")]
    for number, visit in enumerate(sheet.visits):
        which = f"visit {number + 1}"
        focus = focus_last and number == len(sheet.visits) - 1
        fields = [
            _visit_heading(number),
            *(
                _text(cell_id(number, name), visit, f"{label}, {which}", focus=focus)
                for name, label in clocks.items()
            ),
        ]
        if model.cohort.diagnoses:
            label = {"aria-label": f"Diagnosis, {which}"}
            fields.append(_choice(cell_id(number, DIAGNOSIS), visit, model.cohort.diagnoses, label))
        fields += [_text(cell_id(number, m.name), visit, f"{m.title}, {which}") for m in markers]
        columns.append(html.Div(fields, className="visit"))
    grid = html.Div(
        columns,
        className="flow-sheet",
        style={
            "gridTemplateRows": f"repeat({len(headings)}, auto)",
            "--letters": max(map(len, model.cohort.diagnoses), default=0),
        },
    )
    # The other way of timing stays in the form, hidden, so that switching loses nothing.
    return html.Div(
        [_facts(model, sheet), grid], className="by-date" if sheet.by_date else "by-age"
    )


def time_label(model: ProgressionModel) -> str:
    return "Age" if model.cohort.time_is_age else "Years"


def _facts(model: ProgressionModel, sheet: Sheet) -> Any:
    fields = [_covariate(model, each, sheet) for each in model.covariates]
    if model.cohort.time_is_age:
        fields.insert(0, _text(cell_id(FACT, BIRTH), sheet.facts, "Date of birth", shown=True))
    return (
        dmc.SimpleGrid(fields, cols=2, spacing="xs", className="patient-facts wraps")
        if fields
        else None
    )


def _covariate(model: ProgressionModel, covariate: Covariate, sheet: Sheet) -> Any:
    place, label = cell_id(FACT, covariate.name), covariate.label or covariate.name
    if covariate.levels:
        return _choice(place, sheet.facts, covariate.levels, {"label": label})
    hint = ", ".join(filter(None, [covariate.unit, _usual(model, covariate.name)]))
    return _text(place, sheet.facts, f"{label} ({hint})" if hint else label, shown=True)


def _heading(name: str, hint: str) -> html.Div:
    return html.Div([html.B(name), html.Small(hint)])


def _hint(model: ProgressionModel, marker: Marker) -> str:
    limits = _usual(model, marker.name)
    if marker.lower is not None and marker.upper is not None:
        limits = f"{marker.lower:g} to {marker.upper:g}"
    entry = "used at the first visit" * (marker in model.entry_markers)
    return " · ".join(filter(None, [marker.version, marker.unit, limits, entry]))


def _usual(model: ProgressionModel, name: str) -> str:
    usual = model.cohort.usual_ranges.get(name)
    return "usually {:g} to {:g}".format(*usual) if usual else ""


def _visit_heading(number: int) -> html.Div:
    label: dict[str, Any] = {"aria-label": f"Remove visit {number + 1}"}
    remove = html.Button(icon("close", 12), id=remove_id(number), **label)
    return html.Div([f"Visit {number + 1}", remove], className="visit-heading")


def _text(
    place: dict[str, Any],
    values: dict[str, str],
    label: str,
    *,
    shown: bool = False,
    focus: bool = False,
) -> dmc.TextInput:
    labelled: dict[str, Any] = {"label" if shown else "aria-label": label}
    kind = {"type": "date"} if place["field"] in (DATE, BIRTH) else {"inputMode": "decimal"}
    return dmc.TextInput(
        id=place,
        value=values.get(place["field"], ""),
        debounce=_TYPING_PAUSE_MS,
        className={AGE: "an-age", DATE: "a-date", BIRTH: "a-date"}.get(place["field"]),
        autoComplete="off",  # or the browser would remember patients' values
        inputProps=kind | {"autoFocus": focus},
        **labelled,
    )


def _choice(
    place: dict[str, Any], values: dict[str, str], levels: tuple[str, ...], label: dict[str, Any]
) -> dmc.Select:
    return dmc.Select(
        id=place,
        data=list(levels),
        value=values.get(place["field"]) or None,
        searchable=True,
        autoSelectOnBlur=True,
        selectFirstOptionOnChange=True,
        allowDeselect=True,
        comboboxProps={"width": "max-content", "position": "bottom-start"},
        rightSectionWidth=20,
        **label,
    )
