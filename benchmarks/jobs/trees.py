"""The spanning tree and single linkage, DIANA, merging along a graph, and what is read from a tree."""

from dataclasses import replace
from functools import cache

import numpy as np
import scipy.cluster.hierarchy as scipy_hierarchy
import scipy.sparse
import sklearn.cluster
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import pdist

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, growth, memory_within, on_a_budget, small_call, speedup
from benchmarks.jobs import with_metric
from benchmarks.jobs.linkage import awkward, within
from benchmarks.peers.r import run_r
from benchmarks.reference import distances_from, require, require_close, sample_rows, scipy_name, to_host, tolerance
from gpuclust import hierarchy

MATRIX_ROWS = 20_000
"""Up to here, peers that are quadratic in memory or always in time are timed too."""


def _quitefastmst(data):
    from quitefastmst import mst_euclid

    return mst_euclid(data.host_X)


def _fastcluster(data, metric, **options):
    import fastcluster

    return fastcluster.linkage_vector(data.host_X, "single", scipy_name(metric), options.get("p"))


def _r_diana(data):
    run_r("tree <- cluster::diana(x)", data.host_X)


def spanning_tree(data, target=None):
    def check(data, result):
        _check_spanning_tree(data, *map(to_host, result))

    def ours(data):
        return hierarchy.minimum_spanning_tree(data.X)

    return Job("spanning tree", data, ours, check, target, {"quitefastmst": _quitefastmst})


def single(data, target=None, metric="euclidean", **options):
    def check(data, Z):
        edges, lengths = map(to_host, hierarchy.minimum_spanning_tree(data.X, metric, **options))
        _check_spanning_tree(data, edges, lengths, metric, **options)
        require_close("a height", Z[:, 2], lengths, 0)
        require(scipy_hierarchy.is_valid_linkage(to_host(Z)), "SciPy refuses the linkage matrix")

    def ours(data):
        return hierarchy.linkage(data.X, "single", metric, **options)

    peers = {}
    if metric == "euclidean" and (data.d <= 4 or data.n <= MATRIX_ROWS):
        peers["quitefastmst"] = _quitefastmst
    if data.n <= MATRIX_ROWS and not data.device.is_gpu:
        peers["fastcluster"] = lambda data: _fastcluster(data, metric, **options)
    return Job(with_metric("single linkage", metric, options), data, ours, check, target, peers)


def _check_spanning_tree(data, edges, lengths, metric="euclidean", **options):
    """The edges span the rows, and no sampled pair is closer than the tree needs to connect it."""
    rows, slack = sample_rows(data), tolerance(data)
    distances = distances_from(data, rows, metric, **options)
    for row, line in zip(rows, distances, strict=True):
        own = (edges == row).any(axis=1)
        require_close("an edge's length", lengths[own], line[edges[own].sum(axis=1) - row], slack, atol=1e-7)
    for count in data.n - np.geomspace(1, data.n - 1, 8).astype(int):
        graph = scipy.sparse.coo_array((np.ones(count), edges[:count].T), shape=(data.n, data.n))
        n_components, labels = connected_components(graph, directed=False)
        require(n_components == data.n - count, "the edges hold a cycle")
        apart = distances[labels[rows, None] != labels]
        require(apart.min(initial=np.inf) >= lengths[count - 1] * (1 - slack), "a shorter edge was missed")


def diana(data, target=None):
    def check(data, Z):
        require(scipy_hierarchy.is_monotonic(to_host(Z)), "the heights fall")
        farthest = distances_from(data, distances_from(data, sample_rows(data)).argmax(axis=1)).max()
        require(float(Z[-1, 2]) >= farthest * (1 - tolerance(data)), "the top height is not the diameter")
        _check_top_split(data, to_host(hierarchy.cut(Z, 2)))

    return Job("DIANA", data, lambda data: hierarchy.diana(data.X), check, target, {"R": _r_diana})


def diana_to(k, data, target=None):
    def ours(data):
        return gpuclust.DivisiveClustering(k, compute_full_tree=False).fit(data.X)

    def check(data, model):
        require(len(np.unique(to_host(model.labels_))) == k, f"there are not {k} clusters")
        _check_top_split(data, to_host(model.cut(2)))

    return Job(f"DIANA to {k} clusters", data, ours, check, target, once=True)


def _check_top_split(data, labels):
    """One part is the rest, of which no row is closer on average to the splinter group."""
    rows, sizes = sample_rows(data), np.bincount(labels)
    sums, own = distances_from(data, rows) @ np.eye(2)[labels], np.eye(2, dtype=bool)[labels[rows]]
    restless = sums[own] * sizes[1 - labels[rows]] > sums[~own] * (sizes[labels[rows]] - 1) * (1 + tolerance(data))
    require(len(set(labels[rows][restless])) < 2, "the top split stopped too early")


