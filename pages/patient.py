"""Stage one patient and project their course. The patient lives in the browser's form alone."""

from typing import Any

import dash_mantine_components as dmc
from dash import (
    ALL,
    ClientsideFunction,
    Input,
    Output,
    State,
    callback,
    clientside_callback,
    ctx,
    no_update,
    register_page,
    set_props,
)
from dash.exceptions import PreventUpdate

from dps_core.evaluation.patient.outlook import Outlook
from dps_core.evaluation.patient.sheet import Sheet, Unfinished, cohort_subject, pasted_cells
from dps_core.figures.patient.assessment import Assessment
from dps_core.figures.patient.charts import among_cohort
from dps_core.files import csv_bytes
from dps_core.model.base import ProgressionModel
from dps_core.web.components.downloads import send_file
from dps_core.web.components.feedback import error_alert, errors_in
from dps_core.web.components.layout import empty_state, note, page, page_header
from dps_core.web.components.links import link_button
from dps_core.web.components.patient import results
from dps_core.web.components.patient.form import cell_id, flow_sheet, remove_id
from dps_core.web.components.patient.frame import frame
from dps_core.web.components.patient.many import uploaded_cells
from dps_core.web.components.patient.report import report_and_note
from dps_core.web.components.pickers import model_picker
from dps_core.web.context import workspace
from dps_core.workspace.failures import explain

register_page(__name__, path="/patient", title="Patient · DPS")

_IN_COHORT = "This subject helped to fit the model, so the results may fit them a little too well."
_FORM = {
    "model_id": State("patient-model", "data", allow_optional=True),
    "clock": State("patient-clock", "value", allow_optional=True),
    "places": State(cell_id(ALL, ALL), "id"),
    "texts": State(cell_id(ALL, ALL), "value"),
}
_CHOICES = {
    "threshold": ("patient-threshold", "value"),
    "level": ("patient-level", "value"),
    "horizon": ("patient-horizon", "value"),
    "in_study": ("patient-in-study", "checked"),
}
_SHOWN = {
    name: Output(f"patient-{name}", "children")
    for name in (
        "message",
        "basis",
        "cautions",
        "standing",
        "chances",
        "statements",
        "crossing",
        "details",
    )
} | {
    "hidden": Output("patient-results", "hidden"),
    "place": Output("patient-place", "figure"),
    "figure": Output("patient-projections", "figure"),
    "size": Output("patient-projections", "style"),
    "no_figure": Output("patient-figure", "hidden"),
    "level": Output("patient-level", "display"),
}


def layout(model: str | None = None, subject: str | None = None) -> Any:
    usable = [entry.id for entry in workspace().models.all() if entry.can_stage]
    title, lead = "Stage a patient", "Where a patient stands, and what is likely to come."
    if not (usable or model):
        advice = "Fit a model to a cohort, or import a model file, and then come back."
        links = link_button("Cohorts", "/cohorts", primary=True), link_button("Models", "/models")
        empty = empty_state("There is no model yet", advice, *links, symbol="patient")
        return page(page_header(title, lead), empty)
    model = model or (usable[0] if len(usable) == 1 else None)
    picker = model_picker("patient-picker", model, for_staging=True, w=440)
    body: Any = empty_state("Choose a model", "Its tests become the form.", symbol="patient")
    if model and subject and subject.isdecimal():
        body = _frame(model, _subject_sheet(model, int(subject)), note(_IN_COHORT))
    elif model:
        body = _frame(model, Sheet())
    return page(page_header(title, lead, actions=[picker]), dmc.Stack(body, id="patient-body"))


def _frame(model_id: str, sheet: Sheet, notice: Any = None) -> list[Any]:
    model = workspace().models.load(model_id)
    model.require_fit_for_staging()
    return frame(workspace().models.entry(model_id), model, sheet, notice)


def _subject_sheet(model_id: str, subject: int | str) -> Sheet:
    cohort = workspace().cohorts.load(workspace().models.entry(model_id).cohort_id or "")
    return Sheet.of_visits(workspace().models.load(model_id), cohort_subject(cohort, subject))[0]


def _sheet(form: dict[str, Any]) -> Sheet:
    cells = zip(form["places"], form["texts"], strict=True)
    texts = ((place["visit"], place["field"], text) for place, text in cells)
    return Sheet.of_cells(texts, by_date=form["clock"] == "date")


def _model(form: dict[str, Any]) -> ProgressionModel:
    return workspace().models.load(form["model_id"])


def _assess(form: dict[str, Any], choices: dict[str, Any]) -> Assessment:
    visits, horizon = _sheet(form).finished_table(), 10 if choices["horizon"] == "10" else 5
    outlook = Outlook.of(_model(form), visits, horizon, in_study=bool(choices["in_study"]))
    level = choices["level"] if isinstance(choices["level"], int | float) else None
    return Assessment(outlook, choices["threshold"], level)


@callback(
    Output("patient-body", "children"),
    inputs={"chosen": Input("patient-picker", "value"), "form": _FORM},
    prevent_initial_call=True,
)
def change_model(chosen: str | None, form: dict[str, Any]) -> list[Any]:
    if not chosen or chosen == form["model_id"]:
        raise PreventUpdate
    if not form["model_id"]:
        return _frame(chosen, Sheet())
    return _frame(chosen, _sheet(form).carried(_model(form), workspace().models.load(chosen)))


