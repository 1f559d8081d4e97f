import json
import re
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

import dps_core

STORED = Path(__file__).parents[1] / "stored" / dps_core.__version__


@pytest.fixture
def open_model(page, workspace):
    def open_page(kind):
        model = dps_core.load_model(STORED / f"{kind}.json")
        page.goto(f"/trial?model={workspace.models.add(model, f'Trial {kind}')}")
        expect(page.locator("#trial-preview")).to_contain_text("Everyone qualifies. Roughly")
        return model

    return open_page


def choose(page, label, option):
    page.locator("#trial-form input").and_(page.get_by_label(label, exact=True)).click()
    page.get_by_role("option", name=option).click()


def simulate(page, name):
    page.get_by_role("button", name="Simulate this design").click()
    expect(page.locator("#trial-shown")).to_have_value(name)
    expect(page.locator("#trial-preview")).to_contain_text("result is below")


def view(page, name):
    page.locator("#trial-view").get_by_text(name).click()


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("button", name=name, exact=True).click()
    return started.value.path()


def test_designs_are_simulated_compared_and_exported(page, open_model, check_accessibility):
    model = open_model("dps")
    page.get_by_label("Disease progression score, from").fill("1.5")
    choose(page, "Ranges at screening", "MMSE")
    page.keyboard.press("Escape")
    page.get_by_label(re.compile("^MMSE.*, from$")).fill("24")
    choose(page, "Endpoint", "CDR")
    choose(page, "Drug : placebo", "2 : 1")
    page.get_by_text("Analysis and simulation").click()
    choose(page, "Precision", "Quick")
    page.get_by_label("Name").fill("<b>Early</b>")
    page.get_by_label("Slower by").fill("30")
    simulate(page, "Design 1: <b>Early</b>")

    design = dps_core.TrialDesign(
        **{"score": (1.5, None), "ranges": {"MMSE": (24, None)}, "endpoint": "CDRSB"},
        **{"allocation": 2, "slowing": 0.3, "precision": "quick", "name": "<b>Early</b>"},
    )
    assert dps_core.TrialDesign(**json.loads(download(page, "Design file").read_text())) == design
    sizes = [f"{size.subjects:,}" for size in dps_core.plan_trial(model, design).sizes]
    expect(page.locator(".trial-sizes strong")).to_have_text(sizes)
    expect(page.locator(".js-plotly-plot")).to_have_count(2)
    check_accessibility(page)

    view(page, "Enrichment")
    expect(page.locator(".heatmaplayer image")).to_be_attached()
    cells = page.locator(".nsewdrag")
    box = cells.bounding_box()
    corner = {"x": 10, "y": box["height"] - 10}  # everyone, and the last marker
    cells.hover(position=corner, force=True)
    expect(page.locator(".hovertext")).to_contain_text("Everyone")
    cells.click(position=corner, force=True)
    expect(page.get_by_label("Disease progression score, from")).to_have_value("")
    expect(page.get_by_text("The form now describes another design")).to_be_visible()
    simulate(page, "Design 2")

    page.reload()
    view(page, "Compare")
    row = page.get_by_role("row", name="Subjects for 80% power")
    expect(row.get_by_role("cell")).to_have_text([re.compile(f"^{x}") for x in ("S", sizes[0], "")])
    expect(page.locator(".legendtext")).to_have_text(["Design 1: <b>Early</b>", "Design 2"])
    check_accessibility(page)
    table = pd.read_csv(download(page, "CSV"))
    assert table["Enrolled"][1] == "Everyone" and table["Test"].str.contains("MMRM").all()

    page.locator("#trial-shown").click()
    page.get_by_role("option", name="Early").click()
    page.get_by_role("button", name="Put this one in the form").click()
    expect(page.get_by_label(re.compile("^MMSE.*, from$"))).to_have_value("24")
    expect(page.locator("#trial-preview")).to_contain_text("result is below")


def test_the_form_says_what_is_wrong_with_a_design(page, open_model):
    open_model("dot")
    answer = page.locator("#trial-preview")
    page.get_by_label("Probability of fast progression").fill("70")
    expect(answer).to_contain_text(re.compile(r"About \d+% qualify"))
    choose(page, "Effect", "Shifts")
    expect(page.get_by_label("Slower by")).to_be_hidden()
    page.get_by_label("Length (months)").fill("120")
    expect(answer).to_contain_text("far past the cohort's follow-up")
    page.get_by_label("Length (months)").fill("")
    expect(answer).to_contain_text("must last between")
    page.get_by_label("Length (months)").fill("18")
    page.get_by_label("Years since onset, from").fill("40")
    expect(answer).to_contain_text("This design enrols nobody")
    page.get_by_role("button", name="Simulate this design").click()
    expect(page.locator(".job").get_by_role("alert")).to_contain_text("This design enrols nobody")
    expect(page.get_by_text("No design has been simulated yet")).to_be_visible()
