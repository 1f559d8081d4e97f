"""Everything that is said about a Disease Progression Score, on its page and in its report."""

from collections.abc import Callable, Mapping
from typing import Literal

import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.dps.model import DpsModel
from dps_core.dps.results.timeline import Timeline
from dps_core.dps.scored import Scored
from dps_core.figures.dps import tables
from dps_core.figures.dps.curves import dynamics_chart, plain_curves_chart
from dps_core.figures.dps.events import event_blocks
from dps_core.figures.dps.order import cut_point_blocks, order_blocks
from dps_core.figures.dps.rates import has_trend, rates_chart, table_one
from dps_core.figures.dps.subjects import residuals_chart, trajectories_chart
from dps_core.figures.dps.subtypes import subtype_blocks
from dps_core.figures.dps.text import methods_paragraph
from dps_core.figures.dps.years import year_blocks
from dps_core.figures.fit_blocks import cohort_blocks, convergence_chart, labelled
from dps_core.figures.predictive_check import predictive_check_blocks
from dps_core.figures.sections import Block, Contents, Notice, Section

_DECIMALS = 5
_AVERAGED = "This order is an average, which no subtype need follow. Their own are under Subtypes."
_NO_RATES = (
    "There is no figure of rates: each subject was seen once, which shows the order in which "
    "markers change, but not how fast."
)


def contents(
    model: DpsModel,
    cohort: Cohort,
    cut_points: Mapping[str, float] | None = None,
) -> Contents:
    scored = Scored.of(model, cohort)
    shown = sections(model, scored, cut_points=cut_points, axis="both")
    return Contents(shown, exports(scored))


def sections(
    model: DpsModel,
    scored: Scored | None = None,
    explain: Callable[[Scored], pd.DataFrame] = Scored.explained_variance,
    cut_points: Mapping[str, float] | None = None,
    reference: str | None = None,
    axis: Literal["score", "years", "both"] = "score",
) -> list[Section]:
    """Without `scored`, only what the model itself holds. `explain` may give a stored result.

    Figs. 2 and 5 are drawn against the `axis`. Years count from `reference`, as in `Timeline.of`.
    """
    followed = model.capabilities.forecasts

    def timelines() -> tuple[list[Block], list[Timeline | None]]:
        """Those to draw against, None being the score; and a notice if years cannot be had."""
        if axis == "score":
            return [], [None]
        if why := (timeline := Timeline.of(model, reference)).why_undefined:
            return [Notice(why)] if axis == "years" else [], [None]
        return [], [timeline] if axis == "years" else [None, timeline]

    def curves() -> list[Block]:
        blocks, axes = timelines()
        blocks += [dynamics_chart(model, each) for each in axes]
        blocks += [
            trajectories_chart(scored, each) if scored else plain_curves_chart(model, each)
            for each in axes
        ]
        if not followed:
            blocks.append(Notice(_NO_RATES))
        elif scored or has_trend(model):
            blocks.append(rates_chart(model, scored))
        return [*blocks, table_one(scored)] if scored else blocks

    def order() -> list[Block]:
        blocks, axes = timelines()
        blocks += [Notice(_AVERAGED)] if model.subtypes else []
        blocks += order_blocks(model, *axes)
        return blocks + (cut_point_blocks(model, cut_points) if cut_points else [])

    def years() -> list[Block]:
        return year_blocks(Timeline.of(model, reference))

    def quality() -> list[Block]:
        blocks = [] if model.why_not_for_staging else predictive_check_blocks(model)
        if scored:
            blocks += [tables.explained_table(model, explain(scored)), residuals_chart(scored)]
        return [*blocks, convergence_chart(model)]

    def methods() -> list[Block]:
        unscored = tables.unscored_blocks(scored) if scored else []
        markers = tables.marker_table(model)
        return [methods_paragraph(model), *cohort_blocks(model), *unscored, markers]

    def section(name: str, title: str, blocks: Callable[[], list[Block]]) -> Section:
        return Section(name, title, lambda: labelled(blocks(), model))

    shown = [section("curves", "Curves", curves), section("order", "Order", order)]
    if model.subtype_counts or model.subtypes:
        shown.append(section("subtypes", "Subtypes", lambda: subtype_blocks(model, scored)))
    if followed:
        shown.append(section("years", "Years", years))
    if model.estimates.design.hazards:
        shown.append(section("events", "Events", lambda: event_blocks(model, scored)))
    return [
        *shown,
        section("quality", "Fit quality", quality),
        section("parameters", "Parameters", lambda: tables.parameter_blocks(model)),
        section("methods", "Methods", methods),
    ]


def exports(scored: Scored, reference: str | None = None) -> dict[str, pd.DataFrame]:
    scores, subjects = scored.visit_table(reference=reference), scored.subjects
    scores = scores.round({name: _DECIMALS for name in scores if name != "age"})
    left_out = subjects.loc[~scored.placed, ["subject", "visits", "note"]]
    return {"scores": scores, "unscored": left_out}
