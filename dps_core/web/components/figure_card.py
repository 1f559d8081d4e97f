"""A figure with its title, its caption and its downloads."""

from typing import Any

import dash_mantine_components as dmc
from dash import dcc, html

from dps_core.figures.theme import CONFIG, new_figure
from dps_core.web.components.icons import icon
from dps_core.web.components.layout import note, section


def figure_card(
    title: str,
    figure: Any = None,
    *,
    graph_id: str | dict[str, Any] | None = None,
    caption: Any = None,
    controls: Any = None,
    **graph_props: Any,
) -> html.Section:
    """The figure's own `height` sets the card's. With no figure, a callback is to supply one."""
    if figure is None:
        figure = new_figure(xaxis={"visible": False}, yaxis={"visible": False})
    if graph_id is not None:
        graph_props["id"] = graph_id
    graph = dcc.Graph(figure=figure, config={**CONFIG, "responsive": True}, **graph_props)  # type: ignore[arg-type]
    loading = dcc.Loading(
        graph,
        delay_show=500,
        custom_spinner=dmc.Loader(),
        overlay_style={"visibility": "visible", "opacity": 0.4},
    )
    downloads = [_download_button(title, kind) for kind in ("svg", "png")]
    return section(title, controls, loading, caption and note(caption), actions=downloads)


def _download_button(title: str, kind: str) -> dmc.Button:
    """assets/downloads.js gives it its action."""
    return dmc.Button(
        kind.upper(),
        variant="default",
        size="compact-xs",
        leftSection=icon("download", 13),
        className="no-print",
        **{"data-figure-format": kind, "aria-label": f"Download {title} as {kind.upper()}"},
    )
