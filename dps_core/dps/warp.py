"""A rising function h of a marker, on whose scale its noise has one size and no skew.

Both sides are transformed, h(y) = h(f(s)) + noise, so the sigmoid f stays the marker's median.
The slope of h is 1 below the first of four evenly spaced knots, changes linearly by one of three
`bends` between each knot and the next, and is constant above the last.
"""

import math
from typing import NamedTuple

from dps_core.model.compiling import inline


class Warp(NamedTuple):
    low: float  # the first knot
    gap: float  # between knots
    bend_0: float
    bend_1: float
    bend_2: float


@inline
def ramp(warp: Warp, index: int, y: float) -> float:
    """The derivative of h's slope by one bend."""
    return min(max((y - warp.low) * (1 / warp.gap) - index, 0.0), 1.0)


@inline
def ramp_area(warp: Warp, index: int, y: float) -> float:
    """The derivative of h by one bend."""
    height = ramp(warp, index, y)
    return height * (y - warp.low - warp.gap * (index + 0.5 * height))


@inline
def warped(warp: Warp, y: float) -> float:
    return (
        y
        + warp.bend_0 * ramp_area(warp, 0, y)
        + warp.bend_1 * ramp_area(warp, 1, y)
        + warp.bend_2 * ramp_area(warp, 2, y)
    )


@inline
def warp_slope(warp: Warp, y: float) -> float:
    return (
        1
        + warp.bend_0 * ramp(warp, 0, y)
        + warp.bend_1 * ramp(warp, 1, y)
        + warp.bend_2 * ramp(warp, 2, y)
    )


@inline
def unwarped(warp: Warp, h: float) -> float:
    y, rest, slope = min(h, warp.low), max(h - warp.low, 0.0), 1.0
    y, rest, slope = _cross_piece(warp.gap, warp.bend_0, y, rest, slope)
    y, rest, slope = _cross_piece(warp.gap, warp.bend_1, y, rest, slope)
    y, rest, slope = _cross_piece(warp.gap, warp.bend_2, y, rest, slope)
    return y + rest / slope


@inline
def _cross_piece(
    gap: float, bend: float, y: float, rest: float, slope: float
) -> tuple[float, float, float]:
    """Spend as much of `rest` as this quadratic piece of h holds."""
    rise = min(rest, gap * (slope + 0.5 * bend))
    run = 2 * rise / (slope + math.sqrt(max(slope * slope + 2 * bend * rise / gap, 0.0)))
    return y + run, rest - rise, slope + bend
