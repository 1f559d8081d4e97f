"""Patients whose scores leave the model's curve, and the share of them in a cohort.

On the curve, a patient's class and level all but fix their pace. Real patients also stay flat,
plunge, or worsen in a step. A patient on a course of their own has a level x, in logits, with

    dx = (multiple · μ′ + drift · σ p + turn) dt + wander · σ √(4 p) dW + steps,

where μ is a curve drawn for their entry covariates, with no placebo term, and p the share of the
scale that is lost. The trend never points to recovery. Steps are rare and large, and each adds to
the turn. Noise is binomial in form: in logits it is least at the middle of the scale.

A Kalman filter follows x and the turn along each drawn curve, and matches moments at every visit.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr

from dps_core.dot.likelihood.curve import PL, courses
from dps_core.dot.likelihood.latent import draw_people
from dps_core.dot.likelihood.observation import LANES, interval
from dps_core.dot.likelihood.precision import HALF, ONE, ZERO, exp, log, single
from dps_core.dot.likelihood.sampling import DRAWS, SHUFFLE, resample, shuffled_normals
from dps_core.dot.prediction.individuals import Individuals
from dps_core.model.compiling import inline, kernel
from dps_core.records import Floats, Ints

KINDS = np.array(list(product((0.16, 0.28), (0.2, 0.7), (0.1, 0.5, 1.0, 2.0), (0.0, 0.8))))
"""Rows of noise, wander, multiple and drift. A cohort sets the share of each."""

LEAST_SHARE = 0.1
"""Of all kinds together, whatever the cohort showed: a new patient may be unlike any in it."""

_ENTRY_SD = 0.4  # of the level about the curve, in residual SDs
_STEPS_A_YEAR, _STEP_SD, _TURN = 0.05, 1.5, 0.3  # logits, and the share of it that recurs a year
_NEAR_AN_END = single(0.03 * 0.97)  # p (1 − p), below which the noise grows no more
_CURVES_A_KIND, _CURVES_TO_FIT, _MOST_FITTED, _EM_STEPS = 200, 48, 400, 100

# A lane's rows: the filter's two means, their covariance, a log weight, and the curve's rise.
_LEVEL, _SLOPE, _VARIANCE, _COVARIANCE, _SLOPE_VARIANCE, _WEIGHT, _RISE = range(7)


@inline
def _trend(
    level: float, rise: float, slope: float, pull: float, years: float
) -> tuple[float, float]:
    """The expected change, and the share lost on the way. Only negative `years` take it back."""
    share = ONE / (ONE + exp(-level - HALF * rise))
    change = rise + (pull * share + slope) * years
    return (change if years < ZERO else max(change, ZERO)), share


@inline
def _pace(level: float, of_curve: float, multiple: float, slope: float, pull: float) -> float:
    return max(multiple * of_curve + pull / (ONE + exp(-level)) + slope, ZERO)


@inline
def _noise_variance(level: float, noise: float) -> float:
    odds = exp(-abs(level))
    return noise * noise / max(odds / ((ONE + odds) * (ONE + odds)), _NEAR_AN_END)


@inline
def _surprise(low: float, high: float, variance: float) -> tuple[float, float, float]:
    """An interval's log probability, its slope in the mean, and minus its curvature there."""
    precision = ONE / math.sqrt(variance)
    value, by_mean, by_sd = interval(low * precision, high * precision)
    return value, by_mean * precision, min(max(by_mean * by_mean - by_sd, ZERO), ONE) / variance


