"""Bins around round numbers, where scheduled visits fall."""

import numpy as np
import pandas as pd

from dps_core.records import Floats

FEWEST_IN_BIN = 10
_WIDTHS = (1 / 52, 1 / 26, 1 / 12, 0.25, 0.5, 1, 2, 5, 10)
_MOST_BINS = 12


def bins_of(values: Floats) -> Floats:
    least = np.ptp(np.quantile(values, [0.005, 0.995])) / _MOST_BINS
    return np.round(values / next((width for width in _WIDTHS if width >= least), least))


def running_median(times: pd.Series, values: pd.Series) -> tuple[Floats, Floats]:
    """The mean time and the median value in each bin that is well filled."""
    if times.empty:
        return np.empty(0), np.empty(0)
    groups = pd.DataFrame({"time": times, "value": values}).groupby(bins_of(times.to_numpy()))
    medians = groups.agg({"time": "mean", "value": "median"})[groups.size() >= FEWEST_IN_BIN]
    return medians["time"].to_numpy(), medians["value"].to_numpy()
