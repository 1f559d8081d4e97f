"""The results of a Disease Onset Time model."""

from typing import Any

import dash_mantine_components as dmc
from dash import ALL, Input, Output, State, callback, ctx, dcc, html, register_page
from dash.exceptions import PreventUpdate

from dps_core.figures.fit_blocks import verdict
from dps_core.figures.report import report_html
from dps_core.files import excel_bytes
from dps_core.web.components.dot_results import biomarker_pickers, offers, stored_results
from dps_core.web.components.downloads import download_button, send_file
from dps_core.web.components.headers import model_header
from dps_core.web.components.jobs import job_finished, job_panel, start_job
from dps_core.web.components.layout import page
from dps_core.web.components.sections import show_blocks
from dps_core.web.context import workspace

register_page(__name__, path_template="/models/<model_id>/dot", title="DOT results · DPS")

_MODEL = State("dot-model", "data")


def layout(model_id: str) -> Any:
    entry, results = workspace().models.entry(model_id), stored_results(model_id)
    sections = [{"value": each.name, "label": each.title} for each in results.sections()]
    downloads = [download_button("Report", "dot-report"), download_button("Tables", "dot-tables")]
    return page(
        model_header(entry, "Results", actions=downloads),
        dcc.Store(id="dot-model", data=model_id),
        dmc.Stack(show_blocks(verdict(results.model)), gap="xs"),
        dmc.Group(dmc.SegmentedControl(id="dot-section", data=sections, value="course")),
        html.Div(biomarker_pickers(results, entry), id="dot-pickers", hidden=True),
        dcc.Loading(
            dmc.Stack(id="dot-blocks", gap="lg", mih=80),
            target_components={"dot-blocks": "children"},  # type: ignore[arg-type]
            delay_show=400,
            custom_spinner=dmc.Loader(),
            overlay_style={"visibility": "visible", "opacity": 0.4},
        ),
        job_panel("dot-classes", "dot_classes", model_id=model_id),
        job_panel("dot-bootstrap", "dot_bootstrap", model_id=model_id),
        dmc.Group(buttons) if (buttons := offers(results, entry)) else None,
    )


@callback(
    Output("dot-blocks", "children"),
    Output("dot-pickers", "hidden"),
    Input("dot-section", "value"),
    Input("dot-marker", "value"),
    Input("dot-dps", "value"),
    job_finished("dot-classes"),
    job_finished("dot-bootstrap"),
    _MODEL,
)
def show(
    name: str, marker: str | None, dps_id: str | None, _classes: Any, _bootstrap: Any, model_id: str
) -> tuple[list[Any], bool]:
    dps = workspace().models.load(dps_id) if dps_id and name == "biomarkers" else None
    sections = stored_results(model_id).sections(marker, dps)
    blocks = [block for each in sections if each.name == name for block in each.blocks()]
    return show_blocks(blocks), name != "biomarkers"


@callback(
    Output({"dot_job": ALL}, "disabled"),
    Input({"dot_job": ALL}, "n_clicks"),
    _MODEL,
    prevent_initial_call=True,
)
def start(clicks: list[int | None], model_id: str) -> list[bool]:
    if not any(clicks):
        raise PreventUpdate
    cohort_id = workspace().models.entry(model_id).cohort_id
    start_job(ctx.triggered_id["dot_job"], cohort_id=cohort_id, model_id=model_id)
    return [bool(each) for each in clicks]


@callback(
    Input("dot-report", "n_clicks"),
    State("dot-dps", "value"),
    _MODEL,
    running=[(Output("dot-report", "loading"), True, False)],
    prevent_initial_call=True,
)
def download_report(clicks: int | None, dps_id: str | None, model_id: str) -> None:
    if not clicks:
        raise PreventUpdate
    results, dps = stored_results(model_id), workspace().models.load(dps_id) if dps_id else None
    _send(report_html(results.model, results.sections(dps=dps)).encode(), "report.html", model_id)


@callback(
    Input("dot-tables", "n_clicks"),
    _MODEL,
    running=[(Output("dot-tables", "loading"), True, False)],
    prevent_initial_call=True,
)
def download_tables(clicks: int | None, model_id: str) -> None:
    if not clicks:
        raise PreventUpdate
    _send(excel_bytes(stored_results(model_id).exports()), "tables.xlsx", model_id)


def _send(content: bytes, name: str, model_id: str) -> None:
    entry = workspace().models.entry(model_id)
    send_file(content, name, cohort_id=entry.cohort_id, model_id=model_id, prefix=entry.name)
