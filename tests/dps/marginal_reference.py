"""The marginal model written plainly with scipy, from its description in docs/methods-dps.md."""

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_t, norm


def warp(bends, knots):
    """h and its slope, by integrating the slope numerically."""
    grid = np.linspace(-12, 12, 48_001)
    slope = np.interp(grid, np.linspace(*knots, 4), 1 + np.append(0, np.cumsum(bends)))
    values = grid[0] + cumulative_trapezoid(slope, grid, initial=0)
    return lambda y: np.interp(y, grid, values), lambda y: np.interp(y, grid, slope)


class Subject:
    """One subject with no censored value, on a dense grid of the three latents."""

    def __init__(self, parameters, means, time, standard, centre, root):
        axis = np.linspace(-7, 7, 35)
        unit = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
        self.latents = x = centre + unit @ root.T
        rate, coupling, rate_sd, skew = parameters.population
        self.start = means[0] + x[:, 0]
        eta = means[1] + coupling * self.start + rate_sd * x[:, 1]
        self.rate = rate + np.expm1(skew * eta) / skew
        density = norm.logpdf(x).sum(axis=1)
        for row, knots, values in zip(
            parameters.markers, parameters.knots, standard.T, strict=True
        ):
            seen = ~np.isnan(values)
            if seen.any():
                density += self._marker(row, knots, time[seen], values[seen])
        volume = np.linalg.det(root) * (axis[1] - axis[0]) ** 3
        self.log_likelihood = logsumexp(density) + np.log(volume)
        self.weights = np.exp(density - logsumexp(density))

    def _marker(self, row, knots, time, values):
        a, b, c, d, noise, offset, drift, dof, *bends, loading = row
        h, slope = warp(bends, knots)
        scores = self.start[:, None] + self.rate[:, None] * time
        residuals = h(values) - h(d + a * expit(b * (scores - c))) - loading * self.latents[:, 2:]
        scale = offset + drift * np.exp(-np.abs(time[:, None] - time)) + noise * np.eye(len(time))
        return multivariate_t(shape=scale, df=dof).logpdf(residuals) + np.log(slope(values)).sum()

    def quantiles(self, values, levels):
        order = np.argsort(values)
        return np.interp(levels, np.cumsum(self.weights[order]), values[order])
