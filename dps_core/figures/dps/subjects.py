"""The subjects against the curves (the paper's Fig. 2), and what the curves leave over."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from dps_core.dps.scored import Scored
from dps_core.figures import theme
from dps_core.figures.dps.curves import SCORE_TITLE, curve_trace, marker_panels, short_name
from dps_core.figures.dps.highlight import highlight_trace
from dps_core.figures.dps.sample import own_up, padded, reach, shown_subjects
from dps_core.figures.panels import in_panel, panel_figure
from dps_core.figures.sections import Chart
from dps_core.records import Floats, Ints

_MAX_VALUES = 45_000
_MAX_DOTS = 6000  # each is an element of the page, which a line's corners are not
_RESIDUAL_BINS = 12
NO_DIAGNOSIS = "No diagnosis"


def trajectories_chart(scored: Scored) -> Chart:
    model, shown = scored.model, shown_subjects(scored, _MAX_VALUES)
    visits = np.flatnonzero(np.isin(scored.rows, shown))
    ends = reach(scored.scores[visits])
    lines = [
        trace
        for index, values in enumerate(scored.values(visits).T)
        for trace in _polylines(scored, visits[np.isfinite(values)], index)
    ]
    figure, panels = marker_panels(model), range(len(model.markers))
    figure.add_traces(
        lines + _legend({trace.legendgroup for trace in lines}, model.cohort.diagnoses)
    )
    figure.add_traces([curve_trace(model, index, np.linspace(*ends, 160)) for index in panels])
    figure.add_traces([highlight_trace(**in_panel(index)) for index in panels])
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


def _legend(groups: set[str], diagnoses: tuple[str, ...]) -> list[go.Scatter]:
    """Entries of their own, since a thin, pale line is no key to its colour."""
    key: dict[str, Any] = {"x": [None], "y": [None], "mode": "lines"}
    return [
        go.Scatter(
            name=theme.plain(name), legendgroup=name, line={"color": colour, "width": 3}, **key
        )
        for name, colour in _colours(diagnoses).items()
        if name in groups
    ]


def _polylines(scored: Scored, visits: Ints, index: int) -> list[go.Scatter]:
    """One trace for each colour of line, and of dot, with gaps between subjects."""
    diagnoses, rows, stages = (
        scored.model.cohort.diagnoses,
        scored.rows[visits],
        scored.stages[visits],
    )
    values = scored.values(visits)[:, index]
    joined = rows[1:] == rows[:-1]
    alone = np.flatnonzero(np.bincount(rows)[rows] == 1)
    traces = []
    for starts, step in (np.flatnonzero(joined), 1), (alone, 0):
        ends = np.column_stack([stages[starts], stages[starts + step]])
        kinds, kind = np.unique(ends, axis=0, return_inverse=True)
        groups = np.array([_group(diagnoses, *pair) for pair in kinds], dtype=str)
        for group in dict.fromkeys(groups.tolist()):
            points = starts[(groups == group)[kind]]
            points = _with_gaps(points) if step else points
            colour = theme.translucent(_colours(diagnoses)[group], 0.5)
            trace = go.Scatter(
                x=_at(scored.scores[visits], points),
                y=_at(values, points),
                customdata=rows[points].astype(np.int32),
                mode="lines" if step else "markers",
                line={"color": colour, "width": 0.9},
                marker={"color": colour, "size": 4},
                legendgroup=group,
                showlegend=False,
                hovertemplate="Score %{x:.1f}, value %{y:.4~g}<extra></extra>",
                **in_panel(index),
            )
            traces.append(trace)
    return traces


def _with_gaps(starts: Ints) -> Ints:
    """The corners of the steps that begin at `starts`, with -1 after each unbroken run."""
    last = np.append(np.diff(starts) > 1, True)
    corners = np.column_stack([starts, starts + 1, np.full(len(starts), -1)])
    return corners[np.column_stack([np.ones(len(starts), bool), last, last])]


def _at(values: Floats, points: Ints) -> np.ndarray:
    return np.where(points < 0, np.nan, values[points]).astype(np.float32)


def residuals_chart(scored: Scored) -> Chart:
    markers = scored.model.markers
    shown = shown_subjects(scored, _MAX_DOTS)
    drawn = np.isin(scored.rows, shown)
    units = [f"Residual, {'log ' * m.log}{m.unit}".rstrip(", ") for m in markers]
    figure = panel_figure([short_name(marker) for marker in markers], SCORE_TITLE, units)
    for index, residuals in enumerate(scored.residuals(slice(None)).T):
        known = np.isfinite(residuals)
        dots = go.Scatter(
            x=scored.scores[known & drawn].astype(np.float32),
            y=residuals[known & drawn].astype(np.float32),
            customdata=scored.rows[known & drawn].astype(np.int32),
            mode="markers",
            marker={"color": theme.translucent(theme.BLUE, 0.35), "size": 4},
            name="Visits",
            hovertemplate="Score %{x:.1f}, residual %{y:.3~g}<extra></extra>",
        )
        for trace in dots, _running_mean(scored.scores[known], residuals[known]):
            trace.update(legendgroup=trace.name, showlegend=index == 0, **in_panel(index))
            figure.add_trace(trace)
    figure.add_traces([highlight_trace(**in_panel(index)) for index in range(len(markers))])
    figure.update_yaxes(zeroline=True, zerolinecolor=theme.INK, zerolinewidth=1)
    figure.update_layout(xaxis_range=padded(reach(scored.scores[drawn])))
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
