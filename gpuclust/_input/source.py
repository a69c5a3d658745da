"""Validated input, before any distance is computed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuclust._engine.sweep.items import Items
from gpuclust._input import gower, metrics, sparse_rows, sparse_space
from gpuclust._input import haversine as sphere
from gpuclust._input import precomputed as matrix
from gpuclust._input.arrays import Arrays
from gpuclust._input.checks import warn
from gpuclust._input.chunked import gathered
from gpuclust._input.coding import Coding, decode, is_identity
from gpuclust._input.columns import check_column_order, sparse_columns_joined
from gpuclust._input.dense import Rows, check_widths, read_rows
from gpuclust._input.devices import is_sparse
from gpuclust._input.tensors import imported
from gpuclust._input.transforms import Affine
from gpuclust._space.space import Space

EUCLIDEAN_AFTER_A_MAP = ("correlation", "cosine", "euclidean", "haversine", "mahalanobis", "seuclidean", "sqeuclidean")


class Source:
    """X, perhaps a second table Y, and a metric. Making one is cheap; ``space`` and ``spaces`` do the work.

    With ``metric="precomputed"``, X is the matrix, and of Y only the length counts. ``directed`` lets a square
    matrix be non-symmetric. If Y holds a model's rows, ``affine`` and ``coding`` are those of the source of its fit.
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
        affine: Affine | None = None,
        coding: Coding | None = None,
    ) -> None:
        self.arrays = arrays
        self.affine = affine
        """What the metric learned from the rows, once a space is built."""
        self.coding = coding
        """Under Gower, how the cells became the numbers that ``rows`` gives."""
        X, Y = gathered(X, "X"), gathered(Y, "Y")
        self._function = partial(metric, **(options or {})) if callable(metric) else None
        self._named = metrics.Named("callable", {}) if callable(metric) else metrics.resolve(metric, options or {})
        self._tables: list[Rows] = []
        self._matrix: list[Items] = []
        self.is_sparse = False
        if self.metric == "precomputed":
            n_columns = None if Y is None else Y.shape[0] if hasattr(Y, "shape") else len(Y)
            self._matrix = matrix.read_matrix(arrays, imported(X), n_columns, directed=directed)
            self.lengths = [len(items) for items in self._matrix]
            self.dtype, self.n_features = self._matrix[0].dtype, self.lengths[-1]
            return
        if Y is not None:
            check_column_order(X, Y)
        given = {"X": X} if Y is None else {"X": X, "Y": Y}
        self._read({name: imported(table) for name, table in given.items()})
        self.lengths = [len(table.data) for table in self._tables]
        self.dtype = np.result_type(*(table.data.dtype for table in self._tables))
        self.n_features = check_widths([table.data.shape[1] for table in self._tables])
        self._named = metrics.read_options(arrays, self._named, self.n_features)

    def _read(self, given: dict[str, Any]) -> None:
        """Each kind of rows has a module, which reads them here and turns them into items in ``_build``."""
        arrays, (metric, options) = self.arrays, self._named
        if metric in sparse_rows.METRICS:
            given = {name: sparse_columns_joined(table) for name, table in given.items()}
        self.is_sparse = any(map(is_sparse, given.values()))
        if self.is_sparse:
            self._tables = [sparse_rows.read_sparse(arrays, table, name, metric) for name, table in given.items()]
        elif metric == "gower":
            self._tables, self.coding, options = gower.read(arrays, given, options, self.coding)
        else:
            self._tables = [read_rows(arrays, table, name) for name, table in given.items()]
            options = sphere.read_options(options, self._tables) if metric == "haversine" else options
        self._named = metrics.Named(metric, options)

    def __len__(self) -> int:
        return self.lengths[0]

    @property
    def metric(self) -> str:
        """The canonical name, or "callable"."""
        return self._named.name

    @property
    def has_coordinates(self) -> bool:
        return self.metric in EUCLIDEAN_AFTER_A_MAP

    @property
    def settled_options(self) -> dict[str, Any]:
        """The options that were read from the table, or that refer to its columns by name, in a form for ``rows``."""
        return self._named.options if self.metric == "gower" else {}

    def as_given(self, rows: Any) -> Any:
        """Some of ``rows`` as the caller knows them: those of a mixed table as a host array of objects."""
        if self.coding is None or is_identity(self.coding):
            return rows
        return decode(self.arrays.to_host(rows), self.coding)

    def means(self, space: Space, rows: Any, average: Callable[[Any], Any]) -> Any:
        """``average(rows)``, for the rows of one of these spaces; but places on a sphere are averaged as directions."""
        if self.metric != "haversine":
            return average(rows)
        backend = self.arrays.backend
        return backend.leave(sphere.positions(backend, backend.enter(average(space.coordinates)), self._named.options))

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
        indices = None if subset is None else backend.enter(subset)
        if indices is not None:
            items = [part.take(indices) for part in items]
            tables = [Rows(table.data.take(indices, axis=0), table.extent) for table in tables]
        return self._build(tables, items, None if weights is None else backend.enter(weights), indices)[0]

    def spaces(self, *, undefined: bool = False) -> tuple[Space, Space | None]:
        """The spaces of X and Y, which can be measured against each other. ``undefined`` lets a distance be NaN."""
        first, *rest = self._build(self._tables, self._matrix, None, undefined=undefined)
        return first, rest[0] if rest else None

    def _build(
        self, tables: list[Rows], items: list[Items], weights: Any, subset: Any = None, *, undefined: bool = False
    ) -> list[Space]:
        backend, options, data = self.arrays.backend, self._named.options, [table.data for table in tables]
        if self.is_sparse:
            return sparse_space.spaces(self.arrays, self._named, data, self.dtype)
        if self._function is not None:
            items = matrix.called(self.arrays, self._function, data)
        elif self.metric == "gower":
            items, self.affine = gower.build(backend, options, data, weights, self.affine)
            items = gower.settle_undefined(items, subset, allowed=undefined)
        elif self.metric == "haversine":
            items = sphere.build(backend, options, data)
        elif tables:
            items, self.affine = metrics.build(backend, self._named, tables, weights, self.affine)
        return [Space(self.arrays, part, self.dtype) for part in items]
