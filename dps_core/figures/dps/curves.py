"""The fitted curves: on one scale (the paper's Fig. 5a), in their units, and refitted (Fig. 3)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import plotly.graph_objects as go
from plotly.colors import sample_colorscale

from dps_core.cohort.cohort import Marker
from dps_core.dps.model import DpsModel
from dps_core.dps.ordering import Ordering, replicates_of
from dps_core.dps.results.effects import seen_values
from dps_core.dps.results.identifiability import has_run_off
from dps_core.dps.results.timeline import Timeline, diagnosis_scores
from dps_core.figures import theme
from dps_core.figures.numbers import number
from dps_core.figures.panels import in_panel, panel_figure
from dps_core.figures.sections import Chart
from dps_core.figures.theme import new_figure, plain
from dps_core.records import Floats

SCORE_TITLE = "Disease progression score"
IN_YEARS = "-in-years"
"""Ends the name of a chart whose axis is in years."""

_MAX_REPLICATE_LINES = 1000  # each is an element of the page
_STAGED = "The densities are of scores as staging gives them, not of the least-squares ones. "
_LEVEL_COLOURS = [theme.BLUE, theme.GREEN, theme.ORANGE, theme.WINE]


@dataclass(frozen=True)
class Axis:
    """What a figure is drawn against: the score, or its years on a `timeline` that has some."""

    model: DpsModel
    timeline: Timeline | None = None

    @property
    def ends(self) -> Floats:
        """The lowest and highest scores that are drawn."""
        return self.timeline.span if self.timeline else np.array(self.model.cohort.usual_scores)

    def scores(self, points: int = 160) -> Floats:
        """Evenly spread along the axis."""
        first, last = self.at(self.ends)
        even = np.linspace(first, last, points)
        return self.timeline.scores_at(even) if self.timeline else even

    def at(self, scores: Floats) -> Floats:
        return self.timeline.years(scores) if self.timeline else scores

    @property
    def word(self) -> str:
        return "Year" if self.timeline else "Score"

    @property
    def title(self) -> str:
        return f"Years from {plain(self.timeline.label)}" if self.timeline else SCORE_TITLE

    @property
    def short_title(self) -> str:
        return "Years from the reference" if self.timeline else SCORE_TITLE

    def chart(self, name: str, title: str, figure: go.Figure, caption: str, source: str) -> Chart:
        if self.timeline is None:
            return Chart(name, title, figure, f"{caption} (The paper's {source}.)")
        caption += f" Years are those that a typical subject takes from {self.timeline.label}."
        if (self.ends != self.model.cohort.usual_scores).any():
            low, high = (number(end, 1) for end in self.ends)
            caption += f" Only scores from {low} to {high} have years, and are drawn."
        return Chart(name + IN_YEARS, f"{title}, in years", figure, caption)


def short_name(marker: Marker) -> str:
    return marker.label or marker.name


def curve_names(model: DpsModel, weak: tuple[str, ...]) -> dict[str, str]:
    """By marker, with what is wrong with its curve."""
    names = {}
    for marker, curve in zip(model.markers, model.curves, strict=True):
        run_off = model.method == "paper" and has_run_off(curve, model.cohort.usual_scores)
        remark = " (weak)" if marker.name in weak else " (no plateau)" * run_off
        names[marker.name] = short_name(marker) + remark
    return names


def level_names(model: DpsModel, marker: str) -> list[str]:
    names = [f"{level:g}" for level in model.levels_of(marker)]
    if model.estimates.design.scales[marker].limits[1] == np.inf:
        names[-1] += " or more"
    return names


def drawn_levels(model: DpsModel, marker: str) -> range:
    """The places of its levels that get a line. Of two, one says all."""
    count = len(model.levels_of(marker))
    return range(count == 2, count)


def level_colours(count: int) -> list[str]:
    return sample_colorscale(_LEVEL_COLOURS, count) if count > 2 else [theme.BLUE] * count


def mean_title(model: DpsModel, marker: Marker) -> str:
    """Of an axis with the marker's typical values."""
    levels = model.levels_of(marker.name)
    return ("Chance of 1" if levels == (0, 1) else "Mean level") if levels else marker.unit


def marker_panels(model: DpsModel, x_title: str, *, chances: bool = False) -> go.Figure:
    """For typical values; or, with `chances`, for a discrete marker's chance of each level."""
    titles = [mean_title(model, marker) for marker in model.markers]
    layout: dict[str, Any] = {}
    for index, name in enumerate(model.marker_names):
        axis = f"yaxis{index + 1}"
        if chances and (levels := model.levels_of(name)):
            titles[index] = f"Chance of {'each level' if levels[2:] else f'{levels[1]:g}'}"
            layout[axis] = {"range": [-0.04, 1.12], "tickformat": ".0%", "dtick": 0.25}
        elif model.curves[index].log:
            layout[axis] = {"type": "log", "dtick": "D2", "minorloglabels": "complete"}
    names = [short_name(marker) for marker in model.markers]
    return panel_figure(names, x_title, titles).update_layout(layout)


