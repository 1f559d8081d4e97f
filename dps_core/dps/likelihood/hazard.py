"""The event term: cause-specific hazards that follow a subject's course.

    log λ(t) = baseline(t) + z·β + ON_SCORE s(t) + ON_RATE rate + ON_START start + Σ ω own(t)

The baseline is piecewise linear, and level after its last knot. `own` is a marker's offset and
slope as the filter leaves them. Apart from the baseline, the log hazard is thus a line in time.
Each hazard has its own time at risk, since follow-up goes on after a diagnosis.
"""

from numpy.polynomial.legendre import leggauss

from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood.arrays import LANES, Parameters, Scratch
from dps_core.dps.likelihood.design import BASELINE_KNOTS, TIMED
from dps_core.model.compiling import inline, kernel
from dps_core.model.fastmath import exp
from dps_core.records import Floats, Ints

_POINTS, _WEIGHTS = (leggauss(8)[0] + 1) / 2, leggauss(8)[1] / 2
HIGHEST = 30.0  # a log hazard beyond which nobody survives anyway


@inline
def knot_before(times: Floats, time: float) -> tuple[int, float]:
    """Its place, and how far `time` is on the way to the next."""
    knot = 0
    while knot < BASELINE_KNOTS - 2 and time > times[knot + 1]:
        knot += 1
    return knot, min((time - times[knot]) / (times[knot + 1] - times[knot]), 1.0)


@inline
def _baseline(row: Floats, times: Floats, time: float) -> float:
    knot, way = knot_before(times, time)
    return (1 - way) * row[at.BASELINE + knot] + way * row[at.BASELINE + knot + 1]


@inline
def _baseline_backward(times: Floats, time: float, by_baseline: float, gradient: Floats) -> None:
    knot, way = knot_before(times, time)
    gradient[at.BASELINE + knot] += (1 - way) * by_baseline
    gradient[at.BASELINE + knot + 1] += way * by_baseline


@kernel
def set_lines(parameters: Parameters, covariates: Floats, markers: Ints, work: Scratch) -> None:
    """Set each event's INTERCEPT and TREND, after the series of these `markers`."""
    lanes, first = work.lanes, at.ADJUSTMENT + len(covariates)
    for e in range(len(parameters.hazards)):
        row, line, fixed = parameters.hazards[e], work.hazards[e], 0.0
        on_score, on_rate, on_start = row[at.ON_SCORE], row[at.ON_RATE], row[at.ON_START]
        for f in range(len(covariates) - TIMED):
            fixed += row[at.RATIO + f] * covariates[TIMED + f]
        for m in range(LANES):
            start, rate = lanes[at.START + m], lanes[at.PACE + m]
            line[at.INTERCEPT + m] = fixed + (on_score + on_start) * start + on_rate * rate
            line[at.TREND + m] = on_score * rate
        for k in markers:
            association, ends = parameters.markers[k, first + e], work.ends[k]
            for m in range(LANES):
                line[at.INTERCEPT + m] += association * ends[at.LAST_OFFSET + m]
                line[at.TREND + m] += association * ends[at.LAST_SLOPE + m]


@kernel
def forward(parameters: Parameters, exit_times: Floats, events: Floats, work: Scratch) -> None:
    """Add to DENSITY the log hazard of each event that happened, less every cumulative hazard."""
    lanes, times = work.lanes, parameters.baseline_times
    for e in range(len(parameters.hazards)):
        row, line, exit_time = parameters.hazards[e], work.hazards[e], exit_times[e]
        for q in range(len(_POINTS)):
            time, span = exit_time * _POINTS[q], exit_time * _WEIGHTS[q]
            base = _baseline(row, times, time)
            for m in range(LANES):
                level = base + line[at.INTERCEPT + m] + line[at.TREND + m] * time
                lanes[at.DENSITY + m] -= span * exp(min(level, HIGHEST))
        if events[e]:
            base = _baseline(row, times, exit_time)
            for m in range(LANES):
                level = base + line[at.INTERCEPT + m] + line[at.TREND + m] * exit_time
                lanes[at.DENSITY + m] += level


@kernel
def backward(
    parameters: Parameters,
    covariates: Floats,
    exit_times: Floats,
    events: Floats,
    work: Scratch,
    gradients: Floats,
) -> None:
    lanes, times = work.lanes, parameters.baseline_times
    for e in range(len(parameters.hazards)):
        row, line, gradient, total = parameters.hazards[e], work.hazards[e], gradients[e], 0.0
        exit_time, happened = exit_times[e], events[e]
        for m in range(LANES):
            weight = lanes[at.WEIGHT + m] * happened
            line[at.BY_INTERCEPT + m], line[at.BY_TREND + m] = weight, weight * exit_time
            total += weight
        _baseline_backward(times, exit_time, total, gradient)
        for q in range(len(_POINTS)):
            time, span = exit_time * _POINTS[q], exit_time * _WEIGHTS[q]
            base, by_base = _baseline(row, times, time), 0.0
            for m in range(LANES):
                level = base + line[at.INTERCEPT + m] + line[at.TREND + m] * time
                part = lanes[at.WEIGHT + m] * span * exp(min(level, HIGHEST))
                line[at.BY_INTERCEPT + m] -= part
                line[at.BY_TREND + m] -= part * time
                by_base -= part
            _baseline_backward(times, time, by_base, gradient)
            total += by_base
        on_score, on_rate, on_start = row[at.ON_SCORE], row[at.ON_RATE], row[at.ON_START]
        by_start = by_rate = by_trend = 0.0
        for m in range(LANES):
            intercept, trend = line[at.BY_INTERCEPT + m], line[at.BY_TREND + m]
            by_start += intercept * lanes[at.START + m]
            by_rate += intercept * lanes[at.PACE + m]
            by_trend += trend * lanes[at.PACE + m]
            lanes[at.BY_START + m] += intercept * (on_score + on_start)
            lanes[at.BY_PACE + m] += intercept * on_rate + trend * on_score
        gradient[at.ON_SCORE] += by_start + by_trend
        gradient[at.ON_RATE] += by_rate
        gradient[at.ON_START] += by_start
        for f in range(len(covariates) - TIMED):
            gradient[at.RATIO + f] += total * covariates[TIMED + f]


@inline
def own_level_backward(row: Floats, ends: Floats, work: Scratch, gradient: Floats) -> None:
    """For one marker: add to BY_OFFSET and BY_SLOPE, and to the gradient of its associations."""
    lanes, first = work.lanes, len(row) - len(work.hazards)
    for e in range(len(work.hazards)):
        association, line, total = row[first + e], work.hazards[e], 0.0
        for m in range(LANES):
            intercept, trend = line[at.BY_INTERCEPT + m], line[at.BY_TREND + m]
            lanes[at.BY_OFFSET + m] += association * intercept
            lanes[at.BY_SLOPE + m] += association * trend
            total += intercept * ends[at.LAST_OFFSET + m] + trend * ends[at.LAST_SLOPE + m]
        gradient[first + e] += total
