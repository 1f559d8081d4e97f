"""The patient page under its model picker. `assets/patient.js` draws the form in it."""

from typing import Any

import dash_mantine_components as dmc
from dash import Output, dcc, html

from dps_core.figures.card import text
from dps_core.figures.patient.assessment import threshold_choices
from dps_core.figures.patient.charts import PANELS_A_PAGE
from dps_core.figures.patient.words import hidden_risk
from dps_core.model.base import ProgressionModel
from dps_core.web.components.badges import simulated_badge
from dps_core.web.components.downloads import download_button
from dps_core.web.components.icons import icon
from dps_core.web.components.layout import empty_state, note, section
from dps_core.web.components.patient import results
from dps_core.web.components.patient.many import file_button, many_patients, problem_slot, waiting
from dps_core.web.context import href
from dps_core.workspace.models import ModelEntry

_SMALL: dict[str, Any] = {"size": "xs", "variant": "default"}
_CLOSE: Any = {"aria-label": "Close"}


OF_MODEL = {
    "thresholds": Output("patient-threshold", "data"),
    "threshold": Output("patient-threshold", "value"),
    "no_threshold": Output("patient-threshold-tile", "hidden"),
    "views": Output("patient-view", "data"),
    "view": Output("patient-view", "value"),
    "pages": Output("patient-page", "data"),
    "page": Output("patient-page", "value"),
    "paged": Output("patient-page", "display"),
    "death": Output("patient-death", "display"),
    "report_death": Output("patient-report-death", "display"),
    "death_label": Output("patient-death", "label"),
    "report_death_label": Output("patient-report-death", "label"),
    "placebo": Output("patient-in-study", "display"),
    "has_cohort": Output("patient-from-cohort", "display"),
}


def frame(opening: dict[str, Any]) -> html.Div:
    answers = [
        waiting("There is no result for these entries yet.", "patient-retry"),
        html.Div(id="patient-message", role="status", className="answer"),
        _results(),
    ]
    body = [
        html.Div(id="patient-about"),
        html.Div([_visits(), html.Div(answers, className="answers")], className="patient"),
        many_patients(),
    ]
    return html.Div(
        [
            dcc.Store(id="patient-opening", data=opening),
            *(dcc.Store(id=f"patient-{name}") for name in ("request", "answer", "report-wanted")),
            empty_state("Choose a model", "Its tests become the form.", symbol="patient"),
            html.Div(body, id="patient-body"),
            *_dialogs(),
        ],
        id="patient-page-frame",
    )


def of_model(entry: ModelEntry, model: ProgressionModel) -> dict[str, Any]:
    """The values of `OF_MODEL`."""
    thresholds, views, count = threshold_choices(model), results.views_of(model), len(model.markers)
    pages = [
        {"value": str(page), "label": f"{first + 1} to {min(first + PANELS_A_PAGE, count)}"}
        for page, first in enumerate(range(0, count, PANELS_A_PAGE))
    ]
    risk = hidden_risk(model)
    death = "block" if risk else "none"
    return {
        "thresholds": [{"value": key, "label": label} for key, label in thresholds.items()],
        "threshold": next(iter(thresholds)),
        "no_threshold": not model.capabilities.forecasts,
        "views": views,
        "view": views[0],
        "pages": pages,
        "page": "0",
        "paged": "block" if len(pages) > 1 else "none",
        "death": death,
        "report_death": death,
        "death_label": f"Show {risk}",
        "report_death_label": f"Include {risk}",
        "placebo": "block" if model.capabilities.placebo else "none",
        "has_cohort": "flex" if entry.cohort_id else "none",
    }


def about(entry: ModelEntry, model: ProgressionModel) -> Any:
    validations = text.validations_of(model)
    card = html.A(
        "Model card", href=href(f"/models/{entry.id}/card"), target="_blank", className="link"
    )
    evidence = f" {text.design(validations[0])}. " if validations else " "
    warnings = "Read the cautions on its card first. " * bool(model.findings)
    badges = [
        simulated_badge(entry.simulated),
        None if validations else dmc.Badge("not validated", color="red"),
    ]
    line = dmc.Text(
        [text.origin(model, labelled=False), evidence, warnings, card],
        size="sm",
        c="dimmed",
        flex="1 1 20rem",
    )
    return dmc.Group([*badges, line], gap="xs")