def curve_traces(axis: Axis, index: int) -> list[go.Scatter]:
    """A marker's typical value; or, for a discrete one, a named line for each level's chance."""
    model, scores = axis.model, axis.scores()
    name = model.marker_names[index]
    shared: dict[str, Any] = {"x": axis.at(scores), "hoverinfo": "skip", "legendgroup": "curve"}
    shared |= in_panel(index)
    shared |= {"name": "Fitted curve", "mode": "lines", "showlegend": False}
    line = {"color": theme.INK, "width": 2.5}
    if not (levels := model.levels_of(name)):
        return [go.Scatter(y=seen_values(model, name, scores), line=line, **shared)]
    chances, traces = model.level_chances(name, scores), []
    if len(levels) == 2:
        return [go.Scatter(y=chances[:, 1], line=line, **shared)]
    for chance, text, colour in zip(
        chances.T, level_names(model, name), level_colours(len(levels)), strict=True
    ):
        traces.append(go.Scatter(y=chance, line=line | {"color": colour}, **shared))
        top = int(np.clip(chance.argmax(), 8, len(scores) - 9))
        label = {"x": shared["x"][[top]], "y": chance[[top]] + 0.07, "mode": "text"}
        font = {"color": colour, "weight": "bold"}
        traces.append(go.Scatter(text=[text], textfont=font, **shared | label))
    return traces


def highlight_trace(**placement: Any) -> go.Scatter:
    """Empty, and waiting for a chosen subject. Such traces are the last of their figure."""
    return go.Scatter(
        x=[],
        y=[],
        mode="lines+markers",
        line={"color": "black", "width": 2},
        marker={"symbol": "diamond", "size": 10, "color": "#f0e442", "line_width": 1.5},
        marker_line_color=theme.INK,
        name="Chosen subject",
        showlegend=False,
        hoverinfo="skip",
        connectgaps=True,
        **placement,
    )


def dynamics_chart(model: DpsModel, timeline: Timeline | None = None) -> Chart:
    axis, summary, ordering = Axis(model, timeline), model.cohort, Ordering.by_inflection(model)
    ends = axis.at(axis.ends)
    change = {"title": "Change, as a share of the marker's range", "tickformat": ".0%"}
    figure = new_figure(
        height=max(540, 20 * (len(model.markers) + len(summary.densities)) + 160),
        xaxis={"title": axis.title, "anchor": "y2", "range": ends},
        yaxis={"domain": [0.3, 1], "range": [-0.03, 1.03], **change},
        yaxis2={"domain": [0, 0.24], "title": "Density", "rangemode": "tozero", "nticks": 3},
        legend={"orientation": "v", "x": 1.01, "y": 1, "yanchor": "top"},
        legend_groupclick="toggleitem",
    )
    figure.add_traces([*_scaled_curves(axis, ordering), *_densities(axis)])
    figure.add_trace(highlight_trace(yaxis="y2", cliponaxis=False))
    marks = _thresholds(axis)
    crowded = bool((np.abs(np.diff([*marks.values()])) < np.ptp(ends) / 6).any())
    for place, (name, x) in enumerate(marks.items()):
        dotted = {"color": theme.MUTED, "dash": "dot", "width": 1.5}
        figure.add_shape(type="line", x0=x, x1=x, y0=0, y1=1, yref="paper", line=dotted)
        figure.add_annotation(
            text=f"{plain(name)}: {number(x, 1)}",
            **{"x": x, "y": 1, "yref": "paper", "yanchor": "bottom"},
            yshift=15 * (place % 2) * crowded,
        )
    lines = "best separate neighbouring diagnoses"
    if timeline:
        lines = "mark where half of subjects have a diagnosis"
    caption = (
        "Each marker's typical change from its value at the lowest scores, as a share of the range "
        "of its values in the cohort. A noisy marker has a wide range, and so stays low. A dot "
        "marks the fastest change"
        + " (or halfway, for a marker with few levels)"
        * any(map(model.levels_of, model.marker_names))
        + ". "
        + "Weak markers are thin and dotted, and listed last. " * bool(ordering.weak)
        + "Curves are averaged over the subtypes. " * bool(model.subtypes)
        + _STAGED * (model.method == "paper")
        + "Below are the cohort's visits."
        + f" Vertical lines {lines}." * bool(marks)
    )
    return axis.chart("dynamics", "How the markers change", figure, caption, "Fig. 5a")


