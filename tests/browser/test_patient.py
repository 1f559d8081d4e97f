import re
from dataclasses import replace

import pandas as pd
import pytest
from playwright.sync_api import expect

import dps_core
from dps_core.evaluation.patient.outlook import Outlook
from dps_core.figures.numbers import number
from tests.evaluation.patient.with_events import cohort_with_events

CALLBACKS = re.compile("/_dash-update-component")


@pytest.fixture(scope="module")
def models(workspace):
    """By kind: the model, and its ID."""
    added = {}
    for kind in ("dps", "dot"):
        cohort = getattr(dps_core, f"simulate_{kind}_cohort")(150)
        if kind == "dps":  # one label inside the other, as an age at onset gives them
            labels = {"CN": "Not diagnosed", "MCI": "Mild", "AD": "Diagnosed"}
            visits = cohort.visits.assign(diagnosis=cohort.visits["diagnosis"].map(labels))
            cohort = replace(cohort, visits=visits, diagnoses=tuple(labels.values()))
        model = getattr(dps_core, f"fit_{kind}")(cohort)
        cohort_id = workspace.cohorts.add(cohort, f"Clinic {kind}")
        added[kind] = model, workspace.models.add(model, f"Clinic's {kind} <b>", cohort_id)
    return added


def cell(page, name, visit):
    return page.get_by_label(re.compile(f"^{name}.*, visit {visit}$")).and_(
        page.locator("input, select")
    )


def headline(model, **columns):
    score = Outlook.of(model, pd.DataFrame({"subject": "a", **columns})).score.value
    return f"{model.score_label}: {number(score, 1)}"


def tab_to(page, target):
    for _ in range(80):
        if target.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail("the Tab key never reaches it")


def paste(page, text):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("text => navigator.clipboard.writeText(text)", text)
    page.locator(".flow-sheet input").first.press("Control+v")


def choose(page, label, option):
    page.get_by_role("combobox", name=label).click()
    page.get_by_role("option", name=option).click()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def settled(page):
    expect(page.locator("#patient-body[data-waiting]")).to_have_count(0)


def hold_requests(page, naming):
    """A slow server: the list has the requests that wait, until each is let through."""
    held = []

    def hold(route):
        held.append(route) if naming in (route.request.post_data or "") else route.continue_()

    page.route(CALLBACKS, hold)
    return held


def wait_until(page, condition):
    for _ in range(600):
        if condition():
            return
        page.wait_for_timeout(100)
    pytest.fail("it never happened")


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

    enter(1, Age="71.1357", Diagnosis="Diagnosed", MMSE="88")
    expect(cell(page, "Diagnosis", 1)).to_have_value("Diagnosed")
    expect(page.locator("#patient-message")).to_contain_text("Visit 1: MMSE is 88")
    expect(results).to_be_hidden()
    page.keyboard.press("Control+a")
    page.keyboard.type("27")
    expect(standing).to_contain_text(headline(model, age=[71.1357], MMSE=27))
    expect(results).to_contain_text("the pace comes from the cohort")
    expect(results).to_contain_text("Given the recorded diagnosis, Diagnosed")
    cell(page, "Diagnosis", 1).select_option("Mild")
    expect(results).to_contain_text("Time until Diagnosed")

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
    assert b"71.1357" not in stored_text(server)


def test_from_a_model_file_to_a_report_with_numbers(own_server, upload, models, tmp_path):
    models["dot"][0].save(tmp_path / "sent.json")
    with own_server() as (_, page):
        page.goto("/patient")
        upload(page, tmp_path / "sent.json")
        cell(page, "Age", 1).fill("75")
        cell(page, "CDR-SOB", 1).fill("4")
        button(page, "Report and note").click()
        numbers = page.locator(".report .projected td")
        expect(numbers).to_have_text([re.compile(r"^[\d.]+ \([\d.]+ to [\d.]+\)$")] * 4)


