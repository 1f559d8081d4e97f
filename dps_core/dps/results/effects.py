"""What a model says of its population, on the calibrated scale, with its uncertainty."""

from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from dps_core.dps.estimation.estimates import calibrated_curves
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood.population import rates_at
from dps_core.dps.likelihood.scales import Continuous
from dps_core.dps.results.subtypes import verdict
from dps_core.model.base import INTERVAL
from dps_core.records import Floats, Ints

if TYPE_CHECKING:
    from dps_core.dps.model import DpsModel

Z = NormalDist().inv_cdf(INTERVAL[1])
CLEAR = 3.0
"""Standard errors, from which an adjustment is reported."""

LEAST_SIZE, LEAST_SHARE = 2.0, 0.1
"""Of `marker_sizes`. Below either, a marker is weak: its two ends overlap, or few subjects move."""

_SHARES = (np.arange(64) + 0.5) / 64
_STEP = 1e-4  # of a standard error, for the delta method
_DISCRETE_DRAWS = 12
_DIRECTIONS = {
    "stated": "The score rises with disease, by the direction that you stated.",
    "scales": "The score rises with disease, by the direction of the known scales.",
    "diagnoses": "The score rises with disease, as the diagnoses show.",
    "events": "The score rises with the risk of the cohort's events.",
    "time": "The score rises with time. Nothing in the cohort says whether that is for the worse: "
    "state for one marker whether higher or lower is worse.",
}
_ONE_VISIT = (
    "Subjects were seen once, so the model puts the markers in order and stages patients, but has "
    "no rates. It gives no forecast and plans no trial."
)


def description(model: "DpsModel") -> Iterator[str]:
    """What the fit chose from the data, a sentence at a time."""
    design = model.estimates.design
    if design.followed or model.capabilities.oriented:
        yield _DIRECTIONS[model.direction]
    else:
        yield "Nothing says which end of the score is worse: state it for one marker."
    if not design.followed:
        yield _ONE_VISIT
    for kind, words in ("ordinal", "yes/no or ordinal"), ("count", "counts"):
        if names := [name for name in model.marker_names if design.scales[name].kind == kind]:
            yield f"Modelled as {words}: {', '.join(names)}."
    pairs = zip(model.markers, model.curves, strict=True)
    if names := [marker.name for marker, curve in pairs if curve.log and not marker.log]:
        yield f"Modelled on the logarithmic scale, for a long upper tail: {', '.join(names)}."
    on_both, on_start = covariate_columns(model)
    if on_both:
        yield f"Covariates of start and rate: {', '.join(on_both)}."
    if on_start:
        yield f"Covariates of the {'start' if design.followed else 'score'}: {', '.join(on_start)}."
    table = adjustments(model)
    if len(table):
        clear = table[table["estimate"].abs() > CLEAR * table["error"]]
        found = [
            f"{what} ({', '.join(rows['marker'])})"
            for what, rows in clear.groupby("for", sort=False)
        ]
        tried = ", ".join(table["for"].unique())
        yield (
            f"Each marker may be adjusted for: {tried}. "
            f"The data clearly call for: {'; '.join(found) or 'none'}."
        )
    if design.hazards:
        yield f"Modelled jointly with the markers: {', '.join(design.hazards)}."
    for event, (_, slope) in zip(design.hazards, model.estimates.recalibration, strict=False):
        if slope != 1:
            yield (
                f"Forecasts of {event} are recalibrated (slope {slope:.2f}): as fitted, they "
                "missed what happened to the cohort's own subjects."
            )
    if model.subtypes or model.subtype_counts:
        yield verdict(model)


