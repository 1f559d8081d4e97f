"""Markers that are the ratio of two columns, named `A/B`."""

from collections.abc import Collection

import numpy as np

from dps_core.cohort.names import find
from dps_core.cohort.visits import Measured


def ingredients(name: str, columns: Collection[str]) -> list[str]:
    """The two columns of which `name` is the ratio; none if there are no such columns."""
    for parts in ((name[:i], name[i + 1 :]) for i, sign in enumerate(name) if sign == "/"):
        found = [column for part in parts if (column := find(part.strip(), columns))]
        if len(found) == 2:
            return found
    return []


def ratio(top: Measured, bottom: Measured) -> Measured:
    # A bound over a bound on the same side says nothing about the ratio.
    undefined = (bottom.values == 0) | (top.censoring * bottom.censoring > 0)
    values = top.values / np.where(undefined, np.nan, bottom.values)
    sides = top.censoring * np.sign(bottom.values) - bottom.censoring * np.sign(top.values)
    return Measured(values, np.where(np.isnan(values), 0, np.sign(sides)).astype(np.int8))
