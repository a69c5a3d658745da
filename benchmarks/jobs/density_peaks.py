"""The whole of `DensityPeaks.fit`, with the default, the Gaussian and the OAS density."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial import cKDTree

import gpuclust
from benchmarks import inputs, peers
from benchmarks.harness import Job, cost_within, growth, memory_within, on_a_budget, small_call, speedup
from benchmarks.jobs import with_metric
from benchmarks.reference import distances_from, pair_distances, require, require_close, sample_rows, to_host, tolerance


def default(data, target=None):
    """The whole fit against the search for the neighbours alone."""
    k = min(64, max(3, round(data.n**0.5)))

    def ours(data):
        return gpuclust.DensityPeaks().fit(data.X)

    def scipy_neighbors(data):
        return cKDTree(data.host_X).query(data.host_X, k + 1, workers=-1)

    def check(data, model):
        rho, parent = to_host(model.rho_), to_host(model.parent_)
        require(np.all(rho[parent] >= rho, where=parent >= 0), "a parent is less dense than its child")
        _check_labels(parent, to_host(model.labels_))
        rows = sample_rows(data)[:16]
        rows = rows[parent[rows] >= 0]
        to_parents = np.linalg.norm(data.host_X[rows].astype(np.float64) - data.host_X[parent[rows]], axis=1)
        require_close("delta", to_host(model.delta_)[rows], to_parents, tolerance(data))
        if data.d <= 3:  # In many features, rho may be that of a projection.
            require_close("rho", rho[rows[:1]], [_neighbor_density(data, rows[0], k)], 1e-3)

    rivals = {} if data.device.is_gpu or data.d > 3 else {f"SciPy's {k} neighbours": scipy_neighbors}
    return Job("DensityPeaks", data, ours, check, target, rivals)


def _neighbor_density(data, row, k):
    """Only the rows in a box around the row are searched, which keeps the check small beside the fit."""
    to_row = np.abs(data.host_X - data.host_X[row]).max(axis=1)
    nearby = data.host_X[np.argpartition(to_row, min(100 * k, data.n - 1))[: 100 * k]].astype(np.float64)
    tree = cKDTree(nearby)
    neighborhood = nearby[tree.query(data.host_X[row], k + 1)[1]]
    plain = -np.log(tree.query(neighborhood, k + 1)[0].sum(axis=1) / k)
    return np.exp(plain[0] + 0.5 * (plain[0] - plain.mean()))


def gaussian(data, target=None, metric="euclidean", **options):
    def ours(data):
        return gpuclust.DensityPeaks(density="gaussian", metric=metric, metric_params=options or None).fit(data.X)

    def check(data, model):
        cutoff = float(model.cutoff_)
        _check_cutoff(cutoff, pair_distances(data, metric, **options), tolerance(data))
        rows = _telling_rows(data, model)
        distances = distances_from(data, rows, metric, **options)
        terms = np.exp(-np.minimum((distances / cutoff) ** 2, 700))  # underflow is slow
        terms[np.arange(len(rows)), rows] = 0
        require_close("rho", model.rho_[rows], terms.sum(axis=1), tolerance(data), atol=1e-30)
        _check_graph(data, model, rows, distances)

    rivals = peers.on(data.device).density_peaks(data, metric, **options)
    return Job(with_metric("DensityPeaks, Gaussian", metric, options), data, ours, check, target, rivals)


def oas(data):
    """The whole fit, delta included, against the neighbour search that its density needs."""
    k = min(64, max(3, round(data.n**0.5)))

    def ours(data):
        return gpuclust.DensityPeaks(density="oas").fit(data.X)

    def search(data):
        return gpuclust.distance.nearest_neighbors(data.X, n_neighbors=k)

    def check(data, model):
        rows = _telling_rows(data, model)
        # Loose, because rounding can swap the last neighbour of one of the many rows that a density draws on.
        require_close("rho", model.rho_[rows[:8]], _oas_density(data, rows[:8], k), 1e-3)
        _check_graph(data, model, rows, distances_from(data, rows))

    return Job("DensityPeaks, OAS", data, ours, check, cost_within(3), baselines={f"our {k} neighbours": search})


def _telling_rows(data, model):
    """A random sample, and the rows that it would miss: the densest, the sparsest and the farthest from a parent."""
    rho = to_host(model.rho_)
    return np.r_[sample_rows(data), rho.argmax(), rho.argmin(), np.argpartition(to_host(model.delta_), -3)[-3:]]


def _check_cutoff(cutoff, sampled, rtol, share=0.02):
    slack = 5 * np.sqrt(share * (1 - share) / len(sampled))  # standard errors
    below, within = np.mean(sampled < cutoff * (1 - rtol)), np.mean(sampled <= cutoff * (1 + rtol))
    require(
        below - slack <= share <= within + slack, f"cutoff_ {cutoff} holds {below:.2%} to {within:.2%} of the pairs"
    )


def _check_graph(data, model, rows, distances):
    """Delta, parents and labels, given the model's densities."""
    rho, delta, parent, labels = map(to_host, (model.rho_, model.delta_, model.parent_, model.labels_))
    for i, distance in zip(rows, distances, strict=True):
        denser = rho > rho[i]
        denser[:i] |= rho[:i] == rho[i]
        if denser.any():
            expected = distance[denser].min()
            require(parent[i] >= 0 and denser[parent[i]], f"the parent of row {i} is not denser")
            require_close(f"the distance from row {i} to its parent", distance[parent[i]], expected, tolerance(data))
        else:
            expected = distance.max()
        require_close(f"delta of row {i}", delta[i], expected, tolerance(data))
    _check_labels(parent, labels)


