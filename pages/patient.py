"""Stage one patient and project their course.

The patient lives in the browser alone (`assets/patient.js`). Each request carries all that was
entered and chosen, and its answer carries its ID, so no result can pass for that of other entries.
"""

from contextlib import suppress
from typing import Any

import dash_mantine_components as dmc
from dash import (
    ClientsideFunction,
    Input,
    Output,
    State,
    callback,
    clientside_callback,
    no_update,
    register_page,
)
from dash.exceptions import PreventUpdate

from dps_core.cohort.tables.sources import read_cells
from dps_core.errors import InputError
from dps_core.evaluation.patient.outlook import Outlook
from dps_core.evaluation.patient.sheet import (
    BIRTH,
    Sheet,
    Unfinished,
    cohort_subject,
    form_of,
    pasted_cells,
)
from dps_core.figures.patient.assessment import Assessment, threshold_choices
from dps_core.figures.patient.charts import among_cohort
from dps_core.files import csv_bytes
from dps_core.model.base import ProgressionModel
from dps_core.web.components.downloads import send_file
from dps_core.web.components.feedback import error_alert
from dps_core.web.components.jobs import ACTIVE_JOBS
from dps_core.web.components.layout import empty_state, page, page_header
from dps_core.web.components.links import link_button
from dps_core.web.components.patient import frame, results
from dps_core.web.components.patient.many import MAX_BYTES, TOO_LARGE, uploaded
from dps_core.web.components.pickers import model_picker
from dps_core.web.components.uploads import drop_zone
from dps_core.web.context import workspace
from dps_core.workspace.database import new_id
from dps_core.workspace.failures import explain

register_page(__name__, path="/patient", title="Patient · DPS")

_IN_COHORT = "This subject helped to fit the model, so the results may fit them a little too well."
_CHOICES = ("picker", "threshold", "level", "horizon", "view", "page")
_REQUEST = State("patient-request", "data")
_SHOWN = (
    {
        name: Output(f"patient-{name}", "children")
        for name in (
            "about",
            "message",
            "basis",
            "cautions",
            "standing",
            "chances",
            "events",
            "statements",
            "crossing",
            "details",
        )
    }
    | {
        "answer": Output("patient-answer", "data"),
        "hidden": Output("patient-results", "hidden"),
        "place": Output("patient-place", "figure"),
        "place_size": Output("patient-place", "style"),
        "figure": Output("patient-projections", "figure"),
        "size": Output("patient-projections", "style"),
        "no_figure": Output("patient-figure", "hidden"),
        "level": Output("patient-level", "display"),
    }
    | frame.OF_MODEL
)

Request = dict[str, Any]


def layout(model: str | None = None, subject: str | None = None) -> Any:
    usable = [entry.id for entry in workspace().models.all() if entry.can_stage]
    title, lead = "Stage a patient", "Where a patient stands, and what is likely to come."
    if not (usable or model):
        advice = "Import a model file that you were sent, or fit a model to a cohort."
        hint = "Or drop it here. The patient's form opens next."
        zone = drop_zone("model", "Import a model file", hint, then="patient?model=")
        fit = link_button("Choose a cohort", "/cohorts")
        empty = empty_state(
            "There is no model yet",
            advice,
            dmc.Stack([zone, fit], align="center"),
            symbol="patient",
        )
        return page(page_header(title, lead), empty)
    model = model or (usable[0] if len(usable) == 1 else None)
    if model:
        workspace().models.load(model).require_fit_for_staging()
    picker = model_picker("patient-picker", model, for_staging=True, w="min(440px, 86vw)")
    source = {"subject": int(subject)} if model and subject and subject.isdecimal() else None
    opening = {"id": new_id(), "source": source, "most_bytes": MAX_BYTES, "too_large": TOO_LARGE}
    return page(page_header(title, lead, actions=[picker]), frame.frame(opening))


def _from_source(model: ProgressionModel, request: Request) -> tuple[Sheet, list[str]]:
    source, birth = request["source"], request["sheet"]["facts"].get(BIRTH, "")
    if "pasted" in source:
        return Sheet.of_cells(model, pasted_cells(source["pasted"]), birth)
    if "file" in source:
        return Sheet.of_cells(model, read_cells(*uploaded(source["file"])), birth)
    cohort = workspace().cohorts.load(workspace().models.entry(request["model"]).cohort_id or "")
    return Sheet.of_subject(model, cohort_subject(cohort, source["subject"])), [_IN_COHORT]


