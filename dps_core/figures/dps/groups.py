"""Groups compared, as blocks for their page and for the report."""

import re
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from dps_core.cohort.cohort import Cohort
from dps_core.dps.groups import compare_groups
from dps_core.dps.model import DpsModel
from dps_core.dps.results.comparison import (
    EARLIER,
    FASTER,
    NOT_AN_EFFECT,
    SAVED,
    SIDES,
    GroupComparison,
    decimals,
)
from dps_core.figures.fit_blocks import labelled
from dps_core.figures.numbers import decimals_for, interval, number, p_value
from dps_core.figures.panels import add_footnote, in_panel, panel_figure
from dps_core.figures.sections import Block, Chart, Contents, Notice, Section, Table
from dps_core.figures.theme import INK, MUTED, plain, series_style, translucent

KINDS = {
    "observed": "A fact at entry",
    "randomised": "A trial's randomised arm",
    "started": "A treatment that starts during follow-up",
}
_HOW_COURSES_START = {
    "observed": "Each group starts at its own mean score, for subjects who are otherwise alike.",
    "randomised": "The arms start alike, since they were randomised.",
    "started": "Both start alike, and the treated course is that of treatment from entry.",
}


def with_groups(contents: Contents, model: DpsModel, cohort: Cohort, **grouping: Any) -> Contents:
    """A report's contents, with the comparison that `grouping` asks of `compare_groups`."""
    found = compare_groups(model, cohort, **grouping)
    sections = [*contents.sections, group_section(model, found)]
    return Contents(sections, {**contents.exports, **group_exports(found)})


def group_section(model: DpsModel, found: GroupComparison) -> Section:
    return Section("groups", "Groups", lambda: group_blocks(model, found))


def group_exports(found: GroupComparison) -> dict[str, pd.DataFrame]:
    return {"groups": found.table, "groups_by_marker": found.markers}


def group_blocks(model: DpsModel, found: GroupComparison) -> list[Block]:
    said: list[Block] = [" ".join(each for each in found.sentences() if each != NOT_AN_EFFECT)]
    if found.kind != "randomised":
        said.append(Notice(NOT_AN_EFFECT, "warning"))
    if events := model.capabilities.events:
        said.append(Notice(f"This compares the markers, not the risk of {' or '.join(events)}."))
    forest, courses = _forest(found), _courses(model, found)
    shown: list[Block] = [forest, group_table(found), courses, marker_table(model, found)]
    if found.kind != "randomised":  # a figure may be downloaded alone
        for chart in forest, courses:
            add_footnote(chart.figure, "Not randomised: an association")
    return labelled([*said, *shown], model)


def group_table(found: GroupComparison) -> Table:
    rows = [
        (
            row["contrast"],
            _measure(found, row["measure"]),
            *_figures(row),
            p_value(row["p"]),
        )
        for row in found.table.to_dict("records")
    ]
    sizes = "; ".join(f"{name}: {count:,}" for name, count in found.sizes.items())
    caption = (
        f"{KINDS[found.kind]}: {found.group}. {found.subjects:,} subjects"
        f"{f' ({sizes})' if sizes else ''}. "
        f"Adjusted for {', '.join(found.adjusted_for) or 'nothing'}."
    )
    if EARLIER in found.table["measure"].to_numpy():
        caption += (
            f" Years earlier compare the groups' typical ages at {found.reference}. Years ahead "
            "at entry compare subjects of one age."
        )
    columns = ["Comparison", "Measure", "Estimate", "95% interval", "p"]
    return Table("The difference", pd.DataFrame(rows, columns=columns), caption)


def _figures(row: dict[Any, Any]) -> tuple[str, str]:
    places = decimals(row["measure"], row["low"], row["high"])
    return number(row["estimate"], places), interval(row["low"], row["high"], places)


def _measure(found: GroupComparison, measure: str) -> str:
    return measure.capitalize() + (f" in {found.period}" if measure == SAVED else "")


