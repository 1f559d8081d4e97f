"""Subtypes: a mixture of timelines, each with its own inflection points and steepness.

A fit with several starts from the fit with one.

The shared factor sets markers against each other, as subtypes do, and would hide them. So the
search goes without it, and it comes back at the end only as noise.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit

from dps_core.dps.estimation.estimates import SubtypeCount, SubtypeFault
from dps_core.dps.estimation.marginal import (
    TOLERANCE,
    BySubject,
    MarginalLikelihood,
    maximise_likelihood,
)
from dps_core.dps.estimation.start import improved_on_a_part
from dps_core.dps.estimation.subtype_starts import first_subtypes
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood.parameters import Layout
from dps_core.dps.likelihood.scales import OPEN
from dps_core.dps.options import MAX_SUBTYPES
from dps_core.model.diagnosis import logistic
from dps_core.model.optimiser import Optimum
from dps_core.progress import Progress, portion, silent
from dps_core.records import Floats

_SMALLEST_SHARE, _FEWEST_SUBJECTS = 0.03, 10
_LEAST_CHANGE, _TIE = 0.3, 0.1  # of one marker's lead over another, in SDs of the score
# Some is enough for subtypes that also beat correlated noise, by BIC.
_SOME_WIDENING, _CLEAR_WIDENING = 1.4, 2.0
# Of log-likelihood; a subtype costs ten or more. One timeline can creep on for long, by bending
# its noise around the subtypes.
_SEARCH_TOLERANCE, _PLAIN_TOLERANCE = 0.3, 2.0
_UNLABELLED = 2.5  # how much more a parameter overfits than if subjects' subtypes were known
_LEAST_KEPT = 0.25
_NOISE_EDGE = 1.2  # times the largest eigenvalue that independent residuals would give


@dataclass(frozen=True)
class Fitted:
    likelihood: MarginalLikelihood
    optimum: Optimum
    subjects: BySubject

    @classmethod
    def start_at(cls, likelihood: MarginalLikelihood, guess: Floats, progress: Progress) -> Self:
        guess = improved_on_a_part(likelihood, guess, portion(progress, 0, 0.3))
        return cls.maximised(likelihood, guess, TOLERANCE, portion(progress, 0.3, 1))

    @classmethod
    def maximised(
        cls, likelihood: MarginalLikelihood, start: Floats, tolerance: float, progress: Progress
    ) -> Self:
        optimum = maximise_likelihood(likelihood, start, tolerance, progress)
        optimum = replace(optimum, parameters=_largest_first(likelihood, optimum.parameters))
        return cls(likelihood, optimum, likelihood.by_subject(optimum.parameters))

    @property
    def count(self) -> int:
        return self.likelihood.layout.design.subtypes

    @property
    def markers(self) -> Floats:
        return self.likelihood.layout.split(self.optimum.parameters).markers

    @property
    def log_likelihood(self) -> float:
        return float(self.subjects.log_likelihood.sum())

    @property
    def price(self) -> float:
        """In BIC: of one more parameter for each marker."""
        return len(self.markers) * float(np.log(len(self.subjects.log_likelihood)))

    @cached_property
    def visits(self) -> "_Visits":
        return _Visits.of(self)

    def evidence(self, one: "Fitted") -> SubtypeCount:
        """Against `one` timeline with the shared factor."""
        # Steepnesses and shifts of a hazard are shrunken, so each costs about as much as in AIC.
        shrunken = len(self.markers) + len(self.likelihood.layout.design.hazards)
        price = (self.count - 1) * (self.price + 2 * shrunken)
        gain = 2 * (self.log_likelihood - one.log_likelihood)
        # Two standard errors of the log ratio of SDs in two fifths of the subjects and in one.
        clear = _CLEAR_WIDENING * np.exp(2 * np.sqrt(3.75 / len(self.subjects.chances)))
        return SubtypeCount(
            subtypes=self.count,
            log_likelihood=self.log_likelihood,
            bic=price - 2 * self.log_likelihood,
            fault=self._fault(_SOME_WIDENING if gain > price else clear),
            continuum=self.count > 1 and gain < 0,
        )

    def _fault(self, least_widening: float) -> SubtypeFault | None:
        if not (pairs := list(combinations(range(self.count), 2))):
            return None
        shares, visits = self.likelihood.layout.shares(self.optimum.parameters), self.visits
        if shares.min() < max(_SMALLEST_SHARE, _FEWEST_SUBJECTS / len(self.subjects.chances)):
            return "small"
        if not all(_orders_differ(*visits.halfway[list(pair)]) for pair in pairs):
            return "same order"
        if min(visits.widening_between(*pair) for pair in pairs) < least_widening:
            return "noise"
        return None if self.optimum.converged else "unconverged"


def fit_subtypes(
    one: Fitted,
    likelihood_with: Callable[[int], MarginalLikelihood],
    wanted: int | str,
    progress: Progress,
) -> tuple[Fitted, list[SubtypeCount]]:
    """With `wanted` subtypes; or for "auto", the faultless number that has the lowest BIC."""
    counts = [wanted] if isinstance(wanted, int) else list(range(2, MAX_SUBTYPES + 1))
    plain = best = _searched(one, likelihood_with(1), silent)
    evidence = [lowest := plain.evidence(one)]
    for step, count in enumerate(counts):
        share = portion(progress, 0.8 * step / len(counts), 0.8 * (step + 1) / len(counts))
        fitted = _searched(plain, likelihood_with(count), share)
        evidence.append(found := fitted.evidence(one))
        # BIC would go on cutting a continuum ever finer, and differently in every sample.
        better = found.bic < lowest.bic and not (found.continuum and best.count > 1)
        if count == wanted or (better and not found.fault):
            best, lowest = fitted, found
        elif count > best.count + 1:  # two in a row were no better
            break
    if best is plain:
        return one, evidence
    best = _finished(best, one, likelihood_with(best.count), portion(progress, 0.8, 1))
    if best.log_likelihood > one.log_likelihood:  # as it may be once it has the factor too
        evidence[evidence.index(lowest)] = lowest.model_copy(update={"continuum": False})
    return _shrunken(best, 2 * (lowest.log_likelihood - plain.log_likelihood)), evidence


def _searched(one: Fitted, likelihood: MarginalLikelihood, progress: Progress) -> Fitted:
    """Roughly, and without the shared factor."""
    layout, free = likelihood.layout, likelihood.prior.free.copy()
    layout.split(free).markers[:, column.LOADING] = False
    prior = likelihood.prior.holding(likelihood.prior.mean, free)
    likelihood = replace(likelihood, prior=prior)
    likelihood.placement[:] = one.likelihood.placement
    guess = improved_on_a_part(likelihood, np.where(free, _guess(one, layout), prior.mean), silent)
    tolerance = _SEARCH_TOLERANCE if layout.design.subtypes > 1 else _PLAIN_TOLERANCE
    fitted = Fitted.maximised(likelihood, guess, tolerance, progress)
    # Several such fits are held at once, and only a finished one needs its large gradients.
    return replace(fitted, subjects=fitted.subjects._replace(gradients=np.empty(0)))


def _finished(rough: Fitted, one: Fitted, whole: MarginalLikelihood, progress: Progress) -> Fitted:
    """With the shared factor, if the subtypes leave it noise to explain and it keeps to that."""
    start, loadings = rough.optimum.parameters.copy(), rough.visits.leftover_factor()
    if loadings.any() and whole.layout.split(whole.prior.free).markers[0, column.LOADING]:
        whole.layout.split(start).markers[:, column.LOADING] = loadings
        whole.placement[:] = rough.likelihood.placement
        fitted = Fitted.maximised(whole, start, TOLERANCE, portion(progress, 0, 0.7))
        if (
            2 * (fitted.log_likelihood - rough.log_likelihood) > rough.price
            and fitted.evidence(one).fault in (None, rough.evidence(one).fault)
            and fitted.visits.widening(fitted.markers[:, column.LOADING]) < _CLEAR_WIDENING
        ):
            return fitted
    fitted = Fitted.maximised(
        rough.likelihood, rough.optimum.parameters, TOLERANCE, portion(progress, 0.7, 1)
    )
    trace = rough.optimum.trace + fitted.optimum.trace[1:]
    return replace(fitted, optimum=replace(fitted.optimum, trace=trace))


def _shrunken(fitted: Fitted, chi_square: float) -> Fitted:
    """Subtypes that gain little are poorly known, and seem further apart than they are.

    This is the shrinkage of van Houwelingen and le Cessie (1990), with dearer parameters.
    """
    prior, parameters = fitted.likelihood.prior, 2 * len(fitted.markers) * (fitted.count - 1)
    kept = max(1 - _UNLABELLED * parameters / max(chi_square, 1), _LEAST_KEPT)
    design = prior.layout.design.model_copy(update={"subtype_shrinkage": kept})
    prior = replace(prior, layout=replace(prior.layout, design=design))
    return replace(fitted, likelihood=replace(fitted.likelihood, prior=prior))


def _guess(one: Fitted, layout: Layout) -> Floats:
    old, vector, count = one.likelihood.layout, np.zeros(layout.size), layout.design.subtypes
    before, after = old.split(one.optimum.parameters), layout.split(vector)
    after.markers[:, : layout.shifts.start] = before.markers
    after.population[:] = before.population
    after.hazards[:, : layout.hazard_shifts.start] = before.hazards
    own = column.LOG_OFFSET if layout.design.followed else column.LOG_NOISE
    if count == 1:  # each marker takes over its part of the factor
        loadings = before.markers[:, column.LOADING]
        after.markers[:, own] = np.log(np.hypot(np.exp(before.markers[:, own]), loadings))
        return vector
    visits, sigmoids = one.visits, column.sigmoids(one.markers)
    curves, variances, shares = first_subtypes(visits.values, visits.scores, sigmoids, count)
    # One timeline bends its noise to cover the subtypes, which would keep the fit near it.
    after.markers[:, column.BENDS] = after.markers[:, column.LOG_SHAPE] = 0
    after.markers[:, own] = np.minimum(after.markers[:, own], np.log(variances) / 2)
    steepness, inflections = np.log(curves[..., at.B]), curves[..., at.C]
    middle = curves.mean(axis=0)
    middle[:, at.B] = np.exp(steepness.mean(axis=0))
    after.markers[:, column.CURVE] = column.curve_columns(middle)
    shifts = inflections - middle[:, at.C]
    after.markers[:, layout.shifts] = (shifts - shifts.mean(axis=1, keepdims=True)).T
    after.markers[:, layout.steepenings] = (steepness - steepness.mean(axis=0)).T
    after.subtypes[:] = np.log(shares * count)
    return vector


def _largest_first(likelihood: MarginalLikelihood, vector: Floats) -> Floats:
    layout, vector = likelihood.layout, vector.copy()
    parts, order = layout.split(vector), np.argsort(-layout.shares(vector), kind="stable")
    if len(order) > 1:
        for own in layout.shifts, layout.steepenings:
            parts.markers[:, own] = parts.markers[:, own][:, order]
        parts.hazards[:, layout.hazard_shifts] = parts.hazards[:, layout.hazard_shifts][:, order]
        parts.subtypes[:] = parts.subtypes[order]
        likelihood.placement[:] = likelihood.placement[order]
    return vector


def halfway_points(steepness: Floats, inflections: Floats, usual: ArrayLike) -> Floats:
    """(subtypes, markers): where a marker is halfway through its change between two `usual` scores.

    That is the inflection point if the cohort shows the whole curve. If it shows only a part,
    the inflection point is poorly known, and this is not.
    """
    average, steepness = inflections.mean(axis=0), steepness.mean(axis=0)
    half = logistic(steepness * (np.reshape(usual, (2, 1)) - average)).mean(axis=0)
    return inflections + logit(half.clip(1e-9, 1 - 1e-9)) / steepness


def _orders_differ(one: Floats, other: Floats) -> bool:
    """Whether some marker's lead over another clearly changes, and is lost in doing so."""
    before, after = one[:, None] - one, other[:, None] - other
    return bool(((before - after > _LEAST_CHANGE) & (before > -_TIE) & (after < _TIE)).any())