def parameter_table(model: "DpsModel") -> pd.DataFrame:
    """The curves, the covariates' effects, the adjustments and the log hazard ratios."""
    rows = {
        f"{name}: {letter}": (getattr(curve, letter), error)
        for name, curve, errors in zip(
            model.marker_names, model.curves, curve_errors(model), strict=True
        )
        for letter, error in zip("abcd", errors, strict=True)
    }
    for row in covariate_effects(model).itertuples():
        level = f"={row.level}" if isinstance(row.level, str) else ""
        rows[f"{row.on} by {row.column}{level}"] = row.estimate, row.error
    for marker, what, estimate, error in adjustments(model).iloc[:, :4].itertuples(index=False):
        rows[f"{marker}: {what}"] = estimate, error
    for event, term, estimate, error in hazard_ratios(model).iloc[:, :4].itertuples(index=False):
        rows[f"{event}: log hazard ratio of {term}"] = estimate, error
    table = pd.DataFrame.from_dict(rows, "index", columns=["estimate", "se"])
    margin = Z * table["se"]
    return table.assign(low=table["estimate"] - margin, high=table["estimate"] + margin)


def curve_errors(model: "DpsModel") -> Floats:
    """(markers, 4): standard errors of a, b, c and d, with that of the calibration itself.

    NaN for the paper's method, whose only measure of uncertainty is the bootstrap.
    """
    fit, unit, scales = model.unpacked, model.calibration.unit, model.estimates.design.scales
    if model.method == "paper":
        return np.full((len(model.markers), 4), np.nan)
    steps = fit.layout.split(fit.root.T).markers.transpose(1, 2, 0)
    roots = fit.jacobians[0][:, column.CURVE] @ steps[:, : column.PRACTICE]
    if model.subtypes:
        roots[:, at.C] += fit.layout.shares(fit.vector) @ steps[:, fit.layout.shifts]
        steepness = fit.jacobians[0][:, at.B, column.LOG_STEEPNESS, None]
        roots[:, at.B] += steepness * (
            fit.layout.shares(fit.vector) @ steps[:, fit.layout.steepenings]
        )
    if unit < 0:
        roots[:, at.D] += roots[:, at.A]
    units = [(abs(s.spread), abs(unit), 1 / abs(unit), abs(s.spread)) for s in scales.values()]
    errors = dict(zip(scales, np.linalg.norm(roots, axis=2) * units, strict=True))
    if names := [name for name, scale in scales.items() if not isinstance(scale, Continuous)]:
        vectors = [fit.draw(seed) for seed in range(_DISCRETE_DRAWS)]
        drawn = [calibrated_curves(fit.layout, v, model.calibration, names, None) for v in vectors]
        spread = np.std([[(f.a, f.b, f.c, f.d) for f in each] for each in drawn], axis=0, ddof=1)
        errors |= dict(zip(names, spread, strict=True))
    of_origin, of_unit = model.calibration.errors
    of_scale = [(0, f.b * of_unit, np.hypot(of_origin, f.c * of_unit), 0) for f in model.curves]
    return np.hypot([errors[name] for name in model.marker_names], of_scale)


def rate_trend(model: "DpsModel", starts: Floats) -> pd.DataFrame:
    """The median `rate` of subjects who enter at each score, with its 90% interval."""
    places = _places(model).population
    rate, root = error_root(model, lambda vector: median_rates(model, vector, starts), places)
    error = np.linalg.norm(root, axis=-1)
    return pd.DataFrame(
        {"start": starts, "rate": rate, "low": rate - Z * error, "high": rate + Z * error}
    )


def median_rates(model: "DpsModel", vector: Floats, starts: Floats) -> Floats:
    """In score points a year, under these parameters."""
    layout = model.unpacked.layout
    population, correlations = layout.natural_population(vector), layout.design.correlations
    on_start, on_eta = population[at.EFFECT :].reshape(2, -1)
    # Those who enter late also differ in age and covariates.
    through = on_eta @ correlations @ on_start / (1 + on_start @ correlations @ on_start)
    etas = (population[at.COUPLING] + through) * model.calibration.uncalibrated(starts)
    return rates_at(population, etas) / _rate_unit(model)


def lowest_rate(model: "DpsModel") -> float:
    """In score points a year: the bound that the model's rates approach."""
    population = model.unpacked.subtypes[0].population
    return (population[at.RATE] - 1 / population[at.SKEW]) / _rate_unit(model)


