"""Test data: seeded generators, and published data sets whose terms keep them outside the repository.

The published sets are read from the folder in ``GPUCLUST_TEST_DATA``, by default ``../shared/data`` from the root of
the repository. Tests that need them skip where they are absent.
"""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(os.environ.get("GPUCLUST_TEST_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data")

# Row counts on either side of a warp, a block and a tile.
TILE_EDGES = [31, 32, 33, 127, 128, 129, 257, 513]


def blobs(n, d, k=3, *, dtype=np.float64, seed=0):
    """(X, labels): k overlapping Gaussian clusters in shuffled order."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(n) % k)
    return (rng.uniform(-6, 6, (k, d))[labels] + rng.normal(size=(n, d))).astype(dtype), labels


def grid(n, d, side, *, dtype=np.float64, seed=0):
    """Random points of an integer grid: tied distances and duplicates, all exact in float32."""
    return np.random.default_rng(seed).integers(0, side, (n, d)).astype(dtype)


def column(values, dtype=np.float64):
    return np.asarray(values, dtype=dtype)[:, None]


def on_a_line(values):
    """With two features, like most inputs, so that the kernels are compiled once."""
    return np.c_[values, np.zeros(len(values))]


TWO_RUNS = on_a_line(np.r_[np.arange(40), 500 + np.arange(40)] / 1000)
"""0.461 apart, and each longer than a usual list of neighbours."""


def _absent(name):
    return f"the data file {name} is absent; set GPUCLUST_TEST_DATA to the folder that holds it"


@cache
def labelled(name):
    """(X, classes) of a labelled set, unscaled."""
    paths = sorted((ROOT / "labelled").glob(f"{name}.csv*"))
    if not paths:
        pytest.skip(_absent(f"labelled/{name}.csv"))
    table = np.loadtxt(paths[0], delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1].astype(np.int64)


def reduced_news():
    """Five UMAP features of the embeddings of news articles, in float64."""
    path = ROOT / "real" / "news.npz"
    if not path.exists():
        pytest.skip(_absent("real/news.npz"))
    with np.load(path) as arrays:
        return arrays["reduced"].astype(np.float64)


def station_days(name):
    """A long table with a row per weather station and day."""
    path = ROOT / "climate" / f"{name}.csv.gz"
    if not path.exists():
        pytest.skip(_absent(f"climate/{path.name}"))
    return pd.read_csv(path)


@cache
def _reference():
    path = ROOT / "reference" / "reference.json"
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else None


def reference_cases(algorithm, *, gower=False):
    """The cases computed with R for one algorithm, as pytest parameters: those under Gower, or the others."""
    if _reference() is None:
        return [pytest.param(None, id="absent", marks=pytest.mark.skip(reason=_absent("reference/reference.json")))]
    return [
        pytest.param(case, id=case["id"])
        for case in _reference()["cases"]
        if case["algorithm"] == algorithm and (case["params"].get("metric") == "gower") == gower
    ]


def reference_types(case):
    return _reference()["datasets"][case["dataset"]]["types"]


def reference_data(case):
    """(X, classes or None) of a reference case."""
    about = _reference()["datasets"][case["dataset"]]
    frame = pd.read_csv(ROOT / "reference" / about["file"])
    classes = frame[about["class"]].tolist() if "class" in about else None
    return frame[about["features"]].to_numpy(dtype=np.float64), classes
