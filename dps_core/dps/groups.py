"""Groups compared in years and in speed: carriers against others, or a trial's arms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import stdtr, stdtrit
from threadpoolctl import threadpool_limits

from dps_core.cohort.cohort import Cohort
from dps_core.cohort.tables.sources import Source
from dps_core.dps.estimation.acceleration import Accelerated
from dps_core.dps.estimation.exposure import FEWEST, OWN_MARKER, Exposure, Grouping, Kind
from dps_core.dps.estimation.problem import Problem
from dps_core.dps.estimation.subtypes import Fitted
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood import population
from dps_core.dps.likelihood.design import TIMED, Feature
from dps_core.dps.model import DpsModel
from dps_core.dps.options import DpsOptions
from dps_core.dps.results.comparison import AHEAD, EARLIER, FASTER, SAVED, GroupComparison
from dps_core.dps.results.effects import CLEAR, Z
from dps_core.errors import InputError, require_type
from dps_core.model.base import as_cohort
from dps_core.model.points import even_normals
from dps_core.progress import Progress, portion, silent
from dps_core.records import Floats

_ENDS = np.array([0.5, 0.025, 0.975])  # an estimate and its interval
_POINTS, _STEP = 4096, 1e-4
_COLUMNS = ["estimate", "low", "high", "p"]


def compare_groups(
    model: DpsModel,
    cohort: Cohort | Source,
    group: str,
    *,
    kind: Kind = "observed",
    against: str | float | None = None,
    adjusted_for: Sequence[str] = (),
    progress: Progress = silent,
) -> GroupComparison:
    """How much earlier and faster the disease runs in one group than in another.

    Args:
        model: A DPS model, whose markers and options are fitted again with the group.
        cohort: The cohort that it was fitted to. It may have been read with more covariates.
        group: A covariate. A number with more than two values is compared by the unit.
        kind: "observed", for a fact such as a genotype; "randomised", for a trial's arm, which
            acts only after entry; or "started", for a treatment. `group` then holds the age at
            which it began, and is blank for those who never had it; or is a yes/no marker.
        against: The level that the others are compared with. By default one with a name such as
            placebo or control, or else the first.
        adjusted_for: Other covariates, which act on start and rate. A treatment is always
            adjusted for age at entry; a fact at entry only if "age" is among these.
        progress: Called with the fraction done and the current step.
    """
    require_type(model, DpsModel, "a DPS model")
    if reason := why_no_comparison(model):
        raise InputError(reason)
    grouping = Grouping.checked(
        {"group": group, "kind": kind, "against": against, "adjusted_for": adjusted_for}
    )
    if group in model.marker_names:
        raise InputError(OWN_MARKER.format(group))
    own = _as_fitted(model, cohort := as_cohort(cohort))
    problem = _problem(model, cohort := grouping.applied(cohort), grouping)
    exposure = Exposure.of(problem, cohort, grouping)
    # An earlier disease brings people to a study younger. Among those of one age and stage, the
    # group with the earlier disease would then seem faster than it is.
    same_age = kind != "observed" or "age" in grouping.adjusted_for
    with threadpool_limits(1):  # as in the fit
        problem, fitted = problem.solve(portion(progress, 0, 0.5))
        progress(0.5, "Comparing the groups")
        effects = _effects(problem, fitted, exposure, same_age)
    exposed = (problem.panel.last_time - exposure.begins) * problem.design.time_unit
    years = max(round(2 * float(np.median(exposed[exposed > 0]))) / 2, 0.5)
    progress(0.9, "Comparing each marker")
    scores = model.calibration.scores(model.staging(own).posterior.means[:, 0])
    starts = pd.Series(scores, own.visits["subject"].unique()).reindex(problem.panel.ids)
    earlier = _earlier(model, problem, exposure, effects, float(starts.mean()), same_age)
    others = dict.fromkeys(feature.column for feature in _others(problem, group))
    return GroupComparison(
        group,
        kind,
        tuple(name for name in others if same_age or name != "age"),
        model.cohort.time_is_age,
        len(problem.panel.ids),
        exposure.sizes,
        years,
        model.timeline.label,
        _table(effects, earlier, exposure, years),
        _by_marker(problem, exposure),
        _courses(model, starts, fitted, effects, exposure),
    )


def why_no_comparison(model: DpsModel) -> str | None:
    if model.why_not_for_staging:
        return f"This model cannot compare groups. {model.why_not_for_staging}"
    if not model.capabilities.forecasts or model.method != "marginal":
        return "Groups are compared by the marginal method, on a cohort with follow-up."
    if not model.capabilities.oriented:
        return "Say first which way is worse: until then, faster has no meaning."
    return None


def _as_fitted(model: DpsModel, cohort: Cohort) -> Cohort:
    """Not by the data's hash, which covers covariates: a fit need not have read the group."""

    def scales(source: DpsModel | Cohort) -> set[tuple[Any, ...]]:
        markers = [(each.name, each.lower, each.upper, each.log) for each in source.markers]
        return {*markers, *((each.name,) for each in source.covariates)}

    able = model.capabilities
    has_events = set(able.events) <= set(cohort.events) and able.onset <= cohort.onsets
    if scales(model) <= scales(cohort) and has_events:
        own = model.fitted_cohort(cohort)
        size = own.visits["subject"].nunique(), len(own.visits)
        if size == (model.cohort.subjects, model.cohort.visits):
            return own
    raise InputError(
        "This needs the cohort that the model was fitted to, read with the same column options."
    )


