"""Subtypes: their order and curves, who is in each, and the evidence for their number."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from dps_core.dps.estimation.estimates import SubtypeCount
from dps_core.dps.model import DpsModel
from dps_core.dps.results import subtypes as results
from dps_core.dps.scored import Scored
from dps_core.figures import theme
from dps_core.figures.dps.curves import SCORE_TITLE, Axis, marker_panels, short_name
from dps_core.figures.dps.subjects import own_up, shown_subjects
from dps_core.figures.numbers import MISSING, number, whole_percent
from dps_core.figures.panels import in_panel
from dps_core.figures.sections import Block, Chart, Notice, Table
from dps_core.model.bootstrap import percentile_interval
from dps_core.model.summary import MIN_GROUP
from dps_core.records import Floats

CLEAR = 0.8  # the chance from which a subject counts as being of a subtype
UNCLEAR = "Unclear"
_WHY_UNCLEAR = ("Too early to tell", "Unclear in mid-course", "Too late to tell")
_MOST_DOTS = 6000
_ROW, _GAP, _TALLEST = 20, 56, 500  # pixels, of the positional variance diagram
_BAR = {"thickness": 12, "outlinewidth": 0, "tickvals": [0, 0.5, 1], "tickformat": ".0%"}


def subtype_blocks(model: DpsModel, scored: Scored | None) -> list[Block]:
    """For a model that has `subtype_counts`."""
    blocks: list[Block] = [Notice(text, "warning") for text in results.subtype_findings(model)]
    if not model.subtypes:
        return [*(blocks or [Notice(results.verdict(model))]), _evidence(model)]
    blocks += [_overview(model), _positional_variance(model), _curves(model, scored)]
    if scored:
        blocks.append(_members(scored))
        if model.capabilities.forecasts:
            blocks.append(_agreement(scored))
    return [*blocks, _evidence(model)]


def subtype_names(model: DpsModel) -> list[str]:
    return [f"Subtype {n + 1}" for n in range(len(model.subtypes))]


def clear_subtypes(model: DpsModel, chances: Floats) -> np.ndarray:
    """Each subject's by name, or `UNCLEAR`."""
    likeliest = np.take(subtype_names(model), chances.argmax(axis=1))
    return np.where(chances.max(axis=1) >= CLEAR, likeliest, UNCLEAR)


def _overview(model: DpsModel) -> Table:
    rows = {
        "Subtype": subtype_names(model),
        "Order of the markers": model.subtype_descriptions,
        "Share": [whole_percent(each.share) for each in model.subtypes],
    }
    caption = "Every subtype goes through the same changes, in an order of its own. "
    if model.bootstrap and (replicates := model.bootstrap.subtypes):
        ends = percentile_interval(np.array([[s.share for s in each] for each in replicates]))
        if np.isfinite(ends).all():
            rows["90% interval"] = [" to ".join(map(whole_percent, pair)) for pair in ends.T]
        again = results.found_again(model).sum(axis=0)
        rows["Found again"] = [f"{count} of {len(replicates)}" for count in again]
        caption += (
            "It is found again in a bootstrap replicate if the refitted order is more like its "
            "own than any other subtype's."
        )
    else:
        caption += "Run the bootstrap to see how stable they are."
    return Table("Subtypes", pd.DataFrame(rows), caption)


