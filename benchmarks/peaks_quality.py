"""How well density peaks finds known clusters without tuning, beside its peers: the table of docs/density-peaks.md.

Run `python -m benchmarks.peaks_quality [FOLDER]`. The folder holds labelled sets from Gagolewski's clustering-data-v1
as BATTERY_NAME.csv.gz, with features x0, x1, ... and reference partitions label0, label1, ..., in which -1 is noise.
Without it, only generated sets are scored.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.cluster import HDBSCAN

from gpuclust import DensityPeaks, KMeans, select_n_clusters
from gpuclust.distance import nearest_neighbors
from gpuclust.metrics import adjusted_rand_score

COUNTS = [*range(2, 11), 12, 15, 20, 35, 50, 100]


def hdbscan(X):
    """Each noise row takes the label of the nearest clustered one, which is to HDBSCAN's advantage here."""
    labels = HDBSCAN(copy=True).fit_predict(X)
    clustered = labels >= 0
    if not clustered.any():
        return labels + 1
    return labels[clustered][nearest_neighbors(X, X[clustered], n_neighbors=1)[1][:, 0]]


def kmeans_by_silhouette(X):
    return select_n_clusters(
        KMeans(random_state=0), X, [count for count in COUNTS if count < len(X) / 4]
    ).estimator.labels_


METHODS = {
    "default": lambda X: DensityPeaks().fit_predict(X),
    "Gaussian": lambda X: DensityPeaks(density="gaussian").fit_predict(X),
    "HDBSCAN": hdbscan,
    "k-means": kmeans_by_silhouette,
}


def published(folder):
    """Yields the battery, the rows and the reference partitions of each set."""
    for path in sorted(folder.glob("*.csv.gz")):
        table = pd.read_csv(path)
        battery = path.name.partition("_")[0]
        battery = "g2mg, h2mg" if battery.endswith("2mg") else battery
        yield battery, table.filter(regex=r"^x\d").to_numpy(float), table.filter(regex=r"^label").to_numpy().T


def generated():
    """Yields the same for sets that played no part in choosing the constants."""
    rng = np.random.default_rng(2024)
    for n in 300, 2000:
        shapes = [
            datasets.make_moons(n, noise=0.08, random_state=1),
            datasets.make_circles(n, noise=0.05, factor=0.4, random_state=1),
            *(datasets.make_blobs(n, d, centers=6, random_state=d) for d in (2, 5, 20)),
        ]
        for X, planted in shapes:
            yield "generated shapes", X, [planted]
        X, planted = shapes[0]
        source = np.repeat(np.arange(n), 4)
        yield "near-copies, rounding", X[source] + rng.normal(0, 1e-4, (4 * n, 2)), [planted[source]]
        yield "near-copies, rounding", np.round(X * 15), [planted]
        for d in 1, 2, 12, 60:
            for X in rng.normal(size=(n, d)), rng.uniform(size=(n, d)):
                yield "one cloud", X, [np.zeros(n, np.int64)]


def score(references, labels):
    """Returns the best adjusted Rand index over the reference partitions, without their noise rows."""
    return max(adjusted_rand_score(classes[classes >= 0], labels[classes >= 0]) for classes in references)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(METHODS), help="score only these methods")
    args = parser.parse_args()
    chosen = {name: method for name, method in METHODS.items() if name in (args.only or [name])}

    scores = defaultdict(list)
    for battery, X, references in published(args.folder) if args.folder else []:
        scores[battery].append([score(references, method(X)) for method in chosen.values()])
    if scores:
        scores["all published"] = [row for rows in scores.values() for row in rows]
    for battery, X, references in generated():
        scores[battery].append([score(references, method(X)) for method in chosen.values()])

    print("| Sets |", " | ".join(chosen), "|\n" + "|---" * (len(chosen) + 1) + "|")
    for battery, rows in scores.items():
        print(f"| {battery} ({len(rows)}) |", " | ".join(f"{mean:z.2f}" for mean in np.mean(rows, axis=0)), "|")


if __name__ == "__main__":
    main()
