"""A fitted Disease Progression Score: the report's sections, one at a time, and its downloads."""

from functools import partial
from typing import Any, Literal

import dash_mantine_components as dmc
from dash import ALL, Input, Output, State, callback, ctx, dcc, html, register_page
from dash.exceptions import PreventUpdate

from dps_core.dps.model import DpsModel
from dps_core.dps.results.timeline import Timeline, diagnosis_scores
from dps_core.errors import InputError, whole_number
from dps_core.figures.dps.order import cut_point_blocks
from dps_core.figures.dps_report import exports, sections
from dps_core.figures.fit_blocks import labelled, verdict
from dps_core.figures.report import report_html, workbook
from dps_core.figures.sections import Section
from dps_core.files import csv_bytes
from dps_core.model.bootstrap import MAX_REPLICATES, check_replicates
from dps_core.plugins.dps import PLUGIN
from dps_core.web.components.downloads import download_button
from dps_core.web.components.feedback import error_slot, errors_in, info_alert, notify
from dps_core.web.components.headers import model_header
from dps_core.web.components.jobs import ACTIVE_JOBS, job_finished, job_panel, start_job
from dps_core.web.components.layout import page, section
from dps_core.web.components.links import go_to, link_button
from dps_core.web.components.results import (
    answer_region,
    answers,
    headline_text,
    offer_download,
    remembered,
    section_tabs,
)
from dps_core.web.components.sections import show_blocks
from dps_core.web.components.subject_chooser import chart_id, subject_chooser
from dps_core.web.context import workspace
from dps_core.workspace.dps_results import load_dps, load_explained, load_scored
from dps_core.workspace.models import ModelEntry
from dps_core.workspace.tasks import REPLICATES

register_page(__name__, path_template="/models/<model_id>/dps", title="DPS results · DPS")

_NO_COHORT = (
    "This model's cohort is not here: the model was imported, or the cohort is deleted or not "
    "shared with you. A model holds no subjects, so figures of subjects are left out."
)
_MODEL = State("dps-model", "data")
_TAB = Input("dps-tab", "value")
_CUTS = {"dps-cut": ALL}
_AXIS = Input("dps-axis", "value")
_REFERENCE = Input("dps-reference", "value"), Input("dps-reference-value", "value")
_UNCHANGED = ("curves", "years", "events", "quality")  # by a bootstrap
_OWN = "own"


def layout(model_id: str, tab: str = "") -> Any:
    entry, model = workspace().models.entry(model_id), load_dps(workspace(), model_id)
    downloads = [download_button("Report", "dps-report")]
    if entry.cohort_id:
        downloads += [
            download_button("Scores, CSV", "dps-csv"),
            download_button("Scores, Excel", "dps-excel"),
        ]
    tabs = section_tabs(
        "dps-tab", model_id, sections(model), tab or ("subtypes" if model.subtypes else "")
    )
    chooser = subject_chooser(model_id) if entry.cohort_id else []
    return page(
        model_header(entry, "Results", actions=downloads),
        dcc.Store(id="dps-model", data=model_id),
        html.Div(headline_text(PLUGIN.headline(model)), id="dps-headline", className="slot"),
        dmc.Stack(show_blocks(verdict(model)), gap=6),
        None if model.capabilities.oriented else _direction_question(entry),
        None if entry.cohort_id else info_alert(_NO_COHORT),
        html.Div([tabs, *chooser], className="result-toolbar"),
        html.Div(_year_controls(model_id, model), id="dps-year-controls", hidden=True),
        error_slot("dps-error"),
        html.Div(_bootstrap_controls(entry, model), id="dps-above-order", hidden=True),
        answer_region("dps-blocks", 200),
        html.Div(_cut_point_form(model_id, model), id="dps-below-order", hidden=True),
    )


def _year_controls(model_id: str, model: DpsModel) -> Any:
    """The switch between score and years, and the choice of where years count from."""
    own = model.timeline
    choices = {_OWN: own.label[0].upper() + own.label[1:]}
    choices |= {
        f"diagnosis {name}": f"The diagnosis of {name}"
        for name in diagnosis_scores(model)
        if name != own.reference
    }
    choices |= {f"marker {each.name}": f"A cut point of {each.title}" for each in model.markers}
    axes = [{"value": "score", "label": "By score"}, {"value": "years", "label": "In years"}]
    kept = remembered(model_id)
    axis = dmc.SegmentedControl(axes, id="dps-axis", value="score", **kept)
    reference = dmc.Select(
        id="dps-reference",
        label="Years count from",
        data=[{"value": value, "label": label} for value, label in choices.items()],
        value=_OWN,
        allowDeselect=False,
        w=320,
        **remembered(f"{model_id} {own.reference}"),
    )
    value = dmc.NumberInput(
        id="dps-reference-value", label="Cut point", hideControls=True, debounce=600, w=120, **kept
    )
    keep = dmc.Button("Use for patients too", id="dps-keep-reference", variant="default")
    parts = {"axis": axis, "reference": reference, "value": value, "keep": keep}
    return dmc.Group(
        [html.Div(part, id=f"dps-{name}-part") for name, part in parts.items()], align="flex-end"
    )


