"""A patient among the cohort, on its curves, and projected."""

from dataclasses import replace

import numpy as np

from dps_core.cohort.cohort import Marker
from dps_core.evaluation.patient.influence import FollowUp
from dps_core.evaluation.patient.outlook import Course, Outlook
from dps_core.figures import theme
from dps_core.figures.card.text import forecast_warning
from dps_core.figures.patient.panels import (
    FIXED_AXIS,
    TEMPLATE_SPEC,
    Panel,
    Spec,
    band,
    line,
    listed,
    panel_grid,
    stripe,
)
from dps_core.figures.patient.words import name_of
from dps_core.figures.theme import BLUE, FAINT, INK, MUTED, VERMILION, plain, translucent
from dps_core.model.base import SUFFIXES, ProgressionModel
from dps_core.records import Floats

PANELS_A_PAGE = 12

_SMOOTHING_YEARS = 0.4
_LEAST_SPAN = 0.5  # of the cohort's usual range, so that noise does not look like change
_RESULT = {"color": INK, "size": 7, "line": {"color": "white", "width": 1}}


def place_height(model: ProgressionModel) -> int:
    return 64 + max(20 * len(model.cohort.densities), 44)


def among_cohort(outlook: Outlook) -> Spec:
    """A row for the patient's score with its interval, and one for the scores of each diagnosis."""
    summary, score = outlook.model.cohort, outlook.score
    colours, grid = theme.diagnosis_colours(summary.diagnoses), np.array(summary.score_grid)[::2]
    data, rows = [], {0.4: "<b>Patient</b>"}
    for place, each in enumerate(summary.densities, 1):
        colour = colours.get(each.diagnosis or "", MUTED)
        heights = 0.92 * np.array(each.density[::2]) / (max(each.density) or 1)
        data.append(band(grid, 0 * grid - place, heights - place, "", translucent(colour, 0.55)))
        rows[0.3 - place] = plain(each.diagnosis or "Cohort")
    patient = _results([score.value], [0.4], "Patient", "%{x:.1f}")
    patient["marker"] = _RESULT | {"size": 13, "symbol": "diamond"}
    patient["error_x"] = _whiskers([score.value], [score.low], [score.high], INK)
    title = {"text": outlook.model.score_label, "standoff": 2, "font": {"size": 11}}
    layout = {
        "template": TEMPLATE_SPEC,
        "height": place_height(outlook.model),
        "margin": {"l": 56, "r": 8, "t": 4, "b": 38},
        "showlegend": False,
        "shapes": [stripe(score.low, score.high, "", translucent(INK, 0.12)) | {"yref": "paper"}],
        "xaxis": FIXED_AXIS | {"title": title, "nticks": 8},
        "yaxis": {
            "fixedrange": True,
            "range": [-len(summary.densities) - 0.1, 0.8],
            "tickvals": list(rows),
            "ticktext": list(rows.values()),
            "ticks": "",
            "showline": False,
            "showgrid": False,
        },
    }
    return {"data": [*data, patient], "layout": layout}


def drawn_markers(outlook: Outlook, page: int) -> list[int]:
    """The places of a page of markers. Those with results come first."""
    measured, places = set(outlook.measured), range(len(outlook.model.markers))
    return sorted(places, key=lambda at: at not in measured)[page * PANELS_A_PAGE :][:PANELS_A_PAGE]


def projections(
    outlook: Outlook,
    follow_up: FollowUp | None,
    markers: list[int],
    *,
    columns: int = 3,
    row_height: int = 208,
) -> Spec:
    """A panel for each of `markers`, given by place."""
    model, ages = outlook.model, outlook.ages
    panels = [
        _projected_levels(outlook, index)
        if model.levels_of(model.marker_names[index])
        else _projection(outlook, index, follow_up)
        for index in markers
    ]
    x_range = (ages[0] - 0.04 * np.ptp(ages), ages[-1])
    return panel_grid(panels, outlook.time_title, x_range, columns, _height(row_height, panels))


