"""How two subtypes differ: in their order, and in the visits that they were fitted to."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood.design import TIMED
from dps_core.dps.likelihood.scales import OPEN
from dps_core.model.diagnosis import logistic
from dps_core.records import Floats

if TYPE_CHECKING:
    from dps_core.dps.estimation.subtypes import Fitted

_LEAST_CHANGE, _TIE = 0.3, 0.1  # of one marker's lead over another, in SDs of the score
_NOISE_EDGE = 1.2  # times the largest eigenvalue that independent residuals would give
_WINDOW = 0.15  # of the distance between two subtypes' curves


def halfway_points(steepness: Floats, inflections: Floats, usual: ArrayLike) -> Floats:
    """(subtypes, markers): where a marker is halfway through its change between two `usual` scores.

    That is the inflection point if the cohort shows the whole curve. If it shows only a part,
    the inflection point is poorly known, and this is not.
    """
    average, steepness = inflections.mean(axis=0), steepness.mean(axis=0)
    half = logistic(steepness * (np.reshape(usual, (2, 1)) - average)).mean(axis=0)
    return inflections + logit(half.clip(1e-9, 1 - 1e-9)) / steepness


def orders_differ(one: Floats, other: Floats) -> bool:
    """Whether some marker's lead over another clearly changes, and is lost in doing so."""
    before, after = one[:, None] - one, other[:, None] - other
    return bool(((before - after > _LEAST_CHANGE) & (before > -_TIE) & (after < _TIE)).any())


def _sizes(residuals: Floats, markers: Floats) -> Floats:
    """(visits, markers): the part of the `residuals` that the shared factor accounts for."""
    loadings = markers[:, at.LOADING]
    pulls = loadings / markers[:, [at.NOISE, at.OFFSET, at.DRIFT]].sum(axis=1)
    factor = np.nan_to_num(residuals) @ pulls / (1 + ~np.isnan(residuals) @ (loadings * pulls))
    return np.outer(factor, loadings)


@dataclass(frozen=True)
class Visits:
    """A mixture's visits against its curves, on the standard scales and in order of score."""

    scores: Floats
    values: Floats  # (visits, markers); adjusted; NaN where missing
    chances: Floats  # (visits, subtypes)
    curves: Floats  # (subtypes, visits, markers)
    halfway: Floats  # (subtypes, markers)
    subjects: int

    @classmethod
    def of(cls, fitted: "Fitted") -> Self:
        data, layout, markers = fitted.likelihood.data, fitted.likelihood.layout, fitted.markers
        lengths, owners = np.diff(data.first_value), np.arange(len(data.visits))
        owner = owners.repeat(np.diff(data.first_series)).repeat(lengths)
        _, first, row = np.unique(
            owner * data.visits.max() + data.visit, return_index=True, return_inverse=True
        )
        ends = np.array([data.low, data.high])  # a value at a limit has one end
        values = np.full((len(first), len(markers)), np.nan)
        values[row, data.marker.repeat(lengths)] = ends.mean(axis=0, where=abs(ends) < OPEN)
        start, rate = fitted.subjects.moments[owner[first]].T
        scores = start + rate * data.time[first]
        order = np.argsort(scores, kind="stable")
        values, facts = values[order], data.covariates[owner[first][order]]
        facts[:, :TIMED] *= data.time[first][order, None]
        values -= facts @ markers[:, column.TREND : layout.adjustments.stop].T
        own = [layout.natural(fitted.optimum.parameters, g).markers for g in range(fitted.count)]
        a, b, c, d = np.moveaxis(np.array(own), -1, 0)[column.CURVE, :, None]
        curves = d + a * logistic(b * (scores[order, None] - c))
        chances = fitted.subjects.chances[owner[first][order]]
        if fitted.sized:
            values -= _sizes(values - np.einsum("ng,gnk->nk", chances, curves), own[0])
        return cls(
            scores[order],
            values,
            chances,
            curves,
            halfway_points(b[:, 0], c[:, 0], np.quantile(scores, [0.025, 0.975])),
            len(owners),
        )

    def widening_between(self, one: int, other: int) -> float:
        pair = [one, other]
        weights, curves = self.chances[:, pair], self.curves[pair]
        middle = np.tensordot(weights.sum(axis=0) / weights.sum(), curves, 1)
        return self._widening(self.values - middle, curves[0] - curves[1], weights.sum(axis=1))

    def valley_between(self, one: int, other: int) -> float:
        """How dense visits are halfway between two subtypes, against at the sparser of the two.

        Noise that is cut in two is densest at the cut. Only the half of the visits counts at
        which the curves are furthest apart.
        """
        weights, (first, second) = (
            self.chances[:, [one, other]].sum(axis=1),
            self.curves[[one, other]],
        )
        contrasts = (second - first) / self._sds * ~np.isnan(self.values)
        reach = (contrasts**2).sum(axis=1).clip(1e-12)
        way = (np.nan_to_num(self.values - first) / self._sds * contrasts).sum(axis=1) / reach
        weights = weights * (
            reach >= np.quantile(reach, 0.5, weights=weights, method="inverted_cdf")
        )
        # One more visit in each, so that a handful shows no valley.
        start, middle, end = 1 + (abs(way - np.c_[[0, 0.5, 1]]) < _WINDOW) @ weights
        return float(middle / min(start, end))

    def widening(self, contrast: Floats) -> float:
        contrasts = np.broadcast_to(contrast, self.values.shape)
        return self._widening(self.residuals, contrasts, np.ones(len(self.scores)))

    def leftover_factor(self) -> Floats:
        """Loadings for the residuals' leading component, or zeros if chance would give as much."""
        residuals = np.nan_to_num(self.residuals)
        sds = residuals.std(axis=0).clip(1e-9)
        sizes, axes = np.linalg.eigh(np.cov((residuals / sds).T))
        # The score takes up one dimension, and Marchenko and Pastur give the edge of the others.
        edge = len(sds) / (len(sds) - 1) * (1 + (len(sds) / self.subjects) ** 0.5) ** 2
        return axes[:, -1] * sds * max(sizes[-1] - 1, 0) ** 0.5 * (sizes[-1] > _NOISE_EDGE * edge)

    @cached_property
    def residuals(self) -> Floats:
        return self.values - np.einsum("ng,gnk->nk", self.chances, self.curves)

    @cached_property
    def _sds(self) -> Floats:
        return np.sqrt(np.nanmean(self.residuals**2, axis=0)).clip(1e-9)

    def _widening(self, residuals: Floats, contrasts: Floats, weights: Floats) -> float:
        """The largest SD along `contrasts` in two adjacent fifths of visits, over the first's.

        Noise is there before the disease is. A difference of order opens up as the markers change.
        """
        seen, residuals = ~np.isnan(residuals), np.nan_to_num(residuals / self._sds)
        fifth, ratios = np.minimum(5 * weights.cumsum() / weights.sum(), 4).astype(int), []
        for first in 1, 2, 3:
            during = weights * np.isin(fifth, [first, first + 1])
            contrast = during @ contrasts / self._sds
            reach = seen @ contrast**2
            kept, along = (
                reach > 0.25 * reach.max(),
                residuals @ contrast / reach.clip(1e-12) ** 0.5,
            )
            wide, narrow = (
                np.cov(along, aweights=each * kept + 1e-12, ddof=0)
                for each in (during, weights * (fifth == 0))
            )
            # Skewed noise narrows the first fifth, since an outlier raises its visit's score.
            ratios.append(wide / max(narrow, 1.0))
        return float(np.sqrt(max(ratios)))
