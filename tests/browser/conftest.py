"""One server and one Chromium for all browser tests, each of which has a tab of its own."""

import os
import re
import shlex
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from dps_core.workspace.database import Database
from dps_core.workspace.workspace import Workspace

PATIENCE_SECONDS = 90  # a job may have to compile its kernels
SCREEN = {"viewport": {"width": 1280, "height": 900}, "reduced_motion": "reduce"}


@dataclass(frozen=True)
class Server:
    url: str
    home: Path
    log: Path
    address: str  # as printed: opening it lets a browser in


@contextmanager
def running_server(folder, **settings):
    log, home = folder / "server.log", folder / "home"
    # .ci/install-check names an installed product here.
    command = shlex.split(os.environ.get("TEST_SERVER_COMMAND", "")) or [
        *(sys.executable, "-c"),
        "from dps_core.web.serve import serve; serve(port=0, warm=False)",
    ]
    environment = {**os.environ, "DPS_HOME": str(home), "DPS_CORES": "2", **settings}
    with log.open("w") as file:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (address := re.search(r"DPS is at ((\S+)/\S*) ", log.read_text())):
            assert process.poll() is None, log.read_text()
            assert time.monotonic() < deadline, "the server did not start"
            time.sleep(0.1)
        yield Server(address[2], home, log, address[1])
    finally:
        with suppress(psutil.NoSuchProcess):
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


@contextmanager
def watched_page(context, server):
    """A page that fails the test on a console error, a foreign request or a fault in the log."""
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    context.request.get(server.address, max_redirects=0)
    others, page, logged = context.pages, context.new_page(), len(server.log.read_text())
    page.faults = faults = []
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(str(error)))

    def watch(sent):
        if not sent.url.startswith((server.url, "data:", "blob:")):
            faults.append(sent.url)

    context.on("request", watch)
    yield page
    for tab in set(context.pages) - set(others):
        tab.close()
    context.remove_listener("request", watch)
    context.clear_cookies()
    context.clear_permissions()
    log = server.log.read_text()[logged:]
    assert not re.search("Unexpected|Traceback", log), log
    assert not faults


@pytest.fixture(scope="session")
def profile(program, server, tmp_path_factory):
    """On disk, where Chromium keeps the scripts that it has compiled. That halves a page's cost."""
    path = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        context = playwright.chromium.launch_persistent_context(
            tmp_path_factory.mktemp("profile"),
            executable_path=path,
            args=["--disable-gpu"],  # or it would emulate one
            base_url=server.url,
            **SCREEN,
        )
        yield context
        context.close()


@pytest.fixture(scope="session")
def browser(profile):
    return profile.browser


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("server")) as started:
        yield started


@pytest.fixture(scope="session")
def workspace(server):
    """The server's workspace, to put cohorts and models into without clicking."""
    return Workspace(Database(server.home))


@pytest.fixture
def page(profile, server, workspace):
    with watched_page(profile, server) as opened:
        yield opened
    for job in workspace.jobs.active():  # such as the bootstrap and validation after each fit
        workspace.jobs.cancel(job.id)


@pytest.fixture
def own_server(browser, tmp_path):
    """For a test that needs other settings: `with own_server(**settings) as (server, page)`."""

    @contextmanager
    def start(**settings):
        with (
            running_server(tmp_path, **settings) as server,
            browser.new_context(base_url=server.url, **SCREEN) as context,
            watched_page(context, server) as page,
        ):
            yield server, page

    return start


@pytest.fixture(scope="session")
def check_accessibility():
    """Fail on any serious or critical fault that axe finds in the page as it is now."""
    axe = Axe()

    def check(page):
        faults = [
            (fault["id"], node["html"][:200], node["failureSummary"])
            for fault in axe.run(page).response["violations"]
            if fault["impact"] in ("serious", "critical")
            for node in fault["nodes"]
        ]
        assert not faults

    return check


@pytest.fixture(scope="session")
def upload():
    """Give a file to the page's drop zone."""

    def choose(page, path):
        with page.expect_file_chooser() as chooser:
            page.locator(".drop-zone button").click()
        chooser.value.set_files(path)

    return choose
