"""The order of the markers (the paper's Fig. 5b), and how sure it is."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from dps_core.dps.model import DpsModel
from dps_core.dps.ordering import Ordering, replicates_of
from dps_core.dps.results.effects import LEAST_SHARE, LEAST_SIZE, marker_sizes
from dps_core.dps.results.timeline import Timeline
from dps_core.figures import theme
from dps_core.figures.dps.curves import Axis, curve_names, replicates_chart
from dps_core.figures.numbers import MISSING, interval, number, whole_percent
from dps_core.figures.sections import Block, Chart, Notice, Table
from dps_core.figures.theme import new_figure, plain
from dps_core.model.bootstrap import MIN_REPLICATES

SIDES = {-1: "≤ ", 0: "", 1: "≥ "}
"""To go before a score, by `Ordering.beyond`."""

_MAX_LABELLED_CELLS = 15


def order_blocks(model: DpsModel, *timelines: Timeline | None) -> list[Block]:
    """With Fig. 5b on each of the `timelines`, where None is the score itself."""
    ordering = Ordering.by_inflection(model)
    blocks: list[Block] = [_bootstrap_notice(model)]
    for timeline in timelines or [None]:
        axis, table = Axis(model, timeline), ordering.intervals()
        source = "the bootstrap's 90% interval"
        if timeline:
            table, source = change_years(timeline, ordering), "its 90% interval"
        figure, remarks = _forest(axis, ordering, table)
        caption = (
            "Where each marker changes fastest, among the values that it can take"
            + f", with {source}" * bool(table["low"].notna().any())
            + f".{remarks}"
        )
        blocks.append(axis.chart("inflections", "Order of the markers", figure, caption, "Fig. 5b"))
    blocks.append(_sizes_table(model, ordering))
    if len(ordering.replicates) >= MIN_REPLICATES:
        if len(model.markers) - len(ordering.weak) > 1:
            title = "Probability that one marker changes before another"
            blocks.append(_matrix(model, ordering, "ordering", title))
        blocks.append(replicates_chart(model))
    return blocks


def change_years(timeline: Timeline, ordering: Ordering) -> pd.DataFrame:
    """`Ordering.intervals` in years. A marker outside the timeline is at its end, as a bound."""
    scales = timeline.model.estimates.design.scales
    table = timeline.of_markers(lambda name, curve: curve.fastest_change(scales[name].limits))
    table, nearest = table.loc[ordering.scores.index], ordering.scores.clip(*timeline.span)
    beyond = np.sign(ordering.beyond + ordering.scores - nearest).astype(int)
    table.loc[beyond != 0] = np.nan
    return table.assign(score=timeline.years(nearest.to_numpy()), beyond=beyond)


def _sizes_table(model: DpsModel, ordering: Ordering) -> Table:
    names, sizes = curve_names(model, ordering.weak), marker_sizes(model)
    units = {marker.name: marker.unit for marker in model.markers}

    def value(name: str, typical: float) -> str:
        if (levels := model.levels_of(name)) == (0, 1):
            return f"{whole_percent(typical)} have it"
        return f"{'mean ' * bool(levels)}{number(typical)} {units[name]}".strip()

    rows = [
        {
            "Marker": names[name],
            "At the lowest scores": value(name, row["first"]),
            "At the highest": value(name, row["last"]),
            "Change, in SDs of scatter": number(row["size"], 1),
            "Variance from the score": whole_percent(row["share"]),
        }
        for name, row in sizes.loc[ordering.scores.index].iterrows()
    ]
    caption = (
        "Typical values at the two ends of the observed scores. Scatter is that of subjects who "
        f"have the same score. A marker is weak if it changes by under {LEAST_SIZE:g} such SDs, or "
        f"owes under {LEAST_SHARE:.0%} of its variance to the score: it gets no place in the order."
    )
    return Table("Each marker's change against its noise", pd.DataFrame(rows), caption)


def cut_point_blocks(model: DpsModel, cut_points: Mapping[str, float]) -> list[Block]:
    ordering = Ordering.by_cut_points(model, cut_points)
    table, titles = ordering.intervals(), {marker.name: marker.title for marker in model.markers}
    rows = {
        "Marker": [titles[name] for name in table.index],
        "Cut point": [f"{cut_points[name]:g}" for name in table.index],
        "Score at which the curve crosses it": [_crossing(model, x) for x in table["score"]],
        "90% interval": [_limits(row.low, row.high, 2) for row in table.itertuples()],
    }
    blocks: list[Block] = [Table("Order by cut points", pd.DataFrame(rows))]
    if np.isfinite(ordering.scores).any():
        figure, remarks = _forest(Axis(model), ordering, table)
        caption = (
            "The score at which each curve crosses its cut point"
            + ", with the bootstrap's 90% interval" * bool(table["low"].notna().any())
            + f".{remarks}"
        )
        blocks.append(Chart("crossings", "Crossings of the cut points", figure, caption))
    if len(ordering.replicates) >= MIN_REPLICATES and len(cut_points) > 1:
        title = "Probability that one marker crosses its cut point before another"
        blocks.append(_matrix(model, ordering, "crossing-order", title))
    return blocks


def _crossing(model: DpsModel, score: float) -> str:
    if np.isinf(score):
        return "Never: the curve " + ("stops short of it" if score > 0 else "starts beyond it")
    low, high = model.cohort.usual_scores
    return number(score, 2) + ("" if low <= score <= high else " (outside the observed scores)")


def _limits(low: float, high: float, decimals: int) -> str:
    return MISSING if low == high and np.isinf(low) else interval(low, high, decimals)


def _bootstrap_notice(model: DpsModel) -> Notice:
    if model.bootstrap is None:
        return Notice("This model has no bootstrap yet, which tells how sure the order is.")
    kept, failed = len(replicates_of(model)), model.bootstrap.failed
    if not kept:
        text = f"All {failed} bootstrap replicates failed, so the order has no intervals."
        return Notice(text, "warning")
    if kept < MIN_REPLICATES:
        text = f"{failed} of {kept + failed} bootstrap replicates failed" if failed else ""
        need = f"Intervals of the order need {MIN_REPLICATES} replicates, and there are {kept}."
        return Notice(f"{text}. {need}".lstrip(". "), "warning")
    if not failed:
        return Notice(f"All {kept} bootstrap replicates converged; none failed.", "good")
    text = f"{failed} of {kept + failed} bootstrap replicates failed and are left out"
    return Notice(f"{text}, so the intervals may be too narrow.", "warning")


def _labels(model: DpsModel, ordering: Ordering, markers: pd.Index) -> dict[str, object]:
    """An axis with a place for each marker. Places are numbers, since labels may look like any."""
    names = curve_names(model, ordering.weak)
    return {"tickvals": list(range(len(markers))), "ticktext": [plain(names[m]) for m in markers]}


def _forest(axis: Axis, ordering: Ordering, table: pd.DataFrame) -> tuple[go.Figure, str]:
    """The figure of `table`, which is on the `axis`, and sentences on its symbols."""
    (low, high), decimals = axis.at(axis.ends), 1 if axis.timeline else 2
    beyond, weak = table.get("beyond", ordering.beyond), table.index.isin(ordering.weak)
    table = table[["score", "low", "high"]].copy()
    table.loc[beyond != 0, ["low", "high"]] = np.nan
    # An estimate far outside the data must not squeeze the others: it is drawn at the edge.
    drawn = table.clip(low - (high - low) / 2, high + (high - low) / 2)
    sides = np.sign(beyond + table["score"] - drawn["score"]).astype(int)
    symbols = np.take(["triangle-left", "circle", "triangle-right"], sides + 1)
    places, traces = np.arange(len(table)), []
    for rows, bar, dot in (~weak, theme.BLUE, theme.INK), (weak, theme.FAINT, theme.FAINT):
        ends = drawn[["low", "high"]].assign(gap=np.nan).to_numpy()[rows].ravel()
        line, marker = (
            {"color": bar, "width": 3},
            {"color": dot, "size": 9, "symbol": symbols[rows]},
        )
        traces += [
            go.Scatter(x=ends, y=places[rows].repeat(3), mode="lines", line=line),
            go.Scatter(x=drawn["score"][rows], y=places[rows], mode="markers", marker=marker),
        ]
    texts = [
        ("never" if np.isinf(row.score) else SIDES[side] + number(row.score, decimals))
        + f" ({_limits(row.low, row.high, decimals)})".replace(f" ({MISSING})", "")
        for row, side in zip(table.itertuples(), beyond, strict=True)
    ]
    shared = {"range": [len(table) - 0.4, -0.6], "tickvals": places}
    beside = {"tickmode": "array", "overlaying": "y", "side": "right", "showline": False}
    figure = new_figure(
        [*traces, go.Scatter(x=[None], y=[None], yaxis="y2")],
        height=110 + 34 * len(table),
        showlegend=False,
        hovermode=False,
        xaxis_title=axis.title,
        yaxis=shared | _labels(axis.model, ordering, table.index),
        yaxis2=shared | beside | {"ticktext": texts},
    )
    figure.update_layout(yaxis2={"ticklen": 10, "tickcolor": "white", "showgrid": False})
    # A course has a long flat start, which would squeeze the years of change into a corner.
    reached = np.append(drawn, [-1, 1] if axis.timeline else [low, high])
    left, right = np.nanmin(reached), np.nanmax(reached)
    pad = 0.03 * (right - left)
    figure.update_xaxes(range=[left - pad, right + pad], showgrid=True)
    shade = {"fillcolor": theme.FAINT, "opacity": 0.25, "line_width": 0, "layer": "below"}
    if left < low:
        figure.add_vrect(left - pad, low, **shade)
    if right > high:
        figure.add_vrect(high, right + pad, **shade)
    if axis.timeline:
        figure.add_vline(0, line={"color": theme.MUTED, "dash": "dot", "width": 1.5})
    return figure, (
        " Weak markers are pale, and listed last wherever they lie." * bool(weak.any())
        + " In the shade, curves are extrapolated." * bool(left < low or right > high)
        + " A triangle marks a point that lies there or further out." * bool(sides.any())
    )


def _matrix(model: DpsModel, ordering: Ordering, name: str, title: str) -> Chart:
    table = ordering.probabilities().drop(index=list(ordering.weak), columns=list(ordering.weak))
    shares, axis = table.to_numpy(), _labels(model, ordering, table.index)
    bare = {"showgrid": False, "showline": False, "ticks": ""}
    cells = go.Heatmap(
        z=shares,
        text=[["" if np.isnan(share) else f"{share:.2f}" for share in row] for row in shares],
        texttemplate="%{text}" if len(shares) <= _MAX_LABELLED_CELLS else "",
        **{"zmin": 0, "zmax": 1, "xgap": 2, "ygap": 2, "colorscale": theme.SEQUENTIAL},
        colorbar={"title": "Probability", "thickness": 12},
        hovertemplate="%{y} before %{x}: %{text}<extra></extra>",
        hoverongaps=False,
    )
    figure = new_figure(
        [cells],
        height=min(150 + 40 * len(shares), 900),
        xaxis={**axis, **bare, "title": "… before this one"},
        yaxis={**axis, **bare, "title": "This marker comes …", "autorange": "reversed"},
    )
    caption = (
        f"The share of {len(ordering.replicates)} bootstrap replicates in which the row's marker "
        "comes first. Near 0.5, the data cannot order the two."
    )
    return Chart(name, title, figure, caption)
