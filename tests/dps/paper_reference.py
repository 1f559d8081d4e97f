"""Algorithm 1 of Jedynak et al. (2012), line by line in scipy, and a cohort to try it on."""

from itertools import pairwise

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit


def sigmoid(s, a, b, c, d):
    return a * expit(b * (s - c)) + d


def line_5(residuals, subjects):
    n = len(residuals)
    return np.sqrt(residuals @ residuals / np.clip(abs(n - 2 * subjects - 4), n / 4, n))


def curve_residuals(theta, s, y):
    return y - sigmoid(s, *theta)


def subject_residuals(line, t, y, theta, sigma):
    residuals = (y - sigmoid((line[0] * t + line[1])[:, None], *theta.T)) / sigma
    return residuals[~np.isnan(y)]


def algorithm_1(offsets, t, y, rounds=15):
    """Gives θ (markers, 4), σ, and the score of each visit, uncalibrated."""
    own = [slice(*ends) for ends in pairwise(offsets)]
    subject = np.repeat(np.arange(len(own)), np.diff(offsets))
    seen = ~np.isnan(y)
    markers = range(y.shape[1])
    alpha, beta = np.ones(len(own)), np.zeros(len(own))
    sigma, straight = np.ones(len(markers)), np.zeros((len(markers), 2))

    for _ in range(15):
        s = alpha[subject] * t + beta[subject]
        for k in markers:
            s_k, y_k = s[seen[:, k]], y[seen[:, k], k]
            straight[k] = np.polyfit(s_k, y_k, 1)
            sigma[k] = line_5(y_k - np.polyval(straight[k], s_k), len(own))
        for i, rows in enumerate(own):
            j, k = np.nonzero(seen[rows])
            design = np.column_stack([t[rows][j], np.ones(len(j))]) * straight[k, :1]
            target = y[rows][j, k] - straight[k, 1]
            alpha[i], beta[i] = np.linalg.lstsq(design / sigma[k, None], target / sigma[k])[0]

    low, c, high = np.percentile(alpha[subject] * t + beta[subject], [5, 50, 95])
    b = 4 / (high - low)
    theta = np.array([[4 * m / b, b, c, q + m * c - 2 * m / b] for m, q in straight])

    for _ in range(rounds):
        s = alpha[subject] * t + beta[subject]
        for k in markers:
            points = s[seen[:, k]], y[seen[:, k], k]
            found = least_squares(curve_residuals, theta[k], args=points, method="lm")
            theta[k], sigma[k] = found.x, line_5(found.fun, len(own))
        for i, rows in enumerate(own):
            given = t[rows], y[rows], theta, sigma
            alpha[i], beta[i] = least_squares(
                subject_residuals, [alpha[i], beta[i]], args=given, method="lm"
            ).x

    for k, (a, b, c, d) in enumerate(theta):
        if b < 0:
            theta[k] = -a, -b, c, d + a
    return theta, sigma, alpha[subject] * t + beta[subject]


TRUE_CURVES = np.array(
    [[-20, 0.9, -1.5, 30], [40, 0.7, 0, 5], [6, 1.1, 1.5, 0], [-3, 0.6, 0.5, 7], [9, 0.8, -0.5, 1]]
)


def simulated_arrays(subjects, seed=0, noise=0.04):
    """Gives offsets, ages, values with gaps, and each visit's true score."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(4, 8, subjects)
    subject = np.repeat(np.arange(subjects), counts)
    years = np.concatenate([np.arange(n) * 0.6 for n in counts])
    scores = rng.uniform(-4, 3, subjects)[subject] + rng.normal(0.4, 0.3, subjects)[subject] * years
    values = sigmoid(scores[:, None], *TRUE_CURVES.T)
    values += rng.normal(size=values.shape) * noise * TRUE_CURVES[:, 0]
    values[:, 1:][rng.random(values[:, 1:].shape) < 0.15] = np.nan
    ages = rng.uniform(60, 85, subjects)[subject] + years
    return np.r_[0, counts.cumsum()], ages, values, scores
