"""Finds the entries of an approximate matrix of divergences that may be too far off, and computes them exactly.

A few entries of every row and column are computed exactly first. An entry's error is then estimated from the worst
that has been seen in its row or column, and the entry is computed exactly if that is over the tolerance. Each new exact
entry may raise the estimates, so this repeats until no entry is in doubt. It is a measurement, and not a proof.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gpuclust import _progress
from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.structs import Array

TOLERANCE = 0.1
"""The largest error of an entry, as a share of its exact value or of ``FLOOR``, whichever is more."""
FLOOR = 0.1
"""In nats. Like objects lie at about 0, where no relative error could be met."""
N_PROBES = 4
"""Each row and column starts with this many of its lowest entries, and each row with as many evenly spaced ones."""
MARGIN = 2
"""The factor on the worst error that was seen. With 1, a few entries between weather stations were 16% off."""

ExactEntries = Callable[[np.ndarray, np.ndarray], Array]
"""Returns the exact entries at host vectors of rows and columns."""


def correct_entries(
    backend: Backend, matrix: Array, exact_entries: ExactEntries, is_unresolved: np.ndarray, *, has_diagonal: bool
) -> float:
    """Corrects the matrix in place, and returns the largest estimated error of the entries that stay approximate.

    Its entries must not yet be clipped at 0, which would hide their errors. The columns that are ``is_unresolved`` are
    computed exactly. A diagonal is passed over, and left at 0.
    """
    corrector = _Corrector(backend, matrix, exact_entries, is_unresolved)
    if has_diagonal:
        backend.np.fill_diagonal(corrector.is_exact, True)
        backend.np.fill_diagonal(matrix, np.inf)
    probes = _probes(backend, matrix)
    if has_diagonal:
        backend.np.fill_diagonal(matrix, 0)
    corrector.make_exact(*probes)
    while (error := corrector.correct_doubtful()) > TOLERANCE:
        pass
    return error


def _probes(backend: Backend, matrix: Array) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows and columns of distinct entries. The lowest matter most to a clustering."""
    n, m = matrix.shape
    rows = np.arange(n)
    columns = np.arange(m)
    places = []
    for start in range(min(N_PROBES, m)):
        places.append(rows * m + start + N_PROBES * backend.to_host(matrix[:, start::N_PROBES].argmin(axis=1)))
        places.append(rows * m + (rows + (start + 1) * m // (N_PROBES + 1)) % m)
    for start in range(min(N_PROBES, n)):
        places.append((start + N_PROBES * backend.to_host(matrix[start::N_PROBES].argmin(axis=0))) * m + columns)
    return np.divmod(np.unique(np.concatenate(places)), m)


class _Corrector:
    """Errors grow about as the root of an entry, so those of rows and columns are kept divided by that."""

    def __init__(self, backend: Backend, matrix: Array, exact_entries: ExactEntries, is_unresolved: np.ndarray) -> None:
        self.backend = backend
        self.matrix = matrix
        self.exact_entries = exact_entries
        self.is_unresolved = is_unresolved
        self.is_exact = backend.np.zeros(matrix.shape, bool)
        self.row_errors = np.zeros(matrix.shape[0])
        self.column_errors = np.where(is_unresolved, np.inf, 0.0)

    def make_exact(self, rows: np.ndarray, columns: np.ndarray) -> None:
        native = self.backend.np
        order = np.argsort(columns, kind="stable")  # Successive pairs then read the same estimate.
        rows = rows[order]
        columns = columns[order]
        places = native.asarray(rows), native.asarray(columns)
        found = self.matrix[places]
        exact = native.where(self.is_exact[places], found, self.exact_entries(rows, columns))
        self.matrix[places] = exact
        self.is_exact[places] = True
        errors = self.backend.to_host(abs(found - exact) / native.sqrt(native.maximum(found, FLOOR)))
        np.maximum.at(self.column_errors, columns, errors)
        # An unresolved column says nothing about the other entries of a row.
        np.maximum.at(self.row_errors, rows, np.where(self.is_unresolved[columns], 0.0, errors))

    def correct_doubtful(self) -> float:
        """Goes once through the matrix, and returns the largest estimated error that it met, corrected or not."""
        n, m = self.matrix.shape
        step = self.backend.block_length(32 * m)
        largest = 0.0
        for first in _progress.each(range(0, n, step), "corrections"):
            errors = self._estimated_errors(slice(first, first + step))
            worst = float(errors.max())
            if worst > TOLERANCE:
                rows, columns = np.divmod(self.backend.to_host(self.backend.np.flatnonzero(errors > TOLERANCE)), m)
                self.make_exact(first + rows, columns)
            largest = max(largest, worst)
        return largest

    def _estimated_errors(self, rows: slice) -> Array:
        native = self.backend.np
        entries = self.matrix[rows]
        bounds = native.maximum(native.asarray(self.row_errors[rows, None]), native.asarray(self.column_errors))
        bounds *= MARGIN * native.sqrt(native.maximum(entries, FLOOR))
        return native.where(self.is_exact[rows], 0.0, bounds / native.maximum(entries - bounds, FLOOR))
