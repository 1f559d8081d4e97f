"""Fixed points that stand in for random draws, so that no result depends on a seed or a batch."""

from statistics import NormalDist

import numpy as np

from dps_core.records import Floats

_PRIMES = (2, 3, 5, 7, 11, 13, 17, 19)


def even_normals(count: int, dimensions: int) -> Floats:
    """(count, dimensions) standard normal points that fill space evenly, in opposite pairs."""
    index, uniform = np.arange(1, count // 2 + 1)[:, None], []
    for base in _PRIMES[:dimensions]:  # Halton's sequence: each index with its digits reversed
        places = base ** np.arange(int(np.log(count) / np.log(base)) + 1)
        uniform.append((index // places % base / (places * base)).sum(axis=1))
    normal = np.vectorize(NormalDist().inv_cdf)(uniform).T
    normal /= np.sqrt((normal**2).mean(axis=0))  # so few points fall short in the tails
    return np.stack([normal, -normal], axis=1).reshape(count, dimensions)


def heavy_tailed(
    count: int, dimensions: int, narrow: float, wide: float, wide_share: float
) -> Floats:
    """(count, dimensions + 1): points of a mix of two normals, then minus their log density."""
    normal = even_normals(count, dimensions + 1)
    is_wide = np.abs(normal[:, -1]) > NormalDist().inv_cdf(1 - wide_share / 2)
    points = normal[:, :dimensions] * np.where(is_wide, wide, narrow)[:, None]
    squares = (points**2).sum(axis=1)
    density = sum(
        share * np.exp(-0.5 * squares / scale**2) / scale**dimensions
        for share, scale in ((1 - wide_share, narrow), (wide_share, wide))
    )
    return np.column_stack([points, -np.log(density)])
