"""One subject's log density at LANES values of their start and rate, as a sum of terms.

    population.py    the latent distribution of start and rate; s(t) = start + rate · t
    curve.py         each marker's median at a score
    residuals.py     the subject's own departure from that curve
    occasion.py      the error that the markers of one visit share
    observation.py   a value's density, or the chance of its interval
    hazard.py        the time and kind of the subject's exit

Each term has its forward pass and, beside it, its backward pass. The backward pass gives the sum
over lanes of WEIGHT times the gradient. With the posterior as WEIGHT, that is the gradient of the
marginal log-likelihood, by Fisher's identity.
"""

from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import curve, hazard, observation, occasion, population, residuals
from dps_core.dps.likelihood.arrays import LANES, Gradient, Parameters, Scratch
from dps_core.dps.likelihood.design import TIMED, Cases, Subjects
from dps_core.model.compiling import inline, kernel
from dps_core.model.fastmath import log
from dps_core.records import Floats


@inline
def values_until(data: Subjects, series: int, until: float) -> tuple[int, int]:
    begin, end = data.first_value[series], data.first_value[series + 1]
    while end > begin and data.time[end - 1] > until:
        end -= 1
    return begin, end


@inline
def adjustments(row: Floats, covariates: Floats) -> tuple[float, float]:
    """What a subject's covariates add to a marker: a constant, and a trend in time."""
    constant = trend = 0.0
    for f in range(TIMED):
        trend += row[at.ADJUSTMENT + f] * covariates[f]
    for f in range(TIMED, len(covariates)):
        constant += row[at.ADJUSTMENT + f] * covariates[f]
    return constant, trend


@kernel
def log_density(
    data: Subjects, cases: Cases, case: int, parameters: Parameters, work: Scratch
) -> float:
    """Set DENSITY at the lanes' START, PACE and ETA. Gives the shared factor's variance."""
    subject, lanes = cases.subject[case], work.lanes
    covariates = data.covariates[subject]
    population.forward(parameters.population, covariates, cases.late_share[case], lanes)
    for m in range(LANES):
        lanes[at.FACTOR + m] = 0.0
    variance = filter_markers(data, subject, cases.until[case], parameters, 1.0, work)
    if len(parameters.hazards):
        markers = data.marker[data.first_series[subject] : data.first_series[subject + 1]]
        hazard.set_lines(parameters, covariates, markers, work)
        hazard.forward(parameters, cases.exit_time[case], cases.event[case], work)
    return variance


@kernel
def filter_markers(
    data: Subjects,
    subject: int,
    until: float,
    parameters: Parameters,
    factor_variance: float,
    work: Scratch,
) -> float:
    """Add every value to DENSITY, and update FACTOR. Gives the factor's variance after them."""
    lanes, origin = work.lanes, data.first_value[data.first_series[subject]]
    for visit in work.visits[: data.visits[subject]]:
        for m in range(at.VISIT_VARIANCE + 2):
            visit[m] = 0.0
        visit[at.VISIT_VARIANCE] = 1.0
    for series in range(data.first_series[subject], data.first_series[subject + 1]):
        k = data.marker[series]
        row, ends = parameters.markers[k], work.ends[k]
        warp = curve.warp_of(row, parameters.knots[k])
        constant, trend = adjustments(row, data.covariates[subject])
        begin, end = values_until(data, series, until)
        covariance, common = residuals.begin(row, factor_variance, lanes, ends), 0.0
        for m in range(LANES):
            lanes[at.SIZES + m], lanes[at.PRODUCT + m] = 0.0, 1.0
        for j in range(begin, end):
            time, low, high, tape = data.time[j], data.low[j], data.high[j], work.tape[j - origin]
            gap = time - data.time[max(j - 1, begin)]
            covariance = residuals.advance(row, covariance, time, gap, data.information[j], tape)
            curve.forward(row, warp, time, lanes, tape)
            first_test = row[at.PRACTICE] * (j == begin)
            residuals.predict(time, constant + trend * time + first_test, lanes, tape)
            visit = work.visits[data.visit[j]]
            occasion.condition(row, j == begin, visit, tape)
            if low == high:
                observation.exact(curve.warped(warp, low), row[at.WIDTH], lanes, tape)
                common += row[at.CONSTANT] + log(tape[at.CONDITIONAL] * curve.warp_slope(warp, low))
            else:
                low, high = curve.warped(warp, low), curve.warped(warp, high)
                common += observation.interval(low, high, lanes, tape)
            occasion.update(data.information[j], visit, tape)
            residuals.update(lanes, tape)
        shape = row[at.SHAPE]
        for m in range(LANES):
            logs = -lanes[at.SIZES + m] - 2 * log(lanes[at.PRODUCT + m])
            ends[at.LOG_KERNEL + m] = logs
            lanes[at.DENSITY + m] += common + shape * logs
        factor_variance = residuals.finish(row, covariance, lanes, ends)
    return factor_variance


