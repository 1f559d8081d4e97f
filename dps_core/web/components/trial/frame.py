"""The trial page under its header. The page's callbacks fill it in."""

from typing import Any

import dash_mantine_components as dmc
from dash import dcc, html

from dps_core.evaluation.trial.design import TrialDesign
from dps_core.evaluation.trial.variables import for_model
from dps_core.figures.fit_blocks import verdict
from dps_core.model.base import ProgressionModel
from dps_core.web.components.downloads import download_button
from dps_core.web.components.feedback import error_slot
from dps_core.web.components.jobs import job_panel
from dps_core.web.components.layout import empty_state, note, section
from dps_core.web.components.sections import show_blocks
from dps_core.web.components.trial import results, saved
from dps_core.web.components.trial.form import design_form

_COMPARED_AT_FIRST = 3
EXPORTS = {"html": "Report", "xlsx": "Excel", "csv": "CSV", "design": "Design file"}


def export_id(kind: Any) -> dict[str, Any]:
    return {"trial-export": kind}


def frame(model_id: str, model: ProgressionModel, job_id: str | None) -> list[Any]:
    """It opens at the design of `job_id`, or else at the latest."""
    names = saved.design_names(model_id)
    shown = job_id if job_id in names else next(reversed(names), None)
    design = saved.saved_plan(model_id, shown).design if shown else TrialDesign()
    compared = list(names)[-_COMPARED_AT_FIRST:]
    form = section(
        "Design", html.Div(design_form(model, for_model(design, model)), id="trial-form")
    )
    answers = [
        _launch(),
        error_slot("trial-error"),
        job_panel("trial", saved.TASK, model_id=model_id),
        html.Div(_nothing_yet(), id="trial-empty", hidden=bool(shown)),
        html.Div(_results(names, shown, compared), id="trial-results", hidden=not shown),
    ]
    return [
        dcc.Store(id="trial-model", data=model_id),
        dcc.Store(id="trial-typed"),
        *show_blocks(verdict(model)[1:]),
        html.Div([form, html.Div(answers)], className="trial"),
    ]


def choices(names: dict[str, str]) -> Any:
    return [{"value": job_id, "label": name} for job_id, name in reversed(names.items())]


def with_newest(compared: list[str], job_id: str) -> list[str]:
    return [*(each for each in compared if each != job_id), job_id][-results.MAX_COMPARED :]


def _launch() -> html.Div:
    parts = [
        html.Div(id="trial-preview", role="status"),
        dmc.Button("Simulate this design", id="trial-simulate"),
    ]
    return html.Div(parts, className="card trial-launch no-print")


def _nothing_yet() -> html.Div:
    advice = (
        "Describe a trial and press Simulate. You get its power curve and sample size, and a map "
        "of the enrolment windows and endpoints that would make it smaller."
    )
    return empty_state("No design has been simulated yet", advice, symbol="trial")


def _results(names: dict[str, str], shown: str | None, compared: list[str]) -> list[Any]:
    picker = dmc.Select(
        id="trial-shown",
        data=choices(names),
        value=shown,
        allowDeselect=False,
        size="xs",
        w=230,
        **{"aria-label": "Design shown"},
    )
    views: Any = [{"value": name, "label": title} for name, title in results.VIEWS.items()]
    exports = [
        download_button(label, export_id(kind), size="xs") for kind, label in EXPORTS.items()
    ]
    comparing = dmc.MultiSelect(
        id="trial-compared",
        label="Designs to compare and export",
        data=choices(names),
        value=compared,
        maxValues=results.MAX_COMPARED,
    )
    stale = [
        note("The form now describes another design."),
        dmc.Button(
            "Put this one in the form", id="trial-restore", variant="subtle", size="compact-xs"
        ),
    ]
    return [
        section(
            "Sample size",
            html.Div(stale, id="trial-stale", hidden=True),
            dmc.Stack(id="trial-summary", gap="sm"),
            actions=[picker],
        ),
        dmc.Group(
            [
                dmc.SegmentedControl(id="trial-view", data=views, value="power"),
                dmc.Group(exports, gap=6),
            ],
            justify="space-between",
            gap="xs",
            className="no-print",
        ),
        html.Div(comparing, id="trial-comparing", hidden=True),
        dmc.Stack(id="trial-blocks", gap="lg"),
    ]
