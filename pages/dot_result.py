"""The results of a Disease Onset Time model."""

from functools import cache, partial
from typing import Any

import dash_mantine_components as dmc
import pandas as pd
from dash import ALL, Input, Output, State, callback, ctx, dcc, html, register_page
from dash.exceptions import PreventUpdate

from dps_core.cohort.cohort import Cohort
from dps_core.dot.analysis import REFITS, Analysis
from dps_core.dot.model import onset_model
from dps_core.figures.dot_report import Results
from dps_core.figures.fit_blocks import verdict
from dps_core.figures.report import report_html, workbook
from dps_core.model.base import ProgressionModel
from dps_core.plugins.dot import PLUGIN
from dps_core.web.components.downloads import download_button
from dps_core.web.components.feedback import error_slot, errors_in
from dps_core.web.components.headers import model_header
from dps_core.web.components.jobs import ACTIVE_JOBS, job_finished, job_panel, start_job
from dps_core.web.components.layout import page
from dps_core.web.components.results import (
    answer_region,
    answers,
    headline_text,
    offer_download,
    remembered,
    section_tabs,
)
from dps_core.web.components.sections import show_blocks
from dps_core.web.context import workspace
from dps_core.workspace.models import ModelEntry
from dps_core.workspace.tasks import REPLICATES

register_page(__name__, path_template="/models/<model_id>/dot", title="DOT results · DPS")

_MODEL = State("dot-model", "data")
_CHOICES = [Input(f"dot-{name}", "value") for name in ("section", "marker", "dps")]


def layout(model_id: str, tab: str = "") -> Any:
    entry, results = workspace().models.entry(model_id), _stored_results(model_id)
    downloads = [download_button("Report", "dot-report"), download_button("Tables", "dot-tables")]
    return page(
        model_header(entry, "Results", actions=downloads),
        dcc.Store(id="dot-model", data=model_id),
        html.Div(
            headline_text(PLUGIN.headline(results.model)), id="dot-headline", className="slot"
        ),
        dmc.Stack(show_blocks(verdict(results.model)), gap="xs"),
        section_tabs("dot-section", model_id, results.sections(), tab),
        html.Div(_biomarker_pickers(results, entry), id="dot-pickers", hidden=True),
        error_slot("dot-error"),
        answer_region("dot-blocks", 80),
        job_panel("dot-classes", "dot_classes", model_id=model_id),
        job_panel("dot-bootstrap", "dot_bootstrap", model_id=model_id),
        dmc.Group(buttons) if (buttons := _offers(results, entry)) else None,
    )


@callback(
    Output("dot-headline", "children"),
    Input(ACTIVE_JOBS, "data"),
    _MODEL,
    prevent_initial_call=True,
)
def renew_headline(_jobs: Any, model_id: str) -> Any:
    """A validation may have ended."""
    return headline_text(PLUGIN.headline(onset_model(workspace().models.load(model_id))))


def _stored_results(model_id: str) -> Results:
    """Tables that take further fits are None until their job has stored them."""
    here = workspace()
    cohort_id = here.models.entry(model_id).cohort_id

    def table(name: str) -> pd.DataFrame | None:
        if not cohort_id or (name in REFITS and here.results.content(model_id, name) is None):
            return None
        return here.results.table(model_id, name, partial(_compute, name))

    def cohort() -> Cohort | None:
        return here.cohorts.load(cohort_id) if cohort_id else None

    return Results(onset_model(here.models.load(model_id)), cache(table), cache(cohort))


def _compute(name: str, model: ProgressionModel, cohort: Cohort) -> pd.DataFrame:
    return getattr(Analysis(onset_model(model), cohort), name)


def _dps_models(entry: ModelEntry) -> list[ModelEntry]:
    """The DPS models of the same cohort."""
    return [
        other
        for other in workspace().models.all()
        if entry.cohort_id and (other.kind, other.cohort_id) == ("dps", entry.cohort_id)
        if other.can_stage
    ]


