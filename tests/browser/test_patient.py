import re

import pandas as pd
import pytest
from playwright.sync_api import expect

import dps_core
from dps_core.evaluation.patient.outlook import Outlook


@pytest.fixture(scope="module")
def models(workspace):
    """By kind: the model, and its ID."""
    added = {}
    for kind in ("dps", "dot"):
        cohort = getattr(dps_core, f"simulate_{kind}_cohort")(150)
        model = getattr(dps_core, f"fit_{kind}")(cohort)
        cohort_id = workspace.cohorts.add(cohort, f"Clinic {kind}")
        added[kind] = model, workspace.models.add(model, f"Clinic's {kind} <b>", cohort_id)
    return added


def cell(page, name, visit):
    return page.get_by_label(re.compile(f"^{name}.*, visit {visit}$")).and_(
        page.locator("input:visible")
    )


def headline(model, **columns):
    score = Outlook.of(model, pd.DataFrame({"subject": "a", **columns})).score.value
    return f"{model.score_label}: {score:.1f}"


def tab_to(page, target):
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail("the Tab key never reaches it")


def stored_text(server):
    files = [path for path in server.home.rglob("*") if path.is_file()]
    return b"".join(path.read_bytes() for path in [*files, server.log])


def test_two_appointments_by_keyboard_alone(page, models, server, check_accessibility, tmp_path):
    model, model_id = models["dps"]
    page.goto(f"/patient?model={model_id}")
    results, standing = page.locator("#patient-results"), page.locator("#patient-standing")
    expect(page.get_by_text("No results yet")).to_be_visible()
    expect(page.get_by_text("not validated", exact=True)).to_be_visible()

    def enter(visit, **values):
        for name, text in values.items():
            tab_to(page, cell(page, name, visit))
            page.keyboard.type(text)

    def press(name):
        tab_to(page, page.get_by_role("button", name=name, exact=True).last)
        page.keyboard.press("Enter")

    enter(1, Age="71.1357", Diagnosis="MCI", MMSE="88")
    expect(page.locator("#patient-message")).to_contain_text("MMSE is 88")
    expect(results).to_be_hidden()
    page.keyboard.press("Control+a")
    page.keyboard.type("27")
    expect(standing).to_contain_text(headline(model, age=[71.1357], MMSE=27))
    expect(results).to_contain_text("the pace comes from the cohort")
    expect(results).to_contain_text("Given the recorded diagnosis, MCI")
    expect(results).to_contain_text("Time until AD")

    press("Add a visit")
    expect(cell(page, "Age", 2)).to_be_focused()
    enter(2, Age="72.2", MMSE="15")
    both = headline(model, age=[71.1357, 72.2], MMSE=[27, 15])
    expect(standing).to_contain_text(both)
    expect(results).to_contain_text("Faster than expected")
    expect(page.locator("#patient-projections")).to_contain_text("Earlier projection")
    figure = page.locator("#patient-projections .main-svg").first.bounding_box()
    assert figure["y"] + figure["height"] <= page.locator("#patient-details").bounding_box()["y"]
    check_accessibility(page)

    with page.expect_download() as download:
        press("Download")
    download.value.save_as(tmp_path / "visits.csv")
    press("Clear")
    expect(results).to_be_hidden()
    with page.expect_file_chooser() as chooser:
        press("Load")
    chooser.value.set_files(tmp_path / "visits.csv")
    expect(cell(page, "MMSE", 2)).to_have_value("15")
    expect(standing).to_be_visible()
    loads = []
    page.on(
        "request", lambda sent: '"patient-upload"' in (sent.post_data or "") and loads.append(1)
    )

    press("Report and note")
    expect(page.locator(".report .js-plotly-plot").last).to_contain_text("MMSE")
    for named in (both, "Clinic's dps <b>", "not validated", "simulated, not for patients"):
        expect(page.locator(".report")).to_contain_text(named)
        assert named in page.get_by_label("A note to paste").input_value()
    check_accessibility(page)
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1
    page.keyboard.press("Escape")
    expect(page.locator(".report")).to_have_count(0)

    tab_to(page, page.get_by_role("radio", name="Projections"))
    for shown in ("Medians, with", "The cohort's curve", "would narrow", "Worse than projected"):
        page.keyboard.press("ArrowRight")
        expect(results).to_contain_text(shown)
    assert len(loads) <= 1
    assert b"71.1357" not in stored_text(server)


