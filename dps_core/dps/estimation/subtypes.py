"""Subtypes: a mixture of timelines, each with its own inflection points and steepness.

A fit with several starts from the fit with one.

The shared factor sets markers against each other, as subtypes do, and would hide them. So the
search goes without it, and it comes back at the end only as noise. But if subjects differ in size,
as heads do, the search keeps a factor for that, or subtypes would stand in for it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import Self

import numpy as np

from dps_core.dps.estimation.estimates import SubtypeCount, SubtypeFault
from dps_core.dps.estimation.marginal import (
    TOLERANCE,
    BySubject,
    MarginalLikelihood,
    maximise_likelihood,
)
from dps_core.dps.estimation.start import evenly_chosen, improved_on_a_part
from dps_core.dps.estimation.subtype_contrasts import Visits, orders_differ
from dps_core.dps.estimation.subtype_starts import first_subtypes
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood.parameters import Layout
from dps_core.dps.options import MAX_SUBTYPES
from dps_core.model.optimiser import Optimum
from dps_core.progress import Progress, portion, silent
from dps_core.records import Floats

_SMALLEST_SHARE, _FEWEST_SUBJECTS = 0.03, 10
# Some is enough for subtypes that also beat correlated noise, by BIC.
_SOME_WIDENING, _CLEAR_WIDENING = 1.4, 2.0
# Subtypes need none if they beat it by this BIC for each subject, with valleys between them.
_WIDE_MARGIN, _VALLEY = 1.0, 0.5
_DIP = 0.8  # a valley too shallow for that, which noise would still not show
# Of log-likelihood; a subtype costs ten or more. One timeline can creep on for long, by bending
# its noise around the subtypes.
_SEARCH_TOLERANCE, _PLAIN_TOLERANCE = 0.3, 2.0
_UNLABELLED = 2.5  # how much more a parameter overfits than if subjects' subtypes were known
_LEAST_KEPT = 0.25
_SIZE_GAIN = 0.3  # in 2 log L for each subject, of a size factor over the usual one
_SIZE_SCREEN = 200  # subjects
# Only plateaus tell a size from the score, so a fit with one starts from curves that have them.
_SHARP = {column.SPAN: 2.0, column.LOG_STEEPNESS: 1.5, column.LOADING: 0.4, column.LOG_NOISE: -1.2}
_SHARP_MIDDLE, _SHARP_SPREAD = 0.25, 0.4  # of their inflection points


@dataclass(frozen=True)
class Fitted:
    likelihood: MarginalLikelihood
    optimum: Optimum
    subjects: BySubject
    sized: bool = False  # its shared factor is a size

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
    def visits(self) -> Visits:
        return Visits.of(self)

    def evidence(self, one: "Fitted") -> SubtypeCount:
        """Against `one` timeline with the shared factor."""
        # Steepnesses and shifts of a hazard are shrunken, so each costs about as much as in AIC.
        shrunken = len(self.markers) + len(self.likelihood.layout.design.hazards)
        price = (self.count - 1) * (self.price + 2 * shrunken)
        gain = 2 * (self.log_likelihood - one.log_likelihood)
        return SubtypeCount(
            subtypes=self.count,
            log_likelihood=self.log_likelihood,
            bic=price - 2 * self.log_likelihood,
            fault=self._fault(gain - price),
            continuum=self.count > 1 and gain < 0,
        )

    def _fault(self, margin: float) -> SubtypeFault | None:
        """`margin` is that by which it beats one timeline with the shared factor, in BIC."""
        if not (pairs := list(combinations(range(self.count), 2))):
            return None
        shares, visits = self.likelihood.layout.shares(self.optimum.parameters), self.visits
        subjects = len(self.subjects.chances)
        if shares.min() < max(_SMALLEST_SHARE, _FEWEST_SUBJECTS / subjects):
            return "small"
        if not all(orders_differ(*visits.halfway[list(pair)]) for pair in pairs):
            return "same order"
        # Two standard errors of the log ratio of SDs in two fifths of the subjects and in one.
        clear = _CLEAR_WIDENING * np.exp(2 * np.sqrt(3.75 / subjects))
        # A size factor leaves other correlations to the subtypes, so beating it says less.
        least = _SOME_WIDENING if margin > 0 and not self.sized else clear
        narrow = [pair for pair in pairs if visits.widening_between(*pair) < least]
        if narrow:
            valley = max(visits.valley_between(*pair) for pair in narrow)
            if not (margin > _WIDE_MARGIN * subjects and valley < _VALLEY):
                return "undecided" if margin > 0 and valley < _DIP else "noise"
        return None if self.optimum.converged else "unconverged"


def fit_subtypes(
    one: Fitted,
    likelihood_with: Callable[[int], MarginalLikelihood],
    wanted: int | str,
    progress: Progress,
) -> tuple[Fitted, list[SubtypeCount]]:
    """With `wanted` subtypes; or for "auto", the faultless number that has the lowest BIC."""
    counts = [wanted] if isinstance(wanted, int) else list(range(2, MAX_SUBTYPES + 1))
    sized = _sized(one, likelihood_with(1))
    plain = best = sized or _searched(one, likelihood_with(1), silent)
    rival = sized or one
    evidence = [lowest := plain.evidence(rival)]
    for step, count in enumerate(counts):
        share = portion(progress, 0.8 * step / len(counts), 0.8 * (step + 1) / len(counts))
        fitted = _mixture(one, plain, partial(likelihood_with, count), share)
        evidence.append(found := fitted.evidence(rival))
        # BIC would go on cutting a continuum ever finer, and differently in every sample.
        better = found.bic < lowest.bic and not (found.continuum and best.count > 1)
        if count == wanted or (better and not found.fault):
            best, lowest = fitted, found
        # Two in a row were no better; but too few subtypes can blur what more would part.
        elif count > best.count + 1 and not (
            found.fault == "undecided" and found.bic < evidence[-2].bic
        ):
            break
    if best is plain:
        return one, evidence
    best = _finished(best, rival, likelihood_with(best.count), portion(progress, 0.8, 1))
    if best.log_likelihood > rival.log_likelihood:  # as it may be once it has the factor too
        evidence[evidence.index(lowest)] = lowest.model_copy(update={"continuum": False})
    return _shrunken(best, 2 * (lowest.log_likelihood - plain.log_likelihood)), evidence


def _mixture(
    one: Fitted, plain: Fitted, likelihood: Callable[[], MarginalLikelihood], progress: Progress
) -> Fitted:
    """From a second start too, where the first is likely to end at a poor optimum."""
    if plain.sized:  # in one timeline, size and score may have swapped parts
        whole = likelihood()
        again = _rough(_with_size(whole), _guess_with_size(one, whole), silent)
        fits = [_searched(plain, likelihood(), progress), replace(again, sized=True)]
    else:  # `plain` has bent its scores around the subtypes, so it is the slower start
        fits = [_searched(one, likelihood(), progress)]
        if (fits[0].markers[:, column.SPAN] < 0).any():  # a marker has been turned round
            fits.append(_searched(plain, likelihood(), silent))
    return max(fits, key=lambda each: each.optimum.value)


def _sized(one: Fitted, likelihood: MarginalLikelihood) -> Fitted | None:
    """One timeline with a size factor, if that fits clearly better than with the usual one."""
    if not _has_factor(likelihood):
        return None
    likelihood, guess = _with_size(likelihood), _guess_with_size(one, likelihood)
    # Most cohorts have none, and a few of their subjects show that.
    few = evenly_chosen(len(likelihood.weights), _SIZE_SCREEN)
    trial = Fitted.maximised(likelihood.reweighted(few), guess, _PLAIN_TOLERANCE, silent)
    if trial.log_likelihood < few @ one.subjects.log_likelihood:
        return None
    fitted = _rough(likelihood, trial.optimum.parameters, silent)
    least = max(_SIZE_GAIN * len(likelihood.weights), one.price)
    clear = 2 * (fitted.log_likelihood - one.log_likelihood) > least
    return replace(fitted, sized=True) if clear else None


def _has_factor(likelihood: MarginalLikelihood) -> bool:
    return bool(likelihood.layout.split(likelihood.prior.free).markers[0, column.LOADING])


def _with_size(likelihood: MarginalLikelihood) -> MarginalLikelihood:
    return replace(likelihood, prior=likelihood.prior.with_size_factor())


def _holding_factor(likelihood: MarginalLikelihood, vector: Floats) -> MarginalLikelihood:
    free = likelihood.prior.free.copy()
    likelihood.layout.split(free).markers[:, column.LOADING] = False
    return replace(likelihood, prior=likelihood.prior.holding(vector, free))


def _searched(one: Fitted, likelihood: MarginalLikelihood, progress: Progress) -> Fitted:
    """Roughly, and with no shared factor unless that of `one` is a size."""
    if one.sized:
        likelihood = _with_size(likelihood)
    else:
        likelihood = _holding_factor(likelihood, likelihood.prior.mean)
    likelihood.placement[:] = one.likelihood.placement
    guess = np.where(likelihood.prior.free, _guess(one, likelihood.layout), likelihood.prior.mean)
    return replace(_rough(likelihood, guess, progress), sized=one.sized)


def _rough(likelihood: MarginalLikelihood, guess: Floats, progress: Progress) -> Fitted:
    guess = improved_on_a_part(likelihood, guess, silent)
    tolerance = _SEARCH_TOLERANCE if likelihood.layout.design.subtypes > 1 else _PLAIN_TOLERANCE
    fitted = Fitted.maximised(likelihood, guess, tolerance, progress)
    # Several such fits are held at once, and only a finished one needs its large gradients.
    return replace(fitted, subjects=fitted.subjects._replace(gradients=np.empty(0)))


def _finished(rough: Fitted, one: Fitted, whole: MarginalLikelihood, progress: Progress) -> Fitted:
    """With the shared factor, if the subtypes leave it noise to explain and it keeps to that."""
    start, loadings = rough.optimum.parameters.copy(), rough.visits.leftover_factor()
    if rough.sized:  # held from here on, so that a replicate needs no other prior than the usual
        whole.placement[:] = rough.likelihood.placement
        rough = replace(rough, likelihood=_holding_factor(whole, start))
    elif loadings.any() and _has_factor(whole):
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
    curves, variances, shares = first_subtypes(
        visits.values, visits.scores, sigmoids, count, one.likelihood.prior.must_rise
    )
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


def _guess_with_size(one: Fitted, likelihood: MarginalLikelihood) -> Floats:
    """The usual fit bends its curves around the sizes, so only their order is taken over."""
    layout, prior = likelihood.layout, likelihood.prior
    usual, vector = layout.split(_guess(one, layout)).markers, prior.mean.copy()
    markers, mixed = layout.split(vector).markers, layout.design.subtypes > 1
    markers[:, list(_SHARP)] = list(_SHARP.values())
    points = usual[:, [column.INFLECTION]] + (usual[:, layout.shifts] if mixed else 0)
    points -= points.mean(axis=0)
    points *= _SHARP_SPREAD / max(points.std(), 1e-9)
    markers[:, column.INFLECTION] = _SHARP_MIDDLE + points.mean(axis=1)
    markers[:, layout.shifts] = points - points.mean(axis=1, keepdims=True)
    return np.where(prior.free, vector, prior.mean)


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
