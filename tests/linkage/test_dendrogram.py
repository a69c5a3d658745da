"""``plot.dendrogram``, and the heat map that is drawn with it."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import gpuclust
from gpuclust import hierarchy, plot
from gpuclust.plot._canvas import COLOURS, INK, NOISE
from tests.support.datasets import blobs, column
from tests.support.examples import run_example

X = blobs(90, 3)[0]
FIVE = scipy.cluster.hierarchy.linkage(column([0, 1, 3, 7, 15]))


def texts(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def leaf_colours(ax):
    links = ax.collections[0]
    coloured = zip(links.get_segments(), links.get_color(), strict=True)
    feet = {link[0, 0]: to_hex(colour) for link, colour in coloured if not link[0, 1]}
    return [feet[x] for x in sorted(feet)]


def chain(n):
    return np.c_[np.arange(1, n), np.r_[0, n : 2 * n - 2], np.arange(1, n), np.arange(2, n + 1)]


@pytest.mark.parametrize("leaves", [90, 12, 2])
@pytest.mark.parametrize("method", ["ward", "centroid"])
def test_the_leaves_and_links_are_scipys(backend, method, leaves):
    Z = scipy.cluster.hierarchy.linkage(X, method)
    ax = plot.dendrogram(backend.asarray(Z), max_leaves=leaves)
    theirs = scipy.cluster.hierarchy.dendrogram(Z, leaves, "lastp", no_plot=True)
    x, y = (np.array(theirs["icoord"]) - 5) / 10, np.array(theirs["dcoord"])
    feet = np.c_[x[:, [0, 3]].ravel(), y[:, [0, 3]].ravel(), y[:, [1, 2]].ravel()]
    ours = np.array([[*link[0], link[1, 1]] for link in ax.collections[0].get_segments()])
    assert_allclose(ours[np.lexsort(ours.T)], feet[np.lexsort(feet.T)])
    assert texts(ax.xaxis) == (theirs["ivl"] if leaves < 90 else [])


@pytest.mark.parametrize("orientation", ["top", "bottom", "left", "right"])
def test_the_orientation_is_scipys(orientation):
    from matplotlib import pyplot

    ours = plot.dendrogram(FIVE, labels=list("abcde"), orientation=orientation)
    theirs = pyplot.subplots()[1]
    scipy.cluster.hierarchy.dendrogram(FIVE, labels=list("abcde"), orientation=orientation, ax=theirs)
    leaf_axis = "xaxis" if orientation in ("top", "bottom") else "yaxis"
    assert texts(getattr(ours, leaf_axis)) == texts(getattr(theirs, leaf_axis))
    our_tick, their_tick = (getattr(ax, leaf_axis).get_major_ticks()[0] for ax in (ours, theirs))
    assert our_tick.label2.get_visible() == their_tick.label2.get_visible()
    assert (ours.xaxis_inverted(), ours.yaxis_inverted()) == (theirs.xaxis_inverted(), theirs.yaxis_inverted())
    corners = np.concatenate(ours.collections[0].get_segments())
    assert corners.max(axis=0).tolist() == ([4, 8] if leaf_axis == "xaxis" else [8, 4])


def test_the_colours_are_those_of_the_model_or_of_a_cut():
    model = gpuclust.AgglomerativeClustering(2, linkage="single").fit(column([0, 1, 3, 7, 15]))
    for tree, cut, clusters, level in [
        (model, {}, model.labels_, 6),
        (model, {"n_clusters": 3}, model.cut(3), 3),
        (FIVE, {"n_clusters": 4}, hierarchy.cut(FIVE, 4), 1.5),
        (FIVE, {"height": 2}, hierarchy.cut(FIVE, 3), 2),
    ]:
        ax = plot.dendrogram(tree, **cut, names=pd.Index(list("abcde")))
        assert leaf_colours(ax) == [COLOURS[clusters["abcde".index(name)]] for name in texts(ax.xaxis)]
        (guide,) = ax.lines
        assert (guide.get_label(), guide.get_ydata()[0]) == (f"{clusters.max() + 1} clusters", level)
    assert leaf_colours(plot.dendrogram(FIVE, 4, max_leaves=3))[-1] == INK  # This leaf holds two clusters.


def test_any_clusters_can_colour_the_tree():
    ax = plot.dendrogram(FIVE, clusters=[1, 0, 0, -1, -1])  # The leaves are 4, 3, 2, 0 and 1.
    assert leaf_colours(ax) == COLOURS[[NOISE, NOISE, 0, 1, 0]].tolist()
    assert leaf_colours(plot.dendrogram(FIVE, clusters=[1, 0, 0, -1, -1], max_leaves=3))[-1] == INK


def test_merges_at_infinity_are_drawn_on_top_and_can_be_cut():
    Z = [[0, 1, 5, 2], [2, 3, np.inf, 3]]
    assert hierarchy.cut(Z, height=9).tolist() == [0, 0, 1]
    ax = plot.dendrogram(Z, 2)
    assert np.concatenate(ax.collections[0].get_segments())[:, 1].max() == 6


def test_the_trees_of_density_methods_are_drawn():
    rows = X + 50 * np.eye(3)[np.arange(90) % 3]
    peaks = gpuclust.DensityPeaks(3).fit(rows)
    ax = plot.dendrogram(peaks)
    assert ax.get_xlabel() == "peaks"
    assert leaf_colours(ax) == [COLOURS[peaks.labels_[int(row)]] for row in texts(ax.xaxis)]
    assert len(set(leaf_colours(plot.dendrogram(gpuclust.HDBSCAN().fit(rows), 3)))) == 3


def test_a_pipeline_can_be_cut():
    pipeline = make_pipeline(StandardScaler(), gpuclust.AgglomerativeClustering()).fit(X)
    assert len(set(leaf_colours(plot.dendrogram(pipeline, 4)))) == 4


def test_a_deep_tree_is_truncated_and_can_be_drawn_whole():
    assert texts(plot.dendrogram(chain(3000)).xaxis)[-2:] == ["2971", "(2,971)"]
    assert len(leaf_colours(plot.dendrogram(chain(3000), max_leaves=3000))) == 3000
    assert texts(plot.dendrogram(np.empty((0, 4))).xaxis) == ["0"]


def test_many_clusters_still_show_their_counts():
    Z = scipy.cluster.hierarchy.linkage(blobs(1500, 3)[0], "ward")
    assert sum(int(text.strip("()")) for text in texts(plot.dendrogram(Z, 59).xaxis)) == 1500
    ax = plot.dendrogram(Z, 200)
    assert f"({np.bincount(hierarchy.cut(Z, 200)).max()})" in texts(ax.xaxis)
    assert np.diff(ax.get_xticks()).min() >= 200 / 64


DAYS = pd.date_range("2024-03-01", periods=2)


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([("a", 1), ("b", 2)], ["a, 1", "b, 2"]),
        ([("a",), ("b", 2)], ["a", "b, 2"]),
        (pd.MultiIndex.from_arrays([["a", "b"], DAYS]), ["a, 2024-03-01", "b, 2024-03-02"]),
        (np.array([["a", "x"], ["b", "y"]]), ["a, x", "b, y"]),
        *[
            (days, ["2024-03-01", "2024-03-02"])
            for days in (DAYS, DAYS.to_numpy(), DAYS.date, DAYS.to_period("D"), pd.Series(DAYS, index=[5, 3]))
        ],
        ([datetime.datetime(2024, 3, 1, 9, 30), 1.5], ["2024-03-01 09:30:00", "1.5"]),
        (["$x^$", 7], ["$x^$", "7"]),
    ],
)
def test_leaves_are_named_as_the_user_wrote_them(labels, expected):
    ax = plot.dendrogram([[0, 1, 1, 2]], labels=labels)
    ax.figure.draw_without_rendering()
    assert texts(ax.xaxis) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": "abcde"}, "labels must be a sequence"),
        ({"labels": ["a"]}, "got 1 entries"),
        ({"labels": range(5), "names": range(5)}, "not both"),
        ({"n_clusters": 2, "clusters": [0] * 5}, "not both"),
        ({"orientation": "up"}, "orientation"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        plot.dendrogram(FIVE, **options)


@pytest.fixture
def heat_map(monkeypatch, tmp_path):
    def run(*arguments):
        monkeypatch.chdir(tmp_path)
        printed = run_example("heat_map.py", *arguments)
        assert Path("heat_map.png").exists()
        return printed

    return run


def test_the_heat_map_finds_the_planted_groups(heat_map):
    assert "5 clusters" in heat_map()


def test_the_heat_map_reads_a_csv_file_and_names_what_it_cannot_use(heat_map, tmp_path, capsys):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2, 12))[np.arange(50) % 2] + 0.1 * rng.normal(size=(50, 12))
    table = pd.DataFrame(values, index=["NA", *range(49)]).astype(object)
    table.iloc[3], table.iloc[4, 0] = 1.0, np.nan
    table.to_csv(tmp_path / "table.csv")
    printed = heat_map("table.csv")
    assert "Left out 2 rows" in printed and "2 clusters" in printed
    table.iloc[5, 7] = "high"
    table.to_csv(tmp_path / "table.csv")
    with pytest.raises(SystemExit):
        heat_map("table.csv")
    assert "['7'] are not numeric" in capsys.readouterr().err
