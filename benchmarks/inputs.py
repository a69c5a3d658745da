"""Seeded inputs, built on first use and kept. Rows are in random order, so the first m are a fair sample."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist
from sklearn.datasets import load_iris, load_sample_image


@dataclass(frozen=True, eq=False)
class Input:
    """Labelled rows: `X` and `labels` on the device, `host_X` and `host_labels` in NumPy, `torch_*` for peers."""

    device: Any
    kind: str
    n: int
    d: int
    dtype: str
    make: Callable[[np.random.Generator], tuple[np.ndarray, np.ndarray]]

    @property
    def title(self):
        return f"{self.kind} {self.n:,} x {self.d} {self.dtype}"

    def head(self, n):
        return replace(self, n=min(n, self.n), make=lambda _: (self.host_X[:n], self.host_labels[:n]))

    def load(self):
        """Build the arrays now, so that no measurement includes them."""
        return self.X, self.labels

    @cached_property
    def _host(self):
        X, labels = self.make(np.random.default_rng(0))
        return np.ascontiguousarray(X, dtype=self.dtype), labels

    @property
    def host_X(self):
        return self._host[0]

    @property
    def host_labels(self):
        return self._host[1]

    @cached_property
    def X(self):
        return self.device.asarray(self.host_X)

    @cached_property
    def labels(self):
        return self.device.asarray(self.host_labels)

    @cached_property
    def host_predicted(self):
        """A second labelling, for the external indices: a fifth of the labels drawn again, then all renamed."""
        rng, k = np.random.default_rng(1), self.host_labels.max() + 1
        return rng.permutation(k)[np.where(rng.random(self.n) < 0.2, rng.integers(k, size=self.n), self.host_labels)]

    @cached_property
    def predicted(self):
        return self.device.asarray(self.host_predicted)

    @cached_property
    def torch_X(self):
        import torch

        return torch.from_numpy(self.host_X).cuda()

    @cached_property
    def torch_labels(self):
        import torch

        return torch.from_numpy(self.host_labels).long().cuda()


def _blobs(rng, n, d, k):
    labels = rng.integers(k, size=n)
    return rng.uniform(-10, 10, (k, d))[labels] + rng.normal(size=(n, d)), labels


def _with_labels(X, k=10):
    """Label each row by the nearest of the first k."""
    return X, cdist(X, X[:k]).argmin(axis=1)


@cache
def blobs(device, n, d, dtype="float32", k=10):
    """k centres uniform in [-10, 10], and unit noise."""
    return Input(device, "blobs" if k == 10 else f"{k:,} blobs", n, d, dtype, lambda rng: _blobs(rng, n, d, k))


def large(device):
    """The inputs of the GPU targets: few features, and a moderate number."""
    return blobs(device, 1_000_000, 2), blobs(device, 200_000, 16)


@cache
def iris(device):
    def make(rng):
        X, labels = load_iris(return_X_y=True)
        order = rng.permutation(len(X))
        return X[order], labels[order]

    return Input(device, "iris", 150, 4, "float64", make)


def _gaussian(rng, n, d):
    return _with_labels(rng.normal(size=(n, d)))


def _photo(rng, n, d):
    """Real data of any width: patches of a photograph, a few pixels each."""
    photo, side = load_sample_image("china.jpg"), math.ceil(math.sqrt(d / 3))
    patches = sliding_window_view(photo, (side, side), axis=(0, 1))
    places = rng.choice(size := patches.shape[0] * patches.shape[1], n, replace=n > size)
    return _with_labels(patches[divmod(places, patches.shape[1])].reshape(n, -1)[:, :d])


def _duplicates(rng, n, d):
    X, labels = _blobs(rng, max(n // 20, 50), d, 10)
    rows = rng.integers(len(X), size=n)
    return X[rows], labels[rows]


def _skewed(rng, n, d):
    """Each cluster has half the rows of the one before, and a spread of its own."""
    labels = np.minimum(rng.geometric(0.5, n) - 1, int(math.log2(n)) - 4)
    k = labels.max() + 1
    return rng.uniform(-10, 10, (k, d))[labels] + rng.normal(size=(n, d)) * rng.uniform(0.2, 2, (k, 1))[labels], labels


def _offset(rng, n, d):
    X, labels = _blobs(rng, n, d, 10)
    return X + 10_000, labels


KINDS = {
    "one Gaussian": _gaussian,
    "photo pixels": _photo,
    "duplicates": _duplicates,
    "skewed sizes": _skewed,
    "offset 1e4": _offset,
}


@cache
def of_kind(device, kind, n, d, dtype="float32"):
    return Input(device, kind, n, d, dtype, lambda rng: KINDS[kind](rng, n, d))


@cache
def untuned(device, n):
    """Triples of input, metric and its options that do not flatter pruning, or that leave the fused metrics."""

    def bits(rng):
        labels = rng.integers(10, size=n)
        return rng.random((n, 64)) < rng.random((10, 64))[labels], labels

    plain = blobs(device, n, 16)
    euclidean = [
        of_kind(device, "one Gaussian", n, 16),
        of_kind(device, "photo pixels", n, 3),
        of_kind(device, "duplicates", n, 16),
        of_kind(device, "offset 1e4", n, 16),
        blobs(device, n, 16, k=100),
        blobs(device, n, 16, k=1000),
    ]
    others = [(plain, "manhattan", {}), (plain, "cosine", {})]
    if device.is_gpu:
        euclidean.append(blobs(device, n, 16, "float64"))
    else:
        boolean = Input(device, "bits", n, 64, "bool", bits)
        others += [(plain, "canberra", {}), (plain, "minkowski", {"p": 3}), (boolean, "jaccard", {})]
    return [(data, "euclidean", {}) for data in euclidean] + others
