"""The ``device`` setting, and CUDA arrays of other libraries."""

import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from gpuclust import AgglomerativeClustering, KMeans, KMedoids, config_context, hierarchy, metrics
from gpuclust._engine.device import cuda
from gpuclust._input import arrays_for, tensors
from gpuclust.distance import pairwise_distances
from gpuclust.uncertain import KMedoidsKL, UncertainObjects, kl_divergence
from tests.support.cases import assert_close, each_case, is_estimator, points
from tests.support.libraries import library_named

X = points(48)
FRAME = pd.DataFrame(X, columns=["x", "y"])


@pytest.fixture
def cupy(gpu):
    return gpu.engine.np


@pytest.fixture
def last_card(cupy):
    """Computes on the card of the highest number, and checks afterwards that it was used."""
    number = cupy.cuda.runtime.getDeviceCount() - 1
    used = set()

    def allocate(size):
        used.add(cupy.cuda.Device().id)
        return usual_allocator(size)

    usual_allocator = cupy.cuda.get_allocator()
    with cupy.cuda.using_allocator(allocate):
        yield lambda: config_context(device=f"cuda:{number}")
    assert used == {number}


def assert_on_host(value):
    """Looks into a model's private state too."""
    assert not type(value).__module__.startswith("cupy")
    if isinstance(value, dict):
        value = list(value.values())
    elif type(value).__module__.startswith("gpuclust") and hasattr(value, "__dict__"):
        value = list(vars(value).values())
    for part in value if isinstance(value, list | tuple) else ():
        assert_on_host(part)


@each_case()
def test_every_algorithm_gives_the_cpus_result_for_host_input(last_card, case):
    given = case.form(X, 1.0)
    weights = None if "weights" in case.lacks else np.arange(48) % 3
    expected = case.run_formed(given, weights)
    with last_card():
        assert_close(case.run_formed(given, weights), expected)


@each_case(where=is_estimator)
def test_a_model_stays_on_the_host_and_predicts_and_cuts_there(last_card, case):
    given = case.form(X, 1.0)
    plain = clone(case.subject).fit(given)
    with last_card():
        model = clone(case.subject).fit(given)
        assert_array_equal(model.predict(given), plain.predict(given), strict=True)
        if hasattr(model, "cut"):
            assert_array_equal(model.cut(3, inplace=True), plain.cut(3), strict=True)  # It is a count or a radius.
    assert_on_host(model)


def test_a_mixed_table_and_a_sparse_matrix_come_back_as_they_came(last_card):
    table = FRAME.assign(side=np.where(X[:, 0] > 0, "east", "west"))
    rows = scipy.sparse.csr_array(X.round().astype(int))
    plain = KMedoids(3, metric="gower").fit(table), KMedoids(3).fit(rows)
    with last_card():
        mixed, sparse = KMedoids(3, metric="gower").fit(table), KMedoids(3).fit(rows)
        assert_array_equal(mixed.predict(table), plain[0].labels_, strict=True)
        assert_array_equal(sparse.predict(rows), plain[1].labels_, strict=True)
    assert_array_equal(mixed.cluster_centers_, plain[0].cluster_centers_, strict=True)
    assert type(sparse.cluster_centers_) is scipy.sparse.csr_array


def test_functions_and_tensors_come_back_as_they_came(last_card):
    torch, labels = library_named("torch"), np.arange(48) % 3
    Z, silhouettes = hierarchy.linkage(X), metrics.silhouette_samples(X, labels)
    with last_card():
        assert_array_equal(hierarchy.linkage(FRAME), Z, strict=True)
        assert hierarchy.cut(Z, 3).tolist() == hierarchy.cut(torch.asarray(Z), 3).tolist()
        assert_allclose(metrics.silhouette_samples(torch.asarray(X), labels).numpy(), silhouettes)
        model = KMedoids(3).fit(torch.asarray(X))
    assert torch.equal(model.labels_, KMedoids(3).fit(torch.asarray(X)).labels_)


def test_uncertain_objects_stay_on_the_host(last_card):
    expected = kl_divergence(X.reshape(8, 6, 2))
    with last_card():
        objects = UncertainObjects(X.reshape(8, 6, 2))
        assert_allclose(kl_divergence(objects), expected, rtol=1e-9, strict=True)
        assert_on_host([objects, objects.take([0]), objects.means, KMedoidsKL(2).fit(objects)])


def test_a_callable_gets_rows_as_the_caller_holds_them(last_card):
    def checked(result):
        return lambda *rows, **_: result if type(rows[0]) is np.ndarray else pytest.fail("The rows left the host.")

    with last_card():
        assert pairwise_distances(X[:2], metric=checked(7.0)).tolist() == [[0, 7], [7, 0]]
        KMeans(2, init=checked(X[:2]), n_init=1).fit(X)
        AgglomerativeClustering(connectivity=checked(np.ones((48, 48)))).fit(X)


