"""Stored models: what they name, and that those of earlier formats, in ``pickles/``, open whole."""

import inspect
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
from gpuclust.uncertain import UncertainObjects
from tests.support import dense
from tests.support.datasets import blobs
from tests.support.models import MODELS, each_model, reopened

X = blobs(60, 2, dtype=np.float32)[0]


def public_name(value):
    package = type(value).__module__.split(".")[1]
    return f"gpuclust.{package}.{type(value).__name__}"


def test_every_estimator_is_listed():
    exported = {name for name in gpuclust.__all__ if hasattr(getattr(gpuclust, name), "fit")}
    assert exported == {type(model).__name__ for model in MODELS}


@pytest.mark.parametrize("backend", ["numpy", "strict", "cupy"], indirect=True)
@each_model
def test_a_pickle_names_only_the_public_class_and_predicts_on_the_host(backend, estimator):
    model = clone(estimator).fit(backend.asarray(X), sample_weight=np.arange(60) % 3)
    loaded, names = reopened(model)
    assert names == {public_name(model)}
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
    assert names == {"gpuclust.selection.Selection", "gpuclust.partition.KMedoids"}
    assert loaded.scores == chosen.scores
    assert_array_equal(loaded.estimator.predict(X), chosen.estimator.labels_)


def test_uncertain_objects_name_their_package():
    assert reopened(gpuclust.uncertain.UncertainObjects([[0, 1], [2, 4]]))[1] == {"gpuclust.uncertain.UncertainObjects"}


def test_unusual_input_leaves_nothing_private_behind():
    model = gpuclust.AgglomerativeClustering(3, linkage="single", metric=manhattan_distances).fit(X[:12])
    loaded, names = reopened(model)
    assert names == {"gpuclust.hierarchy.AgglomerativeClustering", "sklearn.metrics.pairwise.manhattan_distances"}
    assert_array_equal(loaded.predict(X[:2]), model.labels_[:2])
    model = gpuclust.DensityPeaks(3, halo=True, metric="precomputed").fit(pd.DataFrame(dense.distances(X)))
    assert reopened(model)[1] == {"gpuclust.density.DensityPeaks"}


class OwnKMeans(gpuclust.KMeans):
    pass


def test_a_subclass_is_stored_under_its_own_name():
    loaded = pickle.loads(pickle.dumps(OwnKMeans(3, random_state=0).fit(X)))
    assert type(loaded) is OwnKMeans
    assert_array_equal(loaded.predict(X), loaded.labels_)


@pytest.mark.parametrize("value", [gpuclust.KMeans(), OwnKMeans(), UncertainObjects([[0, 1], [2, 4]])], ids=type)
def test_a_later_format_is_refused_with_the_way_out(monkeypatch, value):
    with monkeypatch.context() as later:
        later.setattr(gpuclust.storage, "FORMAT", 99)
        stored = pickle.dumps(value)
    with pytest.raises(pickle.UnpicklingError, match=f"{type(value).__name__} was saved in format 99.*Upgrade"):
        pickle.loads(stored)


@pytest.mark.parametrize("package", [gpuclust, gpuclust.uncertain, gpuclust.selection, gpuclust.hierarchy])
def test_every_public_class_shows_its_source(package):
    for name in package.__all__:
        if inspect.isclass(value := getattr(package, name)):
            assert f"class {name}" in inspect.getsource(value)


# Each model of format 1 was fitted on twelve rows or objects around (0, 0), and then twelve around (9, 9).

FORMAT_1 = Path(__file__).parent / "pickles" / "format_1"
UNCERTAIN = {"DBSCANKL", "FDBSCAN", "FOPTICS", "KMedoidsKL", "OPTICSKL", "UKMeans"}
NEW_ROWS = np.array([[9.0, 9.0], [0.0, 0.0]])


def as_stored(path):
    """Returns the attributes in a pickle, as the release that wrote it had them."""

    class Unmigrated(pickle.Unpickler):
        def find_class(self, module, name):
            return type(name, (), {}) if module.startswith("gpuclust") else super().find_class(module, name)

    with path.open("rb") as file:
        return vars(Unmigrated(file).load())


def new_input(path):
    if path.stem in UNCERTAIN:
        return pickle.loads((FORMAT_1 / "UncertainObjects.pkl").read_bytes()).take([14, 2])
    if path.stem.endswith("gower"):
        return pd.DataFrame({"x": [9.0, 0.0], "y": [9.0, 0.0], "home": ["owner", "rent"], "email": ["a", "b"]})
    if path.stem.endswith("precomputed"):
        return dense.distances(NEW_ROWS, as_stored(FORMAT_1 / "DensityPeaks.pkl")["_rows"])
    return NEW_ROWS


def test_every_estimator_has_a_pickle_of_format_1():
    uncertain = {name for name in gpuclust.uncertain.__all__ if hasattr(getattr(gpuclust.uncertain, name), "fit")}
    assert uncertain == UNCERTAIN
    assert {type(model).__name__ for model in MODELS} | UNCERTAIN <= {path.stem for path in FORMAT_1.iterdir()}


@pytest.mark.parametrize("path", sorted(FORMAT_1.iterdir()), ids=lambda path: path.stem)
def test_a_pickle_of_format_1_opens_whole(path):
    migrated = pickle.loads(path.read_bytes())
    for loaded in migrated, pickle.loads(pickle.dumps(migrated)):
        assert repr(loaded)
        for name, value in as_stored(path).items():
            if not name.startswith("_") and isinstance(value, np.ndarray | int | float) and name != "cluster_centers_":
                assert_array_equal(getattr(loaded, name), value, err_msg=name)
        model = getattr(loaded, "estimator", loaded)
        if isinstance(model, UncertainObjects):
            continue
        assert clone(model).get_params().keys() == model.get_params().keys()
        assert model.labels_[0] != model.labels_[12]
        assert_array_equal(model.predict(new_input(path)), model.labels_[[12, 0]])
        if isinstance(model, gpuclust.DensityPeaks | gpuclust.AgglomerativeClustering | gpuclust.DivisiveClustering):
            labels = model.labels_.copy()
            assert_array_equal(model.cut(2, inplace=True), labels)
