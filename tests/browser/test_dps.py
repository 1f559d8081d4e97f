import re

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from dps_core import fit_dps, simulate_dps_cohort, write_report
from dps_core.dps.scored import subject_table

DIAMONDS = "path.point[style*='rgb(240, 228, 66)']"
MIDPOINT = """line => {
    const middle = line.getPointAtLength(line.getTotalLength() / 2);
    const at = middle.matrixTransform(line.getScreenCTM());
    return [at.x, at.y];
}"""


@pytest.fixture(scope="module")
def cohort():
    return simulate_dps_cohort(120)


@pytest.fixture(scope="module")
def model(cohort):
    return fit_dps(cohort, bootstrap=20)


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def open_tab(page, name):
    page.locator("#dps-tab").get_by_text(name, exact=True).click()


def download(page, name):
    with page.expect_download() as started:
        press(page, name)
    return started.value.path()


def test_from_the_form_to_one_subject(page, workspace, cohort, check_accessibility):
    cohort_id = workspace.cohorts.add(cohort, "Study <i>one</i>")
    page.goto(f"/cohorts/{cohort_id}/fit-dps")
    check = page.locator("#fit-dps-check")
    expect(check).to_contain_text("identifiability")
    check_accessibility(page)
    page.get_by_text("More options").click()
    page.get_by_label("Keep only subjects who have").first.click()
    page.get_by_role("option").first.click()
    page.get_by_label("At least this many times").fill("99")
    expect(check).to_contain_text("No subject has 99 values")
    expect(page.locator("#fit-dps-go")).to_be_disabled()
    page.get_by_label("At least this many times").fill("2")
    page.get_by_label("The paper's Algorithm 1").check()
    page.get_by_label("Bootstrap replicates").fill("20")
    press(page, "Fit")

    expect(page.locator(".js-plotly-plot")).to_have_count(3)
    expect(page.get_by_text("These values are not shrunken")).to_be_visible()
    check_accessibility(page)
    rates = card(page, "Rate against first score")
    rates.scroll_into_view_if_needed()
    rates.locator(".scatterlayer path.point").first.click(force=True)
    expect(page.locator("#subject-chosen")).to_contain_text("Subject SIM-")
    for title in "How the markers change", "Each marker against the score":
        expect(card(page, title).locator(DIAMONDS).first).to_be_attached()
    expect(rates.locator(DIAMONDS)).to_have_count(1)
    chosen = page.get_by_label("Find a subject by ID").input_value()

    scores = pd.read_csv(download(page, "Scores, CSV"))
    assert len(scores) == len(cohort.visits)
    normal = scores["score"][scores["diagnosis"] == cohort.diagnoses[0]]
    assert np.nanmedian(normal) == pytest.approx(0, abs=1e-3)

    open_tab(page, "Order")
    expect(card(page, "Bootstrap replicates of the curves")).to_be_visible()
    page.get_by_label(re.compile("^MMSE")).fill("24")
    expect(card(page, "Crossings of the cut points")).to_be_visible()
    check_accessibility(page)
    assert "Order by cut points" in download(page, "Report").read_text()

    open_tab(page, "Fit quality")
    expect(card(page, "Residuals").locator(DIAMONDS).first).to_be_attached()
    page.get_by_role("link", name="Open this subject").click()
    expect(page.get_by_role("heading", name=f"Subject {chosen}")).to_be_visible()
    assert chosen not in page.url
    expect(card(page, "Markers over time").locator(".js-plotly-plot")).to_be_visible()
    check_accessibility(page)


def test_an_imported_model_and_a_comparison(page, workspace, cohort, model, check_accessibility):
    fitted = workspace.models.add(model, "Fitted here", workspace.cohorts.add(cohort, "Study two"))
    imported = workspace.models.add(
        fit_dps(cohort, markers=cohort.marker_names[1:]), "From elsewhere"
    )
    page.goto(f"/models/{imported}/dps")
    expect(page.get_by_text("This model's cohort is not here")).to_be_visible()
    expect(page.locator(".js-plotly-plot")).to_have_count(3)
    open_tab(page, "Order")
    expect(page.get_by_text("no bootstrap yet")).to_be_visible()
    assert "marginal likelihood" in download(page, "Report").read_text()

    page.goto(f"/models/{fitted}/dps")
    lines = card(page, "Each marker against the score")
    drawn = lines.locator(".shapelayer path")
    expect(drawn.first).to_be_attached()
    count = drawn.count()
    lines.locator(".legendtoggle").first.click()
    expect(drawn).not_to_have_count(count)
    # The fitted curve runs through the thick of the subjects.
    x, y = lines.locator(".subplot.xy .js-line").first.evaluate(MIDPOINT)
    page.mouse.click(x, y)
    expect(lines.locator(DIAMONDS).first).to_be_attached()
    subject = subject_table(model, cohort).iloc[7]
    page.get_by_label("Find a subject by ID").fill(subject["subject"].lower())
    page.keyboard.press("Enter")
    score = f"score {subject['start']:.1f}".replace("-", "−")
    expect(page.locator("#subject-chosen")).to_contain_text(score)

    expect(page.locator("#dps-headline")).to_contain_text("This rests on 120 subjects")
    page.locator("#dps-axis").get_by_text("In years").click()
    in_years = card(page, "How the markers change, in years")
    expect(in_years).to_contain_text("Years from the diagnosis of AD")
    page.get_by_label("Years count from").first.click()
    page.get_by_role("option", name="A cut point of MMSE").click()
    page.get_by_label("Cut point", exact=True).fill("31")
    expect(page.get_by_text("Cannot count years from MMSE=31")).to_be_visible()
    page.get_by_label("Cut point", exact=True).fill("24")
    expect(in_years).to_contain_text("Years from MMSE 24")
    expect(card(page, "Each marker against the score, in years")).to_be_visible()
    check_accessibility(page)
    scores = pd.read_csv(download(page, "Scores, CSV")).dropna(subset="disease_years")
    crossing = model.curves[model.marker_names.index("MMSE")].score_at(24)
    assert ((scores["disease_years"] > 0) == (scores["score"] > crossing)).all()
    open_tab(page, "Years")
    expect(card(page, "When each marker changes")).to_contain_text("before MMSE 24")

    page.get_by_role("link", name="Compare").click()
    page.get_by_label("Model B").first.click()
    page.get_by_role("option", name="From elsewhere").click()
    expect(card(page, "Scores of the same subjects")).to_contain_text("Rank correlation: 0.9")
    check_accessibility(page)


def test_the_report_draws_itself_with_no_server(
    browser, cohort, model, tmp_path, check_accessibility
):
    report = write_report(model, cohort, tmp_path)
    with browser.new_context(offline=True) as context:
        page, faults = context.new_page(), []
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.goto(report.as_uri(), timeout=0)
        expect(page.locator(".js-plotly-plot")).to_have_count(13)
        expect(page.get_by_text("This model is simulated")).to_be_visible()
        for kind, start in ("SVG", b"<svg"), ("PNG", b"\x89PNG"):
            with page.expect_download() as started:
                page.locator(f"[data-title='Download as {kind}']").first.click()
            assert started.value.path().read_bytes().startswith(start)
        check_accessibility(page)
    assert not faults