def _positional_variance(model: DpsModel) -> Chart:
    draws, source = results.replicate_scores(model), "bootstrap replicates"
    if not len(draws):
        draws, source = results.drawn_scores(model), "draws from the estimates' uncertainty"
    count, markers = len(model.subtypes), len(model.markers)
    order = np.argsort(results.halfway_scores(model, model.subtypes)[0], kind="stable")
    labels = [theme.plain(short_name(model.markers[k])) for k in order]
    panel = min(_ROW * markers, _TALLEST)
    height = count * (panel + _GAP) - _GAP
    figure = theme.new_figure(height=height + 100, margin={"t": 36, "b": 64})
    bare = {"showgrid": False, "showline": False, "ticks": ""}
    for g, shares in enumerate(results.positions(draws)[:, order]):
        top, axes = 1 - g * (panel + _GAP) / height, in_panel(g)
        cells = go.Heatmap(
            x0=1,
            z=shares,
            text=[[label] * markers for label in labels],
            colorscale=[[0, "#f5f7f9"], [1, theme.PALETTE[g]]],
            hovertemplate="%{text} in place %{x}: %{z:.0%}<extra></extra>",
            colorbar={"y": top, "yanchor": "top", "len": panel / height, "ypad": 0, **_BAR},
            **{"zmin": 0, "zmax": 1, "xgap": 1, "ygap": 1},
            **in_panel(g),
        )
        across = {"anchor": axes["yaxis"], "dtick": 1 + markers // 25}
        across["title"] = "Place in the order, from first to last" * (g == count - 1)
        down = {"anchor": axes["xaxis"], "domain": [max(top - panel / height, 0), top]}
        down |= {"autorange": "reversed", "tickvals": list(range(markers)), "ticktext": labels}
        figure.add_trace(cells)
        figure.update_layout({f"xaxis{g + 1}": bare | across, f"yaxis{g + 1}": bare | down})
        figure.add_annotation(
            text=f"<b>{subtype_names(model)[g]}</b> ({whole_percent(model.subtypes[g].share)})",
            **{"x": 0, "y": top, "xref": "paper", "yref": "paper"},
            **{"xanchor": "left", "yanchor": "bottom", "font": {"size": 13}},
        )
    caption = (
        f"The positional variance diagram: how often, in {len(draws)} {source}, each marker takes "
        "each place. Full colour is always; a smear along a row means that the place is uncertain. "
        "A marker's turn is when it is halfway through its change. Rows are in subtype 1's order."
    )
    return Chart("subtype-order", "The order of the markers in each subtype", figure, caption)


def _curves(model: DpsModel, scored: Scored | None) -> Chart:
    figure, scores = marker_panels(model, SCORE_TITLE), Axis(model).scores()
    dots = _add_visits(figure, scored) if scored else ""
    for index, marker in enumerate(model.marker_names):
        for g, name in enumerate(subtype_names(model)):
            figure.add_scatter(
                x=scores,
                y=model.typical_values(marker, scores, g + 1),
                line={"color": theme.PALETTE[g], "dash": theme.DASHES[g], "width": 2.5},
                **{"name": name, "legendgroup": name, "showlegend": index == 0},
                **{"mode": "lines", "hoverinfo": "skip", **in_panel(index)},
            )
    caption = (
        "A curve further left changes earlier. Where all the curves meet, early or late in the "
        "disease, the subtypes cannot be told apart."
    )
    return Chart("subtype-curves", "Each subtype's curves", figure, caption + dots)


def _add_visits(figure: go.Figure, scored: Scored) -> str:
    """Give the words on them."""
    model, shown = scored.model, shown_subjects(scored, _MOST_DOTS)
    chances = scored.subjects.filter(like="p_subtype").to_numpy()
    groups, (low, high) = clear_subtypes(model, chances)[scored.rows], Axis(model).ends
    drawn = np.isin(scored.rows, shown) & (
        abs(scored.scores - (low + high) / 2) < 0.6 * (high - low)
    )
    colours = {UNCLEAR: theme.MUTED, **dict(zip(subtype_names(model), theme.PALETTE, strict=False))}
    for name, colour in colours.items():
        visits = np.flatnonzero(drawn & (groups == name))
        for index, values in enumerate(scored.values(visits).T):
            figure.add_scatter(
                x=scored.scores[visits],
                y=values,
                marker={"color": theme.translucent(colour, 0.3), "size": 4},
                showlegend=name == UNCLEAR and index == 0,
                **{"name": name, "legendgroup": name, "mode": "markers", "hoverinfo": "skip"},
                **in_panel(index),
            )
    return (
        f" Dots are the visits as measured, in the colour of a subtype that has a chance of "
        f"{CLEAR:.0%} or more.{own_up(figure, shown, scored)}"
    )


def _members(scored: Scored) -> Table:
    model, cohort, own = scored.model, scored.cohort, scored.subjects[scored.placed]
    entries = cohort.visits.drop_duplicates("subject").set_index("subject").loc[own["subject"]]
    entries, chances = entries.set_axis(own.index), own.filter(like="p_subtype").to_numpy()
    # A subject is too early if even their last visit is, and too late if even their first is.
    scores = pd.Series(scored.scores).groupby(scored.rows).agg(["min", "max"]).loc[own.index]
    first, last = results.telling_scores(model)
    why = np.take(_WHY_UNCLEAR, 1 - (scores["max"] < first) + (scores["min"] > last))
    groups = clear_subtypes(model, chances)
    groups = np.where(groups == UNCLEAR, why, groups)
    names = [*subtype_names(model), *(name for name in _WHY_UNCLEAR if name in groups)]
    facts: dict[str, pd.Series] = {}
    if model.cohort.time_is_age:
        facts["Age at entry"] = own["entry_age"]
    facts["Score at entry"] = own["start"]
    if model.capabilities.forecasts:
        facts["Rate, in score points a year"] = own["rate"]
    for stage, diagnosis in enumerate(cohort.diagnoses):
        facts[f"First diagnosis: {diagnosis}"] = own["stage"][own["stage"] >= 0] == stage
    for covariate in cohort.covariates:
        label, values = covariate.label or covariate.name, entries[covariate.name].dropna()
        facts |= {f"{label}: {level}": values == level for level in covariate.levels}
        facts |= {} if covariate.levels else {label: values.astype(float)}
    columns = {}
    for name in names:
        inside = entries[groups == name]
        cells = {"Subjects": f"{len(inside):,}"}
        cells |= {label: _described(x[x.index.isin(inside.index)]) for label, x in facts.items()}
        cells |= {
            f"{kind.replace('_', ' ').capitalize()}, per 100 years at risk": _rate(inside, kind)
            for kind in cohort.events
        }
        columns[name] = cells
    caption = (
        f"Subjects whose subtype has a chance of {CLEAR:.0%} or more, from all their visits. "
        "The others were seen before the subtypes' curves part, or after they meet again; or in "
        "mid-course, with too few results or with results between two subtypes. "
        "Numbers are medians, with quartiles in brackets. The model gives every subtype the same "
        "spread of scores and rates, so differences in those are understated."
    )
    return Table("Who is in each", pd.DataFrame(columns).reset_index(names=""), caption)


def _described(values: pd.Series) -> str:
    if len(values) < MIN_GROUP:
        return MISSING
    if values.dtype == bool:
        return f"{values.mean():.0%}"
    low, middle, high = values.quantile([0.25, 0.5, 0.75])
    decimals = 1 if high - low > 2 else 2 if high - low > 0.05 else None
    return f"{number(middle, decimals)} ({number(low, decimals)} to {number(high, decimals)})"


def _rate(entries: pd.DataFrame, kind: str) -> str:
    years, count = (entries["exit_age"] - entries["age"]).sum(), (entries["exit"] == kind).sum()
    if len(entries) < MIN_GROUP or not years > 0:
        return MISSING
    return f"{number(100 * count / years, 1)} ({count:,} in all)"


def _agreement(scored: Scored) -> Table:
    model = scored.model
    pairs = results.visit_pairs(model, model.fitted_cohort(scored.cohort))
    kinds = {
        "All": pairs,
        f"Both give a chance of {CLEAR:.0%} or more": pairs[pairs["chance"] >= CLEAR],
    }
    rows = [(name, f"{len(x):,}", _described(x["agree"])) for name, x in kinds.items()]
    luck = sum(each.share**2 for each in model.subtypes)
    caption = (
        "Each visit is staged as if it were the subject's only one. Subtypes that were dealt at "
        f"random would agree in {whole_percent(luck)} of pairs."
    )
    columns = ["Pairs of successive visits", "Number", "Same likeliest subtype"]
    return Table("How often a subject's visits agree", pd.DataFrame(rows, columns=columns), caption)


def _evidence(model: DpsModel) -> Table:
    counts = model.subtype_counts
    rows = {
        "Number of subtypes": [str(each.subtypes) for each in counts],
        "Log-likelihood": [number(each.log_likelihood, 1) for each in counts],
        "BIC, against one": [number(each.bic - counts[0].bic, 1) for each in counts],
        "Verdict": [_verdict(model, each) for each in counts],
    }
    caption = (
        "A lower BIC is better, and a fall of 10 is strong evidence. But skewed or correlated "
        "noise lowers it too, so subtypes must also differ in order, and more as the disease goes "
        "on, or else form clearly separate groups. These fits leave out the correlation between "
        "a subject's markers. "
    )
    if model.options.subtypes == "auto":
        caption += "The search ends at five, or when two numbers in a row are no better."
    return Table("The evidence for each number of subtypes", pd.DataFrame(rows), caption.strip())


def _verdict(model: DpsModel, count: SubtypeCount) -> str:
    own = next(c for c in model.subtype_counts if c.subtypes == model.capabilities.subtypes)
    if count.fault == "undecided" and count.bic > own.bic:
        return "Fits less well"
    if count is results.undecided(model) or count.fault == "undecided":
        return f"Cannot be told: {results.FAULTS[count.fault or 'undecided']}"
    if count.fault:
        return f"Not supported: {results.FAULTS[count.fault]}"
    if count is own:
        return "Chosen" if model.options.subtypes == "auto" else "As asked"
    if count.bic > own.bic:
        return "Fits less well"
    return "Only cuts a continuum finer" if count.continuum else "Fits better"
