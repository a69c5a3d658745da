"""How each cluster differs from all other rows, column by column. Time is O(n d log n), and memory O(n + k d).

The *effect* is Cliff's delta (1993): the chance that a row of the cluster exceeds a row outside it, minus the chance of
the reverse. It rests on ranks, so neither units nor outliers change it. For a category it is the difference between two
shares, so numbers and categories can be ranked together.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from gpuclust._input import Arrays

MAX_LEVELS = 30
"""Of a column with more categories, such as names or addresses, only the most typical of each cluster is kept."""


class Groups(NamedTuple):
    """The clusters, on the host."""

    codes: np.ndarray  # The cluster of each row, counted from 0.
    weights: np.ndarray
    sizes: np.ndarray  # The total weight of each cluster.
    is_noise: np.ndarray  # Whether each is a label for rows in no cluster.


class Contrasts(NamedTuple):
    """Host arrays with a row for each cluster and a column for each trait. A mean of no values is NaN."""

    inside: np.ndarray  # The mean or the share in the cluster.
    outside: np.ndarray  # The same among all other rows.
    effects: np.ndarray  # They are 0 if either side has no values.

    @classmethod
    def joined(cls, parts: list[Contrasts]) -> Contrasts:
        return cls(*(np.concatenate(field, axis=1) for field in zip(*parts, strict=True)))

    def take(self, traits: Any) -> Contrasts:
        return Contrasts(*(field[:, traits] for field in self))


def of_numbers(arrays: Arrays, table: Any, groups: Groups) -> tuple[Contrasts, np.ndarray]:
    """Compares a dense table with NaN or inf for gaps, on its device. Also returns the weight behind each mean."""
    xp = arrays.xp
    n_rows, n_columns = table.shape
    codes = arrays.asarray(groups.codes)
    weights = arrays.asarray(groups.weights)

    def totals(columns: Any) -> np.ndarray:
        return arrays.to_host(arrays.group_totals(columns.mT, codes, len(groups.sizes)))

    def compare_block(begin: int, end: int) -> np.ndarray:
        columns = xp.astype(table[:, begin:end].mT, xp.float64)
        is_gap = ~xp.isfinite(columns)
        known_weights = xp.where(is_gap, 0.0, weights)
        ranks = _dense_signed_ranks(arrays, xp.where(is_gap, math.inf, columns), known_weights)
        values = xp.where(is_gap, 0.0, columns)
        return np.stack([totals(known_weights), totals(known_weights * values), totals(known_weights * ranks)])

    known, sums, rank_sums = np.concatenate(arrays.map_blocks(compare_block, n_columns, 160 * n_rows), axis=2)
    return _from_totals(known, sums, rank_sums), known


def of_sparse_numbers(arrays: Arrays, table: Any, groups: Groups) -> Contrasts:
    """Compares a SciPy matrix on the host, in time that depends on its entries and not on its zeros."""
    entries = scipy.sparse.coo_array(table, dtype=np.float64)
    n_columns = entries.shape[1]
    weights = groups.weights[entries.row]
    # One more entry in each column stands for all of its zeros.
    zero_weights = groups.sizes.sum() - np.bincount(entries.col, weights, n_columns)
    columns = np.append(entries.col, np.arange(n_columns))
    values = np.append(entries.data, np.zeros(n_columns))
    order = np.lexsort((values, columns))
    ranks = np.empty(len(order))
    ranks[order] = _signed_ranks(arrays, columns[order], values[order], np.append(weights, zero_weights)[order])
    entry_ranks, zero_ranks = np.split(ranks, [entries.nnz])

    def totals(amounts: np.ndarray) -> np.ndarray:
        cells = groups.codes[entries.row], entries.col
        return scipy.sparse.coo_array((weights * amounts, cells), shape=(len(groups.sizes), n_columns)).toarray()

    sizes = groups.sizes[:, None]
    rank_sums = sizes * zero_ranks + totals(entry_ranks - zero_ranks[entries.col])
    return _from_totals(sizes, totals(entries.data), rank_sums)


def of_categories(positions: np.ndarray, n_levels: int, groups: Groups) -> tuple[Contrasts, np.ndarray, np.ndarray]:
    """Compares one host column that holds positions among its levels, or NaN.

    Also returns which levels were kept, and the weight of each cluster's rows without a gap.
    """
    rows = np.flatnonzero(~np.isnan(positions))
    levels = positions[rows].astype(np.int64)
    cells = groups.codes[rows], levels
    counts = scipy.sparse.csr_array((groups.weights[rows], cells), shape=(len(groups.sizes), n_levels))
    known = counts.sum(axis=1)[:, None]
    kept = np.flatnonzero(counts.sum(axis=0))
    if len(kept) > MAX_LEVELS:
        kept = _most_typical(counts, is_repeated=np.bincount(levels, minlength=n_levels) > 1)
    return of_shares(counts[:, kept].toarray(), known), kept, known


def of_shares(counts: np.ndarray, sizes: np.ndarray) -> Contrasts:
    inside = _divided(counts, sizes)
    outside = _divided(_of_the_others(counts), _of_the_others(sizes))
    return Contrasts(inside, outside, np.nan_to_num(inside - outside))


def _most_typical(counts: Any, is_repeated: np.ndarray) -> np.ndarray:
    """Returns, among the levels that occur more than once, those that some cluster has most in excess of chance."""
    cells = counts.tocoo()
    expected = counts.sum(axis=1)[cells.row] * counts.sum(axis=0)[cells.col] / counts.sum()
    excess = np.where(is_repeated[cells.col], cells.data - expected, 0)
    ranked = np.lexsort((-excess, cells.row))
    best = ranked[np.diff(cells.row[ranked], prepend=-1) > 0]
    return np.unique(cells.col[best[excess[best] > 0]])


def _dense_signed_ranks(arrays: Arrays, columns: Any, weights: Any) -> Any:
    """Applies ``_signed_ranks`` to each line of a (d, n) array."""
    xp = arrays.xp
    n_columns, n_rows = columns.shape
    order = xp.argsort(columns, axis=1, stable=False) + n_rows * arrays.arange(0, n_columns)[:, None]
    order = xp.reshape(order, (-1,))
    values = arrays.take(xp.reshape(columns, (-1,)), order)
    ranks = _signed_ranks(arrays, order // n_rows, values, arrays.take(xp.reshape(weights, (-1,)), order))
    return xp.reshape(arrays.put(ranks, order, ranks), columns.shape)


def _signed_ranks(arrays: Arrays, columns: Any, values: Any, weights: Any) -> Any:
    """For entries sorted by column and value, returns the weight below each in its column minus that above it."""
    xp = arrays.xp
    weight_before = xp.cumulative_sum(weights, include_initial=True)

    def both_ends(is_new: Any) -> Any:
        """Adds the weight before each entry's run to the weight up to the end of that run."""
        is_bound = xp.concat([arrays.full(1, True), is_new, arrays.full(1, True)])
        at_bounds = arrays.take(weight_before, xp.nonzero(is_bound)[0])
        runs = xp.cumulative_sum(xp.astype(is_new, xp.int64), include_initial=True)
        return arrays.take(at_bounds[:-1] + at_bounds[1:], runs)

    is_new_column = columns[1:] != columns[:-1]
    return both_ends(is_new_column | (values[1:] != values[:-1])) - both_ends(is_new_column)


def _from_totals(sizes: np.ndarray, sums: np.ndarray, rank_sums: np.ndarray) -> Contrasts:
    """In a cluster's sum of signed ranks the pairs within it cancel, which leaves the pairs across."""
    other_sizes = _of_the_others(sizes)
    effects = np.nan_to_num(_divided(rank_sums, sizes * other_sizes))
    return Contrasts(_divided(sums, sizes), _divided(_of_the_others(sums), other_sizes), effects.clip(-1, 1))


def _of_the_others(totals: np.ndarray) -> np.ndarray:
    """Adds up the other clusters' totals. Subtracting from the grand total would lose them beside an outlier."""
    others = np.zeros_like(totals)
    others[1:] += np.cumsum(totals[:-1], axis=0)
    others[:-1] += np.cumsum(totals[:0:-1], axis=0)[::-1]
    return others


def _divided(totals: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return np.divide(totals, sizes, out=np.full(totals.shape, np.nan), where=sizes > 0)
