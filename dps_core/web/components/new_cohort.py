"""The two ways to get a cohort: upload one, or simulate one."""

import dash_mantine_components as dmc
from dash import Input, Output, callback
from dash.exceptions import PreventUpdate

from dps_core.cohort.cohort import Cohort
from dps_core.web.components.layout import note
from dps_core.web.components.links import go_to
from dps_core.web.components.uploads import drop_zone
from dps_core.web.context import workspace

_DEMOS = {
    "dps": "Shaped like the cohort of the Disease Progression Score paper: seven markers, from "
    "normal ageing to dementia.",
    "dot": "Shaped like the cohort of the Disease Onset Time paper: CDR-SOB in slow and fast "
    "progressors.",
}


def new_cohort() -> dmc.Grid:
    hint = (
        "Or drop it here: CSV, Excel, Parquet, SAS, SPSS or Stata, up to 1 GB, as your study "
        "exported it. You confirm its columns next."
    )
    demos = [dmc.Text("No data at hand? Try a simulated cohort.", fw=600, size="sm")]
    for kind, description in _DEMOS.items():
        button = dmc.Button(
            f"Simulate a {kind.upper()} cohort", id=f"demo-{kind}", variant="default"
        )
        demos.append(dmc.Stack([button, note(description)], gap=4, align="flex-start"))
    return dmc.Grid(
        [
            dmc.GridCol(drop_zone("cohort", "Upload a cohort", hint), span=7, display="grid"),
            dmc.GridCol(dmc.Stack(demos, gap="sm"), span=5),
        ],
    )


def _simulated(kind: str) -> Cohort:
    from dps_core import simulate_dot_cohort, simulate_dps_cohort
    from dps_core.dot.demo import PAPER_CONTROLS

    return simulate_dps_cohort() if kind == "dps" else simulate_dot_cohort(controls=PAPER_CONTROLS)


def _offer_demo(kind: str) -> None:
    @callback(
        Input(f"demo-{kind}", "n_clicks"),
        running=[(Output(f"demo-{kind}", "loading"), True, False)],
        prevent_initial_call=True,
    )
    def add_demo(clicks: int | None) -> None:
        if not clicks:
            raise PreventUpdate
        cohort_id = workspace().cohorts.add(_simulated(kind), f"Simulated {kind.upper()} cohort")
        go_to(f"/cohorts/{cohort_id}/fit-{kind}")


for _kind in _DEMOS:
    _offer_demo(_kind)
