"""Two models of any kind, side by side."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from dps_core.cohort.cohort import Cohort
from dps_core.errors import InputError
from dps_core.figures import theme
from dps_core.figures.fit_blocks import covariates, estimates, fit_options, labelled, verdict
from dps_core.figures.numbers import MISSING, number, percent
from dps_core.figures.sections import Block, Chart, Notice, Table
from dps_core.model.base import ProgressionModel
from dps_core.model.evidence import Validation
from dps_core.model.provenance import SIMULATED_LABEL
from dps_core.registry import plugin_named

_AIC_TIE = 2
_FEWEST_STAGED, _MOST_STAGED = 60, 250
_STAGED_VALUES = 12_000  # staging takes time in proportion to them


def compare(
    first: ProgressionModel, second: ProgressionModel, cohort: Cohort | None
) -> list[Block]:
    """The models are called A and B. With a `cohort`, both stage its subjects."""
    blocks: list[Block] = [_descriptions(first, second)]
    scores, agreement = None, list[Block]()
    if cohort is not None:
        try:
            scores = _first_scores(first, second, cohort)
            agreement.append(_agreement(first, second, cohort, scores))
        except InputError as error:
            agreement.append(Notice(f"The two models' scores cannot be compared. {error}"))
    if first.kind == second.kind:
        blocks += plugin_named(first.kind).comparison(first, second, scores)
    blocks += [_errors(first, second), *agreement, *_estimates(first, second)]
    return labelled(blocks, first, second)


def _side_by_side(one: Mapping[str, str], other: Mapping[str, str], blank: str) -> pd.DataFrame:
    rows = [(name, one.get(name, blank), other.get(name, blank)) for name in {**one, **other}]
    return pd.DataFrame(rows, columns=["Item", "Model A", "Model B"])


def _descriptions(first: ProgressionModel, second: ProgressionModel) -> Table:
    unset = "default" if first.kind == second.kind else MISSING
    parts = [
        _side_by_side(_data(first), _data(second), MISSING),
        _side_by_side(fit_options(first), fit_options(second), unset),
        _side_by_side(_outcome(first), _outcome(second), MISSING),
    ]
    return Table("The two models", pd.concat(parts), _about_aic(first, second))


def _data(model: ProgressionModel) -> dict[str, str]:
    origin = model.provenance
    left_out = "; ".join(f"{why} ({count:,})" for why, count in origin.exclusions.items())
    return {
        "Model": model.title,
        "Cohort": origin.cohort + (f" ({SIMULATED_LABEL})" if origin.simulated else ""),
        "Subjects": f"{model.cohort.subjects:,}",
        "Visits": f"{model.cohort.visits:,}",
        "Left out": left_out or "Nothing",
        "Markers": ", ".join(marker.label or marker.name for marker in model.markers),
        "Covariates": covariates(model),
    }


def _outcome(model: ProgressionModel) -> dict[str, str]:
    return {
        "Fit": verdict(model)[0].text,
        "Log-likelihood": number(model.log_likelihood, 1),
        "Parameters estimated": f"{model.parameter_count:,}",
        "AIC": number(model.aic, 1),
        "Findings": " ".join(model.findings) or "None",
    }


def _about_aic(first: ProgressionModel, second: ProgressionModel) -> str:
    def fitted(model: ProgressionModel) -> tuple[object, ...]:
        counts = (model.cohort.subjects, model.cohort.visits, model.observations)
        return model.kind, model.provenance.data_hash, model.marker_names, counts

    if first.aic is None or second.aic is None:
        return ""
    if fitted(first) != fitted(second):
        return "The two likelihoods are of different values, so their AICs cannot be compared."
    if not (first.convergence.converged and second.convergence.converged):
        return "The AIC of a fit that did not converge cannot be compared."
    gap = first.aic - second.aic
    if abs(gap) < _AIC_TIE:
        return f"The AICs differ by less than {_AIC_TIE}, which favours neither model."
    return f"AIC favours model {'B' if gap > 0 else 'A'}, by {number(abs(gap), 1)}."


def _estimates(first: ProgressionModel, second: ProgressionModel) -> list[Block]:
    one, other = estimates(first).to_dict(), estimates(second).to_dict()
    caption = (
        "With 90% intervals, on each model's own scale. A value with no interval was fixed; "
        "a dash is one that the model lacks or the data do not identify."
    )
    if first.kind == second.kind:
        rows = _side_by_side(one, other, MISSING).rename(columns={"Item": "Parameter"})
        return [Table("Estimates", rows, caption)] if len(rows) else []
    return [
        Table(
            f"Estimates of model {side}",
            pd.DataFrame(own.items(), columns=["Parameter", "Estimate"]),
            caption,
        )
        for side, own in (("A", one), ("B", other))
        if own
    ]


def _cross_validation(model: ProgressionModel) -> Validation | None:
    validations = model.evidence.validations if model.evidence else ()
    return next((each for each in validations if each.folds), None)


def _errors(first: ProgressionModel, second: ProgressionModel) -> Block:
    if not (first.capabilities.forecasts and second.capabilities.forecasts):
        return Notice("A model of one visit a subject makes no forecasts, so none are compared.")
    one, other = _cross_validation(first), _cross_validation(second)
    if one is None or other is None:
        return Notice("To compare forecasts, cross-validate both models from their model cards.")
    rows = []
    for marker in {each.name: each for each in first.markers + second.markers}.values():
        errors = {"A": one.error_of(marker.name), "B": other.error_of(marker.name)}
        rows.append(
            {"Marker": marker.title}
            | {f"Error, {side}": number(e.model) if e else MISSING for side, e in errors.items()}
            | {
                f"90% intervals cover, {side}": percent(e.coverage_90) if e else MISSING
                for side, e in errors.items()
            }
        )
    caption = "Mean absolute error in cross-validation, in the marker's units; lower is better."
    if one.data_hash != other.data_hash:
        caption += " The models were tried on different data, so a gap may be due to the data."
    return Table("Forecasts", pd.DataFrame(rows), caption)


def _sample_size(first: ProgressionModel, second: ProgressionModel, cohort: Cohort) -> int:
    visits = len(cohort.visits) / cohort.visits["subject"].nunique()
    values = visits * max(len(first.markers), len(second.markers))
    return int(np.clip(_STAGED_VALUES / values, _FEWEST_STAGED, _MOST_STAGED))


def _first_scores(
    first: ProgressionModel, second: ProgressionModel, cohort: Cohort
) -> pd.DataFrame:
    """By subject: A and B, and their chances of any subtypes, as "A p_subtype_1"."""
    everyone = cohort.visits["subject"].drop_duplicates()
    count = _sample_size(first, second, cohort)
    sample = everyone.sample(min(len(everyone), count), random_state=0)
    staged = cohort.where(cohort.visits["subject"].isin(sample))
    columns = {}
    for side, model in ("A", first), ("B", second):
        own = model.stage(staged).groupby("subject").first()
        columns[side] = own[model.score_column]
        columns |= {f"{side} {name}": own[name] for name in own.filter(like="p_subtype")}
    scores = pd.DataFrame(columns).dropna()
    if len(scores) < 3:
        raise InputError("Too few of this cohort's subjects can be staged by both.")
    return scores


def _agreement(
    first: ProgressionModel, second: ProgressionModel, cohort: Cohort, scores: pd.DataFrame
) -> Chart:
    dots = go.Scatter(
        x=scores["A"],
        y=scores["B"],
        mode="markers",
        marker={"color": theme.translucent(theme.BLUE, 0.5), "size": 6},
        hovertemplate="A %{x:.2f}, B %{y:.2f}<extra></extra>",
    )
    figure = theme.new_figure(
        [dots],
        height=420,
        xaxis_title=f"A: {first.score_label}",
        yaxis_title=f"B: {second.score_label}",
    )
    ranks, everyone = scores.rank(), cohort.visits["subject"].nunique()
    who = "A random sample of " if everyone > _sample_size(first, second, cohort) else ""
    caption = (
        f"{who}{len(scores):,} of the {everyone:,} subjects of {cohort.name}, at their first "
        "visits, as each model stages them. Rank correlation: "
        f"{number(np.corrcoef(ranks['A'], ranks['B'])[0, 1], 3)}."
    )
    return Chart("agreement", "Scores of the same subjects", figure, caption)
