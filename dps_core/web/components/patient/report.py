"""One printed page about a patient, and a note to paste."""

from datetime import date
from typing import Any

import dash_mantine_components as dmc
from dash import dcc, html

from dps_core.figures.patient import charts
from dps_core.figures.patient.assessment import Assessment
from dps_core.figures.patient.panels import Spec
from dps_core.model.provenance import SIMULATED_LABEL
from dps_core.web.components.icons import icon
from dps_core.web.components.patient import results

_WIDTH = 680  # pixels; fits A4 and Letter
_PANELS = 8


def report_and_note(assessment: Assessment, model_name: str) -> dmc.Stack:
    note = assessment.note(model_name)
    buttons = [
        dmc.Button("Print", id="patient-print", leftSection=icon("print")),
        dmc.CopyButton("Copy the note", value=note, copiedChildren="Copied", variant="default"),
    ]
    return dmc.Stack(
        [
            dmc.Group(buttons),
            _report(assessment, model_name),
            dmc.Textarea(value=note, label="A note to paste", readOnly=True, autosize=True),
        ]
    )


def _report(assessment: Assessment, model_name: str) -> html.Article:
    outlook, model = assessment.outlook, assessment.outlook.model
    drawn = charts.drawn_markers(outlook, 0)[:_PANELS]
    figure = charts.projections(outlook, assessment.follow_up, drawn, columns=4, row_height=135)
    standing, *others = (html.Div(results.statement(each)) for each in assessment.statements)
    heading = [
        html.H2("Stage and projection"),
        html.B(SIMULATED_LABEL, className="caution") if model.provenance.simulated else None,
        html.Span(f"Made on {date.today():%Y-%m-%d}"),
    ]
    return html.Article(
        [
            html.Header(heading),
            html.P("Patient:", className="write-in"),
            html.P(f"{assessment.basis} {assessment.latest_results}"),
            *results.cautions(assessment),
            html.Div(
                [standing, _still(charts.among_cohort(outlook), _WIDTH // 2 - 12)],
                className="statements",
            ),
            html.Div(results.chances(assessment)),
            html.Div(others, className="statements tiles"),
            _still(figure, _WIDTH),
            html.P(results.projection_caption(assessment, drawn)),
            html.Footer(assessment.about_model(model_name)),
        ],
        className="report findings",
    )


def _still(figure: Spec, width: int) -> dcc.Graph:
    size = {"width": width, "height": figure["layout"]["height"]}
    config: Any = {"staticPlot": True}
    return dcc.Graph(figure=figure | {"layout": figure["layout"] | size}, config=config, style=size)