def connected_ward(data, target=None):
    @cache
    def graph():
        neighbors = to_host(gpuclust.distance.nearest_neighbors(data.X, n_neighbors=10)[1])
        ends = np.r_[np.arange(data.n).repeat(10), 1 : data.n], np.r_[neighbors.ravel(), : data.n - 1]  # and a path
        return scipy.sparse.csr_matrix((np.ones(len(ends[0])), ends))

    def theirs(data):
        return sklearn.cluster.AgglomerativeClustering(10, connectivity=graph()).fit_predict(data.host_X)

    def ours(data):
        return gpuclust.AgglomerativeClustering(10, connectivity=graph()).fit_predict(data.X)

    def check(data, labels):
        require_close("a label", labels, theirs(data), 0)

    return Job("Ward with connectivity", data, ours, check, target, {"sklearn": theirs})


def cophenetic(data, target=None):
    tree = cache(lambda: to_host(hierarchy.linkage(data.X)))

    def theirs(data):
        return scipy_hierarchy.cophenet(tree(), pdist(data.host_X))[0]

    def ours(data):
        return hierarchy.cophenetic_correlation(tree(), data.X)

    def check(data, result):
        require_close("the correlation", result, theirs(data), tolerance(data))

    return Job("cophenetic correlation", data, ours, check, target, {"scipy": theirs})


def _genes(device, n, d=64):
    """Thirty groups of unequal size and tightness, like the modules of an expression table."""

    def make(rng):
        groups = rng.choice(30, n, p=rng.dirichlet(np.ones(30)))
        return rng.normal(size=(30, d))[groups] + rng.uniform(0.5, 2, 30)[groups, None] * rng.normal(
            size=(n, d)
        ), groups

    return inputs.Input(device, "genes", n, d, "float64", make)


def leaf_order(data, target=None):
    """Both sides start from the tree and the rows."""
    tree = cache(lambda: to_host(hierarchy.linkage(data.X, "average")))

    def length(Z):
        return np.linalg.norm(np.diff(data.host_X[scipy_hierarchy.leaves_list(Z)], axis=0), axis=1).sum()

    def check(data, Z):
        Z = to_host(Z)
        require_close("a merge", np.sort(Z[:, :2]), tree()[:, :2], 0)
        for row in range(len(Z) - 50, len(Z)):
            swapped = Z.copy()
            swapped[row, :2] = Z[row, 1::-1]
            require(length(Z) <= length(swapped) * (1 + tolerance(data)), "swapping two children shortens the path")

    def ours(data):
        return hierarchy.optimal_leaf_ordering(tree(), data.X)

    peers = {"scipy": lambda data: scipy_hierarchy.optimal_leaf_ordering(tree(), data.host_X)}
    return Job("optimal leaf order", data, ours, check, target, peers)


def dynamic_cut(data, target=None):
    """Both sides start from the rows and build the tree, since R needs its own matrix and tree for the cut."""

    def ours(data):
        return hierarchy.dynamic_cut(hierarchy.linkage(data.X, "average"), data.X)

    def theirs(data):
        cut = "dynamicTreeCut::cutreeDynamic(hclust(d, 'average'), distM = as.matrix(d), verbose = 0)"
        run_r(f"d <- dist(x); labels <- {cut}", data.host_X)

    def check(data, labels):
        sizes = np.bincount(to_host(labels) + 1)[1:]
        require(len(sizes) > 1 and sizes.min() >= 20, "a cluster is below the least size")
        require((np.diff(sizes) <= 0).all(), "the clusters are not numbered by size")

    return Job("tree and dynamic cut", data, ours, check, target, {"R": theirs})


def targets(device):
    if device.is_gpu:
        yield single(inputs.blobs(device, 1_000_000, 3), speedup(5))
        yield single(inputs.blobs(device, 200_000, 16), within(0.39 / 3, "3x cuhc's recorded 0.39 s"))
        yield replace(diana(inputs.blobs(device, 3_000, 16), None), peers={})
    else:
        yield spanning_tree(inputs.blobs(device, 200_000, 3), speedup(1))
        yield diana(inputs.blobs(device, 3_000, 16, "float64"), speedup(20))
        yield leaf_order(_genes(device, 2_500), speedup(20))
        yield dynamic_cut(_genes(device, 5_000), speedup(10))
    yield diana_to(10, inputs.blobs(device, 50_000, 3, "float64"), memory_within(1000))
    for data in awkward(device):
        yield replace(single(data, within(5)), peers={})
        yield replace(diana(data, within(5)), peers={}, once=True)


def untuned(device):
    for data, metric, options in inputs.untuned(device, 100_000 if device.is_gpu else 10_000):
        yield single(data, speedup(2), metric, **options)
    yield cophenetic(inputs.blobs(device, 10_000, 16), speedup(2))
    yield connected_ward(inputs.blobs(device, 10_000, 3, "float64"), speedup(2))


def everywhere(device):
    yield small_call(single(inputs.iris(device)))
    yield small_call(diana(inputs.iris(device)))
    yield on_a_budget(single(inputs.blobs(device, 200_000, 16)))
    yield growth(single(inputs.blobs(device, 1_000_000, 3)), 15)
