"""Kernel instances for every pair of settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gpuclust._engine.device.cuda.launch import launch
from gpuclust._input import Arrays, Source
from tests.support import dense

N = 530  # enough for mirrored sums

# A line for each compiled metric, and for the norms each way to hold rows and to sweep. The reductions alternate
# between the precisions, starting from the one given.
SETTINGS = [
    ("euclidean", 16, True, 0),
    ("manhattan", 2, False, 1),
    ("manhattan", 17, True, 1),
    ("chebyshev", 2, True, 0),
    ("chebyshev", 17, False, 1),
    *[(name, 3, False, 0) for name in ("minkowski", "canberra", "jensenshannon", "precomputed")],
    *[(name, 3, False, 1) for name in ("braycurtis", "hamming", "yule")],
]


@pytest.mark.parametrize(("metric", "d", "pruned", "phase"), SETTINGS)
def test_every_reducer_agrees_with_the_matrix_of_every_metric(gpu, monkeypatch, metric, d, pruned, phase):
    monkeypatch.setattr(type(gpu.engine), "ordering_pays", lambda *_: pruned)
    move, fetch = gpu.asarray, gpu.to_host
    X = np.random.default_rng(0).integers(0, 4, (N, d)) + np.eye(d)[np.arange(N) % d]
    X, labels = dense.distances(X) if metric == "precomputed" else X, np.arange(N) % 2
    options = {"p": 3} if metric == "minkowski" else {}
    spaces = [
        Source(Arrays(gpu.engine), move(X.astype(dtype)), metric, options).space()
        for dtype in np.roll([np.float32, np.float64], phase)
    ]
    first, second = (fetch(space.distances()).astype(np.float64) for space in spaces)
    across, others = labels[:, None] != labels, ~np.eye(N, dtype=bool)

    assert spaces[0].closest_across(move(labels)) == first[across].min()
    assert spaces[1].largest_diameter(move(labels), 2) == second[~across].max()
    assert_array_equal(fetch(spaces[0].k_nearest(20)[0]), np.sort(np.where(others, first, np.inf))[:, :20])
    assert spaces[1].pair_distance_at(130_000, None) == np.sort(second[np.triu_indices(N, 1)])[129_999]
    ((_, sums),) = spaces[0].group_sums(move(labels), 2, None)
    assert_allclose(fetch(sums), np.eye(2)[labels].T @ first, rtol=dense.TOLERANCE[spaces[0].dtype.type])
    half = spaces[1].take(move(np.arange(N // 2)))  # too few to mirror
    counts = fetch(half.count_within(np.median(second), None, inclusive=True))
    assert_array_equal(counts, (second[: N // 2, : N // 2] <= np.median(second)).sum(axis=1) - 1)


def test_a_launch_refuses_arrays_that_the_kernel_would_misread(gpu):
    data, patterns = gpu.asarray(np.ones((4, 2))), gpu.asarray(np.zeros(6, np.uint64))

    def extent(data, dtype):
        launch(
            "common/extent.cu",
            "extent",
            2,
            data,
            4,
            2,
            1,
            patterns,
            T=np.dtype(dtype),
        )

    with pytest.raises(TypeError, match="contiguous"):
        extent(data.T, np.float64)
    with pytest.raises(Exception, match=r"incompatible|cannot convert"):
        extent(data, np.float32)
