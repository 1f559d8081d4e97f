"""New subjects from a fitted model."""

import numpy as np
import pandas as pd

from dps_core.dps.estimation.calibration import Calibration
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import population
from dps_core.dps.likelihood.design import TIMED, Design
from dps_core.dps.likelihood.parameters import Layout, excess_hazards
from dps_core.dps.prediction.typical import errors_at, observe
from dps_core.records import Floats, Ints

_HAZARD_STEPS = 24


def simulate_visits(
    layout: Layout,
    vector: Floats,
    calibration: Calibration,
    subjects: int,
    years: Floats,
    slowing: float,
    shift: float,
    seed: int,
) -> pd.DataFrame:
    """`age`, the covariates, the markers and `true_score`; each subject's visits in turn.

    A treatment slows the score, and each marker's own trend and slope with it. Nobody leaves:
    an event is told by `true_exit` and `true_exit_years`, and later visits are still given.
    """
    design, random = layout.design, np.random.default_rng(seed)
    subtypes = [layout.natural(vector, g) for g in range(design.subtypes)]
    entries = _entries(design, subjects, random)
    covariates, normals = design.covariates(entries), random.standard_normal((3, subjects))
    subtype = np.searchsorted(layout.shares(vector).cumsum()[:-1], random.random(subjects))
    start, rate = population.draw(subtypes[0].population, covariates, normals)
    time = years / design.time_unit
    treated = (1 - slowing) * time
    scores = start[:, None] + np.outer(rate, treated) - shift * calibration.unit * (time > 0)
    visits = entries.loc[entries.index.repeat(len(years))].reset_index(drop=True)
    visits["age"] = visits.get("age", 0.0) + np.tile(years, subjects)
    columns, occasions = {}, random.standard_normal(scores.shape)
    own_lines = np.empty((len(design.scales), 2, subjects))
    for k, (name, scale) in enumerate(design.scales.items()):
        row = subtypes[0].markers[k]
        noise = row[at.NOISE] - layout.rounding_variances[k]
        fading = np.exp(-row[at.DECAY] * np.abs(time[:, None] - time))
        root = np.linalg.cholesky(row[at.DRIFT] * fading + noise * np.eye(len(time)))
        own, shared = random.standard_normal((subjects, len(time) + 2)), row[at.OCCASION]
        own[:, 2:] = shared * occasions + (1 - shared**2) ** 0.5 * own[:, 2:]
        errors = errors_at(row[at.SHAPE], own)
        effects = covariates * row[at.ADJUSTMENT : at.ADJUSTMENT + covariates.shape[1]]
        offset = row[at.OFFSET] ** 0.5 * errors[:, 0]
        offset += row[at.LOADING] * errors_at(row[at.SHAPE], normals[2])
        own_lines[k] = offset, row[at.SLOPE] ** 0.5 * errors[:, 1]
        offset += effects[:, TIMED:].sum(axis=1)
        slope = own_lines[k, 1] + effects[:, :TIMED].sum(axis=1)
        residuals = errors[:, 2:] @ root.T + offset[:, None] + np.outer(slope, treated)
        residuals[:, 0] += row[at.PRACTICE]
        for g, parameters in enumerate(subtypes):
            own = subtype == g
            residuals[own] = observe(parameters, k, scores[own], residuals[own])
        columns[name] = scale.recorded(residuals.ravel()).clip(*scale.limits)
    columns["true_score"] = calibration.scores(scores.ravel())
    if len(subtypes) > 1:
        columns["true_subtype"] = 1 + subtype.repeat(len(years))
    if design.events:
        hazards = subtypes[0].hazards[: len(design.events)]
        associations = subtypes[0].markers[:, -len(design.hazards) :][:, : len(hazards)]
        on_score, on_rate, on_start = hazards[
            :, [at.ON_SCORE, at.ON_RATE, at.ON_START], None
        ].swapaxes(0, 1)
        levels, trends = np.einsum("ke,kls->les", associations, own_lines)
        # The rate and the start say who is frail, so a drug acts only through the course.
        levels += on_score * (start - shift * calibration.unit) + on_start * start + on_rate * rate
        levels += hazards[:, at.RATIO :] @ covariates[:, TIMED:].T
        levels += excess_hazards(subtypes)[subtype, : len(hazards)].T
        trends = (1 - slowing) * (trends + on_score * rate)
        kinds, times = _first_events(design, hazards, levels, trends, time[-1], random)
        columns["true_exit"] = pd.Categorical.from_codes(
            kinds.repeat(len(years)), pd.Index(design.events)
        )
        columns["true_exit_years"] = design.time_unit * times.repeat(len(years))
    return visits.assign(**columns)


def _first_events(
    design: Design,
    hazards: Floats,
    levels: Floats,
    trends: Floats,
    end: float,
    random: np.random.Generator,
) -> tuple[Ints, Floats]:
    """Each subject's kind and time, or -1 and `end`. `levels` and `trends` are (events, subjects).

    An event comes when its cumulative hazard has used up an exponential draw.
    """
    left, times = random.exponential(size=levels.shape), np.zeros(levels.shape)
    step = end / _HAZARD_STEPS
    for middle in (np.arange(_HAZARD_STEPS) + 0.5) * step:
        base = [
            np.interp(middle, design.baseline_times, row[at.BASELINE : at.RATIO]) for row in hazards
        ]
        hazard = np.exp((np.array(base)[:, None] + levels + trends * middle).clip(-30, 30))
        times += (left / hazard).clip(0, step)
        left -= step * hazard
    times[left > 0] = np.inf
    return np.where((left > 0).all(axis=0), -1, times.argmin(axis=0)), times.min(axis=0).clip(
        max=end
    )


def _entries(design: Design, subjects: int, random: np.random.Generator) -> pd.DataFrame:
    """Age and covariates with the cohort's means, spreads and, roughly, correlations."""
    values, axes = np.linalg.eigh(design.correlations)
    normal = random.standard_normal((subjects, len(values))) @ (axes * np.sqrt(values.clip(0))).T
    entries = pd.DataFrame(index=range(subjects))
    for feature, draws in zip(design.features, normal.T, strict=True):
        if feature.level is None:
            entries[feature.column] = feature.mean + feature.sd * draws
            continue
        levels = entries.get(feature.column, pd.Series(feature.reference, entries.index))
        unassigned = np.flatnonzero(levels == feature.reference)
        chosen = unassigned[np.argsort(-draws[unassigned])[: round(feature.mean * subjects)]]
        entries[feature.column] = levels.mask(entries.index.isin(chosen), feature.level)
    return entries
