"""Laying out a figure: a panel for each marker, many lines in one, and a footnote."""

from collections.abc import Sequence
from math import ceil, log10
from typing import Any

import numpy as np
import plotly.graph_objects as go

from dps_core.figures.theme import MUTED, new_figure, plain
from dps_core.records import Floats, Ints

_PANEL_HEIGHT = 200
_GAP = 88  # between rows: one panel's axis title and the next one's name
_TOP, _BOTTOM = 64, 64


def panel_figure(titles: Sequence[str], x_title: str, y_titles: Sequence[str] = ()) -> go.Figure:
    """Panels in rows, all with one x range. Put a trace in one with `**in_panel(index)`."""
    columns = 2 if len(titles) in (2, 4) else min(len(titles), 3)
    rows = ceil(len(titles) / columns)
    height = rows * _PANEL_HEIGHT + (rows - 1) * _GAP
    layout: dict[str, Any] = {}
    for index in range(len(titles)):
        suffix = _suffix(index)
        layout[f"xaxis{suffix}"] = {"title": {"text": x_title}, "matches": "x" if index else None}
        layout[f"yaxis{suffix}"] = {"title": {"text": plain(y_titles[index]) if y_titles else ""}}
    names = [
        {
            "text": f"<b>{plain(title)}</b>",
            "xref": f"x{_suffix(index)} domain",
            "yref": f"y{_suffix(index)} domain",
            **{"x": 0, "y": 1, "xanchor": "left", "yanchor": "bottom", "font": {"size": 13}},
        }
        for index, title in enumerate(titles)
    ]
    grid = {"rows": rows, "columns": columns, "pattern": "independent", "xgap": 0.24}
    return new_figure(
        grid=grid | {"ygap": _GAP / (_PANEL_HEIGHT + _GAP)},
        height=height + _TOP + _BOTTOM,
        margin={"t": _TOP, "b": _BOTTOM},
        legend={"y": 1 + 30 / height},
        annotations=names,
        **layout,
    )


def add_footnote(figure: go.Figure, text: str) -> None:
    """Small print in the bottom right corner, after any that is there."""
    figure.update_layout(
        title={
            "text": " · ".join(filter(None, [figure.layout.title.text, text])),
            "font": {"size": 11, "color": MUTED},
            **{"x": 1, "y": 0, "xanchor": "right", "yanchor": "bottom", "pad": {"r": 8, "b": 5}},
        },
        margin={"b": _BOTTOM},
    )


def in_panel(index: int) -> dict[str, str]:
    return {"xaxis": f"x{_suffix(index)}", "yaxis": f"y{_suffix(index)}"}


def steps_shape(
    x: Floats, y: Floats, starts: Ints, index: int, colour: str, group: str, width: float = 0.9
) -> dict[str, Any]:
    """Lines from each point of `starts` to the next point, in a panel and a legend group.

    They are one SVG path. A trace has a path for each gap, and takes three times as long to draw.
    """
    x, y = (each.round(4 - ceil(log10(np.ptp(each) or 1))) for each in (x, y))
    lifted = np.diff(starts, prepend=-2) > 1
    steps = zip(
        *(each.tolist() for each in (lifted, x[starts], y[starts], x[starts + 1], y[starts + 1])),
        strict=True,
    )
    return {
        "type": "path",
        "path": "".join(f"M{a},{b}L{c},{d}" if up else f"L{c},{d}" for up, a, b, c, d in steps),
        "xref": f"x{_suffix(index)}",
        "yref": f"y{_suffix(index)}",
        "line": {"color": colour, "width": width},
        "layer": "below",  # plotly does not erase a shape in "between" when the legend hides it
        "legendgroup": group,
    }


def add_shapes(figure: go.Figure, shapes: Sequence[dict[str, Any]]) -> None:
    """Those of `steps_shape`. They lie under the grid, so it goes."""
    figure.update_layout(shapes=shapes).update_yaxes(showgrid=False)


def _suffix(index: int) -> str:
    return str(index + 1) if index else ""