def _sheet(model: ProgressionModel, request: Request) -> tuple[Sheet, dict[str, Any]]:
    """The visits that the form has once the request is answered, and what it must be told."""
    told = {}
    if request.get("source"):
        try:
            sheet, notes = _from_source(model, request)
            return sheet, {"sheet": sheet.for_browser(model), "notes": " ".join(notes)}
        except InputError as error:
            told = {"problem": f"{error} The form is unchanged."}
    return Sheet.of_browser(model, request["sheet"]), told


def _assess(model: ProgressionModel, sheet: Sheet, request: Request) -> Assessment:
    horizon, in_study = 10 if request.get("horizon") == "10" else 5, bool(request.get("in_study"))
    outlook = Outlook.of(model, sheet.read(model), horizon, in_study=in_study)
    thresholds, level = threshold_choices(model), None
    told: dict[str, Any] = {
        "visit_date": sheet.latest_date,
        "in_order": sheet.in_order,
        "with_death": bool(request.get("death")),
    }
    if request.get("threshold") not in thresholds or request.get("drawn") != request["model"]:
        return Assessment(outlook, next(iter(thresholds)), None, **told)
    with suppress(TypeError, ValueError):  # a level such as "20." comes as text
        level = float(request.get("level", ""))
    return Assessment(outlook, request["threshold"], level, **told)


def _results(assessment: Assessment, view: str, page: str, columns: int) -> dict[str, Any]:
    figure, details = results.VIEWS[view](assessment, int(page), columns)
    place = among_cohort(assessment.outlook)
    return results.summary(assessment) | {
        "message": None,
        "hidden": False,
        "place": place,
        "place_size": {"height": place["layout"]["height"]},
        "figure": figure or no_update,
        "size": {"height": figure["layout"]["height"]} if figure else no_update,
        "no_figure": figure is None,
        "details": details,
        "level": "block" if assessment.needs_level else "none",
    }


@callback(
    output=_SHOWN, inputs={"request": Input("patient-request", "data")}, prevent_initial_call=True
)
def show(request: Request | None) -> dict[str, Any]:
    """Any failure hides the results: those of an earlier entry must not stay in sight."""
    if not request:
        raise PreventUpdate
    answer = {"id": request["id"]}
    shown: dict[str, Any] = dict.fromkeys(_SHOWN, no_update)
    shown |= {"answer": answer, "hidden": True, "about": None}
    try:
        entry = workspace().models.entry(request["model"])
        model, choices = workspace().models.load(entry.id), request
        shown["about"] = frame.about(entry, model)
        if request.get("drawn") != entry.id:
            choices = frame.of_model(entry, model)
            shown |= choices
            answer["form"] = form_of(model) | {"model": entry.id}
        sheet, told = _sheet(model, request)
        answer |= told
        columns = 1 if request.get("narrow") else 3
        shown |= _results(_assess(model, sheet, request), choices["view"], choices["page"], columns)
    except Unfinished as error:
        shown["message"] = empty_state("No results yet", str(error), symbol="patient")
    except Exception as error:
        shown["message"] = error_alert(explain(error), "This patient cannot be staged")
    return shown


@callback(Input("patient-download", "n_clicks"), _REQUEST, prevent_initial_call=True)
def download(clicks: int | None, request: Request | None) -> None:
    if clicks and request:
        sheet = _sheet(workspace().models.load(request["model"]), request)[0]
        send_file(csv_bytes(sheet.table()), "visits.csv", model_id=request["model"])


@callback(
    Output("patient-report", "children"),
    Input("patient-report-wanted", "data"),
    _REQUEST,
    prevent_initial_call=True,
)
def write_report(wanted: Request | None, request: Request | None) -> Any:
    if not (wanted and request):
        raise PreventUpdate
    try:
        model = workspace().models.load(request["model"])
        assessment = _assess(model, _sheet(model, request)[0], request | {"death": wanted["death"]})
        return results.report_and_note(assessment, workspace().models.entry(request["model"]).name)
    except Exception as error:
        return error_alert(explain(error), "There is no report")


clientside_callback(
    ClientsideFunction("patient", "update"),
    Output("patient-page-frame", "className"),
    Input(ACTIVE_JOBS, "data"),  # a validation that ends changes what is said of the model
    Input("patient-answer", "data"),
    *(Input(f"patient-{name}", "value") for name in _CHOICES),
    Input("patient-in-study", "checked"),
    Input("patient-death", "checked"),
    Input("patient-opening", "data"),
)
clientside_callback(
    ClientsideFunction("patient", "reportAgain"), Input("patient-report-death", "checked")
)
clientside_callback(
    ClientsideFunction("patient", "load"),
    Input("patient-upload", "contents"),
    State("patient-upload", "filename"),
)
