"""What the plots draw, read back from their artists and, for large inputs, from their pixels."""

import io
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy
import scipy.sparse
import sklearn.cluster
import sklearn.metrics
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA, KernelPCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuclust
from gpuclust import plot
from gpuclust.plot._bars import SLOTS
from gpuclust.plot._canvas import COLOURS, INK, NOISE
from gpuclust.selection import ParameterSelection, Selection
from gpuclust.uncertain import KMedoidsKL, UKMeans, UncertainObjects, kl_divergence
from tests.support.datasets import blobs, column

X, LABELS = blobs(90, 2)
WIDE = blobs(90, 5)[0]
MANY = 100_000


def new_axes():
    return Figure().subplots()


@pytest.fixture
def ax():
    return new_axes()


def dots(ax):
    """The points that were drawn, sorted, and their colours."""
    lines = [line for line in ax.lines if line.get_marker() == "o"]
    points = np.concatenate([line.get_xydata() for line in lines])
    colours = np.concatenate([[line.get_color()] * len(line.get_xydata()) for line in lines])
    order = np.lexsort(points.T)
    return points[order], colours[order]


def assert_dots(ax, points, colours):
    order, (drawn, drawn_colours) = np.lexsort(points.T), dots(ax)
    assert_array_equal(drawn, points[order])
    assert_array_equal(drawn_colours, np.asarray(colours)[order])


def line(ax, label):
    (found,) = [line for line in ax.lines if line.get_label().startswith(label)]
    return found.get_xydata()


