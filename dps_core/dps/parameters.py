"""The vector that the optimiser moves, its weak prior, and what the kernels make of it.

It holds twelve numbers a marker, then four for the population of rates, then each feature's
effect on start, then on η. All are on standard scales, with the latent score of SD 1 at entry.

A curve is given by its `level` at a central score and its `span` between two usual ones. The
data fix both even when a marker never nears a plateau, where a and d would slide along a ridge.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dps_core.dps import likelihood as kernel
from dps_core.dps.design import Design
from dps_core.records import Floats

SPAN, LOG_SLOPE, INFLECTION, LEVEL, LOG_NOISE, LOG_OFFSET, LOG_DRIFT, LOG_DOF, LOG_BEND = range(9)
LOADING = LOG_BEND + 3
COLUMNS = LOADING + 1
CURVE = slice(SPAN, LEVEL + 1)

_LOW, _CENTRAL, _HIGH = -1.0, 0.25, 1.5
_MARKER_PRIOR = np.array(
    [(0, 3), (0, 0.6), (0.8, 1.5), (0, 3), (-1, 2), (-1, 1), (-2, 1), (1.4, 0.7)]
    + [(0, 0.7)] * 3
    + [(0, 0.3)]
)
_POPULATION_PRIOR = np.array([(0.5, 3), (0, 0.3), (-0.8, 1.5), (-0.7, 0.6)])
_EFFECT_PRIOR = (0.0, 1.0)
_FEWEST_STEPS_TO_WARP = 8


@dataclass(frozen=True)
class Layout:
    design: Design
    fixed_curves: Floats | None = None  # (markers, 4): a, b, c, d, if they are not to be fitted

    @property
    def marker_count(self) -> int:
        return len(self.design.scales)

    def split(self, vector: Floats) -> tuple[Floats, Floats, Floats]:
        """Views: (..., markers, COLUMNS), (..., 4) and (..., 2, features)."""
        end, lead = self.marker_count * COLUMNS, vector.shape[:-1]
        return (
            vector[..., :end].reshape(*lead, self.marker_count, COLUMNS),
            vector[..., end : end + 4],
            vector[..., end + 4 :].reshape(*lead, 2, len(self.design.features)),
        )

    @cached_property
    def prior(self) -> tuple[Floats, Floats]:
        """Each parameter's mean and standard deviation."""
        effects = np.tile(_EFFECT_PRIOR, (2 * len(self.design.features), 1))
        markers = np.tile(_MARKER_PRIOR, (self.marker_count, 1))
        mean, sd = np.concatenate([markers, _POPULATION_PRIOR, effects]).T.copy()
        return mean, sd

    @cached_property
    def free(self) -> np.ndarray:
        free = np.ones(len(self.prior[0]), dtype=bool)
        markers = self.split(free)[0]
        markers[:, CURVE] = self.fixed_curves is None
        # A density could be inflated without end by bending h between a few possible values.
        coarse = self._steps * _FEWEST_STEPS_TO_WARP > np.ptp(self._knots, axis=1)
        markers[coarse, LOG_BEND:LOADING] = False
        markers[:, LOADING] = self.marker_count > 2  # else the offsets already span it
        return free

    @cached_property
    def _steps(self) -> Floats:
        return np.array([scale.standard_step for scale in self.design.scales.values()])

    @cached_property
    def _knots(self) -> Floats:
        return self.design.knots

    @cached_property
    def _ramps_at_mean(self) -> Floats:
        low, high = self._knots[:, :1], self._knots[:, 1:]
        return np.clip(-3 * low / (high - low) - np.arange(3), 0, 1)

    def for_kernel(self, vector: Floats) -> kernel.Parameters:
        markers, population, _ = self.split(vector)
        return kernel.Parameters(self.natural(markers), self._knots, natural_population(population))

    def means(self, vector: Floats, features: Floats) -> Floats:
        """(..., subjects, 2): of start and η. A missing feature counts as its mean."""
        return np.nan_to_num(features) @ self.split(vector)[2].swapaxes(-1, -2)

    def measurement_variances(self, vector: Floats) -> Floats:
        """The kernel's NOISE, less the part that only stands for rounding."""
        markers = self.split(vector)[0]
        own = np.exp(2 * markers[..., LOG_NOISE])
        return self.natural(markers)[..., kernel.NOISE] * own / (own + self._steps**2 / 12)

    def natural(self, markers: Floats) -> Floats:
        """The kernel's columns. Written for complex numbers too, which give its derivatives."""
        out = np.empty_like(markers)
        slopes = np.exp(markers[..., LOG_BEND:LOADING].cumsum(axis=-1))
        bends = np.diff(slopes, axis=-1, prepend=1)
        # Noise is stated at the marker's mean, so that it does not move with every bend.
        unit = 1 + (bends * self._ramps_at_mean).sum(axis=-1)
        variances = np.exp(2 * markers[..., LOG_NOISE:LOG_DOF])
        variances[..., 0] += self._steps**2 / 12  # rounding: equal values never mean no noise
        out[..., CURVE] = sigmoids(markers) if self.fixed_curves is None else self.fixed_curves
        out[..., kernel.NOISE : kernel.DOF] = variances * unit[..., None] ** 2
        out[..., kernel.DOF] = 2 + np.exp(markers[..., LOG_DOF])
        out[..., kernel.BEND : kernel.LOADING] = bends
        out[..., kernel.LOADING] = markers[..., LOADING] * unit
        return out

    def jacobians(self, markers: Floats) -> Floats:
        """(markers, kernel's columns, COLUMNS), by complex steps."""
        stepped = self.natural(markers + 1e-20j * np.eye(COLUMNS)[:, None])
        return stepped.imag.transpose(1, 2, 0) * 1e20


def natural_population(population: Floats) -> Floats:
    return np.concatenate([population[..., :2], np.exp(population[..., 2:])], axis=-1)


def sigmoids(markers: Floats) -> Floats:
    """a, b, c and d on the standard scales, from span, log slope, inflection and level."""
    b, c = np.exp(markers[..., LOG_SLOPE]), markers[..., INFLECTION]
    low, central, high = _shares(b, c)
    a = markers[..., SPAN] / (high - low)
    return np.stack([a, b, c, markers[..., LEVEL] - a * central], axis=-1)


def curve_columns(curves: Floats) -> Floats:
    """The inverse of `sigmoids`."""
    a, b, c, d = curves.T
    low, central, high = _shares(b, c)
    return np.column_stack([a * (high - low), np.log(b), c, d + a * central])


def _shares(b: Floats, c: Floats) -> list[Floats]:
    with np.errstate(over="ignore"):
        return [1 / (1 + np.exp(b * (c - score))) for score in (_LOW, _CENTRAL, _HIGH)]