def _biomarker_pickers(results: Results, entry: ModelEntry) -> Any:
    cohort, others = results.cohort(), _dps_models(entry)
    markers = cohort.markers if cohort and results.model.has_onsets else ()
    # The paper's example is the hippocampus; failing that, any marker but the score itself.
    score = results.model.markers[0].name
    ranked = sorted(markers, key=lambda m: ("hippoc" not in m.title.lower(), m.name == score))
    pickers = [
        dmc.Select(
            id="dot-marker",
            label="Biomarker",
            data=[{"value": each.name, "label": each.title} for each in markers],
            value=ranked[0].name if ranked else None,
            allowDeselect=False,
            searchable=True,
            display="block" if markers else "none",
            **remembered(entry.id),
        ),
        dmc.Select(
            id="dot-dps",
            label="DPS model of the same cohort",
            placeholder="None yet: fit one to compare the two scales",
            data=[{"value": each.id, "label": each.name} for each in others],
            value=others[0].id if others else None,
            display="block" if markers else "none",
            **remembered(entry.id),
        ),
    ]
    return dmc.SimpleGrid(pickers, cols={"base": 1, "sm": 2}, maw=860)


def _offers(results: Results, entry: ModelEntry) -> list[dmc.Button]:
    """A button for each further job that has neither run nor been started."""
    model, jobs = results.model, workspace().jobs
    lacking = {
        ("dot_classes", "Run the GAMs and cross-validate the classes"): model.has_classes
        and results.table("held_out") is None,
        ("dot_bootstrap", "Bootstrap the estimates"): model.has_onsets and not model.bootstrap,
    }
    return [
        dmc.Button(label, id={"dot_job": task}, variant="default", size="xs")
        for (task, label), lacks in lacking.items()
        if lacks and entry.mine and entry.cohort_id and not jobs.latest(task, model_id=entry.id)
    ]


@callback(
    *answers("dot-blocks", *_CHOICES),
    Output("dot-pickers", "hidden"),
    *_CHOICES,
    job_finished("dot-classes"),
    job_finished("dot-bootstrap"),
    _MODEL,
)
@errors_in("dot-error")
def show(
    name: str, marker: str | None, dps_id: str | None, _classes: Any, _bootstrap: Any, model_id: str
) -> tuple[list[Any], str, bool]:
    dps = _dps_model(model_id, dps_id) if name == "biomarkers" else None
    sections = _stored_results(model_id).sections(marker, dps)
    blocks = [block for each in sections if each.name == name for block in each.blocks()]
    return show_blocks(blocks), "", name != "biomarkers"


def _dps_model(model_id: str, dps_id: str | None) -> ProgressionModel | None:
    """None also for one that was chosen and has since been deleted."""
    models = workspace().models
    offered = [each.id for each in _dps_models(models.entry(model_id))]
    return models.load(dps_id) if dps_id and dps_id in offered else None


@callback(
    Output({"dot_job": ALL}, "disabled"),
    Input({"dot_job": ALL}, "n_clicks"),
    _MODEL,
    prevent_initial_call=True,
)
def start(clicks: list[int | None], model_id: str) -> list[bool]:
    if not any(clicks):
        raise PreventUpdate
    cohort_id, task = workspace().models.entry(model_id).cohort_id, ctx.triggered_id["dot_job"]
    options = {"replicates": REPLICATES} if task == "dot_bootstrap" else {}
    start_job(task, cohort_id=cohort_id, model_id=model_id, options=options)
    return [bool(each) for each in clicks]


def _report(model_id: str, dps_id: str | None) -> bytes:
    results = _stored_results(model_id)
    return report_html(results.model, results.sections(dps=_dps_model(model_id, dps_id))).encode()


def _tables(model_id: str) -> bytes:
    return workbook(_stored_results(model_id).exports())


offer_download("dot-report", "report.html", _report, "dot-error", _MODEL, State("dot-dps", "value"))
offer_download("dot-tables", "tables.xlsx", _tables, "dot-error", _MODEL)