def _reference(choice: str, value: Any) -> str | None:
    kind, _, name = choice.partition(" ")
    if kind == "marker":
        return None if value in (None, "") else f"{name}={value}"
    return name or None


def _direction_question(entry: ModelEntry) -> Any:
    """The model's findings say that time alone set its direction. This is the way to mend that."""
    if entry.cohort_id is None:
        return None
    path = f"{PLUGIN.fit_page(entry.cohort_id)}?ask=direction"
    return dmc.Group(link_button("Say which way is worse, and fit again", path, primary=True))


def _bootstrap_controls(entry: ModelEntry, model: DpsModel) -> Any:
    count = dmc.NumberInput(
        id="dps-replicates",
        value=min(max(REPLICATES, 2 * PLUGIN.replicates(model)), MAX_REPLICATES),
        allowDecimal=False,
        label="Replicates",
        w=120,
    )
    button = dmc.Button("Run the bootstrap", id="dps-bootstrap", variant="default")
    shown = "flex" if entry.cohort_id and entry.mine else "none"
    return dmc.Stack(
        [
            dmc.Group([count, button], align="flex-end", display=shown),
            error_slot("dps-bootstrap-error"),
            job_panel("dps-bootstrap", "bootstrap", model_id=entry.id, beside_form=True),
        ]
    )


def _cut_point_form(model_id: str, model: DpsModel) -> Any:
    fields = [
        dmc.NumberInput(
            id={"dps-cut": index}, label=marker.title, hideControls=True, **remembered(model_id)
        )
        for index, marker in enumerate(model.markers)
    ]
    form = section(
        "Order by clinical cut points",
        dmc.SimpleGrid(fields, cols={"base": 2, "sm": 3, "md": 5}, style={"alignItems": "end"}),
        error_slot("dps-cut-error"),
        lead="Enter a value for each marker that you want ordered by when it passes that value. "
        "Leave the others blank. The report includes what you enter here.",
    )
    return dmc.Stack([form, answer_region("dps-cut-blocks")], gap="lg")


def _cut_points(model: DpsModel, values: list[Any]) -> dict[str, float]:
    try:
        pairs = zip(model.marker_names, values, strict=True)
        return {name: float(value) for name, value in pairs if value not in (None, "")}
    except ValueError:
        raise InputError("A cut point must be a number.") from None


def _sections(
    model_id: str, cuts: list[Any], reference: str | None, axis: Literal["score", "years", "both"]
) -> list[Section]:
    model = load_dps(workspace(), model_id)
    return sections(
        model,
        load_scored(workspace(), model_id),
        partial(load_explained, workspace(), model_id),
        _cut_points(model, cuts) if cuts else {},
        reference,
        axis,
    )


@callback(
    Output("dps-year-controls", "hidden"),
    *(Output(f"dps-{name}-part", "hidden") for name in ("axis", "reference", "value", "keep")),
    _TAB,
    _AXIS,
    _REFERENCE[0],
    _MODEL,
)
def show_year_controls(tab: str, axis: str, choice: str, model_id: str) -> tuple[bool, ...]:
    has_years = load_dps(workspace(), model_id).capabilities.forecasts
    switches = tab in ("curves", "order")
    in_years = tab == "years" or (switches and axis == "years")
    shown = has_years and (switches or in_years), switches, in_years
    keeps = in_years and choice != _OWN and workspace().models.entry(model_id).mine
    return tuple(not each for each in (*shown, in_years and choice.startswith("marker "), keeps))


@callback(
    Input("dps-keep-reference", "n_clicks"),
    _MODEL,
    *(State(each.component_id, "value") for each in _REFERENCE),
    prevent_initial_call=True,
)
@errors_in("dps-error")
def keep_reference(clicks: int | None, model_id: str, choice: str, value: Any) -> None:
    """It changes no estimate, so nothing is fitted again."""
    if not clicks:
        raise PreventUpdate
    if not (reference := _reference(choice, value)):
        raise InputError("Enter the cut point first.")
    model = load_dps(workspace(), model_id)
    if why := Timeline.of(model, reference).why_undefined:
        raise InputError(why)
    options = model.provenance.options | {"reference": reference}
    provenance = model.provenance.model_copy(update={"options": options})
    workspace().models.amend(model_id, provenance=provenance)
    revision = workspace().models.entry(model_id).revision  # a new address draws the page anew
    go_to(f"{PLUGIN.result_page(model_id)}?revision={revision}")
    notify("Saved in the model. Patients' years now count from this point.")


