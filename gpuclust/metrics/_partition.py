"""A clustering that is ready to be scored: rows without weight, and noise if asked, are gone."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from sklearn.utils import check_random_state

from gpuclust._input import Source, check_choice, check_integer, read_labels, read_weights, warn
from gpuclust._space import Space


class Partition(NamedTuple):
    space: Space
    labels: Any  # from 0, without gaps
    n_clusters: int
    weights: Any  # positive, or None
    sizes: Any  # the total weight of each cluster
    total: float
    rows: Any  # which rows of X these are; None if all

    def weighted_sum(self, values: Any) -> float:
        return float(self.space.xp.sum(values if self.weights is None else values * self.weights))


def read_partition(
    source: Source,
    labels: Any,
    sample_weight: Any,
    noise: str | None,
    *,
    whole_weights: bool = True,
    any_count: bool = False,
    sample: tuple[Any, Any] = (None, None),
) -> Partition:
    """``sample`` is (sample_size, random_state). Unless ``any_count``, there must be 2 to n - 1 clusters."""
    arrays, xp, n = source.arrays, source.arrays.xp, len(source)
    check_choice("noise", noise, (None, "drop", "cluster"))
    codes, n_clusters, noise_code = read_labels(arrays, labels, "labels", n)
    weights = read_weights(arrays, sample_weight, n, whole=whole_weights)
    source.warn_if_distances()

    keep = None if weights is None else weights > 0
    if noise_code is not None and noise == "drop":
        keep = codes != noise_code if keep is None else keep & (codes != noise_code)
    elif noise_code is not None and noise is None:
        warn("labels contains -1, which is scored as one cluster. Say noise='drop' or noise='cluster' to choose.")
    rows = None if keep is None or bool(xp.all(keep)) else xp.nonzero(keep)[0]
    if rows is not None and rows.shape[0] == 0:
        raise ValueError("labels marks every row with weight as noise, so no cluster is left to score.")
    if sample[0] is not None:
        size = check_integer("sample_size", sample[0], 1)
        drawn = arrays.asarray(check_random_state(sample[1]).permutation(n if rows is None else rows.shape[0])[:size])
        rows = drawn if rows is None else arrays.take(rows, drawn)
    if rows is not None:
        distinct, codes = arrays.encode(arrays.take(codes, rows))
        n_clusters, weights = distinct.shape[0], None if weights is None else arrays.take(weights, rows)

    total = float(codes.shape[0] if weights is None else xp.sum(weights))
    if not any_count and not 2 <= n_clusters < max(codes.shape[0], total):
        raise ValueError(
            f"labels gives {n_clusters} cluster(s) for {codes.shape[0]} scored row(s), but an index needs at least 2 "
            "clusters, and one of them with more than one row."
        )
    sizes = arrays.group_sizes(codes, n_clusters, weights)
    return Partition(source.space(rows, weights), codes, n_clusters, weights, sizes, total, rows)


def undefined(index: str) -> float:
    warn(f"The {index} is undefined, because clusters without any spread coincide; returning NaN.", RuntimeWarning)
    return math.nan


def ratio(above: float, below: float, index: str) -> float:
    return above / below if below else math.inf if above else undefined(index)
