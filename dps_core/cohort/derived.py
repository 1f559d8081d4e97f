"""Measurements that are worked out from others: any ratio `A/B`, and the DOT paper's RHPNM."""

from collections.abc import Collection

import numpy as np

from dps_core.cohort.names import find, key
from dps_core.cohort.visits import Measured
from dps_core.records import Floats

RHPNM = "RHPNM"


def ingredients(name: str, columns: Collection[str]) -> list[str]:
    """The two columns that `name` is worked out from; none if it cannot be."""
    splits = [(name[:i].strip(), name[i + 1 :].strip()) for i, c in enumerate(name) if c == "/"]
    for parts in [("Hippocampus", "ICV")] if key(name) == key(RHPNM) else splits:
        found = [column for part in parts if (column := find(part, columns))]
        if len(found) == 2:
            return found
    return []


def derive(name: str, top: Measured, bottom: Measured, age: Floats) -> Measured:
    divisor = bottom.values
    if key(name) == key(RHPNM):
        # Delor et al. 2013: one side's healthy volume in mm³, at this age and head size.
        divisor = 2 * (3340.4395 - 26.6268 * age + 0.0016 * bottom.values)
    # A bound over a bound on the same side says nothing about the ratio.
    undefined = (divisor == 0) | (top.censoring * bottom.censoring > 0)
    values = top.values / np.where(undefined, np.nan, divisor)
    sides = np.sign(top.censoring * np.sign(divisor) - bottom.censoring * np.sign(top.values))
    return Measured(values, np.where(np.isnan(values), 0, sides).astype(np.int8))
