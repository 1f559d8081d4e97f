"""How well the data determine each parameter."""

from typing import Self

import numpy as np
from pydantic import model_validator

from dps_core.dot.population import Population
from dps_core.records import Floats, Record

_NEAR_ZERO_IS_POSSIBLE = ("acceleration", "placebo")


class Bootstrap(Record):
    """Of each free parameter: the SD of its replicates, and their 5th and 95th percentiles."""

    replicates: int
    failed: int
    summaries: dict[str, tuple[float, float, float]]


class Uncertainty(Record):
    """`covariance` is that of the links of the `free` parameters, in that order."""

    free: tuple[str, ...]
    covariance: tuple[tuple[float, ...], ...]
    unidentified: tuple[str, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(np.linalg.cholesky(self.covariance)) != len(self.free):
            raise ValueError("the covariance does not fit the free parameters")
        return self

    @property
    def errors(self) -> dict[str, float]:
        return dict(zip(self.free, np.sqrt(np.diag(self.covariance)).tolist(), strict=True))

    @property
    def condition_number(self) -> float:
        """Of the estimates' correlation matrix."""
        errors = np.sqrt(np.diag(self.covariance))
        return float(np.linalg.cond(np.array(self.covariance) / np.outer(errors, errors)))

    def draw(self, population: Population, normals: Floats) -> Floats:
        """A row of links for each row of independent `normals`."""
        offsets = normals @ np.linalg.cholesky(self.covariance).T
        for column, name in enumerate(self.free):
            if name in _NEAR_ZERO_IS_POSSIBLE:  # the likelihood is nearer normal in the value
                offsets[:, column] = np.log(np.maximum(1 + offsets[:, column], 0.01))
        links = np.tile(population.links, (len(normals), 1))
        links[:, [population.names.index(name) for name in self.free]] += offsets
        return links
