"""The user's background jobs."""

from typing import Any

import dash_mantine_components as dmc
from dash import Input, Output, callback, html, register_page

from dps_core.web.components.jobs import ACTIVE_JOBS, job_panel
from dps_core.web.components.layout import empty_state, page, page_header
from dps_core.web.components.links import link_button
from dps_core.web.context import workspace

register_page(__name__, path="/jobs", title="Jobs · DPS")


def layout() -> Any:
    lead = "Fits and other long work run on the server, and go on if you close this page."
    return page(page_header("Jobs", lead), html.Div(job_list(), id="jobs-list"))


@callback(Output("jobs-list", "children"), Input(ACTIVE_JOBS, "data"), prevent_initial_call=True)
def job_list(_active: Any = None) -> Any:
    jobs = workspace().jobs.recent()
    if jobs:
        return dmc.Stack([job_panel(j.id, job_id=j.id, show_done=True) for j in jobs], gap="xs")
    return empty_state(
        "No jobs yet",
        "When you fit a model, its progress shows here.",
        link_button("Choose a cohort", "/cohorts", primary=True),
        symbol="clock",
    )
