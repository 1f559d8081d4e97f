"""A frame around one patient's posterior within one class, in which it is nearly standard normal.

Quadrature nodes and random draws are both mapped through it. It is centred on the peak, and its
axes are stretched and skewed: a log-normal placebo term makes the posterior lopsided, most of
all where scores sit on the floor of the scale.
"""

import math

import numpy as np

from dps_core.dot.likelihood.observation import (
    CURVATURE,
    CURVATURES,
    LANES,
    LOG_LIKELIHOOD,
    SLOPE,
    VALUES,
    VECTOR,
    WEIGHT,
    Z,
    evaluate,
)
from dps_core.dot.likelihood.parameters import ONSET_SD
from dps_core.dot.likelihood.precision import ONE, log, single
from dps_core.model.compiling import inline, kernel
from dps_core.records import Floats

FRAME = (6, 3)
"""A lower triangular root of the covariance, then the rows that are named below."""
PEAK, _SKEW, _STRETCH = 3, 4, 5

Triple = tuple[float, float, float]

# A lane costs next to nothing, so each round tries several starts or step lengths at once.
_TRIES = VECTOR
_FIRST_ONSETS = np.array([0.0, -0.6, 0.6, -1.2, 1.2, -2.0, 2.0, -3.0])
_STEPS = np.array([1.0, 1.25, 1.7, 0.8, 0.55, 0.3, 0.1, 0.02])
_SMALLEST_GAIN, _SMALL_GAIN = 1e-4, 1e-3
_MAX_ROUNDS, _MAX_SHORTENINGS = 60, 2
_PROBE, _PROBE_ROUNDS, _MAX_SKEW, _TURN = 2.2, 2, 0.8, 2.0


@kernel
def _with_curvatures(work: Floats, count: int, scores: Floats, typical: Floats, slow: bool) -> None:
    evaluate(work, count, scores, typical, slow, CURVATURES)


@kernel
def _values(work: Floats, count: int, scores: Floats, typical: Floats, slow: bool) -> None:
    evaluate(work, count, scores, typical, slow, VALUES)


@kernel
def find_mode(work: Floats, scores: Floats, typical: Floats, slow: bool, frame: Floats) -> float:
    """The log posterior at its peak. `frame` receives the peak and the root."""
    for k in range(_TRIES):
        work[Z * LANES + k] = _FIRST_ONSETS[k]
        work[(Z + 1) * LANES + k] = work[(Z + 2) * LANES + k] = 0.0
    return _maximise(work, scores, typical, slow, frame, _SMALLEST_GAIN)


@kernel
def follow_mode(
    work: Floats, scores: Floats, typical: Floats, slow: bool, frame: Floats, drift: Floats
) -> float:
    """As `find_mode` for an onset that is given, from the `frame` of a neighbouring onset.

    `drift` is how far the peak moved between the last two onsets, and is updated.
    """
    before = frame[PEAK, 1], frame[PEAK, 2]
    for k in range(_TRIES):
        work[Z * LANES + k] = 0.0
        work[(Z + 1) * LANES + k] = before[0] + _STEPS[k] * drift[0]
        work[(Z + 2) * LANES + k] = before[1] + _STEPS[k] * drift[1]
    peak = _maximise(work, scores, typical, slow, frame, _SMALL_GAIN)
    drift[0], drift[1] = frame[PEAK, 1] - before[0], frame[PEAK, 2] - before[1]
    return peak


@kernel
def _maximise(
    work: Floats, scores: Floats, typical: Floats, slow: bool, frame: Floats, least_gain: float
) -> float:
    frame[:] = 0.0
    peak, shortened = -np.inf, 0
    for _ in range(_MAX_ROUNDS):
        _with_curvatures(work, _TRIES, scores, typical, slow)
        best = 0
        for k in range(1, _TRIES):
            if work[LOG_LIKELIHOOD * LANES + k] > work[LOG_LIKELIHOOD * LANES + best]:
                best = k
        if not work[LOG_LIKELIHOOD * LANES + best] > peak:
            if shortened == _MAX_SHORTENINGS:
                break
            shortened += 1
            _shorten_steps(work, frame)
            continue
        peak, shortened = work[LOG_LIKELIHOOD * LANES + best], 0
        _take_frame(work, best, typical, frame)
        if _propose_steps(work, best, typical, frame) < least_gain:
            break
    return peak


@inline
def _take_frame(work: Floats, lane: int, typical: Floats, frame: Floats) -> None:
    s0, s1, s2 = typical[ONSET_SD], typical[ONSET_SD + 1], typical[ONSET_SD + 2]
    at = CURVATURE * LANES + lane
    # The precision's Cholesky factor from the last axis back, inverted and transposed.
    # The prior keeps each pivot over 1.
    a = math.sqrt(max(1.0 + s2 * s2 * work[at + 5 * LANES], 1.0))
    b, d = s2 * s1 * work[at + 4 * LANES] / a, s2 * s0 * work[at + 3 * LANES] / a
    c = math.sqrt(max(1.0 + s1 * s1 * work[at + 2 * LANES] - b * b, 1.0))
    e = (s1 * s0 * work[at + LANES] - d * b) / c
    f = math.sqrt(max(1.0 + s0 * s0 * work[at] - d * d - e * e, 1.0))
    frame[2, 2], frame[1, 1], frame[0, 0] = 1 / a, 1 / c, 1 / f
    frame[2, 1], frame[1, 0] = -b / (a * c), -e / (c * f)
    frame[2, 0] = (b * e - c * d) / (a * c * f)
    for axis in range(3):
        frame[PEAK, axis] = work[(Z + axis) * LANES + lane]