def _check_labels(parent, labels):
    n_centers = np.count_nonzero((parent < 0) | (labels != labels[parent]))
    require(n_centers == labels.max() + 1, "a row that is no centre has another label than its parent")


def _oas_density(data, rows, k, omega=3.0):
    X, d = data.host_X.astype(np.float64), data.d
    tree = cKDTree(X, leafsize=256, balanced_tree=False, compact_nodes=False)

    @cache
    def local(i):
        """The row's neighbours, its kernel sum, and how one-sided the neighbours are."""
        near = [j for j in tree.query(X[i], k + 1)[1] if j != i][:k]
        v = X[near] - X[i]
        S = np.cov(v, rowvar=False, bias=True)
        t1, t2 = np.trace(S), np.sum(S * S)
        shrinkage = min(1, ((1 - 2 / d) * t2 + t1**2) / ((k + 1 - 2 / d) * (t2 - t1**2 / d)))
        inverse = np.linalg.inv((1 - shrinkage) * S + shrinkage * t1 / d * np.eye(d))
        squares, mean = np.sum(v @ inverse * v, axis=1), v.mean(axis=0)
        return near, np.exp(-2 / d * squares).sum(), min(1, np.sqrt(mean @ inverse @ mean) / np.sqrt(squares).mean())

    return [own + np.mean([local(j)[1] for j in near]) + omega * (1 - side) for near, own, side in map(local, rows)]


def targets(device):
    narrow, wide = inputs.large(device)
    if device.is_gpu:
        yield default(inputs.blobs(device, 100_000, 2))
        yield default(narrow)
        yield gaussian(narrow, speedup(10))
        yield gaussian(wide, speedup(2.5))
        yield oas(narrow)
        yield oas(wide)
        return
    yield default(narrow, speedup(1))
    yield replace(default(inputs.blobs(device, 10_000_000, 2), memory_within(4000)), peers={}, once=True)
    yield gaussian(inputs.blobs(device, 10_000, 16, "float64"), speedup(25))
    yield replace(gaussian(narrow, memory_within(1000)), peers={}, once=True)
    yield oas(inputs.blobs(device, 200_000, 2))
    yield oas(inputs.blobs(device, 20_000, 16))


def untuned(device):
    for data, metric, options in inputs.untuned(device, 100_000 if device.is_gpu else 5_000):
        yield gaussian(data, speedup(2), metric, **options)


def everywhere(device):
    yield small_call(default(inputs.blobs(device, 150, 4, "float64")))
    yield on_a_budget(default(inputs.blobs(device, 200_000, 16)))
    yield growth(default(inputs.blobs(device, 1_000_000, 2)), 15)
    yield small_call(gaussian(inputs.iris(device)))
    yield small_call(oas(inputs.blobs(device, 150, 4, "float64")))  # in iris, tied neighbours decide the density
    yield on_a_budget(gaussian(inputs.blobs(device, 200_000, 16)))
    yield on_a_budget(oas(inputs.blobs(device, 200_000, 16)))
    yield growth(gaussian(inputs.blobs(device, 200_000 if device.is_gpu else 50_000, 16)), 100)
    yield growth(oas(inputs.blobs(device, 1_000_000 if device.is_gpu else 200_000, 2)), 15)
