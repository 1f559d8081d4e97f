"""Where to start, and what to do next."""

from typing import Any

from dash import register_page

from dps_core.web.components.layout import page, page_header

register_page(__name__, path="/", title="DPS")


def layout() -> Any:
    return page(page_header("Disease progression modelling"))
