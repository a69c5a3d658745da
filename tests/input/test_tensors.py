"""PyTorch and JAX arrays, on the CPU; and on a GPU if there is one."""

import copy
import pickle
from typing import NamedTuple

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import gpuclust
from gpuclust import DBSCAN, DensityPeaks, KMeans, KMedoids, hierarchy, metrics, uncertain
from gpuclust._engine.device import backend as backends
from gpuclust._input import arrays_for, tensors
from gpuclust.distance import nearest_neighbors, pairwise_distances
from tests.support.datasets import blobs
from tests.support.devices import StrictBackend, has_gpu
from tests.support.libraries import library_named
from tests.support.models import MODELS, fitted_arrays, reopened

X, LABELS = blobs(60, 2, dtype=np.float32)


@pytest.fixture
def torch():
    return library_named("torch")


@pytest.fixture
def jax():
    return library_named("jax")


class Library(NamedTuple):
    xp: object
    kind: type

    def assert_holds(self, found, expected):
        assert isinstance(found, self.kind)
        assert_array_equal(np.asarray(found), np.asarray(self.xp.asarray(expected.copy())), strict=True)


@pytest.fixture(params=["torch", "jax"])
def library(request):
    module = library_named(request.param)
    return Library(module, module.Tensor) if request.param == "torch" else Library(module.numpy, module.Array)


@pytest.mark.parametrize("estimator", MODELS, ids=lambda model: type(model).__name__)
def test_a_model_holds_and_returns_the_callers_type(library, estimator):
    rows, weights = library.xp.asarray(X), np.arange(60) % 3
    plain = clone(estimator).fit(X, sample_weight=weights)
    model = clone(estimator).fit(rows, sample_weight=library.xp.asarray(weights))
    for name, expected in fitted_arrays(plain).items():
        library.assert_holds(getattr(model, name), expected)
    library.assert_holds(model.predict(X=rows), plain.predict(X))
    library.assert_holds(plain.predict(rows), plain.predict(X))
    assert_array_equal(model.predict(X), plain.predict(X), strict=True)

    stored = pickle.dumps(model)
    assert b"torch" not in stored and b"jax" not in stored
    for name, found in fitted_arrays(pickle.loads(stored)).items():
        assert_array_equal(found, getattr(plain, name), strict=True)
    library.assert_holds(model.fit_predict(rows), plain.fit_predict(X))
    assert fitted_arrays(model.fit(X)).keys() == fitted_arrays(plain).keys()


@pytest.mark.parametrize("estimator", [model for model in MODELS if hasattr(model, "cut")], ids=repr)
def test_a_later_cut_keeps_the_type(library, estimator):
    model, plain = clone(estimator).fit(library.xp.asarray(X)), clone(estimator).fit(X)
    library.assert_holds(model.cut(2), plain.cut(2))
    library.assert_holds(model.cut(4, inplace=True), plain.cut(4, inplace=True))
    library.assert_holds(model.labels_, plain.labels_)
    assert model.get_params() == plain.get_params()


