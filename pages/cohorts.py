"""The user's cohorts, and the way to add one."""

from typing import Any

from dash import Input, Output, callback, html, register_page

from dps_core.web.components.layout import page, page_header, section
from dps_core.web.components.library import LIBRARY_CHANGED, cohort_row, library_dialog
from dps_core.web.components.new_cohort import new_cohort
from dps_core.web.context import workspace

register_page(__name__, path="/cohorts", title="Cohorts · DPS")


def layout() -> Any:
    return page(
        page_header("Cohorts", "Longitudinal data to fit models to. It never leaves this server."),
        section("Add a cohort", new_cohort()),
        html.Div(cohort_list(), id="cohorts-list"),
        library_dialog(),
    )


@callback(
    Output("cohorts-list", "children"), Input(LIBRARY_CHANGED, "data"), prevent_initial_call=True
)
def cohort_list(_changed: Any = None) -> Any:
    rows = [cohort_row(entry) for entry in workspace().cohorts.all()]
    return section("Your cohorts", html.Div(rows, className="rows")) if rows else None
