"""The curves of two Disease Progression Scores, for the markers that they share."""

import pandas as pd

from dps_core.dps.model import DpsModel
from dps_core.dps.ordering import Ordering, replicates_of
from dps_core.figures import theme
from dps_core.figures.dps.curves import SCORE_TITLE, curve_trace, score_grid, short_name
from dps_core.figures.numbers import interval, number
from dps_core.figures.panels import in_panel, panel_figure
from dps_core.figures.sections import Block, Chart, Notice, Table

_LINES = {
    "Model A": {"color": theme.BLUE, "width": 2.5},
    "Model B": {"color": theme.VERMILION, "width": 2.5, "dash": "dash"},
}


def curve_comparison(first: DpsModel, second: DpsModel) -> list[Block]:
    units = {marker.name: marker.unit for marker in second.markers}
    shared = [marker for marker in first.markers if units.get(marker.name) == marker.unit]
    if not shared:
        return [Notice("These models have no marker with the same name and unit.")]
    figure = panel_figure([*map(short_name, shared)], SCORE_TITLE, [each.unit for each in shared])
    table = pd.DataFrame({"Marker": [short_name(marker) for marker in shared]})
    for (side, line), model in zip(_LINES.items(), (first, second), strict=True):
        for panel, marker in enumerate(shared):
            trace = curve_trace(model, model.marker_names.index(marker.name), score_grid(model))
            look = {"name": side, "legendgroup": side, "line": line, "showlegend": panel == 0}
            figure.add_trace(trace.update(**look, **in_panel(panel)))
        ordering = Ordering.by_inflection(model)
        rows = ordering.intervals().assign(place=range(1, len(model.markers) + 1))
        rows = rows.loc[[marker.name for marker in shared]]
        table[f"{side}: place"] = rows["place"].astype(str).to_numpy()
        table[f"{side}: inflection"] = [number(score, 2) for score in rows["score"]]
        if replicates_of(model):
            limits = [interval(row.low, row.high, 2) for row in rows.itertuples()]
            table[f"{side}: 90% interval"] = limits
    caption = (
        "Each model calibrates its own score. Compare shapes and order: a shift or a stretch "
        "that all markers share is only a difference of scale."
    )
    return [
        Chart("compared-curves", "Curves", figure, caption),
        Table("Order of inflection", table),
    ]
