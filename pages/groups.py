"""Compare groups with a DPS model.

The address names a job, by default the latest. The form starts from that job's options, and all
that is shown below it comes from that job's result.
"""

from typing import Any

import dash_mantine_components as dmc
from dash import Input, Output, State, callback, dcc, html, register_page
from dash.exceptions import PreventUpdate

from dps_core.dps.estimation.exposure import (
    Grouping,
    default_reference,
    group_levels,
    yes_no_markers,
)
from dps_core.dps.groups import why_no_comparison
from dps_core.dps.results.comparison import GroupComparison
from dps_core.errors import InputError
from dps_core.figures.dps.groups import KINDS, group_blocks, group_exports, group_section
from dps_core.figures.report import report_html, workbook
from dps_core.files import csv_bytes
from dps_core.web.components.downloads import download_button
from dps_core.web.components.feedback import error_slot, errors_in, info_alert
from dps_core.web.components.headers import model_header
from dps_core.web.components.jobs import job_finished, job_panel, start_job
from dps_core.web.components.layout import empty_state, page, section
from dps_core.web.components.links import go_to, link_button
from dps_core.web.components.results import answer_region, offer_download
from dps_core.web.components.sections import show_blocks
from dps_core.web.context import workspace
from dps_core.workspace.dps_results import load_dps, load_grouped, unread_columns
from dps_core.workspace.jobs import Job

register_page(__name__, path_template="/models/<model_id>/groups", title="Groups · DPS")

_TASK = "groups"
_FIELDS = ("group", "kind", "against", "adjusted")
_MODEL, _JOB = State("groups-model", "data"), State("groups-job", "data")
_BY_UNIT = "One unit less"
_CHANGED = "The form has changed. What is below is still the earlier comparison: press Compare."


def layout(model_id: str, job: str | None = None) -> Any:
    entry, model = workspace().models.entry(model_id), load_dps(workspace(), model_id)
    header = model_header(entry, "Groups")
    no_cohort = "Groups are compared in the model's own cohort, which is not here."
    if reason := why_no_comparison(model) or (None if entry.cohort_id else no_cohort):
        return page(header, empty_state("This model cannot compare groups", reason))
    cohort = workspace().cohorts.load(cohort_id := entry.cohort_id or "")
    facts = [each.name for each in cohort.covariates]
    facts += unread_columns(workspace(), cohort_id, cohort)
    facts, columns = (
        [name for name in dict.fromkeys(names) if name not in model.marker_names]
        for names in (facts, facts + yes_no_markers(cohort))
    )
    if not columns:
        advice = "Add a column that tells the groups apart to your table, and upload it again."
        action = link_button("Cohorts", "/cohorts", primary=True)
        return page(header, empty_state("The cohort has no column to compare by", advice, action))
    shown = workspace().jobs.latest(_TASK, model_id=model_id, job_id=job)
    stores = [
        dcc.Store(id="groups-model", data=model_id),
        dcc.Store(id="groups-job", data=shown.id if shown else None),
    ]
    return page(
        header,
        html.Div(stores, hidden=True),
        _form(model_id, columns, facts, model.cohort.time_is_age, shown.options if shown else {}),
        html.Div(id="groups-changed", className="slot"),
        *(_results(shown) if shown else []),
    )


def _form(
    model_id: str, columns: list[str], facts: list[str], has_ages: bool, given: dict[str, Any]
) -> Any:
    group, kind = given.get("group"), given.get("kind", "observed")
    levels, against, disabled = _references(model_id, group, kind)
    one: dict[str, Any] = {"allowDeselect": False, "flex": "1 1 11rem"}
    fields = [
        dmc.Select(
            id="groups-group", label="Compare by", data=columns, value=group, searchable=True, **one
        ),
        dmc.Select(
            id="groups-kind",
            label="Which is",
            data=[{"value": name, "label": label} for name, label in KINDS.items()],
            value=kind,
            **one | {"flex": "2 1 19rem"},
        ),
        dmc.Select(
            id="groups-against",
            label="Against",
            data=levels,
            value=given.get("against") or against,
            disabled=disabled,
            **one,
        ),
        dmc.MultiSelect(
            id="groups-adjusted",
            label="Adjusted for",
            data=["age"] * has_ages + facts,
            searchable=True,
            value=given.get("adjusted_for", []),
            flex="1 1 11rem",
        ),
        dmc.Button("Compare", id="groups-compare"),
    ]
    return section(
        "Compare groups",
        dmc.Group(fields, align="flex-end"),
        error_slot("groups-error"),
        lead="How much earlier the disease comes in one group than in another, and how much faster "
        "it runs. For a treatment that starts during follow-up, choose a column with the age at "
        "its start, or with yes or no at each visit.",
    )


