"""HDBSCAN, what is read from it, and DBCV, straight from their definitions: dense, in float64, and slow."""

from dataclasses import dataclass, field

import numpy as np

from tests.support import dense_trees


@dataclass(eq=False)
class Cluster:
    rows: np.ndarray
    birth_height: float
    parent: "Cluster | None"
    children: list = field(default_factory=list)
    left_at: dict = field(default_factory=dict)  # The level at which each row leaves it, alone or within a child.

    @property
    def birth(self):
        return 1 / self.birth_height

    @property
    def death(self):
        return max(self.left_at.values())

    @property
    def peak(self):
        return max([self.birth, *(level for level in self.left_at.values() if level < np.inf)])

    def lineage(self):
        return [self, *(self.parent.lineage() if self.parent else [])]

    def subtree(self):
        return [self, *(below for child in self.children for below in child.subtree())]


def inverse(height):
    return 1 / height if height else np.inf


class PlainHDBSCAN:
    """Removes all the edges of one length at once, longest first (Campello et al.). D may hold inf."""

    def __init__(
        self,
        D,
        min_cluster_size=5,
        min_samples=None,
        alpha=1.0,
        cluster_selection_method="eom",
        cluster_selection_epsilon=0.0,
        allow_single_cluster=False,
        max_cluster_size=None,
    ):
        self.D, self.alpha, self.min_size = D, alpha, min_cluster_size
        self.min_samples = min_samples or min_cluster_size
        self.cores = np.sort(D)[:, self.min_samples - 1]
        self.mutual = np.maximum(D / alpha, np.maximum(self.cores, self.cores[:, None]))
        self.linked_at = self.mutual  # This becomes the least radius at which some path links two rows.
        for via in range(len(D)):
            self.linked_at = np.minimum(self.linked_at, np.maximum(self.linked_at[via], self.linked_at[:, via, None]))
        self.levels, self.owners = np.zeros(len(D)), [None] * len(D)
        self.root = self._grow(Cluster(np.arange(len(D)), np.inf, None))
        with_root = allow_single_cluster and len(D) >= min_cluster_size
        if cluster_selection_method == "eom":
            chosen = self._most_stable(self.root, max_cluster_size or np.inf, with_root)[1]
        else:
            chosen = [cluster for cluster in self.root.subtree()[1:] if not cluster.children]
        heirs = {self._heir(cluster, cluster_selection_epsilon, with_root) for cluster in chosen}
        self.chosen = [c for c in self.root.subtree() if c in heirs and not heirs & set(c.lineage()[1:])]
        self.root_entry = inverse(cluster_selection_epsilon) if cluster_selection_epsilon else self.root.death
        self.labels_, self.probabilities_ = self.place(np.arange(len(D)), self.levels)

    def _grow(self, cluster):
        rows = cluster.rows
        while len(rows):
            linked_at = self.linked_at[np.ix_(rows, rows)]
            height = linked_at.max()
            parts = ((linked_at < height) | np.eye(len(rows), dtype=bool)).argmax(axis=1)
            large = [rows[parts == part] for part in np.flatnonzero(np.bincount(parts) >= self.min_size)]
            staying = large[0] if len(large) == 1 else rows[:0]
            for row in np.setdiff1d(rows, staying):
                cluster.left_at[row] = self.levels[row] = inverse(height)
                self.owners[row] = cluster
            if len(large) > 1:
                cluster.children = [self._grow(Cluster(part, height, cluster)) for part in large]
            rows = staying
        return cluster

    def _most_stable(self, cluster, max_size, with_root):
        below = [self._most_stable(child, max_size, with_root) for child in cluster.children]
        theirs = sum(stability for stability, _ in below)
        own = sum(level - cluster.birth for level in cluster.left_at.values())
        size = len(cluster.rows) if cluster.parent else sum(len(child.rows) for child in cluster.children)
        if (cluster.parent or with_root) and size <= max_size and (own >= theirs or np.isclose(own, theirs, 1e-12, 0)):
            return own, [cluster]
        return theirs, [chosen for _, clusters in below for chosen in clusters]

    def _heir(self, cluster, epsilon, with_root):
        if cluster.birth_height >= epsilon:
            return cluster
        return next(
            c for c in cluster.lineage() if c.birth_height > epsilon or (c.parent is self.root and not with_root)
        )

    def place(self, anchors, levels):
        """Returns the labels and strengths of rows that hang on these anchors up to these levels."""
        labels, strengths = np.full(len(anchors), -1), np.zeros(len(anchors))
        for row, (anchor, level) in enumerate(zip(anchors, levels, strict=True)):
            for label, cluster in enumerate(self.chosen):
                if anchor in cluster.rows and level > cluster.birth and (cluster.parent or level >= self.root_entry):
                    labels[row] = label
                    strengths[row] = 1 if level >= cluster.peak else level / cluster.peak
        return labels, strengths

    def attach(self, new):
        """Returns the anchors and levels of new rows, from their distances to the fitted ones."""
        own_cores = np.sort(new)[:, self.min_samples - 1 : self.min_samples]
        reach = np.maximum(np.maximum(new / self.alpha, self.cores), own_cores)
        anchors = np.lexsort((new, reach))[:, 0]
        return anchors, np.minimum(1 / reach.min(axis=1), self.levels[anchors])

    def outlier_scores(self):
        peaks = [max(below.peak for below in owner.subtree()) for owner in self.owners]
        return 1 - np.minimum(self.levels / peaks, 1)

    def persistence(self):
        top = max(cluster.peak for cluster in self.root.subtree())
        return [np.mean([min((level - c.birth) / top, 1) for level in c.left_at.values()]) for c in self.chosen]

    def exemplars(self):
        leaves = [[leaf for leaf in cluster.subtree() if not leaf.children] for cluster in self.chosen]
        return [sorted(r for leaf in some for r in leaf.rows if self.levels[r] == leaf.death) for some in leaves]

    def memberships(self, distances, anchors, levels):
        table, exemplars = [], self.exemplars()
        for line, anchor, level, label in zip(distances, anchors, levels, self.place(anchors, levels)[0], strict=True):
            owner = self.owners[anchor]
            partings = np.array([min(level, _parting(owner, cluster)) for cluster in self.chosen])
            gaps = np.array([line[rows].min() for rows in exemplars])
            shares = (1 / gaps if gaps.all() else gaps == 0) * np.exp(np.exp(-owner.peak / partings))
            closest = [_parting(owner, cluster) for cluster in self.chosen]
            peak = max(c.peak for c, parting in zip(self.chosen, closest, strict=True) if parting == max(closest))
            shares *= min(partings.max() / peak, 1) / shares.sum()
            if label >= 0:
                shares[[label, shares.argmax()]] = shares[[shares.argmax(), label]]
            table.append(shares)
        return np.array(table)