def on_curves(
    outlook: Outlook, markers: list[int], columns: int = 3, row_height: int = 208
) -> Spec:
    """Each marker's curve, with the patient's results at the scores of their visits."""
    model, score, subtype = outlook.model, outlook.score, outlook.subtype
    course, whose = Course.of(model, subtype), f"subtype {subtype}" if subtype else "the cohort"
    scores = outlook.staged[model.score_column].to_numpy()
    lowest, highest = (outlook.staged[model.score_column + end] for end in list(SUFFIXES)[1:])
    ends = min(course.scores[0], lowest.min()), max(course.scores[-1], highest.max())
    panels = []
    for index in markers:
        marker = model.markers[index]
        values = outlook.patient.visits[marker.name].to_numpy()
        known = np.isfinite(values)
        interval = stripe(score.low, score.high, "The stage now", translucent(BLUE, 0.2))
        if chances := course.chances.get(marker.name):
            panel = _levels(marker, course.scores, chances, scores[known], values[known])
            panels.append(replace(panel, shapes=[interval]))
            continue
        low, middle, high = course.bands[marker.name]
        curve = model.typical_values(marker.name, course.scores, subtype)
        middle = middle if curve is None else curve
        results = _results(scores[known], values[known], "This patient", "%{y}")
        traces = [
            band(course.scores, low, high, f"90% of {whose}", translucent(FAINT, 0.3)),
            line(course.scores, middle, f"{whose.capitalize()}'s curve", color=MUTED, width=2),
            results | {"mode": "lines+markers", "line": {"color": INK, "width": 1}},
        ]
        panels.append(
            Panel(name_of(marker), _subtitle(marker, known.any()), traces, shapes=[interval])
        )
    return panel_grid(panels, model.score_label, ends, columns, _height(row_height, panels))


def _height(row_height: int, panels: list[Panel]) -> int:
    return row_height if len(panels) > 2 else round(1.5 * row_height)


def _projection(outlook: Outlook, index: int, follow_up: FollowUp | None) -> Panel:
    marker, visits, ages = outlook.model.markers[index], outlook.patient.visits, outlook.ages
    drawn = _smoothed(ages, outlook.bands[:, index]).T
    ahead, bands = ages[outlook.now :], drawn[:, outlook.now :]
    median = line(ages, drawn[2], "Median", color=BLUE, width=2) | {
        "hoverinfo": "all",
        "customdata": [listed(row) for row in outlook.bands[:, index, ::2]],
        "hovertemplate": "At %{x:.1f}: %{customdata[1]:.3~r} "
        "(%{customdata[0]:.3~r} to %{customdata[2]:.3~r})<extra></extra>",
    }
    traces = [
        band(ahead, bands[0], bands[4], "90% band", translucent(BLUE, 0.14)),
        band(ahead, bands[1], bands[3], "50% band", translucent(BLUE, 0.26)),
        median,
    ]
    shown = [bands.min(), bands.max(), *drawn[2], *visits[marker.name].dropna()]
    for each in follow_up.comparisons if follow_up else ():
        if each.marker == marker:
            shown += each.projected
            middle, low, high = ([value] for value in each.projected)
            trace = _results(ahead[:1], middle, "Earlier projection", "Projected %{y:.3~r}")
            trace["marker"] = {"color": VERMILION, "symbol": "circle-open", "size": 9}
            traces.append(trace | {"error_y": _whiskers(middle, low, high, VERMILION)})
    known = visits[marker.name].notna().to_numpy()
    if known.any():
        results = visits["age"].to_numpy()[known], visits[marker.name].to_numpy()[known]
        traces.append(_results(*results, "Result", "At %{x:.1f}: %{y}"))
    return Panel(
        name_of(marker),
        _subtitle(marker, known.any()),
        traces,
        forecast_warning(outlook.model, marker),
        _extrapolated(outlook),
        _y_range(np.array(shown), outlook.model.cohort.usual_ranges.get(marker.name)),
    )


def _extrapolated(outlook: Outlook) -> list[Spec]:
    start, end = max(outlook.supported_until, outlook.ages[outlook.now]), outlook.ages[-1]
    return [stripe(start, end, "Extrapolated", translucent(FAINT, 0.22))] if start < end else []


