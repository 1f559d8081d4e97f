"""A symmetric matrix kept as diagonal blocks and a few outer products.

A solve then grows with the number of blocks, where a dense one would grow with its cube.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from dps_core.records import Floats


@dataclass(frozen=True)
class Curvature:
    blocks: list[Floats]
    vectors: Floats  # (terms, size)
    weights: Floats  # of each vector's outer product with itself

    @classmethod
    def of_blocks(cls, blocks: list[Floats]) -> Self:
        return cls(blocks, np.empty((0, sum(map(len, blocks)))), np.empty(0))

    @classmethod
    def of(cls, matrix: Floats | Self) -> Self:
        return cls.of_blocks([matrix]) if isinstance(matrix, np.ndarray) else matrix

    def plus(self, vectors: Floats, weights: Floats) -> Self:
        added = np.vstack([self.vectors, vectors]), np.append(self.weights, weights)
        total = type(self)(self.blocks, *added)
        return self.of(total.dense()) if len(self.blocks) == 1 else total

    def plus_diagonal(self, diagonal: Floats) -> Self:
        blocks = [block + np.diag(diagonal[place]) for block, place in self._placed()]
        return type(self)(blocks, self.vectors, self.weights)

    def diagonal(self) -> Floats:
        own = np.concatenate([block.diagonal() for block in self.blocks])
        return own + self.weights @ self.vectors**2

    def times(self, rows: Floats) -> Floats:
        """The product with a vector, or with each row of a matrix."""
        own = np.hstack([rows[..., place] @ block for block, place in self._placed()])
        return own + (rows @ self.vectors.T * self.weights) @ self.vectors

    def solve(self, vector: Floats) -> Floats:
        """By Woodbury's identity."""
        columns = np.vstack([vector, self.vectors]).T
        solved = np.vstack([np.linalg.solve(block, columns[at]) for block, at in self._placed()])
        if not len(self.weights):
            return solved[:, 0]
        overlaps = self.weights[:, None] * (self.vectors @ solved)
        shares = np.linalg.solve(np.eye(len(overlaps)) + overlaps[:, 1:], overlaps[:, 0])
        return solved[:, 0] - solved[:, 1:] @ shares

    def dense(self) -> Floats:
        matrix = (self.vectors.T * self.weights) @ self.vectors
        for block, place in self._placed():
            matrix[place, place] += block
        return matrix

    def _placed(self) -> list[tuple[Floats, slice]]:
        edges = pairwise(accumulate(map(len, self.blocks), initial=0))
        return [(block, slice(*ends)) for block, ends in zip(self.blocks, edges, strict=True)]
