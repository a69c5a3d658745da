"""A minimum spanning tree for each of many clusters, under mutual reachability, in rounds that all clusters share.

These are Borůvka's rounds, with edges in the order of ``reductions/spanning.py``. Unlike those, they keep no lists of
neighbours: DBCV's core distances reach past so many neighbours that a short list would settle few edges. In each round
every component takes its lightest edge, except the largest of each cluster, which waits for the others to join it.

An item is known by its *place* in the sweep's order, and a component by the place of its root. An item's *key* is its
index among the given items.
"""

from __future__ import annotations

import math

import numpy as np

from gpuclust import _progress
from gpuclust._engine.density.reducers import NearestInCluster
from gpuclust._engine.device.structs import Array
from gpuclust._engine.device.vectors import group_minima
from gpuclust._engine.peaks.neighbor_graph import follow_to_roots
from gpuclust._engine.reductions.reducers import MUTUAL, Nearest
from gpuclust._engine.sweep.contract import NO_KEY
from gpuclust._engine.sweep.items import Items, Tree
from gpuclust._engine.sweep.pairs import Pairs, can_prune, inverse
from gpuclust._engine.sweep.sweep import Sweep, affordable_slices

PROBE_STEP = 64
"""One item in this many searches first, to give its component a bound that closes most boxes. It is a guess."""


def cluster_trees(items: Items, raw_cores: Array, clusters: Array) -> tuple[Array, Array, Array]:
    """Returns the int64 lower and higher ends of all edges, and their raw lengths. ``clusters`` rise from 0."""
    rounds = _Rounds(items, raw_cores, clusters)
    n_edges = len(items) - rounds.n_clusters

    def progress() -> float:
        """Each round divides the missing edges by a like factor, so their logarithm falls evenly."""
        return -math.log(1 - rounds.n_edges / (n_edges + 1))

    with _progress.stage("spanning trees", progress, math.log(n_edges + 1)):
        while rounds.n_edges < n_edges:
            rounds.grow()
    has_edge = rounds.tree_words >= 0
    words = rounds.tree_words[has_edge]
    return words // len(items), words % len(items), rounds.tree_raws[has_edge]


def own_cluster_windows(sweep: Sweep, row_clusters: Array, column_clusters: Array) -> Array:
    """Returns for each group of rows the span of the columns in its rows' clusters. Both vectors rise."""
    native = sweep.np
    begins = native.searchsorted(column_clusters, row_clusters.take(sweep.row_bounds[:-1]))
    ends = native.searchsorted(column_clusters, row_clusters.take(sweep.last_rows()), side="right")
    return native.stack([begins, ends], axis=1).astype(np.int32)


def _tree_by_cluster(items: Items, clusters: Array) -> Tree:
    """Returns boxes over the items sorted by cluster, and within each cluster as in the k-d order of all."""
    native = items.backend.np
    spatial = items.tree.order
    tree = Tree(items, spatial.take(native.argsort(clusters.take(spatial), kind="stable")), items.tree.axes)
    lows = tree.boxes[..., 0].reshape(-1, 2, items.n_features)
    with np.errstate(invalid="ignore"):  # Empty boxes lie at infinity, and any axis will do for them.
        tree.axes = (lows[:, 1] - lows[:, 0]).argmax(axis=1).astype(np.int32)
    return tree


