"""The state of an agglomeration, as ``cpu/clusters.py`` and ``kernels/linkage/clusters.cuh`` see it.

Pairs of clusters are ordered by their cost, and then by a *key*: the higher of their two tags, then the lower. Tags are
the item numbers scrambled, so that a run of equal costs does not become a chain in which each merge waits for the last.
A union keeps the higher tag. It therefore never precedes both of its parts, and every order of merging mutual nearest
pairs builds the same tree from the same costs, ties included.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gpuclust._engine.device.structs import Doubles, Int32s, Int64s, Reals

METHODS = ("complete", "average", "weighted", "ward", "centroid", "median")
COMPLETE, AVERAGE, WEIGHTED, WARD, CENTROID, MEDIAN = range(6)
"""From ``WARD`` on, a method measures between centres. From ``CENTROID`` on, its heights can fall."""

SQUARES, MAGNITUDES, LARGEST_MAGNITUDE = range(3)
"""What a norm makes of the differences, in the order of ``sweep.metrics.NORMS``."""

NO_PAIR = 2**63 - 1
"""The key, or the label, that stands for no partner. It loses every tie."""

LIMIT_SLACK = 1 + 1 / 128
"""Rounded centres only rule out a pair whose bound exceeds the best cost by this factor, far above their error."""

VARIANCE_SLACK = 1 + 2.0**-20
"""A limit from which variances are taken is raised by this factor first, which covers their rounding to float32."""

SMALLEST_SCALE = 2.0**-64
"""Below this, a cluster's scale is folded into its members' shares, long before it can underflow."""


class Merges(NamedTuple):
    """Host vectors in the order of the linkage matrix: any one item of either cluster, and the height."""

    first: np.ndarray
    second: np.ndarray
    heights: np.ndarray


class Clusters(NamedTuple):
    """A cluster lives in a *slot*, and is *named* after its item with the highest tag.

    The cost of a pair is a raw value over the sum of its two ``inverses``. From ``WARD`` on, that value is the squared
    distance between the centres. Before, it is the largest or the mean distance between the members.

    The mean *squared* distance between the members of two clusters is that between their centres plus both variances.
    So with ``adds_variances``, average and weighted linkage measure between centres too.

    A centre is its name's point plus an offset, which keeps it accurate however far it lies from zero. Sweeps read a
    rounded copy, and only to rule pairs out: under a norm, no cost is below what the centres' distance gives.
    """

    # These are indexed by slot.
    names: Int32s
    inverses: Reals  # 1/2; for Ward over the weight; with `adds_variances` the negated variance; -inf in an empty slot
    centres: Reals  # [slot][feature]: the rounded centre, less `origin`
    # These are indexed by name.
    points: Reals
    offsets: Doubles
    weights: Doubles
    variances: Doubles  # the mean squared distance from the members to the centre, kept up only if `adds_variances`
    tags: Int32s
    sizes: Int32s
    parents: Int32s  # the cluster that absorbed this one, or -1
    heights: Doubles  # the cost of its latest merge, raised to that of any merge below
    ranks: Int64s  # the order among merges of equal height, children first; from CENTROID on, the order of all
    scales: Doubles  # a factor of its members' shares, so that a union need not visit those of the part that names it
    # These are indexed by item, and kept up only if `lists_members`.
    next_members: Int32s  # a list starts at the name, and ends in -1
    owners: Int32s  # the name of its cluster
    places: Int32s  # its number among the members of that cluster
    shares: Doubles  # its part in the cluster's means, once multiplied by the scale
    origin: Doubles
    n_features: int  # 0 where there are no centres
    method: int
    norm: int
    root: int  # whether the distances between members are the roots of raw ones
    lists_members: int
    adds_variances: int
