"""How well the methods for uncertain objects find known clusters: the table of docs/uncertain.md.

Run `python -m benchmarks.uncertain_quality [FOLDER]`. The folder holds the station records australia_2020.csv.gz and
us_1993.csv.gz, each with its `_stations.csv`; without it, only generated objects are scored.
"""

import argparse
from functools import cache, partial
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from examples.uncertain_study import METHODS
from gpuclust import KMeans, metrics
from gpuclust.datasets import make_uncertain
from gpuclust.uncertain import UncertainObjects, _base

GENERATED = {"folded": {}, "Wald": {"inverse": "wald"}, "folded, discrete": {"discrete": True}}


def scores(objects, classes):
    """Per method, the pair precision, pair recall and adjusted Rand index with the true count. Noise is a cluster."""
    k, moments = len(set(classes)), np.hstack([objects.means, np.sqrt(objects.variances)])
    found = {name: model.set_params(n_clusters=k).fit_predict(objects) for name, model in METHODS.items()}
    found["k-means on means and deviations"] = KMeans(k, n_init=10, random_state=0).fit_predict(moments)
    return {
        name: (*metrics.pair_precision_recall_f1(classes, labels)[:2], metrics.adjusted_rand_score(classes, labels))
        for name, labels in found.items()
    }


def generated(n_draws, **options):
    drawn = (make_uncertain(random_state=seed, **options) for seed in range(n_draws))
    runs = [scores(UncertainObjects(X, discrete="discrete" in options), planted) for X, planted in drawn]
    return {name: np.mean([run[name] for run in runs], axis=0) for name in runs[0]}


def stations(folder, name, features, n_classes=None):
    """Those with 100 complete days and one of the commonest Köppen classes. Each feature has a deviation of 1."""
    days = pd.read_csv(folder / f"{name}.csv.gz", index_col="station")[features].dropna()
    classes = pd.read_csv(folder / f"{name}_stations.csv", index_col="station")["koppen"].dropna()
    classes = classes[days.index.value_counts().reindex(classes.index) >= 100]
    classes = classes[classes.isin(classes.value_counts().index[:n_classes])]
    days = days[days.index.isin(classes.index)]
    objects = UncertainObjects.from_table((days / days.std()).astype(np.float32), days.index.to_numpy())
    return objects, classes.loc[objects.ids]


def measuring_once():
    """Four of the methods need the same matrix, which takes nearly all of their time."""
    measure, held = _base.divergences, cache(lambda objects: [])

    def remembered(arrays, objects, **settings):
        if not (found := held(objects)):
            found.append(measure(arrays, objects, **settings))
        return found[0]._replace(matrix=found[0].matrix.copy())

    return mock.patch.object(_base, "divergences", remembered)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--draws", type=int, default=10, help="generated data sets to average over")
    args = parser.parse_args()
    columns = {title: partial(generated, args.draws, **options) for title, options in GENERATED.items()}
    if args.folder:
        australia, classes = stations(args.folder, "australia_2020", ["tmax_c", "tmin_c", "prcp_mm"], 8)
        us, us_classes = stations(args.folder, "us_1993", ["tmax_f", "tmin_f", "prcp_in"])
        columns[f"AU 3 ({len(australia)})"] = partial(scores, australia, classes.str[0])
        columns[f"AU 8 ({len(australia)})"] = partial(scores, australia, classes)
        columns[f"US 2 ({len(us)})"] = partial(scores, us, us_classes.str[0])
    with measuring_once():
        results = [column() for column in columns.values()]
    print("| |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for name in results[0]:
        print(f"| {name} |", " | ".join("/".join(f"{value:z.2f}" for value in cells[name]) for cells in results), "|")


if __name__ == "__main__":
    main()
