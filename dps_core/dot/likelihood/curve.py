"""One patient's course, in closed form.

    dA/dT = (RATE + α A) T³⁰ / (DOT³⁰ + T³⁰),   A(0) = 0
    share = 1 / (1 + exp(BLC − A)) − PL (1 − exp(−KPL t))

`share` is the part of the scale's range that is lost, t the years since entry, and T = t + 22.
With H the integral of the switch T³⁰ / (DOT³⁰ + T³⁰), A = RATE (exp(α H) − 1) / α. H is the time
since onset, smoothed near the onset. With w the smaller of (T / DOT)³⁰ and its inverse,

    H = T w ∫₀¹ v³⁰ / (1 + w v³⁰) dv                        before the onset,
    H = T w ∫₀¹ v²⁸ / (1 + w v³⁰) dv + T − DOT π / (30 sin(π / 30))   after it.

Both integrals are smooth in w, so a short polynomial gives them.
"""

import math

import numpy as np

from dps_core.dot.likelihood.precision import HALF, ONE, Function, exp, log, polynomial_of, single
from dps_core.model.compiling import inline, kernel
from dps_core.records import Floats, Ints

ENTRY_CLOCK = 22.0
"""T at entry. The paper does not state it; only the years since onset mean anything."""

FLOOR = single(1e-3)
"""The placebo term can push a share below 0, where it has no logit. It bends to 0 at this size."""

PERSON = 7
DOT, ALPHA, PL, RATE, KPL, BLC, SIGMA = range(PERSON)
"""What sets one patient's scores. PL is a share of the range, and SIGMA the residual SD."""

_LAG = single(math.pi / 30 / math.sin(math.pi / 30) - 1)
_SMALLEST_POWER = single(1e-7)  # a polynomial in less would underflow
_SERIES_BELOW, _MOST_GROWTH, _MOST_DISEASE = single(0.05), single(15), single(30)


def _switch_integral(power: int) -> Function:
    nodes, weights = np.polynomial.legendre.leggauss(48)
    v = (nodes + 1) / 2
    return polynomial_of(lambda w: v**power / (1 + np.outer(w, v**30)) @ weights / 2, (5, 12))


_before, _after = _switch_integral(30), _switch_integral(28)
_relative_growth = polynomial_of(lambda x: np.expm1(x) / x, (2, 5), (0, float(_SERIES_BELOW)))


@inline
def time_in_disease(clock: float, onset: float) -> tuple[float, float]:
    """H, and its derivative in T, which is the switch."""
    after = clock > onset
    ratio = min(clock, onset) / max(clock, onset)
    cube = ratio * ratio * ratio
    sixth = cube * cube
    w = (sixth * sixth) * (sixth * sixth) * sixth
    early, late = _before(max(w, _SMALLEST_POWER)), _after(max(w, _SMALLEST_POWER))
    time = clock * w * late + clock - onset - _LAG * onset if after else clock * w * early
    return time, (ONE if after else w) / (ONE + w)


@inline
def burden(time: float, rate: float, alpha: float) -> tuple[float, float]:
    """A, and its derivative in H."""
    x = min(alpha * time, _MOST_GROWTH)
    growth, series = exp(x), _relative_growth(x)
    return rate * time * (series if x < _SERIES_BELOW else (growth - ONE) / x), rate * growth


@inline
def logit_of_share(disease: float, relief: float) -> tuple[float, float, float]:
    """From A − BLC and the placebo term: the share's logit, and its slopes in each of the two."""
    spared = ONE / (ONE + exp(min(disease, _MOST_DISEASE)))
    share, rest = ONE - spared - relief, spared + relief
    root = math.sqrt(share * share + single(4) * FLOOR * FLOOR)
    far = HALF * (root + abs(share))  # the bent share, or FLOOR² over it, with no cancellation
    odds = far / rest if share > 0 else FLOOR * FLOOR / (far * rest)
    slope = (root + rest) / (root * rest)
    return log(odds), slope * spared * (ONE - spared), -slope


@kernel
def courses(
    people: Floats, owners: Ints, disease_years: Floats, study_years: Floats
) -> tuple[Floats, Floats]:
    """The share's logit, and the pace dA/dT, each (rows, draws).

    `people` is (patients, PERSON, draws). A row is one of the `owners` at a time since entry,
    which is counted apart for the disease and for the placebo term.
    """
    draws = people.shape[2]
    logits, paces = np.empty((len(owners), draws)), np.empty((len(owners), draws))
    for row in range(len(owners)):
        person = people[owners[row]]
        clock, stay = max(ENTRY_CLOCK + disease_years[row], 1e-3), max(study_years[row], 0.0)
        for d in range(draws):
            time, switch = time_in_disease(clock, person[DOT, d])
            amount, speed = burden(time, person[RATE, d], person[ALPHA, d])
            relief = person[PL, d] * (1.0 - exp(-person[KPL, d] * stay))
            logits[row, d] = logit_of_share(amount - person[BLC, d], relief)[0]
            paces[row, d] = speed * switch
    return logits, paces
