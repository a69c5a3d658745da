"""From rows of any width to points in a picture."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from gpuclust._input import Arrays, on_host
from gpuclust._input.columns import sparse_columns_joined
from gpuclust._input.dense import read_rows
from gpuclust._input.devices import is_sparse
from gpuclust._input.sparse_rows import read_sparse
from gpuclust._input.tensors import imported

SAMPLE_VALUES = 2**20
"""About this many values choose the directions, in at least 2,000 rows."""


class View:
    """The ``points`` of X on the host, and the ``titles`` of their axes. Up to two features are kept as they are."""

    def __init__(self, arrays: Arrays, X: Any, columns: Any) -> None:
        self.arrays = arrays
        self.directions: np.ndarray | None = None
        rows = self._read(X, "X", keep_sparse=min(getattr(X, "shape", ()), default=0) > 2)
        if is_sparse(rows):
            self._project_sparse(rows)
            return
        n, self.n_features = rows.shape
        if self.n_features > 2:
            self._choose_directions(arrays.to_host(arrays.take(rows, arrays.asarray(_sample(n, self.n_features)))))
        else:
            names = range(self.n_features) if columns is None else columns
            self.titles = [*(name if isinstance(name, str) else f"feature {name}" for name in names), "cluster"][:2]
        self.points = self._places(rows)

    def places(self, rows: Any, name: str) -> np.ndarray:
        """The points of other rows."""
        rows = self._read(rows, name, keep_sparse=self.directions is not None)
        return rows @ self.directions - self.origin @ self.directions if is_sparse(rows) else self._places(rows)

    def _read(self, rows: Any, name: str, *, keep_sparse: bool) -> Any:
        """Dense rows on the device, or sparse ones on the host."""
        if is_sparse(rows := sparse_columns_joined(imported(rows))):
            matrix = on_host(read_sparse(self.arrays, rows, name, "euclidean").data.matrix)
            if keep_sparse:
                return scipy.sparse.csr_array(matrix, dtype=np.float64)
            rows = matrix.toarray()
        return self.arrays.backend.leave(read_rows(self.arrays, rows, name).data)

    def _places(self, rows: Any) -> np.ndarray:
        arrays, xp = self.arrays, self.arrays.xp
        if self.directions is None:
            return arrays.to_host(rows)
        origin, directions = arrays.asarray(self.origin), arrays.asarray(self.directions)
        step, n = arrays.backend.block_length(16 * self.n_features), rows.shape[0]
        blocks = (rows[begin : min(begin + step, n), :] for begin in range(0, n, step))
        return arrays.to_host(xp.concat([(xp.astype(block, xp.float64) - origin) @ directions for block in blocks]))

    def _choose_directions(self, sample: np.ndarray) -> None:
        from sklearn.utils.extmath import randomized_svd

        self.origin = sample.mean(axis=0, dtype=np.float64)
        sample = sample - self.origin
        sample /= np.abs(sample).max() or 1  # squares could overflow or vanish
        _, lengths, directions = randomized_svd(sample, 2, random_state=0, transpose=False)
        self.directions = np.pad(directions, [(0, 2 - len(lengths)), (0, 0)]).T  # one row has one direction
        self.titles = _titles(np.append(lengths, 0)[:2] ** 2 / (np.square(sample).sum() or 1))

    def _project_sparse(self, X: Any) -> None:
        """scikit-learn centres the rows without filling them in."""
        from sklearn.decomposition import PCA

        n, self.n_features = X.shape
        pca = PCA(2, svd_solver="arpack", random_state=0).fit(X[_sample(n, X.nnz // n + 1)])
        self.origin, self.directions, self.titles = pca.mean_, pca.components_.T, _titles(pca.explained_variance_ratio_)
        self.points = pca.transform(X)


def _sample(n: int, values_each: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).choice(n, min(max(SAMPLE_VALUES // values_each, 2000), n), replace=False))


def _titles(shares: np.ndarray) -> list[str]:
    return [f"component {number} ({share:.0%} of the variance)" for number, share in enumerate(shares, 1)]
