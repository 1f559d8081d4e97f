"""Explained variance, the parameters, and the subjects who have no score."""

from math import erfc

import numpy as np
import pandas as pd

from dps_core.dps.model import DpsModel
from dps_core.dps.ordering import replicates_of
from dps_core.dps.results.effects import (
    CLEAR,
    adjustments,
    covariate_effects,
    curve_errors,
    noise_table,
)
from dps_core.dps.results.explained import RESAMPLES
from dps_core.dps.results.identifiability import has_run_off
from dps_core.dps.scored import Scored
from dps_core.figures.dps.curves import short_name
from dps_core.figures.numbers import (
    MISSING,
    decimals_for,
    interval,
    number,
    p_value,
    percent,
    with_error,
)
from dps_core.figures.sections import Block, Table


def explained_table(model: DpsModel, explained: pd.DataFrame) -> Table:
    names = {marker.name: short_name(marker) for marker in model.markers}
    whole, singles = explained.iloc[0], explained.iloc[1:].sort_values("share", ascending=False)
    rows = [("The DPS", f"{percent(whole['share'])} ({percent(whole['sd'])})", MISSING, MISSING)]
    rows += [
        (
            f"{names[row.marker]} alone",
            f"{percent(row.share)} ({percent(row.sd)})",
            percent(row.score_share),
            p_value(row.p_value),
        )
        for row in singles.itertuples()
    ]
    columns = ["Used as the score", "Explained (SD)", "The DPS, on the same visits", "p"]
    caption = (
        "The share of all markers' variance that the curves alone explain. A marker used as the "
        "score explains all of itself, which counts for more the fewer markers there are. SDs and "
        f"two-sided p-values are from {RESAMPLES:,} bootstrap resamples of the subjects, each with "
        "their residuals. These are the fitted data: the model card has the test on new subjects."
    )
    return Table("Explained variance", pd.DataFrame(rows, columns=columns), caption)


_SCALES = {"ordinal": "ordered levels", "count": "count"}
_ADJUSTMENTS = {
    "first test": "At the first test",
    "own trend": "Own trend, a year",
    "own trend by age": "Own trend, for each year of age",
}


def parameter_blocks(model: DpsModel) -> list[Block]:
    if model.method == "paper":
        has_effects = model.covariates and not model.why_not_for_staging
        return [_curve_table(model), *(_effect_tables(model) if has_effects else [])]
    return [
        _curve_table(model),
        *_effect_tables(model),
        *_adjustment_tables(model),
        _noise_table(model),
    ]


def marker_table(model: DpsModel) -> Table:
    scales = [model.estimates.design.scales[name] for name in model.marker_names]
    rows = [
        {
            "Marker": marker.title,
            "As the score rises, it": "rises" if curve.a > 0 else "falls",
            "Scale": _SCALES.get(scale.kind, "logarithmic" if curve.log else "linear"),
            "Floor": f"{scale.limits[0]:g}" if np.isfinite(scale.limits[0]) else MISSING,
            "Ceiling": f"{scale.limits[1]:g}" if np.isfinite(scale.limits[1]) else MISSING,
        }
        for marker, curve, scale in zip(model.markers, model.curves, scales, strict=True)
    ]
    caption = "A limit that was not given is inferred from the values. " + (
        "The paper's least squares takes a value at a limit, or one such as “< 200”, as exact."
        if model.method == "paper"
        else "A value at a limit, or one such as “< 200”, counts as censored."
    )
    return Table("How each marker was modelled", pd.DataFrame(rows), caption)


def _marker_names(model: DpsModel) -> list[str]:
    pairs = zip(model.markers, model.curves, strict=True)
    return [marker.title + ", log scale" * curve.log for marker, curve in pairs]


def feature_names(model: DpsModel) -> dict[str, str]:
    """By `Feature.name`, or by subtype: what an effect of it compares."""
    covariates = {each.name: each for each in model.covariates}
    names = {f"subtype {g}": f"Subtype {g} against 1" for g in range(2, len(model.subtypes) + 1)}
    for feature in model.estimates.design.features:
        if (covariate := covariates.get(feature.column)) is None:
            names[feature.name] = "Age at entry, for each year"
            continue
        contrast = f", for each {covariate.unit or 'unit'}"
        if covariate.levels:
            contrast = f": {feature.level} against {feature.reference}"
        elif model.cohort.usual_ranges.get(feature.column) == (0, 1):
            contrast = ": 1 against 0"
        names[feature.name] = (covariate.label or covariate.name) + contrast
    return names


def wald_p(estimate: float, error: float) -> str:
    return p_value(erfc(abs(estimate / error) / 2**0.5))


