"""A patient's results: the summary, and the views under it."""

from collections.abc import Callable
from typing import Any

import dash_mantine_components as dmc
from dash import dcc, html

from dps_core.evaluation.patient.influence import missing_tests
from dps_core.figures import theme
from dps_core.figures.patient import charts, words
from dps_core.figures.patient.assessment import Assessment
from dps_core.figures.patient.panels import Spec
from dps_core.figures.patient.words import Statement
from dps_core.web.components.layout import note
from dps_core.web.components.tables import data_table

GRAPH_CONFIG: Any = {**theme.CONFIG, "displayModeBar": False, "responsive": True}

View = tuple[Spec | None, list[Any]]
"""A figure, if the view has one, and what goes under it."""


def summary(assessment: Assessment) -> dict[str, Any]:
    """The children of each part of the summary."""
    standing, *others = assessment.statements
    return {
        "basis": assessment.basis,
        "cautions": cautions(assessment),
        "standing": statement(standing),
        "chances": chances(assessment),
        "statements": [html.Div(statement(each)) for each in others if each != assessment.crossing],
        "crossing": statement(assessment.crossing),
    }


def statement(said: Statement | str | None) -> list[Any] | None:
    if not isinstance(said, Statement):
        return [html.P(said)] if said else None
    return [html.H3(said.topic), html.Strong(said.headline), html.P(said.detail)]


def cautions(assessment: Assessment) -> list[html.P]:
    return [html.P(each, className="caution") for each in assessment.cautions]


def chances(assessment: Assessment) -> list[Any]:
    """A table whose cells are also bars."""
    by_horizon, diagnoses = assessment.chances, assessment.outlook.model.cohort.diagnoses
    colours = theme.diagnosis_colours(diagnoses)
    head = html.Tr([html.Td(), *(html.Th(label, scope="col") for label in by_horizon)])
    rows = [
        html.Tr(
            [
                html.Th(name, scope="row"),
                *(_bar(each[name], colours[name]) for each in by_horizon.values()),
            ]
        )
        for name in by_horizon.get("Now", ())
    ]
    table = html.Table([html.Thead(head), html.Tbody(rows)], className="chances")
    return [
        html.H3("Chance of each diagnosis, if alive"),
        table if by_horizon else None,
        html.P(f"{assessment.chances_basis} {assessment.extrapolation * bool(by_horizon)}"),
    ]


def projection_caption(assessment: Assessment) -> str:
    past = assessment.extrapolation and f" {assessment.extrapolation} That part is grey."
    return (
        "The bands are for the result of a future visit, if alive. They include the noise of the "
        f"test and the uncertainty of the model.{past}"
    )


def _bar(chance: words.Chance, colour: str) -> html.Td:
    pale = theme.translucent(colour, 0.3)
    fill = f"linear-gradient(90deg, {pale} {chance.share:.0%}, transparent 0)"
    return html.Td(str(chance), style={"backgroundImage": fill})


def _projections(assessment: Assessment) -> View:
    figure = charts.projections(assessment.outlook, assessment.follow_up)
    return figure, [note(projection_caption(assessment))]


def _values(assessment: Assessment) -> View:
    table = data_table(assessment.projected_values, "Projected values")
    return None, [table, note(f"Medians, with 90% bands. {assessment.extrapolation}")]


def _curves(assessment: Assessment) -> View:
    caption = (
        "Each result is placed at the patient's stage at that visit. The blue stripe is the 90% "
        "interval of the stage now. The grey band is simulated from the model."
    )
    return charts.on_curves(assessment.outlook), [note(caption)]


def _markers(assessment: Assessment) -> View:
    gains = missing_tests(assessment.outlook)
    others = ", ".join(f"{words.name_of(marker)} {gain:.0%}" for marker, gain in gains[1:])
    parts = [
        html.H3("Which test next"),
        dmc.Text(words.next_test(gains)),
        note(f"The other missing tests: {others}.") if others else None,
        html.H3("What each marker contributes"),
    ]
    if not assessment.contributions:
        return None, [*parts, dmc.Text("The stage rests on one marker alone.")]
    caption = (
        "Each row compares the answer with and without all results of that marker. A plus is a "
        "later stage or a faster pace. Markers that agree each move it little."
    )
    return None, [*parts, data_table(assessment.contribution_table, "Contributions"), note(caption)]


def _latest_visit(assessment: Assessment) -> View:
    if assessment.follow_up is None:
        return None, [dmc.Text("Add a later visit, to see it against what was projected for it.")]
    caption = (
        "The projection uses only the earlier visits. One result in ten falls outside by chance."
    )
    return None, [data_table(assessment.follow_up_table, "The latest visit"), note(caption)]


VIEWS: dict[str, Callable[[Assessment], View]] = {
    "Projections": _projections,
    "Values": _values,
    "On the curves": _curves,
    "Markers": _markers,
    "Latest visit": _latest_visit,
}


def graph(graph_id: str) -> dcc.Graph:
    return dcc.Graph(id=graph_id, figure={"layout": {"height": 150}}, config=GRAPH_CONFIG)
