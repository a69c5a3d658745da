"""Cluster generated points by density peaks, judge the result and draw it; on the GPU if there is one."""

import argparse
import importlib.util
import time

import numpy as np

import gpuclust
from gpuclust import metrics, plot


def gpu_module():
    """CuPy, if it is installed and finds a GPU."""
    cupy = importlib.util.find_spec("cupy") and importlib.import_module("cupy")
    return cupy if cupy and cupy.cuda.is_available() else None


def save_picture(X, model, path):
    from matplotlib import pyplot

    figure, (left, right) = pyplot.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    plot.decision_graph(model, ax=left)
    plot.clusters(X, model, ax=right)
    figure.savefig(path)
    print(f"saved {path}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, help="default: 1,000,000 on a GPU and 100,000 on a CPU")
    parser.add_argument("--output", default="first_clustering.png", help="default: %(default)s")
    options, cupy = parser.parse_args(), gpu_module()
    n = options.rows or (1_000_000 if cupy else 100_000)

    rng = np.random.default_rng(0)
    centres = np.array([[0, 0], [9, 1], [4, 8], [-5, 8], [-9, 0], [-4, -8], [5, -8]])
    planted = rng.choice(len(centres), size=n, p=np.arange(4, 11) / 49)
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
    if importlib.util.find_spec("matplotlib"):
        save_picture(X, model, options.output)
    else:
        print('For a picture, run pip install ".[plot]" in your clone of gpuclust.')


if __name__ == "__main__":
    main()
