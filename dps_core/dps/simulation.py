"""New subjects from a fitted model."""

import numpy as np
import pandas as pd

from dps_core.dps import likelihood as kernel
from dps_core.dps.calibration import Calibration
from dps_core.dps.design import Design
from dps_core.dps.parameters import Layout
from dps_core.dps.projection import observe
from dps_core.records import Floats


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
    """`age`, the covariates, the markers and `true_score`; each subject's visits in turn."""
    design, parameters = layout.design, layout.for_kernel(vector)
    random = np.random.default_rng(seed)
    entries = _entries(design, subjects, random)
    means = layout.means(vector, design.feature_matrix(entries))
    latents = random.standard_normal((kernel.LATENTS, subjects))
    start, rate = kernel.lines_at(parameters.population, means, latents)
    time = years / design.time_unit
    scores = (
        start[:, None]
        + (1 - slowing) * np.outer(rate, time)
        - shift * calibration.unit * (time > 0)
    )
    visits = entries.loc[entries.index.repeat(len(years))].reset_index(drop=True)
    visits["age"] = visits.get("age", 0.0) + np.tile(years, subjects)
    persistence = np.exp(-np.abs(time[:, None] - time))
    columns = {}
    noises = layout.measurement_variances(vector)
    for k, (name, scale) in enumerate(design.scales.items()):
        row = parameters.markers[k]
        matrix = (
            row[kernel.OFFSET] + row[kernel.DRIFT] * persistence + noises[k] * np.eye(len(time))
        )
        normal = random.standard_normal(scores.shape) @ np.linalg.cholesky(matrix).T
        # Apart, since the count of random numbers that it takes depends on the parameters.
        size = np.sqrt(row[kernel.DOF] / random.spawn(1)[0].chisquare(row[kernel.DOF], subjects))
        residuals = normal * size[:, None] + row[kernel.LOADING] * latents[2, :, None]
        standard = np.empty(scores.size)
        observe(parameters, k, scores.ravel(), residuals.ravel(), standard)
        columns[name] = scale.rounded(scale.in_units(standard)).clip(*scale.limits)
    return visits.assign(**columns, true_score=calibration.scores(scores.ravel()))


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
