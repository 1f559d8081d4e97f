"""The fitted parameters as a model file holds them, and as the kernels need them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
from pydantic import PositiveFloat, model_validator

from dps_core.dps.curves import Curve
from dps_core.dps.estimation.calibration import Calibration
from dps_core.dps.estimation.gauge import on_a_fixed_scale
from dps_core.dps.likelihood import arrays as at
from dps_core.dps.likelihood import parameters as column
from dps_core.dps.likelihood.arrays import Parameters
from dps_core.dps.likelihood.design import Design
from dps_core.dps.likelihood.parameters import Layout
from dps_core.dps.likelihood.scales import Continuous
from dps_core.dps.prediction.typical import Typical
from dps_core.records import Floats, Record

PARAMETER_DRAWS = 32

_LARGEST = 50.0  # no parameter on the standard scales comes near this
_MOST_CORRELATED = 1500  # of more parameters, the file keeps only each marker's own covariances

SubtypeFault = Literal["small", "same order", "noise", "undecided", "unconverged"]


class SubtypeCount(Record):
    """The evidence for one number of subtypes."""

    subtypes: int
    log_likelihood: float
    bic: float
    fault: SubtypeFault | None = None  # why they do not count as subtypes, however well they fit
    continuum: bool = False  # they were chosen, but one timeline with the shared factor fits better


class Estimates(Record):
    """On the standard scales of the `design`, by group and name."""

    design: Design
    parameters: dict[str, dict[str, float]]
    estimated: dict[str, tuple[str, ...]]  # the others were fixed
    # Cholesky rows over those, each ending on the diagonal, with no leading zeros.
    covariance_root: tuple[tuple[float, ...], ...]
    # In a cohort with no events: the log hazard of leaving it, if the score foretells that.
    dropout: tuple[float, ...] = ()
    # For each hazard, the intercept and slope that correct the log hazard of a forecast.
    recalibration: tuple[tuple[float, PositiveFloat], ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        names, lengths = Layout(self.design).names, list(map(len, self.covariance_root))
        if (
            {group: set(values) for group, values in self.parameters.items()}
            != {group: set(each) for group, each in names.items()}
            or len(lengths) != self.free.sum()
            or not all(0 < length <= row + 1 for row, length in enumerate(lengths))
            or len(self.dropout) not in (0, at.RATIO)
            or len(self.recalibration) not in (0, len(self.design.hazards))
        ):
            raise ValueError("the parameters do not match the markers, features and events")
        if np.abs([*self.vector, *self.dropout, *np.ravel(self.recalibration)]).max() > _LARGEST:
            raise ValueError("a parameter is far outside what a fit can give")
        return self

    @classmethod
    def of(
        cls, layout: Layout, vector: Floats, free: np.ndarray, covariance: Floats, dropout: Floats
    ) -> Self:
        groups = np.repeat(np.arange(len(layout.names)), list(map(len, layout.names.values())))
        if len(covariance) > _MOST_CORRELATED:
            covariance = covariance * (groups[free] == groups[free, None])
        root = np.linalg.cholesky(covariance).round(7)
        firsts = np.minimum((root != 0).argmax(axis=1), np.arange(len(root)))
        values, chosen = iter(vector.tolist()), iter(free)
        return cls(
            design=layout.design,
            parameters={g: {name: next(values) for name in n} for g, n in layout.names.items()},
            estimated={g: [name for name in n if next(chosen)] for g, n in layout.names.items()},
            covariance_root=[root[i, first : i + 1].tolist() for i, first in enumerate(firsts)],
            dropout=dropout.tolist(),
        )

    @property
    def vector(self) -> Floats:
        names = Layout(self.design).names.items()
        return np.array([self.parameters[group][name] for group, each in names for name in each])

    @property
    def free(self) -> np.ndarray:
        names = Layout(self.design).names.items()
        return np.array([name in self.estimated.get(g, ()) for g, each in names for name in each])


@dataclass(frozen=True, eq=False)
class Unpacked:
    layout: Layout
    estimates: Estimates
    vector: Floats

    @classmethod
    def of(
        cls, estimates: Estimates, fixed_curves: dict[str, Curve] | None, calibration: Calibration
    ) -> Self:
        design = estimates.design
        rows = standard_curves(design, fixed_curves, calibration) if fixed_curves else None
        return cls(Layout(design, rows), estimates, estimates.vector)

    @cached_property
    def subtypes(self) -> list[Parameters]:
        return [self.layout.natural(self.vector, g) for g in range(self.layout.design.subtypes)]

    @cached_property
    def whole_root(self) -> Floats:
        """(size, estimated parameters): a root of the vector's covariance."""
        places = np.flatnonzero(self.estimates.free)
        root = np.zeros((len(self.vector), len(places)))
        for i, (place, row) in enumerate(zip(places, self.estimates.covariance_root, strict=True)):
            root[place, i + 1 - len(row) : i + 1] = row
        return root

    @cached_property
    def root(self) -> Floats:
        """The same, less what calibration takes out."""
        return on_a_fixed_scale(self.layout, self.vector, self.whole_root)

    @cached_property
    def jacobians(self) -> tuple[Floats, Floats]:
        return self.layout.jacobians(self.vector)

    @cached_property
    def normals(self) -> Floats:
        """(PARAMETER_DRAWS, estimated parameters), in opposite pairs."""
        half = np.random.default_rng(0).standard_normal((PARAMETER_DRAWS // 2, self.root.shape[1]))
        return np.concatenate([half, -half])

    @cached_property
    def drawn(self) -> list[Parameters]:
        """For each subtype, under each draw from the estimates' own uncertainty."""
        vectors = self.vector + self.normals @ self.root.T
        return [self.layout.natural(vectors, g) for g in range(len(self.subtypes))]

    @cached_property
    def typical(self) -> list[Typical]:
        return [Typical(self.layout.design, parameters) for parameters in self.subtypes]

    def draw(self, seed: int) -> Floats:
        return self.vector + self.root @ np.random.default_rng(seed).normal(size=self.root.shape[1])


def standard_curves(design: Design, curves: dict[str, Curve], calibration: Calibration) -> Floats:
    """(markers, 4): a, b, c and d of calibrated curves, on the standard scales."""
    rows = []
    for name, scale in design.scales.items():
        curve = curves[name].rescaled(-calibration.origin / calibration.unit, 1 / calibration.unit)
        rows.append(
            (curve.a / scale.spread, curve.b, curve.c, (curve.d - scale.centre) / scale.spread)
        )
    return np.array(rows)


def calibrated_curves(
    layout: Layout, vector: Floats, calibration: Calibration, names: list[str], subtype: int | None
) -> tuple[Curve, ...]:
    """Of the named markers, in their own units. With no `subtype`, their average."""
    parameters = layout.natural(vector, subtype or 0)
    if subtype is None and layout.design.subtypes > 1:
        markers, shares = layout.split(vector).markers, layout.shares(vector)
        shift, steepening = (
            markers[:, own] @ shares for own in (layout.shifts, layout.steepenings)
        )
        parameters.markers[:, at.B] = np.exp(markers[:, column.LOG_STEEPNESS] + steepening)
        parameters.markers[:, at.C] = markers[:, column.INFLECTION] + shift
    typical, curves = Typical(layout.design, parameters), {}
    for k, (name, scale) in enumerate(layout.design.scales.items()):
        if isinstance(scale, Continuous):
            a, b, c, d = parameters.markers[k, column.CURVE]
            d = d * scale.spread + scale.centre
            curves[name] = Curve(a=a * scale.spread, b=b, c=c, d=d, log=scale.log)
        else:
            curves[name] = typical.mean_curve(name)
    return tuple(calibration.curve(curves[name]) for name in names)
