"""Everything that is said about a Disease Progression Score, on its page and in its report."""

from collections.abc import Callable, Mapping

import pandas as pd

from dps_core.cohort.cohort import Cohort
from dps_core.dps.model import DpsModel
from dps_core.dps.scored import Scored
from dps_core.figures.dps import tables
from dps_core.figures.dps.curves import dynamics_chart, plain_curves_chart
from dps_core.figures.dps.methods import methods_paragraph
from dps_core.figures.dps.order import cut_point_blocks, order_blocks
from dps_core.figures.dps.rates import has_trend, rates_chart, table_one
from dps_core.figures.dps.subjects import residuals_chart, trajectories_chart
from dps_core.figures.fit_blocks import cohort_blocks, convergence_chart, labelled
from dps_core.figures.sections import Block, Contents, Section

_DECIMALS = 5


def contents(
    model: DpsModel, cohort: Cohort, cut_points: Mapping[str, float] | None = None
) -> Contents:
    scored = Scored.of(model, cohort)
    return Contents(sections(model, scored, cut_points=cut_points), exports(scored))


def sections(
    model: DpsModel,
    scored: Scored | None = None,
    explain: Callable[[Scored], pd.DataFrame] = Scored.explained_variance,
    cut_points: Mapping[str, float] | None = None,
) -> list[Section]:
    """Without `scored`, only what the model itself holds. `explain` may give a stored result."""

    def curves() -> list[Block]:
        if scored is None:
            trend = [rates_chart(model, None)] if has_trend(model) else []
            return [dynamics_chart(model), plain_curves_chart(model), *trend]
        figures = dynamics_chart(model), trajectories_chart(scored), rates_chart(model, scored)
        return [*figures, table_one(scored)]

    def order() -> list[Block]:
        return order_blocks(model) + (cut_point_blocks(model, cut_points) if cut_points else [])

    def quality() -> list[Block]:
        if scored is None:
            return [convergence_chart(model)]
        explained = tables.explained_table(model, explain(scored))
        return [explained, residuals_chart(scored), convergence_chart(model)]

    def methods() -> list[Block]:
        unscored = tables.unscored_blocks(scored) if scored else []
        markers = tables.marker_table(model)
        return [methods_paragraph(model), *cohort_blocks(model), *unscored, markers]

    return [
        Section("curves", "Curves", lambda: labelled(curves(), model)),
        Section("order", "Order", lambda: labelled(order(), model)),
        Section("quality", "Fit quality", lambda: labelled(quality(), model)),
        Section("parameters", "Parameters", lambda: tables.parameter_blocks(model)),
        Section("methods", "Methods", methods),
    ]


def exports(scored: Scored) -> dict[str, pd.DataFrame]:
    scores, subjects = scored.visit_table(), scored.subjects
    scores = scores.round({name: _DECIMALS for name in scores if name != "age"})
    left_out = subjects.loc[~scored.placed, ["subject", "visits", "note"]]
    return {"scores": scores, "unscored": left_out}
