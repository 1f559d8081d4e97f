"""Which parameters a fit estimates, and the weak prior that it puts on them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood.design import Panel
from dps_core.dps.likelihood.parameters import ABSENT, Layout
from dps_core.model.curvature import Curvature
from dps_core.model.diagnosis import logistic
from dps_core.records import Floats

# Means and standard deviations, by column.
_MARKER = {
    column.SPAN: (0, 3),
    column.LOG_STEEPNESS: (0, 0.6),
    column.INFLECTION: (0.8, 1.5),
    column.LEVEL: (0, 3),
    **{column.LOG_BEND + bend: (0, 0.7) for bend in range(3)},
    column.LOG_NOISE: (-1, 1),
    column.LOG_OFFSET: (-1, 0.8),
    column.LOG_SLOPE: (-2.3, 0.7),
    column.LOG_DRIFT: (-2, 0.8),
    column.LOG_DECAY: (0, 0.5),
    column.LOADING: (0, 0.3),
    column.OCCASION: (0, 0.5),
    column.LOG_SHAPE: (0, 0.8),
}
_POPULATION = {
    column.RATE: (0.5, 3),
    column.LOG_SKEW: (-1, 0.8),
    column.COUPLING: (0, 0.3),
    column.LOG_RATE_SD: (-0.8, 1),
    column.LOG_TAIL: (0, 0.2),
    column.ASYMMETRY: (0, 0.3),
}
_ASSOCIATION_SD, _BASELINE_SD, _BASELINE_STEP_SD = 1.0, 5.0, 0.7
_STEEPENING_SD = 0.2  # of a subtype's log steepness about the marker's
_HAZARD_SHIFT_SD = 0.5  # of a subtype's log hazard about the baseline
_ADJUSTMENT_SCALE = 0.8  # times 1 / √subjects, which is about a standard error
_EDGE, _STIFFNESS, _MARGIN = 0.15, 4.0, 0.25  # of a bound; a harder one would slow the fit
_COUPLING_EDGE, _FIRMNESS = 0.01, 5.0
_ORDINAL_NOISE = -0.7


@dataclass(frozen=True)
class Prior:
    """Normal, apart from Cauchy priors on the markers' adjustments, and soft bounds on curves.

    The Cauchy prior holds an adjustment near zero unless the data clearly call for it, and then
    hardly shrinks it. So the score takes all that markers share.
    """

    layout: Layout
    free: np.ndarray  # which parameters are estimated; the others keep their `mean`
    mean: Floats
    precision: Floats
    sparse: Floats  # the Cauchy scale, or infinity
    contrasts: Floats  # (contrasts, size): each has a standard normal prior
    must_rise: np.ndarray  # (markers): their direction is known
    firmness: float  # of the bound on the coupling

    @classmethod
    def of(
        cls,
        layout: Layout,
        panel: Panel,
        direction: Floats,
        must_rise: np.ndarray,
        on_score: Collection[str],
        adjust: Collection[str],
        settings: Collection[str],
    ) -> Self:
        """`on_score` names the columns that act on start and rate, and `adjust` those, or
        "practice" or "trend", for which each marker is adjusted. `settings` are such as a site."""
        mean, sd, sparse = np.zeros(layout.size), np.ones(layout.size), np.full(layout.size, np.inf)
        means, sds = layout.split(mean), layout.split(sd)
        for place, normal in _MARKER.items():
            means.markers[:, place], sds.markers[:, place] = normal
        for place, normal in _POPULATION.items():
            means.population[place], sds.population[place] = normal
        sds.markers[:, layout.associations] = _ASSOCIATION_SD
        sds.markers[:, layout.steepenings] = _STEEPENING_SD
        sds.hazards[:, at.BASELINE : at.RATIO] = _BASELINE_SD
        sds.hazards[:, layout.hazard_shifts] = _HAZARD_SHIFT_SD
        crude = (panel.event.sum(axis=0) + 0.5) / (panel.exit_time.sum(axis=0) + 1)
        means.hazards[:, at.BASELINE : at.RATIO] = np.log(crude)[:, None]
        subjects = len(panel.ids)
        layout.split(sparse).markers[:, layout.adjustments] = _ADJUSTMENT_SCALE / subjects**0.5
        free = _free(layout, mean, on_score, adjust, settings)
        contrasts = _contrasts(layout, direction, subjects) * free
        return cls(
            layout, free, mean, sd**-2.0, sparse, contrasts, must_rise, _FIRMNESS * subjects**0.5
        )

    def holding(self, vector: Floats, free: np.ndarray) -> Self:
        """With just the parameters free that were so in a finished fit."""
        mean = np.where(free, self.mean, vector)
        return replace(self, free=free, mean=mean, contrasts=self.contrasts * free)

    def with_size_factor(self) -> Self:
        """The first contrast, on the loadings, gives way to ones that hold them all alike."""
        count, stiffness = len(self.must_rise), np.linalg.norm(self.contrasts[0])
        rows = np.zeros((count, self.layout.size))
        self.layout.split(rows).markers[..., column.LOADING] = np.eye(count) - 1 / count
        return replace(self, contrasts=np.vstack([stiffness * rows, self.contrasts[1:]]))

    def whole(self, estimated: Floats) -> Floats:
        vector = self.mean.copy()
        vector[self.free] = estimated
        return vector

    @cached_property
    def blocks(self) -> list[np.ndarray]:
        """The places of each marker's free parameters, and then of all the others."""
        markers, free = self.layout.split(self.mean).markers, np.flatnonzero(self.free)
        ends = np.arange(1, len(markers) + 1) * markers.shape[1]
        return [block for block in np.split(free, np.searchsorted(free, ends)) if len(block)]

    @cached_property
    def _bounds(self) -> Floats:
        bounds = np.array([scale.plateau_bounds for scale in self.layout.design.scales.values()])
        bounds += [_MARGIN, -_MARGIN]
        return np.column_stack([bounds, bounds, np.where(self.must_rise, 0.0, -1e3)])

    def evaluate(self, vector: Floats, of_curves: Floats) -> tuple[float, Floats, "Stiffness"]:
        """The log density and its gradient. `of_curves` is the markers' Jacobian."""
        offset, contrasts = (vector - self.mean) * self.free, self.contrasts @ vector
        relative = (offset / self.sparse) ** 2
        diagonal = self.precision + 2 / self.sparse**2 / (1 + relative)
        excess, slopes = self._beyond_bounds(vector, of_curves)
        squares = self.precision @ offset**2 + contrasts @ contrasts + (excess**2).sum()
        gradient = -diagonal * offset - contrasts @ self.contrasts
        self.layout.split(gradient).markers[:, column.CURVE] -= (excess[:, None] @ slopes)[:, 0]
        # Rates may not fall with the start. Else a stable subject, whose plateau hides their
        # rate, would be given a faster pace than one who is seen to decline.
        coupling = self.layout.split(vector).population[column.COUPLING]
        below, slope = _soft_excess(-coupling - _COUPLING_EDGE, _COUPLING_EDGE, self.firmness)
        self.layout.split(gradient).population[column.COUPLING] += below * slope
        self.layout.split(diagonal).population[column.COUPLING] += slope**2
        value = -0.5 * (squares + below**2) - np.log1p(relative).sum()
        return float(value), gradient, Stiffness(self, diagonal, slopes)

    def _beyond_bounds(self, vector: Floats, of_curves: Floats) -> tuple[Floats, Floats]:
        """(markers, 5) and its Jacobian: each plateau past each limit, and a fall of the curve."""
        markers = self.layout.split(vector).markers
        a, _, _, d = column.sigmoids(markers).T
        by_a, by_d = of_curves[:, at.A, column.CURVE], of_curves[:, at.D, column.CURVE]
        by_span = np.broadcast_to(np.eye(4)[column.SPAN], by_a.shape)
        values = np.column_stack([d, d, d + a, d + a, markers[:, column.SPAN]])
        slopes = np.stack([by_d, by_d, by_d + by_a, by_d + by_a, by_span], axis=1)
        sides = np.array([-1, 1, -1, 1, -1]) * (self.layout.fixed_curves is None)
        excess, pulls = _soft_excess(sides * (values - self._bounds), _EDGE, _STIFFNESS)
        return abs(sides) * excess, (sides * pulls)[..., None] * slopes


