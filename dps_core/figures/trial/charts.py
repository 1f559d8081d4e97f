"""Power against size, and the two arms' courses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go

from dps_core.evaluation.trial.results import POWERS, TrialPlan
from dps_core.figures import theme
from dps_core.figures.numbers import number, percent
from dps_core.figures.sections import Chart

_Z_95 = 1.96
_SIZE_AXIS = {"title": "Subjects randomised, both arms", "tickformat": ",d"}


def power_chart(plan: TrialPlan) -> Chart:
    figure = _power_figure(_SIZE_AXIS | {"rangemode": "tozero"})
    figure.add_trace(_power_trace(plan, "Simulated power", {"color": theme.BLUE}))
    edge = 1.04 * plan.curve[-1].subjects
    figure.update_xaxes(range=[0, edge])
    if sizes := [size for size in plan.sizes if size.simulated]:
        ranges = {
            "array": [(size.high or edge) - size.subjects for size in sizes],
            "arrayminus": [size.subjects - size.low for size in sizes],
        }
        figure.add_scatter(
            x=[size.subjects for size in sizes],
            y=[size.power for size in sizes],
            error_x={**ranges, "color": theme.VERMILION, "thickness": 2, "width": 5},
            text=[f"<b>{size.subjects:,}</b>" for size in sizes],
            textposition="top left",
            mode="markers+text",
            marker={"color": theme.VERMILION, "size": 10, "symbol": "diamond"},
            name="Size needed, with its 90% range from the model",
            hovertemplate="%{x:,} subjects for %{y:.0%} power<extra></extra>",
        )
    caption = (
        f"Each point is the share of {plan.trials:,} simulated trials that reject at "
        f"{100 * plan.design.alpha:g}%, two-sided; its bar is the 95% Monte Carlo interval. With "
        f"no drug effect, {percent(plan.null.power)} ± {percent(plan.null.error)} of trials of "
        f"{plan.null.subjects:,} subjects reject."
    )
    return Chart("power", "Power against sample size", figure, caption)


def compared_power_chart(plans: Mapping[str, TrialPlan]) -> Chart:
    tops = [plan.curve[-1].subjects for plan in plans.values()]
    ticks = [digit * 10**power for power in range(1, 5) for digit in (1, 2, 5)]
    log: dict[str, Any] = {"type": "log", "tickvals": ticks} if max(tops) > 5 * min(tops) else {}
    figure = _power_figure(_SIZE_AXIS | {"rangemode": "tozero"} | log)
    for index, (name, plan) in enumerate(plans.items()):
        figure.add_trace(_power_trace(plan, name, theme.series_style(index)))
    caption = "Bars are 95% Monte Carlo intervals." + " The size axis is logarithmic." * bool(log)
    return Chart("compared-power", "Power of each design", figure, caption)


def course_chart(plan: TrialPlan) -> Chart:
    design, unit = plan.design, f" ({plan.endpoint_unit})" if plan.endpoint_unit else ""
    figure = theme.new_figure(
        height=360,
        xaxis={"title": "Months since baseline", "tickvals": design.visit_months},
        yaxis={"title": theme.plain(f"Change in {plan.endpoint_label}{unit}"), "zeroline": True},
        hovermode="x unified",
    )
    figure.update_yaxes(zerolinecolor=theme.FAINT)
    counts = (plan.sizes[0].placebo, plan.sizes[0].drug) if plan.sizes else (np.inf, np.inf)
    arms = [
        ("Placebo", plan.placebo, theme.MUTED, "dash"),
        ("Drug", plan.drug, theme.BLUE, "solid"),
    ]
    for (name, course, colour, dash), count in zip(arms, counts, strict=True):
        margin = _Z_95 * np.array(course.sd) / np.sqrt(count * design.retention)
        figure.add_scatter(
            x=[*design.visit_months, *design.visit_months[::-1]],
            y=[*(course.mean + margin), *(course.mean - margin)[::-1]],
            fill="toself",
            fillcolor=theme.translucent(colour, 0.14),
            mode="none",
            hoverinfo="skip",
            showlegend=False,
        )
        figure.add_scatter(
            x=design.visit_months,
            y=course.mean,
            customdata=course.sd,
            name=name,
            mode="lines+markers",
            line={"color": colour, "dash": dash},
            hovertemplate="%{y:.3g} (SD %{customdata:.3g})",
        )
    mean, sd = plan.baseline
    caption = f"Mean change from a baseline of {number(mean)} (SD {number(sd)})."
    if plan.sizes:
        caption += (
            f" In a trial of {plan.sizes[0].subjects:,} subjects, an arm's observed mean falls in "
            "its band 95 times in 100."
        )
    return Chart("courses", "Expected course of each arm", figure, caption)


def _power_figure(size_axis: dict[str, Any]) -> go.Figure:
    power_axis = {"title": "Power", "range": [0, 1.02], "tickformat": ".0%", "dtick": 0.1}
    figure = theme.new_figure(height=380, xaxis=size_axis, yaxis=power_axis, showlegend=True)
    for power in POWERS:
        figure.add_hline(power, line={"color": theme.FAINT, "width": 1, "dash": "dot"})
    return figure


def _power_trace(plan: TrialPlan, name: str, line: dict[str, str]) -> go.Scatter:
    return go.Scatter(
        x=[point.subjects for point in plan.curve],
        y=[point.power for point in plan.curve],
        error_y={"array": [_Z_95 * each.error for each in plan.curve], "thickness": 1, "width": 3},
        customdata=[point.error for point in plan.curve],
        name=theme.plain(name),
        mode="lines+markers",
        line=line,
        marker_size=4,
        hovertemplate="%{x:,} subjects: %{y:.1%} ± %{customdata:.1%}<extra></extra>",
    )
