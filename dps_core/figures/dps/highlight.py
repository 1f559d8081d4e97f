"""One subject, picked out in every figure. A figure's last traces are empty and wait for them."""

from typing import Any

import numpy as np
import plotly.graph_objects as go

from dps_core.dps.scored import Scored
from dps_core.figures.theme import INK
from dps_core.records import Floats

HIGHLIGHTED = ("dynamics", "trajectories", "rates", "residuals")
"""The names of the charts that have such traces."""


def highlight_trace(**placement: Any) -> go.Scatter:
    return go.Scatter(
        x=[],
        y=[],
        mode="lines+markers",
        line={"color": "black", "width": 2},
        marker={"symbol": "diamond", "size": 10, "color": "#f0e442", "line_width": 1.5},
        marker_line_color=INK,
        name="Chosen subject",
        showlegend=False,
        hoverinfo="skip",
        connectgaps=True,
        **placement,
    )


def highlight_points(scored: Scored, chart: str, row: int) -> list[tuple[Floats, Floats]]:
    """x and y for each of the chart's waiting traces, in their order."""
    visits = scored.visits_of(row)
    scores = scored.scores[visits]
    if chart == "dynamics":
        return [(scores, np.zeros(len(scores)))]
    if chart == "rates":
        return [(scores[:1], scored.subjects["rate"].to_numpy()[[row]])]
    values = scored.values(visits) if chart == "trajectories" else scored.residuals(visits)
    return [(scores, column) for column in values.T]
