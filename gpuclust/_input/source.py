"""Validated input, before any distance is computed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.items import Items
from gpuclust._input import coding as codings
from gpuclust._input import (
    dense_items,
    gaps,
    gower,
    haversine,
    metrics,
    nan_euclidean,
    periodic,
    precomputed,
    sparse_rows,
    sparse_space,
)
from gpuclust._input.arrays import Arrays, on_host, refuse_uncertain_objects
from gpuclust._input.bad_rows import UNCLUSTERED, mend_bad_rows
from gpuclust._input.checks import warn
from gpuclust._input.chunked import gathered
from gpuclust._input.coding import Coding
from gpuclust._input.columns import column_names, sparse_columns_joined
from gpuclust._input.dense import NotFiniteError, Rows, check_widths, read_rows
from gpuclust._input.devices import is_sparse
from gpuclust._input.names import check_column_order
from gpuclust._input.rounding import rounding_in
from gpuclust._input.tensors import imported
from gpuclust._input.transforms import Affine
from gpuclust._input.vectors import read_weights
from gpuclust._space.space import Space

EUCLIDEAN_AFTER_A_MAP = (
    "correlation",
    "cosine",
    "euclidean",
    "haversine",
    "mahalanobis",
    "seuclidean",
    "spearman",
    "sqeuclidean",
)


class Source:
    """X, perhaps a second table Y, and a metric. Making one is cheap; ``space`` and ``spaces`` do the work.

    With ``metric="precomputed"``, X is the matrix, and of Y only the length counts. ``directed`` lets a square matrix
    be non-symmetric, and ``infinite`` lets a matrix hold inf. ``bad_rows`` lets rows of X hold NaN or inf. If Y holds
    a model's rows, ``affine`` and ``coding`` are those of the source of its fit.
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
        infinite: bool = False,
        bad_rows: bool = False,
        affine: Affine | None = None,
        coding: Coding | None = None,
    ) -> None:
        self.arrays = arrays
        self.affine = affine
        """What the metric learned from the rows, once a space is built."""
        self.coding = coding
        """Under Gower, how the cells became the numbers that ``rows`` gives."""
        self.bad_rows: np.ndarray | None = None
        """Per row 0, or -2 for inf and -3 for NaN; or None if all are finite. Such rows hold stand-in values."""
        self.has_unknown_pairs = False
        """Whether X is a matrix that holds inf."""
        self.is_sparse = False
        self._refusal = ""  # What would have been said of those rows.
        self._function = partial(metric, **(options or {})) if callable(metric) else None
        self._named = metrics.Named("callable", {}) if callable(metric) else metrics.resolve(metric, options or {})
        self._tables: list[Rows] = []
        self._matrix: list[Items] = []
        self._rows_of_gaps: list[Array] | None = None

        given = {"X": X} if Y is None else {"X": X, "Y": Y}
        given = {name: imported(gathered(table, name)) for name, table in given.items()}
        for name, table in given.items():
            refuse_uncertain_objects(table, name)
        if self.metric == "precomputed":
            self._read_matrix(given, directed, infinite)
        else:
            self._read_rows(given, bad_rows)

    def _read_matrix(self, given: dict[str, Any], directed: bool, infinite: bool) -> None:
        Y = given.get("Y")
        n_columns = None if Y is None else Y.shape[0] if hasattr(Y, "shape") else len(Y)
        self._matrix, self.has_unknown_pairs = precomputed.read_matrix(
            self.arrays, given["X"], n_columns, directed=directed, infinite=infinite
        )
        self.lengths = [len(items) for items in self._matrix]
        self.dtype = self._matrix[0].dtype
        self.n_features = self.lengths[-1]

    def _read_rows(self, given: dict[str, Any], bad_rows: bool) -> None:
        check_column_order(column_names(given["X"]), column_names(given.get("Y")))
        with_names = next((table for table in given.values() if column_names(table)), None)
        if self.metric in sparse_rows.METRICS:
            given = {name: sparse_columns_joined(table) for name, table in given.items()}
        try:
            self._read_tables(given)
        except NotFiniteError as error:
            if not bad_rows:
                raise
            self._refusal = str(error)
            mended, self.bad_rows = mend_bad_rows(self.arrays, given["X"])
            self._read_tables(given | {"X": mended})
        self.lengths = [len(table.data) for table in self._tables]
        self.dtype = np.result_type(*(table.data.dtype for table in self._tables))
        self.n_features = check_widths([table.data.shape[1] for table in self._tables])
        self._named = metrics.read_options(self.arrays, self._named, self.n_features, with_names)
        self._find_rows_of_gaps(None)

    def _read_tables(self, given: dict[str, Any]) -> None:
        """Each kind of rows has a module, which reads them here and turns them into items in ``_build``."""
        arrays = self.arrays
        metric, options = self._named
        self.is_sparse = any(map(is_sparse, given.values()))
        if self.is_sparse:
            self._tables = [sparse_rows.read_sparse(arrays, table, name, metric) for name, table in given.items()]
        elif metric == "gower":
            self._tables, self.coding, options = gower.read(arrays, given, options, self.coding)
        elif metric == "nan_euclidean":
            self._tables = [nan_euclidean.read(arrays, table, name) for name, table in given.items()]
            options = {"min_present": gaps.read_min_present(options)}
        else:
            self._tables = [read_rows(arrays, table, name) for name, table in given.items()]
        if metric == "haversine":
            for table in given.values():
                haversine.check_column_names(column_names(table))
            options = haversine.read_options(options, self._tables)
        self._named = metrics.Named(metric, options)

    def _find_rows_of_gaps(self, weights: Array | None) -> None:
        if self.metric in gaps.METRICS:
            self._rows_of_gaps = gaps.find_rows_of_gaps(self.arrays.backend, self._tables, self._named.options, weights)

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
        """The metric's options as plain values in the order of the columns, which also suit ``rows``."""
        return self._named.options

    @property
    def rows_of_gaps(self) -> Any:
        """A mask of the rows of X that have too few values to stand for others or link them, or None."""
        return None if self._rows_of_gaps is None else self.arrays.backend.leave(self._rows_of_gaps[0])

    def fit_weights(self, sample_weight: Any, *, whole: bool, signed: bool = False) -> Any:
        """Reads weights as ``read_weights`` does, and gives the rows of gaps the weight 0."""
        xp = self.arrays.xp
        weights = read_weights(self.arrays, sample_weight, len(self), whole=whole, signed=signed)
        if weights is not None:
            self._find_rows_of_gaps(self.arrays.backend.enter(weights))
        if self.rows_of_gaps is None:
            return weights
        takes_part = xp.astype(~self.rows_of_gaps, xp.float64)
        return takes_part if weights is None else weights * takes_part

    def without_bad_rows(self, labels: Any, sample_weight: Any) -> Any:
        """Returns weights that are 0 for the rows with NaN or inf. Those are refused unless they are in no cluster."""
        if self.bad_rows is None:
            return sample_weight
        arrays = self.arrays
        given = np.asarray(on_host(gathered(labels, "labels"))).reshape(-1)
        if len(given) != len(self) or not set(given[self.bad_rows < 0].tolist()) <= set(UNCLUSTERED):
            raise NotFiniteError(self._refusal)
        weights = read_weights(arrays, sample_weight, len(self), whole=False)
        is_finite = arrays.asarray((self.bad_rows == 0).astype(np.float64))
        return is_finite if weights is None else weights * is_finite

    def as_given(self, rows: Any) -> Any:
        """Returns some of ``rows`` as the caller knows them: those of a mixed table as a host array of objects."""
        if self.coding is None or codings.is_identity(self.coding):
            return rows
        return codings.decode(self.arrays.to_host(rows), self.coding)

    def coding_for(self, kept_rows: Any) -> Coding | None:
        """Returns as much of the coding as a model needs that keeps only these of ``rows``."""
        if self.coding is None or codings.is_identity(self.coding) or kept_rows.shape[0] == len(self):
            return self.coding
        every_row = self.arrays.backend.to_host(self._tables[0].data)
        return codings.for_kept_rows(self.coding, every_row, self.arrays.to_host(kept_rows))

    def means(self, space: Space, rows: Any, average: Callable[[Any], Any]) -> Any:
        """Returns ``average(rows)`` for the rows of one of these spaces, as far as a plain mean suits the metric."""
        backend, options = self.arrays.backend, self._named.options

        def native_average(values: Array) -> Array:
            return backend.enter(average(backend.leave(values)))

        if self.metric == "haversine":
            return backend.leave(haversine.positions(backend, backend.enter(average(space.coordinates)), options))
        if self.metric == "periodic":
            return backend.leave(periodic.means(backend, options["period"], backend.enter(rows), native_average))
        if self.metric == "nan_euclidean":
            return backend.leave(nan_euclidean.means(backend, backend.enter(rows), native_average))
        return average(rows)

    def rows(self, subset: Any = None) -> Any:
        """Returns a copy of the validated X, or of some of its rows, for a model to keep; None for a matrix."""
        if not self._tables:
            return None
        backend, data = self.arrays.backend, self._tables[0].data
        if self.is_sparse:
            return data.exported(subset)
        return backend.leave(data.copy() if subset is None else data.take(backend.enter(subset), axis=0))

    def warn_if_distances(self, way_out: str = "Pass metric='precomputed'.") -> None:
        """A precomputed matrix is declared and never guessed, but clustering its rows is seldom meant."""
        if not (self._tables and not self.is_sparse and len(self) == self.n_features > 2):
            return
        backend = self.arrays.backend
        data, extent = self._tables[0]
        rounding = rounding_in(data)
        is_positive = extent.low.min() >= -rounding.entry and extent.high.max() > 0
        has_zero_diagonal = is_positive and float(data.diagonal().max()) <= rounding.root
        if has_zero_diagonal and bool(backend.np.allclose(data[:32], data[:, :32].T, atol=rounding.entry)):
            warn(f"X looks like a distance matrix, but its rows are read as features. {way_out}")

    def space(self, subset: Any = None, weights: Any = None) -> Space:
        """Returns the space of X, or of some of its rows. Their weights enter the variances that a metric estimates."""
        backend = self.arrays.backend
        indices = None if subset is None else backend.enter(subset)
        return self._build(indices, None if weights is None else backend.enter(weights))[0]

    def spaces(self, *, undefined: bool = False) -> tuple[Space, Space | None]:
        """Returns the spaces of X and Y, which can be measured against each other. ``undefined`` allows NaN."""
        first, *rest = self._build(None, None, undefined=undefined)
        return first, rest[0] if rest else None

    def _build(self, subset: Array | None, weights: Array | None, *, undefined: bool = False) -> list[Space]:
        backend, options = self.arrays.backend, self._named.options
        tables = self._tables
        items = self._matrix
        rows_of_gaps = self._rows_of_gaps
        if subset is not None:
            tables = [Rows(table.data.take(subset, axis=0), table.extent) for table in tables]
            items = [part.take(subset) for part in items]
            rows_of_gaps = rows_of_gaps and [mask.take(subset) for mask in rows_of_gaps]
        data = [table.data for table in tables]
        if self.is_sparse:
            return sparse_space.spaces(self.arrays, self._named, data, self.dtype)
        if self._function is not None:
            items = precomputed.called(self.arrays, self._function, data)
        elif self.metric == "gower":
            items, self.affine = gower.build(backend, options, data, weights, self.affine)
            items = gaps.settle_undefined_pairs(items, rows_of_gaps, subset, as_nan=undefined)
        elif self.metric == "haversine":
            items = haversine.build(backend, options, data)
        elif self.metric == "periodic":
            items = periodic.build(backend, options["period"], tables)
        elif self.metric == "nan_euclidean" and any(map(gaps.has_gaps, tables)):
            items = gaps.settle_undefined_pairs(
                nan_euclidean.build(backend, data), rows_of_gaps, subset, as_nan=undefined
            )
        elif self.metric == "nan_euclidean":  # Without gaps it is the Euclidean distance, which prunes.
            items, _ = dense_items.build(backend, metrics.Named("euclidean", {}), tables, None, None)
        elif tables:
            items, self.affine = dense_items.build(backend, self._named, tables, weights, self.affine)
        return [Space(self.arrays, part, self.dtype) for part in items]
