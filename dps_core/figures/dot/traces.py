"""Marks that the onset model's figures share."""

from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from dps_core.figures import theme

FAST, SLOW = theme.VERMILION, theme.BLUE
SINCE_ENTRY, SINCE_ONSET = "Years since entry", "Years since onset"


def classes(slow: pd.Series, has_classes: bool) -> list[tuple[str, str, pd.Series]]:
    """The name, colour and rows of each class, or of all patients if there are no classes."""
    if has_classes:
        return [("Fast progressors", FAST, ~slow), ("Slow progressors", SLOW, slow)]
    return [("Patients", theme.BLUE, slow | True)]


def curve(x: Any, y: Any, name: str, colour: str = theme.INK, /, **look: Any) -> go.Scatter:
    line = {"color": colour, "width": look.pop("width", 2.5), "dash": look.pop("dash", "solid")}
    usual = {"mode": "lines", "legendgroup": name, "hovertemplate": "%{x:.3g}: %{y:.3g}"}
    return go.Scatter(x=x, y=y, name=name, line=line, **usual | look)


def band(x: Any, low: Any, high: Any, name: str, colour: str, **look: Any) -> go.Scatter:
    return go.Scatter(
        x=np.concatenate([x, np.asarray(x)[::-1]]),
        y=np.concatenate([low, np.asarray(high)[::-1]]),
        name=name,
        mode="lines",
        line={"width": 0},
        fill="toself",
        fillcolor=theme.translucent(colour, 0.2),
        legendgroup=name,
        hoverinfo="skip",
        **look,
    )


def dots(x: Any, y: Any, name: str, colour: str, **look: Any) -> go.Scatter:
    return go.Scatter(
        x=np.asarray(x, dtype=np.float32),
        y=np.asarray(y, dtype=np.float32),
        name=name,
        mode="markers",
        marker={"color": colour, "size": 4, "opacity": 0.45},
        legendgroup=name,
        hoverinfo="skip",
        **look,
    )


def patient_lines(
    visits: pd.DataFrame, time: str, name: str, colour: str, **look: Any
) -> go.Scatter:
    """One trace for all of them, with a gap between two patients."""
    starts = np.flatnonzero(np.diff(pd.factorize(visits["subject"])[0])) + 1
    x, y = (
        np.insert(visits[each].to_numpy(np.float32), starts, np.nan) for each in (time, "value")
    )
    faint = theme.translucent(colour, 0.3)
    return curve(x, y, name, faint, width=1, hoverinfo="skip", hovertemplate=None, **look)
