"""Clustering uncertain objects. Only UK-means has a peer; the KL methods should add little to their matrix."""

from dataclasses import replace

import numpy as np
import sklearn.cluster

from benchmarks.harness import Job, Target, cost_within, growth, small_call, speedup
from benchmarks.inputs import Input
from benchmarks.reference import require, require_close, to_host
from gpuclust import uncertain
from gpuclust.datasets import make_uncertain
from gpuclust.metrics import adjusted_rand_score

K = 5


def shapes(device, n, dtype="float32"):
    """Clusters that share a mean."""
    return Input(device, "shapes of 100 samples", n, 3, dtype, lambda _: make_uncertain(n, random_state=0))


def places(device, n, d=3, dtype="float64"):
    """Clusters far apart, of objects that overlap within each."""

    def make(rng):
        labels = np.arange(n) % K
        return (30 * labels[:, None] + rng.uniform(-2, 2, (n, d)))[:, None] + rng.normal(size=(n, 100, d)), labels

    return Input(device, "places of 100 samples", n, d, dtype, make)


def _finds_the_clusters(data, model):
    score = adjusted_rand_score(data.host_labels, to_host(model.labels_))
    require(score > 0.95, f"the adjusted Rand index is {score:.3f}")


def fit(model, data, target=None):
    return Job(" ".join(repr(model).split()), data, lambda data: model.fit(data.X), _finds_the_clusters, target)


def by_divergence(model, data):
    matrix = {"kl_divergence": lambda data: uncertain.kl_divergence(data.X)}
    return replace(fit(model, data, cost_within(1.25)), baselines=matrix)


def ukmeans(data):
    def check(data, model):
        _finds_the_clusters(data, model)
        gaps = data.host_X - to_host(model.cluster_centers_)[to_host(model.labels_), None]
        require_close("the cost", model.inertia_, (gaps**2).sum() / gaps.shape[1], 1e-9)

    def on_means(data):
        model = sklearn.cluster.KMeans(K, random_state=0).fit(data.host_X.mean(axis=1))
        return model.labels_, model.inertia_ + data.host_X.var(axis=1).sum()

    job = fit(uncertain.UKMeans(K, random_state=0), data, speedup(2))
    return replace(job, check=check, peers={"sklearn KMeans on NumPy's moments": on_means})


def targets(device):
    n, within = (20_000, 3) if device.is_gpu else (5000, 30)
    for estimator, settings in [
        (uncertain.FDBSCAN, {"eps": 8}),
        (uncertain.FDBSCAN, {"n_clusters": K}),
        (uncertain.FOPTICS, {"n_clusters": K}),
    ]:
        yield fit(estimator(**settings, random_state=0), places(device, n), Target(f"{within} s", lambda _: within))
    data = shapes(device, 5000 if device.is_gpu else 500)
    for model in uncertain.KMedoidsKL(K), uncertain.DBSCANKL(n_clusters=K):
        yield by_divergence(model, data)
    yield by_divergence(uncertain.OPTICSKL(n_clusters=K, cluster_method="xi"), data)
    yield replace(by_divergence(uncertain.KMedoidsKL(), data), target=None)  # nine runs of PAM
    yield ukmeans(places(device, 50_000))


def untuned(device):
    data = places(device, 10_000 if device.is_gpu else 2000, 32, "float32")
    yield fit(uncertain.FDBSCAN(n_clusters=K, min_samples=50, random_state=0), data)
    yield ukmeans(data)


def everywhere(device):
    yield small_call(ukmeans(places(device, 150)))
    yield growth(fit(uncertain.FDBSCAN(n_clusters=K), places(device, 20_000 if device.is_gpu else 5000)), 100)