def _problem(model: DpsModel, cohort: Cohort, grouping: Grouping) -> Problem:
    curves = zip(model.marker_names, model.curves, strict=True)
    changes = {
        "markers": model.marker_names,
        # Events may be all that told the model which way is worse, and they are left out here.
        "worse": {n: "up" if c.a > 0 else "down" for n, c in curves if n not in model.weak_markers},
        "covariates": grouping.others + ([grouping.group] if grouping.kind == "observed" else []),
        "adjust": [name for name in model.options.adjustments(cohort) if name != grouping.group],
        "events": False,
        "subtypes": 1,
        "reference": None,
    }
    options = DpsOptions.checked(model.options.model_dump() | changes)
    return Problem.of(options.select(cohort)[0], options)


def _others(problem: Problem, group: str) -> list[Feature]:
    named = {"age", *problem.options.covariates} - {group}
    return [feature for feature in problem.design.features if feature.column in named]


class _Effects(NamedTuple):
    """On a last axis, each has its estimate and then its shares of independent errors."""

    log_speed: Floats  # (contrasts)
    gap: Floats  # (contrasts): of the score at entry
    rate: Floats  # the mean, a year, at the reference group's speed
    by_age: Floats  # the score at entry, for a year of age
    freedom: Floats  # (contrasts): the degrees of it


