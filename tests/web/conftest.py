"""The hosted application, in this process and on a port of its own. It runs no jobs."""

import threading
from dataclasses import dataclass

import pytest
from dash import Dash
from werkzeug.serving import make_server

from benchmarks.visitor import Visitor
from dps_core.web.factory import create_app
from dps_core.workspace.accounts import Accounts
from dps_core.workspace.database import Database
from dps_core.workspace.settings import Settings
from dps_core.workspace.workspace import Workspace

PASSWORD = "a long enough password"


@dataclass(frozen=True)
class Lab:
    app: Dash
    url: str
    database: Database

    def stranger(self):
        return Visitor(self.url, runs_jobs=False)

    def member(self, name, admin=False):
        """A new account: its workspace, and a visitor who is signed in to it."""
        account = Accounts(self.database).add(name, PASSWORD, admin=admin)
        visitor = self.stranger()
        visitor.sign_in(name, PASSWORD)
        return Workspace(self.database, account), visitor


@pytest.fixture(scope="session")
def hosted_app(tmp_path_factory):
    app = create_app(Settings(home=tmp_path_factory.mktemp("lab")), hosted=True)
    Accounts(app.server.extensions["dps"].database).add("administrator", PASSWORD)
    return app


@pytest.fixture(scope="module")
def lab(hosted_app):
    server = make_server("127.0.0.1", 0, hosted_app.server)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    yield Lab(hosted_app, url, hosted_app.server.extensions["dps"].database)
    server.shutdown()