def _visits() -> Any:
    buttons = [
        dmc.Button("Add a visit", id="patient-add", size="xs", leftSection=icon("plus")),
        dmc.Button("Paste", id="patient-paste", leftSection=icon("copy"), **_SMALL),
        file_button("Load", "patient-upload", size="xs"),
        download_button("Download", "patient-download", size="xs"),
        dmc.Button("Clear", id="patient-clear", leftSection=icon("trash"), **_SMALL),
    ]
    subject = [
        dmc.TextInput(
            id="patient-subject",
            label="Or start from a cohort subject's ID",
            size="xs",
            flex=1,
            autoComplete="off",
        ),
        dmc.Button("Fill in", id="patient-start", **_SMALL),
    ]
    extras = [
        dmc.Group(buttons, gap=6),
        problem_slot("patient-form-error"),
        html.Div(id="patient-notice", className="slot", role="status"),
        dmc.Switch(
            id="patient-in-study",
            label="In a study: include the placebo effect",
            checked=False,
            display="none",
        ),
        dmc.Group(subject, gap=6, align="flex-end", id="patient-from-cohort", display="none"),
        note("Nothing here is kept. Download the visits, to load them at the next appointment."),
    ]
    form = html.Div(id="patient-form")
    return section("Visits", form, dmc.Stack(extras, gap="sm", className="wraps"))


def _results() -> html.Div:
    threshold = [
        dmc.Select(
            id="patient-threshold",
            label="Threshold",
            data=[],
            allowDeselect=False,
            size="xs",
            flex="1 1 130px",
        ),
        dmc.NumberInput(
            id="patient-level",
            label="Level",
            size="xs",
            w=70,
            hideControls=True,
            allowedDecimalSeparators=[".", ","],
            display="none",
        ),
    ]
    horizons: Any = [{"value": str(years), "label": f"{years} years"} for years in (5, 10)]
    horizon = dmc.Select(
        id="patient-horizon",
        label="Horizon",
        data=horizons,
        value="5",
        allowDeselect=False,
        size="xs",
        w=96,
    )
    summary = section(
        "Summary",
        html.Div(id="patient-cautions", className="answer"),
        html.Div(
            [html.Div(id="patient-standing"), results.graph("patient-place")],
            className="statements answer",
        ),
        html.Div(id="patient-chances", className="answer"),
        html.Div(id="patient-events", className="answer"),
        _death_switch("patient-death", "Show the risk of death"),
        html.Div(id="patient-statements", className="statements tiles answer"),
        html.Div(
            [
                html.Div(id="patient-crossing", className="answer"),
                dmc.Group([*threshold, horizon], gap=6, align="flex-start"),
            ],
            id="patient-threshold-tile",
            className="statements tile",
        ),
        lead=html.Span(id="patient-basis", className="answer"),
        actions=[
            dmc.Button(
                "Report and note", id="patient-open-report", leftSection=icon("print"), **_SMALL
            )
        ],
    )
    pages = dmc.Select(
        id="patient-page",
        label="Tests drawn, the measured first",
        data=[],
        allowDeselect=False,
        size="xs",
        w=200,
        mb="xs",
    )
    figure = html.Div(results.graph("patient-projections"), className="answer")
    views = [
        dmc.SegmentedControl(id="patient-view", data=[], fullWidth=True),
        html.Div([pages, figure], id="patient-figure"),
        dmc.Stack(id="patient-details", gap="xs", className="answer"),
    ]
    return html.Div(
        [summary, html.Section(dmc.Stack(views, gap="sm"), className="card")],
        id="patient-results",
        className="patient-results findings",
        hidden=True,
    )


def _death_switch(switch_id: str, label: str, **look: Any) -> dmc.Switch:
    return dmc.Switch(id=switch_id, label=label, checked=False, display="none", **look)


def _dialogs() -> list[dmc.Modal]:
    paste = [
        dmc.Textarea(
            id="patient-paste-text",
            label="Cells from a spreadsheet",
            description="With the tests' names and the age or date. Visits may be rows or columns.",
            autosize=True,
            minRows=6,
            maxRows=14,
            autoComplete="off",
        ),
        dmc.Group(dmc.Button("Use these visits", id="patient-paste-use")),
    ]
    return [
        dmc.Modal(
            dmc.Stack(paste),
            id="patient-paste-dialog",
            title="Paste visits",
            size="lg",
            closeButtonProps=_CLOSE,
        ),
        dmc.Modal(
            [
                _death_switch("patient-report-death", "Include the risk of death", mb="md"),
                html.Div(id="patient-report"),
            ],
            id="patient-report-dialog",
            title="Report and note",
            size=730,
            xOffset=8,
            closeButtonProps=_CLOSE,
        ),
    ]
