"""The vector of parameters: its names, and what the kernels make of it.

It holds a row for each marker, then the population's parameters, a row for each event, and each
subtype's log odds. All are on standard scales, with the score's SD about 1 at entry.

A curve is given by its `level` at a central score and its `span` between two usual ones. The
data fix both even when a marker never nears a plateau, where a and d would slide along a ridge.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import loggamma, softmax

from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood.arrays import Gradient, Parameters
from dps_core.dps.likelihood.design import BASELINE_KNOTS, Design
from dps_core.dps.likelihood.observation import width_of
from dps_core.dps.likelihood.population import sinh_arcsinh
from dps_core.model.diagnosis import logistic
from dps_core.records import Floats

_OF_A_MARKER = (
    *("span", "log_steepness", "inflection", "level", "log_bend_1", "log_bend_2", "log_bend_3"),
    *("log_noise", "log_offset", "log_slope", "log_drift", "log_decay", "loading", "occasion"),
    *("log_shape", "practice", "trend", "trend by age"),
)
SPAN, LOG_STEEPNESS, INFLECTION, LEVEL, LOG_BEND = range(5)
LOG_NOISE, LOG_OFFSET, LOG_SLOPE, LOG_DRIFT, LOG_DECAY, LOADING, OCCASION = range(7, 14)
LOG_SHAPE, PRACTICE, TREND, TREND_BY_AGE, FEATURE = range(14, 19)
CURVE, BENDS = slice(SPAN, LOG_BEND), slice(LOG_BEND, LOG_NOISE)

_OF_THE_POPULATION = ("rate", "log_skew", "coupling", "log_rate_sd", "log_tail", "asymmetry")
RATE, LOG_SKEW, COUPLING, LOG_RATE_SD, LOG_TAIL, ASYMMETRY, EFFECT = range(7)

ABSENT = -6.0
"""The log of a standard deviation that a model does not have."""

_LOW, _CENTRAL, _HIGH = -1.0, 0.25, 1.5
_BASELINE = slice(at.BASELINE, at.RATIO)
_DECILE = 1.28
_STEP = 1e-20


class Parts(NamedTuple):
    """Views of a vector, or of several on leading axes."""

    markers: Floats  # (markers, columns)
    population: Floats
    hazards: Floats  # (events, columns): as the kernels take them, then each subtype's shift
    subtypes: Floats  # empty with one subtype


@dataclass(frozen=True)
class Layout:
    design: Design
    fixed_curves: Floats | None = None  # (markers, 4): a, b, c, d, if they are not to be fitted

    @cached_property
    def names(self) -> dict[str, list[str]]:
        """By group, in the vector's order. The groups of markers start with "marker "."""
        design, features = self.design, [feature.name for feature in self.design.features]
        subtypes = [f"subtype {g + 1}" for g in range(design.subtypes * (design.subtypes > 1))]
        marker = [*_OF_A_MARKER, *(f"by {name}" for name in features)]
        marker += [f"on {event}" for event in design.hazards]
        marker += [f"{of} in {each}" for of in ("inflection", "log_steepness") for each in subtypes]
        effects = [f"{on} by {name}" for on in ("start", "eta") for name in features]
        event = ["score", "rate", "start", *(f"baseline_{n + 1}" for n in range(BASELINE_KNOTS))]
        event += [*(f"by {name}" for name in features), *(f"in {each}" for each in subtypes)]
        return {
            **{f"marker {name}": marker for name in design.scales},
            "population": [*_OF_THE_POPULATION, *effects],
            **{f"event {name}": event for name in design.hazards},
            "log odds": subtypes,
        }

    @cached_property
    def size(self) -> int:
        return sum(map(len, self.names.values()))

    @property
    def adjustments(self) -> slice:
        """Of a marker's columns, as are the next three."""
        return slice(PRACTICE, FEATURE + len(self.design.features))

    @property
    def associations(self) -> slice:
        return slice(self.adjustments.stop, self.adjustments.stop + len(self.design.hazards))

    @property
    def shifts(self) -> slice:
        return slice(self.associations.stop, self.associations.stop + len(self.names["log odds"]))

    @property
    def steepenings(self) -> slice:
        return slice(self.shifts.stop, None)

    @property
    def hazard_shifts(self) -> slice:
        """Of an event's columns: what each subtype adds to the log hazard."""
        return slice(at.RATIO + len(self.design.features), None)

    @cached_property
    def _shapes(self) -> list[tuple[int, ...]]:
        design, features = self.design, len(self.design.features)
        subtypes = len(self.names["log odds"])
        return [
            (len(design.scales), self.associations.stop + 2 * subtypes),
            (EFFECT + 2 * features,),
            (len(design.hazards), self.hazard_shifts.start + subtypes),
            (subtypes,),
        ]

    @cached_property
    def _places(self) -> list[slice]:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes]).tolist()
        return [slice(*pair) for pair in zip([0, *ends], ends, strict=False)]

    def split(self, vector: np.ndarray) -> Parts:
        lead, places = vector.shape[:-1], zip(self._places, self._shapes, strict=True)
        return Parts._make(vector[..., place].reshape(*lead, *shape) for place, shape in places)

    def shares(self, vector: Floats) -> Floats:
        """Of the subtypes."""
        return softmax(self.split(vector).subtypes) if self.design.subtypes > 1 else np.ones(1)

    def natural(self, vector: Floats, subtype: int = 0) -> Parameters:
        """As the kernels take them. Leading axes are kept."""
        markers, _, events, _ = self.split(vector)
        hazards = events[..., : self.hazard_shifts.start].copy()
        rows = self._natural_markers(markers[..., :PRACTICE])
        if self.design.subtypes > 1:
            rows[..., at.C] += markers[..., self.shifts.start + subtype]
            rows[..., at.B] *= np.exp(markers[..., self.steepenings.start + subtype])
            hazards[..., _BASELINE] += events[..., self.hazard_shifts.start + subtype, None]
        return Parameters(
            np.concatenate([rows, markers[..., PRACTICE : self.shifts.start]], axis=-1),
            self.natural_population(vector),
            hazards,
            self._knots,
            np.array(self.design.baseline_times),
        )

    def natural_population(self, vector: Floats) -> Floats:
        population = self.split(vector).population
        return np.concatenate([_natural_population(population), population[..., EFFECT:]], axis=-1)

    def jacobians(self, vector: Floats) -> tuple[Floats, Floats]:
        """By complex steps: (markers, at.PRACTICE, PRACTICE), and (at.EFFECT, EFFECT)."""
        markers, population, _, _ = self.split(vector)
        stepped = markers[:, None, :PRACTICE] + 1j * _STEP * np.eye(PRACTICE)
        of_markers = self._natural_markers(stepped.swapaxes(0, 1)).imag.transpose(1, 2, 0)
        of_population = _natural_population(population[:EFFECT] + 1j * _STEP * np.eye(EFFECT))
        return np.ascontiguousarray(of_markers) / _STEP, of_population.imag.T / _STEP

    def chain(
        self, gradient: Gradient, vector: Floats, jacobians: tuple[Floats, Floats], subtype: int
    ) -> Floats:
        """(cases, size): a gradient by the kernels' parameters, as one by the vector's."""
        out = np.zeros((len(gradient.markers), self.size))
        markers, population, hazards, _ = self.split(out)
        by_marker = gradient.markers[..., : at.PRACTICE].swapaxes(0, 1)
        np.matmul(by_marker, jacobians[0], out=markers[..., :PRACTICE].swapaxes(0, 1))
        markers[..., PRACTICE : self.shifts.start] = gradient.markers[..., at.PRACTICE :]
        if self.design.subtypes > 1:
            markers[..., self.shifts.start + subtype] = gradient.markers[..., at.C]
            rows, own = self.split(vector).markers, self.steepenings.start + subtype
            shared = gradient.markers[..., at.B] * np.exp(rows[:, LOG_STEEPNESS])
            markers[..., own] = shared * np.exp(rows[:, own])
            markers[..., LOG_STEEPNESS] += markers[..., own] - shared
            by_shift = gradient.hazards[..., _BASELINE].sum(axis=-1)
            hazards[..., self.hazard_shifts.start + subtype] = by_shift
        population[:, :EFFECT] = gradient.population[:, : at.EFFECT] @ jacobians[1]
        population[:, EFFECT:] = gradient.population[:, at.EFFECT :]
        hazards[..., : self.hazard_shifts.start] = gradient.hazards
        return out

    @cached_property
    def rounding_variances(self) -> Floats:
        return np.array([scale.rounding_variance for scale in self.design.scales.values()])

    @cached_property
    def _knots(self) -> Floats:
        return np.array([scale.knots for scale in self.design.scales.values()])

    @cached_property
    def _ramps_at_mean(self) -> Floats:
        return np.clip(-self._knots[:, :3] / np.diff(self._knots), 0, 1)

    def _natural_markers(self, markers: Floats) -> Floats:
        out = np.empty((*markers.shape[:-1], at.PRACTICE), markers.dtype)
        out[..., CURVE] = sigmoids(markers) if self.fixed_curves is None else self.fixed_curves
        out[..., at.WARP] = 1
        out[..., at.WARP + 1 : at.NOISE] = np.exp(markers[..., BENDS].cumsum(axis=-1))
        bends = out[..., at.WARP + 1 : at.NOISE] - out[..., at.WARP : at.NOISE - 1]
        out[..., at.WARP + 1 : at.NOISE] = bends
        # The warp's slope is 1 at the marker's mean, so that no other size moves with a bend.
        out[..., at.WARP : at.NOISE] /= 1 + (bends * self._ramps_at_mean).sum(axis=-1)[..., None]
        out[..., at.NOISE : at.DECAY] = np.exp(2 * markers[..., LOG_NOISE:LOG_DECAY])
        out[..., at.NOISE] += self.rounding_variances  # equal values never mean no noise
        out[..., at.DECAY] = np.exp(markers[..., LOG_DECAY])
        out[..., at.LOADING] = markers[..., LOADING]
        out[..., at.OCCASION] = np.tanh(markers[..., OCCASION])
        out[..., at.SHAPE] = shape = np.exp(markers[..., LOG_SHAPE])
        out[..., at.WIDTH] = width = width_of(shape)
        out[..., at.CONSTANT] = np.log(width) + loggamma(2 * shape) - 2 * loggamma(shape)
        return out