def bars(ax, along=0):
    """The middle, width, value and colour of each bar, in order of place."""
    (collection,) = ax.collections
    corners = np.array([path.vertices[:4] for path in collection.get_paths()])
    places, order = corners[:, :, along], np.argsort(corners[:, 0, along], kind="stable")
    colours = np.array([to_hex(colour) for colour in collection.get_facecolor()])
    return [part[order] for part in (places.mean(axis=1), np.ptp(places, axis=1), corners[:, 1, 1 - along], colours)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def ticks(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def pixels(ax):
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[::-1, :, :3] / 255


def near(ax, image, point, radius=1):
    x, y = ax.transData.transform(point).astype(int)
    return image[y - radius : y + radius + 1, x - radius : x + radius + 1].reshape(-1, 3)


def share(colours, colour, atol=0.02):
    return np.isclose(colours, to_rgb(colour), atol=atol).all(axis=1).mean()


def on_device(backend, model):
    return SimpleNamespace(
        **{k: backend.asarray(v) if isinstance(v, np.ndarray) else v for k, v in vars(model).items()}
    )


@pytest.fixture(scope="module")
def peaks():
    return gpuclust.DensityPeaks(min_rho=0.5, min_delta=2).fit(X)


def test_the_decision_graph_shows_every_row_the_centres_and_the_thresholds(backend, ax, peaks):
    points, labels, centres = np.c_[peaks.rho_, peaks.delta_], peaks.labels_, peaks.center_indices_
    assert plot.decision_graph(on_device(backend, peaks), ax=ax) is ax
    assert_dots(ax, points, COLOURS[labels])
    assert_array_equal(line(ax, f"{len(centres)} centres"), points[centres])
    assert line(ax, "min_rho")[0, 0] == 0.5 and line(ax, "min_delta")[0, 1] == 2


def test_ranked_gamma_marks_centres_at_their_ranks_also_with_ties_and_gaps(backend, ax):
    model = SimpleNamespace(gamma_=np.array([3.0, 9, 3, 0, 5, 3]), center_indices_=np.array([1, 2, 5]))
    plot.ranked_gamma(on_device(backend, model), ax=ax)
    assert ax.lines[0].get_ydata().tolist() == [9, 5, 3, 3, 3, 0] and ax.get_yscale() == "linear"
    assert line(ax, "3 centres").tolist() == [[1, 9], [3, 3], [4, 3]]
    short = plot.ranked_gamma(model, n_ranks=3, ax=new_axes())
    assert line(short, "3 centres").tolist() == [[1, 9], [3, 3]] and short.get_yscale() == "log"


def test_selection_marks_the_best_count_and_those_passed_over(ax):
    plot.selection(Selection(3, None, {2: 0.5, 3: 0.25, 4: np.inf, 5: np.nan}, "davies_bouldin"), ax=ax)
    assert_array_equal(ax.lines[0].get_xydata(), [[2, 0.5], [3, 0.25], [4, np.nan], [5, np.nan]])
    assert line(ax, "best").tolist() == [[3, 0.25]] and line(ax, "passed over")[:, 0].tolist() == [4, 5]
    assert ax.get_xlim()[1] > 5 and ax.get_ylabel() == "davies_bouldin"


def test_selection_draws_the_errors_of_a_random_score(ax):
    plot.selection(Selection(1, None, {1: 0.5, 2: 0.25}, "gap", {1: 0.125, 2: 0.25}), ax=ax)
    assert [bar[:, 1].tolist() for bar in ax.collections[0].get_segments()] == [[0.375, 0.625], [0, 0.5]]


def test_a_grid_has_a_line_for_each_value_of_its_shorter_parameter(ax):
    candidates = [{"metric": metric, "eps": eps} for metric in ("l1", "l2") for eps in (10, 0.1, 1)]
    scores = [np.nan, 0.1, 0.2, 0.3, 0.4, 0.5]
    plot.selection(ParameterSelection(5, None, candidates, scores, [2] * 6, [0] * 6, "dbcv"), ax=ax)
    assert line(ax, "metric=l2").tolist() == [[0.1, 0.4], [1, 0.5], [10, 0.3]] and ax.get_xscale() == "log"
    assert line(ax, "best").tolist() == [[1, 0.5]] and line(ax, "passed over")[:, 0].tolist() == [10]
    by_name = ParameterSelection(1, None, [{"metric": "l1"}, {"metric": None}], [0.1, 0.2], [2, 2], [0, 0], "dbcv")
    assert ticks(plot.selection(by_name, ax=new_axes()).xaxis) == ["l1", "None"]


def test_the_profile_has_each_clusters_values_in_the_colour_of_its_effect(ax):
    table = pd.DataFrame({"$a_$": [1, 2, 8, 9], "kind": [*"ppqq"], "same": 5})
    plot.profile(gpuclust.describe_clusters(table, [0, 0, -1, -1]), ax=ax)
    assert ticks(ax.xaxis) == ["0\n2", "noise\n2"] and ticks(ax.yaxis) == ["kind = p", "kind = q", "$a_$"]
    assert ax.images[0].get_array().tolist() == [[1, -1], [-1, 1], [-1, 1]]
    assert [text.get_text() for text in ax.texts] == ["100%", "0%", "0%", "100%", "1.50", "8.50"]
    assert_array_equal(pixels(ax), pixels(plot.profile(table, [0, 0, -1, -1], ax=new_axes())))
    assert len(ticks(plot.profile(table, [0, 0, 1, 1], max_traits=1, ax=new_axes()).yaxis)) == 1


def test_clusters_draws_noise_grey_and_marks_the_means(backend, ax):
    labels = np.where(np.arange(90) % 10 == 0, -1, 2 * LABELS)
    plot.clusters(backend.asarray(X), backend.asarray(labels), ax=ax)
    assert_dots(ax, X, COLOURS[np.where(labels < 0, NOISE, labels)])
    assert_allclose(line(ax, "mean"), [X[labels == label].mean(axis=0) for label in (0, 2, 4)])
    assert legend(ax) == ["0", "2", "4", "noise", "mean"]


def test_frames_and_lists_give_their_names(ax):
    names = np.array(["$1-$2", "_b", "c"])[np.sort(LABELS)]
    plot.clusters(pd.DataFrame(X, columns=["$ in_, $ out_", "age"]), pd.Series(names), centers=False, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel(), legend(ax)) == ("$ in_, $ out_", "age", ["$1-$2", "_b", "c"])
    assert pixels(ax).min() < 1  # as formulas, the dollars would not parse
    assert_dots(plot.clusters(X.tolist(), names.tolist(), ax=new_axes()), *dots(ax))


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1, 1e6), (1e200, 0)])
def test_wide_rows_and_their_centres_are_projected_on_the_principal_components(backend, ax, scale, offset):
    pca, rows = PCA(2).fit(WIDE), WIDE * scale + offset
    with gpuclust.config_context(memory=2**16):
        plot.clusters(backend.asarray(rows), LABELS, centers=backend.asarray(rows[:2]), ax=ax)
    expected = pca.transform(WIDE)
    assert_allclose(np.sort(abs(dots(ax)[0]), axis=0) / scale, np.sort(abs(expected), axis=0), atol=1e-8)
    assert_allclose(abs(line(ax, "centre")) / scale, abs(expected[:2]), atol=1e-8)
    assert f"{pca.explained_variance_ratio_[1]:.0%}" in ax.get_ylabel()


