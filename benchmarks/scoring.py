"""The forecast protocol's two measures. Tables match row for row."""

import numpy as np
import pandas as pd


def markers_of(table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if name not in ("subject", "age")]


def error(forecast: pd.DataFrame, future: pd.DataFrame, train: pd.DataFrame) -> float:
    """The mean over markers of the mean absolute error, in training standard deviations."""
    names = markers_of(future)
    return float(((forecast[names] - future[names]).abs().mean() / train[names].std()).mean())


def coverage(forecast: pd.DataFrame, future: pd.DataFrame) -> float:
    """The mean over markers of the share of values inside their interval."""
    shares = [
        future[name].between(forecast[f"{name}_low"], forecast[f"{name}_high"])[
            future[name].notna()
        ]
        for name in markers_of(future)
    ]
    return float(np.mean([inside.mean() for inside in shares]))
