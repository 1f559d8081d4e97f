"""Each marker on a standard scale that rises with disease, so that units and direction vanish."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat, model_validator

from dps_core.cohort.cohort import Marker
from dps_core.errors import InputError
from dps_core.records import Floats, Record

_FINEST_STEP = 0.02  # in standard deviations: finer rounding is lost in the noise
_PILE_UP = (5, 0.005)  # the count and the share of values at an extreme that make it a limit


class MarkerScale(Record):
    """standard = (value - centre) / spread, where value is the logarithm if `log`."""

    log: bool
    centre: float
    spread: float  # negative for a marker that falls with disease
    knots: tuple[float, float]  # standard values between which the noise may change in size
    floor: float | None  # in the marker's units, as are the rest
    ceiling: float | None
    step: NonNegativeFloat  # between neighbouring scores; 0 for a continuous marker
    origin: float  # a value that is on the grid of steps

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.spread == 0 or self.knots[0] >= self.knots[1]:
            raise ValueError("a marker's spread and range must not be empty")
        return self

    @classmethod
    def of(cls, marker: Marker, values: Floats, censored: np.ndarray) -> Self:
        """From a marker's values, at least two of which differ. It is taken to rise."""
        if marker.log and values.min() <= 0:
            raise InputError(
                f"{marker.name} has values of zero or less, which have no logarithm. "
                "Switch off its log transform."
            )
        modelled = np.log(values) if marker.log else values
        centre, spread = modelled.mean(), modelled.std()
        low, high = np.round((np.quantile(modelled, [0.01, 0.99]) - centre) / spread, 1)
        levels, counts = np.unique(values[~censored], return_counts=True)
        floor, ceiling = _limits(levels, counts)
        step, origin = _grid(levels, counts, values.std())
        return cls(
            log=marker.log,
            centre=centre,
            spread=spread,
            knots=(min(low, -0.5), max(high, 0.5)),
            floor=floor if marker.lower is None else marker.lower,
            ceiling=ceiling if marker.upper is None else marker.upper,
            step=step,
            origin=origin,
        )

    def reversed(self) -> Self:
        low, high = self.knots
        return self.model_copy(update={"spread": -self.spread, "knots": (-high, -low)})

    @property
    def standard_step(self) -> float:
        return 0.0 if self.log else self.step / abs(self.spread)

    @property
    def limits(self) -> tuple[float, float]:
        return (
            -np.inf if self.floor is None else self.floor,
            np.inf if self.ceiling is None else self.ceiling,
        )

    def standardise(self, values: Floats, sides: Floats) -> tuple[Floats, Floats, Floats]:
        """Standard values; the same as limits; +1 or -1 where the truth is above or below that.

        A value at the floor or ceiling stands for all that would be recorded as it.
        """
        ends = (values == self.ceiling) * 1.0 - (values == self.floor)
        sides = np.where(sides == 0, ends, sides) * np.sign(self.spread)
        return self._standard(values), self._standard(values - ends * self.step / 2), sides

    def _standard(self, values: Floats) -> Floats:
        modelled = np.log(np.maximum(values, 1e-300)) if self.log else values
        return (modelled - self.centre) / self.spread

    def in_units(self, standard: Floats) -> Floats:
        values = standard * self.spread + self.centre
        return np.exp(np.minimum(values, 300)) if self.log else values

    def rounded(self, values: Floats) -> Floats:
        if not self.step:
            return values
        return np.round(np.round((values - self.origin) / self.step) * self.step + self.origin, 12)


def _limits(levels: Floats, counts: np.ndarray) -> tuple[float | None, float | None]:
    """The extremes at which values pile up; else 0 for a quantity and 1 for a proportion."""
    if not len(levels):
        return None, None
    enough = max(_PILE_UP[0], _PILE_UP[1] * counts.sum())
    floor = 0.0 if levels[0] >= 0 else None
    ceiling = 1.0 if levels[0] >= 0 and 0.95 < levels[-1] <= 1 else None
    return (
        float(levels[0]) if counts[0] >= enough else floor,
        float(levels[-1]) if counts[-1] >= enough else ceiling,
    )


def _grid(levels: Floats, counts: np.ndarray, spread: float) -> tuple[float, float]:
    """The step and origin of the grid that nearly all values lie on, or zeros."""
    if len(levels) < 2 or counts.sum() < 2 * len(levels):
        return 0.0, 0.0
    gaps = np.sort(np.diff(levels))
    step = float(f"{gaps[len(gaps) // 4]:.12g}")
    origin = float(levels[counts.argmax()])
    steps = (levels - origin) / step
    on_grid = counts[np.abs(steps - steps.round()) < 1e-3].sum() / counts.sum()
    return (step, origin) if on_grid >= 0.98 and step >= _FINEST_STEP * spread else (0.0, 0.0)
