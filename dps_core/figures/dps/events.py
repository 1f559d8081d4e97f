"""Events that were modelled with the score: hazard ratios, and their incidence by stage."""

from dataclasses import replace

import numpy as np
import pandas as pd

from dps_core.cohort.cohort import ONSET_COLUMNS, Cohort
from dps_core.cohort.describe import cumulative_incidence
from dps_core.dps.model import DpsModel
from dps_core.dps.results.effects import hazard_ratios
from dps_core.dps.scored import Scored
from dps_core.figures import theme
from dps_core.figures.dps.curves import short_name
from dps_core.figures.dps.tables import feature_names, wald_p
from dps_core.figures.numbers import interval, number, whole_percent
from dps_core.figures.panels import in_panel, panel_figure
from dps_core.figures.sections import Block, Chart, Table

_STAGES = ("Lowest third", "Middle third", "Highest third")
_MOST_SUBJECTS = 100  # of a stage, whose forecasts are averaged
_HORIZONS = 6
_RATE_STEP = 0.1  # score points a year


def event_blocks(model: DpsModel, scored: Scored | None) -> list[Block]:
    blocks: list[Block] = [_ratio_table(model, event) for event in model.estimates.design.hazards]
    if scored and model.capabilities.forecasts and not model.why_not_for_staging:
        blocks = [_counts(scored), *_incidence_blocks(scored), *blocks]
    return blocks


def _counts(scored: Scored) -> str:
    panel = scored.model.estimates.design.panel(scored.model.fitted_cohort(scored.cohort))
    design, years = scored.model.estimates.design, panel.exit_time.clip(0).sum(axis=0)
    return " ".join(
        f"{_words(kind).capitalize()}: {count:,.0f} of {len(panel.ids):,} subjects, in "
        f"{at_risk * design.time_unit:,.0f} years at risk."
        for kind, count, at_risk in zip(design.hazards, panel.event.sum(axis=0), years, strict=True)
    )


def _words(event: str) -> str:
    return event.replace("_", " ")


def _ratio_table(model: DpsModel, event: str) -> Table:
    beyond = f"{'worse' if model.capabilities.oriented else 'further'} than typical at that score"
    terms = {
        "score": "Progression score, one point higher",
        "rate": f"Progression, {_RATE_STEP:g} points a year faster",
        **feature_names(model),
        **{f"own {m.name}": f"{short_name(m)}, 1 SD {beyond}" for m in model.markers},
    }
    table, rows = hazard_ratios(model), []
    for row in table[table["event"] == event].itertuples():
        step = _RATE_STEP if row.term == "rate" else 1
        ratio, low, high = np.power([row.ratio, row.low, row.high], step)
        cells = number(ratio, 2), interval(low, high, 2), wald_p(row.estimate, row.error)
        rows.append((terms[row.term], *cells))
    caption = (
        "Cause-specific, with the other terms held fixed. The score is the current one; the "
        f"cohort's run from {interval(*model.cohort.usual_scores, 0)}. The markers' own ratios are "
        "shrunken towards 1. For the ratio of another covariate, choose it on the fit form. These "
        "are associations, not causes."
    )
    columns = ["Term", "Hazard ratio", "90% interval", "p"]
    return Table(f"Hazard of {_words(event)}", pd.DataFrame(rows, columns=columns), caption)


def incidence_by_stage(scored: Scored) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """By third of the score at entry: the Aalen-Johansen estimate, and the mean forecast.

    Both know only the first visit. A score from later visits would know who lived to have them.
    """
    model, cohort = scored.model, scored.model.fitted_cohort(scored.cohort)
    measured = cohort.where(cohort.visits[model.marker_names].notna().any(axis=1))
    firsts = measured.where(~measured.visits["subject"].duplicated())
    if not cohort.events:
        firsts = _until_diagnosis(firsts)
    entries, kinds = firsts.visits, list(firsts.events)
    scores = model.running_scores(firsts)["score"]
    stages = pd.qcut(scores.rank(method="first"), 3, labels=_STAGES).astype(str)
    observed = cumulative_incidence(
        replace(firsts, visits=entries.assign(diagnosis=stages), diagnoses=_STAGES)
    )
    last = (entries["exit_age"] - entries["age"]).quantile(0.75)
    years = np.linspace(0, float(f"{last:.2g}"), _HORIZONS + 1)[1:]
    # Evenly along the score, which a random sample of this size would follow less well.
    step = -(-len(entries) // (3 * _MOST_SUBJECTS))
    chosen = firsts.where(scores.rank(method="first") % step == step // 2)
    asked = chosen.visits[["subject", "age"]].merge(pd.DataFrame({"years": years}), how="cross")
    asked["age"] += asked["years"]
    if cohort.events:
        chances = model.paths(chosen, asked).risks.mean(axis=-1)
    else:
        chances = model.onset_risks(chosen, asked.assign(since=asked["age"] - asked["years"]))
    risks = pd.DataFrame(chances, columns=kinds)
    stage = asked["subject"].map(dict(zip(entries["subject"], stages, strict=True)))
    return observed, risks.groupby([stage.rename("stage"), asked["years"]]).mean()


def _until_diagnosis(firsts: Cohort) -> Cohort:
    """Those who entered without the diagnosis, with it as their one event."""
    until, ever = (firsts.visits[name] for name in ONSET_COLUMNS)
    visits = firsts.visits.assign(exit_age=until, exit=ever.map({1: "diagnosis"}))
    return replace(firsts, visits=visits, events=("diagnosis",)).where(until > visits["age"])


def _incidence_blocks(scored: Scored) -> list[Block]:
    observed, predicted = incidence_by_stage(scored)
    kinds = list(predicted)
    last, rows = predicted.index.get_level_values("years").max(), []
    titles = [_words(kind).capitalize() for kind in kinds]
    figure = panel_figure(titles, "Years since entry", ["Cumulative incidence"] * len(kinds))
    for index, kind in enumerate(kinds):
        for stage, colour in theme.diagnosis_colours(_STAGES).items():
            seen, forecast = observed[stage][kind].loc[:last], predicted.loc[stage, kind]
            shared = {"name": f"{stage} of scores", "legendgroup": stage, **in_panel(index)}
            figure.add_scatter(
                x=[*seen.index, min(last, observed[stage].index[-1])],
                y=[*seen, seen.iloc[-1]],
                mode="lines",
                line={"color": colour, "shape": "hv", "width": 2},
                showlegend=index == 0,
                hovertemplate="Observed: %{y:.0%}<extra></extra>",
                **shared,
            )
            figure.add_scatter(
                x=[0, *forecast.index],
                y=[0, *forecast],
                line={"color": colour, "dash": "dash", "width": 1.5},
                marker_size=5,
                showlegend=False,
                hovertemplate="Predicted: %{y:.0%}<extra></extra>",
                **shared,
            )
            rows.append(
                (titles[index], stage, *map(whole_percent, (seen.iloc[-1], forecast[last])))
            )
    figure.update_yaxes(tickformat=".0%", rangemode="tozero")
    figure.update_layout(height=max(figure.layout.height, 420), legend_y=1.1)
    caption = (
        "Subjects are grouped by their score at the first visit, from that visit alone. Steps are "
        "observed (Aalen–Johansen); dashed lines are the model's mean forecast from that visit. "
        "These are the fitted subjects: the model card has the test on new ones."
    )
    table = pd.DataFrame(rows, columns=["Event", "Score at entry", "Observed", "Predicted"])
    return [
        Chart("incidence", "Observed and predicted incidence, by stage", figure, caption),
        Table(f"Incidence after {last:g} years", table),
    ]
