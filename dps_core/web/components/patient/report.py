"""One printed page about a patient."""

from datetime import date
from typing import Any

from dash import dcc, html

from dps_core.figures.patient import charts
from dps_core.figures.patient.assessment import Assessment
from dps_core.model.provenance import SIMULATED_LABEL
from dps_core.web.components.patient import results

_WIDTH = 680  # pixels; fits A4 and Letter
_PANELS = 8


def report(assessment: Assessment, model_name: str) -> html.Article:
    outlook, model = assessment.outlook, assessment.outlook.model
    measured = outlook.patient.visits[model.marker_names].notna().any().to_numpy()
    shown = sorted(range(len(measured)), key=lambda index: not measured[index])[:_PANELS]
    figure = charts.projections(
        outlook, assessment.follow_up, markers=sorted(shown), columns=4, row_height=150
    )
    figure["layout"]["width"] = _WIDTH
    config: Any = {"staticPlot": True}
    left_out = len(measured) - len(shown)
    more = f" {left_out} more markers are not shown." if left_out else ""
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
            html.Div(
                [html.Div(results.statement(each)) for each in assessment.statements],
                className="statements",
            ),
            *results.cautions(assessment),
            html.Div(results.chances(assessment)),
            dcc.Graph(figure=figure, config=config, style={"height": figure["layout"]["height"]}),
            html.P(results.projection_caption(assessment) + more),
            html.Footer(assessment.about_model(model_name)),
        ],
        className="report findings",
    )
