"""What a model says of its population, on the calibrated scale, with its uncertainty."""

from collections.abc import Callable
from statistics import NormalDist

import numpy as np
import pandas as pd

from dps_core.dps import likelihood as kernel
from dps_core.dps import parameters as column
from dps_core.dps.model import DpsModel
from dps_core.model.base import INTERVAL
from dps_core.records import Floats

_Z = NormalDist().inv_cdf(INTERVAL[1])
_STEP = 1e-4  # of a standard error, for the delta method


def curve_errors(model: DpsModel) -> Floats:
    """(markers, 4): standard errors of a, b, c and d, with that of the calibration itself.

    NaN for the paper's method, whose only measure of uncertainty is the bootstrap.
    """
    fit, unit = model.unpacked, model.calibration.unit
    if model.method == "paper":
        return np.full((len(model.markers), 4), np.nan)
    jacobians = fit.layout.jacobians(fit.layout.split(fit.vector)[0])[:, column.CURVE]
    roots = jacobians @ fit.layout.split(fit.root.T)[0].transpose(1, 2, 0)
    shift, stretch = fit.gauge @ fit.root
    roots[:, kernel.B] += np.outer(fit.parameters.markers[:, kernel.B], stretch)
    roots[:, kernel.C] -= shift + np.outer(fit.parameters.markers[:, kernel.C], stretch)
    if unit < 0:
        roots[:, kernel.D] += roots[:, kernel.A]
    spreads = [abs(scale.spread) for scale in fit.layout.design.scales.values()]
    units = [(spread, abs(unit), 1 / abs(unit), spread) for spread in spreads]
    of_origin, of_unit = model.calibration.errors
    of_scale = [(0, f.b * of_unit, np.hypot(of_origin, f.c * of_unit), 0) for f in model.curves]
    return np.hypot(np.linalg.norm(roots, axis=2) * units, of_scale)


def rate_trend(model: DpsModel, starts: Floats) -> pd.DataFrame:
    """The median `rate` of subjects who enter at each score, with its 90% interval."""
    fit, scale = model.unpacked, model.calibration
    latent, correlations = starts * scale.unit + scale.origin, fit.layout.design.correlations

    def trend(vector: Floats) -> Floats:
        _, population, (on_start, on_eta) = fit.layout.split(vector)
        base, coupling, _, skew = column.natural_population(population)
        # Those who enter late also differ in age and covariates.
        through = on_eta @ correlations @ on_start / (1 + on_start @ correlations @ on_start)
        return (base + np.expm1(skew * (coupling + through) * latent) / skew) / _rate_unit(model)

    rate, error = _with_errors(model, trend)
    return pd.DataFrame(
        {"start": starts, "rate": rate, "low": rate - _Z * error, "high": rate + _Z * error}
    )


def covariate_effects(model: DpsModel) -> pd.DataFrame:
    """For each `column` (and `level`, against `reference`), its effect `on` start and on rate.

    An effect is for one unit of the column. One on rate is in score points a year, between
    subjects who enter at the cohort's middle score.
    """
    features = model.estimates.design.features
    units = np.outer([model.calibration.unit, _rate_unit(model)], [each.sd for each in features])
    estimate, error = _with_errors(
        model, lambda v: (model.unpacked.layout.split(v)[2] / units).ravel()
    )
    names = [(f.column, f.level, f.reference, on) for on in ("start", "rate") for f in features]
    table = pd.DataFrame(names, columns=["column", "level", "reference", "on"])
    return table.assign(
        estimate=estimate, error=error, low=estimate - _Z * error, high=estimate + _Z * error
    )


def noise_table(model: DpsModel) -> pd.DataFrame:
    """Each marker's scatter near its mean, in its units (of the logarithm, if so modelled)."""
    layout = model.unpacked.layout
    markers = layout.split(model.unpacked.vector)[0]
    spreads = np.abs([[scale.spread] for scale in layout.design.scales.values()])
    noise, offset, drift = (np.exp(markers[:, column.LOG_NOISE : column.LOG_DOF]) * spreads).T
    return pd.DataFrame(
        {
            "marker": model.marker_names,
            "noise": noise,
            "offset": np.hypot(offset, markers[:, column.LOADING] * spreads[:, 0]),
            "drift": drift,
            "degrees_of_freedom": model.unpacked.parameters.markers[:, kernel.DOF],
        }
    )


def _rate_unit(model: DpsModel) -> float:
    return model.calibration.unit * model.estimates.design.time_unit


def _with_errors(model: DpsModel, function: Callable[[Floats], Floats]) -> tuple[Floats, Floats]:
    fit = model.unpacked
    value = function(fit.vector)
    slopes = [function(fit.vector + _STEP * axis) - value for axis in fit.root.T]
    return value, np.linalg.norm(slopes, axis=0) / _STEP