def test_pastes_dates_and_the_report(page, models, check_accessibility):
    page.goto(f"/patient?model={models['dot'][1]}&subject=2")
    results, message = page.locator("#patient-results"), page.locator("#patient-message")
    expect(results).to_contain_text("Chance of being a slow progressor")
    expect(results).to_contain_text("not the first symptom")

    paste(page, "Visit number\tAge\tDate\tCDRSB\n1\t72\t2020-12-01\t1\n2\t73\t2021-02-09\t2")
    expect(cell(page, "Age", 2)).to_have_value("72.1916")
    paste(page, "Visit date\t2021-03-04\t2022-03-04\nDOB\t1950-03-04\nCDRSB\t1\t1,5x\n")
    expect(message).to_contain_text("Visit 2: CDRSB is 1,5x")
    paste(page, "Date\tCDRSB\tMMSE\n2021-01-04\t\t27\n2021-03-04\t1\t\n2052-03-04\t5\t20")
    expect(message).to_contain_text("Visit 3 has results, but 2052-03-04 is in the future")
    cell(page, "Date", 3).fill("2022-03-04")
    expect(results).to_contain_text("From 3 visits, the latest at age 72.0 (2022-03-04)")
    expect(results).to_contain_text("Not used: MMSE at 72.")
    expect(page.get_by_text("Blank at the first visit")).not_to_contain_text("MMSE")
    assert page.locator(".flow-sheet").evaluate("grid => grid.scrollWidth <= grid.clientWidth")

    choose(page, "Threshold", "CDR-SOB")
    page.get_by_label("Level").fill("4.5")
    expect(results).to_contain_text("Already reached: the latest result is 5")
    page.get_by_label("Level").fill("9")
    expect(results).to_contain_text("Time until CDR-SOB is 9 points or above")
    page.get_by_role("switch", name="In a study").check()
    button(page, "Report and note").click()
    for said in ("Latest visit: 2022-03-04", "not from today", "the placebo effect is included"):
        expect(page.locator(".report")).to_contain_text(said)
    page.keyboard.press("Escape")

    page.set_viewport_size({"width": 375, "height": 700})
    settled(page)
    expect(page.locator("#patient-projections .main-svg").first).to_be_visible()
    wait_until(page, lambda: page.locator("#content").evaluate("all => all.scrollWidth <= 375"))
    check_accessibility(page)
    page.get_by_text("By age").click()
    expect(cell(page, "Age", 3)).to_have_value("72")


def test_the_form_is_the_patient_whatever_the_model(page, models):
    model, model_id = models["dps"]
    page.goto(f"/patient?model={model_id}")
    standing = page.locator("#patient-standing")
    paste(page, "Age\tCDRSB\n60\t9\n61\t12")
    expect(cell(page, "Age", 2)).to_have_value("61")
    button(page, "Clear").click()
    for name, text in {"Age": "75", "CDR": "1", "CSF tau": "90"}.items():
        cell(page, name, 1).fill(text)
    choose(page, "Model", "Clinic's dot")
    expect(standing).to_contain_text(headline(models["dot"][0], age=[75], CDRSB=1))
    choose(page, "Model", "Clinic's dps")
    expect(cell(page, "CSF tau", 1)).to_have_value("90")
    expect(standing).to_contain_text(headline(model, age=[75], CDRSB=1, TAU=90))

    button(page, "Add a visit").dblclick()
    expect(page.locator(".visit")).to_have_count(2)
    cell(page, "Age", 2).fill("76")
    page.get_by_label("Remove visit 1").dblclick()
    expect(cell(page, "Age", 1)).to_have_value("76")

    other = page.context.new_page()
    other.goto(page.url)
    expect(cell(other, "Age", 1)).to_have_value("")
    other.close()
    page.locator("#sections").get_by_role("link", name="Models").click()
    expect(standing).to_have_count(0)
    page.go_back()
    expect(page.get_by_text("No results yet")).to_be_visible()
    expect(cell(page, "CSF tau", 1)).to_have_value("")


