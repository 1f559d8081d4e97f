"""A page in Chromium whose steps are timed, from the click until what is in sight is painted."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import BrowserContext

from benchmarks.steps.sheet import MAX_PAGE_BYTES, MAX_PAGE_SECONDS, SILENT_SECONDS, Sheet

_PATIENCE_MS = 60_000


class Screen:
    def __init__(
        self,
        context: BrowserContext,
        server: psutil.Process,
        sheet: Sheet,
        screenshots: Path | None,
    ) -> None:
        context.add_init_script(path=Path(__file__).with_name("watch.js"))
        context.set_default_timeout(_PATIENCE_MS)
        self.page, self._sheet, self._screenshots = context.new_page(), sheet, screenshots
        self._server, self._devtools = server, context.new_cdp_session(self.page)
        self._errors: list[str] = []
        self.page.on("pageerror", lambda error: self._errors.append(str(error)))
        self.page.on(
            "console", lambda line: line.type == "error" and self._errors.append(line.text)
        )

    @contextmanager
    def step(self, name: str, budget: float | None, *, download: bool = False) -> Iterator[None]:
        """The body acts, and waits for whatever a job must first bring about."""
        with self._sheet.catching(name):
            self.page.evaluate("window.watch?.arm()")
            self._devtools.send("Performance.disable")  # counts from 0, as a page load would
            self._devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
            cpu_before = self._cpu_seconds()
            yield
            self.page.wait_for_function("() => watch.complete()", polling=100)
            found = self.page.evaluate("watch.result()")
            seconds = found["whole" if download else "seconds"]
            faults, self._errors[:] = [*found["faults"], *self._errors], []
            if found["sent"] > MAX_PAGE_BYTES and not download:
                faults.append("too large")
            if seconds > SILENT_SECONDS and not found["showedProgress"]:
                faults.append("no progress shown")
            if budget and found["whole"] > MAX_PAGE_SECONDS:
                faults.append("the whole page is too slow")
            details = (found["whole"], found["sent"] / 1e6, *self._cpu_seconds() - cpu_before)
            self._sheet.add(name, seconds, budget, details=details, faults=(*faults,))
            if self._screenshots and not download:
                file = self._screenshots / f"{'-'.join(re.findall(r'[a-z0-9]+', name.lower()))}.png"
                self.page.screenshot(path=file, full_page=True)

    def open(self, name: str, path: str, budget: float | None) -> None:
        """As a link does."""
        with self.step(name, budget):
            self.page.evaluate("href => dash_clientside.set_props('location', {href})", path)

    def load(self, name: str, path: str, budget: float | None) -> None:
        """As the address bar does."""
        with self.step(name, budget):
            self.page.goto(path)
            self.page.locator("#content h1").wait_for()

    def each_tab(self, name: str, control: str, budget: float | None) -> None:
        """Open all but the first of a segmented control's choices."""
        for label in self.page.locator(f"{control} label").all()[1:]:
            with self.step(f"{name}: {label.inner_text()}", budget):
                label.click()

    def download(self, name: str, button: str) -> None:
        with self.step(name, None, download=True), self.page.expect_download():
            self.page.locator(button).click()

    def upload(self, button: str, file: Path) -> None:
        with self.page.expect_file_chooser() as chooser:
            self.page.locator(button).click()
        chooser.value.set_files(file)

    def wait_for_job(self, outcome: str) -> None:
        """Wait for the element `outcome`, or raise with the reason why the job failed."""
        failure = self.page.locator(".job [role=alert], .slot [role=alert]")
        self.page.locator(outcome).or_(failure).first.wait_for(timeout=30 * _PATIENCE_MS)
        if failure.count():
            raise RuntimeError(failure.first.inner_text())

    def _cpu_seconds(self) -> np.ndarray:
        """Of the page's main thread and of the server without its jobs: where the time goes."""
        metrics = self._devtools.send("Performance.getMetrics")["metrics"]
        page = next(each["value"] for each in metrics if each["name"] == "ThreadTime")
        return np.array([page, sum(self._server.cpu_times()[:2])])
