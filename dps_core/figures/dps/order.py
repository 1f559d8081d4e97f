"""The order of the markers (the paper's Fig. 5b), and how sure it is."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from dps_core.dps.model import DpsModel
from dps_core.dps.ordering import Ordering, replicates_of
from dps_core.figures import theme
from dps_core.figures.dps.curves import SCORE_TITLE, curve_name, replicates_chart, score_grid
from dps_core.figures.numbers import MISSING, interval, number
from dps_core.figures.sections import Block, Chart, Notice, Table
from dps_core.figures.theme import new_figure, plain

_MAX_LABELLED_CELLS = 15


def order_blocks(model: DpsModel) -> list[Block]:
    ordering = Ordering.by_inflection(model)
    caption = "The score at which each marker changes fastest"
    blocks: list[Block] = [
        _bootstrap_notice(model),
        _forest(
            model, ordering, "inflections", "Inflection points", caption, " (The paper's Fig. 5b.)"
        ),
    ]
    if replicates_of(model):
        title = "Probability that one marker's inflection precedes another's"
        blocks += [_matrix(model, ordering, "ordering", title), replicates_chart(model)]
    return blocks


def cut_point_blocks(model: DpsModel, cut_points: Mapping[str, float]) -> list[Block]:
    names, replicates = model.marker_names, replicates_of(model)
    ordering = Ordering.by_cut_points(model, cut_points)
    table, markers = ordering.intervals(), dict(zip(names, model.markers, strict=True))
    rows = {
        "Marker": [markers[name].title for name in table.index],
        "Cut point": [f"{cut_points[name]:g}" for name in table.index],
        "Score at which the curve crosses it": [_crossing(model, x) for x in table["score"]],
        "90% interval": [_limits(row.low, row.high) for row in table.itertuples()],
    }
    blocks: list[Block] = [Table("Order by cut points", pd.DataFrame(rows))]
    if np.isfinite(ordering.scores).any():
        caption = "The score at which each curve crosses its cut point"
        blocks.append(_forest(model, ordering, "crossings", "Crossings of the cut points", caption))
    if replicates and len(cut_points) > 1:
        title = "Probability that one marker crosses its cut point before another"
        blocks.append(_matrix(model, ordering, "crossing-order", title))
    return blocks


def _crossing(model: DpsModel, score: float) -> str:
    if np.isinf(score):
        return "Never: the curve " + ("stops short of it" if score > 0 else "starts beyond it")
    low, high = model.cohort.usual_scores
    return number(score, 2) + ("" if low <= score <= high else " (outside the observed scores)")


def _limits(low: float, high: float) -> str:
    return MISSING if low == high and np.isinf(low) else interval(low, high, 2)


def _bootstrap_notice(model: DpsModel) -> Notice:
    if model.bootstrap is None:
        return Notice("This model has no bootstrap yet, so its order has no intervals.")
    kept, failed = len(replicates_of(model)), model.bootstrap.failed
    if not kept:
        text = f"All {failed} bootstrap replicates failed, so the order has no intervals."
        return Notice(text, "warning")
    if not failed:
        return Notice(f"All {kept} bootstrap replicates converged; none failed.", "good")
    text = f"{failed} of {kept + failed} bootstrap replicates failed and are left out"
    return Notice(f"{text}, so the intervals may be too narrow.", "warning")


def _labels(model: DpsModel, ordering: Ordering) -> dict[str, object]:
    """An axis with a place for each marker. Places are numbers, since labels may look like any."""
    names = {m.name: plain(curve_name(model, k)) for k, m in enumerate(model.markers)}
    labels = [names[name] for name in ordering.scores.index]
    return {"tickvals": list(range(len(labels))), "ticktext": labels}


def _forest(
    model: DpsModel, ordering: Ordering, name: str, title: str, lead: str, source: str = ""
) -> Chart:
    table, (first, last) = ordering.intervals(), score_grid(model, 2)
    # An estimate far outside the data must not squeeze the others: it is drawn at the edge.
    reach = (last - first) / 2
    drawn = table.clip(first - reach, last + reach)
    symbols = np.select(
        [table["score"] < drawn["score"], table["score"] > drawn["score"]],
        ["triangle-left", "triangle-right"],
        "circle",
    )
    places = np.arange(len(table))
    bars = go.Scatter(
        x=drawn[["low", "high"]].assign(gap=np.nan).to_numpy().ravel(),
        y=places.repeat(3),
        mode="lines",
        line={"color": theme.BLUE, "width": 3},
        hoverinfo="skip",
    )
    points = go.Scatter(
        x=drawn["score"],
        y=places,
        mode="markers",
        marker={"color": theme.INK, "size": 9, "symbol": symbols},
        hoverinfo="skip",
    )
    texts = [
        ("never" if np.isinf(row.score) else number(row.score, 2))
        + f" ({_limits(row.low, row.high)})".replace(f" ({MISSING})", "")
        for row in table.itertuples()
    ]
    rows = {"range": [len(table) - 0.4, -0.6], "tickvals": places}
    figure = new_figure(
        [bars, points, go.Scatter(x=[None], y=[None], yaxis="y2")],
        height=110 + 34 * len(table),
        showlegend=False,
        xaxis_title=SCORE_TITLE,
        yaxis=rows | _labels(model, ordering),
        yaxis2=rows
        | {
            "ticktext": texts,
            "tickmode": "array",
            "overlaying": "y",
            "side": "right",
            "showline": False,
        },
    )
    figure.update_layout(yaxis2={"ticklen": 10, "tickcolor": "white", "showgrid": False})
    low, high = model.cohort.usual_scores
    reached = np.append(drawn, [low, high])
    left, right = np.nanmin(reached), np.nanmax(reached)
    pad = 0.03 * (right - left)
    figure.update_xaxes(range=[left - pad, right + pad], showgrid=True)
    shade = {"fillcolor": theme.FAINT, "opacity": 0.25, "line_width": 0, "layer": "below"}
    if left < low:
        figure.add_vrect(left - pad, low, **shade)
    if right > high:
        figure.add_vrect(high, right + pad, **shade)
    caption = (
        lead
        + (", with the bootstrap's 90% interval." if len(ordering.replicates) else ".")
        + " Grey marks scores beyond the observed ones, where curves are extrapolated."
        * bool(left < low or right > high)
        + " A triangle lies off the scale." * bool((symbols != "circle").any())
        + source
    )
    return Chart(name, title, figure, caption)


def _matrix(model: DpsModel, ordering: Ordering, name: str, title: str) -> Chart:
    shares, axis = ordering.probabilities().to_numpy(), _labels(model, ordering)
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
