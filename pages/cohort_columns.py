"""Confirm what the columns of an upload mean."""

from typing import Any

import dash_mantine_components as dmc
from dash import ALL, Input, Output, State, callback, ctx, dcc, no_update, register_page
from dash.exceptions import PreventUpdate

from dps_core.cohort import edits
from dps_core.cohort.guess import Trial, reusable, try_mapping
from dps_core.cohort.mapping import Mapping
from dps_core.cohort.preview import column_details
from dps_core.errors import InputError
from dps_core.web.components import mapping_form as form
from dps_core.web.components import mapping_preview as preview
from dps_core.web.components.feedback import error_slot, errors_in, info_alert
from dps_core.web.components.headers import cohort_header
from dps_core.web.components.jobs import job_panel, start_job
from dps_core.web.components.layout import note, page, section
from dps_core.web.components.links import go_to
from dps_core.web.context import workspace

register_page(__name__, path_template="/cohorts/<cohort_id>/columns", title="Columns · DPS")


def layout(cohort_id: str) -> Any:
    entry = workspace().cohorts.entry(cohort_id)
    header = cohort_header(entry, "Columns")
    if not entry.mine:
        return page(header, info_alert(f"Only {entry.owner} can change this cohort's columns."))
    confirm = dmc.Button("Confirm columns", id=form.action_id("confirm"), disabled=True)
    status = dmc.Text(id="columns-status", size="sm", flex=1, lineClamp=2)
    busy = dmc.Loader(id="columns-busy", size="sm", display="none")
    return page(
        header,
        dcc.Store(id="columns-cohort", data=cohort_id),
        dcc.Store(id="columns-state"),
        section(
            "What was understood",
            dmc.Stack(note("Reading the file…"), id="columns-verdict"),
            dmc.Group(id="columns-offers", gap="xs", className="slot"),
            lead="Check the guesses below, change any that is wrong, then confirm.",
        ),
        *form.mapping_form(),
        section("Quality report", dmc.Stack(id="columns-quality")),
        # In sight wherever the user is working.
        dmc.Stack(
            [
                job_panel("columns", "read_cohort", cohort_id=cohort_id, open_result=True),
                error_slot("columns-error"),
                dmc.Group([status, busy, confirm], wrap="nowrap"),
            ],
            className="card confirm-bar",
        ),
    )


# One callback takes every change and the confirmation, so that none can overtake another.
@callback(
    output={
        "state": Output("columns-state", "data"),
        "values": Output(form.field_id(ALL), "value"),
        "options": Output(form.field_id(ALL), "data"),
        "displays": Output(form.field_id(ALL), "display"),
        "blank_text": Output("columns-blank-text", "checked"),
        "details": Output(form.DETAILS, "rowData"),
        "order": Output(form.ORDER, "children"),
        "offers": Output("columns-offers", "children"),
        "verdict": Output("columns-verdict", "children"),
        "status": Output("columns-status", "children"),
        "quality": Output("columns-quality", "children"),
        "blocked": Output(form.action_id("confirm"), "disabled"),
    },
    inputs={
        "cohort_id": Input("columns-cohort", "data"),
        "values": Input(form.field_id(ALL), "value"),
        "blank_text": Input("columns-blank-text", "checked"),
        "edited": Input(form.DETAILS, "cellValueChanged"),
        "_clicks": Input(form.action_id(ALL, ALL), "n_clicks"),
        "rule": [State("columns-operator", "value"), State("columns-values", "value")],
        "state": State("columns-state", "data"),
    },
    running=[(Output("columns-busy", "display"), "block", "none")],
)
@errors_in("columns-error")
def update(cohort_id: str, values: list[Any], state: Any, **controls: Any) -> dict[str, Any]:
    cohorts = workspace().cohorts
    cohorts.require_owner(cohort_id)
    fields = [output["id"]["mapping"] for output in ctx.outputs_grouping["values"]]
    clicked = [
        (source["mapping_action"], source["item"])
        for change in ctx.triggered
        if change["value"] and "mapping_action" in change["prop_id"]
        for source in [ctx.triggered_prop_ids[change["prop_id"]]]
    ]
    if state is None:
        given, trial, reused = _first_trial(cohort_id)
        return _show(given, trial, fields, 0, reused=reused)

    given, shown = (Mapping().changed(**state[part]) for part in ("given", "shown"))
    chosen = dict(zip(fields, values, strict=True))
    changes = {
        field: form.stated_value(field, value)
        for field, value in chosen.items()
        if field in Mapping.model_fields and value != form.shown_value(shown, field)
    }
    if bool(controls["blank_text"]) != shown.blank_text:
        changes["blank_text"] = controls["blank_text"]
    cells = [cell for cell in controls["edited"] or () if cell["timestamp"] > state["edited"]]
    for cell in cells:
        changes |= edits.column_edit(given, cell["rowId"], cell["colId"], cell.get("value"))
    for action, item in clicked:
        changes |= _changes_of(action, item, shown, state["offers"], chosen, controls["rule"])
    if not (changes or clicked):
        raise PreventUpdate

    given = Mapping() if ("afresh", 0) in clicked else edits.amend(given, shown, changes)
    cohorts.save_draft(cohort_id, given)
    trial = try_mapping(cohorts.upload_path(cohort_id), given)
    if ("confirm", 0) in clicked:
        _confirm(cohort_id, given, trial)
    return _show(given, trial, fields, max([state["edited"], *(c["timestamp"] for c in cells)]))


