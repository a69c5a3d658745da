"""Items whose distances are read from a stored matrix."""

from __future__ import annotations

import dataclasses
from typing import ClassVar, Self

from gpuclust._engine.sweep.items import Items
from gpuclust._engine.sweep.metrics import DIRECTED, RECTANGLE, SYMMETRIC, Lookup


@dataclasses.dataclass(frozen=True, eq=False)
class MatrixItems(Items):
    """``data`` is (n, 1) and int32: each item's position in the matrix that the metric reads."""

    metric: Lookup

    is_matrix: ClassVar[bool] = True

    @property
    def is_symmetric(self) -> bool:
        return self.metric.layout not in (RECTANGLE, DIRECTED)

    def seconds_for(self, n_pairs: int) -> float:
        """Reading a matrix is quicker than sending it, so an estimate of 0 keeps the work in this process."""
        return 0.0

    def distinct(self) -> None:
        return None

    def transposed(self) -> Self:
        if self.is_symmetric:
            return self
        swapped = self.metric._replace(row_stride=self.metric.column_stride, column_stride=self.metric.row_stride)
        return dataclasses.replace(self, metric=swapped)

    def in_full(self) -> Self:
        """Reads both halves of a symmetric matrix, so that the rows of a tile always lie side by side in memory."""
        if self.metric.layout != SYMMETRIC:
            return self
        line = max(self.metric.row_stride, self.metric.column_stride)
        return dataclasses.replace(self, metric=self.metric._replace(row_stride=1, column_stride=line, layout=DIRECTED))
