"""The look of every figure: one template, and colours that colour-blind readers can tell apart."""

import html
from collections.abc import Sequence
from itertools import combinations, cycle
from typing import Any

import plotly.graph_objects as go
from plotly.colors import find_intermediate_color, hex_to_rgb

FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"

INK = "#1c2733"  # text and fitted curves
MUTED = "#5b6775"  # secondary text and reference lines
FAINT = "#aab3bd"  # data in the background
GRID = "#e9edf1"

# After Okabe and Ito's palette; their yellow is too pale for a line on white.
BLUE, ORANGE, GREEN, VERMILION = "#0072b2", "#e69f00", "#009e73", "#d55e00"
PINK, SKY, WINE, INDIGO = "#cc79a7", "#56b4e9", "#882255", "#332288"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PINK, SKY, INDIGO, WINE)
DASHES = ("solid", "dash", "dot", "dashdot", "longdash")

SEQUENTIAL = [[0, "#f4f8fb"], [0.5, SKY], [1, "#08436b"]]
DIVERGING = [[0, BLUE], [0.5, "#f7f7f7"], [1, VERMILION]]

# Cool for the least affected, warm and dark for the most.
_DIAGNOSES = {
    1: (BLUE,),
    2: (BLUE, VERMILION),
    3: (BLUE, ORANGE, WINE),
    4: (BLUE, SKY, ORANGE, WINE),
    5: (BLUE, SKY, ORANGE, VERMILION, WINE),
}
_MANY_DIAGNOSES = (INDIGO, BLUE, SKY, GREEN, ORANGE, VERMILION, PINK, WINE)

_AXIS = {
    "automargin": True,
    "gridcolor": GRID,
    "linecolor": MUTED,
    "showline": True,
    "tickcolor": MUTED,
    "ticklen": 4,
    "ticks": "outside",
    "title": {"standoff": 8, "font": {"size": 13}},
    "zeroline": False,
}

TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": FONT, "size": 12, "color": INK},
        "colorway": PALETTE,
        "colorscale": {"sequential": SEQUENTIAL, "diverging": DIVERGING},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "margin": {"l": 56, "r": 16, "t": 36, "b": 48},
        "xaxis": {**_AXIS, "showgrid": False},
        "yaxis": _AXIS,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom"},
        "hovermode": "closest",
        "hoverlabel": {"bgcolor": "white", "font": {"family": FONT, "color": INK}},
        "annotationdefaults": {"showarrow": False},
    }
)

CONFIG = {
    "displaylogo": False,
    "showSendToCloud": False,  # that button would upload the figure's data
    "modeBarButtonsToRemove": ["toImage", "select2d", "lasso2d", "autoScale2d"],
}
"""For plotly.js, wherever a figure is shown."""


def new_figure(traces: Sequence[Any] = (), **layout: Any) -> go.Figure:
    """A figure in the theme. For panels, give it to `make_subplots` as `figure`."""
    return go.Figure(list(traces), layout={"template": TEMPLATE, **layout})


def plain(text: object) -> str:
    """Users' text for a label, a name or a hover, where plotly reads tags and `%{fields}`."""
    return html.escape(str(text), quote=False).replace("%{", "&#37;{")


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = hex_to_rgb(colour)
    return f"rgba({red},{green},{blue},{opacity})"


def series_style(index: int) -> dict[str, str]:
    """The `line` of one of many series: the dash changes each time the colours run out."""
    lap, place = divmod(index, len(PALETTE))
    return {"color": PALETTE[place], "dash": DASHES[lap % len(DASHES)]}


def diagnosis_colours(diagnoses: Sequence[str]) -> dict[str, str]:
    """A colour for each diagnosis, given from least to most affected."""
    return dict(zip(diagnoses, cycle(_DIAGNOSES.get(len(diagnoses), _MANY_DIAGNOSES))))


def transition_label(first: str, last: str) -> str:
    return first if first == last else f"{first} → {last}"


def transition_colours(diagnoses: Sequence[str]) -> dict[str, str]:
    """A colour for each `transition_label`, in a legend's order. Reversions are grey."""
    stable = diagnosis_colours(diagnoses)
    spare = [c for c in (GREEN, PINK, SKY, VERMILION, INDIGO) if c not in stable.values()]
    pairs = list(combinations(range(len(diagnoses)), 2))
    colours = {(place, place): stable[name] for place, name in enumerate(diagnoses)}
    for first, last in sorted(pairs, key=lambda pair: pair[1] - pair[0]):
        ends = colours[first, first], colours[last, last]
        colours[first, last] = spare.pop(0) if spare else _between(*ends)
    listed = sorted(colours.items()) + [((last, first), FAINT) for first, last in pairs]
    return {transition_label(diagnoses[i], diagnoses[j]): colour for (i, j), colour in listed}


def _between(one: str, other: str) -> str:
    channels = find_intermediate_color(hex_to_rgb(one), hex_to_rgb(other), 0.5)
    return "#" + "".join(f"{round(channel):02x}" for channel in channels)