def _first_trial(cohort_id: str) -> tuple[Mapping, Trial, bool]:
    cohorts = workspace().cohorts
    path, own = cohorts.upload_path(cohort_id), cohorts.mapping(cohort_id)
    trial = try_mapping(path, own or Mapping())
    if not own and trial.table and (earlier := reusable(trial.table, cohorts.earlier_mappings())):
        return earlier, try_mapping(path, earlier, trial.table), True
    return own or Mapping(), trial, False


def _changes_of(
    action: str, item: Any, shown: Mapping, offers: Any, chosen: dict[str, Any], rule: list[Any]
) -> edits.Changes:
    if action == "offer":
        return offers[item]
    if action == "up":
        return edits.moved_up(shown.diagnoses or (), item)
    if action == "ratio":
        if not (chosen["top"] and chosen["bottom"]):
            raise InputError("Choose both columns of the ratio.")
        return {"markers": [*chosen["markers"], f"{chosen['top']}/{chosen['bottom']}"]}
    if action == "filter":
        if not chosen["filtered"]:
            raise InputError("Choose the column to filter by.")
        return {"keep": [*chosen["keep"], f"{chosen['filtered']}{rule[0]}{rule[1] or ''}"]}
    return {}


def _confirm(cohort_id: str, given: Mapping, trial: Trial) -> None:
    if not trial.whole:
        options = edits.for_whole_file(given, trial).model_dump(mode="json")
        start_job("read_cohort", cohort_id=cohort_id, options=options)
    elif trial.reading:
        go_to(f"/cohorts/{workspace().cohorts.save_reading(cohort_id, trial.reading)}")


def _show(
    given: Mapping, trial: Trial, fields: list[str], edited: int, *, reused: bool = False
) -> dict[str, Any]:
    mapping, offers = trial.mapping, edits.offers(trial)
    return {
        "state": {
            "given": given.model_dump(mode="json"),
            "shown": mapping.model_dump(mode="json"),
            "offers": offers | edits.answers(trial),
            "edited": edited,
        },
        "values": [
            form.shown_value(mapping, field) if field in Mapping.model_fields else no_update
            for field in fields
        ],
        "options": form.control_options(trial, fields),
        "displays": [form.control_display(trial, field) for field in fields],
        "blank_text": mapping.blank_text,
        "details": column_details(trial),
        "order": preview.diagnosis_order(trial),
        "offers": preview.change_buttons(offers),
        "verdict": preview.verdict(trial, reused=reused),
        "status": preview.status(trial),
        "quality": preview.file_and_quality(trial),
        "blocked": trial.reading is None and trial.whole,
    }