def _parting(first, second):
    if first in second.lineage() or second in first.lineage():
        return np.inf
    return next(cluster for cluster in first.lineage() if cluster in second.lineage()).death


def dbcv(D, labels, n_features):
    """Returns the index and each cluster's score, for clusters of several rows without copies."""
    nodes, sparseness, cores = [], [], np.zeros(len(D))
    for label in range(labels.max() + 1):
        (rows,) = np.nonzero(labels == label)
        for row in rows:
            logs = -n_features * np.log(D[row, rows[rows != row]])
            cores[row] = np.exp((np.log(len(logs)) - np.logaddexp.reduce(logs)) / n_features)
        rows = rows[np.argsort(cores[rows], kind="stable")]
        mutual = np.maximum(D[np.ix_(rows, rows)], np.maximum(cores[rows], cores[rows, None]))
        edges = np.asarray(dense_trees.spanning_tree(mutual))
        is_inner = np.bincount(edges.ravel()) > (len(rows) > 2)
        inner_edges = edges[is_inner[edges].all(axis=1)]
        sparseness.append(mutual[tuple((inner_edges if len(inner_edges) else edges).T)].max())
        nodes.append(rows[is_inner])
    mutual = np.maximum(D, np.maximum(cores, cores[:, None]))
    gaps = [min(mutual[np.ix_(own, other)].min() for other in nodes if other is not own) for own in nodes]
    scores = np.subtract(gaps, sparseness) / np.maximum(gaps, sparseness)
    return scores[labels[labels >= 0]].sum() / len(D), scores
