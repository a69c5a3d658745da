"""The decision graph of density peaks under the Gaussian and the OAS density, on data that suits each of them.

The OAS density is this project's reconstruction. It is not better in general.
"""

import argparse

import numpy as np
from matplotlib import pyplot

from gpuclust import DensityPeaks, metrics, plot

DRAWS = 10


def unequal(n, seed):
    """Two dense clusters, and a small and loose one."""
    rng = np.random.default_rng(seed)
    planted = np.where(np.arange(n) % 11 == 0, 2, np.arange(n) % 2)
    centres, spreads = np.array([[0, 0], [6, 0], [3, 12]]), np.array([1, 1, 3])
    return centres[planted] + rng.normal(size=(n, 2)) * spreads[planted, None], planted


def stripes(n, seed):
    """Three long clusters of one density."""
    rng = np.random.default_rng(seed)
    planted = np.arange(n) % 3
    return rng.normal(size=(n, 2)) * [2, 0.25] + planted[:, None] * [0, 2.5], planted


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
    print(
        f"Adjusted Rand index over {DRAWS} draws of {options.rows:,} rows; the picture is of the one that differs most."
    )
    for generate, row in zip((unequal, stripes), grid, strict=True):
        draws = [generate(options.rows, seed) for seed in range(DRAWS)]
        fits = {density: [fit(*draw, density) for draw in draws] for density in ("gaussian", "oas")}
        shown = np.argmax([abs(first[1] - second[1]) for first, second in zip(*fits.values(), strict=True)])
        for density, (left, right) in zip(fits, row.reshape(2, 2), strict=True):
            models, scores = zip(*fits[density], strict=True)
            spread = f"from {min(scores):.2f} to {max(scores):.2f}"
            print(f"{generate.__name__:>7}, {density:>8}: mean {np.mean(scores):.2f}, {spread}")
            plot.decision_graph(models[shown], ax=left).set_title(f'density="{density}"')
            plot.clusters(draws[shown][0], models[shown], ax=right).set_title(f"adjusted Rand {scores[shown]:.2f}")
    figure.savefig(options.output)
    print(f"saved {options.output}")


if __name__ == "__main__":
    main()
