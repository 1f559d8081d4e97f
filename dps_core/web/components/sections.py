"""A report's blocks as parts of a page."""

from collections.abc import Callable, Sequence
from typing import Any

import dash_mantine_components as dmc
from dash import html

from dps_core.figures.sections import Block, Chart, Notice, Table
from dps_core.web.components.feedback import info_alert, warning_alert
from dps_core.web.components.figure_card import figure_card
from dps_core.web.components.icons import icon
from dps_core.web.components.layout import note, section
from dps_core.web.components.tables import data_table

GraphId = Callable[[Chart], str | dict[str, Any] | None]


def show_blocks(blocks: Sequence[Block], graph_id: GraphId = lambda chart: None) -> list[Any]:
    return [_show(block, graph_id) for block in blocks]


def _show(block: Block, graph_id: GraphId) -> Any:
    match block:
        case Chart():
            return figure_card(
                block.title, block.figure, graph_id=graph_id(block), caption=block.caption or None
            )
        case Table():
            caption = note(block.caption) if block.caption else None
            return section(block.title, data_table(block.rows, block.title), caption)
        case Notice():
            return _alert(block)
    return html.Div(dmc.Text(block, maw=860), className="card")


def _alert(notice: Notice) -> dmc.Alert:
    points = html.Ul([html.Li(point) for point in notice.points], className="notice-points")
    content = [notice.text, points] if notice.points else notice.text
    if notice.tone == "good":
        return dmc.Alert(content, color="green", icon=icon("check", 20))
    return (warning_alert if notice.tone == "warning" else info_alert)(content)