@dataclass(frozen=True)
class _Visits:
    """A mixture's visits against its curves, on the standard scales and in order of score."""

    scores: Floats
    values: Floats  # (visits, markers); NaN where missing
    chances: Floats  # (visits, subtypes)
    curves: Floats  # (subtypes, visits, markers)
    halfway: Floats  # (subtypes, markers)
    subjects: int

    @classmethod
    def of(cls, fitted: Fitted) -> Self:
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
        own = [layout.natural(fitted.optimum.parameters, g).markers for g in range(fitted.count)]
        a, b, c, d = np.moveaxis(own, -1, 0)[column.CURVE, :, None]
        heights = logistic(b * (scores[order, None] - c))
        return cls(
            scores[order],
            values[order],
            fitted.subjects.chances[owner[first][order]],
            d + a * heights,
            halfway_points(b[:, 0], c[:, 0], np.quantile(scores, [0.025, 0.975])),
            len(owners),
        )

    def widening_between(self, one: int, other: int) -> float:
        pair = [one, other]
        weights, curves = self.chances[:, pair], self.curves[pair]
        middle = np.tensordot(weights.sum(axis=0) / weights.sum(), curves, 1)
        return self._widening(self.values - middle, curves[0] - curves[1], weights.sum(axis=1))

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

    def _widening(self, residuals: Floats, contrasts: Floats, weights: Floats) -> float:
        """The largest SD along `contrasts` in two adjacent fifths of visits, over the first's.

        Noise is there before the disease is. A difference of order opens up as the markers change.
        """
        sds = np.sqrt(np.nanmean(self.residuals**2, axis=0)).clip(1e-9)
        seen, residuals = ~np.isnan(residuals), np.nan_to_num(residuals / sds)
        fifth, ratios = np.minimum(5 * weights.cumsum() / weights.sum(), 4).astype(int), []
        for first in 1, 2, 3:
            during = weights * np.isin(fifth, [first, first + 1])
            contrast = during @ contrasts / sds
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