def _projected_levels(outlook: Outlook, index: int) -> Panel:
    marker, ahead = outlook.model.markers[index], outlook.ages[outlook.now :]
    rows = [outlook.level_chances(index, row) for row in range(outlook.now, len(outlook.ages))]
    chances = _smoothed(ahead, np.array([list(row.values()) for row in rows])).T
    results = outlook.patient.visits[["age", marker.name]].dropna().to_numpy().T
    panel = _levels(marker, ahead, dict(zip(rows[-1], chances, strict=True)), *results)
    warning = forecast_warning(outlook.model, marker)
    return replace(panel, warning=warning, shapes=_extrapolated(outlook))


def _levels(
    marker: Marker,
    x: Floats,
    chances: dict[str, Floats],
    results_x: Floats,
    results: Floats,
) -> Panel:
    """The chances of the levels, stacked and each named in its area, under the results."""
    levels, shares = list(chances), np.array(list(chances.values()))
    shares *= 100 / shares.sum(axis=0)
    traces = []
    for place, (share, top) in enumerate(zip(shares, shares.cumsum(axis=0), strict=True)):
        shade = translucent(BLUE, 0.1 + 0.55 * place / max(len(levels) - 1, 1))
        hover = f"Chance of {levels[place]}: %{{customdata:.0f}}%<extra></extra>"
        edge = {"hoverinfo": "all", "customdata": listed(share), "hovertemplate": hover}
        traces += [
            band(x, top - share, top, None, shade),
            line(x, top, None, color="white", width=1) | edge,
        ]
        inner = slice(len(x) // 8, len(x) - len(x) // 8)
        widest = inner.start + share[inner].argmax()
        if share[widest] > 10:
            label = line(x[[widest]], (top - share / 2)[[widest]], None)
            traces.append(label | {"mode": "text", "text": [f"<b>{levels[place]}</b>"]})
    if len(results):
        dots = _results(results_x, np.full(len(results), 108), "Result", "%{text}")
        texts = [f"{value:g}" for value in results]
        traces.append(dots | {"mode": "markers+text", "text": texts, "textposition": "top center"})
    subtitle = "% for each level" if len(results) else "%, not measured"
    return Panel(name_of(marker), subtitle, traces, y_range=(0, 136), y_ticks=(0, 25, 50, 75, 100))


def _subtitle(marker: Marker, measured: bool) -> str:
    return " · ".join(filter(None, [marker.unit, "not measured" * (not measured)]))


def _y_range(values: Floats, usual: tuple[float, float] | None) -> tuple[float, float]:
    low, high = values.min(), values.max()
    if usual:
        # A skewed marker's usual range is mostly tail, so the widening has a limit.
        wanted = min(_LEAST_SPAN * (usual[1] - usual[0]), 3 * (high - low) or np.inf)
        extra = max(wanted - (high - low), 0)
        room_below, room_above = max(low - usual[0], 0), max(usual[1] - high, 0)
        below = min(max(extra / 2, extra - room_above), room_below)
        low, high = low - below, high + extra - below
    margin = 0.05 * (high - low) or 1.0
    return low - margin, high + margin


def _smoothed(ages: Floats, quantiles: Floats) -> Floats:
    """Local straight lines, since the quantiles of a whole score move in steps."""
    gaps = ages - ages[:, None]
    near = np.exp(-0.5 * (gaps / _SMOOTHING_YEARS) ** 2)
    first, second = ((near * gaps**power).sum(axis=1, keepdims=True) for power in (1, 2))
    weights = near * (second + 1e-9 - gaps * first)
    smooth = weights @ quantiles / weights.sum(axis=1, keepdims=True)
    return smooth.clip(quantiles.min(axis=0), quantiles.max(axis=0))


def _results(x: Floats | list[float], y: Floats | list[float], name: str, hover: str) -> Spec:
    return {
        "x": listed(np.array(x)),
        "y": listed(np.array(y)),
        "mode": "markers",
        "name": name,
        "marker": _RESULT,
        "cliponaxis": False,
        "hovertemplate": f"{hover}<extra></extra>",
    }


def _whiskers(middle: list[float], low: list[float], high: list[float], colour: str) -> Spec:
    above, below = np.subtract(high, middle), np.subtract(middle, low)
    return {"array": listed(above), "arrayminus": listed(below), "color": colour, "thickness": 1.5}
