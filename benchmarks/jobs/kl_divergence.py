"""The KL matrix of uncertain objects, from the (objects, samples, features) array on. NaN pads ragged objects."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from scipy.stats import cauchy, entropy

from benchmarks.harness import Job, Target, on_a_budget, small_call, speedup
from benchmarks.inputs import Input
from benchmarks.peers import kl_divergence as peers
from benchmarks.reference import require, require_close, to_host, tolerance
from gpuclust.uncertain import UncertainObjects, kl_divergence


def _input(device, kind, n, s, d, dtype, make):
    return Input(device, f"{s:,} {kind} each,", n, d, dtype, lambda rng: (make(rng), np.zeros(n, np.int64)))


@cache
def clouds(device, n, s, d, dtype="float32", apart=1, ragged=False):
    """Gaussian clouds. At ``apart=1`` they all overlap, so that no pair can be skipped."""

    def make(rng):
        X = rng.normal(size=(n, s, d)) * rng.uniform(0.7, 1.4, (n, 1, d)) + apart * rng.uniform(-1, 1, (n, 1, d))
        if ragged:
            X[np.arange(s) >= rng.integers(10, s + 1, (n, 1))] = np.nan
        return X

    kind = "samples at most" if ragged else "samples" if apart == 1 else "tight samples"
    return _input(device, kind, n, s, d, dtype, make)


def with_tight_objects(device):
    """Seven of the objects are a tenth as wide as the rest and far away, where no grid resolves them."""

    def make(_):
        X = clouds(device, 300, 100, 2).host_X.copy()
        X[1:8] = X[1:8] / 10 + 60
        return X

    return _input(device, "samples, seven tight,", 300, 100, 2, "float32", make)


@cache
def categories(device, n, s, d, levels):
    return _input(
        device, f"draws of {levels:,} levels", n, s, d, "float64", lambda rng: rng.integers(levels, size=(n, s, d))
    )


def stations(device):
    """The Australian weather stations with 100 complete days, if the folder in GPUCLUST_TEST_DATA has them."""
    if "GPUCLUST_TEST_DATA" not in os.environ:
        return
    import pandas as pd

    days = pd.read_csv(Path(os.environ["GPUCLUST_TEST_DATA"], "climate", "australia_2020.csv.gz"))
    days = days.dropna().set_index(["station", "date"]).unstack()
    X = days.to_numpy().reshape(len(days), 3, -1).transpose(0, 2, 1)
    X = X[np.isfinite(X[..., 0]).sum(axis=1) >= 100]
    yield _input(device, "Australian days", *X.shape, "float32", lambda _: X)


def _picks(data, count):
    return np.sort(np.random.default_rng(2).choice(data.n, min(count, data.n), replace=False))


def _among(result, picks):
    return to_host(result[picks][:, picks])


def _without(x, is_wild):
    return np.ma.masked_array(x, is_wild & ~is_wild.all(axis=0))


def _units(objects):
    pooled = np.concatenate(objects)
    medians = np.quantile(pooled, 0.5, axis=0, method="lower")
    reach = [100 * np.quantile(gaps[gaps > 0], 0.5, method="lower") for gaps in abs(pooled - medians).T]
    return np.sqrt(np.mean([_without(x, abs(x - medians) > reach).var(axis=0) for x in objects], axis=0))


def _expected(data, picks):
    """The manual's formulas at their defaults, for unweighted objects of like widths whose features all vary."""
    objects = [x[~np.isnan(x).any(axis=1)].astype(np.float64) for x in data.host_X]
    units = _units(objects)

    def mean_log_density(x, own):
        gaps = abs(own - np.median(own, axis=0))
        is_wild = gaps > 30 * np.maximum(np.median(gaps, axis=0), units)
        has_kernel = ~(is_wild & (is_wild.sum(axis=0) == 1)).any(axis=1)
        tame = _without(own, is_wild)
        sigma = np.maximum(tame.std(axis=0).data, 0.1 * units)
        h = 1.06 * sigma * len(own) ** -0.2
        shares = 1 - np.eye(len(x), len(own)) * (x is own)
        shares = has_kernel * shares / shares.sum(axis=1, keepdims=True)
        kernels = logsumexp(-cdist(x / h, own / h, "sqeuclidean") / 2, 1, shares)
        kernels += np.log1p(-1e-6) - np.log(h * np.sqrt(2 * np.pi)).sum()
        return np.logaddexp(kernels, np.log(1e-6) + cauchy.logpdf(x, tame.mean(axis=0).data, sigma).sum(axis=1)).mean()

    cross = np.array([[mean_log_density(objects[i], objects[j]) for j in picks] for i in picks])
    return (cross.diagonal()[:, None] - cross).clip(0)


