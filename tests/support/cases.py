"""All the algorithms in one table. A line here puts one through the tests of properties, odd input and hard use."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pytest
import scipy.sparse
from array_api_compat import array_namespace, is_cupy_array
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone

from gpuclust import (
    DBSCAN,
    HDBSCAN,
    OPTICS,
    AgglomerativeClustering,
    DensityPeaks,
    DivisiveClustering,
    KMeans,
    KMedoids,
    metrics,
)
from gpuclust._input import on_host
from gpuclust.distance import nearest_neighbors
from gpuclust.hierarchy import cophenetic_correlation, linkage, minimum_spanning_tree
from gpuclust.uncertain import DBSCANKL, FDBSCAN, FOPTICS, OPTICSKL, KMedoidsKL, UKMeans, kl_divergence
from tests.support import dense
from tests.support.datasets import blobs
from tests.support.dense_trees import by_first_row

TRAITS = {
    "shuffle": "the order of rows decides nothing",
    "weights": "takes whole weights as repeated rows",
    "metric": "takes any metric",
    "matrix": "takes a precomputed matrix",
    "array": "reads the rows as they are given",
    "boxes": "has a pruned sweep",
    "units": "rows may be moved and scaled",
    "constant": "a constant column changes nothing",
    "finite": "refuses NaN",
    "points": "equal rows cost nothing",
    "bulk": "takes long, and much memory, on many rows of noise",
}
"""What the shared tests may ask of a case, unless it ``lacks`` it."""


class Case(NamedTuple):
    """Results are named, each with the power of the data's scale that it carries. ``labels_`` is always compared."""

    subject: BaseEstimator | Callable[..., dict[str, Any]]  # a function takes X, and `metric` and `sample_weight`
    by_row: dict[str, int] = {}  # noqa: RUF012
    overall: dict[str, int] = {}  # noqa: RUF012
    lengths: tuple[str, ...] = ()  # the parameters that are distances
    lacks: tuple[str, ...] = ()
    form: Callable[[Any, float], Any] = lambda X, scale: X  # the subject's input, from rows and their scale
    many: int = 80_000  # rows that take long, and fit the memory

    def run(self, X, weights=None, *, scale=1.0, **params):
        """The results as NumPy arrays. ``scale`` says by what X has been multiplied."""
        return self.run_formed(self.form(X, scale), weights, scale=scale, **params)

    def run_formed(self, X, weights=None, *, scale=1.0, **params):
        if isinstance(self.subject, BaseEstimator):
            params |= {name: getattr(self.subject, name) * scale for name in self.lengths}
            found = vars(clone(self.subject).set_params(**params).fit(X, sample_weight=weights))
            if "linkage_matrix_" in found:  # less the merges of copies
                found = found | {"heights": np.trim_zeros(on_host(found["linkage_matrix_"])[:, 2], "f")}
        else:
            found = self.subject(X, **params, **({} if weights is None else {"sample_weight": weights}))
        names = ["labels_"] * ("labels_" in found) + [*self.by_row, *self.overall]
        return {name: np.asarray(on_host(found[name])) for name in names}

    def at(self, results, rows):
        """The results for these rows."""
        return {name: value if name in self.overall else value[rows] for name, value in results.items()}

    def scaled(self, results, scale):
        powers = self.by_row | self.overall
        with np.errstate(over="ignore", under="ignore"):
            return results | {name: results[name] * np.float64(scale) ** power for name, power in powers.items()}


def assert_close(found, expected, dtype=np.float64):
    """Equal but for rounding in this precision, and for the names of clusters."""
    tolerance = dense.TOLERANCE[dtype]
    for name, value in expected.items():
        if name == "labels_":
            assert_array_equal(*(by_first_row(np.r_[-1, labels]) for labels in (found[name], value)))
        else:  # some results are differences, whose error is relative to the largest
            size = np.abs(value[np.isfinite(value)]).max(initial=0)
            assert_allclose(found[name], value, rtol=tolerance, atol=tolerance * size / 10, err_msg=name)


def points(n, d=2, *, seed=0, dtype=np.float64):
    """Clusters without ties. They lie on a fine grid, so that moving them by millions rounds nothing in float64."""
    return (np.round(blobs(n, d, 4, seed=seed)[0] * 2**26) / 2**26).astype(dtype)


def _neighbors(X, **params):
    return {"distances": nearest_neighbors(X, n_neighbors=5, **params)[0]}


def _spanning_tree(X, **params):
    return {"lengths": minimum_spanning_tree(X, **params)[1]}


def _cophenetic(X, **params):
    return {"correlation": cophenetic_correlation(linkage(X, **params), X, **params)}


def _indices(X, sample_weight=None, **params):
    """Of clusters that follow the rows through every change that the tests make."""
    params |= {"sample_weight": sample_weight}
    labels = AgglomerativeClustering(4, linkage="complete", metric=params.get("metric", "euclidean"))
    labels = labels.fit(X, sample_weight=sample_weight).labels_
    return metrics.evaluate(X, labels, **params) | {"samples": metrics.silhouette_samples(X, labels, **params)}


def _tree(method, lacks=()):
    return Case(AgglomerativeClustering(4, linkage=method), overall={"heights": 1}, lacks=lacks)


def _medoids(method, lacks=()):
    return Case(KMedoids(4, method=method, sample_size=60, random_state=0), overall={"inertia_": 1}, lacks=lacks)


def wide_rows(X, scale):
    return array_namespace(X).concat([X] * 24, axis=1)


