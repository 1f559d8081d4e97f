"""What a page may know of the server and of whoever is asking."""

from dataclasses import dataclass

from flask import current_app, g, request

from dps_core.workspace.database import Database
from dps_core.workspace.settings import Settings
from dps_core.workspace.workspace import Workspace


@dataclass(frozen=True)
class Installation:
    settings: Settings
    database: Database
    hosted: bool  # with accounts, and not for one user on loopback


def installation() -> Installation:
    return current_app.extensions["dps"]


def workspace() -> Workspace:
    """The workspace as the current user may see it: a page's only way to stored data."""
    return Workspace(installation().database, g.account)


def href(path: str) -> str:
    """A route such as `/cohorts`, under the installation's path prefix."""
    return installation().settings.path_prefix + path.lstrip("/")


def wants_page() -> bool:
    """Whether the browser is going to an address, rather than a script asking for data."""
    return "text/html" in request.accept_mimetypes.values()
