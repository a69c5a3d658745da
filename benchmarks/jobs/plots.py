"""Each plot, from the call to the saved file. Models are fitted beforehand; the peers are the usual recipes."""

import io
from functools import cache, partial

import numpy as np
from scipy.cluster import hierarchy

import gpuclust
from benchmarks import inputs
from benchmarks.harness import Job, Target
from benchmarks.reference import require, to_host
from gpuclust import plot

IN_SECONDS = Target("5 s", lambda rival_seconds: 5)
MAX_FILE_BYTES = 2_000_000


@cache
def _model(data, kind):
    models = {
        "peaks": gpuclust.DensityPeaks(10, density="oas", n_neighbors=10),
        "tree": gpuclust.AgglomerativeClustering(10),
        "optics": gpuclust.OPTICS(min_samples=10, cluster_method="dbscan", eps=0.05),
    }
    return models[kind].fit(data.X)


@cache
def _values(data):
    """Stand-ins for the silhouettes, which take quadratic time and have jobs of their own."""
    return data.device.asarray(2 * np.random.default_rng(0).beta(8, 2, data.n) - 1)


def _scatter_rows(data, ax):
    ax.scatter(*data.host_X[:, :2].T, c=data.host_labels, s=6, linewidths=0, rasterized=True)


def _scatter_peaks(data, ax):
    model = _model(data, "peaks")
    ax.scatter(to_host(model.rho_), to_host(model.delta_), c=to_host(model.labels_), s=6, linewidths=0, rasterized=True)


def _scipy_dendrogram(data, ax):
    hierarchy.dendrogram(to_host(_model(data, "tree").linkage_matrix_), 30, "lastp", ax=ax)


def _dots_of_reachability(data, ax):
    model = _model(data, "optics")
    heights, labels = (to_host(values[model.ordering_]) for values in (model.reachability_, model.labels_))
    ax.scatter(np.arange(data.n), heights, c=labels, s=6, linewidths=0, rasterized=True)


PLOTS = {
    "clusters": (lambda data, ax: plot.clusters(data.X, data.labels, ax=ax), {"matplotlib scatter": _scatter_rows}),
    "decision_graph": (
        lambda data, ax: plot.decision_graph(_model(data, "peaks"), ax=ax),
        {"matplotlib scatter": _scatter_peaks},
    ),
    "ranked_gamma": (lambda data, ax: plot.ranked_gamma(_model(data, "peaks"), ax=ax), {}),
    "dendrogram": (lambda data, ax: plot.dendrogram(_model(data, "tree"), ax=ax), {"scipy": _scipy_dendrogram}),
    "reachability": (
        lambda data, ax: plot.reachability(_model(data, "optics"), ax=ax),
        {"matplotlib scatter": _dots_of_reachability},
    ),
    "silhouette": (lambda data, ax: plot.silhouette(data.X, data.labels, values=_values(data), ax=ax), {}),
}


def _saved(draw, extension, data):
    from matplotlib.figure import Figure

    figure, file = Figure(layout="constrained"), io.BytesIO()
    draw(data, figure.subplots())
    figure.savefig(file, format=extension)
    return figure.axes[0], file.tell()


def _check(data, result):
    ax, size = result
    require(ax.has_data() and ax.get_xlabel() and ax.get_ylabel(), "the plot is empty, or an axis has no label")
    require(size < MAX_FILE_BYTES, f"the file has {size:,} bytes")


def picture(name, data, extension):
    """The peers draw the same whatever the format, so they are timed for one."""
    draw, recipes = PLOTS[name]
    peers = {peer: partial(_saved, recipe, extension) for peer, recipe in recipes.items() if extension == "png"}
    return Job(f"plot.{name} as {extension}", data, partial(_saved, draw, extension), _check, IN_SECONDS, peers)


def targets(device):
    for name in PLOTS:
        for extension in "png", "pdf", "svg":
            yield picture(name, inputs.blobs(device, 1_000_000, 2), extension)


def untuned(device):
    yield picture("clusters", inputs.blobs(device, 1_000_000, 16, k=1000), "png")
    yield picture("clusters", inputs.blobs(device, 100_000, 768), "png")
