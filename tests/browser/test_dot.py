"""From a cohort to the onset model's results, in Chromium."""

import io

import pandas as pd
import pytest
from playwright.sync_api import expect

from dps_core.dot.demo import simulate_dot_cohort
from dps_core.dot.fit import fit_dot
from dps_core.dps.fit import fit_dps


@pytest.fixture(scope="module")
def cohort():
    return simulate_dot_cohort(120, seed=2, controls=30)


def open_section(page, name):
    page.locator("#dot-section").get_by_text(name).click()


def heading(page, name):
    return page.get_by_role("heading", name=name, exact=True)


def test_fit_and_read_every_section(page, workspace, cohort, check_accessibility):
    cohort_id = workspace.cohorts.add(cohort, "Onset walk")
    workspace.models.add(fit_dps(cohort), "Scores of the walk", cohort_id)
    page.goto(f"/cohorts/{cohort_id}/fit-dot")
    plan = page.locator("#fit-dot-plan")
    expect(plan).to_contain_text("Controls left out (CN at entry): 30.")
    expect(plan).to_contain_text("Covariates of the class: CDRSB, FAQ, RHPNM.")

    page.get_by_label("Worst possible score").fill("5")
    expect(plan).to_contain_text("values of CDRSB lie outside 0 to 5")
    expect(page.locator("#fit-dot-go")).to_be_disabled()
    page.get_by_label("Worst possible score").fill("18")
    page.get_by_text("More options").click()
    page.get_by_label("ω PL").fill("0.75")
    page.get_by_label("Stepwise search").check()
    expect(plan).to_contain_text("The search then tries: age, CDRSB, ADAS11")
    page.get_by_label("Final model").check()  # each of the jobs that follow would search again
    expect(plan).to_contain_text("Covariates of the class: CDRSB, FAQ, RHPNM.")
    check_accessibility(page)
    page.locator("#fit-dot-go").click()

    expect(heading(page, "Estimates")).to_be_visible()
    # The full bootstrap and validation follow every fit. A short bootstrap shows as much here.
    model_id = page.url.split("/")[-2]
    for task in ("dot_bootstrap", "validate"):
        workspace.jobs.cancel(workspace.jobs.latest(task, model_id=model_id).id)
    few = {"replicates": 20}
    workspace.jobs.submit("dot_bootstrap", cohort_id=cohort_id, model_id=model_id, options=few)
    page.reload()
    expect(page.get_by_text("not the date of the first symptom")).to_be_visible()
    expect(page.get_by_text("simulated, not for patients", exact=True)).to_be_visible()
    expect(page.get_by_role("row", name="ω PL")).to_contain_text("0.750fixed")
    check_accessibility(page)

    open_section(page, "Slow and fast")
    expect(page.get_by_role("cell", name="Entry covariates, cross-validated")).to_have_count(2)
    open_section(page, "Covariates")
    expect(heading(page, "Effects: covariates together")).to_be_visible()
    open_section(page, "Biomarkers")
    expect(heading(page, "Progression score against years since onset")).to_be_visible()
    page.locator("#dot-marker").click()
    page.get_by_role("option", name="MMSE").click()
    expect(heading(page, "MMSE, since entry and since onset")).to_be_visible()
    check_accessibility(page)
    open_section(page, "Diagnostics")
    expect(heading(page, "Visual predictive check by class")).to_be_visible()
    open_section(page, "Course and estimates")
    expect(page.get_by_role("columnheader", name="Bootstrap 90% interval")).to_have_count(3)

    with page.expect_download() as download:
        page.locator("#dot-tables").click()
    sheets = pd.read_excel(io.BytesIO(download.value.path().read_bytes()), None, engine="calamine")
    assert len(sheets["subjects"]) == 120
    with page.expect_download() as download:
        page.locator("#dot-report").click()
    report = download.value.path().read_text(encoding="utf-8")
    assert "Progression score against years since onset" in report
    assert "SIM-0001" not in report


def test_an_imported_model_shows_what_needs_no_cohort(page, workspace, cohort):
    model = fit_dot(cohort, covariate_model="search", candidates=["FAQ", "age"])
    page.goto(f"/models/{workspace.models.add(model, 'Imported onsets')}/dot")
    expect(page.locator("#dot-headline")).to_contain_text("This rests on 120 patients")
    expect(page.locator(".legendtext", has_text="Typical slow course")).to_be_visible()
    open_section(page, "Covariates")
    expect(page.get_by_role("row", name="add FAQ on class").first).to_contain_text("added")
    open_section(page, "Diagnostics")
    expect(page.get_by_role("cell", name="Condition number")).to_be_visible()
    expect(page.get_by_text("This part needs the cohort")).to_be_visible()
