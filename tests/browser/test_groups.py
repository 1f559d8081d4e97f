import re
from dataclasses import replace

import pandas as pd
from playwright.sync_api import expect

from benchmarks.dps_groups import two_groups
from dps_core import fit_dps


def choose(page, field, option):
    page.locator(f"#groups-{field}").click()
    page.get_by_role("option", name=option, exact=True).click()


def test_a_comparison_stays_with_its_settings(page, workspace, check_accessibility, tmp_path):
    cohort = replace(two_groups("observed", 3, 60, seed=1, subjects=120), name="Two groups")
    cohort_id = workspace.cohorts.add(cohort, cohort.name)
    model_id = workspace.models.add(fit_dps(cohort), "Model of two groups", cohort_id)
    result = page.locator("#groups-blocks")

    page.goto(f"/models/{model_id}/card")
    page.get_by_role("link", name="Groups", exact=True).click()
    choose(page, "group", "group")
    expect(page.locator("#groups-against")).to_have_value("0")
    page.get_by_role("button", name="Compare").dblclick()
    expect(result).to_contain_text(
        re.compile(r"For group = 1 against group = 0.*years earlier.*% faster")
    )
    expect(result).to_contain_text("an association, and not an effect")
    expect(result.locator(".js-plotly-plot").last).to_contain_text("Years since entry")
    page.screenshot(path=tmp_path / "groups.png", full_page=True)
    check_accessibility(page)

    choose(page, "kind", "A treatment that starts during follow-up")
    expect(page.get_by_text("still the earlier comparison")).to_be_visible()
    page.get_by_role("button", name="Compare").click()
    expect(page.locator("#groups-error")).to_contain_text("must hold the age")
    choose(page, "kind", "A trial's randomised arm")
    expect(page.locator("#groups-against")).to_have_value("0")
    choose(page, "against", "1")
    page.get_by_role("button", name="Compare").click()
    expect(result).to_contain_text(
        re.compile(r"For group = 0 against group = 1.*months were saved")
    )
    page.reload()
    expect(result).to_contain_text("For group = 0 against group = 1")
    expect(result).not_to_contain_text("not an effect")
    expect(page.locator("#groups-against")).to_have_value("1")

    page.go_back()
    expect(result).to_contain_text("For group = 1 against group = 0")
    expect(page.locator("#groups-kind")).to_have_value(re.compile("A fact at entry"))
    with page.expect_download() as download:
        page.get_by_role("button", name="Table (CSV)").click()
    table = pd.read_csv(download.value.path())
    assert list(table["measure"]) == ["years earlier", "years ahead at entry", "percent faster"]
    expect(result).to_contain_text(f"{table['estimate'][0]:.1f} years earlier")
