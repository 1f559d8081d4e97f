"""Moving between pages. Paths are routes such as `/cohorts`; the path prefix is added here."""

from typing import Any

from dash import dcc, set_props

from dps_core.web.components.icons import icon
from dps_core.web.context import href

LOCATION = "location"


def link(label: Any, path: str) -> dcc.Link:
    return dcc.Link(label, href=href(path), className="link")


def link_button(label: str, path: str, *, primary: bool = False, symbol: str = "") -> dcc.Link:
    """A link that looks like a button."""
    classes = "link-button primary" if primary else "link-button"
    return dcc.Link([icon(symbol) if symbol else None, label], href=href(path), className=classes)


def go_to(path: str) -> None:
    """From a callback, open another page."""
    set_props(LOCATION, {"href": href(path)})
