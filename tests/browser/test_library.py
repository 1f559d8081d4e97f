"""The home page, the lists of cohorts, models and jobs, and a hosted server."""

import io
from pathlib import Path

from playwright.sync_api import expect

from dps_core import __version__, load_model, simulate_dps_cohort
from dps_core.cohort.limits import MAX_BYTES
from dps_core.workspace.accounts import Accounts
from dps_core.workspace.database import Database
from dps_core.workspace.workspace import Workspace

MODEL = Path(__file__).parents[1] / "stored" / __version__ / "dps.json"
MARKUP = "<img src=x onerror=alert(1)> =1+1"
PASSWORD = "a long enough password"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def go(page, section):
    page.get_by_role("navigation", name="Main").get_by_role("link", name=section).click()


def test_a_model_is_imported_renamed_downloaded_and_deleted(
    page, upload, check_accessibility, tmp_path
):
    page.goto("/models")
    (tmp_path / "notes.json").write_text("{}")
    upload(page, tmp_path / "notes.json")
    expect(page.get_by_role("alert")).to_contain_text("This is not a model file")
    page.faults.clear()  # the browser logs the refusal
    upload(page, {"name": "Sent.json", "mimeType": "text/plain", "buffer": MODEL.read_bytes()})
    page.wait_for_url("**/card")
    go(page, "Models")
    expect(page.locator(".row", has_text="Sent")).to_contain_text("simulated, not for patients")
    check_accessibility(page)

    button(page, "Rename Sent").click()
    page.get_by_role("textbox", name="Name").fill(" ")
    button(page, "Rename").click()
    expect(page.get_by_role("dialog")).to_contain_text("The name is empty")
    check_accessibility(page)
    page.get_by_role("textbox", name="Name").fill(MARKUP)
    page.keyboard.press("Enter")
    with page.expect_download() as download:
        button(page, f"Download {MARKUP}").click()
    assert load_model(download.value.path()) == load_model(MODEL)

    button(page, f"Delete {MARKUP}").click()
    button(page, "Delete").click()
    expect(page.get_by_role("link", name=MARKUP)).to_have_count(0)


def test_a_file_past_the_limit_is_never_sent(page, upload, tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    page.goto("/cohorts")
    page.on("request", lambda sent: sent.method == "PUT" and page.faults.append(sent.url))
    upload(page, tmp_path / "huge.csv")
    expect(page.get_by_role("alert")).to_contain_text("over the limit of 1 GB")


def test_a_job_survives_a_reload_and_can_be_cancelled_and_retried(
    page, workspace, check_accessibility
):
    cohort_id = workspace.cohorts.add(simulate_dps_cohort(300), "Long job")
    job_id = workspace.jobs.submit("fit_dps", cohort_id=cohort_id, options={"bootstrap": 1000})
    page.goto("/jobs")
    panel = page.locator(".job", has_text="Long job")
    expect(panel).to_contain_text("Running")
    started = workspace.jobs.get(job_id).started
    page.reload()
    expect(panel.get_by_role("progressbar")).to_be_visible()
    check_accessibility(page)
    assert workspace.jobs.get(job_id).started == started

    page.route("**/_dash-update-component*", lambda route: route.abort())
    expect(page.get_by_text("The server is not answering")).to_be_visible()
    page.unroute_all()
    expect(page.get_by_text("The server is not answering")).to_be_hidden()  # the polls go on
    page.faults.clear()

    button(panel, "Cancel").click()
    expect(panel).to_contain_text("Cancelled")
    button(panel, "Retry").click()
    expect(panel).to_contain_text("Running")
    workspace.cohorts.delete(cohort_id)
    expect(panel).to_have_count(0)


def test_a_lab_under_a_path_prefix(own_server, upload, check_accessibility):
    def sign_in(name, password=PASSWORD):
        page.get_by_label("Name").fill(name)
        page.get_by_label("Password").fill(password)
        button(page, "Sign in").click()

    with own_server(DPS_PATH_PREFIX="lab/dps", DPS_BEHIND_PROXY="true") as (server, page):
        page.set_viewport_size({"width": 768, "height": 1024})
        page.goto(f"{server.url}/models")
        expect(page.get_by_role("main")).to_contain_text("dps user add NAME")
        database = Database(server.home)
        ada, _ = (Accounts(database).add(name, PASSWORD) for name in ("ada", "bob"))
        page.reload()
        sign_in("ada", "a guess")
        expect(page.get_by_role("alert")).to_contain_text("wrong")
        page.faults.clear()
        check_accessibility(page)
        sign_in("ada")

        page.wait_for_url(f"{server.url}/models")
        go(page, "Home")
        expect(page.get_by_role("heading", name="Start with a cohort")).to_be_visible()
        expect(page.get_by_role("contentinfo")).to_contain_text("not a medical device")
        check_accessibility(page)
        button(page, "Simulate a DPS cohort").click()
        page.wait_for_url(f"{server.url}/cohorts/*/fit-dps")
        go(page, "Models")
        expect(page.get_by_role("heading", name="No models yet")).to_be_visible()
        upload(page, MODEL)
        page.wait_for_url(f"{server.url}/models/*/card")
        go(page, "Models")
        button(page, "Share dps").click()
        button(page, "Share").click()
        expect(page.locator(".row")).to_contain_text("shared with the lab")
        page.get_by_role("link", name="Audit log").click()
        expect(page.get_by_role("gridcell", name="shared", exact=True)).to_be_visible()
        check_accessibility(page)
        assert page.evaluate("document.documentElement.scrollWidth") <= 768

        Workspace(database, ada).cohorts.upload("private.csv", io.BytesIO(b"subject"))
        button(page, "Sign out").click()
        sign_in("bob")
        page.wait_for_url(f"{server.url}/")
        expect(page.locator(".row")).to_have_count(1)
        expect(page.locator(".row")).to_contain_text("shared by ada")
        assert not page.faults
        Accounts(database).remove(Accounts(database).named("bob"))
        go(page, "Jobs")
        page.wait_for_url(f"{server.url}/sign-in")
        page.faults.clear()