def _effects(problem: Problem, fitted: Fitted, exposure: Exposure, same_age: bool) -> _Effects:
    likelihood, design, count = fitted.likelihood, problem.design, len(exposure.contrasts)
    layout, own = likelihood.layout, [f.column == exposure.group for f in design.features]
    places = layout.split(np.arange(layout.size)).population[column.EFFECT :]
    starts, etas = places.astype(int).reshape(2, -1)
    is_age = design.ageing > 0
    on_start, on_eta = starts[np.flatnonzero(own)], etas[np.logical_or(own, is_age > same_age)]
    # The group's speed takes the place of its effect on the rate.
    free, start = likelihood.prior.free.copy(), fitted.optimum.parameters.copy()
    start[on_eta] = free[on_eta] = 0
    # Staging needs rates that do not fall with the start. Here that bound would put some of a
    # group's speed down to its being further along.
    prior = replace(likelihood.prior.holding(start, free), firmness=0.0)
    sds = exposure.values.std(axis=0).clip(1)
    scaled = exposure.values / sds
    # Centred where it can be, so that the other parameters hardly have to move.
    centre = scaled.mean(axis=0) * (exposure.kind != "started")
    is_trial, likelihood = exposure.kind == "randomised", replace(likelihood, prior=prior)
    accelerated = Accelerated(likelihood, scaled - centre, exposure.begins, is_trial)
    if not (optimum := accelerated.fit(start)).converged:
        raise InputError(f"The fit that compares the groups of {exposure.group} did not converge.")
    covariates = problem.panel.covariates[np.arange(_POINTS) * len(scaled) // _POINTS]
    normals = np.random.default_rng(0).permutation(even_normals(_POINTS, 2)).T
    units = [feature.sd for feature in design.features if feature.column == exposure.group]
    if units and is_age.any():  # years earlier need the effect of age too
        on_start = np.append(on_start, starts[is_age])
        units.append(design.features[is_age.argmax()].sd)

    def measures(point: Floats) -> Floats:
        vector, _, theta = accelerated.split(point)
        rates = population.draw(layout.natural_population(vector), covariates, normals)[1]
        rate = rates.mean() * np.exp(-centre @ theta) / design.time_unit
        return np.concatenate([[rate], theta / sds, vector[on_start] / units])

    point, of_markers = optimum.parameters, sum(map(len, prior.blocks[:-1]))
    values = measures(point)
    slopes = np.zeros((len(values), len(point)))
    for place in range(of_markers, len(point)):
        slopes[:, place] = (
            measures(point + 1e-6 * (np.arange(len(point)) == place)) - values
        ) / 1e-6
    found = np.column_stack([values, accelerated.error_root(point, slopes)])
    log_speed = found[1 : 1 + count]
    gap = found[1 + count :][:count] if units else np.zeros_like(log_speed)
    factors, freedom = exposure.small_sample(problem.panel.last_time)
    for each in log_speed, gap:
        each[:, 1:] *= factors[:, None]
    return _Effects(log_speed, gap, found[0], found[1 + 2 * count :].sum(axis=0), freedom)


def _earlier(
    model: DpsModel,
    problem: Problem,
    exposure: Exposure,
    effects: _Effects,
    start: float,
    same_age: bool,
) -> Floats | None:
    """By how many years each group is younger at the model's reference. It is as in `_Effects`.

    A group may enter younger, enter further along, or run faster. Which of these shows an earlier
    disease depends on how the cohort was recruited, so all three count.
    """
    from statsmodels.api import OLS

    past, low, high = model.timeline.intervals(np.array([start]))[:, 0]
    if exposure.kind != "observed" or not model.cohort.time_is_age or np.isnan(past):
        return None
    panel, features, count = problem.panel, problem.design.features, len(exposure.contrasts)
    others = [TIMED + features.index(f) for f in _others(problem, exposure.group)]
    others = [0, *(at for at in others if features[at - TIMED].column != "age")]
    ages = OLS(panel.entry_age, np.hstack([exposure.values, panel.covariates[:, others]])).fit(
        cov_type="HC2"
    )
    # Each row is an estimate, and then that moved a little by each independent error.
    fitted = np.vstack([effects.rate, effects.by_age, effects.gap, effects.log_speed])
    errors = block_diag(fitted[:, 1:], np.diag(ages.bse[:count]), (high - low) / (2 * Z))
    estimates = np.concatenate([fitted[:, 0], ages.params[:count], [past]])[:, None]
    moved = np.hstack([estimates, estimates + _STEP * errors])
    (rate, by_age), gap, log_speed, older, (past,) = np.split(moved, 2 + count * np.arange(4))
    older = np.zeros_like(older) if same_age else older
    shares, ahead = exposure.values.mean(axis=0), (gap + by_age * older) / rate
    # In years at the reference group's speed, and for that group.
    past = past * np.exp(shares @ log_speed) - shares @ ahead
    earlier = (past + ahead) * np.exp(-log_speed) - past - older
    return np.hstack([earlier[:, :1], (earlier[:, 1:] - earlier[:, :1]) / _STEP])


def _interval(measure: Floats, freedom: float) -> Floats:
    """The estimate and its interval, on a new first axis. `measure` is as in `_Effects`."""
    errors = np.linalg.norm(measure[..., 1:], axis=-1)
    return measure[..., 0] + np.multiply.outer(stdtrit(freedom, _ENDS), errors)


def _ratio(above: Floats, below: Floats, freedom: float) -> Floats:
    """With Fieller's interval, which holds zero just when the test of `above` does not reject."""
    signs = np.append(1, np.full(len(above) - 1, -(stdtrit(freedom, _ENDS[2]) ** 2)))
    a, b, c = (signs @ each for each in (below**2, above * below, above**2))
    return np.append(above[0] / below[0], (b + np.sqrt(b**2 - a * c) * np.array([-1, 1])) / a)


def _p(measure: Floats, freedom: float) -> float:
    return float(2 * stdtr(freedom, -abs(measure[0]) / np.linalg.norm(measure[1:])))


def _table(
    effects: _Effects, earlier: Floats | None, exposure: Exposure, years: float
) -> pd.DataFrame:
    if not effects.rate[0] > CLEAR * np.linalg.norm(effects.rate[1:]):
        raise InputError(
            "The typical subject does not clearly progress, so there is no speed to compare, and "
            "years are not defined."
        )
    rows = []
    for j, contrast in enumerate(exposure.contrasts):
        gap, speed, freedom = effects.gap[j], effects.log_speed[j], effects.freedom[j]
        if earlier is not None:
            own = earlier[j], freedom
            rows.append((contrast, EARLIER, *_interval(*own), _p(*own)))
        if exposure.kind == "observed":
            rows.append((contrast, AHEAD, *_ratio(gap, effects.rate, freedom), _p(gap, freedom)))
        change, p = np.expm1(_interval(speed, freedom)), _p(speed, freedom)
        rows.append((contrast, FASTER, *100 * change, p))
        if exposure.kind != "observed":
            rows.append((contrast, SAVED, *(-12 * years * change)[[0, 2, 1]], p))
    return pd.DataFrame(rows, columns=["contrast", "measure", *_COLUMNS])


def _by_marker(problem: Problem, exposure: Exposure) -> pd.DataFrame:
    """Least squares with errors clustered by subject, as a check that owes nothing to the score."""
    from statsmodels.api import OLS

    panel, unit, count = problem.panel, problem.design.time_unit, len(exposure.contrasts)
    features, owner = problem.design.features, panel.owner
    others = [0, *(TIMED + features.index(f) for f in _others(problem, exposure.group))]
    facts, entry = panel.covariates[:, others], np.isin(np.arange(len(owner)), panel.first_visit)
    exposed = np.maximum(panel.time - exposure.begins[owner], 0)[:, None] * exposure.values[owner]
    changes = unit * np.hstack([exposed, panel.time[:, None] * facts[owner]])
    (factors, freedom), rows = exposure.small_sample(panel.last_time), []
    for name in problem.cohort.marker_names:
        table = pd.DataFrame(changes).assign(value=problem.cohort.visits[name]).dropna()
        within = table - table.groupby(pd.Series(owner)).transform("mean")
        fits = {"change a year": within}
        if exposure.kind == "observed":
            levels = pd.DataFrame(np.hstack([exposure.values, facts])[owner])
            fits = {"at entry": levels.assign(value=table["value"])[entry].dropna(), **fits}
        for measure, data in fits.items():
            values, subjects = data.pop("value"), owner[data.index]
            if len(set(subjects)) < 2 * FEWEST or np.linalg.matrix_rank(data) < data.shape[1]:
                continue
            fit = OLS(values.to_numpy(), data.to_numpy()).fit(
                cov_type="cluster", cov_kwds={"groups": subjects}
            )
            found = np.column_stack([fit.params[:count], factors * fit.bse[:count]])
            for contrast, *each in zip(exposure.contrasts, found, freedom, strict=True):
                rows.append((name, contrast, measure, *_interval(*each), _p(*each)))
    return pd.DataFrame(rows, columns=["marker", "contrast", "measure", *_COLUMNS])


def _courses(
    model: DpsModel, starts: pd.Series, fitted: Fitted, effects: _Effects, exposure: Exposure
) -> pd.DataFrame:
    """Each group's mean score after entry, on the model's own scale, which `starts` are on."""
    unit = starts.std(ddof=0) / fitted.subjects.moments[:, 0].std()
    reference = np.zeros_like(effects.rate)
    gaps, speeds = (np.vstack([reference, each]) for each in (effects.gap, effects.log_speed))
    shares = np.append(0, exposure.values.mean(axis=0))
    # The errors are those of a group's difference from the whole cohort, which the scale's own
    # error leaves alone. Two groups' bands then part about where their difference is clear.
    gaps = unit * (gaps - shares @ gaps)
    gaps[:, 0] += starts.mean()
    rates = np.column_stack([np.ones(len(speeds)), (speeds - shares @ speeds)[:, 1:]])
    rates *= unit * effects.rate[0] * np.exp(speeds[:, :1])
    years, tables = np.linspace(0, model.cohort.follow_up, 25), []
    for name, gap, rate in zip(exposure.names, gaps, rates, strict=True):
        ends = _interval(gap + np.outer(years, rate), effects.freedom.min())
        columns = dict(zip(("score", "low", "high"), ends, strict=True))
        tables.append(pd.DataFrame({"group": name, "years": years, **columns}))
    return pd.concat(tables, ignore_index=True)
