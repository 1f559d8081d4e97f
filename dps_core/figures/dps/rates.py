"""How fast subjects progress: the paper's Fig. 4 and Table 1."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from dps_core.dps.likelihood.arrays import COUPLING
from dps_core.dps.model import DpsModel
from dps_core.dps.results.effects import rate_trend
from dps_core.dps.scored import Scored
from dps_core.figures import theme
from dps_core.figures.dps.curves import highlight_trace
from dps_core.figures.dps.subjects import NO_DIAGNOSIS, own_up, padded, reach, shown_subjects
from dps_core.figures.numbers import interval, number, percent, with_error
from dps_core.figures.panels import add_footnote
from dps_core.figures.sections import Chart, Table

# In a few hundred subjects the score bends enough to make equal rates differ by this share.
_BEND = 0.1
_UNTRUSTED = "This fit cannot be trusted, so no population trend is drawn."
_BENT = (
    "No trend is drawn: the paper's method can stretch one end of the score, so that equal rates "
    "seem to rise with it. The marginal method tests for a trend."
)


def has_trend(model: DpsModel) -> bool:
    return (
        model.method != "paper" and model.capabilities.forecasts and not model.why_not_for_staging
    )


def rates_chart(model: DpsModel, scored: Scored | None) -> Chart:
    figure = theme.new_figure(
        height=480,
        xaxis_title="Score at the first visit",
        yaxis={"title": "Rate (score a year)", "zeroline": True, "zerolinecolor": theme.FAINT},
    )
    caption, ends = "", np.array(model.cohort.usual_scores)
    if scored:
        shown = shown_subjects(scored)
        subjects = scored.subjects.iloc[shown]
        figure.add_traces(_dots(scored, subjects))
        caption = _dot_words(scored) + own_up(figure, shown, scored) + _frame(figure, subjects)
        ends = np.clip(reach(subjects["start"].to_numpy()), *ends)
    if has_trend(model):
        figure.add_traces(_trend(model, np.linspace(ends[0], ends[1], 40)))
        caption = trend_words(model) + caption
    else:
        caption = (_BENT if model.method == "paper" else _UNTRUSTED) + caption
    figure.add_trace(highlight_trace())
    return Chart("rates", "Rate against first score", figure, f"{caption} (The paper's Fig. 4.)")


def _frame(figure: go.Figure, subjects: pd.DataFrame) -> str:
    """Fit the axes to the dots, and say how many stragglers that leaves outside."""
    starts, rates = subjects["start"], subjects["rate"]
    across, up = padded(reach(starts.to_numpy())), padded(reach(rates.to_numpy()))
    if not (outside := (~(starts.between(*across) & rates.between(*up))).sum()):
        return ""
    figure.update_layout(xaxis_range=across, yaxis_range=up)
    add_footnote(figure, f"Beyond the axes: {outside:,} of {len(subjects):,} subjects")
    return " A few extreme subjects lie beyond the axes."


def _groups(model: DpsModel) -> dict[int, str]:
    diagnoses = model.cohort.diagnoses
    return dict(enumerate(diagnoses)) | {-1: NO_DIAGNOSIS if diagnoses else "All subjects"}


def _dots(scored: Scored, subjects: pd.DataFrame) -> list[go.Scatter]:
    colours = theme.diagnosis_colours(scored.model.cohort.diagnoses)
    traces = []
    for stage, name in _groups(scored.model).items():
        own = subjects[subjects["stage"] == stage]
        colour = colours.get(name, theme.MUTED if colours else theme.BLUE)
        hollow = scored.rate_from_prior[own.index]
        dots = go.Scatter(
            x=own["start"],
            y=own["rate"],
            customdata=own.index.to_numpy(np.int32),
            mode="markers",
            marker={"color": colour, "size": 6, "opacity": 0.75},
            marker_symbol=np.where(hollow, "circle-open", "circle"),
            legendgroup=name,
            showlegend=False,
            hovertemplate="Score %{x:.1f}, rate %{y:.2f}<extra></extra>",
        )
        if len(own):
            traces += [dots, _key(theme.plain(name), colour, "circle", legendgroup=name)]
    if scored.rate_from_prior.any():
        traces.append(_key("Rate mostly from the population (prior)", theme.INK, "circle-open"))
    return traces


def _key(name: str, colour: str, symbol: str, legendgroup: str = "") -> go.Scatter:
    look = {"color": colour, "symbol": symbol, "size": 8}
    return go.Scatter(
        x=[None], y=[None], mode="markers", marker=look, name=name, legendgroup=legendgroup
    )


def _trend(model: DpsModel, scores: np.ndarray) -> list[go.Scatter]:
    mean, low, high = rate_trend(model, scores)[["rate", "low", "high"]].to_numpy().T
    shared = {"mode": "lines", "hoverinfo": "skip", "legendgroup": "trend"}
    band = go.Scatter(
        x=np.append(scores, scores[::-1]),
        y=np.append(low, high[::-1]),
        fill="toself",
        fillcolor=theme.translucent(theme.INK, 0.16),
        line={"width": 0},
        showlegend=False,
        **shared,
    )
    line = {"color": theme.INK, "width": 2}
    return [
        band,
        go.Scatter(x=scores, y=mean, line=line, name="Population trend, 90% band", **shared),
    ]


def early_and_late_rates(model: DpsModel) -> pd.DataFrame:
    return rate_trend(model, np.interp([0.25, 0.6], [0, 1], model.cohort.usual_scores).round(1))


def clearly_differ(rates: pd.DataFrame) -> bool:
    return bool(rates["low"].max() - rates["high"].min() > _BEND * rates["rate"].abs().max())


def trend_words(model: DpsModel) -> str:
    rates = early_and_late_rates(model)
    early, late = rates.itertuples()
    finding = "The data show no clear trend"
    if clearly_differ(rates):
        pace = "faster" if late.rate > early.rate else "more slowly"
        finding = f"Subjects who enter with higher scores progress {pace}"
        if min(early.rate, late.rate) < 0 and max(early.low, late.low) <= 0:
            finding = "The rate differs with the first score"
    elif model.unpacked.layout.natural_population(model.unpacked.vector)[COUPLING] < 0:
        finding = "Higher first scores go with no faster rates, and the model allows no slower ones"
    one, other = (
        f"{number(at.rate, 2)} ({interval(at.low, at.high, 2)}) at a first score of "
        + number(at.start, 1)
        for at in (early, late)
    )
    return (
        f"{finding}: the typical yearly rate is {one}, and {other}. The line and its 90% band are "
        "the model's median rate, not a regression through the dots."
    )


def _dot_words(scored: Scored) -> str:
    if scored.model.method == "paper":
        return " Dots are least-squares estimates, so their scatter includes estimation noise."
    share = percent(scored.rate_from_prior[scored.placed].mean())
    return (
        " Dots are shrunken towards the line, so their closeness to it is no evidence. Hollow ones "
        f"({share}) owe more to the population than to the subject's own visits."
    )


def _scores_table(model: DpsModel, subjects: pd.DataFrame) -> Table:
    rows = [
        (name, f"{len(own):,}", with_error(own.mean(), own.std(), 2))
        for stage, name in _groups(model).items()
        if len(own := subjects.loc[subjects["stage"] == stage, "start"])
    ]
    columns = ["Diagnosis", "Subjects", "Score: mean (SD), shrunken"]
    caption = "There are no rates, since each subject was seen once. (The paper's Table 1.)"
    return Table("Scores", pd.DataFrame(rows, columns=columns), caption)


def table_one(scored: Scored) -> Table:
    shrunken = scored.model.method != "paper"
    subjects = scored.subjects.assign(borrowed=scored.rate_from_prior)[scored.placed]
    kind = ", shrunken" * shrunken
    if not scored.model.capabilities.forecasts:
        return _scores_table(scored.model, subjects)
    rows = [
        {
            "First diagnosis": name,
            "Subjects": f"{len(own):,}",
            f"Score: mean (SD){kind}": with_error(own["start"].mean(), own["start"].std(), 2),
            f"Rate a year: mean (SD){kind}": with_error(own["rate"].mean(), own["rate"].std(), 2),
        }
        | (
            {"Rates mostly from the population": percent(own["borrowed"].mean())}
            if shrunken
            else {}
        )
        for stage, name in _groups(scored.model).items()
        if len(own := subjects[subjects["stage"] == stage])
    ]
    caption = (
        "Each subject's values are shrunken towards the population, so these SDs understate the "
        "true spread, most of all where rates come from the population."
        if shrunken
        else "These values are not shrunken: their SDs include estimation noise. Unplaced subjects "
        "are left out."
    )
    title = "Score and rate at the first visit"
    return Table(title, pd.DataFrame(rows), f"{caption} (The paper's Table 1.)")