def covariate_effects(model: "DpsModel") -> pd.DataFrame:
    """For each `column` (and `level`, against `reference`), its effect `on` start and on rate.

    An effect is for one unit of the column. One on rate is in score points a year, between
    subjects who enter at the cohort's middle score.
    """
    features = model.estimates.design.features
    units = np.outer([model.calibration.unit, _rate_unit(model)], [each.sd for each in features])
    names = [(f.column, f.level, f.reference, on) for on in ("start", "rate") for f in features]
    table = pd.DataFrame(names, columns=["column", "level", "reference", "on"])
    places = _places(model).population[column.EFFECT :]
    return _estimated(model, table, places, 1 / units.ravel())


def covariate_columns(model: "DpsModel") -> tuple[list[str], list[str]]:
    """Those that act on start and rate, and those that act on the start alone."""
    table = covariate_effects(model).drop_duplicates("column", keep="last")
    on_rate = table["on"] == "rate"
    return table["column"][on_rate].tolist(), table["column"][~on_rate].tolist()


def adjustments(model: "DpsModel") -> pd.DataFrame:
    """What each `marker` is adjusted `for`, in its units near its mean.

    A trend is for a year, and a covariate's effect for one unit of it. A marker on the logarithmic
    scale has them in its logarithm, and a discrete one in SDs of its latent variable.
    """
    layout = model.unpacked.layout
    design, ages = layout.design, [f.sd for f in layout.design.features if f.column == "age"]
    names = ["first test", "own trend", "own trend by age", *(f.name for f in design.features)]
    per = [
        1,
        design.time_unit,
        design.time_unit * (ages or [1])[0],
        *(f.sd for f in design.features),
    ]
    spreads = [scale.spread for scale in design.scales.values()]
    table = pd.DataFrame(
        [(m, name) for m in design.scales for name in names], columns=["marker", "for"]
    )
    places = _places(model).markers[:, layout.adjustments].ravel()
    return _estimated(model, table, places, np.outer(spreads, 1 / np.array(per)).ravel())


def hazard_ratios(model: "DpsModel") -> pd.DataFrame:
    """For each `event` and `term`, the log hazard ratio as `estimate`; and the `ratio` itself.

    It is for one point of the score, one point a year of the rate, one unit of a covariate, or a
    marker's being one of its SDs further along than its curve says; or for a subtype, against
    the first.
    """
    layout, places = model.unpacked.layout, _places(model)
    design, rows, chosen, units, against = layout.design, [], [], [], list[int]()
    others = [f"subtype {g + 1}" for g in range(1, design.subtypes)]
    for e, event in enumerate(design.hazards):
        terms = ["score", "rate", *(f.name for f in design.features)]
        rows += [(event, term) for term in [*terms, *(f"own {name}" for name in design.scales)]]
        ratios, shifts = np.split(places.hazards[e, at.RATIO :], [len(design.features)])
        chosen += [*places.hazards[e, [at.ON_SCORE, at.ON_RATE]], *ratios]
        chosen += places.markers[:, layout.associations.start + e].tolist()
        units += [model.calibration.unit, _rate_unit(model), *(1 / f.sd for f in design.features)]
        units += [1.0] * (len(design.scales) + len(others))
        against += [-1] * (len(chosen) - len(against)) + [*shifts[:1]] * len(others)
        rows += [(event, term) for term in others]
        chosen += shifts[1:].tolist()
    table = pd.DataFrame(rows, columns=["event", "term"])
    table = _estimated(
        model, table, np.array(chosen, dtype=int), np.array(units), np.array(against, dtype=int)
    )
    low, ratio, high = (np.exp(table[name]) for name in ("low", "estimate", "high"))
    return table.assign(ratio=ratio, low=low, high=high)


def noise_table(model: "DpsModel") -> pd.DataFrame:
    """Each marker's scatter near its mean, in the units of `adjustments`; `slope` for a year."""
    design, rows = model.estimates.design, model.unpacked.subtypes[0].markers
    spreads = np.abs([scale.spread for scale in design.scales.values()])
    table = pd.DataFrame(
        {
            "noise": rows[:, at.NOISE] ** 0.5 * spreads,
            "offset": np.hypot(rows[:, at.OFFSET] ** 0.5, rows[:, at.LOADING]) * spreads,
            "slope": rows[:, at.SLOPE] ** 0.5 * spreads / design.time_unit,
            "drift": rows[:, at.DRIFT] ** 0.5 * spreads,
            "shape": rows[:, at.SHAPE],
        },
        list(design.scales),
    )
    return table.loc[model.marker_names].reset_index(names="marker")


