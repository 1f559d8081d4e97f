"""What a model is, and how well it did on subjects that it had not seen."""

from typing import Any

import dash_mantine_components as dmc
from dash import Input, Output, State, callback, dcc, register_page
from dash.exceptions import PreventUpdate

from dps_core.errors import InputError
from dps_core.figures.card.contents import card_sections
from dps_core.web.components.feedback import error_slot, errors_in
from dps_core.web.components.headers import model_header
from dps_core.web.components.jobs import job_finished, job_panel, start_job
from dps_core.web.components.layout import page, section
from dps_core.web.components.pickers import cohort_picker
from dps_core.web.components.sections import show_blocks
from dps_core.web.context import workspace
from dps_core.workspace.models import ModelEntry

register_page(__name__, path_template="/models/<model_id>/card", title="Model card · DPS")


def layout(model_id: str) -> Any:
    entry = workspace().models.entry(model_id)
    return page(
        dmc.Box(model_header(entry, "Model card"), id="card-header"),
        dcc.Store(id="card-model", data=model_id),
        job_panel("card", "validate", model_id=model_id),
        dmc.Group(dmc.SegmentedControl(id="card-section", data=[], value="summary")),
        dmc.Stack(id="card-blocks", gap="lg"),
        _validation_form(entry) if entry.can_stage and entry.mine else None,
    )


def _validation_form(entry: ModelEntry) -> Any:
    controls = [
        cohort_picker("card-cohort", entry.cohort_id, w=420),
        dmc.Button("Validate", id="card-validate"),
    ]
    return section(
        "Add evidence",
        error_slot("card-error"),
        dmc.Group(controls, align="flex-end"),
        lead="The model's own cohort is cross-validated. On any other, which must share no "
        "subject with it, the model is tested as it stands. The result joins the model file.",
    )


@callback(
    Output("card-header", "children"),
    Output("card-section", "data"),
    Output("card-blocks", "children"),
    Input("card-section", "value"),
    job_finished("card"),
    State("card-model", "data"),
)
def show(chosen: str, _job: str | None, model_id: str) -> tuple[Any, ...]:
    models = workspace().models
    sections = card_sections(models.load(model_id))
    shown = next((each for each in sections if each.name == chosen), sections[0])
    choices = [{"value": each.name, "label": each.title} for each in sections]
    return model_header(models.entry(model_id), "Model card"), choices, show_blocks(shown.blocks())


@callback(
    Input("card-validate", "n_clicks"),
    State("card-cohort", "value"),
    State("card-model", "data"),
    prevent_initial_call=True,
)
@errors_in("card-error")
def validate(clicks: int | None, cohort_id: str | None, model_id: str) -> None:
    if not clicks:
        raise PreventUpdate
    if not cohort_id:
        raise InputError("Choose a cohort to validate the model on.")
    start_job("validate", cohort_id=cohort_id, model_id=model_id)
