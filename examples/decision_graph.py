"""The decision graph of density peaks under the Gaussian and the OAS density, on data that suits each of them.

The OAS density is this project's reconstruction. It is not better in general, and it varies more from draw to draw.
"""

import argparse

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import make_moons

from gpuclust import DensityPeaks, metrics, plot

DRAWS = 10


def crescents(n, seed):
    """One is four times as dense as the other."""
    return make_moons((n // 5, n - n // 5), noise=0.06, random_state=seed)


def stripes(n, seed):
    rng = np.random.default_rng(seed)
    planted = np.arange(n) % 3
    return rng.normal(size=(n, 2)) * [2, 0.25] + planted[:, None] * [0, 2], planted


def fit(X, planted, density):
    """The model, given the true number of clusters, and its adjusted Rand index."""
    model = DensityPeaks(planted.max() + 1, density=density).fit(X)
    return model, metrics.adjusted_rand_score(planted, model.labels_)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500, help="default: %(default)s")
    parser.add_argument("--output", default="decision_graph.png", help="default: %(default)s")
    options = parser.parse_args()

    figure, grid = pyplot.subplots(2, 4, figsize=(16, 7), layout="constrained")
    print(f"Adjusted Rand index over {DRAWS} draws of {options.rows:,} rows; the picture is of the median draw for OAS.")
    for generate, row in zip((crescents, stripes), grid, strict=True):
        draws = [generate(options.rows, seed) for seed in range(DRAWS)]
        fits = {density: [fit(*draw, density) for draw in draws] for density in ("gaussian", "oas")}
        shown = np.argsort([score for _, score in fits["oas"]])[DRAWS // 2]
        for density, (left, right) in zip(fits, row.reshape(2, 2), strict=True):
            models, scores = zip(*fits[density], strict=True)
            spread = f"from {min(scores):.2f} to {max(scores):.2f}"
            print(f"{generate.__name__:>9}, {density:>8}: mean {np.mean(scores):5.2f}, {spread}")
            plot.decision_graph(models[shown], ax=left).set_title(f'density="{density}"')
            plot.clusters(draws[shown][0], models[shown], ax=right).set_title(f"adjusted Rand {scores[shown]:.2f}")
    figure.savefig(options.output)
    print(f"saved {options.output}")


if __name__ == "__main__":
    main()