def _thresholds(axis: Axis) -> dict[str, float]:
    """By label, their places on the axis."""
    summary = axis.model.cohort
    cuts = zip(pairwise(summary.diagnoses), summary.thresholds, strict=True)
    scores = {" | ".join(names): score for names, score in cuts if score is not None}
    if axis.timeline:
        scores = diagnosis_scores(axis.model)
    places = axis.at(np.array([*scores.values()]))
    return {name: x for name, x in zip(scores, places, strict=True) if np.isfinite(x)}


def _scaled_curves(axis: Axis, ordering: Ordering) -> list[go.Scatter]:
    model, names, traces = axis.model, curve_names(axis.model, ordering.weak), []
    for name, point in ordering.scores.items():
        index, weak = model.marker_names.index(name), name in ordering.weak
        dotted = not (weak or ordering.beyond[name]) and axis.ends[0] <= point <= axis.ends[1]
        scores = np.union1d(axis.scores(), [point] if dotted else [])
        values = seen_values(model, name, np.append(scores, model.cohort.usual_scores))
        spanned = np.append(values, model.cohort.usual_ranges.get(name, ()))
        scale = np.log if model.curves[index].log and spanned.min() > 0 else np.asarray
        line = theme.series_style(index) | {"width": 2.5}
        trace = go.Scatter(
            x=axis.at(scores),
            y=np.abs(scale(values[:-2]) - scale(values[-2])) / (np.ptp(scale(spanned)) or 1),
            text=[f"{value:.3g}" for value in values[:-2]],
            name=plain(names[name]),
            mode="lines+markers" if dotted else "lines",
            line=line | {"width": 1.2, "dash": "dot"} if weak else line,
            legendgroup="markers",
            legendgrouptitle={"text": "Marker"},
            hovertemplate=axis.word + " %{x:.1f}: typically %{text}",
        )
        if dotted:
            trace.marker = {"size": 9 * (scores == point), "opacity": 1, "line_width": 0}
        traces.append(trace)
    return traces


def _densities(axis: Axis) -> list[go.Scatter]:
    summary = axis.model.cohort
    colours: dict[Any, str] = theme.diagnosis_colours(summary.diagnoses)
    scores = axis.scores()
    stretch = axis.timeline.rates(scores) if axis.timeline else 1.0
    return [
        go.Scatter(
            x=axis.at(scores),
            y=np.interp(scores, summary.score_grid, each.density) * stretch,
            yaxis="y2",
            name=f"{plain(each.diagnosis or 'All')} ({each.visits:,})",
            mode="lines",
            line={"color": (colour := colours.get(each.diagnosis, theme.MUTED)), "width": 1},
            fill="tozeroy",
            fillcolor=theme.translucent(colour, 0.3),
            legendgroup="visits",
            legendgrouptitle={"text": "Visits"},
            hoverinfo="name",
        )
        for each in summary.densities
    ]


def plain_curves_chart(model: DpsModel, timeline: Timeline | None = None) -> Chart:
    axis = Axis(model, timeline)
    figure = marker_panels(model, axis.short_title, chances=True)
    figure.add_traces([t for k in range(len(model.markers)) for t in curve_traces(axis, k)])
    return axis.chart(
        "curves", "Each marker against the score", figure, "In its own units.", "Fig. 2"
    )


def replicates_chart(model: DpsModel) -> Chart:
    everyone, scores = replicates_of(model), Axis(model).scores(50)
    shown, apart = everyone[: _MAX_REPLICATE_LINES // len(model.markers)], np.append(scores, np.nan)
    figure = marker_panels(model, SCORE_TITLE)
    looks = {
        "Bootstrap replicates": (shown, theme.translucent(theme.BLUE, 0.35), 0.8),
        "Fitted curve": ([model.curves], theme.INK, 2.5),
    }
    for index, name in enumerate(model.marker_names):
        limits = model.estimates.design.scales[name].limits
        for label, (fits, colour, width) in looks.items():
            values = np.concatenate([fit[index].values(apart) for fit in fits]).clip(*limits)
            figure.add_scatter(
                x=np.tile(apart, len(fits)).astype(np.float32),
                y=values.clip(*model.cohort.usual_ranges.get(name, limits)).astype(np.float32),
                name=label,
                mode="lines",
                line={"color": colour, "width": width},
                legendgroup=label,
                showlegend=index == 0,
                hoverinfo="skip",
                **in_panel(index),
            )
    count = f"{len(shown)} of the " * (len(shown) < len(everyone)) + str(len(everyone))
    caption = (
        f"Curves from {count} resamples of the subjects, each refitted and "
        "recalibrated. Where they fan out, the data say little. (The paper's Fig. 3.)"
    )
    return Chart("replicates", "Bootstrap replicates of the curves", figure, caption)