def test_an_array_on_a_card_stays_there(gpu, cupy):
    for device in "cpu", f"cuda:{cupy.cuda.runtime.getDeviceCount() - 1}":
        with config_context(device=device):
            assert pairwise_distances(gpu.asarray(X)).device == gpu.engine.device


def test_a_card_that_is_not_there_is_an_error(cupy, monkeypatch):
    with config_context(device="cuda:99"), pytest.raises(RuntimeError, match="names a GPU that is not there"):
        KMeans(2).fit(X)
    monkeypatch.setattr(cupy.cuda, "is_available", lambda: False)
    with config_context(device="cuda"), pytest.raises(RuntimeError, match="CuPy finds none"):
        metrics.adjusted_rand_score([0, 1], [0, 1])


def test_without_cupy_a_card_is_an_error_and_the_cpu_is_not(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.delitem(sys.modules, f"{cuda.__name__}.interop", raising=False)
    monkeypatch.delattr(cuda, "interop", raising=False)
    with config_context(device="CUDA"), pytest.raises(RuntimeError, match="device='cuda' needs CuPy"):
        pairwise_distances(X)
    monkeypatch.undo()
    with config_context(device="cpu"):
        assert pairwise_distances([[0], [2]])[0, 1] == 2


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", 0, True])
def test_an_unknown_device_is_refused(device):
    with pytest.raises(ValueError, match="device must be"), config_context(device=device):
        pass


def by_interface(array):
    return SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__, owner=array)


def by_dlpack(array):
    return SimpleNamespace(__dlpack__=array.__dlpack__, __dlpack_device__=array.__dlpack_device__)


def test_any_cuda_array_is_read_in_place(cupy):
    with cupy.cuda.Device(cupy.cuda.runtime.getDeviceCount() - 1):
        rows, labels = cupy.asarray(X), cupy.asarray(np.arange(48) % 3)
        foreign = [(wrap(rows), wrap(labels)) for wrap in (by_interface, by_dlpack)]
    for other_rows, other_labels in foreign:
        with arrays_for(other_rows) as arrays:
            assert arrays.native(other_rows, "X").data.ptr == rows.data.ptr
        model = KMedoids(3).fit(other_rows)
        assert model.labels_.device == rows.device
        assert_array_equal(model.predict(other_rows).get(), KMedoids(3).fit_predict(X))
        assert metrics.adjusted_rand_score(other_labels, labels) == 1


def test_set_output_makes_a_frame_of_rows_on_a_card(gpu):
    model = KMedoids(2).set_output(transform="pandas")
    pd.testing.assert_frame_equal(model.fit_transform(gpu.asarray(X)), clone(model).fit_transform(X))
    assert isinstance(model.labels_, gpu.engine.np.ndarray)
    with sklearn.config_context(transform_output="polars"):
        assert KMedoids(2).fit(X).transform(gpu.asarray(X)).columns == ["kmedoids0", "kmedoids1"]


def test_pytorch_is_never_offered_the_per_thread_stream(cupy):
    """PyTorch refuses stream 2. The legacy stream, number 1, orders the work as well."""
    rows, streams = cupy.asarray(X), []

    def export(*, stream=None, **options):
        streams.append(stream)
        return rows.__dlpack__(stream=stream, **options)

    with cupy.cuda.Stream.ptds:
        tensors.imported(SimpleNamespace(__dlpack__=export, __dlpack_device__=rows.__dlpack_device__))
    assert streams == [1]


def test_a_result_in_managed_memory_is_copied_before_it_is_shared(cupy):
    class Managed(cupy.ndarray):
        def __dlpack_device__(self):
            return 13, 0

    managed = cupy.asarray(X).view(type=Managed)
    with cupy.cuda.using_allocator(lambda size: pytest.fail("The user's allocator was used.")):
        shared = tensors._shareable(managed)
    assert shared.data.ptr != managed.data.ptr
    assert_array_equal(shared.get(), X)


def test_the_entries_of_a_sparse_integer_tensor_suit_cupy(cupy, monkeypatch):
    """Only a card has CUDA tensors, so here the entries of a host tensor are put on the device as they cross."""
    counts = library_named("torch").asarray([[3, 0], [0, 4]]).to_sparse()
    monkeypatch.setattr(tensors, "_view", lambda tensor: cupy.asarray(tensor.numpy()))
    assert tensors.imported(counts).get().toarray().tolist() == [[3, 0], [0, 4]]
