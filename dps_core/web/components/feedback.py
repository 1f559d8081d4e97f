"""Telling the user what went wrong, or what to bear in mind."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import dash_mantine_components as dmc
from dash import html, set_props
from dash.exceptions import PreventUpdate

from dps_core.web.components.icons import icon
from dps_core.web.components.layout import empty_state, page, page_header
from dps_core.web.components.links import link_button
from dps_core.workspace.database import new_id
from dps_core.workspace.failures import explain

NOTIFICATIONS = "notifications"

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def error_alert(message: Any, title: str | None = None) -> dmc.Alert:
    return dmc.Alert(message, title=title, color="red", icon=icon("warning", 20))


def warning_alert(message: Any, title: str | None = None) -> dmc.Alert:
    return dmc.Alert(message, title=title, color="yellow", icon=icon("warning", 20))


def info_alert(message: Any, title: str | None = None) -> dmc.Alert:
    return dmc.Alert(message, title=title, icon=icon("info", 20))


def error_slot(slot_id: str) -> html.Div:
    """The place in a page where `errors_in` shows its alert."""
    return html.Div(id=slot_id, className="slot")


def errors_in(slot_id: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Under `@callback`: an error changes no output, and shows in the slot until a success."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            try:
                result = function(*args, **kwargs)
            except PreventUpdate:
                raise
            except Exception as error:
                set_props(slot_id, {"children": error_alert(explain(error))})
                raise PreventUpdate from None
            set_props(slot_id, {"children": None})
            return result

        return run

    return decorate


def notify(message: str, *, failed: bool = False) -> None:
    """From a callback, show a message in the corner. A failure stays until it is closed."""
    notification = {
        "action": "show",
        "id": new_id(),
        "message": message,
        "color": "red" if failed else "brand",
        "autoClose": False if failed else 4000,
        "withBorder": True,
        "closeButtonProps": {"aria-label": "Close"},
    }
    set_props(NOTIFICATIONS, {"sendNotifications": [notification]})


def notify_error(error: Exception) -> None:
    """What becomes of an error that no slot took."""
    notify(explain(error), failed=True)


def problem_page(message: str) -> dmc.Stack:
    home = link_button("Go to the home page", "/", primary=True)
    return page(
        page_header("This page cannot be shown"),
        empty_state(message, "", home, symbol="warning"),
    )
