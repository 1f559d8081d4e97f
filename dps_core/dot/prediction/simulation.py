"""New patients' courses, drawn as a forecast from their entry visit would draw them."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from dps_core.dot.likelihood.curve import DOT, SIGMA, courses
from dps_core.dot.likelihood.latent import draw_people
from dps_core.dot.prediction.classes import slow_limits
from dps_core.dot.prediction.own_course import Luck, Mixture, OwnCourse, enter, without_placebo
from dps_core.records import Floats

_CANDIDATES = 16  # curves a patient, of which the entry score picks one


class Simulated(NamedTuple):
    logits: Floats  # (times, patients), as measured
    onsets: Floats
    slow: np.ndarray  # at entry


def simulate_courses(
    typical: Floats,
    entries: Floats,
    limits: Floats,
    mixture: Mixture,
    years: Floats,
    ill_for: Floats,
    random: np.random.Generator,
) -> Simulated:
    """`entries` is each patient's entry score as an own course reads it, and `limits` as the
    curve does. No random number depends on `ill_for`, so two arms share them all."""
    count, everyone, zeros = len(typical), np.arange(len(typical)), np.zeros(len(typical))
    kind = np.searchsorted(mixture.priors.cumsum()[:-1], random.random(count)) - 1
    off = np.flatnonzero(kind >= 0)
    kinds = mixture.kinds[kind[off]]
    candidates, classes = draw_people(typical, _CANDIDATES, random)
    candidates[off] = without_placebo(candidates[off])
    curves = courses(candidates, everyone, zeros, zeros)[0]
    low, high = (ndtr((limits[:, [end]] - curves) / candidates[:, SIGMA]) for end in (1, 2))
    weights = np.log(high - low + 1e-300)
    weights[off], levels, variances = enter(curves[off], entries[off], kinds, mixture.sigma)
    chosen = np.argmax(weights + random.gumbel(size=weights.shape), axis=1)
    people, slow = (
        np.ascontiguousarray(candidates[everyone, :, chosen].T),
        classes[everyone, chosen],
    )

    by_level = random.standard_normal(count)[off]
    noise, moves = random.standard_normal((2, len(years), count))
    logits = courses(people[np.newaxis], np.zeros(len(years), int), ill_for, years)[0]
    logits += people[SIGMA] * noise

    cells = np.arange(len(off)), chosen[off]
    start = levels[cells] + np.sqrt(np.maximum(variances[cells], 0)) * by_level
    own = np.ascontiguousarray(people[:, off])
    course = OwnCourse(off, own, kinds, zeros[:1], start[np.newaxis], zeros[off])
    walk = np.cumsum(np.sqrt(np.diff(years, prepend=0))[:, np.newaxis] * moves[:, off], axis=0)
    # Steps are a forecast's allowance for one patient. No cohort sets their rate, so none is drawn.
    luck = Luck(walk, zeros[off], zeros[off], noise[:, off])
    logits[:, off] = course.along(years, ill_for, luck)[1]
    paces = course.along(zeros[:1], zeros[:1], Luck(*np.zeros((4, 1, 1))))[2][0]
    slow[off] = paces < slow_limits(typical, off, zeros[off])
    return Simulated(logits, people[DOT], slow)
