"""The library of saved models."""

from typing import Any

from dash import Input, Output, callback, html, register_page

from dps_core.web.components.jobs import ACTIVE_JOBS
from dps_core.web.components.layout import empty_state, page, page_header, section
from dps_core.web.components.library import LIBRARY_CHANGED, library_dialog, model_row
from dps_core.web.components.links import link_button
from dps_core.web.components.uploads import drop_zone
from dps_core.web.context import workspace

register_page(__name__, path="/models", title="Models · DPS")

_LEAD = (
    "Every fit is saved here. A model's file holds no subject's ID or values, so it can be sent "
    "to another hospital."
)


def layout() -> Any:
    hint = "Or drop it here: a JSON file from another installation, or from the dps fit command."
    return page(
        page_header("Models", _LEAD),
        html.Div(model_list(), id="models-list"),
        section("Import a model", drop_zone("model", "Choose a model file", hint)),
        library_dialog(),
    )


@callback(
    Output("models-list", "children"),
    Input(LIBRARY_CHANGED, "data"),
    Input(ACTIVE_JOBS, "data"),
    prevent_initial_call=True,
)
def model_list(*_changes: Any) -> Any:
    rows = [model_row(entry) for entry in workspace().models.all()]
    if rows:
        return section("Your models", html.Div(rows, className="rows"))
    return empty_state(
        "No models yet",
        "Fit one to a cohort, or import a model file that you were sent.",
        link_button("Choose a cohort", "/cohorts", primary=True),
    )