def marker_sizes(model: "DpsModel") -> pd.DataFrame:
    """By marker: its change over the observed scores, and the size of that against its noise.

    `first` and `last` are its `seen_values` at the lowest and highest of those scores. `size` is
    their distance in SDs of the scatter about the curve, and `share` the part of its variance in
    the cohort that the score accounts for, both on the scale of the fit.
    """
    summary, fit = model.cohort, model.unpacked
    below = np.cumsum(visit_shares(model))
    scores = np.interp(_SHARES, below, summary.score_grid)
    latent, rows = model.calibration.uncalibrated(scores), []
    for name, curve in zip(model.marker_names, model.curves, strict=True):
        results = np.array([typical.recorded(name, latent) for typical in fit.typical])
        ends = seen_values(model, name, np.array(summary.usual_scores))
        change = np.ptp(np.log(ends) if curve.log else ends)
        results = np.log(results.clip(ends.min() / 100)) if curve.log else results
        parts = [results.mean(axis=2).var(axis=1), results.var(axis=2).mean(axis=1)]
        signal, noise = parts @ fit.layout.shares(fit.vector) + 1e-300
        rows.append((*ends, change / noise**0.5, signal / (signal + noise)))
    table = pd.DataFrame(rows, model.marker_names, ["first", "last", "size", "share"])
    small = (table["size"] < LEAST_SIZE) | (table["share"] < LEAST_SHARE)
    return table.assign(weak=small | table.index.isin(model.weak_markers))


def visit_shares(model: "DpsModel") -> Floats:
    """The share of the cohort's visits at each point of its `score_grid`."""
    least = np.full(len(model.cohort.score_grid), 1e-9)
    counts = sum((each.visits * np.array(each.density) for each in model.cohort.densities), least)
    return counts / counts.sum()


def seen_values(model: "DpsModel", marker: str, scores: Floats) -> Floats:
    """Its typical values, kept within those that the cohort had."""
    usual = model.cohort.usual_ranges.get(marker)
    values = model.typical_values(marker, scores)
    return values.clip(*usual) if usual and not model.levels_of(marker) else values


def with_errors(model: "DpsModel", function: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    """A function of the vector of parameters, and its standard errors by the delta method."""
    value, root = error_root(model, function, np.arange(model.unpacked.layout.size))
    return value, np.linalg.norm(root, axis=-1)


def error_root(
    model: "DpsModel", function: Callable[[Floats], Floats], places: np.ndarray
) -> tuple[Floats, Floats]:
    """A function of the parameters at `places`, and a root of its covariance on a new last axis."""
    fit = model.unpacked
    value = function(fit.vector)
    moved = places[fit.root[places].any(axis=1)]
    slopes = np.zeros((*value.shape, len(moved)))
    for n, place in enumerate(moved):
        vector, step = fit.vector.copy(), _STEP * np.linalg.norm(fit.root[place])
        vector[place] += step
        slopes[..., n] = (function(vector) - value) / step
    return value, slopes @ fit.root[moved]


def _places(model: "DpsModel") -> column.Parts:
    return model.unpacked.layout.split(np.arange(model.unpacked.layout.size))


def _estimated(
    model: "DpsModel",
    table: pd.DataFrame,
    places: np.ndarray,
    units: Floats,
    against: Ints | int = -1,
) -> pd.DataFrame:
    """The rows of `table` whose parameters were estimated, with their 90% intervals.

    Each is taken less the parameter at its place in `against`, unless that is -1.
    """
    fit, less = model.unpacked, np.asarray(against) >= 0
    estimate = (fit.vector[places] - less * fit.vector[against]) * units
    root = fit.root[places] - less[..., None] * fit.root[against]
    error = np.linalg.norm(root, axis=1) * abs(units)
    table = table.assign(
        estimate=estimate, error=error, low=estimate - Z * error, high=estimate + Z * error
    )
    return table[error > 0].reset_index(drop=True)


def _rate_unit(model: "DpsModel") -> float:
    return model.calibration.unit * model.estimates.design.time_unit
