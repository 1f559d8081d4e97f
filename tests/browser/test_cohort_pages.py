import io
import json

import pandas as pd
import pytest
from playwright.sync_api import expect

from dps_core.cohort.mapping import Mapping
from dps_core.cohort.read import read_cohort
from tests.cohort.studies import adnimerge, tidy


@pytest.fixture
def open_columns(page, workspace, tmp_path):
    def upload(table, name):
        table.to_csv(tmp_path / name, index=False)
        with (tmp_path / name).open("rb") as file:
            cohort_id = workspace.cohorts.upload(name, file)
        page.goto(f"/cohorts/{cohort_id}/columns")
        return cohort_id

    return upload


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def choose(page, label, option):
    page.get_by_label(label, exact=True).and_(page.locator("input")).click()
    page.get_by_role("option", name=option, exact=True).click()


def cell(page, row, column):
    return page.locator(f'#columns-details [row-id="{row}"] [col-id="{column}"]')


def fact(page, label):
    return page.locator(".facts div", has_text=label).locator("dd")


def confirm(page):
    press(page, "Confirm columns")
    expect(page.get_by_role("heading", name="Baseline")).to_be_visible()


def downloaded(page, name):
    with page.expect_download() as download:
        press(page, name)
    return download.value.path()


def test_reused_ids_and_a_garbled_alphabet_are_settled_in_the_page(page, workspace):
    table = tidy(20).rename(columns={"volume": "Объём"})
    number = table.groupby("subject").ngroup()
    content = table.assign(subject=number % 10, site=number // 10).to_csv(index=False)
    cohort_id = workspace.cohorts.upload("sites.csv", io.BytesIO(content.encode("cp1251")))
    page.goto(f"/cohorts/{cohort_id}/columns")
    choose(page, "Alphabet, if text is garbled", "Cyrillic")
    expect(page.get_by_role("columnheader", name="Объём").first).to_be_visible()
    press(page, "Different people")
    expect(fact(page, "Subjects")).to_have_text("20")
    confirm(page)
    cohort = workspace.cohorts.load(cohort_id)
    assert cohort.marker_names == ["MMSE", "Объём"] and cohort.visits["subject"][0] == "0/0"


def test_an_adni_export_is_mapped_in_a_click_explored_and_its_mapping_reused(
    page, workspace, open_columns, check_accessibility, tmp_path
):
    table = adnimerge(60)
    table.loc[5, "MMSE"] = 45
    cohort_id = open_columns(table, "ADNIMERGE.csv")
    expect(fact(page, "Subjects")).to_have_text("60")
    press(page, "Use the DPS paper's markers")
    expect(fact(page, "Markers")).to_have_text("7")
    cell(page, "TAU", "log").locator("input").click()
    expect(cell(page, "TAU", "lower")).to_have_text("")
    cell(page, "RAVLT_immediate", "missing").click()
    page.keyboard.type("45")
    page.keyboard.press("Enter")
    expect(page.get_by_role("cell", name="missing code")).to_be_visible()
    choose(page, "Ratio of", "Ventricles")
    choose(page, "Divided by", "ICV")
    press(page, "Add the ratio")
    expect(fact(page, "Markers")).to_have_text("8")
    choose(page, "Keep rows whose", "RID")
    choose(page, "Test", "≤")
    page.get_by_label("Value", exact=True).fill("51")
    press(page, "Add the filter")
    expect(fact(page, "Subjects")).to_have_text("50")
    page.reload()
    expect(fact(page, "Subjects")).to_have_text("50")
    check_accessibility(page)
    confirm(page)

    cohort = workspace.cohorts.load(cohort_id)
    assert [marker.name for marker in cohort.markers if marker.log] == ["TAU"]
    assert {"Hippocampus/ICV", "Ventricles/ICV"} < set(cohort.marker_names)
    assert 45 not in cohort.visits["RAVLT_immediate"].to_numpy()
    expect(page.locator(".js-plotly-plot")).to_have_count(5)
    page.get_by_text("Time since entry", exact=True).click()
    expect(page.locator("#explore-trajectories .xtitle")).to_have_text("Years since entry")
    page.get_by_label("Search the subjects").fill("17")
    expect(page.locator("#explore-found")).to_have_text("1 found.")
    page.locator('#explore-subjects .ag-row [col-id="subject"]', has_text="17").click()
    expect(page.locator("#explore-trajectories .legend")).to_contain_text("Subject 17")
    check_accessibility(page)
    report = pd.read_csv(downloaded(page, "Full report"))
    assert report.query("column == 'MMSE'")[["line", "value"]].values.tolist() == [[7, 45]]
    mapping = Mapping(**json.loads(downloaded(page, "Mapping").read_text()))
    assert read_cohort(tmp_path / "ADNIMERGE.csv", mapping).visits.equals(cohort.visits)

    open_columns(adnimerge(70, seed=1), "ADNIMERGE_later.csv")
    expect(page.get_by_text("its mapping is used again")).to_be_visible()
    expect(fact(page, "Markers")).to_have_text("8")
    press(page, "Guess afresh")
    expect(fact(page, "Subjects")).to_have_text("70")


def test_the_page_asks_what_the_file_does_not_settle(page, workspace, open_columns):
    table = tidy().rename(columns={"subject": "Kennung"}).drop(columns="age").astype(str)
    table["diagnosis"] = table["diagnosis"].map({"CN": "green", "MCI": "amber", "AD": "red"})
    table["visit date"] = ["01/02/2020", "01/08/2020", "01/02/2021", "01/08/2021"] * 12
    table["dob"], table["surname"], table.loc[3, "MMSE"] = "03/04/1950", "Quux", "refused"
    cohort_id = open_columns(table, "clinic.csv")
    expect(page.get_by_text("There is no subject column")).to_be_visible()
    expect(page.get_by_role("button", name="Confirm columns")).to_be_disabled()
    choose(page, "Subject ID", "Kennung")
    press(page, "Day first")
    expect(page.get_by_text('MMSE has "refused" on line 5')).to_be_visible()
    press(page, "Count the text as blank")
    expect(page.get_by_text("This one comes from the markers")).to_be_visible()
    press(page, "Move red up")
    expect(page.get_by_text("2. red")).to_be_visible()
    assert "Quux" not in page.content()
    assert "1950" not in page.locator("#columns-quality").inner_text()
    confirm(page)
    cohort = workspace.cohorts.load(cohort_id)
    assert cohort.diagnoses == ("green", "red", "amber")
    assert cohort.visits["age"][:2].tolist() == pytest.approx([69.83, 70.33], abs=0.01)


def test_a_large_file_is_tried_on_its_first_rows_and_read_by_a_job(page, workspace, open_columns):
    table = tidy(13_000).drop(columns="diagnosis")
    table["agedem"] = table.groupby("subject")["age"].transform("first") + 1
    cohort_id = open_columns(table, "large.csv")
    expect(page.get_by_text("These are the file's first rows")).to_be_visible()
    press(page, "Derive the diagnosis from agedem")
    expect(page.get_by_role("cell", name="Not diagnosed").first).to_be_visible()
    confirm(page)
    expect(page.get_by_text("A random 700 of the 13,000 subjects")).to_be_visible()
    diagnoses = workspace.cohorts.load(cohort_id).visits["diagnosis"]
    assert diagnoses.value_counts().to_dict() == {"Not diagnosed": 26_000, "Diagnosed": 26_000}
