"""The curves of two Disease Progression Scores, for the markers that they share."""

import pandas as pd
from numpy.polynomial import Polynomial

from dps_core.dps.model import DpsModel
from dps_core.dps.ordering import Ordering, replicates_of
from dps_core.dps.results.effects import seen_values
from dps_core.figures import theme
from dps_core.figures.dps.curves import SCORE_TITLE, Axis, mean_title, short_name
from dps_core.figures.dps.order import SIDES
from dps_core.figures.dps.subtypes import CLEAR, UNCLEAR, clear_subtypes, subtype_names
from dps_core.figures.numbers import interval, number, whole_percent
from dps_core.figures.panels import in_panel, panel_figure
from dps_core.figures.sections import Block, Chart, Notice, Table

_LEAST_CORRELATION = 0.8  # below it, two scores do not measure the same thing
_LINES = {
    "Model A": {"color": theme.BLUE, "width": 2.5},
    "Model B": {"color": theme.VERMILION, "width": 2.5, "dash": "dash"},
}


def curve_comparison(first: DpsModel, second: DpsModel, scores: pd.DataFrame | None) -> list[Block]:
    """`scores` of the same subjects, in columns A and B, put B's curves on A's scale."""
    units = {marker.name: marker.unit for marker in second.markers}
    shared = [marker for marker in first.markers if units.get(marker.name) == marker.unit]
    if not shared:
        return [Notice("These models have no marker with the same name and unit.")]
    matched = _on_first_scale(scores)
    title = "Score on model A's scale" if matched else SCORE_TITLE
    figure = panel_figure([*map(short_name, shared)], title, [mean_title(first, m) for m in shared])
    table = pd.DataFrame({"Marker": [short_name(marker) for marker in shared]})
    for (side, line), model in zip(_LINES.items(), (first, second), strict=True):
        scores_drawn = Axis(model).scores()
        for panel, marker in enumerate(shared):
            figure.add_scatter(
                x=matched(scores_drawn) if matched and side == "Model B" else scores_drawn,
                y=seen_values(model, marker.name, scores_drawn),
                **{"name": side, "legendgroup": side, "line": line, "showlegend": panel == 0},
                **{"mode": "lines", "hoverinfo": "skip", **in_panel(panel)},
            )
        ordering = Ordering.by_inflection(model)
        rows = ordering.intervals().assign(place=range(1, len(model.markers) + 1))
        rows = rows.loc[[marker.name for marker in shared]]
        table[f"{side}: place"] = [
            "weak" if name in ordering.weak else str(place) for name, place in rows["place"].items()
        ]
        table[f"{side}: fastest change"] = [
            SIDES[ordering.beyond[name]] + number(score, 2) for name, score in rows["score"].items()
        ]
        if replicates_of(model):
            limits = [interval(row.low, row.high, 2) for row in rows.itertuples()]
            table[f"{side}: 90% interval"] = limits
    caption = (
        "Model B's score is shifted and stretched so that the same subjects have the same mean "
        "and spread under both models. What remains is a difference in shape."
        if matched
        else "Each model calibrates its own score. Compare shapes and order: a shift or a stretch "
        "that all markers share is only a difference of scale."
    )
    subtypes = [
        (side, str(g + 1), whole_percent(subtype.share), model.subtype_descriptions[g])
        for side, model in zip(_LINES, (first, second), strict=True)
        for g, subtype in enumerate(model.subtypes)
    ]
    caption += " Curves and order are averaged over subtypes." * bool(subtypes)
    blocks: list[Block] = [
        Chart("compared-curves", "Curves", figure, caption),
        Table("Order of the markers", table, "On each model's own scale."),
    ]
    if subtypes:
        columns = ["Model", "Subtype", "Share", "Order"]
        blocks.append(Table("Subtypes", pd.DataFrame(subtypes, columns=columns)))
    if first.subtypes and second.subtypes and scores is not None:
        blocks.append(_cross_table(first, second, scores))
    return blocks


def _cross_table(first: DpsModel, second: DpsModel, scores: pd.DataFrame) -> Table:
    rows, columns = (
        pd.Categorical(
            clear_subtypes(model, scores.filter(like=f"{side} p_subtype").to_numpy()),
            [*subtype_names(model), UNCLEAR],
        )
        for side, model in (("A", first), ("B", second))
    )
    counts = pd.crosstab(rows, columns, dropna=False).astype(str)
    counts = counts.rename(index="A: {}".format, columns="B: {}".format)
    caption = (
        f"Of {len(scores):,} subjects whom both models staged. A subject is of a subtype if its "
        f"chance is {CLEAR:.0%} or more. Each model numbers its own subtypes by size, so the same "
        "subtype can have two numbers."
    )
    table = counts.rename_axis(index="Subjects", columns=None).reset_index()
    return Table("The same subjects' subtypes", table, caption)


def _on_first_scale(scores: pd.DataFrame | None) -> Polynomial | None:
    if scores is None or not scores["A"].corr(scores["B"]) > _LEAST_CORRELATION:
        return None
    stretch = scores["A"].std() / scores["B"].std()
    return Polynomial([scores["A"].mean() - stretch * scores["B"].mean(), stretch])