def test_functions_return_the_callers_type(library):
    rows, labels, Z = library.xp.asarray(X), library.xp.asarray(LABELS), hierarchy.linkage(X)
    library.assert_holds(pairwise_distances(rows), pairwise_distances(X))
    library.assert_holds(pairwise_distances(X[:2], Y=rows), pairwise_distances(X[:2], X))
    library.assert_holds(nearest_neighbors(rows, n_neighbors=2)[1], nearest_neighbors(X, n_neighbors=2)[1])
    library.assert_holds(metrics.silhouette_samples(rows, LABELS.tolist()), metrics.silhouette_samples(X, LABELS))
    library.assert_holds(hierarchy.linkage(rows), Z)
    library.assert_holds(hierarchy.diana(rows), hierarchy.diana(X))
    library.assert_holds(hierarchy.minimum_spanning_tree(rows)[0], hierarchy.minimum_spanning_tree(X)[0])
    library.assert_holds(hierarchy.cut(hierarchy.linkage(rows), 3), hierarchy.cut(Z, 3))
    library.assert_holds(KMedoids(3).fit_transform(rows), KMedoids(3).fit_transform(X))
    library.assert_holds(DBSCAN(1e-6).fit(rows).components_, X[:0])
    clouds = X.reshape(6, 10, 2)
    library.assert_holds(uncertain.kl_divergence(library.xp.asarray(clouds)), uncertain.kl_divergence(clouds))
    assert metrics.evaluate(rows, labels) == metrics.evaluate(X, LABELS)
    assert metrics.adjusted_rand_score(labels, LABELS) == 1
    chosen, plain = (gpuclust.select_n_clusters(DensityPeaks(), data, [2, 3, 4]) for data in (rows, X))
    library.assert_holds(chosen.estimator.labels_, plain.estimator.labels_)


