"""A grid of small panels, as plain dictionaries: plotly's own objects are too slow to rebuild
at each keystroke.
"""

from dataclasses import dataclass, field
from math import ceil
from typing import Any

import numpy as np

from dps_core.figures.theme import TEMPLATE, VERMILION, plain
from dps_core.records import Floats

Spec = dict[str, Any]

FIXED_AXIS = {"fixedrange": True, "automargin": False}
TEMPLATE_SPEC = TEMPLATE.to_plotly_json()

_ABOVE, _BELOW, _LEGEND, _GAP = 26, 48, 30, 0.2


@dataclass(frozen=True)
class Panel:
    title: str
    traces: list[Spec]
    warning: str = ""
    shapes: list[Spec] = field(default_factory=list)  # x in data, y from 0 to 1


def panel_grid(
    panels: list[Panel], x_title: str, x_range: tuple[float, float], columns: int, row_height: int
) -> Spec:
    """The first trace of each name gives the legend its entry."""
    columns = min(columns, len(panels))
    rows = ceil(len(panels) / columns)
    inner = rows * row_height - _ABOVE - _BELOW
    layout: Spec = {
        "template": TEMPLATE_SPEC,
        "height": rows * row_height + _LEGEND,
        "margin": {"l": 44, "r": 8, "t": _ABOVE + _LEGEND, "b": _BELOW, "autoexpand": False},
        "legend": {"y": 1 + _ABOVE / inner, "itemclick": False, "itemdoubleclick": False},
        "annotations": [],
        "shapes": [],
    }
    data, named = [], {None}
    for index, panel in enumerate(panels):
        row, column = divmod(index, columns)
        x, y = (f"{axis}{index + 1 if index else ''}" for axis in "xy")
        left, top = column / (columns - _GAP), 1 - row * row_height / inner
        bottom = max(0.0, top - (row_height - _ABOVE - _BELOW) / inner)
        layout[f"xaxis{x[1:]}"] = FIXED_AXIS | {
            "domain": [left, min(1.0, left + (1 - _GAP) / (columns - _GAP))],
            "anchor": y,
            "range": x_range,
            "title": {"text": x_title, "font": {"size": 11}, "standoff": 2},
        }
        layout[f"yaxis{y[1:]}"] = FIXED_AXIS | {"domain": [bottom, top], "anchor": x, "nticks": 5}
        layout["annotations"] += _headings(panel, x, y)
        layout["shapes"] += [{**each, "xref": x, "yref": f"{y} domain"} for each in panel.shapes]
        for trace in panel.traces:
            data.append(
                trace | {"xaxis": x, "yaxis": y, "showlegend": trace.get("name") not in named}
            )
            named.add(trace.get("name"))
    return {"data": data, "layout": layout}


def line(x: Floats, y: Floats, name: str | None, **style: Any) -> Spec:
    trace = {"x": listed(x), "y": listed(y), "mode": "lines", "hoverinfo": "skip", "line": style}
    return trace | ({"name": name} if name else {})


def band(x: Floats, low: Floats, high: Floats, name: str, colour: str) -> Spec:
    outline = line(np.r_[x, x[::-1]], np.r_[low, high[::-1]], name, width=0)
    return outline | {"fill": "toself", "fillcolor": colour}


def stripe(start: float, end: float, colour: str) -> Spec:
    """A shape over the whole height of a panel."""
    place = {"x0": start, "x1": end, "y0": 0, "y1": 1}
    return place | {"type": "rect", "fillcolor": colour, "line": {"width": 0}, "layer": "below"}


def listed(values: Floats) -> list[float]:
    return [float(f"{value:.5g}") for value in np.asarray(values).tolist()]


def _headings(panel: Panel, x: str, y: str) -> list[Spec]:
    corner = {"xref": f"{x} domain", "yref": f"{y} domain", "x": 0, "y": 1, "xanchor": "left"}
    title = corner | {"text": f"<b>{plain(panel.title)}</b>", "yanchor": "bottom", "yshift": 2}
    warning = corner | {
        "text": panel.warning,
        "yanchor": "top",
        "bgcolor": "#fff4d6",
        "bordercolor": VERMILION,
        "font": {"size": 10},
    }
    return [title, warning] if panel.warning else [title]
