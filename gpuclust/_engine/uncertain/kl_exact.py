"""The KL divergence between kernel density estimates, exactly.

With C[i, j] the mean log density of object j at the samples of object i, the divergence is max(0, H[i] - C[i, j]).
It takes one exponential for each pair of samples, unless the samples lie on a ``lattice``.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from gpuclust._engine.device.base import Backend
from gpuclust._engine.device.costs import pair_work
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.remote import even_bounds, fill_lines
from gpuclust._engine.uncertain.compiled import compiled_for
from gpuclust._engine.uncertain.kde import LN2, Densities, Pieces, own_log_densities
from gpuclust._engine.uncertain.lattice import lattice_for
from gpuclust._engine.uncertain.samples import Samples


class ExactRoute(NamedTuple):
    """The quickest exact way to C for two sets of objects."""

    backend: Backend
    rows: Densities
    columns: Densities
    at_columns: Callable[[Densities, int, int], Array]  # As `Pieces.at_columns`.
    n_lines: int  # The float64 values of work space that it needs for each column.
    n_pairs: float  # Its time, as a count of pairs of samples that each take an exponential.


def exact_route(backend: Backend, row_samples: Samples, rows: Densities, columns: Densities) -> ExactRoute:
    found = lattice_for(backend, row_samples, columns)
    if found is None:
        pieces = Pieces(backend, rows)
        return ExactRoute(backend, rows, columns, pieces.at_columns, len(pieces), rows.n_points * columns.n_points)
    lattice, n_pairs = found

    def at_columns(columns: Densities, first: int, end: int) -> Array:
        return compiled_for(backend).lattice_density(backend, lattice, columns.estimates, first, end)

    return ExactRoute(backend, rows, columns, at_columns, rows.n_objects, n_pairs)


def fill_divergences(route: ExactRoute, leave_one_out: bool, out: Array) -> None:
    """Fills ``out`` with KL(row || column), a block of columns at a time."""
    backend, rows, columns, at_columns, n_lines, n_pairs = route
    own = own_log_densities(backend, rows, leave_one_out)

    def fill(first: int, end: int, lines: Array) -> None:
        cross = at_columns(columns, first, end)
        cross += columns.estimates.log_norms[first:end]
        backend.np.subtract(own[:, None], cross, out=cross)
        cross *= LN2
        lines[...] = backend.np.maximum(cross, 0.0, out=cross).T

    seconds = n_pairs * pair_work(rows.estimates.d) * backend.seconds_per_work
    bounds = even_bounds(columns.n_objects, backend.block_length(8 * n_lines), seconds)
    fill_lines(backend, fill, bounds, out.T, seconds=seconds, what="divergences")
