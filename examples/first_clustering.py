"""Cluster generated points by density peaks and judge the result, on the GPU if there is one."""

import argparse
import importlib.util
import time

import numpy as np

import gpuclust
from gpuclust import metrics


def gpu_module():
    """CuPy, if it is installed and finds a GPU."""
    cupy = importlib.util.find_spec("cupy") and importlib.import_module("cupy")
    return cupy if cupy and cupy.cuda.is_available() else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="default: 1,000,000 on a GPU and 100,000 on a CPU")
    cupy = gpu_module()
    n = parser.parse_args().rows or (1_000_000 if cupy else 100_000)

    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [9, 1], [4, 8], [-5, 8], [-9, 0], [-4, -8], [5, -8]])
    planted = rng.integers(len(centres), size=n)
    X = (centres[planted] + rng.normal(size=(n, 2))).astype(np.float32)
    X = cupy.asarray(X) if cupy else X
    print(f"{n:,} rows on the {'GPU' if cupy else 'CPU'}; their distance matrix would take {4 * n * n / 1e9:,.1f} GB.")
    print("The first run compiles for some seconds, and later ones reuse that.")

    start = time.perf_counter()
    model = gpuclust.DensityPeaks().fit(X)
    print(f"DensityPeaks found {model.n_clusters_} clusters in {time.perf_counter() - start:.2f} s")

    start = time.perf_counter()
    silhouette = metrics.silhouette_score(X, model.labels_)
    print(f"exact silhouette: {silhouette:.4f}, in {time.perf_counter() - start:.2f} s")
    print(
        f"adjusted Rand index: {metrics.adjusted_rand_score(planted, model.labels_):.4f} against the planted clusters"
    )


if __name__ == "__main__":
    main()