def _sparse_rows(X, scale):
    if not is_cupy_array(X):
        return scipy.sparse.csr_array(on_host(X))
    from cupyx.scipy.sparse import csr_matrix

    return csr_matrix(X)


def _clouds(X, scale):
    """Four samples about each row, in steps along its first and last feature that round nothing."""
    xp, (n, d) = array_namespace(X), X.shape
    steps = np.zeros((4, d))
    steps[:, [0, -1]] = np.array([[-2, 1], [2, -1], [1, 3], [-1, -3]]) * scale / 4
    return xp.reshape(X, (n, 1, d)) + xp.asarray(steps, dtype=X.dtype, device=X.device)


def _divergences(X, **params):
    return {"totals": on_host(kl_divergence(X, **params)).sum(axis=1)}


def _in_form(form, case, *lacks):
    return case._replace(form=form, lacks=(*case.lacks, "metric", "matrix", "array", *lacks))


def _uncertain(subject, *lacks, many=5000, **results):
    return _in_form(_clouds, Case(subject, **results, many=many), "boxes", "finite", "points", *lacks)


PEAKS = {"rho_": 0, "delta_": 1}
CENTROID_INDICES = {"calinski_harabasz": 0, "davies_bouldin": 0, "dunn_centroid": 0, "inertia": 2}
CASES = {
    "default peaks": Case(DensityPeaks(4), {"delta_": 1}),
    "gaussian peaks": Case(DensityPeaks(4, percent=5), PEAKS, {"cutoff_": 1}),
    "counted peaks": Case(DensityPeaks(4, density="cutoff", percent=5), PEAKS, {"cutoff_": 1}, lacks=("shuffle",)),
    "oas peaks": Case(DensityPeaks(4, density="oas", n_neighbors=5), PEAKS, lacks=("matrix", "constant")),
    "dbscan": Case(DBSCAN(0.4, min_samples=3), lengths=("eps",)),
    "optics": Case(OPTICS(), {"core_distances_": 1, "reachability_": 1}, lacks=("shuffle",)),
    "hdbscan": Case(HDBSCAN(), {"probabilities_": 0}, lacks=("finite",)),
    "kmeans": Case(KMeans(4, random_state=0), overall={"inertia_": 2}, lacks=("shuffle", "metric", "matrix")),
    "pam": _medoids("pam"),
    **{method: _medoids(method, ("shuffle", "weights")) for method in ("fasterpam", "randomized", "clara")},
    **{method: _tree(method) for method in ("single", "complete", "average", "weighted")},
    **{method: _tree(method, ("metric",)) for method in ("ward", "centroid", "median")},
    "diana": Case(DivisiveClustering(4), overall={"heights": 1}),
    "neighbors": Case(_neighbors, {"distances": 1}, lacks=("weights",)),
    "spanning tree": Case(_spanning_tree, overall={"lengths": 1}, lacks=("weights",)),
    "cophenetic": Case(_cophenetic, overall={"correlation": 0}, lacks=("weights",)),
    "pair indices": Case(_indices, {"samples": 0}, {"silhouette": 0, "dunn": 0, "dunn_average": 0}),
    "centroid indices": Case(_indices, overall=CENTROID_INDICES, lacks=("metric", "matrix")),
    "gower": Case(
        AgglomerativeClustering(4, linkage="average", metric="gower"),
        overall={"heights": 0},
        lacks=("metric", "matrix", "boxes", "constant", "finite"),
    ),
}
ON_THE_GLOBE = DBSCAN(0.007, min_samples=3, metric="haversine", metric_params={"degrees": True})
BY_WORLDS = {"min_samples": 3, "n_draws": 4, "random_state": 0}
CASES |= {
    # The noise of the tests of hard use is wide already.
    **{f"wide {name}": _in_form(wide_rows, CASES[name], "bulk") for name in ("neighbors", "kmeans")},
    **{f"sparse {name}": _in_form(_sparse_rows, CASES[name], "boxes") for name in ("gaussian peaks", "kmeans", "pam")},
    "haversine": _in_form(lambda X, scale: X[:, :2], Case(ON_THE_GLOBE, lengths=("eps",)), "units", "constant", "bulk"),
    "kl divergence": _uncertain(_divergences, "weights", by_row={"totals": 0}),
    "ukmeans": _uncertain(UKMeans(4, random_state=0), "shuffle", many=80_000),
    "kmedoids kl": _uncertain(KMedoidsKL(4, leave_one_out=False), overall={"inertia_": 0}),
    "dbscan kl": _uncertain(DBSCANKL(0.3, min_samples=3, leave_one_out=False), by_row={"core_distances_": 0}),
    "optics kl": _uncertain(OPTICSKL(), "shuffle", "weights", by_row={"core_distances_": 0}),
    "fdbscan": _uncertain(FDBSCAN(1.2, **BY_WORLDS), "shuffle", "weights", lengths=("eps",)),
    "foptics": _uncertain(FOPTICS(**BY_WORLDS), "shuffle", "weights", by_row={"core_distances_": 1}),
}


def each_case(*needs, where=lambda case: True):
    """Runs a test on every ``case`` that lacks none of these."""
    assert {*needs, *(trait for case in CASES.values() for trait in case.lacks)} <= TRAITS.keys()
    chosen = {name: case for name, case in CASES.items() if where(case) and not set(needs) & set(case.lacks)}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


def is_estimator(case):
    return isinstance(case.subject, BaseEstimator)


def takes_a_count(case):
    return getattr(case.subject, "n_clusters", None) is not None
