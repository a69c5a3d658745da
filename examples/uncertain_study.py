"""Compare seven methods for uncertain objects on 40 generated data sets, after the study of Cai et al.

The features, objects, samples and clusters vary in turn, in the continuous and the discrete domain. Every method is
told the true number of clusters, and is judged by pair precision and recall. It needs matplotlib.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure

from gpuclust import uncertain
from gpuclust.datasets import make_uncertain
from gpuclust.metrics import pair_precision_recall_f1

DOMAINS = ["continuous", "discrete"]
USUAL = {"features": 3, "objects": 200, "samples": 100, "clusters": 5}
VARIED = {
    "features": [2, 3, 4, 6, 8],
    "objects": [50, 100, 150, 200, 250],
    "samples": [25, 50, 100, 150, 200],
    "clusters": [3, 4, 5, 7, 9],
}
METHODS = {
    "UK-means": uncertain.UKMeans(n_init=10, random_state=0),
    "K-Medoids-KL": uncertain.KMedoidsKL(),
    "RK-Medoids-KL": uncertain.KMedoidsKL(method="randomized", random_state=0),
    "DBSCAN-KL": uncertain.DBSCANKL(),
    "OPTICS-KL": uncertain.OPTICSKL(cluster_method="xi"),
    "FDBSCAN": uncertain.FDBSCAN(random_state=0),
    "FOPTICS": uncertain.FOPTICS(random_state=0),
}


def compare(sizes, discrete, random):
    """The precision and recall of each method on one new data set. Noise counts as a cluster."""
    counts = {f"n_{name}": size for name, size in sizes.items()}
    samples, planted = make_uncertain(**counts, discrete=discrete, random_state=random)
    objects = uncertain.UncertainObjects(samples, discrete=discrete)
    found = (model.set_params(n_clusters=sizes["clusters"]).fit_predict(objects) for model in METHODS.values())
    return [pair_precision_recall_f1(planted, labels)[:2] for labels in found]


def draw(varied, scores, path):
    figure = Figure(figsize=(12, 10), layout="constrained")
    grid = figure.subplots(4, 4, sharex="col", sharey=True).reshape(2, 2, 4)
    for domain, measure, column in np.ndindex(grid.shape):
        ax, (factor, values) = grid[domain, measure, column], list(varied.items())[column]
        for name, marker, line in zip(METHODS, "so+^vDx", scores[domain, column, :, :, measure].T, strict=True):
            ax.plot(values, line, marker=marker, fillstyle="none", linewidth=1.2, label=name)
        ax.set(xlabel=factor, xticks=values, ylim=(0, 1.05))
        ax.set_ylabel(f"{DOMAINS[domain]}: {['precision', 'recall'][measure]}")
        ax.label_outer()
        ax.grid(alpha=0.3)
    figure.suptitle("Pair precision and recall on generated uncertain objects")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=len(METHODS))
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="multiplies the objects and samples; at least 0.2")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default="uncertain_study.png", help="the picture to write")
    args = parser.parse_args()
    if not args.scale >= 0.2:
        parser.error("--scale must be at least 0.2")

    def scaled(factor, size):
        return round(size * args.scale) if factor in ("objects", "samples") else size

    usual = {factor: scaled(factor, size) for factor, size in USUAL.items()}
    varied = {factor: [scaled(factor, size) for size in sizes] for factor, sizes in VARIED.items()}
    random, scores = np.random.RandomState(args.seed), []
    print("Pair precision/recall. Unless varied:", ", ".join(f"{size} {factor}" for factor, size in usual.items()))
    print(" " * 24 + "".join(f"{name:>14}" for name in METHODS))
    for domain in DOMAINS:
        for factor, sizes in varied.items():
            for size in sizes:
                scores.append(compare(usual | {factor: size}, domain == "discrete", random))
                cells = "".join(f"{precision:9.2f}/{recall:.2f}" for precision, recall in scores[-1])
                print(f"{domain:<11}{factor:<9}{size:>4}{cells}", flush=True)
    print(f"{'mean':<24}" + "".join(f"{precision:9.2f}/{recall:.2f}" for precision, recall in np.mean(scores, axis=0)))
    draw(varied, np.reshape(scores, (len(DOMAINS), len(varied), -1, len(METHODS), 2)), args.out)
    print(f"Wrote {args.out}")


if __name__ == "__main__":
    main()
