"""The launcher, and each shared reducer under each compiled metric."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust._engine.device.cuda.launch import launch
from gpuclust._engine.device.cuda.source import KERNELS, assemble
from gpuclust._engine.sweep.contract import TREE_LEAF
from gpuclust._input import Arrays, Source
from tests.support import dense

N = 530  # enough for mirrored sums
SINGLE_FIRST = np.float32, np.float64
DOUBLE_FIRST = np.float64, np.float32

# A line for each compiled metric, and for the norms each way to hold rows and to sweep. The reductions alternate
# between the two precisions.
SETTINGS = [
    ("euclidean", 16, True, SINGLE_FIRST),
    ("euclidean", 3, False, SINGLE_FIRST),
    ("manhattan", 2, False, DOUBLE_FIRST),
    ("manhattan", 17, True, DOUBLE_FIRST),
    ("chebyshev", 2, True, SINGLE_FIRST),
    ("chebyshev", 17, False, DOUBLE_FIRST),
    *[(name, 3, False, SINGLE_FIRST) for name in ("minkowski", "canberra", "jensenshannon", "precomputed")],
    *[(name, 3, False, DOUBLE_FIRST) for name in ("braycurtis", "hamming", "yule")],
]


@pytest.mark.kernels
@pytest.mark.parametrize(("metric", "d", "pruned", "dtypes"), SETTINGS)
def test_every_reducer_agrees_with_the_matrix_of_every_metric(gpu, routes, metric, d, pruned, dtypes):
    routes.prune(pruned)
    X = np.random.default_rng(0).integers(0, 4, (N, d)) + np.eye(d)[np.arange(N) % d]
    if metric == "precomputed":
        X = dense.distances(X)
    labels = np.arange(N) % 2
    options = {"p": 3} if metric == "minkowski" else {}
    one, other = (Source(Arrays(gpu.engine), gpu.asarray(X.astype(dtype)), metric, options).space() for dtype in dtypes)
    ones_matrix, others_matrix = (space.distances().get().astype(np.float64) for space in (one, other))
    across = labels[:, None] != labels

    assert one.closest_across(gpu.asarray(labels)) == ones_matrix[across].min()
    assert other.largest_diameter(gpu.asarray(labels), 2) == others_matrix[~across].max()

    to_others = np.where(np.eye(N, dtype=bool), np.inf, ones_matrix)
    assert_array_equal(one.k_nearest(20)[0].get(), np.sort(to_others)[:, :20])
    assert other.pair_distance_at(130_000, None) == np.sort(others_matrix[np.triu_indices(N, 1)])[129_999]

    ((_, sums),) = one.group_sums(gpu.asarray(labels), 2, None)
    assert_allclose(sums.get(), np.eye(2)[labels].T @ ones_matrix, rtol=dense.TOLERANCE[one.dtype.type])

    half = other.take(gpu.asarray(np.arange(N // 2)))  # too few rows to mirror
    radius = np.median(others_matrix)
    counts = half.count_within(radius, None, inclusive=True).get()
    assert_array_equal(counts, (others_matrix[: N // 2, : N // 2] <= radius).sum(axis=1) - 1)


@pytest.mark.kernels
@pytest.mark.parametrize("shape", [(1, 1), (20_000, 1), (9000, 3), (300, 127), (40, 129)])
def test_the_extent_of_each_column_is_that_of_numpy(gpu, shape):
    X = np.random.default_rng(0).normal(size=shape)
    X[1::7] = 0
    low, high, tiny = gpu.engine.extent(gpu.asarray(X))
    assert_array_equal(low, X.min(axis=0))
    assert_array_equal(high, X.max(axis=0))
    assert_array_equal(tiny, np.where(X == 0, np.inf, abs(X)).min(axis=0))


def test_a_launch_refuses_arrays_that_the_kernel_would_misread(gpu):
    data = gpu.asarray(np.ones((4, 2)))
    patterns = gpu.asarray(np.zeros(6, np.uint64))
    with pytest.raises(TypeError, match="contiguous"):
        launch("common/extent.cu", "extent", 2, data.T, 4, 2, 1, patterns, T=data.dtype, THREADS=32)
    with pytest.raises(Exception, match="incompatible"):
        launch("common/extent.cu", "extent", 2, data, 4, 2, 1, patterns, T=np.dtype(np.float32), THREADS=32)


def test_every_kernel_file_finds_its_headers_and_constants():
    files = [path.relative_to(KERNELS).as_posix() for path in KERNELS.rglob("*.cu*")]
    text = assemble(files)
    assert not re.search("#include|#pragma from", text)
    assert text.count(f"auto TREE_LEAF = {TREE_LEAF};") == 1