@callback(
    output=_SHOWN,
    inputs={
        "form": _FORM
        | {"texts": Input(cell_id(ALL, ALL), "value"), "clock": Input("patient-clock", "value")},
        "choices": {name: Input(*source) for name, source in _CHOICES.items()},
        "view": Input("patient-view", "value"),
        "part": Input("patient-page", "value"),
    },
)
def show(form: dict[str, Any], choices: dict[str, Any], view: str, part: str) -> dict[str, Any]:
    """Any failure hides the results: those of an earlier entry must not stay in sight."""
    try:
        assessment = _assess(form, choices)
        figure, details = results.VIEWS[view](assessment, int(part))
        return results.summary(assessment) | {
            "message": None,
            "hidden": False,
            "place": among_cohort(assessment.outlook),
            "figure": figure or no_update,
            "size": {"height": figure["layout"]["height"]} if figure else no_update,
            "no_figure": figure is None,
            "details": details,
            "level": "block" if assessment.needs_level else "none",
        }
    except Unfinished as error:
        message: Any = empty_state("No results yet", str(error), symbol="patient")
    except Exception as error:
        message = error_alert(explain(error), "This patient cannot be staged")
    return dict.fromkeys(_SHOWN, no_update) | {"message": message, "hidden": True}


@callback(
    Output("patient-form", "children"),
    inputs={
        "clicks": [
            Input("patient-add", "n_clicks"),
            Input("patient-clear", "n_clicks"),
            Input(remove_id(ALL), "n_clicks"),
        ],
        "form": _FORM | {"clock": Input("patient-clock", "value")},
    },
    prevent_initial_call=True,
)
@errors_in("patient-form-error")
def reshape(clicks: list[Any], form: dict[str, Any]) -> Any:
    sheet, source = _sheet(form), ctx.triggered_id
    if not ctx.triggered[0]["value"]:
        raise PreventUpdate
    if source == "patient-add":
        sheet = sheet.adding_visit()
    elif source == "patient-clear":
        sheet = Sheet(sheet.by_date)
        set_props("patient-notice", {"children": None})
    elif source == "patient-clock":
        sheet = sheet.with_ages()
    else:
        sheet = sheet.removing_visit(source["visit"])
    return flow_sheet(_model(form), sheet, focus_last=source != "patient-clock")


def _fill(model: ProgressionModel, sheet: Sheet, notes: list[str]) -> None:
    set_props("patient-form", {"children": flow_sheet(model, sheet)})
    set_props("patient-clock", {"value": "date" if sheet.by_date else "age"})
    set_props("patient-notice", {"children": note(" ".join(notes)) if notes else None})


@callback(
    Input("patient-upload", "contents"),
    State("patient-upload", "filename"),
    State("patient-model", "data"),
    prevent_initial_call=True,
)
@errors_in("patient-form-error")
def load(contents: str | None, name: str | None, model_id: str) -> None:
    if not contents:
        raise PreventUpdate
    set_props("patient-upload", {"contents": None})  # or the same file could not be loaded again
    model = workspace().models.load(model_id)
    _fill(model, *Sheet.of_visits(model, uploaded_cells(contents, name)))


@callback(
    Input("patient-pasted", "data"),
    Input("patient-paste-use", "n_clicks"),
    State("patient-paste-text", "value"),
    State("patient-model", "data"),
    prevent_initial_call=True,
)
@errors_in("patient-form-error")
def paste(pasted: Any, _clicks: int | None, typed: str | None, model_id: str) -> None:
    if not ctx.triggered[0]["value"]:
        raise PreventUpdate
    set_props("patient-paste-dialog", {"opened": False})
    text = pasted["text"] if ctx.triggered_id == "patient-pasted" else typed or ""
    model = workspace().models.load(model_id)
    _fill(model, *Sheet.of_visits(model, pasted_cells(text)))
    set_props("patient-paste-text", {"value": ""})


@callback(
    Input("patient-start", "n_clicks"),
    Input("patient-subject", "n_submit"),
    State("patient-subject", "value"),
    State("patient-model", "data"),
    prevent_initial_call=True,
)
@errors_in("patient-form-error")
def start_from_subject(clicks: Any, entered: Any, subject: str | None, model_id: str) -> None:
    if not (clicks or entered):
        raise PreventUpdate
    _fill(workspace().models.load(model_id), _subject_sheet(model_id, subject or ""), [_IN_COHORT])


@callback(
    inputs={"clicks": Input("patient-download", "n_clicks"), "form": _FORM},
    prevent_initial_call=True,
)
def download(clicks: int | None, form: dict[str, Any]) -> None:
    if clicks:
        send_file(csv_bytes(_sheet(form).table()), "visits.csv", model_id=form["model_id"])


@callback(
    Output("patient-report-dialog", "children"),
    inputs={
        "opened": Input("patient-report-dialog", "opened"),
        "form": _FORM,
        "choices": {name: State(*source) for name, source in _CHOICES.items()},
    },
    prevent_initial_call=True,
)
def write_report(opened: bool, form: dict[str, Any], choices: dict[str, Any]) -> Any:
    """Closing empties it, so that it never opens on an earlier patient's report."""
    if not opened:
        return dmc.Loader()
    name = workspace().models.entry(form["model_id"]).name
    return report_and_note(_assess(form, choices), name)


for _button, _dialog in (("paste", "paste"), ("open-report", "report")):
    clientside_callback(
        ClientsideFunction("patient", "open"),
        Output(f"patient-{_dialog}-dialog", "opened"),
        Input(f"patient-{_button}", "n_clicks"),
        prevent_initial_call=True,
    )
clientside_callback(ClientsideFunction("patient", "print"), Input("patient-print", "n_clicks"))
clientside_callback(
    ClientsideFunction("patient", "keepInAddress"), Input("patient-picker", "value")
)
clientside_callback(
    ClientsideFunction("patient", "blank"),
    Output("patient-level", "value"),
    Input("patient-threshold", "value"),
    prevent_initial_call=True,
)