@inline
def _propose_steps(work: Floats, lane: int, typical: Floats, frame: Floats) -> float:
    """Set the lanes along the Gauss-Newton step, and give the gain that it promises."""
    g0 = typical[ONSET_SD] * work[SLOPE * LANES + lane] - frame[PEAK, 0]
    g1 = typical[ONSET_SD + 1] * work[(SLOPE + 1) * LANES + lane] - frame[PEAK, 1]
    g2 = typical[ONSET_SD + 2] * work[(SLOPE + 2) * LANES + lane] - frame[PEAK, 2]
    u0 = frame[0, 0] * g0 + frame[1, 0] * g1 + frame[2, 0] * g2
    u1 = frame[1, 1] * g1 + frame[2, 1] * g2
    u2 = frame[2, 2] * g2
    for k in range(_TRIES):
        _set_lane(work, k, _root(frame), _STEPS[k] * u0, _STEPS[k] * u1, _STEPS[k] * u2)
    return 0.5 * (u0 * u0 + u1 * u1 + u2 * u2)


@inline
def _shorten_steps(work: Floats, frame: Floats) -> None:
    """From a plateau, where scores of 0 all fit, even a short step can go over the edge."""
    for axis in range(3):
        for k in range(_TRIES):
            step = work[(Z + axis) * LANES + k] - frame[PEAK, axis]
            work[(Z + axis) * LANES + k] = frame[PEAK, axis] + _STEPS[-1] * step


@kernel
def shape_frame(
    work: Floats, scores: Floats, typical: Floats, slow: bool, frame: Floats, peak: float
) -> None:
    """Stretch and skew each axis, so that the posterior falls at ±_PROBE as a normal one does."""
    reach = np.full(6, _PROBE)
    for _ in range(_PROBE_ROUNDS):
        for k in range(6):
            u = reach[k] if k % 2 else -reach[k]
            _set_lane(work, k, _root(frame), u * (k < 2), u * (k // 2 == 1), u * (k > 3))
        _values(work, _TRIES, scores, typical, slow)
        for k in range(6):
            fall = max(peak - work[LOG_LIKELIHOOD * LANES + k], 0.2)
            reach[k] *= max(0.5 * _PROBE**2 / fall, 0.1) ** 0.45
    for axis in range(3):
        below, above = reach[2 * axis], reach[2 * axis + 1]
        skew = (above - below) / (above + below) * _PROBE / (math.hypot(_PROBE, _TURN) - _TURN)
        frame[_SKEW, axis] = max(-_MAX_SKEW, min(skew, _MAX_SKEW))
        frame[_STRETCH, axis] = (below + above) / (2 * _PROBE)


@inline
def onset_width(frame: Floats) -> float:
    """Of a shaped frame: about the SD of the onset's z, on the side where it falls faster."""
    return frame[0, 0] * frame[_STRETCH, 0] * (1.0 - 0.5 * abs(frame[_SKEW, 0]))


@kernel
def set_lanes(work: Floats, frame: Floats, points: Floats, start: int) -> int:
    """Map as many `points` (4, n) as fit, from `start`, through a shaped frame; give their count.

    A point's last row is its log weight, which goes to the WEIGHT row with the map's Jacobian.
    """
    count = min(LANES, points.shape[1] - start)
    volume = 1.0
    for axis in range(3):
        volume *= frame[axis, axis] * frame[_STRETCH, axis]
    shift = single(math.log(volume))
    for axis in range(4):
        row, source = work[(Z + axis) * LANES :], points[axis, start:]
        for k in range(count):
            row[k] = source[k]
    skews, stretches, root = _row(frame, _SKEW), _row(frame, _STRETCH), _root(frame)
    for k in range(count):
        u0, slope0 = _skewed(work[Z * LANES + k], skews[0])
        u1, slope1 = _skewed(work[(Z + 1) * LANES + k], skews[1])
        u2, slope2 = _skewed(work[(Z + 2) * LANES + k], skews[2])
        work[WEIGHT * LANES + k] += shift + log(slope0 * slope1 * slope2)
        _set_lane(work, k, root, stretches[0] * u0, stretches[1] * u1, stretches[2] * u2)
    return count


@inline
def _skewed(u: float, skew: float) -> tuple[float, float]:
    root = math.sqrt(u * u + single(_TURN * _TURN))
    return u + skew * (root - single(_TURN)), ONE + skew * u / root


@inline
def _row(frame: Floats, row: int) -> Triple:
    return single(frame[row, 0]), single(frame[row, 1]), single(frame[row, 2])


@inline
def _root(frame: Floats) -> tuple[Triple, ...]:
    """The rows up to the PEAK, as values that a loop need not read again."""
    return _row(frame, 0), _row(frame, 1), _row(frame, 2), _row(frame, PEAK)


@inline
def _set_lane(
    work: Floats, lane: int, root: tuple[Triple, ...], u0: float, u1: float, u2: float
) -> None:
    peak = root[PEAK]
    work[Z * LANES + lane] = peak[0] + root[0][0] * u0
    work[(Z + 1) * LANES + lane] = peak[1] + root[1][0] * u0 + root[1][1] * u1
    work[(Z + 2) * LANES + lane] = peak[2] + root[2][0] * u0 + root[2][1] * u1 + root[2][2] * u2
