"""From rows of any width to points in a picture."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse

from gpuclust._input import Arrays, on_host
from gpuclust._input.bad_rows import mend_bad_rows
from gpuclust._input.columns import sparse_columns_joined
from gpuclust._input.dense import NotFiniteError, read_rows
from gpuclust._input.devices import is_sparse
from gpuclust._input.sparse_rows import read_sparse
from gpuclust._input.tensors import imported
from gpuclust.plot._limits import MAX_SQUEEZE, MIN_POINTS, TAIL

SAMPLE_VALUES = 2**20
"""About this many values choose the directions of a projection."""
MIN_SAMPLE_ROWS = 2000


class View:
    """The ``points`` of X on the host, and the ``titles`` of their axes.

    Up to two features are kept as they are. More are projected on the first two principal components of X, or of the
    rows ``guide`` if those span a plane. If some rows hold NaN or inf, ``is_placed`` marks the others.
    """

    def __init__(self, arrays: Arrays, X: Any, columns: Any, guide: Any = None) -> None:
        self.arrays = arrays
        self.directions: np.ndarray | None = None
        self.is_placed: np.ndarray | None = None
        keep_sparse = min(getattr(X, "shape", ()), default=0) > 2
        try:
            rows = self._read(X, "X", keep_sparse=keep_sparse)
        except NotFiniteError:
            mended, bad_rows = mend_bad_rows(arrays, sparse_columns_joined(imported(X)))
            if bad_rows.all():
                raise
            self.is_placed = bad_rows == 0
            rows = self._read(mended, "X", keep_sparse=keep_sparse)
        self.n_features = rows.shape[1]
        if is_sparse(rows):
            self._choose_sparse_directions(rows)
        elif self.n_features > 2:
            self._choose_directions(rows if guide is None or guide.shape[0] < 3 else guide)
        else:
            names = range(self.n_features) if columns is None else columns
            self.titles = [name if isinstance(name, str) else f"feature {name}" for name in names]
            if self.n_features == 1:
                self.titles.append("cluster")
        self.points = self._project(rows)

    def places(self, rows: Any, name: str) -> np.ndarray:
        """Returns the points of other rows."""
        return self._project(self._read(rows, name, keep_sparse=self.directions is not None))

    def _read(self, rows: Any, name: str, *, keep_sparse: bool) -> Any:
        """Returns dense rows on the device, or sparse ones on the host."""
        rows = sparse_columns_joined(imported(rows))
        if is_sparse(rows):
            matrix = on_host(read_sparse(self.arrays, rows, name, "euclidean").data.matrix)
            if keep_sparse:
                return scipy.sparse.csr_array(matrix, dtype=np.float64)
            rows = matrix.toarray()
        return self.arrays.backend.leave(read_rows(self.arrays, rows, name).data)

    def _project(self, rows: Any) -> np.ndarray:
        arrays = self.arrays
        xp = arrays.xp
        if self.directions is None:
            return arrays.to_host(rows)
        if is_sparse(rows):  # Centring them first would fill them in.
            return rows @ self.directions - self.origin @ self.directions
        origin = arrays.asarray(self.origin)
        directions = arrays.asarray(self.directions)
        n = rows.shape[0]
        step = arrays.backend.block_length(16 * self.n_features)
        blocks = (rows[begin : min(begin + step, n), :] for begin in range(0, n, step))
        return arrays.to_host(xp.concat([(xp.astype(block, xp.float64) - origin) @ directions for block in blocks]))

    def _choose_directions(self, rows: Any) -> None:
        from sklearn.utils.extmath import randomized_svd

        chosen = self.arrays.asarray(_sample(rows.shape[0], self.n_features))
        sample = self.arrays.to_host(self.arrays.take(rows, chosen))
        middle = np.median(sample[:: max(len(sample) // 100, 1)], axis=0)
        sample = sample[_is_near(np.abs(sample - middle).max(axis=1))]
        self.origin = sample.mean(axis=0, dtype=np.float64)
        sample = sample - self.origin
        sample /= np.abs(sample).max() or 1  # Squares could otherwise overflow or vanish.
        _, lengths, directions = randomized_svd(sample, 2, random_state=0, transpose=False)
        missing = 2 - len(lengths)  # One row has only one direction.
        self.directions = np.pad(directions, [(0, missing), (0, 0)]).T
        self.titles = _titles(np.pad(lengths, (0, missing)) ** 2 / (np.square(sample).sum() or 1))

    def _choose_sparse_directions(self, rows: Any) -> None:
        from sklearn.decomposition import PCA

        n = rows.shape[0]
        sample = rows[_sample(n, rows.nnz // n + 1)]
        sample = sample[_is_near(abs(sample).max(axis=1).toarray().ravel())]
        pca = PCA(2, svd_solver="arpack", random_state=0).fit(sample)
        self.origin = pca.mean_
        self.directions = pca.components_.T
        self.titles = _titles(pca.explained_variance_ratio_)


def _sample(n_rows: int, values_each: int) -> np.ndarray:
    size = min(max(SAMPLE_VALUES // values_each, MIN_SAMPLE_ROWS), n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def _is_near(distances: np.ndarray) -> np.ndarray:
    """Tells which rows may choose the directions. A far outlier would claim one of the two for itself."""
    reach = np.quantile(distances, 1 - TAIL, method="lower")
    if len(distances) < MIN_POINTS or reach == 0:
        return np.ones(len(distances), bool)
    return distances / MAX_SQUEEZE <= reach


def _titles(shares: np.ndarray) -> list[str]:
    return [f"component {number} ({share:.0%} of the variance)" for number, share in enumerate(shares, 1)]