def _results(job: Job) -> list[Any]:
    buttons = [
        download_button("Table (CSV)", "groups-csv"),
        download_button("All tables (Excel)", "groups-excel"),
        download_button("Report", "groups-report"),
    ]
    return [
        job_panel("groups", _TASK, job_id=job.id, beside_form=True),
        html.Div(dmc.Group(buttons, gap="xs", justify="end"), id="groups-downloads", hidden=True),
        error_slot("groups-result-error"),
        answer_region("groups-blocks"),
    ]


def _references(model_id: str, group: str | None, kind: str) -> tuple[list[Any], str | None, bool]:
    """The choices for "Against", the default, and whether there is nothing to choose."""
    if kind == "started" or not group:
        return [], None, True
    try:
        cohort = load_grouped(workspace(), model_id, Grouping(group=group))
        levels = group_levels(cohort, group)
    except InputError:  # Compare will say why
        return [], None, True
    choices = [{"value": level, "label": level} for level in levels]
    if (default := default_reference(cohort, group)) is None:
        choices.insert(0, {"value": _BY_UNIT, "label": _BY_UNIT})
    return choices, default or _BY_UNIT, len(choices) < 2


def _options(group: str | None, kind: str, against: str | None, adjusted: Any) -> dict[str, Any]:
    against = None if kind == "started" or against == _BY_UNIT else against
    return {"group": group, "kind": kind, "against": against, "adjusted_for": adjusted or []}


@callback(
    Output("groups-against", "data"),
    Output("groups-against", "value"),
    Output("groups-against", "disabled"),
    Input("groups-group", "value"),
    Input("groups-kind", "value"),
    _MODEL,
    running=[(Output("groups-compare", "disabled"), True, False)],
    prevent_initial_call=True,
)
def offer_references(group: str | None, kind: str, model_id: str) -> Any:
    return _references(model_id, group, kind)


@callback(
    Input("groups-compare", "n_clicks"),
    _MODEL,
    *(State(f"groups-{name}", "value") for name in _FIELDS),
    prevent_initial_call=True,
)
@errors_in("groups-error")
def compare(clicks: int | None, model_id: str, *values: Any) -> None:
    if not clicks:
        raise PreventUpdate
    if not (options := _options(*values))["group"]:
        raise InputError("Choose the column to compare by.")
    grouping = Grouping.checked(options)
    grouping.check(load_grouped(workspace(), model_id, grouping))
    cohort_id = workspace().models.entry(model_id).cohort_id
    job_id = start_job(_TASK, cohort_id=cohort_id, model_id=model_id, options=options)
    go_to(workspace().jobs.get(job_id).result_page)


@callback(
    Output("groups-changed", "children"),
    *(Input(f"groups-{name}", "value") for name in _FIELDS),
    _JOB,
    prevent_initial_call=True,
)
def say_if_changed(*values: Any) -> Any:
    *fields, job_id = values
    same = not job_id or _options(*fields) == workspace().jobs.get(job_id).options
    return None if same else info_alert(_CHANGED)


@callback(
    Output("groups-blocks", "children"),
    Output("groups-downloads", "hidden"),
    job_finished("groups"),
    _MODEL,
    _JOB,
)
@errors_in("groups-result-error")
def show(_finished: Any, model_id: str, job_id: str) -> tuple[list[Any], bool]:
    if workspace().jobs.get(job_id).state != "done":
        return [], True
    return show_blocks(group_blocks(load_dps(workspace(), model_id), _found(job_id))), False


def _found(job_id: str) -> GroupComparison:
    return GroupComparison.from_json(workspace().jobs.result(job_id))


def _csv(_model_id: str, job_id: str) -> bytes:
    return csv_bytes(_found(job_id).table)


def _workbook(_model_id: str, job_id: str) -> bytes:
    return workbook(group_exports(_found(job_id)))


def _report(model_id: str, job_id: str) -> bytes:
    model = load_dps(workspace(), model_id)
    return report_html(model, [group_section(model, _found(job_id))]).encode()


offer_download("groups-csv", "groups.csv", _csv, "groups-result-error", _MODEL, _JOB)
offer_download("groups-excel", "groups.xlsx", _workbook, "groups-result-error", _MODEL, _JOB)
offer_download("groups-report", "groups.html", _report, "groups-result-error", _MODEL, _JOB)