def _exact(data):
    return kl_divergence(data.X)


def exact(data, target=None, **rivals):
    def check(data, result):
        picks = _picks(data, 4)
        require_close("the matrix", _among(result, picks), _expected(data, picks), tolerance(data), tolerance(data))

    return Job("KL matrix", data, _exact, check, target, rivals)


def approximate(data, target=None):
    def ours(data):
        return kl_divergence(data.X, approximate=True)

    def check(data, result):
        picks = _picks(data, 12)
        expected = _expected(data, picks)
        error = (abs(_among(result, picks) - expected) / np.maximum(expected, 0.1)).max()
        require(error <= 0.1, f"an entry is {error:.1%} off")

    return Job("KL matrix, approximate", data, ours, check, target, baselines={"our exact matrix": _exact})


def discrete(data, target=None, fits_a_table=True):
    def ours(data):
        return kl_divergence(UncertainObjects(data.X, discrete=True))

    def check(data, result):
        picks, (values, codes) = (
            _picks(data, 8),
            np.unique(data.host_X.reshape(-1, data.d), axis=0, return_inverse=True),
        )
        counts = np.array([np.bincount(own, minlength=len(values)) for own in codes.reshape(data.n, -1)[picks]])
        shares = 0.9 * counts / counts.sum(axis=1, keepdims=True) + 0.1 / len(values)
        expected = [entropy(own, shares, axis=1) for own in shares]
        require_close("the matrix", _among(result, picks), expected, tolerance(data), tolerance(data))

    rivals = {"dense product": peers.dense_product} if fits_a_table else {}
    return Job("KL matrix, discrete", data, ours, check, target, rivals)


def within(seconds):
    return Target(f"{seconds:g} s", lambda _: seconds)


def targets(device):
    if device.is_gpu:
        yield exact(clouds(device, 893, 366, 3), speedup(2), JAX=peers.jax_map)
        yield exact(clouds(device, 10_000, 366, 3), within(10))
        yield replace(approximate(clouds(device, 10_000, 366, 3), within(1)), baselines={})
        return
    yield exact(clouds(device, 200, 366, 3), speedup(20), gaussian_kde=peers.kde_loop)
    yield approximate(clouds(device, 600, 366, 3), speedup(8))
    yield approximate(clouds(device, 300, 366, 3))
    yield approximate(with_tight_objects(device))
    for data in stations(device):
        yield exact(data)
        yield approximate(data)


def untuned(device):
    k = 10 if device.is_gpu else 1
    for shape in (1000 * k, 8, 2), (3, 3000 * k, 2), (100 * k, 100, 1), (100 * k, 100, 10), (60 * k, 100, 64):
        yield exact(clouds(device, *shape), speedup(2), JAX=peers.jax_map)
    yield exact(clouds(device, 100 * k, 100, 2, apart=100), speedup(2), JAX=peers.jax_map)
    for data in clouds(device, 100 * k, 100, 3, "float64"), clouds(device, 100 * k, 200, 3, ragged=True):
        yield exact(data) if device.is_gpu else exact(data, speedup(2), gaussian_kde=peers.kde_loop)
    for d in 1, 2, 4:
        yield approximate(clouds(device, 400 * k, 366, d), speedup(2))
    for d, levels in (3, 4), (5, 4), (1, 5000):
        yield discrete(categories(device, 4000 * k, 100, d, levels), speedup(2))
    yield discrete(categories(device, 4000 * k, 100, 1, 10**6), fits_a_table=False)


def everywhere(device):
    yield small_call(exact(clouds(device, 15, 10, 4, "float64")))
    yield small_call(discrete(categories(device, 150, 10, 2, 4)))
    yield on_a_budget(exact(clouds(device, 5000, 20, 3)))
    yield on_a_budget(approximate(clouds(device, 3000, 366, 3)))
    yield on_a_budget(discrete(categories(device, 5000, 100, 1, 10**6)))
