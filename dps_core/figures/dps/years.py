"""The typical course in years, and when in it each marker changes."""

import numpy as np
import pandas as pd

from dps_core.dps.ordering import Ordering
from dps_core.dps.results.timeline import LONGEST, Timeline, diagnosis_scores
from dps_core.figures import theme
from dps_core.figures.dps.curves import SCORE_TITLE, Axis, curve_names
from dps_core.figures.dps.order import change_years
from dps_core.figures.numbers import number
from dps_core.figures.sections import Block, Chart, Notice, Table

_PRECISE = 1.0  # years: with a smaller margin of error, tenths are given
_BRIEF = 0.2  # years: under this, days are given


def year_blocks(timeline: Timeline) -> list[Block]:
    if timeline.why_undefined:
        return [Notice(timeline.why_undefined)]
    return [_order_table(timeline), _course_chart(timeline)]


def years_in_words(years: float, low: float, high: float, label: str) -> str:
    """As in "7 years (5 to 9) before diagnosis"."""
    unit = "year"
    if np.nanmax(np.abs([years, low, high])) < _BRIEF:
        unit, (years, low, high) = "day", 365.25 * np.array([years, low, high])
    before, width = years < 0, np.nanmax([0, high - years, years - low])
    decimals, side = (
        int(width < _PRECISE or abs(years) < 2 * _PRECISE),
        "before" if before else "after",
    )
    near, far = (-high, -low) if before else (low, high)
    size, first, last = (number(abs(each), decimals) for each in (years, low, high))
    amount = f"{size} {unit}{'s' * (size != '1')}"
    if near < 0:
        return f"{amount} {side} {label} ({_across_zero(low, high, first, last)})"
    least, most = (last, first) if before else (first, last)
    if np.isnan(far):
        limits = "" if np.isnan(near) else f" (at least {least})"
    else:
        limits = f" (at most {most})" if np.isnan(near) else f" ({least} to {most})"
    return f"{amount}{limits} {side} {label}"


def _across_zero(low: float, high: float, first: str, last: str) -> str:
    if np.isnan(low):
        return f"at the latest {last} after"
    return f"from {first} before" + ("" if np.isnan(high) else f" to {last} after")


def change_in_words(row: pd.Series, label: str) -> str:
    """For a row of `change_years`."""
    when = years_in_words(row["score"], row["low"], row["high"], label)
    if not row["beyond"]:
        return when
    if row["beyond"] * row["score"] > 0:
        return f"more than {when}"
    return f"{'earlier' if row['beyond'] < 0 else 'later'} than {when}"


def _order_table(timeline: Timeline) -> Table:
    model, ordering = timeline.model, Ordering.by_inflection(timeline.model)
    names, rows = curve_names(model, ordering.weak), []
    for name, row in change_years(timeline, ordering).iterrows():
        when = change_in_words(row, timeline.label)
        if name in ordering.weak:
            when = "not known: its change is small against its noise"
        rows.append((names[name], when))
    caption = "For a typical subject. " + (
        "The paper's method gives its curves no standard errors, and so no intervals here."
        if model.method == "paper"
        else "Brackets hold 90% intervals, from the errors of the curves and the rates."
    )
    table = pd.DataFrame(rows, columns=["Marker", "Changes fastest"])
    return Table("When each marker changes", table, caption)


def _course_chart(timeline: Timeline) -> Chart:
    axis = Axis(timeline.model, timeline)
    scores = axis.scores(80)
    years, low, high = timeline.intervals(scores)
    figure = theme.new_figure(
        height=420, xaxis_title=axis.title, yaxis_title=SCORE_TITLE, showlegend=False
    )
    figure.add_scatter(
        x=np.append(low, high[::-1]),
        y=np.append(scores, scores[::-1]),
        fill="toself",
        fillcolor=theme.translucent(theme.BLUE, 0.2),
        mode="none",
        hoverinfo="skip",
    )
    hover = "Score %{y:.1f} at year %{x:.1f}<extra></extra>"
    figure.add_scatter(x=years, y=scores, line={"color": theme.INK}, hovertemplate=hover)
    dotted = {"color": theme.MUTED, "dash": "dot", "width": 1}
    figure.add_vline(0, line=dotted)
    for name, score in diagnosis_scores(timeline.model).items():
        if scores[0] <= score <= scores[-1]:
            label = {"text": f"{theme.plain(name)}: half of subjects"}
            figure.add_hline(score, line=dotted, annotation=label, annotation_position="top left")
    caption = (
        f"The time that a typical subject takes from {timeline.label} (score "
        f"{number(timeline.score, 1)}) to each score, with its 90% band. It is pieced together "
        "from the mean rate of the subjects who were at each score; one patient can be much faster "
        "or slower."
    )
    if (timeline.span != timeline.model.cohort.usual_scores).any():
        caption += (
            " Beyond this line the typical change is not clearly above zero, or the time is over "
            f"{LONGEST:g} years, so years are not defined."
        )
    return Chart("timeline", "The typical course", figure, caption)
