"""The main job, from an upload to a patient's projection."""

import re
from xml.etree import ElementTree

import pandas as pd
from playwright.sync_api import expect

from dps_core import simulate_dps_cohort

MARKUP = "<a href='/x'>link</a><img src=x>"
FORMULA = "=1+1"


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tab(page, name):
    page.get_by_role("navigation", name="Related pages").get_by_role("link", name=name).click()


def upload_and_fit(page, upload, file):
    page.goto("/cohorts")
    upload(page, file)
    button(page, "Confirm columns").click()
    page.wait_for_url(re.compile(r"/cohorts/\w+$"))
    tab(page, "Fit DPS")
    expect(page.locator("#fit-dps-check")).to_contain_text("identifiability")
    button(page, "Fit").click()
    page.wait_for_url("**/models/*/dps")
    expect(page.locator(".js-plotly-plot .scatterlayer path").first).to_be_attached()


def stage(page, **cells):
    tab(page, "Stage a patient")
    for name, text in cells.items():
        field = page.get_by_label(re.compile(f"^{name}.*, visit 1$")).locator("visible=true")
        field.fill(text)
    expect(page.locator("#patient-results")).to_be_visible()
    expect(page.locator("#patient-projections .scatterlayer path").first).to_be_attached()


def downloaded(page, locator):
    with page.expect_download() as download:
        locator.click()
    return download.value.path()


def has_only_text(page):
    return page.locator("img[src='x'], a[href='/x'], svg a").count() == 0


def test_the_walk_with_markup_and_formulas_for_names(page, upload):
    visits = simulate_dps_cohort(120).visits
    visits["subject"] = FORMULA + visits["subject"] + MARKUP
    visits[FORMULA + MARKUP] = visits.pop(visits.columns[-1])
    content = visits.to_csv(index=False).encode()
    upload_and_fit(page, upload, {"name": "<img src=x>.csv", "mimeType": "", "buffer": content})
    expect(page.get_by_role("heading", level=1)).to_contain_text("<img src=x>")
    card = page.locator(".card", has=page.locator(".js-plotly-plot", has_text=MARKUP)).last
    figure = downloaded(page, card.locator("[data-figure-format=svg]")).read_text()
    assert has_only_text(page)
    assert MARKUP in "".join(ElementTree.fromstring(figure).itertext())
    scores = pd.read_csv(downloaded(page, page.get_by_role("button", name=re.compile("CSV")).first))
    assert scores["subject"].str.startswith(f"'{FORMULA}").all()
    report = downloaded(page, page.get_by_role("button", name=re.compile("Report", re.I)).first)
    assert "<img src=x>" not in report.read_text()

    stage(page, Age="74", MMSE="24")
    expect(page.locator("#patient-form")).to_contain_text(FORMULA + MARKUP)
    assert has_only_text(page)


def test_the_walk_on_a_real_cohort(page, upload, shared_data):
    upload_and_fit(page, upload, shared_data / "cohorts" / "paquid.csv")
    stage(page, Age="82", MMSE="23")
    expect(page.get_by_role("main")).not_to_contain_text("simulated")
