"""Choosing a subject of a DPS model, by a click or by ID, and marking them in every figure."""

from typing import Any

import dash_mantine_components as dmc
from dash import ALL, Input, Output, Patch, State, callback, ctx, dcc, html, no_update
from dash.exceptions import PreventUpdate

from dps_core.dps.scored import Scored
from dps_core.figures.dps.highlight import HIGHLIGHTED, highlight_points
from dps_core.figures.dps.one_subject import describe_subject
from dps_core.figures.sections import Chart
from dps_core.web.components.icons import icon
from dps_core.web.components.links import link_button
from dps_core.web.context import workspace
from dps_core.workspace.dps_results import load_scored

_CHARTS = {"subject-chart": ALL}


def chart_id(chart: Chart) -> dict[str, str] | None:
    return {"subject-chart": chart.name} if chart.name in HIGHLIGHTED else None


def subject_chooser(model_id: str) -> list[Any]:
    search = dmc.TextInput(
        id="subject-search",
        placeholder="Subject ID, or click a figure",
        leftSection=icon("search"),
        debounce=True,
        w=250,
        **{"aria-label": "Find a subject by ID"},
    )
    return [
        search,
        html.Div(id="subject-chosen", className="slot chosen", role="status"),
        dcc.Store(id="subject-model", data=model_id),
        dcc.Store(id="subject-row"),
    ]


def _scored(model_id: str) -> Scored:
    if (scored := load_scored(workspace(), model_id)) is None:
        raise PreventUpdate
    return scored


@callback(
    Output("subject-row", "data"),
    Output("subject-search", "value"),
    Output("subject-chosen", "children"),
    Input(_CHARTS, "clickData"),
    Input("subject-search", "value"),
    State("subject-model", "data"),
    prevent_initial_call=True,
)
def choose(_clicks: list[Any], typed: str | None, model_id: str) -> tuple[int | None, Any, Any]:
    if ctx.triggered_id == "subject-search":
        if not (typed or "").strip():
            return None, no_update, None
        scored = _scored(model_id)
        if (row := scored.row_of(typed or "")) is None:
            return None, no_update, "This cohort has no subject with that ID."
    else:
        points = (ctx.triggered[0]["value"] or {}).get("points", [])
        rows = [point["customdata"] for point in points if "customdata" in point]
        if len(ctx.triggered) != 1 or not rows:
            raise PreventUpdate
        scored, row = _scored(model_id), int(rows[0])
    name = scored.subjects["subject"].iloc[row]
    words = html.Span([html.B(f"Subject {name}: "), describe_subject(scored, row)])
    page = link_button("Open this subject", f"/models/{model_id}/subjects/{row}", symbol="next")
    return row, name, [words, page]


@callback(
    Output(_CHARTS, "figure"),
    Input("subject-row", "data"),
    Input(_CHARTS, "id"),
    State("subject-model", "data"),
)
def highlight(row: int | None, charts: list[dict[str, str]], model_id: str) -> list[Any]:
    if not charts or (row is None and ctx.triggered_id != "subject-row"):
        raise PreventUpdate
    scored, patches = _scored(model_id), []
    for chart in charts:
        patch, traces = Patch(), highlight_points(scored, chart["subject-chart"], row or 0)
        for place, (x, y) in enumerate(traces, start=-len(traces)):
            patch["data"][place].update(
                {"x": x.tolist(), "y": y.tolist(), "visible": row is not None}
            )
        patches.append(patch)
    return patches
