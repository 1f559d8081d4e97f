from playwright.sync_api import expect


def test_from_the_demo_cohort_to_its_hazards_and_incidence(page, check_accessibility):
    page.goto("/cohorts")
    page.get_by_role("button", name="Simulate a cohort with deaths").click()
    page.get_by_text("More options").click()
    page.get_by_label("Bootstrap replicates").fill("0")
    page.get_by_role("button", name="Fit", exact=True).click()
    page.locator("#dps-tab").get_by_text("Events", exact=True).click()
    expect(page.get_by_text("Hazard of death")).to_be_visible()
    expect(page.get_by_role("cell", name="Progression score, one point higher")).to_be_visible()
    expect(page.locator(".scatterlayer .trace")).to_have_count(
        6
    )  # observed and predicted, by stage
    check_accessibility(page)
