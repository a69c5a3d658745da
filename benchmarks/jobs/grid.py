"""Every call across sizes, widths, precisions, metrics, cluster counts and kinds of data.

All combinations would take days. So each call meets every pair of size and width once, and the other factors turn
through their values at different rates, each call from another start. The report ends with the worst cells.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import scipy.cluster.hierarchy
from sklearn.neighbors import NearestNeighbors

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, Target, small_call
from benchmarks.jobs import (
    dbscan,
    density_peaks,
    distance,
    kmeans,
    kmedoids,
    linkage,
    reachability,
    silhouette,
    trees,
    validity,
    with_metric,
)
from benchmarks.reference import distances_from, require, require_close, sample_rows, to_host, tolerance

WIDTHS = 2, 16, 128, 768
METRICS = "euclidean", "manhattan", "cosine"
SMALL, MIDDLE = 150, 10_000
MOST_VALUES = 16_000_000
PLAIN_WORK = 2e9
"""Rows squared times features that a peer without a matrix product gets through in a few seconds."""
HOPELESS_WHEN_WIDE = "scipy cdist", "scipy cKDTree", "quitefastmst", "sklearn, elkan"


class Cell(NamedTuple):
    data: inputs.Input
    metric: str
    k: int


class Call(NamedTuple):
    """``rows`` are the most that the peers can take, with 2 features and with more."""

    job: Callable[[Cell], Job]
    rows: tuple[int, int]
    any_metric: bool = True
    quadratic: bool = True
    peer_has_products: bool = True


def _linkage(method, cell):
    if method == "single":
        job = trees.single(cell.data, metric=cell.metric)
    else:
        job = linkage.tree(cell.data, method, metric=cell.metric)
    if cell.data.d > 16 or (cell.metric == "cosine" and cell.data.n <= MIDDLE):
        return linkage.against_a_matrix(job, method, cell.metric)
    return job


def _predict(estimator, cell):
    """The label of the nearest fitted row, which a user of the peers would get from a neighbour search."""
    fitted = cell.data.head(min(cell.data.n // 2, MIDDLE))

    @cache
    def models():
        model = estimator(cell.k, metric=cell.metric).fit(fitted.X)
        rows = to_host(getattr(model, "medoid_indices_", np.arange(fitted.n)))
        search = NearestNeighbors(n_neighbors=1, metric=cell.metric, n_jobs=-1)
        return model, rows, search.fit(fitted.host_X[rows]), to_host(model.labels_)[rows]

    def theirs(data):
        *_, search, labels = models()
        return labels[search.kneighbors(data.host_X, return_distance=False)[:, 0]]

    def check(data, result):
        (_, rows, _, labels), sample = models(), sample_rows(data)
        distances = distances_from(data, sample, cell.metric)[:, rows]
        own = np.where(labels == to_host(result)[sample, None], distances, np.inf).min(axis=1)
        require_close("the distance to a row's cluster", own, distances.min(axis=1), tolerance(data), 1e-7)

    name = with_metric(f"{estimator.__name__}.predict, k={cell.k}", cell.metric, {})
    return Job(name, cell.data, lambda data: models()[0].predict(data.X), check, peers={"sklearn": theirs})


def _cut(cell):
    tree = cache(lambda: gpuclust.hierarchy.linkage(cell.data.X, "ward"))

    def theirs(data):
        return scipy.cluster.hierarchy.fcluster(to_host(tree()), cell.k, "maxclust")

    def check(data, result):
        labels = to_host(result)
        require(len(np.unique(labels)) == cell.k, f"there are not {cell.k} clusters")
        require(len(set(zip(labels, theirs(data), strict=True))) == cell.k, "a cluster straddles two of SciPy's")

    ours = lambda data: gpuclust.hierarchy.cut(tree(), cell.k)  # noqa: E731
    return Job(f"cut, k={cell.k}", cell.data, ours, check, peers={"scipy": theirs})


def _linear(job):
    return Call(job, (1_000_000, 400_000), any_metric=False, quadratic=False)


CALLS = [
    Call(lambda c: distance.matrix(c.data), (15_000, 15_000), any_metric=False),
    Call(lambda c: distance.neighbors(c.data, k=c.k, metric=c.metric), (200_000, 20_000)),
    Call(lambda c: silhouette.score(c.data, metric=c.metric), (20_000, 20_000)),
    Call(lambda c: density_peaks.gaussian(c.data, metric=c.metric), (5_000, 5_000), peer_has_products=False),
    Call(lambda c: kmedoids.fit(c.data, k=c.k, metric=c.metric), (15_000, 15_000)),
    Call(lambda c: dbscan.fit(c.data, None, metric=c.metric), (200_000, 20_000)),
    Call(lambda c: reachability.optics(c.data, metric=c.metric), (1_000, 1_000), peer_has_products=False),
    Call(lambda c: reachability.hdbscan(c.data, metric=c.metric), (200_000, 10_000), peer_has_products=False),
    Call(partial(_linkage, "single"), (200_000, 15_000)),
    Call(partial(_linkage, "average"), (15_000, 15_000)),
    Call(partial(_linkage, "complete"), (10_000, 10_000)),
    Call(partial(_linkage, "ward"), (15_000, 15_000), any_metric=False),
    Call(partial(_linkage, "centroid"), (10_000, 10_000), any_metric=False),
    Call(lambda c: trees.diana(c.data), (1_000, 1_000), any_metric=False),
    Call(lambda c: trees.cophenetic(c.data), (10_000, 10_000), any_metric=False, peer_has_products=False),
    Call(lambda c: validity.evaluate(c.data), (10_000, 10_000), any_metric=False),
    Call(partial(_predict, gpuclust.KMedoids), (400_000, 100_000), quadratic=False),
    Call(partial(_predict, gpuclust.DensityPeaks), (200_000, 30_000)),
    Call(_cut, (200_000, 10_000), any_metric=False),
    _linear(lambda c: kmeans.iterations(c.data, k=c.k)),
    _linear(lambda c: kmeans.defaults(c.data, k=c.k)),
    _linear(lambda c: kmeans.predict(c.data, k=c.k)),
    _linear(lambda c: validity.linear("calinski_harabasz_score", c.data)),
    _linear(lambda c: validity.linear("davies_bouldin_score", c.data)),
]


def _most_rows(call, d, metric):
    most = min(call.rows[d > 2 or metric == "cosine"], MOST_VALUES // d)
    if call.quadratic and d > 2 and (metric == "manhattan" or not call.peer_has_products):
        return min(most, int(round(math.sqrt(PLAIN_WORK / d), -2)))
    return most


def _target(d):
    factor = 2 if d <= 128 else 1
    return Target(f"{factor}x or 5 ms", lambda rival_seconds: max(rival_seconds / factor, 5e-3))


def grid(device):
    for start, call in enumerate(CALLS):
        seen = set()
        for place, (size, d) in enumerate(product((SMALL, MIDDLE, math.inf), WIDTHS)):
            turn = start + place
            metric = METRICS[turn % 3] if call.any_metric else "euclidean"
            n = min(size, _most_rows(call, d, metric))
            if (n, d) in seen or (size > MIDDLE and n <= MIDDLE):
                continue
            seen.add((n, d))
            kind, dtype = list(inputs.KINDS)[turn % 5], ("float32", "float64")[(turn + place // 4) % 2]
            k = (3, 12)[turn // 2 % 2] if n == SMALL else (5, 100)[(turn // 2 + place // 4) % 2]
            job = call.job(Cell(inputs.of_kind(device, kind, n, d, dtype), metric, k))
            peers = {name: peer for name, peer in job.peers.items() if d <= 16 or name not in HOPELESS_WHEN_WIDE}
            job = replace(job, target=_target(d), peers=peers)
            yield small_call(job) if n == SMALL else job
