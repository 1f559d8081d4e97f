"""A fitted Disease Progression Score: the report's sections, one at a time, and its downloads."""

from functools import partial
from typing import Any

import dash_mantine_components as dmc
from dash import ALL, Input, Output, State, callback, ctx, dcc, html, register_page
from dash.exceptions import PreventUpdate

from dps_core.dps.bootstrap import MAX_REPLICATES
from dps_core.dps.model import DpsModel
from dps_core.errors import InputError
from dps_core.figures.dps.order import cut_point_blocks
from dps_core.figures.dps_report import exports, sections
from dps_core.figures.fit_blocks import labelled, verdict
from dps_core.figures.report import report_html, workbook
from dps_core.figures.sections import Section
from dps_core.files import csv_bytes
from dps_core.web.components.downloads import download_button, send_file
from dps_core.web.components.feedback import error_slot, errors_in, info_alert
from dps_core.web.components.headers import model_header
from dps_core.web.components.jobs import job_finished, job_panel, start_job
from dps_core.web.components.layout import page, section
from dps_core.web.components.sections import show_blocks
from dps_core.web.components.subject_chooser import chart_id, subject_chooser
from dps_core.web.context import workspace
from dps_core.workspace.dps_results import load_dps, load_explained, load_scored

register_page(__name__, path_template="/models/<model_id>/dps", title="DPS results · DPS")

_NO_COHORT = (
    "This model's cohort is not here: the model was imported, or the cohort is deleted or not "
    "shared with you. A model holds no subjects, so figures of subjects are left out."
)
_MODEL = State("dps-model", "data")
_CUTS = State({"dps-cut": ALL}, "value")


def layout(model_id: str, tab: str = "") -> Any:
    entry, model = workspace().models.entry(model_id), load_dps(workspace(), model_id)
    titles = {each.name: each.title for each in sections(model)}
    downloads = [download_button("Report", "dps-report")]
    if entry.cohort_id:
        downloads += [
            download_button("Scores, CSV", "dps-csv"),
            download_button("Scores, Excel", "dps-excel"),
        ]
    tabs = dmc.SegmentedControl(
        id="dps-tab",
        data=[{"value": name, "label": title} for name, title in titles.items()],
        value=tab if tab in titles else "curves",
    )
    blocks = dcc.Loading(
        dmc.Stack(id="dps-blocks", gap="lg", mih=200),
        target_components={"dps-blocks": "children"},  # type: ignore[arg-type]
        delay_show=400,
        custom_spinner=dmc.Loader(pos="absolute", top=80),
        overlay_style={"visibility": "visible", "opacity": 0.3},
    )
    chooser = subject_chooser(model_id) if entry.cohort_id else []
    return page(
        model_header(entry, "Results", actions=downloads),
        dcc.Store(id="dps-model", data=model_id),
        dmc.Stack(show_blocks(verdict(model)), gap=6),
        None if entry.cohort_id else info_alert(_NO_COHORT),
        html.Div([tabs, *chooser], className="result-toolbar"),
        error_slot("dps-error"),
        html.Div(_bootstrap_controls(model_id), id="dps-above-order", hidden=True),
        blocks,
        html.Div(_cut_point_form(model), id="dps-below-order", hidden=True),
    )


def _bootstrap_controls(model_id: str) -> Any:
    entry = workspace().models.entry(model_id)
    count = dmc.NumberInput(
        id="dps-replicates",
        value=100,
        min=20,
        max=MAX_REPLICATES,
        allowDecimal=False,
        label="Replicates",
        w=120,
    )
    button = dmc.Button("Run the bootstrap", id="dps-bootstrap", variant="default")
    shown = "flex" if entry.cohort_id and entry.mine else "none"
    return dmc.Stack(
        [
            dmc.Group([count, button], align="flex-end", display=shown),
            job_panel("dps-bootstrap", "bootstrap", model_id=model_id),
        ]
    )


def _cut_point_form(model: DpsModel) -> Any:
    fields = [
        dmc.NumberInput(id={"dps-cut": index}, label=marker.title, hideControls=True)
        for index, marker in enumerate(model.markers)
    ]
    form = section(
        "Order by clinical cut points",
        dmc.SimpleGrid(fields, cols={"base": 3, "md": 5}, style={"alignItems": "end"}),
        dmc.Group(dmc.Button("Order the markers", id="dps-order")),
        error_slot("dps-cut-error"),
        lead="Enter the value at which each marker turns abnormal. Leave the others blank. "
        "The report includes what you enter here.",
    )
    return dmc.Stack([form, dmc.Stack(id="dps-cut-blocks", gap="lg")], gap="lg")


