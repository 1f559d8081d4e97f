from playwright.sync_api import expect


def test_from_the_demo_cohort_to_its_subtypes(page, check_accessibility):
    page.goto("/cohorts")
    page.get_by_role("button", name="Simulate a cohort with subtypes").click()
    page.get_by_label("Subtypes", exact=True).first.click()
    page.get_by_role("option", name="3 subtypes").click()
    page.get_by_text("More options").click()
    page.get_by_label("Bootstrap replicates").fill("0")
    page.get_by_role("button", name="Fit", exact=True).click()
    page.locator("#dps-tab").get_by_text("Subtypes", exact=True).click()
    expect(page.get_by_role("cell", name="Entorhinal cortex")).to_be_visible()
    expect(page.locator(".heatmaplayer image")).to_have_count(3)
    check_accessibility(page)
