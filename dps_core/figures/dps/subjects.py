"""The subjects against the curves (the paper's Fig. 2), and what the curves leave over."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from dps_core.dps.scored import Scored
from dps_core.figures import theme
from dps_core.figures.dps.curves import SCORE_TITLE, curve_trace, marker_panels, short_name
from dps_core.figures.dps.highlight import highlight_trace
from dps_core.figures.dps.sample import own_up, padded, reach, shown_subjects
from dps_core.figures.panels import add_shapes, in_panel, panel_figure, steps_shape
from dps_core.figures.sections import Chart
from dps_core.records import Floats, Ints

_MAX_VALUES = 30_000
_MAX_DOTS = 20_000
_DOT_LAYERS = 6  # dots within one shape do not darken each other
_DOT_LENGTH = 0.012  # of the axis
_RESIDUAL_BINS = 12
NO_DIAGNOSIS = "No diagnosis"


def trajectories_chart(scored: Scored) -> Chart:
    model, shown = scored.model, shown_subjects(scored, _MAX_VALUES)
    visits = np.flatnonzero(np.isin(scored.rows, shown))
    ends = reach(scored.scores[visits])
    figure, panels = marker_panels(model), range(len(model.markers))
    colours, shapes, traces, used = _colours(model.cohort.diagnoses), [], [], set[str]()
    for index, values in enumerate(scored.values(visits).T):
        known = visits[np.isfinite(values)]
        x, y, rows = scored.scores[known], values[np.isfinite(values)], scored.rows[known]
        for group, starts in _by_diagnoses(scored, known, np.flatnonzero(np.diff(rows) == 0), 1):
            shapes.append(steps_shape(x, y, starts, index, _pale(colours[group]), group))
            used.add(group)
        alone = np.flatnonzero(np.bincount(rows)[rows] == 1)
        for group, own in _by_diagnoses(scored, known, alone, 0):
            shapes.append(_dots(x[own], y[own], ends, index, _pale(colours[group]), group))
            used.add(group)
        traces.append(_unseen_points(x, y, rows, index, "value"))
    figure.add_traces(traces)
    figure.add_traces(
        [curve_trace(model, index, np.linspace(ends[0], ends[1], 160)) for index in panels]
    )
    figure.add_traces([highlight_trace(**in_panel(index)) for index in panels])
    add_shapes(figure, shapes + _legend(used, colours))
    figure.update_layout(xaxis_range=padded(ends))
    coloured = ", coloured by the diagnoses at each end of a step" if model.cohort.diagnoses else ""
    caption = (
        f"Each line joins one subject's visits{coloured}. A dot is a subject with one value."
        f"{own_up(figure, shown, scored)} (The paper's Fig. 2.)"
    )
    return Chart("trajectories", "Each marker against the score", figure, caption)


def _colours(diagnoses: tuple[str, ...]) -> dict[str, str]:
    if not diagnoses:
        return {"Subjects": theme.BLUE}
    return theme.transition_colours(diagnoses) | {NO_DIAGNOSIS: theme.FAINT}


def _group(diagnoses: tuple[str, ...], first: int, last: int) -> str:
    if max(first, last) < 0:
        return NO_DIAGNOSIS if diagnoses else "Subjects"
    first, last = (stage if stage >= 0 else max(first, last) for stage in (first, last))
    return theme.transition_label(diagnoses[first], diagnoses[last])


def _pale(colour: str) -> str:
    return theme.translucent(colour, 0.5)


def _legend(groups: set[str], colours: dict[str, str]) -> list[dict[str, Any]]:
    """Entries of their own, since a thin, pale line is no key to its colour."""
    key = {"type": "line", "xref": "paper", "yref": "paper", "x0": 0, "x1": 0, "y0": 0, "y1": 0}
    return [
        key
        | {"name": theme.plain(name), "legendgroup": name, "showlegend": True, "legendrank": 1}
        | {"line": {"color": colour, "width": 3}}
        for name, colour in colours.items()
        if name in groups
    ]


def _by_diagnoses(scored: Scored, visits: Ints, starts: Ints, step: int) -> list[tuple[str, Ints]]:
    """`starts`, grouped by the diagnoses there and `step` visits later. The largest group is first,
    so that it hides no other."""
    diagnoses, stages = scored.model.cohort.diagnoses, scored.stages[visits] + 1
    size = len(diagnoses) + 1
    codes, kind = np.unique(stages[starts] * size + stages[starts + step], return_inverse=True)
    groups = np.array([_group(diagnoses, code // size - 1, code % size - 1) for code in codes], str)
    found = [(group, starts[(groups == group)[kind]]) for group in dict.fromkeys(groups.tolist())]
    return sorted(found, key=lambda each: -len(each[1]))


def _dots(
    x: Floats, y: Floats, ends: Floats, index: int, colour: str, group: str
) -> dict[str, Any]:
    """Short, thick dashes in one shape, since each marker would be an element of the page."""
    dashes = (x[:, None] + _DOT_LENGTH * np.ptp(ends) * np.array([-0.5, 0.5])).ravel()
    return steps_shape(dashes, y.repeat(2), 2 * np.arange(len(x)), index, colour, group, width=3.5)


def _unseen_points(x: Floats, y: Floats, rows: Ints, index: int, what: str) -> go.Scatter:
    """They take the clicks, which shapes do not."""
    return go.Scatter(
        x=x.astype(np.float32),
        y=y.astype(np.float32),
        customdata=rows.astype(np.int32),
        mode="none",
        hoveron="points",
        showlegend=False,
        hovertemplate="Score %{x:.1f}, " + what + " %{y:.4~g}<extra></extra>",
        **in_panel(index),
    )


def residuals_chart(scored: Scored) -> Chart:
    markers = scored.model.markers
    shown = shown_subjects(scored, _MAX_DOTS)
    drawn = np.isin(scored.rows, shown)
    units = [f"Residual, {'log ' * m.log}{m.unit}".rstrip(", ") for m in markers]
    figure = panel_figure([short_name(marker) for marker in markers], SCORE_TITLE, units)
    ends, colour, shapes = reach(scored.scores[drawn]), theme.translucent(theme.BLUE, 0.25), []
    for index, residuals in enumerate(scored.residuals(slice(None)).T):
        known = np.isfinite(residuals)
        x, y, rows = (each[known & drawn] for each in (scored.scores, residuals, scored.rows))
        shapes += [
            _dots(x[layer::_DOT_LAYERS], y[layer::_DOT_LAYERS], ends, index, colour, "dots")
            for layer in range(min(_DOT_LAYERS, len(x)))
        ]
        mean = _running_mean(scored.scores[known], residuals[known])
        mean.update(legendgroup=mean.name, showlegend=index == 0, **in_panel(index))
        figure.add_traces([_unseen_points(x, y, rows, index, "residual"), mean])
    add_shapes(figure, shapes)
    figure.add_traces([highlight_trace(**in_panel(index)) for index in range(len(markers))])
    figure.update_yaxes(zeroline=True, zerolinecolor=theme.INK, zerolinewidth=1)
    figure.update_layout(xaxis_range=padded(ends))
    caption = (
        "Each value minus its curve. A mean that bends away from zero shows where a sigmoid does "
        "not suit the marker, or where it meets a floor or ceiling; a funnel suggests a log "
        f"scale. Whole-number scores make stripes.{own_up(figure, shown, scored)}"
    )
    return Chart("residuals", "Residuals", figure, caption)


def _running_mean(scores: Floats, residuals: Floats) -> go.Scatter:
    bins = np.array_split(np.argsort(scores), np.clip(len(scores) // 20, 1, _RESIDUAL_BINS))
    return go.Scatter(
        x=[scores[visits].mean() for visits in bins if len(visits)],
        y=[residuals[visits].mean() for visits in bins if len(visits)],
        mode="lines",
        line={"color": theme.VERMILION, "width": 2.5},
        name="Mean of all visits",
        hoverinfo="skip",
    )