class _Rounds:
    """The components so far, and the edges that made them. Every vector has an entry for each place."""

    def __init__(self, items: Items, raw_cores: Array, clusters: Array) -> None:
        self.backend = items.backend
        native = self.backend.np
        n = len(items)
        self.clusters = clusters
        self.n_clusters = int(clusters[-1]) + 1
        typical_size = int((self.backend.group_counts(clusters, self.n_clusters) ** 2).sum()) // n
        self.tree = _tree_by_cluster(items, clusters) if can_prune(typical_size, items) else None
        self.items = items if self.tree is None else self.tree.items
        self.own_places = native.arange(n)
        self.keys = self.own_places if self.tree is None else self.tree.order.astype(np.int64)
        self.places = inverse(items, self.keys)
        self.cores = raw_cores.take(self.keys)
        self.labels = self.own_places
        # Each item's lightest edge out of its component. Once that edge lies inside, its length is still a floor.
        self.ends = self.own_places.copy()
        self.raws = self.cores.copy()
        # A root that joins another component keeps the edge by which it did, as its *word*: lower key * n + higher.
        self.tree_words = native.full(n, -1)
        self.tree_raws = native.zeros(n)
        self.n_edges = 0

    def grow(self) -> None:
        """Runs one round."""
        native = self.backend.np
        takes_edge = self.labels != self._largest_components().take(self.clusters)
        rows = self._in_doubt(takes_edge)
        n_searching_components = len(self.items) - self.n_edges - self.n_clusters
        if len(rows) > 4 * PROBE_STEP * n_searching_components:
            self._search(rows[::PROBE_STEP].copy())
            rows = self._in_doubt(takes_edge)
        if len(rows):
            self._search(rows)
        self._join(native.flatnonzero(takes_edge & self._has_edge() & (self.raws == self._lightest())))

    def _largest_components(self) -> Array:
        """Returns the root of each cluster's largest component. Of equally large ones, it is the lowest."""
        sizes = self.backend.group_counts(self.labels, len(self.items))
        largest_sizes = -group_minima(self.backend, -sizes, self.clusters, self.n_clusters)
        roots = self.backend.np.where(sizes == largest_sizes.take(self.clusters), self.own_places, np.inf)
        return group_minima(self.backend, roots, self.clusters, self.n_clusters)

    def _in_doubt(self, takes_edge: Array) -> Array:
        """Returns the items that may have a lighter edge than their component knows."""
        return self.backend.np.flatnonzero(takes_edge & ~self._has_edge() & (self.raws <= self._lightest()))

    def _has_edge(self) -> Array:
        """Tells for each item whether its known edge still leads out of its component."""
        return self.labels.take(self.ends) != self.labels

    def _lightest(self) -> Array:
        """Returns for each item the raw length of the lightest known edge out of its component, or inf."""
        known = self.backend.np.where(self._has_edge(), self.raws, np.inf)
        return group_minima(self.backend, known, self.labels, len(known)).take(self.labels)

    def _search(self, rows: Array) -> None:
        """Finds each row's lightest edge out of its component, if it is no longer than the component's."""
        native = self.backend.np
        pairs = Pairs(self.items.take(rows), self.items, tree=self.tree)
        sweep = Sweep(NearestInCluster, pairs, max_slices=affordable_slices(len(rows)))
        row_clusters = self.clusters.take(rows)
        sweep.windows = own_cluster_windows(sweep, row_clusters, self.clusters)
        keys, labels = sweep.padded(self.keys, np.int32), sweep.padded(self.labels, np.int32)
        cores = sweep.padded(self.cores, np.float64)
        nearest = Nearest(
            keys=keys,
            row_tags=sweep.padded(self.labels.take(rows), np.int32),
            column_tags=labels,
            key_ranges=sweep.node_ranges(keys),
            tag_ranges=sweep.node_ranges(labels),
            best=sweep.per_slice(np.inf, np.float64),
            best_keys=sweep.per_slice(NO_KEY, np.int32),
            radius=float(np.finfo(np.float64).max),
            rule=MUTUAL,
            flat=0,
            row_cores=sweep.padded(self.cores.take(rows), np.float64),
            column_cores=cores,
            core_ranges=sweep.node_ranges(cores),
        )
        raws, found = nearest.best[:, : len(rows)], nearest.best_keys[:, : len(rows)]
        raws[:] = self._lightest().take(rows)
        sweep.run(NearestInCluster(nearest, *(sweep.padded(each, np.int32) for each in (row_clusters, self.clusters))))
        least = raws.min(axis=0)
        found = native.where(raws == least, found, NO_KEY).min(axis=0)
        self.raws[rows] = least
        self.ends[rows] = native.where(found == NO_KEY, rows, self.places.take(found % len(self.items)))

    def _join(self, starts: Array) -> None:
        """Each component takes the first of the equally light edges that begin at its items among ``starts``."""
        native = self.backend.np
        n = len(self.items)
        if len(starts) == 0:
            raise ValueError("Some distances between the rows of X overflow; change the metric's options.")
        ends = self.ends.take(starts)
        first_keys, second_keys = self.keys.take(starts), self.keys.take(ends)
        words = native.minimum(first_keys, second_keys) * n + native.maximum(first_keys, second_keys)
        roots, targets = self.labels.take(starts), self.labels.take(ends)
        chosen = native.full(n, n * n, np.uint64)
        native.minimum.at(chosen, roots, words.view(np.uint64))
        chosen = chosen.view(np.int64)
        # Of two components that choose the same edge, the lower stays a root.
        gives_way = (chosen.take(targets) != words) | (targets < roots)
        joins = native.flatnonzero((chosen.take(roots) == words) & gives_way)
        roots = roots.take(joins)
        self.tree_words[roots] = words.take(joins)
        self.tree_raws[roots] = self.raws.take(starts.take(joins))
        self.n_edges += len(joins)
        parents = self.labels.copy()
        parents[roots] = targets.take(joins)
        self.labels = follow_to_roots(self.backend, parents)
