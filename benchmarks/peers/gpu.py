"""GPU peers, on PyTorch tensors that are already on the device.

Every doubt goes to the peer. It does only the quadratic part of a job; it is given the cut-off distance; it counts a
row among its own k neighbours; and PyTorch and flashlib may use matrix products that lose digits.
"""

import os
import shutil
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import reference

BLOCK_PAIRS = 2**30  # distances that a PyTorch form holds at a time
MAX_BLOCKED_ROWS = 200_000  # beyond this the PyTorch forms take many seconds and PyKeOps is far ahead
MAX_FUSED_NEIGHBORS = 128  # PyKeOps and flashlib keep each row's list in its thread


def distance_matrix(data):
    def cdist(data):
        import torch

        return torch.cdist(data.torch_X, data.torch_X)

    return {"torch.cdist": cdist}


def neighbors(data, k, metric):
    def keops(data):
        return _keops_keys(data.torch_X, data.torch_X, metric).Kmin_argKmin(k, dim=1)

    def flashlib(data):
        from flashlib import flash_knn

        return flash_knn(data.torch_X, data.torch_X, k)

    def blocks(data):
        return [block.topk(k, largest=False) for block in _torch_blocks(data.torch_X, metric)]

    peers = {}
    if k <= MAX_FUSED_NEIGHBORS:
        peers["PyKeOps"] = keops
        if metric == "euclidean" and data.d >= 16 and data.dtype == "float32":  # it pads narrower rows to 16
            peers["flashlib"] = flashlib
    if _suits_blocks(data, metric):
        peers["torch"] = blocks
    return peers


def density_peaks(data, metric):
    def keops(data):
        lazy, X, cutoff = _lazy_tensor(), data.torch_X, _cutoff(data, metric)
        if metric == "cosine":
            squares = (_keops_keys(X, X, metric) * (1 / cutoff)).square()
        else:
            scaled = X / cutoff
            keys = _keops_keys(scaled, scaled, metric)
            squares = keys if metric == "euclidean" else keys.square()
        rho = (-squares).exp().sum(1)[:, 0] - 1
        not_denser = (lazy(rho[:, None, None]) - lazy(rho[None, :, None])).step()
        return rho, (_keops_keys(X, X, metric) + not_denser * 1e30).min_argmin(1)

    return {"PyKeOps": keops}


def silhouette(data, metric):
    """The sum of distances from each row to each cluster."""

    def keops(data):
        import torch

        X, sums = data.torch_X, []
        for cluster in range(int(data.torch_labels.max()) + 1):
            members = X[data.torch_labels == cluster]
            if len(members):
                keys = _keops_keys(X, members, metric)
                sums.append((keys.sqrt() if metric == "euclidean" else keys).sum(1))
        return torch.cat(sums, 1)

    def blocks(data):
        import torch

        members = torch.nn.functional.one_hot(data.torch_labels).to(data.torch_X.dtype)
        return torch.cat([block @ members for block in _torch_blocks(data.torch_X, metric)])

    return {"PyKeOps": keops, "torch": blocks} if _suits_blocks(data, metric) else {"PyKeOps": keops}


@cache
def _cutoff(data, metric):
    return float(np.quantile(reference.pair_distances(data, metric), 0.02))


def _suits_blocks(data, metric):
    return metric != "manhattan" and data.n <= MAX_BLOCKED_ROWS  # no matrix product gives Manhattan distances


def _unit_rows(X):
    return X / X.norm(dim=1, keepdim=True)


def _torch_blocks(X, metric):
    import torch

    if metric == "cosine":
        X = _unit_rows(X)
    for part in X.split(BLOCK_PAIRS // len(X)):
        yield torch.addmm(X.new_ones(1), part, X.T, alpha=-1) if metric == "cosine" else torch.cdist(part, X)


def _keops_keys(X, Y, metric):
    """The symbolic matrix of distances; Euclidean ones are squared."""
    lazy = _lazy_tensor()
    if metric == "cosine":
        return 1 - (lazy(_unit_rows(X)[:, None]) | lazy(_unit_rows(Y)[None]))
    rows, columns = lazy(X[:, None]), lazy(Y[None])
    return rows.sqdist(columns) if metric == "euclidean" else (rows - columns).abs().sum(-1)


def _lazy_tensor():
    found = _import_keops()
    if isinstance(found, Exception):
        raise found
    return found


@cache
def _import_keops():
    """PyKeOps's LazyTensor, or the reason why not: the import runs a C++ compiler, so it is tried only once."""
    os.environ.setdefault("KEOPS_VERBOSE", "0")
    os.environ.setdefault("PYKEOPS_VERBOSE", "0")
    if nvcc := shutil.which("nvcc"):
        toolkit = Path(nvcc).resolve().parents[1]
        if (toolkit / "include" / "nvrtc.h").exists():
            os.environ.setdefault("CUDA_PATH", str(toolkit))
            # It links with -lcuda, and in a container the driver may come without that unversioned name.
            folders = [os.environ.get("LIBRARY_PATH"), str(toolkit / "lib64"), str(toolkit / "lib64" / "stubs")]
            os.environ["LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    try:
        import pykeops
        from pykeops.torch import LazyTensor
    except Exception as error:
        return error
    return LazyTensor if pykeops.config.gpu_available else RuntimeError("PyKeOps found no CUDA toolkit; set CUDA_PATH")