@pytest.mark.parametrize(
    "estimator",
    [
        uncertain.UKMeans(3, random_state=0),
        uncertain.KMedoidsKL(),
        uncertain.DBSCANKL(n_clusters=3),
        uncertain.OPTICSKL(xi=0.5),
        uncertain.FDBSCAN(n_clusters=3, n_draws=4, random_state=0),
        uncertain.FOPTICS(xi=0.5, n_draws=4, random_state=0),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_estimators_for_uncertain_objects_do_the_same(library, estimator):
    samples, groups = blobs(120, 2, dtype=np.float32)
    clouds = samples[np.argsort(groups)].reshape(24, 5, 2)
    model, plain = clone(estimator).fit(library.xp.asarray(clouds)), clone(estimator).fit(clouds)
    library.assert_holds(model.labels_, plain.labels_)
    library.assert_holds(model.predict(library.xp.asarray(clouds)), plain.predict(clouds))
    loaded, names = reopened(model)
    assert all(name.startswith("gpuclust.") and "._" not in name for name in names)
    assert_array_equal(loaded.predict(clouds), plain.predict(clouds))


def test_tensors_in_parameters_do_not_reach_a_pickle(library):
    xp = library.xp
    for model in KMeans(3, init=xp.asarray(X[:3])), KMedoids(3, metric_params={"w": xp.ones(2)}):
        stored = pickle.dumps(model.fit(xp.asarray(X)))
        assert b"torch" not in stored and b"jax" not in stored
        assert_array_equal(pickle.loads(stored).predict(X), np.asarray(model.labels_))


def test_an_attribute_that_the_user_replaces_is_used(torch):
    model = DensityPeaks(3).fit(torch.asarray(X))
    model.labels_ = model.labels_ + 10
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(copy.deepcopy(model).labels_, model.labels_)


def test_nothing_is_copied_on_the_way_in(torch, jax):
    with arrays_for() as arrays:
        assert arrays.native(rows := torch.asarray(X).requires_grad_(), "X").ctypes.data == rows.data_ptr()
        assert arrays.native(rows := jax.numpy.asarray(X), "X").ctypes.data == rows.unsafe_buffer_pointer()
    assert tensors.exported(X, torch.ones(1)).data_ptr() == X.ctypes.data


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_narrow_floats_are_measured_in_single_precision(library, dtype):
    rows = library.xp.asarray(library.xp.asarray(X), dtype=getattr(library.xp, dtype))
    expected = pairwise_distances(np.asarray(library.xp.asarray(rows, dtype=library.xp.float32)))
    library.assert_holds(pairwise_distances(rows), expected)


def test_numpy_may_hold_bfloat16(jax):
    rows = X.astype(jax.numpy.bfloat16)
    assert_array_equal(pairwise_distances(rows), pairwise_distances(rows.astype(np.float32)), strict=True)


def test_views_and_tensors_with_a_gradient(torch):
    rows = torch.asarray(X).clone().requires_grad_()
    for view in rows * 1, rows.T.contiguous().T, rows.repeat_interleave(2, 1)[:, ::2], torch.nn.Parameter(rows):
        found = pairwise_distances(view)
        assert not found.requires_grad and type(found) is torch.Tensor
        assert_array_equal(found, pairwise_distances(X))


def test_jax_keeps_double_precision_only_if_it_is_enabled(jax):
    assert DensityPeaks(3).fit(jax.numpy.asarray(X)).rho_.dtype == np.float32
    long_tree = np.broadcast_to([0, 2.0**24 + 1, 1, 2], (2**23 + 1, 4))
    with pytest.raises(ValueError, match="jax_enable_x64"):
        tensors.exported(long_tree, jax.numpy.ones(1))
    with jax.enable_x64():
        assert_array_equal(np.asarray(hierarchy.linkage(jax.numpy.asarray(X))), hierarchy.linkage(X), strict=True)


def test_tensors_without_dense_values_are_refused(torch, jax):
    with pytest.raises(ValueError, match="on meta"):
        pairwise_distances(torch.ones(3, 2, device="meta"))
    with pytest.raises(ValueError, match="to_dense"):
        pairwise_distances(torch.ones(3, 2).to_sparse(1))
    with pytest.raises(ValueError, match=r"inside jax\.jit"):
        jax.jit(pairwise_distances)(X)


def test_arrays_on_two_devices_are_refused(monkeypatch):
    cards = {name: StrictBackend() for name in ("device1", "device2")}
    for name, card in cards.items():
        card.device = array_api_strict.Device(name)
    find = lambda array: next((c for c in cards.values() if c.device == getattr(array, "device", None)), None)  # noqa: E731
    monkeypatch.setattr(backends, "FINDERS", [find])
    first, second = (card.leave for card in cards.values())
    for call in (
        lambda: pairwise_distances(first(X), second(X)),
        lambda: nearest_neighbors(first(X), X, n_neighbors=1),
        lambda: metrics.silhouette_score(first(X), second(LABELS)),
        lambda: metrics.adjusted_rand_score(first(LABELS), second(LABELS)),
        lambda: KMeans(3).fit(first(X), sample_weight=second(np.ones(60))),
    ):
        with pytest.raises(ValueError, match=r"two devices.*device1"):
            call()
    assert metrics.inertia(first(X), LABELS.tolist(), sample_weight=np.ones(60)) == metrics.inertia(X, LABELS)
    assert pairwise_distances(first(X), X[:2].tolist()).device == cards["device1"].device
    assert KMedoids(3).fit(first(X)).predict(second(X)).device == cards["device2"].device


def test_a_tensor_on_a_card_crosses_while_that_card_is_current(gpu, torch):
    """That is what makes DLPack pass the card's own stream."""
    cupy = gpu.engine.np
    number = cupy.cuda.runtime.getDeviceCount() - 1
    with cupy.cuda.Device(number):
        rows = cupy.asarray(X)
    current = []

    class OnCard(torch.Tensor):
        def __dlpack_device__(self):
            return 2, number

        def __dlpack__(self, **options):
            current.append(cupy.cuda.Device().id)
            return rows.__dlpack__(**options)

    assert tensors.imported(torch.asarray(X).as_subclass(OnCard)).data.ptr == rows.data.ptr
    assert current == [number]


@pytest.mark.parametrize("fast_backend", ["cupy"], indirect=True)
def test_work_waits_for_the_stream_of_pytorch(fast_backend, torch):
    if not (has_gpu() and torch.cuda.is_available()):
        pytest.skip("this build of PyTorch has no CUDA")
    with torch.cuda.stream(torch.cuda.Stream()):
        busy = torch.ones(4000, 4000, device="cuda")
        found = pairwise_distances(torch.asarray(X, device="cuda") * ((busy @ busy)[0, 0] / 4000))
        assert found.is_cuda
        assert_array_equal(found.cpu(), pairwise_distances(X))