@callback(
    Output("dps-headline", "children"),
    Input(ACTIVE_JOBS, "data"),
    _MODEL,
    prevent_initial_call=True,
)
def renew_headline(_jobs: Any, model_id: str) -> Any:
    """A bootstrap or a validation may have ended."""
    return headline_text(PLUGIN.headline(load_dps(workspace(), model_id)))


@callback(
    *answers("dps-blocks", _TAB, _AXIS, *_REFERENCE),
    Output("dps-above-order", "hidden"),
    Output("dps-below-order", "hidden"),
    _TAB,
    _AXIS,
    *_REFERENCE,
    job_finished("dps-bootstrap"),
    _MODEL,
    State("dps-blocks", "className"),
)
@errors_in("dps-error")
def show_tab(
    tab: str,
    axis: Literal["score", "years"],
    choice: str,
    value: Any,
    _job: Any,
    model_id: str,
    outdated: str | None,
) -> tuple[Any, ...]:
    # The end of a bootstrap must not undo the zoom of a figure that it does not change.
    by_user = [None, *(each.component_id for each in (_TAB, _AXIS, *_REFERENCE))]
    if ctx.triggered_id not in by_user and tab in _UNCHANGED and outdated == "":
        raise PreventUpdate
    reference = _reference(choice, value)
    (chosen,) = (each for each in _sections(model_id, [], reference, axis) if each.name == tab)
    # Without a cohort there is no chooser for the charts to be tied to.
    tied = {"graph_id": partial(chart_id, reference=reference if axis == "years" else None)}
    tied = tied if workspace().models.entry(model_id).cohort_id else {}
    return (
        show_blocks(chosen.blocks(), **tied),
        "",
        tab not in ("order", "subtypes"),
        tab != "order",
    )


@callback(
    *answers("dps-cut-blocks", Input(_CUTS, "value")),
    Input(_CUTS, "value"),
    job_finished("dps-bootstrap"),
    _TAB,
    _MODEL,
)
@errors_in("dps-cut-error")
def order_by_cut_points(cuts: list[Any], _job: Any, tab: str, model_id: str) -> tuple[Any, str]:
    model = load_dps(workspace(), model_id)
    if tab != "order" or not (cut_points := _cut_points(model, cuts)):
        return None, ""
    return show_blocks(labelled(cut_point_blocks(model, cut_points), model)), ""


@callback(
    Input("dps-bootstrap", "n_clicks"),
    _MODEL,
    State("dps-replicates", "value"),
    prevent_initial_call=True,
)
@errors_in("dps-bootstrap-error")
def bootstrap(clicks: int | None, model_id: str, replicates: Any) -> None:
    if not clicks:
        raise PreventUpdate
    check_replicates(whole_number(replicates, "number of replicates"))
    PLUGIN.require_larger_bootstrap(load_dps(workspace(), model_id), replicates)
    cohort_id = workspace().models.entry(model_id).cohort_id
    start_job(
        "bootstrap", cohort_id=cohort_id, model_id=model_id, options={"replicates": replicates}
    )


def _report(model_id: str, cuts: list[Any], *reference: Any) -> bytes:
    shown = _sections(model_id, cuts, _reference(*reference), "both")
    return report_html(load_dps(workspace(), model_id), shown).encode()


def _exports(model_id: str, *reference: Any) -> dict[str, Any]:
    if (scored := load_scored(workspace(), model_id)) is None:
        raise InputError(_NO_COHORT)
    return exports(scored, _reference(*reference))


def _scores(model_id: str, *reference: Any) -> bytes:
    return csv_bytes(_exports(model_id, *reference)["scores"])


def _workbook(model_id: str, *reference: Any) -> bytes:
    return workbook(_exports(model_id, *reference))


_CHOSEN = [State(each.component_id, "value") for each in _REFERENCE]
offer_download(
    "dps-report", "report.html", _report, "dps-error", _MODEL, State(_CUTS, "value"), *_CHOSEN
)
offer_download("dps-csv", "scores.csv", _scores, "dps-error", _MODEL, *_CHOSEN)
offer_download("dps-excel", "scores.xlsx", _workbook, "dps-error", _MODEL, *_CHOSEN)
