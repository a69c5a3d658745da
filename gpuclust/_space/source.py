"""Validated input, before any distance is computed."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from gpuclust._engine.items import Items
from gpuclust._space import matrix, metrics, sparse_rows, sparse_space
from gpuclust._space.arrays import Arrays
from gpuclust._space.checks import warn
from gpuclust._space.graph import is_sparse
from gpuclust._space.rows import Rows, read_rows
from gpuclust._space.space import Space
from gpuclust._space.transforms import Affine

EUCLIDEAN_AFTER_A_MAP = ("correlation", "cosine", "euclidean", "mahalanobis", "seuclidean", "sqeuclidean")


class Source:
    """X, perhaps a second table Y, and a metric. Making one is cheap; ``space`` and ``spaces`` do the work.

    With ``metric="precomputed"``, X is the matrix, and of Y only the length counts. ``directed`` lets a square
    matrix be non-symmetric.
    """

    def __init__(
        self,
        arrays: Arrays,
        X: Any,
        metric: Any = "euclidean",
        options: dict[str, Any] | None = None,
        *,
        Y: Any = None,
        directed: bool = False,
    ) -> None:
        self.arrays = arrays
        self.affine: Affine | None = None
        """What the metric learned from the rows, once a space is built. Set it beforehand to reuse another's."""
        self._function = partial(metric, **(options or {})) if callable(metric) else None
        self._named = metrics.Named("callable", {}) if callable(metric) else metrics.resolve(metric, options or {})
        self._tables: list[Rows] = []
        self._matrix: list[Items] = []
        self.is_sparse = is_sparse(X) or is_sparse(Y)
        if self.metric == "precomputed":
            n_columns = None if Y is None else Y.shape[0] if hasattr(Y, "shape") else len(Y)
            self._matrix = matrix.read_matrix(arrays, X, n_columns, directed=directed)
            self.lengths = [len(items) for items in self._matrix]
            self.dtype, self.n_features = self._matrix[0].dtype, self.lengths[-1]
            return
        read = partial(sparse_rows.read_sparse, metric=self.metric) if self.is_sparse else read_rows
        self._tables = [read(arrays, X, "X")] + ([] if Y is None else [read(arrays, Y, "Y")])
        self.lengths = [len(table.data) for table in self._tables]
        self.dtype = np.result_type(*(table.data.dtype for table in self._tables))
        self.n_features = self._tables[0].data.shape[1]
        if (other := self._tables[-1].data.shape[1]) != self.n_features:
            raise ValueError(f"X has {self.n_features} features, but Y has {other}.")
        self._named = metrics.read_options(arrays, self._named, self.n_features)

    def __len__(self) -> int:
        return self.lengths[0]

    @property
    def metric(self) -> str:
        """The canonical name, or "callable"."""
        return self._named.name

    @property
    def has_coordinates(self) -> bool:
        return self.metric in EUCLIDEAN_AFTER_A_MAP

    def rows(self, subset: Any = None) -> Any:
        """A copy of the validated X, or of some of its rows, that a model can keep; None for a precomputed matrix."""
        if not self._tables:
            return None
        backend, data = self.arrays.backend, self._tables[0].data
        if self.is_sparse:
            return data.exported(subset)
        return backend.leave(data.copy() if subset is None else data.take(backend.enter(subset), axis=0))

    def warn_if_distances(self, way_out: str = "Pass metric='precomputed'.") -> None:
        """A precomputed matrix is declared, never guessed; but clustering its rows is seldom meant."""
        if self._tables and not self.is_sparse and len(self) == self.n_features > 2:
            data, extent = self._tables[0]
            plausible = extent.low.min() == 0 < extent.high.max() and not bool(data.diagonal().any())
            if plausible and bool(self.arrays.backend.np.allclose(data[:32], data[:, :32].T, atol=0)):
                warn(f"X looks like a distance matrix, but its rows are read as features. {way_out}")

    def space(self, subset: Any = None, weights: Any = None) -> Space:
        """The space of X, or of some of its rows. Their weights enter the variances that a metric estimates."""
        backend, tables, items = self.arrays.backend, self._tables, self._matrix
        if subset is not None:
            indices = backend.enter(subset)
            items = [part.take(indices) for part in items]
            tables = [Rows(table.data.take(indices, axis=0), table.extent) for table in tables]
        return self._build(tables, items, None if weights is None else backend.enter(weights))[0]

    def spaces(self) -> tuple[Space, Space | None]:
        """The spaces of X and Y, which can be measured against each other."""
        first, *rest = self._build(self._tables, self._matrix, None)
        return first, rest[0] if rest else None

    def _build(self, tables: list[Rows], items: list[Items], weights: Any) -> list[Space]:
        backend = self.arrays.backend
        if self.is_sparse and tables:
            return sparse_space.spaces(self.arrays, self._named, [table.data for table in tables], self.dtype)
        if self._function is not None:
            items = matrix.called(backend, self._function, [table.data for table in tables])
        elif tables:
            items, self.affine = metrics.build(backend, self._named, tables, weights, self.affine)
        return [Space(self.arrays, part, self.dtype) for part in items]
