"""The forecast protocol: its splits and its two measures. Tables match row for row."""

from pathlib import Path

import numpy as np
import pandas as pd

SPLITS = Path(__file__).parents[2] / "shared" / "data" / "forecast"


def split_tables(
    name: str, parts: tuple[str, ...] = ("train", "history", "future")
) -> list[pd.DataFrame]:
    return [pd.read_csv(SPLITS / name / f"{part}.csv") for part in parts]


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