def _forest(found: GroupComparison) -> Chart:
    measures = list(found.table["measure"].unique())
    contrasts = list(found.table["contrast"].unique())
    places = list(range(len(contrasts)))
    figure = panel_figure([_measure(found, each) for each in measures], "")
    for index, measure in enumerate(measures):
        rows = found.table[found.table["measure"] == measure]
        estimate, low, high = (rows[name].to_numpy() for name in ("estimate", "low", "high"))
        texts = ["{} ({})".format(*_figures(row)) for row in rows.to_dict("records")]
        axes = in_panel(index)
        figure.add_trace(
            go.Scatter(
                x=estimate,
                y=places,
                error_x={"array": high - estimate, "arrayminus": estimate - low, "width": 5},
                mode="markers+text",
                text=texts,
                textposition="top center",
                marker={"color": INK, "symbol": "square", "size": 10},
                hoverinfo="skip",
                showlegend=False,
                **axes,
            )
        )
        figure.add_shape(
            type="line",
            **{"x0": 0, "x1": 0, "y0": 0, "y1": 1},
            xref=axes["xaxis"],
            yref=f"{axes['yaxis']} domain",
            line={"color": MUTED, "width": 1, "dash": "dot"},
        )
        reach = 1.25 * max(-low.min(), high.max())
        least = max(-reach, -100) if measure == FASTER else -reach  # which is standing still
        title = "← {} | {} →".format(*SIDES[measure])
        across = {"matches": None, "range": [least, reach], "title_text": title}
        figure.update_xaxes(across, selector=index)
    figure.update_yaxes(range=[len(places) - 0.4, -0.8], tickvals=[], showline=False)
    lines = [re.split(" (?=against )", each) for each in contrasts]
    names = ["<br>".join(plain(part) for line in each for part in wrap(line, 26)) for each in lines]
    figure.update_layout(
        yaxis={"tickvals": places, "ticktext": names, "ticks": "", "showgrid": False},
        height=160 + 56 * len(places),
    )
    caption = "Estimates with 95% intervals. One that crosses the dotted line shows no clear "
    caption += "difference. Speeds are compared between subjects at the same stage."
    return Chart("groups-forest", "How the groups differ", figure, caption)


def _courses(model: DpsModel, found: GroupComparison) -> Chart:
    titles = [model.score_label, *(marker.title for marker in model.markers)]
    figure = panel_figure(titles, "Years since entry")
    for place, (name, course) in enumerate(found.courses.groupby("group", sort=False)):
        style, years = series_style(place), course["years"].to_numpy()
        scores = course[["score", "low", "high"]].to_numpy()
        curves = [model.typical_values(each, scores.ravel()) for each in model.marker_names]
        for index, values in enumerate([scores, *curves]):
            middle, low, high = values.reshape(-1, 3).T
            shared: dict[str, Any] = {"legendgroup": str(place), **in_panel(index)}
            band = go.Scatter(
                x=np.append(years, years[::-1]),
                y=np.append(low, high[::-1]),
                mode="none",
                fill="toself",
                fillcolor=translucent(style["color"], 0.18),
                hoverinfo="skip",
                showlegend=False,
                **shared,
            )
            look = {"mode": "lines", "line": style, "name": plain(name), "showlegend": index == 0}
            figure.add_traces([band, go.Scatter(x=years, y=middle, **look, **shared)])
    caption = (
        "The score of a subject who progresses at their group's mean rate, and each marker's "
        f"typical value at that score. {_HOW_COURSES_START[found.kind]} A band is the 95% interval "
        "of a group's difference from the whole cohort, so a small group has a wide one."
    )
    return Chart("groups-courses", "The course of each group", figure, caption)


def marker_table(model: DpsModel, found: GroupComparison) -> Block:
    if found.markers.empty:
        return Notice("No marker has enough subjects for a comparison of its own.")
    titles, rows = {marker.name: marker.title for marker in model.markers}, []
    for row in found.markers.to_dict("records"):
        places = decimals_for((row["high"] - row["low"]) / 4)
        figures = number(row["estimate"], places), interval(row["low"], row["high"], places)
        about = titles[row["marker"]], row["contrast"], row["measure"].capitalize()
        rows.append((*about, *figures, p_value(row["p"])))
    columns = ["Marker", "Comparison", "Measure", "Difference", "95% interval", "p"]
    caption = (
        "In each marker's units, by plain regression with the same adjustments and age, so it "
        "owes nothing to the score. These are differences of means over all stages, so they "
        "need not match the curves, which follow one typical subject: a marker that is near its "
        "plateau can change less in the faster group. The p-values are not corrected for the "
        "number of markers."
    )
    return Table("Each marker's own difference", pd.DataFrame(rows, columns=columns), caption)
