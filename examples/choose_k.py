"""Let six scores choose the number of clusters of a table, and draw their scores. They need not agree."""

import argparse
import warnings

from matplotlib import pyplot
from sklearn.datasets import load_wine
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from gpuclust import KMeans, plot, select_n_clusters

FEWEST_CLUSTERS = {"silhouette": 2, "calinski_harabasz": 2, "davies_bouldin": 2, "stability": 2, "inertia": 1, "gap": 1}
"""For each score, the lowest count that it can judge."""


def read_table(path, columns, separator, decimal):
    """Returns the chosen columns, which must be numbers without gaps."""
    import pandas as pd

    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):  # It would drop surplus fields.
        table = pd.read_csv(path, usecols=columns, sep=separator, decimal=decimal, index_col=False).dropna(how="all")
    if text := list(table.select_dtypes(exclude=["number", "bool"])):
        raise ValueError(f"the columns {text} are not numeric; see --columns, --separator and --decimal")
    if gaps := list(table.columns[table.isna().any()]):
        raise ValueError(f"the columns {gaps} have gaps; fill them, or choose others with --columns")
    print(f"read {len(table):,} rows of the columns {list(table)}")
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("csv", nargs="?", help="a table under one header line, read by pandas; default: scikit-learn's wine data")
    add("--columns", nargs="+", metavar="NAME", help="the features; default: every column")
    add("--separator", default=",", help="between the fields; default: %(default)s")
    add("--decimal", default=".", help="the decimal mark; default: %(default)s")
    add("--max-clusters", type=int, default=8, help="default: %(default)s")
    add("--output", default="choose_k.png", help="default: %(default)s")
    options = parser.parse_args()

    try:
        if options.csv is None:
            table = load_wine().data
        else:
            table = read_table(options.csv, options.columns, options.separator, options.decimal)
        # Without the scaler, the feature with the largest numbers would decide alone.
        model = make_pipeline(StandardScaler(), KMeans(n_init=10))
        resampling = {"n_resamples": 20, "random_state": 0}
        results = [
            select_n_clusters(model, table, range(fewest, options.max_clusters + 1), score=score, **resampling)
            for score, fewest in FEWEST_CLUSTERS.items()
        ]
    except (OSError, ValueError) as error:
        parser.error(str(error))
    except Warning:
        parser.error(f"{options.csv} has more fields than its header; see --separator and --decimal")

    figure, grid = pyplot.subplots(4, 2, figsize=(11, 12), layout="constrained")
    for result, ax in zip(results, grid.flat, strict=False):
        print(f"{result.score:>17} chooses {result.n_clusters} clusters, at {result.scores[result.n_clusters]:.4g}")
        plot.selection(result, ax=ax)
    best = results[0].estimator
    plot.silhouette(table, best, ax=grid[3, 0]).set_title("the silhouette's choice")
    plot.clusters(table, best, ax=grid[3, 1])
    figure.savefig(options.output)
    print(f"saved {options.output}")


if __name__ == "__main__":
    main()