def excess_hazards(subtypes: Sequence[Parameters]) -> Floats:
    """(subtypes, ..., events): each one's log hazard, less that of the first."""
    levels = np.array([each.hazards[..., at.BASELINE] for each in subtypes])
    return levels - levels[0]


def _natural_population(population: Floats) -> Floats:
    out = np.empty((*population.shape[:-1], at.EFFECT), population.dtype)
    out[..., [at.RATE, at.COUPLING, at.ASYMMETRY]] = population[..., [RATE, COUPLING, ASYMMETRY]]
    out[..., [at.SKEW, at.RATE_SD, at.TAIL]] = np.exp(
        population[..., [LOG_SKEW, LOG_RATE_SD, LOG_TAIL]]
    )
    # Whatever its shape, the starts' median and outer deciles keep the score's origin and unit.
    points = np.array([-_DECILE, 0, _DECILE])
    deciles = sinh_arcsinh(points, out[..., at.TAIL, None], out[..., at.ASYMMETRY, None])
    out[..., at.LOCATION] = deciles[..., 1]
    out[..., at.SCALE] = (deciles[..., 2] - deciles[..., 0]) / (2 * _DECILE)
    return out


def sigmoids(markers: Floats) -> Floats:
    """a, b, c and d on the standard scales, from span, log steepness, inflection and level."""
    b, c = np.exp(markers[..., LOG_STEEPNESS]), markers[..., INFLECTION]
    low, central, high = _heights(b, c)
    a = markers[..., SPAN] / (high - low)
    return np.stack([a, b, c, markers[..., LEVEL] - a * central], axis=-1)


def curve_columns(curves: Floats) -> Floats:
    """The inverse of `sigmoids`."""
    a, b, c, d = curves.T
    low, central, high = _heights(b, c)
    return np.column_stack([a * (high - low), np.log(b), c, d + a * central])


def _heights(b: Floats, c: Floats) -> list[Floats]:
    return [logistic(b * (score - c)) for score in (_LOW, _CENTRAL, _HIGH)]
