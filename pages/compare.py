"""Two models side by side."""

from typing import Any

import dash_mantine_components as dmc
from dash import Input, Output, callback, dcc, register_page

from dps_core.figures.comparison import compare
from dps_core.web.components.feedback import error_slot, errors_in
from dps_core.web.components.headers import model_header
from dps_core.web.components.layout import empty_state, page, page_header, section
from dps_core.web.components.links import link_button
from dps_core.web.components.pickers import model_picker
from dps_core.web.components.sections import show_blocks
from dps_core.web.context import workspace

register_page(__name__, path="/compare", title="Compare models · DPS")


def layout(model: str | None = None) -> Any:
    entry = workspace().models.entry(model) if model else None
    header = model_header(entry, "Compare") if entry else page_header("Compare two models")
    others = [each for each in workspace().models.all() if each.id != model]
    if len(others) < (1 if entry else 2):
        advice = "Fit another, with other markers or the other method, or import one."
        action = link_button("Go to the cohorts", "/cohorts", primary=True)
        return page(header, empty_state("A comparison needs two models", advice, action))
    siblings = [each.id for each in others if entry and each.cohort_id == entry.cohort_id]
    pickers = [
        model_picker("compare-first", model, label="Model A"),
        model_picker("compare-second", next(iter(siblings), None), label="Model B"),
    ]
    return page(
        header,
        section("Models to compare", dmc.SimpleGrid(pickers, cols=2)),
        error_slot("compare-error"),
        dcc.Loading(
            dmc.Stack(id="compare-blocks", gap="lg", mih=160),
            target_components={"compare-blocks": "children"},  # type: ignore[arg-type]
            delay_show=400,
            custom_spinner=dmc.Loader(pos="absolute", top=60),
        ),
    )


@callback(
    Output("compare-blocks", "children"),
    Input("compare-first", "value"),
    Input("compare-second", "value"),
)
@errors_in("compare-error")
def show(first: str | None, second: str | None) -> Any:
    if not first or not second or first == second:
        return empty_state("Choose two different models", "They may be of either kind.")
    models = workspace().models
    cohort_id = models.entry(first).cohort_id or models.entry(second).cohort_id
    cohort = workspace().cohorts.load(cohort_id) if cohort_id else None
    return show_blocks(compare(models.load(first), models.load(second), cohort))
