"""A patient's results: the summary, the views under it, and the printed report."""

from collections.abc import Callable
from datetime import date
from typing import Any

import dash_mantine_components as dmc
from dash import dcc, html

from dps_core.evaluation.patient.influence import missing_tests
from dps_core.figures import theme
from dps_core.figures.patient import charts, words
from dps_core.figures.patient.assessment import Assessment
from dps_core.figures.patient.panels import Spec
from dps_core.figures.patient.words import Gauge, Statement
from dps_core.model.base import ProgressionModel
from dps_core.model.provenance import SIMULATED_LABEL
from dps_core.web.components.icons import icon
from dps_core.web.components.layout import note
from dps_core.web.components.tables import data_table

GRAPH_CONFIG: Any = {**theme.CONFIG, "displayModeBar": False}
_REPORT_WIDTH = 680  # pixels; fits A4 and Letter
_REPORT_PANELS = 8
_CURVES_CAPTION = (
    "Each result is placed at the patient's stage at that visit. The blue stripe is the 90% "
    "interval of the stage now. The grey band is simulated from the model."
)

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
        "events": events(assessment),
        "statements": [html.Div(statement(each)) for each in others if each != assessment.crossing],
        "crossing": statement(assessment.crossing),
    }


def statement(said: Statement | str | None) -> list[Any] | None:
    if not isinstance(said, Statement):
        return [html.P(said)] if said else None
    gauge = [_gauge(said.gauge)] if said.gauge else []
    return [html.H3(said.topic), html.Strong(said.headline), *gauge, html.P(said.detail)]


def _gauge(gauge: Gauge) -> html.Div:
    """It repeats the words beside it, so a screen reader skips it."""
    places = {"--low": gauge.low, "--high": gauge.high, "--point": gauge.point}
    hidden: dict[str, Any] = {"aria-hidden": "true"}
    return html.Div(
        [html.Span(label, style={"--at": f"{at:.1%}"}) for at, label in gauge.labels.items()],
        className="gauge" + " pointless" * (gauge.point is None),
        style={name: f"{place or 0:.1%}" for name, place in places.items()},
        **hidden,
    )


def cautions(assessment: Assessment) -> list[html.P]:
    return [html.P(each, className="caution") for each in assessment.cautions]


def chances(assessment: Assessment) -> list[Any]:
    if not (diagnoses := assessment.outlook.model.cohort.diagnoses):
        return []
    by_horizon = assessment.chances
    return [
        html.H3(assessment.chances_title),
        _bars(by_horizon, theme.diagnosis_colours(diagnoses)) if by_horizon else None,
        html.P(f"{assessment.chances_basis} {assessment.extrapolation * bool(by_horizon)}"),
    ]


def events(assessment: Assessment) -> list[Any]:
    told = assessment.events
    if not (by_horizon := told.chances):
        return []
    rows = list(next(iter(by_horizon.values())))
    colours = dict.fromkeys(rows, theme.BLUE) | dict.fromkeys(
        rows[-len(told.kinds) :], theme.VERMILION
    )
    basis = f"{told.basis} {assessment.extrapolation * (not assessment.chances)}"
    return [html.H3(told.title), _bars(by_horizon, colours), html.P(basis)]


def _bars(by_horizon: dict[str, dict[str, words.Chance]], colours: dict[str, str]) -> html.Table:
    """A table whose cells are also bars."""
    head = html.Tr([html.Td(), *(html.Th(label, scope="col") for label in by_horizon)])
    rows = [
        html.Tr(
            [
                html.Th(name, scope="row"),
                *(_bar(each[name], colours[name]) for each in by_horizon.values()),
            ]
        )
        for name in next(iter(by_horizon.values()))
    ]
    return html.Table([html.Thead(head), html.Tbody(rows)], className="chances")


def projection_caption(assessment: Assessment, drawn: list[int]) -> str:
    model = assessment.outlook.model
    some = f" Drawn here: {len(drawn)} of {len(model.markers)} tests."
    return (
        f"The bands are for the result of a future visit, {words.proviso(model)}. "
        f"{assessment.events.reaching} The bands include the noise of the test and the uncertainty "
        f"of the model. {assessment.extrapolation}"
    ) + some * (len(drawn) < len(model.markers))


def _bar(chance: words.Chance, colour: str) -> html.Td:
    pale = theme.translucent(colour, 0.3)
    fill = f"linear-gradient(90deg, {pale} {chance.share:.0%}, transparent 0)"
    return html.Td(str(chance), style={"backgroundImage": fill})


def _projections(assessment: Assessment, page: int, columns: int = 3) -> View:
    drawn = charts.drawn_markers(assessment.outlook, page)
    figure = charts.projections(assessment.outlook, assessment.follow_up, drawn, columns=columns)
    return figure, [note(projection_caption(assessment, drawn))]


def _values(assessment: Assessment, _page: int, _columns: int = 3) -> View:
    table = data_table(assessment.projected_values, "Projected values")
    caption = (
        f"Medians, with 90% bands, {words.proviso(assessment.outlook.model)}. "
        f"{assessment.events.reaching} {assessment.extrapolation}"
    )
    return None, [table, note(caption)]


def _risks(assessment: Assessment, _page: int, columns: int = 3) -> View:
    if not assessment.events.has_curves:
        said = "The patient already has the diagnosis."
        if risk := words.hidden_risk(assessment.outlook.model):
            said = f"Switch on “Show {risk}”, in the summary, to see it."
        return None, [dmc.Text(said)]
    caption = (
        "Each curve starts at a visit, and uses the results up to it. "
        + "The interval says how uncertain the chance itself is. " * bool(assessment.events.kinds)
        + assessment.extrapolation
    )
    return assessment.events.curves(columns), [note(caption)]


