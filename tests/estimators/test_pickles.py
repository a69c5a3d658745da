"""Stored models: what they name, and that those of version 0.1.0, in ``pickles/``, still work."""

import io
import pickle
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.metrics.pairwise import manhattan_distances

import gpuclust
from tests.support import dense
from tests.support.datasets import blobs

X = blobs(60, 2, dtype=np.float32)[0]
MODELS = [
    gpuclust.AgglomerativeClustering(3, linkage="single"),
    gpuclust.DBSCAN(1.0),
    gpuclust.DensityPeaks(3, percent=10, halo=True),
    gpuclust.DivisiveClustering(3),
    gpuclust.HDBSCAN(store_centers="both"),
    gpuclust.KMeans(3, random_state=0),
    gpuclust.KMedoids(3, metric="seuclidean"),
    gpuclust.OPTICS(),
]
each_model = pytest.mark.parametrize("estimator", MODELS, ids=lambda model: type(model).__name__)


def fitted_arrays(model):
    return {name: value for name, value in vars(model).items() if name[-1] == "_" and isinstance(value, np.ndarray)}


def reopened(value):
    """The value after a round trip, and what its pickle names besides NumPy."""
    names = set()

    class Watchful(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    loaded = Watchful(io.BytesIO(pickle.dumps(value))).load()
    return loaded, {name for name in names if not name.startswith("numpy.")}


def test_every_estimator_is_listed():
    exported = {name for name in gpuclust.__all__ if hasattr(getattr(gpuclust, name), "fit")}
    assert exported == {type(model).__name__ for model in MODELS}


@pytest.mark.parametrize("backend", ["numpy", "strict", "cupy"], indirect=True)
@each_model
def test_a_pickle_names_only_the_public_class_and_predicts_on_the_host(backend, estimator):
    model = clone(estimator).fit(backend.asarray(X), sample_weight=np.arange(60) % 3)
    loaded, names = reopened(model)
    assert names == {f"gpuclust.{type(model).__name__}"}
    assert_array_equal(loaded.predict(X), backend.to_host(model.predict(backend.asarray(X))))


@each_model
def test_joblib_may_map_the_arrays_read_only(estimator, tmp_path):
    model = clone(estimator).fit(X)
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_array_equal(loaded.predict(X), model.predict(X))
    if hasattr(model, "cut"):
        assert_array_equal(loaded.cut(2, inplace=True), model.cut(2))


def test_a_selection_names_only_public_classes():
    chosen = gpuclust.select_n_clusters(gpuclust.KMedoids(), X, [2, 3])
    loaded, names = reopened(chosen)
    assert names == {"gpuclust.selection.Selection", "gpuclust.KMedoids"}
    assert loaded.scores == chosen.scores
    assert_array_equal(loaded.estimator.predict(X), chosen.estimator.labels_)


def test_uncertain_objects_name_their_package():
    assert reopened(gpuclust.uncertain.UncertainObjects([[0, 1], [2, 4]]))[1] == {"gpuclust.uncertain.UncertainObjects"}


def test_unusual_input_leaves_nothing_private_behind():
    model = gpuclust.AgglomerativeClustering(3, linkage="single", metric=manhattan_distances).fit(X[:12])
    loaded, names = reopened(model)
    assert names == {"gpuclust.AgglomerativeClustering", "sklearn.metrics.pairwise.manhattan_distances"}
    assert_array_equal(loaded.predict(X[:2]), model.labels_[:2])
    model = gpuclust.DensityPeaks(3, halo=True, metric="precomputed").fit(pd.DataFrame(dense.distances(X)))
    assert reopened(model)[1] == {"gpuclust.DensityPeaks"}


@pytest.mark.parametrize("name", [*(type(model).__name__ for model in MODELS), "Selection"])
def test_pickles_of_the_first_release_open_and_predict(name):
    """Each was fitted on four rows near (0, 0) and then four near (9, 9)."""
    stored = (Path(__file__).parent / "pickles" / f"{name}.pkl").read_bytes()
    assert b"gpuclust.density._" in stored or b"gpuclust.partition._" in stored or b"gpuclust.hierarchy._" in stored
    model = getattr(loaded := pickle.loads(stored), "estimator", loaded)
    new = [[8.5, 8.5], [0.5, 0.5]]
    new = pd.DataFrame(new, columns=model.feature_names_in_) if hasattr(model, "feature_names_in_") else new
    assert model.labels_[0] != model.labels_[4]
    for version in model, reopened(model)[0]:
        assert_array_equal(version.predict(new), model.labels_[[4, 0]])
    if hasattr(model, "cut"):
        assert_array_equal(
            model.cut(2, inplace=True),
            loaded.estimator.labels_ if name == "Selection" else pickle.loads(stored).labels_,
        )