@pytest.mark.parametrize("rows", [X, WIDE], ids=["narrow", "wide"])
def test_sparse_rows_give_the_picture_of_dense_ones(rows):
    dense, sparse = (
        plot.clusters(form, LABELS, centers=rows[:2], ax=new_axes()) for form in (rows, scipy.sparse.coo_matrix(rows))
    )
    assert_allclose(np.sort(abs(dots(sparse)[0]), axis=0), np.sort(abs(dots(dense)[0]), axis=0), atol=1e-8)
    assert_allclose(abs(line(sparse, "centre")), abs(line(dense, "centre")))
    assert sparse.get_xlabel() == dense.get_xlabel()


@pytest.mark.parametrize("rows", [[[1, 2, 3]], [[1, 2, 3]] * 4, [[1, 2]], [[1], [5]]], ids=str)
def test_rows_without_spread_or_a_second_feature_are_drawn(rows, ax):
    plot.clusters(rows, range(len(rows)), ax=ax)
    assert dots(ax)[0].shape == (len(rows), 2) and np.isfinite(dots(ax)[0]).all()


def test_a_models_centres_follow_the_rows_into_other_units(peaks):
    assert_array_equal(line(plot.clusters(9 * X, peaks, ax=new_axes()), "centre"), 9 * X[peaks.center_indices_])
    means = sklearn.cluster.KMeans(3, tol=0, random_state=0).fit(X)
    assert_allclose(line(plot.clusters(9 * X, means, ax=new_axes()), "mean"), 9 * means.cluster_centers_)
    assert_array_equal(line(plot.clusters(X, peaks, centers=[4, 7], ax=new_axes()), "centre"), X[[4, 7]])


@pytest.mark.parametrize("form", [UncertainObjects, lambda samples: samples], ids=["objects", "array"])
def test_uncertain_objects_are_their_samples_and_means(backend, ax, form):
    samples, labels = np.arange(24.0).reshape(3, 4, 2) ** 2, np.array([1, -1, 0])
    plot.clusters(form(backend.asarray(samples)), labels, ax=ax)
    shades = COLOURS[[1, NOISE, 0]]
    assert_dots(ax, np.r_[samples.reshape(-1, 2), samples.mean(axis=1)], np.r_[np.repeat(shades, 4), shades])


def test_uncertain_objects_may_be_ragged_and_have_named_features(ax):
    frames = [pd.DataFrame(X[:size], columns=["rain", "heat"]) for size in (3, 5)]
    plot.clusters(frames, [0, 1], ax=ax)
    assert len(dots(ax)[0]) == 3 + 5 + 2 and (ax.get_xlabel(), ax.get_ylabel()) == ("rain", "heat")


def test_a_crowd_hides_no_outlier_small_cluster_or_centre(ax):
    rng = np.random.default_rng(0)
    rows, labels = rng.normal(size=(MANY, 2)), rng.integers(1, 3, MANY)
    rows[:20], labels[:20] = rng.normal(-1, 0.02, (20, 2)), 0
    rows[20], labels[20] = (9, 9), -1
    image = pixels(plot.clusters(rows, labels, centers=[[1, 1]], ax=ax))
    assert share(near(ax, image, (9, 9)), COLOURS[NOISE]) > 0.5
    assert share(near(ax, image, (-1, -1)), COLOURS[0]) > 0.5
    assert share(near(ax, image, (1, 1)), "black") > 0.5
    assert min(share(near(ax, image, (0, 0), 30), COLOURS[label]) for label in (1, 2)) > 0.1


def test_sparse_rows_are_drawn_when_scikit_learn_is_set_to_return_frames():
    expected = dots(plot.clusters(scipy.sparse.csr_array(WIDE), LABELS, ax=new_axes()))
    with sklearn.config_context(transform_output="pandas"):
        assert_dots(plot.clusters(scipy.sparse.csr_array(WIDE), LABELS, ax=new_axes()), *expected)