def test_a_slow_or_absent_server_leaves_no_old_result(page, models):
    model, model_id = models["dps"]
    page.goto(f"/patient?model={model_id}")
    standing = page.locator("#patient-standing")
    waiting = page.get_by_text("There is no result for these entries yet")
    paste(page, "Age\tMMSE\n70\t29")
    expect(standing).to_contain_text(headline(model, age=[70], MMSE=29))
    expect(waiting).to_be_hidden()

    page.route(CALLBACKS, lambda route: route.abort())
    cell(page, "MMSE", 1).fill("12")
    expect(waiting).to_be_visible()
    for part in (standing, page.locator("#patient-projections"), page.locator("#patient-chances")):
        expect(part).to_be_hidden()
    page.unroute_all()
    waiting.get_by_role("button", name="Try again").dispatch_event("click")
    expect(standing).to_be_visible()
    expect(standing).to_contain_text(headline(model, age=[70], MMSE=12))
    page.faults.clear()  # of the requests that were cut

    held = hold_requests(page, "pasted")
    paste(page, "Age\tMMSE\n90\t5")
    wait_until(page, lambda: held)
    button(page, "Clear").click()
    cell(page, "Age", 1).fill("66")
    button(page, "Add a visit").click()
    cell(page, "MMSE", 1).fill("28")
    settled(page)
    with page.expect_response(lambda answer: answer.request == held[0].request):
        held[0].continue_()
    page.wait_for_timeout(300)
    expect(cell(page, "Age", 1)).to_have_value("66")
    expect(standing).to_be_visible()
    expect(standing).to_contain_text(headline(model, age=[66], MMSE=28))


def test_a_file_of_patients(page, models, server, tmp_path):
    visits = dps_core.simulate_dps_cohort(230, seed=4).visits.groupby("subject").head(2)
    visits = visits.assign(subject="=clinic" + visits["subject"].str[-4:]).round(3)
    visits.loc[0, "MMSE"] = 88
    visits = visits[["subject", "age", "MMSE", "HIPPO"]]
    strays = '=clinic0231,70,25,"2,5"\n=clinic0232,70,25,2,5\n'
    (tmp_path / "clinic.csv").write_text(visits.to_csv(index=False) + strays)
    visits.drop(columns="subject").to_csv(tmp_path / "nameless.csv", index=False)
    page.goto(f"/patient?model={models['dps'][1]}")
    upload, grid = page.locator("#patient-many-upload input"), page.locator("#patient-many-grid")
    expect(page.get_by_text("No results yet")).to_be_visible()
    upload.set_input_files(tmp_path / "clinic.csv")
    expect(page.get_by_text("clinic.csv. Staged: 230. Could not be staged: 2.")).to_be_visible()
    expect(grid).to_contain_text("MMSE is 88")
    with page.expect_download() as download:
        button(page, "Download the results").click()
    table = pd.read_csv(download.value.path())
    assert list(table["subject"]) == [f"'=clinic{place:04}" for place in range(1, 233)]
    assert table["p_Diagnosed_in_5y"].notna().sum() == 230
    assert b"=clinic" not in stored_text(server)

    upload.set_input_files(tmp_path / "nameless.csv")
    expect(page.get_by_text("nameless.csv: No column says whose each visit is")).to_be_visible()
    expect(grid).to_have_count(0)
    expect(button(page, "Download the results")).to_be_disabled()


def test_the_risk_of_death_is_told_on_request(page, workspace, check_accessibility):
    model = dps_core.fit_dps(cohort_with_events(), markers=["MMSE", "CDRSB"])
    page.goto(f"/patient?model={workspace.models.add(model, 'With deaths')}")
    events, report = page.locator("#patient-events"), page.locator(".report")
    paste(page, "Age\tMMSE\n72\t27\n73\t22")
    expect(events).to_contain_text("Transplant")
    expect(events).not_to_contain_text("Death")
    page.get_by_role("switch", name="Show the risk of death").check()
    expect(events).to_contain_text("Death")
    page.get_by_text("Risks", exact=True).click()
    expect(page.locator("#patient-projections")).to_contain_text("At an earlier visit")
    settled(page)
    check_accessibility(page)

    button(page, "Report and note").click()
    expect(report).to_contain_text("Transplant")
    expect(report).not_to_contain_text("Death")
    page.get_by_role("switch", name="Include the risk of death").check()
    expect(report).to_contain_text("Death")
    expect(report.locator(".js-plotly-plot", has_text="chance by then")).to_contain_text("Death")
    page.keyboard.press("Escape")
    expect(report).to_have_count(0)
    paste(page, "Age\tMMSE\n60\t29")
    expect(page.locator("#patient-basis")).to_contain_text("age 60.0")
    expect(events).not_to_contain_text("Death")