def _curves(assessment: Assessment, page: int, columns: int = 3) -> View:
    drawn = charts.drawn_markers(assessment.outlook, page)
    return charts.on_curves(assessment.outlook, drawn, columns), [note(_CURVES_CAPTION)]


def _markers(assessment: Assessment, _page: int, _columns: int = 3) -> View:
    gains = missing_tests(assessment.outlook)
    each = ", ".join(f"{words.name_of(marker)} {gain:.0%}" for marker, gain in gains)
    parts = [
        html.H3("Which test next"),
        dmc.Text(words.next_test(gains)),
        note(f"Expected narrowing, by missing test: {each}.") if each else None,
        html.H3("What each marker contributes"),
    ]
    if not assessment.contributions:
        return None, [*parts, dmc.Text("The stage rests on one marker alone.")]
    caption = (
        "Each row compares the answer with and without all results of that marker. A plus is a "
        "higher score or pace. Markers that agree each move it little."
    )
    return None, [*parts, data_table(assessment.contribution_table, "Contributions"), note(caption)]


def _latest_visit(assessment: Assessment, _page: int, _columns: int = 3) -> View:
    if assessment.follow_up is None:
        return None, [dmc.Text("Add a later visit, to see it against what was projected for it.")]
    caption = (
        "The projection uses only the earlier visits. One result in ten falls outside by chance."
    )
    return None, [data_table(assessment.follow_up_table, "The latest visit"), note(caption)]


VIEWS: dict[str, Callable[..., View]] = {
    "Projections": _projections,
    "Values": _values,
    "Risks": _risks,
    "On the curves": _curves,
    "Markers": _markers,
    "Latest visit": _latest_visit,
}


def views_of(model: ProgressionModel) -> list[str]:
    if not model.capabilities.forecasts:
        return ["On the curves", "Markers"]
    able = model.capabilities
    return [name for name in VIEWS if name != "Risks" or able.events or able.onset]


def graph(graph_id: str, height: int = 200) -> dcc.Graph:
    return dcc.Graph(id=graph_id, config=GRAPH_CONFIG, responsive=True, style={"height": height})


def report_and_note(assessment: Assessment, model_name: str) -> dmc.Stack:
    note = assessment.note(model_name)
    buttons = [
        dmc.Button("Print", id="patient-print", leftSection=icon("print")),
        dmc.CopyButton("Copy the note", value=note, copiedChildren="Copied", variant="default"),
    ]
    return dmc.Stack(
        [
            dmc.Group(buttons),
            _report(assessment, model_name),
            dmc.Textarea(value=note, label="A note to paste", readOnly=True, autosize=True),
        ]
    )


def _report(assessment: Assessment, model_name: str) -> html.Article:
    outlook, model = assessment.outlook, assessment.outlook.model
    drawn = charts.drawn_markers(outlook, 0)[:_REPORT_PANELS]
    if model.capabilities.forecasts:
        figure = charts.projections(outlook, assessment.follow_up, drawn, columns=4, row_height=135)
        title, caption = "Stage and projection", projection_caption(assessment, drawn)
    else:
        figure = charts.on_curves(outlook, drawn, columns=4, row_height=135)
        title, caption = "Stage", _CURVES_CAPTION
    risks = assessment.events
    visit = f"Latest visit: {assessment.visit_date or 'not dated'}. "
    standing, *others = (html.Div(statement(each)) for each in assessment.statements)
    heading = [
        html.H2(title),
        html.B(SIMULATED_LABEL, className="caution") if model.provenance.simulated else None,
        html.Span(f"{visit}Printed: {date.today():%Y-%m-%d}"),
    ]
    return html.Article(
        [
            html.Header(heading),
            html.P("Patient:", className="write-in"),
            html.P(f"{assessment.basis} {assessment.latest_results}"),
            *cautions(assessment),
            html.Div(
                [standing, _still(charts.among_cohort(outlook), _REPORT_WIDTH // 2 - 12)],
                className="statements",
            ),
            html.Div(chances(assessment)),
            html.Div(events(assessment)),
            _still(risks.curves(3, 135), _REPORT_WIDTH) if risks.has_curves else None,
            html.Div(others, className="statements tiles"),
            _still(figure, _REPORT_WIDTH),
            _projected_table(assessment, drawn) if model.capabilities.forecasts else None,
            html.P(caption),
            html.Footer(assessment.about_model(model_name)),
        ],
        className="report findings",
    )


def _projected_table(assessment: Assessment, drawn: list[int]) -> html.Table:
    """Plain, since `data_table` scrolls, and paper does not."""
    table = assessment.projected_values.iloc[drawn]
    head = html.Tr([html.Th(name, scope="col") for name in table])
    rows = [
        html.Tr([html.Th(name, scope="row"), *map(html.Td, cells)])
        for name, *cells in table.to_numpy().tolist()
    ]
    title = html.Caption("Projected results: median (90% band)")
    return html.Table([title, html.Thead(head), html.Tbody(rows)], className="projected")


def _still(figure: Spec, width: int) -> dcc.Graph:
    size = {"width": width, "height": figure["layout"]["height"]}
    config: Any = {"staticPlot": True}
    return dcc.Graph(figure=figure | {"layout": figure["layout"] | size}, config=config, style=size)