@kernel
def add_gradient(
    data: Subjects,
    cases: Cases,
    case: int,
    parameters: Parameters,
    pivot: float,
    work: Scratch,
    out: Gradient,
) -> None:
    """After `log_density`, with WEIGHT, BY_START and BY_PACE set."""
    subject, lanes, total = cases.subject[case], work.lanes, 0.0
    covariates, origin = data.covariates[subject], data.first_value[data.first_series[subject]]
    for m in range(LANES):
        lanes[at.BY_FACTOR + m] = 0.0
        total += lanes[at.WEIGHT + m]
    if len(parameters.hazards):
        exit_time, event = cases.exit_time[case], cases.event[case]
        hazard.backward(parameters, covariates, exit_time, event, work, out.hazards[case])
    by_factor_variance = 0.0
    for series in range(data.first_series[subject + 1] - 1, data.first_series[subject] - 1, -1):
        k = data.marker[series]
        row, ends, gradient = parameters.markers[k], work.ends[k], out.markers[case, k]
        warp = curve.warp_of(row, parameters.knots[k])
        begin, end = values_until(data, series, cases.until[case])
        by_covariance = residuals.finish_backward(row, by_factor_variance, lanes, ends)
        hazard.own_level_backward(row, ends, work, gradient)
        by_shape = by_constant = by_trend = 0.0
        for m in range(LANES):
            by_shape += lanes[at.WEIGHT + m] * ends[at.LOG_KERNEL + m]
        for j in range(end - 1, begin - 1, -1):
            time, tape = data.time[j], work.tape[j - origin]
            by_o, by_s, by_d = residuals.update_backward(lanes, tape)
            visit, information = work.visits[data.visit[j]], data.information[j]
            by_update = occasion.update_backward(lanes, visit, tape)
            by_precision = _observation_backward(
                row, warp, data.low[j], data.high[j], total, lanes, tape, gradient
            )
            by_precision = occasion.condition_backward(
                row, j == begin, information, by_update, by_precision, lanes, visit, tape, gradient
            )
            by_adjustment, by_kept = residuals.predict_backward(time, lanes, tape)
            by_constant, by_trend = by_constant + by_adjustment, by_trend + by_adjustment * time
            gradient[at.PRACTICE] += by_adjustment * (j == begin)
            curve.backward(row, warp, time, lanes, tape, gradient)
            gap = time - data.time[max(j - 1, begin)]
            by_tape = by_kept, by_precision, by_o, by_s, by_d
            by_covariance = residuals.advance_backward(
                row, by_covariance, by_tape, time, gap, information, tape, gradient
            )
        gradient[at.SHAPE] += by_shape
        for f in range(len(covariates)):
            gradient[at.ADJUSTMENT + f] += covariates[f] * (by_trend if f < TIMED else by_constant)
        by_factor_variance = residuals.begin_backward(
            row, by_covariance, by_factor_variance, lanes, ends, gradient
        )
    population.backward(parameters.population, covariates, pivot, lanes, out.population[case])


@inline
def _observation_backward(
    row: Floats,
    warp: curve.Warp,
    low: float,
    high: float,
    total: float,
    lanes: Floats,
    tape: Floats,
    gradient: Floats,
) -> float:
    """Gives the derivative by the log precision."""
    if low == high:
        by_value, by_precision, by_width = observation.exact_backward(
            row[at.SHAPE], row[at.WIDTH], lanes, tape
        )
        curve.warped_backward(warp, low, by_value, total / curve.warp_slope(warp, low), gradient)
        gradient[at.WIDTH] += by_width
        gradient[at.CONSTANT] += total
        return by_precision + total
    by_low, by_high, by_precision = observation.interval_backward(
        curve.warped(warp, low), curve.warped(warp, high), total, lanes, tape
    )
    curve.warped_backward(warp, low, by_low, 0.0, gradient)
    curve.warped_backward(warp, high, by_high, 0.0, gradient)
    return by_precision