def _soft_excess(past: Floats, edge: float, stiffness: float) -> tuple[Floats, Floats]:
    """A smooth stiffness · max(past, 0), and its slope."""
    return stiffness * edge * np.logaddexp(0, past / edge), stiffness * logistic(past / edge)


@dataclass(frozen=True)
class Stiffness:
    """The prior's curvature at one point, as iteratively reweighted least squares takes it."""

    prior: Prior
    diagonal: Floats
    bound_slopes: Floats

    def curvature(self) -> Curvature:
        """Over the free parameters."""
        prior = self.prior
        blocks = [np.diag(self.diagonal[block]) for block in prior.blocks]
        if prior.layout.fixed_curves is None:
            for block, slopes in zip(blocks, self.bound_slopes, strict=False):
                block[column.CURVE, column.CURVE] += slopes.T @ slopes
        contrasts = prior.contrasts[:, prior.free]
        return Curvature(blocks, contrasts, np.ones(len(contrasts)))


def _free(
    layout: Layout,
    mean: Floats,
    on_score: Collection[str],
    adjust: Collection[str],
    settings: Collection[str],
) -> np.ndarray:
    """Also sets in `mean` the values of the parameters that are not free."""
    design, free = layout.design, np.ones(layout.size, dtype=bool)
    (markers, population, hazards, _), fixed = layout.split(free), layout.split(mean)
    several, columns = len(markers) > 1, [feature.column for feature in design.features]
    markers[:, column.CURVE] = layout.fixed_curves is None
    for row, values, scale in zip(markers, fixed.markers, design.scales.values(), strict=True):
        row[column.LOG_BEND + scale.bends : column.LOG_NOISE] = False
        row[column.LOG_SHAPE] = scale.fits_tails
        if len(scale.levels) == 2:  # one threshold gives its latent variable no unit
            row[column.LOG_NOISE], values[column.LOG_NOISE] = False, _ORDINAL_NOISE
    markers[:, column.LOADING] = len(markers) > 2  # else the offsets already span it
    markers[:, column.OCCASION] = several and design.followed
    markers[:, column.PRACTICE] = "practice" in adjust
    markers[:, column.TREND] = "trend" in adjust
    markers[:, column.TREND_BY_AGE] = {"trend", "age"} <= set(adjust) and "age" in columns
    markers[:, column.FEATURE : layout.adjustments.stop] = [name in adjust for name in columns]
    # A site may see sicker patients, which its adjustments would otherwise explain away. Its
    # many small groups get no rates or hazards of their own, unless the user asks for them.
    on_rate = np.array([name in on_score for name in columns], dtype=bool)
    only_start = np.array([name in settings for name in columns], dtype=bool) & ~on_rate
    population[column.EFFECT :] = np.append(on_rate | only_start, on_rate)
    hazards[:, at.RATIO : layout.hazard_shifts.start] = ~only_start
    hazards[:, at.ON_START] = False  # the score and the rate leave nothing for it
    absent = []
    if not several:  # the score is the marker's own course
        absent += [column.LOG_OFFSET, column.LOG_SLOPE]
        markers[:, column.TREND : column.FEATURE] = markers[:, layout.associations] = False
        markers[:, column.FEATURE + np.flatnonzero(on_rate | only_start)] = False
        population[column.LOG_TAIL : column.EFFECT] = False
    if not design.followed:
        absent += [column.LOG_OFFSET, column.LOG_SLOPE, column.LOG_DRIFT]
        markers[:, [column.LOG_DECAY, column.PRACTICE, column.TREND, column.TREND_BY_AGE]] = False
        population[: column.LOG_TAIL] = population[column.EFFECT + len(columns) :] = False
        fixed.population[[column.RATE, column.LOG_RATE_SD]] = 0, ABSENT
    markers[:, absent], fixed.markers[:, absent] = False, ABSENT
    return free


def _contrasts(layout: Layout, direction: Floats, subjects: int) -> Floats:
    rows: list[Floats] = []

    def added() -> column.Parts:
        rows.append(np.zeros(layout.size))
        return layout.split(rows[-1])

    # The shared factor may only set markers against each other: what moves them all in the
    # direction of the disease is the score.
    added().markers[:, column.LOADING] = 10 * subjects**0.5 * direction
    for event in range(len(layout.design.hazards)):  # a baseline hazard changes gradually
        for knot in range(at.BASELINE, at.RATIO - 1):
            added().hazards[event, knot : knot + 2] = np.array([-1, 1]) / _BASELINE_STEP_SD
    for shift in range(len(layout.names["log odds"])):  # a subtype is an order, not a severity
        added().markers[:, layout.shifts.start + shift] = subjects**0.5 * direction**2
    return np.array(rows)