@pytest.mark.parametrize("rows", [X, WIDE], ids=["narrow", "wide"])
@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_a_far_outlier_sets_neither_the_axes_nor_the_directions(ax, rows, form):
    without = plot.clusters(form(rows[1:]), LABELS[1:], ax=new_axes())
    rows = rows.copy()
    rows[0, 1] = -9999
    plot.clusters(form(rows), LABELS, ax=ax)
    assert_allclose([ax.get_xlim(), ax.get_ylim()], [without.get_xlim(), without.get_ylim()], atol=0.5)
    assert ax.get_xlabel() == without.get_xlabel() and legend(ax)[-1] == "1 beyond the axes"
    ((_, y),) = next(line for line in ax.lines if line.get_marker() == "D").get_xydata()
    assert y in ax.get_ylim()


@pytest.mark.parametrize("n_features", [2, 3])
def test_rare_huge_samples_leave_the_means_of_objects_readable(ax, n_features):
    rng = np.random.default_rng(0)
    samples = WIDE[:, None, :n_features] + rng.normal(size=(90, 200, n_features))
    samples[::9, 0, -1] = 800
    plot.clusters(samples, LABELS, ax=ax)
    means = np.concatenate([line.get_xydata() for line in ax.lines if line.get_markeredgecolor() == INK])
    assert len(means) == 90 and legend(ax)[-1].endswith("out of sight")
    assert (np.ptp(means, axis=0) > np.ptp([ax.get_xlim(), ax.get_ylim()], axis=1) / 3).all()