@kernel
def _visit(work: Floats, count: int, kind: Floats, years: float, low: float, high: float) -> None:
    """Move the lanes on by `years`, or not at entry, and take in a score."""
    noise, wander, multiple, pull = (
        single(kind[0]),
        single(kind[1]),
        single(kind[2]),
        single(kind[3]),
    )
    chance = -math.expm1(-_STEPS_A_YEAR * (years or 1.0))
    smooth, stepped = single(math.log1p(-chance)), single(math.log(chance))
    step, turn, dt = single(_STEP_SD**2), single(_TURN * (years > 0)), single(years)
    lower, upper = single(low), single(high)
    for k in range(count):
        level, slope = work[_LEVEL * LANES + k], work[_SLOPE * LANES + k]
        change, share = _trend(level, multiple * work[_RISE * LANES + k], slope, pull, dt)
        level += change
        s0, c = work[_SLOPE_VARIANCE * LANES + k], work[_COVARIANCE * LANES + k]
        c0 = c + dt * s0
        v0 = work[_VARIANCE * LANES + k] + dt * (c + c0 + single(4) * share * wander * wander)
        v1, c1, s1 = v0 + step, c0 + turn * step, s0 + turn * turn * step
        error = _noise_variance(level, noise)
        value0, g0, h0 = _surprise(lower - level, upper - level, v0 + error)
        value1, g1, h1 = _surprise(lower - level, upper - level, v1 + error)
        lead = value1 + stepped - value0 - smooth
        odds = exp(-abs(lead))
        r1 = (ONE if lead > ZERO else odds) / (ONE + odds)
        r0, level_gap, slope_gap = ONE - r1, v1 * g1 - v0 * g0, c1 * g1 - c0 * g0
        work[_WEIGHT * LANES + k] += max(value0 + smooth, value1 + stepped) + log(ONE + odds)
        work[_LEVEL * LANES + k] = level + v0 * g0 + r1 * level_gap
        work[_SLOPE * LANES + k] = slope + c0 * g0 + r1 * slope_gap
        keep0, keep1, doubt = r0 * (ONE - v0 * h0), r1 * (ONE - v1 * h1), r0 * r1
        work[_VARIANCE * LANES + k] = keep0 * v0 + keep1 * v1 + doubt * level_gap * level_gap
        work[_COVARIANCE * LANES + k] = keep0 * c0 + keep1 * c1 + doubt * level_gap * slope_gap
        work[_SLOPE_VARIANCE * LANES + k] = (
            r0 * (s0 - c0 * c0 * h0) + r1 * (s1 - c1 * c1 * h1) + doubt * slope_gap * slope_gap
        )


@kernel
def _normalise(weights: Floats) -> float:
    """Make log `weights` sum to 1, and give the log of what they summed to."""
    peak, total = weights.max(), ZERO
    for k in range(len(weights)):
        total += exp(weights[k] - peak)
    weights -= peak + log(total)
    return peak + log(total)


@inline
def _start(lanes: Floats, count: int, curves: Floats, sigma: float) -> None:
    for k in range(count):
        for row in range(_RISE + 1):
            lanes[row * LANES + k] = ZERO
        lanes[_LEVEL * LANES + k] = curves[k]
        lanes[_VARIANCE * LANES + k] = (_ENTRY_SD * sigma) ** 2


@inline
def _take(
    lanes: Floats, count: int, curves: Floats, scores: Floats, visit: int, kind: Floats
) -> None:
    """Take in one of `scores`. The weights then sum to the likelihood of those after entry."""
    last, rises = max(visit - 1, 0), lanes[_RISE * LANES :]
    before, now = curves[last], curves[visit]
    for k in range(count):
        rises[k] = now[k] - before[k]
    years = scores[visit, 0] - scores[last, 0]
    _visit(lanes, count, kind, years, scores[visit, 1], scores[visit, 2])
    if visit == 0:
        _normalise(lanes[_WEIGHT * LANES :][:count])


@kernel
def follow(
    curves: Floats, scores: Floats, kinds: Floats, sigma: float, count: int
) -> tuple[Floats, Floats, Floats]:
    """Each kind's log-likelihood of the scores after entry, its lanes' last rows, and their levels.

    `curves` is (scores, a multiple of `count`). Each kind takes the next `count` of them, in turn.
    """
    evidence, work = np.empty(len(kinds)), np.empty((len(kinds), (_RISE + 1) * LANES), single)
    levels = np.empty((len(scores), len(kinds), count), single)
    for at in range(len(kinds)):
        lanes, first = work[at], at * count % curves.shape[1]
        own = np.ascontiguousarray(curves[:, first : first + count])
        _start(lanes, count, own[0], sigma)
        for visit in range(len(scores)):
            _take(lanes, count, own, scores, visit, kinds[at])
            found = levels[visit, at]
            for k in range(count):
                found[k] = lanes[_LEVEL * LANES + k]
        evidence[at] = _normalise(lanes[_WEIGHT * LANES :][:count])
    return evidence, work, levels


