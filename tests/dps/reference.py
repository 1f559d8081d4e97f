"""A subject's marginal likelihood by dense matrices and a dense grid, with no filter.

It follows docs/methods-dps.md, and shares no code with the kernels.
"""

import numpy as np
from scipy import integrate, special, stats

from dps_core.dps.likelihood import arrays as at

LOGISTIC_WIDTH = np.sqrt(1.1 + 1.95)


def warp(row, knots):
    """h and its slope, by integrating the slope on a grid."""
    slopes = np.cumsum(row[at.WARP : at.WARP + 4])
    grid = np.union1d(np.linspace(-30, 30, 60_001), knots)
    area = integrate.cumulative_trapezoid(np.interp(grid, knots, slopes), grid, initial=0)
    area += slopes[0] * grid[0]
    return lambda y: np.interp(y, grid, area), lambda y: np.interp(y, knots, slopes)


def latent_grid(population, covariates, points=161):
    """Starts and rates at even quantiles of two normals, and the log weight of each."""
    axis = np.linspace(-6, 6, points)
    first, second = (each.ravel() for each in np.meshgrid(axis, axis))
    on_start, on_eta = population[at.EFFECT :].reshape(2, -1) @ covariates[2:]
    shaped = np.sinh((np.arcsinh(first) + population[at.ASYMMETRY]) / population[at.TAIL])
    start = on_start + (shaped - population[at.LOCATION]) / population[at.SCALE]
    eta = on_eta + population[at.COUPLING] * start + population[at.RATE_SD] * second
    rate = population[at.RATE] + np.expm1(population[at.SKEW] * eta) / population[at.SKEW]
    weights = stats.norm.logpdf(first) + stats.norm.logpdf(second) + 2 * np.log(axis[1] - axis[0])
    return start, rate, weights


def log_density(panel, subject, parameters, start, rate):
    """Of the subject's values and exit, at each start and rate."""
    rows = np.flatnonzero(panel.owner == subject)
    covariates, markers = panel.covariates[subject], parameters.markers
    marker, visit = np.nonzero(~np.isnan(panel.standard[rows]).T)
    time, count = panel.time[rows][visit], len(visit)
    # The joint covariance of the values, and then of each marker's offset and slope.
    size, same = count + 2 * len(markers), marker[:, None] == marker
    loads = np.zeros((size, 1 + 2 * len(markers)))
    for k, row in enumerate(markers):
        own = np.append(marker == k, np.zeros(2 * len(markers), bool))
        loads[own, 0], loads[own, 1 + 2 * k] = row[at.LOADING], row[at.OFFSET] ** 0.5
        loads[own, 2 + 2 * k] = row[at.SLOPE] ** 0.5 * time[marker == k]
        loads[count + 2 * k, [0, 1 + 2 * k]] = row[at.LOADING], row[at.OFFSET] ** 0.5
        loads[count + 2 * k + 1, 2 + 2 * k] = row[at.SLOPE] ** 0.5
    covariance = loads @ loads.T
    fading = np.exp(-markers[marker, at.DECAY] * np.abs(time[:, None] - time))
    covariance[:count, :count] += same * markers[marker, at.DRIFT] * fading
    covariance[:count, :count] += np.diag(markers[marker, at.NOISE])

    total, foretold = np.zeros(len(start)), np.zeros((size, len(start)))
    shared, unknown = np.zeros((len(rows), len(start))), np.ones(len(rows))
    levels = np.zeros((len(markers), 2, len(start)))
    for j, (k, v) in enumerate(zip(marker, visit, strict=True)):
        row, first = markers[k], j == 0 or marker[j - 1] != k
        h, slope = warp(row, parameters.knots[k])
        _, low, high, information = (part[rows[v], k] for part in panel.observed)
        effects = row[at.ADJUSTMENT : at.ADJUSTMENT + len(covariates)] * covariates
        curve = row[at.D] + row[at.A] * special.expit(
            row[at.B] * (start + rate * time[j] - row[at.C])
        )
        mean = h(curve) + effects[:2].sum() * time[j] + effects[2:].sum() + row[at.PRACTICE] * first
        sd = covariance[j, j] ** 0.5
        r = row[at.OCCASION] * (row[at.NOISE] ** 0.5 / sd if first else 1)
        left = np.sqrt(1 - r**2 * (1 - unknown[v]))
        mean = mean + foretold[j] + sd * r * shared[v]
        if low == high:
            error, shape, width = (h(low) - mean) / (sd * left), row[at.SHAPE], row[at.WIDTH]
            total += shape * stats.logistic.logpdf(width * error) - special.betaln(shape, shape)
            total += np.log(width * slope(low) / (sd * left))
        else:
            ends = [end if abs(end) > 100 else h(end) for end in (low, high)]
            below = [special.expit(LOGISTIC_WIDTH * (end - mean) / (sd * left)) for end in ends]
            total += np.log(np.maximum(below[1] - below[0], 1e-300))
            error = LOGISTIC_WIDTH * (below[0] + below[1] - 1)
        gains = covariance[:, j] / sd
        foretold += np.outer(gains, r * shared[v] + left * error)
        covariance = covariance - information * np.outer(gains, gains)
        gain = r * unknown[v] / left
        shared[v], unknown[v] = shared[v] + gain * error, unknown[v] - information * gain**2
        levels[k] = foretold[count + 2 * k : count + 2 * k + 2]

    for event, row in enumerate(parameters.hazards):
        times = np.linspace(0, panel.exit_time[subject, event], 201)
        own = np.tensordot(markers[:, at.ADJUSTMENT + len(covariates) + event], levels, 1)
        logs = np.interp(times, parameters.baseline_times, row[at.BASELINE : at.RATIO])[:, None]
        logs = logs + row[at.RATIO :] @ covariates[2:] + row[at.ON_RATE] * rate + own[0]
        logs += row[at.ON_SCORE] * (start + rate * times[:, None]) + own[1] * times[:, None]
        total -= integrate.trapezoid(np.exp(logs.clip(max=30)), times, axis=0)
        total += logs[-1] * panel.event[subject, event]
    return total
