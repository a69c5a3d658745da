"""The gap statistic, stability and the description of clusters. R's peers need its packages cluster and fpc.

The cost on either side is proportional to the resamples, so the jobs take few where R is slow.
"""

from dataclasses import replace

import numpy as np

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, speedup
from benchmarks.peers.r import run_r
from benchmarks.reference import require, to_host

N_CLUSTERS = 5

# For each method: our estimator, the arguments of clusterboot, and the number of resamples.
BOOTSTRAPS = {
    "k-means": (gpuclust.KMeans(N_CLUSTERS, n_init=10), f"clustermethod=kmeansCBI, krange={N_CLUSTERS}, runs=10", 100),
    "k-means from one start": (gpuclust.KMeans(N_CLUSTERS), f"clustermethod=kmeansCBI, krange={N_CLUSTERS}", 100),
    "PAM": (gpuclust.KMedoids(N_CLUSTERS), f"clustermethod=claraCBI, k={N_CLUSTERS}", 1),
    "Ward": (
        gpuclust.AgglomerativeClustering(N_CLUSTERS),
        f"clustermethod=hclustCBI, k={N_CLUSTERS}, method='ward.D2', scaling=FALSE",
        5,
    ),
}


def gap(data, n_references=10):
    def ours(data):
        settings = {"score": "gap", "n_resamples": n_references, "random_state": 0}
        return gpuclust.select_n_clusters(gpuclust.KMeans(), data.X, range(1, 9), **settings)

    def check(data, result):
        require(result.n_clusters == N_CLUSTERS, f"it chose {result.n_clusters} clusters")

    call = f"cluster::clusGap(x, kmeans, 8, B={n_references}, d.power=2, iter.max=300, verbose=FALSE)"
    peers = {"R clusGap": lambda data: run_r(f"gaps <- suppressWarnings({call})", data.host_X)}
    return _beside_r(Job(f"gap statistic, {n_references} references", data, ours, check), peers)


def stability(method, data):
    estimator, arguments, n_resamples = BOOTSTRAPS[method]

    def ours(data):
        return gpuclust.selection.stability(estimator, data.X, n_resamples=n_resamples, random_state=0)

    def check(data, result):
        require(to_host(result.jaccard).min() > 0.95, f"planted clusters have the similarities {result.jaccard}")

    script = f"library(fpc); found <- clusterboot(x, B={n_resamples}, multipleboot=TRUE, count=FALSE, {arguments})"
    peers = {"R clusterboot": lambda data: run_r(script, data.host_X)}
    return _beside_r(Job(f"stability of {method}, {n_resamples} resamples", data, ours, check), peers)


def description(data):
    def check(data, result):
        expected = data.host_X[data.host_labels == 0].mean(axis=0, dtype=np.float64)
        require(np.allclose(result.inside[0], expected), "the means of the first cluster differ from NumPy's")

    return Job("describe_clusters", data, lambda data: gpuclust.describe_clusters(data.X, data.labels), check)


def _beside_r(job, peers):
    return job if job.data.device.is_gpu else replace(job, target=speedup(10), peers=peers)


def targets(device):
    data = inputs.blobs(device, 5_000, 8, "float64", k=N_CLUSTERS)
    yield gap(data)
    yield from (stability(method, data) for method in BOOTSTRAPS)
    yield description(inputs.blobs(device, 200_000, 16))