@kernel
def follow_paces(
    curves: Floats,
    paces: Floats,
    limits: Floats,
    scores: Floats,
    bounds: Ints,
    of_lanes: Floats,
    of_kinds: Floats,
    kinds: Floats,
    sigma: float,
) -> tuple[Floats, Floats]:
    """Up to each score: the log evidence of all kinds, and the chance of a pace under its limit.

    `curves` and their `paces` are (scores, lanes), for the patients whom `bounds` part. The log
    priors `of_lanes` have a row a patient.
    """
    count, evidence, under = curves.shape[1], np.empty(len(scores)), np.empty(len(scores))
    work, weights = np.empty((len(kinds), (_RISE + 1) * LANES), single), np.empty(count, single)
    parts, chances = np.empty(len(kinds)), np.empty(len(kinds))
    for patient in range(len(bounds) - 1):
        first, end = bounds[patient], bounds[patient + 1]
        own, seen = curves[first:end], scores[first:end]
        for visit in range(end - first):
            of_curves, limit = paces[first + visit], single(limits[first + visit])
            for at in range(len(kinds)):
                lanes, multiple, pull = work[at], single(kinds[at, 2]), single(kinds[at, 3])
                if visit == 0:
                    _start(lanes, count, own[0], sigma)
                    for k in range(count):
                        lanes[_WEIGHT * LANES + k] = of_lanes[patient, k]
                _take(lanes, count, own, seen, visit, kinds[at])
                for k in range(count):
                    weights[k] = lanes[_WEIGHT * LANES + k]
                parts[at], chance = of_kinds[at] + _normalise(weights), ZERO
                for k in range(count):
                    level, slope = lanes[_LEVEL * LANES + k], lanes[_SLOPE * LANES + k]
                    pace = _pace(level, single(of_curves[k]), multiple, slope, pull)
                    chance += exp(weights[k]) if pace < limit else ZERO
                chances[at] = chance
            peak = parts.max()
            shares = np.exp(parts - peak)
            evidence[first + visit] = peak + math.log(shares.sum())
            under[first + visit] = min((shares * chances).sum() / shares.sum(), 1.0)
    return evidence, under


@kernel
def enter(
    curves: Floats, scores: Floats, kinds: Floats, sigma: float
) -> tuple[Floats, Floats, Floats]:
    """After each patient's entry score, on each of their curves: a log weight, and the level's
    mean and variance. Everything has a row a patient."""
    count, lanes = curves.shape[1], np.empty((_RISE + 1) * LANES, single)
    found = np.empty((3, *curves.shape))
    for at in range(len(curves)):
        _start(lanes, count, curves[at], sigma)
        _take(lanes, count, curves[at:], scores[at:], 0, kinds[at])
        for place, row in enumerate((_WEIGHT, _LEVEL, _VARIANCE)):
            for k in range(count):
                found[place, at, k] = lanes[row * LANES + k]
    return found[0], found[1], found[2]


class Mixture(NamedTuple):
    """What a cohort says of own courses."""

    shares: Floats  # of each of KINDS, beyond its least
    sigma: float  # the curve's residual SD

    @property
    def kinds(self) -> Floats:
        return _scaled(self.sigma)

    @property
    def priors(self) -> Floats:
        return _priors(self.shares)


def _scaled(sigma: float) -> Floats:
    return KINDS * [sigma, sigma, 1, sigma]


def without_placebo(people: Floats) -> Floats:
    """As own courses follow them. The term is in points, which at another level than the curve's
    are other logits; and it also takes up the curve's own misfit at entry."""
    people = people.copy()
    people[..., PL, :] = 0
    return people


def _priors(shares: Floats) -> Floats:
    """The curve's, then each kind's."""
    kinds = (LEAST_SHARE / len(KINDS)) + (1 - LEAST_SHARE) * shares
    return np.append(max(1 - kinds.sum(), 1e-9), kinds)


def fitted_shares(individuals: Individuals) -> tuple[float, ...]:
    """Of each kind, beyond its least: by maximum likelihood, with the curve as it was fitted."""
    histories, random = individuals.histories, np.random.default_rng(0)
    sigma = individuals.population.values["residual_sd"]
    patients = random.permutation(len(individuals.typical))[:_MOST_FITTED]
    typical, firsts = individuals.typical[patients], histories.bounds[patients]
    likelihoods = np.empty((len(patients), 1 + len(KINDS)))
    likelihoods[:, 0] = individuals.after_entry[patients]
    people = without_placebo(draw_people(typical, 2 * _CURVES_TO_FIT, random)[0])
    kinds = _scaled(sigma)
    for row, end in enumerate(histories.bounds[patients + 1]):
        scores = histories.scores[firsts[row] : end]
        curves = _curves(people[row], scores[:, 0])[0]
        likelihoods[row, 1:] = follow(curves, scores, kinds, sigma, _CURVES_TO_FIT)[0]
    likelihoods = np.exp(likelihoods - likelihoods.max(axis=1, keepdims=True))
    shares = np.append(0.5, np.full(len(KINDS), 0.5 / len(KINDS)))
    for _ in range(_EM_STEPS):
        shares *= (1 / (likelihoods @ _priors(shares[1:]))) @ likelihoods
        shares /= shares.sum()
    return tuple((np.floor(shares[1:] * 1e4) / 1e4).tolist())


def _curves(people: Floats, years: Floats) -> tuple[Floats, Floats]:
    times = np.ascontiguousarray(years)
    return courses(people[np.newaxis], np.zeros(len(times), int), times, times)