def _cut_points(model: DpsModel, values: list[Any]) -> dict[str, float]:
    try:
        pairs = zip(model.marker_names, values, strict=True)
        return {name: float(value) for name, value in pairs if value not in (None, "")}
    except ValueError:
        raise InputError("A cut point must be a number.") from None


def _sections(model_id: str, cuts: list[Any]) -> list[Section]:
    model = load_dps(workspace(), model_id)
    return sections(
        model,
        load_scored(workspace(), model_id),
        partial(load_explained, workspace(), model_id),
        _cut_points(model, cuts) if cuts else {},
    )


@callback(
    Output("dps-blocks", "children"),
    Output("dps-above-order", "hidden"),
    Output("dps-below-order", "hidden"),
    Input("dps-tab", "value"),
    job_finished("dps-bootstrap"),
    _MODEL,
)
@errors_in("dps-error")
def show_tab(tab: str, _job: Any, model_id: str) -> tuple[list[Any], bool, bool]:
    # The end of a bootstrap must not undo the zoom of a figure that it does not change.
    if ctx.triggered_id not in (None, "dps-tab") and tab in ("curves", "quality"):
        raise PreventUpdate
    (chosen,) = (each for each in _sections(model_id, []) if each.name == tab)
    # Without a cohort there is no chooser for the charts to be tied to.
    tied = {"graph_id": chart_id} if workspace().models.entry(model_id).cohort_id else {}
    return show_blocks(chosen.blocks(), **tied), tab != "order", tab != "order"


@callback(
    Output("dps-cut-blocks", "children"),
    Input("dps-order", "n_clicks"),
    job_finished("dps-bootstrap"),
    _MODEL,
    _CUTS,
    prevent_initial_call=True,
)
@errors_in("dps-cut-error")
def order_by_cut_points(clicks: int | None, _job: Any, model_id: str, cuts: list[Any]) -> list[Any]:
    if not clicks:
        raise PreventUpdate
    model = load_dps(workspace(), model_id)
    if not (cut_points := _cut_points(model, cuts)):
        raise InputError("Enter a cut point for at least one marker.")
    return show_blocks(labelled(cut_point_blocks(model, cut_points), model))


@callback(Input("dps-bootstrap", "n_clicks"), _MODEL, State("dps-replicates", "value"))
@errors_in("dps-error")
def bootstrap(clicks: int | None, model_id: str, replicates: Any) -> None:
    if not clicks:
        raise PreventUpdate
    if not isinstance(replicates, int):
        raise InputError("The number of replicates must be a whole number.")
    cohort_id = workspace().models.entry(model_id).cohort_id
    start_job(
        "bootstrap", cohort_id=cohort_id, model_id=model_id, options={"replicates": replicates}
    )


def _download(button: str, file_name: str, content: Any) -> None:
    @callback(
        Input(button, "n_clicks"),
        _MODEL,
        _CUTS,
        running=[(Output(button, "loading"), True, False)],
        prevent_initial_call=True,
    )
    @errors_in("dps-error")
    def download(clicks: int | None, model_id: str, cuts: list[Any]) -> None:
        if not clicks:
            raise PreventUpdate
        entry = workspace().models.entry(model_id)
        origin = {"cohort_id": entry.cohort_id, "model_id": model_id}
        send_file(content(model_id, cuts), file_name, prefix=entry.name, **origin)


def _report(model_id: str, cuts: list[Any]) -> bytes:
    return report_html(load_dps(workspace(), model_id), _sections(model_id, cuts)).encode()


def _exports(model_id: str) -> dict[str, Any]:
    if (scored := load_scored(workspace(), model_id)) is None:
        raise InputError(_NO_COHORT)
    return exports(scored)


_download("dps-report", "report.html", _report)
_download("dps-csv", "scores.csv", lambda model_id, _: csv_bytes(_exports(model_id)["scores"]))
_download("dps-excel", "scores.xlsx", lambda model_id, _: workbook(_exports(model_id)))
