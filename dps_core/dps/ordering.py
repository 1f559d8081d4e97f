"""The order in which markers change: by their inflection points, or by clinical cut points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from dps_core.dps.curves import Curve
from dps_core.dps.model import DpsModel
from dps_core.errors import InputError
from dps_core.model.base import INTERVAL


@dataclass(frozen=True)
class Ordering:
    """The score at which each marker changes, earliest first.

    It is -inf where a curve starts beyond its cut point, and inf where it never gets there.
    """

    scores: pd.Series
    replicates: pd.DataFrame  # a row for each bootstrap replicate, a column for each marker

    @classmethod
    def by_inflection(cls, model: DpsModel) -> Self:
        rows = [[curve.c for curve in each] for each in (model.curves, *replicates_of(model))]
        return cls._sorted(pd.DataFrame(rows, columns=model.marker_names))

    @classmethod
    def by_cut_points(cls, model: DpsModel, cut_points: Mapping[str, float]) -> Self:
        names, fits = model.marker_names, (model.curves, *replicates_of(model))
        check_cut_points(names, cut_points)
        scales = model.estimates.design.scales
        columns = {
            name: [_crossing(fit[names.index(name)], value, scales[name].limits) for fit in fits]
            for name, value in cut_points.items()
        }
        return cls._sorted(pd.DataFrame(columns))

    @classmethod
    def _sorted(cls, table: pd.DataFrame) -> Self:
        scores = table.iloc[0].sort_values(kind="stable")
        return cls(scores, table.iloc[1:][scores.index])

    def intervals(self) -> pd.DataFrame:
        """Each marker's `score`, and the bootstrap's 90% `low` and `high` (NaN without one)."""
        table = self.scores.to_frame("score").assign(low=np.nan, high=np.nan)
        if count := len(self.replicates):
            # The order statistics that bracket a further replicate at least 90% of the time.
            rank = max(int(INTERVAL[0] * (count + 1)), 1)
            table["low"], table["high"] = np.sort(self.replicates, axis=0)[[rank - 1, -rank]]
        return table

    def probabilities(self) -> pd.DataFrame:
        """The share of replicates in which the row's marker comes before the column's."""
        scores, names = self.replicates.to_numpy(), self.scores.index
        first, second = scores[:, :, None], scores[:, None, :]
        shares = ((first < second) + (first == second) / 2).mean(axis=0)
        np.fill_diagonal(shares, np.nan)
        return pd.DataFrame(shares, index=names, columns=names)


def replicates_of(model: DpsModel) -> tuple[tuple[Curve, ...], ...]:
    return model.bootstrap.replicates if model.bootstrap else ()


def check_cut_points(names: Sequence[str], cut_points: Mapping[str, float]) -> None:
    for name, value in cut_points.items():
        if name not in names:
            raise InputError(f"Cannot cut {name}: the markers are {', '.join(names)}.")
        if not math.isfinite(value):
            raise InputError(f"The cut point of {name} must be a number.")


def _crossing(curve: Curve, value: float, limits: tuple[float, float]) -> float:
    floor, ceiling = limits
    if not floor <= value <= ceiling:
        return math.inf if (value > ceiling) == (curve.a > 0) else -math.inf
    score = curve.score_at(value)
    if score is not None:
        return score
    middle = curve.values(np.array(curve.c))
    return math.inf if (value - middle) * curve.a >= 0 else -math.inf