@kernel
def _ahead(
    starts: Floats, rises: Floats, paces: Floats, slopes: Floats, kinds: Floats, years: Floats
) -> Floats:
    """For each time and draw: `_trend`'s two, and then the noise's SD and the pace at its end."""
    found = np.empty((4, *rises.shape))
    for row in range(len(years)):
        for d in range(len(slopes)):
            start, multiple, pull = starts[row, d], kinds[d, 2], kinds[d, 3]
            change, share = _trend(start, multiple * rises[row, d], slopes[d], pull, years[row])
            found[0, row, d], found[1, row, d] = change, share
            found[2, row, d] = math.sqrt(_noise_variance(start + change, kinds[d, 0]))
            found[3, row, d] = _pace(start + change, paces[row, d], multiple, slopes[d], pull)
    return found


class Luck(NamedTuple):
    """What no score has told, for each draw."""

    walk: Floats  # (times, draws): W, since the last score
    step: Floats  # standard normal: the next step's size
    wait: Floats  # the same, for the time until it
    noise: Floats  # (times, draws): standard normal


@dataclass(frozen=True)
class OwnCourse:
    """Those of some draws that leave the curve. Arrays have one of them in each column."""

    draws: Ints
    people: Floats  # whose curves they follow
    kinds: Floats  # (draws, 4)
    years: Floats  # of the scores
    levels: Floats  # at the scores
    slopes: Floats

    @classmethod
    def of(cls, people: Floats, scores: Floats, on_curve: float, mixture: Mixture) -> Self:
        """From `people` who know no score, and the curve's log-likelihood of those after entry."""
        people = without_placebo(people)
        curves, kinds = _curves(people, scores[:, 0])[0], mixture.kinds
        evidence, work, levels = follow(curves, scores, kinds, mixture.sigma, _CURVES_A_KIND)
        chances = np.append(on_curve, evidence) + np.log(mixture.priors)
        chances = np.exp(chances - np.logaddexp.reduce(chances))
        lanes = work.reshape(len(kinds), -1, LANES)[..., :_CURVES_A_KIND].swapaxes(0, 1)
        weights = (chances[1:, np.newaxis] * np.exp(lanes[_WEIGHT])).astype(single).ravel()
        count = round(DRAWS * (1 - chances[0]))
        chosen = resample(weights, count)
        kind, lane = np.divmod(chosen, _CURVES_A_KIND)
        state, draws = lanes[:, kind, lane].astype(float), SHUFFLE[count > SHUFFLE]
        by_level, by_slope = _normals()[:2, draws]
        spread = np.sqrt(np.maximum(state[_VARIANCE], 1e-12))
        shared = state[_COVARIANCE] / spread
        rest = np.sqrt(np.maximum(state[_SLOPE_VARIANCE] - shared**2, 0))
        return cls(
            draws,
            np.ascontiguousarray(people[:, chosen % DRAWS]),
            kinds[kind],
            scores[:, 0],
            levels[:, kind, lane] + spread * by_level,
            state[_SLOPE] + shared * by_level + rest * by_slope,
        )

    def at(self, years: Floats, normals: Floats) -> tuple[Floats, Floats, Floats]:
        """The expected logits, those that are measured with these `normals`, and the pace."""
        by_wander, by_step, by_wait = _normals()[2:, self.draws]
        walk = np.sqrt(np.maximum(years - self.years[-1], 0))[:, np.newaxis] * by_wander
        return self.along(years, years, Luck(walk, by_step, by_wait, normals[:, self.draws]))

    def along(self, years: Floats, ill_for: Floats, luck: Luck) -> tuple[Floats, Floats, Floats]:
        """As `at`. The trend and the steps keep the time `ill_for`, which a drug may hold back."""
        seen = len(self.years)
        curves, paces = _curves(self.people, np.append(self.years, ill_for))
        # Up to the last score, the distance from the curve is interpolated between visits.
        gaps, place = self.levels - curves[:seen], np.interp(years, self.years, np.arange(seen))
        before, part = place.astype(int), (place % 1)[:, np.newaxis]
        future = years > self.years[-1]
        ahead = np.where(future, ill_for - self.years[-1], 0)
        start = np.where(future[:, np.newaxis], curves[seen - 1], curves[seen:])
        rises = curves[seen:] - start
        start += (1 - part) * gaps[before] + part * gaps[np.minimum(before + 1, seen - 1)]
        trend, shares, error, pace = _ahead(
            start, rises, paces[seen:], self.slopes, self.kinds, ahead
        )
        since_step = ahead[:, np.newaxis] + log_ndtr(luck.wait) / _STEPS_A_YEAR
        change = trend + self.kinds[:, 1] * np.sqrt(4 * shares) * luck.walk
        change += (since_step > 0) * _STEP_SD * luck.step * (1 + _TURN * since_step)
        expected = start + np.maximum(change, np.minimum(trend, 0))
        return expected, start + change + error * luck.noise, pace


def _normals() -> Floats:
    return shuffled_normals(DRAWS, 5, 6).T
