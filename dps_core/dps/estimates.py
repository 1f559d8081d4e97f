"""The fitted parameters as a model file holds them, and as the kernels need them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import model_validator

from dps_core.dps import parameters as column
from dps_core.dps.attendance import Attendance
from dps_core.dps.calibration import Calibration
from dps_core.dps.curves import Curve
from dps_core.dps.design import Design
from dps_core.dps.gauge import gauge
from dps_core.dps.likelihood import Parameters
from dps_core.dps.parameters import Layout
from dps_core.dps.posterior import BLOCKS
from dps_core.records import Floats, Record

_LARGEST = 50.0  # no parameter on the standard scales comes near this


class Estimates(Record):
    """All but the curves, on the standard scales and in the order of `parameters`."""

    design: Design
    residuals: tuple[tuple[float, ...], ...]  # each marker's columns from LOG_NOISE on
    population: tuple[float, ...]  # the rates' four, then the features' effects
    covariance_root: tuple[tuple[float, ...], ...]  # Cholesky rows, over the curves too
    attendance: Attendance

    @model_validator(mode="after")
    def _check(self) -> Self:
        markers, width = len(self.design.scales), column.COLUMNS - column.LOG_NOISE
        size = markers * column.COLUMNS + len(self.population)
        if (
            [len(row) for row in self.residuals] != [width] * markers
            or len(self.population) != 4 + 2 * len(self.design.features)
            or [len(row) for row in self.covariance_root] != list(range(1, size + 1))
        ):
            raise ValueError("the parameters do not match the markers and features")
        if np.abs(np.append(self.residuals, self.population)).max() > _LARGEST:
            raise ValueError("a parameter is far outside what a fit can give")
        return self

    @classmethod
    def of(
        cls, layout: Layout, vector: Floats, information: Floats, attendance: Attendance
    ) -> Self:
        markers = layout.split(vector)[0]
        root = np.zeros((len(vector), len(vector)))
        root[np.ix_(layout.free, layout.free)] = np.linalg.cholesky(np.linalg.inv(information))
        return cls(
            design=layout.design,
            residuals=markers[:, column.LOG_NOISE :].tolist(),
            population=vector[markers.size :].tolist(),
            covariance_root=[row[: i + 1].tolist() for i, row in enumerate(root.round(7))],
            attendance=attendance,
        )


@dataclass(frozen=True, eq=False)
class Unpacked:
    layout: Layout
    vector: Floats
    root: Floats  # of the vector's covariance

    @classmethod
    def of(
        cls, estimates: Estimates, curves: tuple[Curve, ...], calibration: Calibration, fixed: bool
    ) -> Self:
        rows = standard_curves(estimates.design, curves, calibration)
        markers = np.column_stack(
            [0 * rows if fixed else column.curve_columns(rows), estimates.residuals]
        )
        vector = np.append(markers, estimates.population)
        root = np.zeros((len(vector), len(vector)))
        root[np.tril_indices(len(vector))] = np.concatenate(estimates.covariance_root)
        return cls(Layout(estimates.design, rows if fixed else None), vector, root)

    @cached_property
    def parameters(self) -> Parameters:
        return self.layout.for_kernel(self.vector)

    @cached_property
    def vectors(self) -> Floats:
        """(BLOCKS, size): draws from the estimates' own uncertainty, in opposite pairs."""
        steps = self.steps(BLOCKS // 2, seed=0)
        return self.vector + np.concatenate([steps, -steps])

    @cached_property
    def drawn(self) -> Parameters:
        return self.layout.for_kernel(self.vectors)

    @cached_property
    def gauge(self) -> Floats:
        return gauge(self.layout, self.vector)

    def steps(self, count: int, seed: int) -> Floats:
        return np.random.default_rng(seed).standard_normal((count, len(self.vector))) @ self.root.T


def standard_curves(design: Design, curves: tuple[Curve, ...], calibration: Calibration) -> Floats:
    """(markers, 4): a, b, c and d of calibrated curves, on the standard scales."""
    back = (-calibration.origin / calibration.unit, 1 / calibration.unit)
    curves = tuple(curve.rescaled(*back) for curve in curves)
    return np.array(
        [
            (curve.a / scale.spread, curve.b, curve.c, (curve.d - scale.centre) / scale.spread)
            for curve, scale in zip(curves, design.scales.values(), strict=True)
        ]
    )


def calibrated_curves(
    layout: Layout, vector: Floats, calibration: Calibration
) -> tuple[Curve, ...]:
    """In the markers' own units."""
    rows = layout.for_kernel(vector).markers[:, column.CURVE]
    return tuple(
        calibration.curve(
            Curve(a=a * scale.spread, b=b, c=c, d=d * scale.spread + scale.centre, log=scale.log)
        )
        for (a, b, c, d), scale in zip(rows, layout.design.scales.values(), strict=True)
    )