def test_a_crowd_of_tiny_clusters_does_not_look_like_one(ax):
    rows = np.random.default_rng(0).normal(size=(MANY, 2))
    middle = near(ax, pixels(plot.clusters(rows, np.arange(MANY) // 5, ax=ax)), (0, 0), 25)
    assert max(share(middle, colour) for colour in COLOURS) < 0.2


def chain(n):
    return np.c_[np.arange(1, n), np.r_[0, n : 2 * n - 2], np.arange(1, n), np.arange(2, n + 1)]


def test_reachability_has_a_bar_per_row_and_the_level_of_its_cut(backend, ax):
    model = sklearn.cluster.OPTICS(min_samples=3, cluster_method="dbscan", eps=3).fit(column([0, 30, 1, 2, 10, 11, 12]))
    heights = model.reachability_[model.ordering_]
    places, _, values, colours = bars(plot.reachability(on_device(backend, model), ax=ax))
    assert places.tolist() == list(range(7)) and values.tolist() == [ax.get_ylim()[1], *heights[1:]]
    assert colours.tolist() == COLOURS[[0, 0, 0, 1, 1, 1, NOISE]].tolist()
    assert line(ax, "infinite")[:, 0].tolist() == [0] and line(ax, "eps")[0, 1] == 3
    assert legend(plot.reachability(model, [5] * 7, ax=new_axes())) == ["5", "infinite"]


@pytest.mark.parametrize("heights", [[np.inf, np.inf], [np.inf, 0]])
def test_reachability_needs_neither_labels_nor_a_positive_value(ax, heights):
    plot.reachability(SimpleNamespace(ordering_=[1, 0], reachability_=heights), ax=ax)
    assert bars(ax)[2].tolist() == np.minimum(heights[::-1], 1).tolist()


def test_merged_bars_keep_a_lone_peak_and_part_again_in_a_zoom(ax):
    heights = np.random.default_rng(0).uniform(1, 2, MANY)
    heights[54_321] = 500
    image = pixels(plot.reachability(SimpleNamespace(ordering_=np.arange(MANY), reachability_=heights), ax=ax))
    assert len(bars(ax)[0]) <= SLOTS and ax.get_yscale() == "symlog"
    assert near(ax, image, (54_321, 300)).min() < 0.5
    ax.set_xlim(54_300.2, 54_399.8)
    assert_array_equal(bars(ax)[2], heights[54_300:54_401])
    ax.set_xlim(-20, -10)
    assert not ax.collections[0].get_paths()


def test_the_silhouette_has_each_rows_value_sorted_within_its_cluster(backend, ax):
    labels = np.roll(LABELS, 1) + 4
    plot.silhouette(backend.asarray(X), backend.asarray(labels), ax=ax)
    expected = sklearn.metrics.silhouette_samples(X, labels)
    order, (_, _, values, colours) = np.lexsort((-expected, labels)), bars(ax, 1)
    assert_allclose(values, expected[order])
    assert_array_equal(colours, COLOURS[labels[order]])
    assert line(ax, "mean")[0, 0] == pytest.approx(expected.mean()) and ticks(ax.yaxis) == ["4", "5", "6"]
    assert ax.get_xlim()[0] < expected.min() < 0


def test_the_silhouette_passes_on_its_options_or_takes_the_values(ax):
    labels, weights = np.where(np.arange(90) < 5, -1, LABELS), np.arange(90) % 3
    options = {"metric": "seuclidean", "V": [1, 3], "noise": "drop", "sample_weight": weights}
    plot.silhouette(X, labels, **options, ax=ax)
    assert line(ax, "mean")[0, 0] == gpuclust.metrics.silhouette_score(X, labels, **options)
    assert bars(ax, 1)[1].sum() == pytest.approx(weights[5:].sum()) and ticks(ax.yaxis) == ["0", "1", "2"]
    values = gpuclust.metrics.silhouette_samples(X, labels, **options)
    halved = plot.silhouette(X, labels, values=values / 2, **options, ax=new_axes())
    assert_array_equal(bars(halved, 1)[2], bars(ax, 1)[2] / 2)
    sampled = plot.silhouette(X, LABELS, sample_size=40, random_state=0, ax=new_axes())
    expected = sklearn.metrics.silhouette_score(X, LABELS, sample_size=40, random_state=0)
    assert line(sampled, "mean")[0, 0] == pytest.approx(expected)


def large_plots():
    rng = np.random.default_rng(0)
    rows, labels, values = rng.normal(size=(MANY, 2)), rng.integers(50, size=MANY), rng.random(MANY)
    peaks = SimpleNamespace(rho_=values, delta_=values, gamma_=values, labels_=labels, center_indices_=np.arange(50))
    order = SimpleNamespace(ordering_=np.arange(MANY), reachability_=np.where(labels, values, np.inf), labels_=labels)
    return {
        "clusters": lambda: plot.clusters(rows, labels),
        "condensed_tree": lambda: plot.condensed_tree(gpuclust.HDBSCAN().fit(rows[:3000])),
        "decision_graph": lambda: plot.decision_graph(peaks),
        "dendrogram": lambda: plot.dendrogram(chain(MANY), 5),
        "heat_map": lambda: plot.heat_map(rows[:6000], chain(6000), clusters=labels[:6000]),
        "profile": lambda: plot.profile(rows, labels),
        "ranked_gamma": lambda: plot.ranked_gamma(peaks),
        "reachability": lambda: plot.reachability(order),
        "selection": lambda: plot.selection(Selection(2, None, {2: 0.5}, "dunn")),
        "silhouette": lambda: plot.silhouette(rows, labels, values=values),
    }


TABLE = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "kind": np.array([*"pqrstuvw"])[LABELS]})


@pytest.mark.parametrize("options", [None, {"weights": {"a": 5}}])
def test_a_mixed_table_is_drawn_by_the_principal_coordinates_of_gowers_distance(ax, options):
    model = gpuclust.KMedoids(3, metric="gower", metric_params=options).fit(TABLE)
    D = gpuclust.distance.pairwise_distances(TABLE, metric="gower", **(options or {}))
    expected = KernelPCA(2, kernel="precomputed").fit_transform(-D / 2)
    with gpuclust.config_context(memory=2**16):
        points = dots(plot.clusters(TABLE, model if options else model.labels_, ax=ax))[0]
    assert_allclose(np.sort(abs(points), axis=0), np.sort(abs(expected), axis=0), atol=1e-9)
    assert ax.get_xlabel().startswith("Gower coordinate 1")


@pytest.mark.parametrize(
    "table",
    [TABLE[:1], TABLE[["kind"]], pd.DataFrame(WIDE).mask(np.eye(90, 5) > 0), pd.concat([TABLE] * 4)],
    ids=["one row", "only text", "gaps", "more rows than landmarks"],
)
def test_every_row_of_a_mixed_table_has_a_place(ax, table):
    points = dots(plot.clusters(table, np.arange(len(table)) % 2, ax=ax))[0]
    assert points.shape == (len(table), 2) and np.isfinite(points).all()


@pytest.mark.parametrize(("longitudes", "drawn"), [([-1, 1], [-1, 1]), ([179, -179], [179, 181]), ([359, 1], [-1, 1])])
def test_places_are_drawn_as_a_map_that_splits_no_cluster(ax, longitudes, drawn):
    places = np.column_stack([[59.0, 61.0], longitudes])
    model = gpuclust.DBSCAN(1, min_samples=1, metric="haversine", metric_params={"degrees": True}).fit(places)
    assert_dots(plot.clusters(places, model, ax=ax), np.column_stack([drawn, [59, 61]]), COLOURS[[0, 0]])
    assert_allclose(line(ax, "mean"), [[np.mean(drawn), 60]])
    assert (ax.get_xlabel(), ax.get_aspect()) == ("longitude", pytest.approx(2))


def test_the_heat_map_has_its_cells_names_and_clusters_in_the_order_of_the_trees(backend):
    table = pd.DataFrame(WIDE[:20], index=[f"gene {i}" for i in range(20)], columns=[*"abcde"])
    trees = [scipy.cluster.hierarchy.linkage(side, "average") for side in (table, table.T)]
    rows, columns = map(scipy.cluster.hierarchy.leaves_list, trees)
    ordered = table.iloc[rows, columns]
    ax = plot.heat_map(table, *trees, clusters=LABELS[:20])
    assert_allclose(ax.images[0].get_array(), StandardScaler().fit_transform(ordered.T).T)
    assert [name.get_text() for name in ax.get_yticklabels() + ax.get_xticklabels()] == [*ordered.index, *ordered]
    (strip,) = (other.images[0].get_array() for other in ax.figure.axes if other.images and other is not ax)
    assert [to_hex(colour) for colour in strip[:, 0]] == COLOURS[LABELS[rows]].tolist()
    plain = plot.heat_map(backend.asarray(WIDE[:20]), backend.asarray(trees[0]), standardize=False)
    assert_array_equal(plain.images[0].get_array(), WIDE[rows])


def test_a_constant_row_of_a_heat_map_is_blank():
    assert not plot.heat_map(np.full((2, 3), 0.1), chain(2)).images[0].get_array().any()


def test_the_silhouette_of_a_model_is_under_its_metric():
    options = {"weights": {"a": 5}}
    for rows, model, settings in [
        (TABLE, gpuclust.KMedoids(3, metric="gower", metric_params=options), {"metric": "gower", **options}),
        (X, gpuclust.DBSCAN(3, min_samples=1, metric="minkowski", p=1), {"metric": "manhattan"}),
        (X, sklearn.cluster.KMeans(3), {}),
    ]:
        expected = gpuclust.metrics.silhouette_score(rows, model.fit(rows).labels_, **settings)
        assert plot.silhouette(rows, model, ax=new_axes()).lines[0].get_xdata()[0] == pytest.approx(expected)


def test_the_silhouette_of_uncertain_objects_measures_them_as_their_model_does():
    samples = gpuclust.datasets.make_uncertain(24, n_clusters=3, random_state=0)[0]
    objects = UncertainObjects(samples)
    directed = kl_divergence(objects)
    for model, given, metric in [
        (UKMeans(3, random_state=0), objects.means, "euclidean"),
        (KMedoidsKL(3, direction="directed"), directed, "precomputed"),
        (KMedoidsKL(3, direction="max"), np.maximum(directed, directed.T), "precomputed"),
        (KMedoidsKL(3), (directed + directed.T) / 2, "precomputed"),
    ]:
        expected = gpuclust.metrics.silhouette_score(given, model.fit(objects).labels_, metric=metric)
        assert line(plot.silhouette(objects, model, ax=new_axes()), "mean")[0, 0] == pytest.approx(expected)
    assert line(plot.silhouette(samples, model.labels_, ax=new_axes()), "mean")[0, 0] == pytest.approx(expected)


def test_a_pipeline_is_drawn_as_its_clusterer_saw_the_rows(ax):
    table = pd.DataFrame(X * [1, 1000], columns=["age", "income"])
    scaled = StandardScaler().fit_transform(table)
    pipeline = make_pipeline(StandardScaler(), "passthrough", make_pipeline(gpuclust.KMedoids(3))).fit(table)
    model = pipeline[-1][-1]
    assert_dots(plot.clusters(table, pipeline, ax=ax), scaled, COLOURS[model.labels_])
    assert_array_equal(line(ax, "medoid"), scaled[model.medoid_indices_])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("age", "income")
    mean = line(plot.silhouette(table, pipeline, ax=new_axes()), "mean")[0, 0]
    assert mean == gpuclust.metrics.silhouette_score(scaled, model.labels_)


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("decision_graph", gpuclust.DensityPeaks(min_rho=0.5, min_delta=2)),
        ("ranked_gamma", gpuclust.DensityPeaks(3)),
        ("condensed_tree", gpuclust.HDBSCAN()),
        ("reachability", sklearn.cluster.OPTICS(cluster_method="dbscan", eps=3)),
        ("dendrogram", gpuclust.AgglomerativeClustering(3, linkage="single")),
    ],
)
def test_the_plots_of_a_model_take_the_pipeline_that_ends_in_it(name, model):
    pipeline = make_pipeline(StandardScaler(with_std=False), model).fit(X)
    whole, last = (getattr(plot, name)(given, ax=new_axes()) for given in (pipeline, model))
    assert_array_equal(pixels(whole), pixels(last))