def test_pasted_dates_thresholds_and_another_model(page, models, check_accessibility):
    page.set_viewport_size({"width": 768, "height": 1000})
    page.goto(f"/patient?model={models['dot'][1]}&subject=2")
    results = page.locator("#patient-results")
    expect(results).to_contain_text("Chance of being a slow progressor")
    expect(results).to_contain_text("not the first symptom")

    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    cells = "Date\tBirth date\tCDRSB\n2021-03-04\t1950-03-04\t1\n2022-03-04\t1950-03-04\t1.5\n"
    page.evaluate("text => navigator.clipboard.writeText(text)", cells)
    cell(page, "Age", 1).press("Control+v")
    expect(cell(page, "Date", 2)).to_have_value("2022-03-04")
    expect(results).to_contain_text("From 2 visits, the latest at age 72.0")
    page.get_by_role("combobox", name="Threshold").click()
    page.get_by_role("option", name="CDR-SOB").click()
    page.get_by_label("Level").fill("4.5")
    expect(results).to_contain_text("Time until CDR-SOB is 4.5 points or above")
    without_placebo = page.locator("#patient-crossing").inner_text()
    page.get_by_role("switch", name="In a study").check()
    expect(page.locator("#patient-crossing")).not_to_have_text(without_placebo, use_inner_text=True)
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 768
    check_accessibility(page)

    page.get_by_text("By age").click()
    expect(cell(page, "Age", 2)).to_have_value("72")
    page.get_by_role("combobox", name="Model").click()
    page.get_by_role("option", name="Clinic's dps").click()
    expect(results).to_contain_text(headline(models["dps"][0], age=[71, 72], CDRSB=[1, 1.5]))
    page.get_by_label("Remove visit 1").click()
    expect(results).to_contain_text("From one visit, at age 72.0")


def test_a_file_of_patients(page, models, server, tmp_path):
    visits = dps_core.simulate_dps_cohort(230, seed=4).visits
    visits["subject"] = "=clinic" + visits["subject"].str[-4:]
    visits.loc[0, "MMSE"] = 88
    visits.to_csv(tmp_path / "clinic.csv", index=False)
    page.goto(f"/patient?model={models['dps'][1]}")
    page.locator("#patient-many-upload input").set_input_files(tmp_path / "clinic.csv")
    expect(page.get_by_text("Staged: 229. Could not be staged: 1.")).to_be_visible()
    expect(page.locator("#patient-many-grid")).to_contain_text("MMSE is 88")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download the results").click()
    table = pd.read_csv(download.value.path())
    assert list(table["subject"]) == ["'" + name for name in visits["subject"].unique()]
    assert table["p_AD_in_5y"].notna().sum() == 229
    assert b"=clinic" not in stored_text(server)


def test_a_model_is_validated_from_its_card(page, models, check_accessibility):
    page.goto(f"/models/{models['dot'][1]}/card")
    expect(page.get_by_text("This model is not validated")).to_be_visible()
    page.get_by_role("button", name="Validate").click()
    expect(page.get_by_text("forecasts beat the last value for 1 of 1")).to_be_visible()
    page.locator("#card-section").get_by_text("Cross-validation").click()
    expect(page.locator(".js-plotly-plot").last).to_contain_text("Diagnosis at later visits")
    check_accessibility(page)
    page.get_by_role("link", name="Stage a patient").click()
    expect(page.get_by_text("5-fold cross-validation on 150 simulated subjects")).to_be_visible()