def _curve_table(model: DpsModel) -> Table:
    errors, about = curve_errors(model), "Brackets hold standard errors."
    if model.method == "paper":
        about = "Standard errors need the bootstrap."
        if len(replicates := replicates_of(model)) > 1:
            draws = [[(each.a, each.b, each.c, each.d) for each in fit] for fit in replicates]
            # Not their SD, which one replicate whose plateau ran off would decide.
            errors = np.ptp(np.quantile(draws, [0.16, 0.84], axis=0), axis=0) / 2
            about = "Brackets hold standard errors: half the bootstrap's central 68% range."
    table = pd.DataFrame(
        {
            "Marker": name + " (no plateau)" * has_run_off(curve, model.cohort.usual_scores),
            "Plateau at low scores, d": with_error(curve.d, d),
            "Change, a": with_error(curve.a, a),
            "Steepness, b": with_error(curve.b, b),
            "Inflection, c": with_error(curve.c, c, 2),
        }
        for name, curve, (a, b, c, d) in zip(
            _marker_names(model), model.curves, errors, strict=True
        )
    )
    if model.paper_sigmas:
        table["σ of line 5"] = [number(sigma) for sigma in model.paper_sigmas]
    caption = (
        f"A marker is d + a / (1 + exp(−b (score − c))). {about} A plateau that no subject "
        "reaches is an extrapolation; what is drawn and forecast stops at the marker's limits."
        + " For a marker with few levels, the curve is that of its mean."
        * any(map(model.levels_of, model.marker_names))
    )
    return Table("Curves", table, caption)


def _effect_tables(model: DpsModel) -> list[Table]:
    terms = {
        (feature.column, feature.level or ""): feature_names(model)[feature.name]
        for feature in model.estimates.design.features
    }
    rows = [
        {
            "Term": terms[effect.column, effect.level],
            "Acts on": {"start": "First score", "rate": "Rate a year"}[effect.on],
            "Effect (SE)": with_error(effect.estimate, effect.error),
            "90% interval": interval(effect.low, effect.high, decimals_for(effect.error)),
            "p": wald_p(effect.estimate, effect.error),
        }
        for effect in covariate_effects(model)
        .astype({"level": object})
        .fillna({"level": ""})
        .itertuples()
    ]
    caption = (
        "In points of the score, with the other terms held fixed. "
        + "An effect on rate compares subjects who enter at the cohort's middle score. "
        * model.capabilities.forecasts
        + "These are associations, not causes."
    )
    return [Table("Effects of age and covariates", pd.DataFrame(rows), caption)] if rows else []


def _unit_names(model: DpsModel) -> list[str]:
    """The markers, each with the unit of its adjustments and scatter."""
    pairs = zip(model.markers, _marker_names(model), strict=True)
    kinds = {"ordinal": "latent scale", "count": "log(1 + count)"}
    return [
        f"{short_name(marker)}, {kinds[kind]}"
        if (kind := model.estimates.design.scales[marker.name].kind) in kinds
        else name
        for marker, name in pairs
    ]


def _adjustment_tables(model: DpsModel) -> list[Table]:
    if (found := adjustments(model)).empty:
        return []
    cells = [
        with_error(estimate, error) + "*" * (abs(estimate) > CLEAR * error)
        for estimate, error in zip(found["estimate"], found["error"], strict=True)
    ]
    table = found.assign(cell=cells).pivot(index="marker", columns="for", values="cell")
    table = table.reindex(index=model.marker_names, columns=found["for"].unique()).fillna(MISSING)
    table = table.rename(columns=_ADJUSTMENTS | feature_names(model)).rename_axis(columns=None)
    table.insert(0, "Marker", _unit_names(model))
    caption = (
        "What is added to a marker at any given score, near its mean, with standard errors. "
        "Estimates are shrunken towards zero; a star marks one that is over "
        f"{CLEAR:g} standard errors from it."
        + " An own trend is change with time that the score does not account for."
        * ("own trend" in found["for"].array)
    )
    return [Table("Adjustments of the markers", table.reset_index(drop=True), caption)]


def _noise_table(model: DpsModel) -> Table:
    titles, caption = {"noise": "Noise at a visit"}, "SDs, near the marker's mean."
    scatter = noise_table(model)
    if model.capabilities.forecasts:
        titles |= {"offset": "Own offset", "slope": "Own slope, a year", "drift": "Drift"}
        caption += (
            " The offset is a subject's steady distance from the curve, the slope how fast they "
            "leave it, and the drift a wandering that fades."
        )
    else:  # one visit cannot tell these apart
        scatter["noise"] = np.linalg.norm(scatter[["noise", "offset", "drift"]], axis=1)
        titles = {"noise": "Scatter"}
    table = scatter[list(titles)].map(number).rename(columns=titles)
    table.insert(0, "Marker", _unit_names(model))
    return Table("Scatter about the curves", table, caption)


def unscored_blocks(scored: Scored) -> list[Block]:
    counts = scored.subjects["note"][~scored.placed].value_counts()
    if counts.empty:
        return []
    rows = pd.DataFrame({"Reason": counts.index, "Subjects": [f"{n:,}" for n in counts]})
    return [Table("Subjects without a score", rows, "The exported scores list them by ID.")]