@pytest.mark.parametrize("name", plot.__all__)
def test_a_large_plot_opens_a_labelled_figure_that_makes_a_small_svg_file(name):
    ax, file = large_plots()[name](), io.BytesIO()
    assert ax is pyplot.gca() and ax.get_xlabel() and ax.get_ylabel()
    ax.figure.savefig(file, format="svg")
    assert file.tell() < 1_000_000


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: plot.decision_graph(gpuclust.DensityPeaks()), NotFittedError, "not fitted"),
        (lambda: plot.decision_graph(gpuclust.DensityPeaks), ValueError, "needs a fitted DensityPeaks"),
        (lambda: plot.reachability(gpuclust.DensityPeaks(2).fit(X)), ValueError, "OPTICS.*no reachability_"),
        (lambda: plot.selection({2: 0.5}), ValueError, "select_n_clusters"),
        (lambda: plot.profile(X), ValueError, "a table and its labels"),
        (lambda: plot.clusters(X, LABELS[1:]), ValueError, "89 entries"),
        (lambda: plot.clusters(X * np.nan, LABELS), ValueError, "NaN"),
        (lambda: plot.clusters(X, LABELS, centers=[90]), ValueError, "centers"),
        (lambda: plot.clusters(X, LABELS, centers=WIDE), ValueError, "centers"),
        (lambda: plot.clusters(X, LABELS, ax=Figure().subplots(2)), ValueError, "one matplotlib Axes"),
        (lambda: plot.dendrogram(X), ValueError, "linkage matrix"),
        (lambda: plot.dendrogram(chain(5), 2, height=1), ValueError, "not both"),
        (lambda: plot.dendrogram(chain(5), [2, 3]), ValueError, "n_clusters"),
        (lambda: plot.dendrogram(chain(5), names="abc"), ValueError, "names"),
        (lambda: plot.dendrogram(gpuclust.DivisiveClustering(compute_full_tree=False).fit(X)), ValueError, "full_tree"),
        (lambda: plot.heat_map(X, chain(5)), ValueError, "row_tree is a tree of 5 leaves, but X has 90 rows"),
        (lambda: plot.heat_map(X, chain(90), chain(90)), ValueError, "column_tree.* 2 columns"),
        (lambda: plot.heat_map(X, chain(90), column_names=["a"]), ValueError, "each of the 2 columns"),
        (lambda: plot.heat_map(X, chain(90), clusters=LABELS[1:]), ValueError, "89 entries"),
        (lambda: plot.silhouette(X, gpuclust.KMeans()), NotFittedError, "not fitted"),
        (lambda: plot.silhouette(X, LABELS, values=[0.5]), ValueError, "values"),
        (lambda: plot.silhouette(X, LABELS, values=np.full(90, np.nan)), ValueError, "from -1 to 1"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_figure(call, error, message):
    with pytest.raises(error, match=message):
        call()
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("name", plot.__all__)
def test_without_matplotlib_the_error_says_how_to_install_it(name, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ImportError, match=r'pip install "\.\[plot\]"'):
        patch.setitem(sys.modules, "matplotlib", None)
        getattr(plot, name)(*[None] * (1 + (name in ("clusters", "heat_map", "silhouette"))))
