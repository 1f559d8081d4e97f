"""What an address that leads nowhere shows."""

from typing import Any

from dash import register_page

from dps_core.web.components.feedback import problem_page

register_page(__name__, path="/not-found", title="Not found · DPS")


def layout() -> Any:
    return problem_page("There is no page at this address.")
