"""What the host loops of OPTICS and HDBSCAN take and return. These types can be imported without Numba."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Visits(NamedTuple):
    """The order of OPTICS. A row that stands for several is visited twice: as its first copy, and as the others."""

    rows: np.ndarray
    reachability: np.ndarray  # This is float64.
    predecessors: np.ndarray  # The row from which each was reached, or -1.
    first: np.ndarray  # Whether this is the row's first visit.


class Hierarchy(NamedTuple):
    """Single linkage under mutual reachability. Its leaves are *items*: the distinct rows, each with a weight."""

    children: np.ndarray  # The two nodes of each merge, as in a linkage matrix.
    first: np.ndarray  # One end of the spanning tree's edge that makes each merge.
    second: np.ndarray  # Its other end.
    heights: np.ndarray  # Rising float64 lengths of the edges, which are inf between pieces that nothing links.
    cores: np.ndarray  # The core distance of each item.
    weights: np.ndarray | None  # The int64 weight of each item, or None if all are 1.
    items: np.ndarray | None  # The item of each row, or None if no row repeats.


class CondensedTree(NamedTuple):
    """The clusters of a hierarchy. Cluster 0 is the root and its own parent, and parents precede their children.

    A *level* is one over a height, which Campello et al. call lambda. Copies of a row can last to an infinite level.
    """

    parents: np.ndarray
    sizes: np.ndarray  # The weight of each cluster at its birth.
    births: np.ndarray
    deaths: np.ndarray  # The level at which the cluster splits or its last rows leave.
    peaks: np.ndarray  # The highest finite level at which anything leaves the cluster, or else its birth.
    stabilities: np.ndarray  # The weight of the cluster, integrated over the levels of its life.
    owners: np.ndarray  # For each item, the last cluster that held it.
    levels: np.ndarray  # For each item, the level at which it left that cluster.
