"""Draw a clustered heat map of a table, such as genes by samples, with the rows in the clusters of a dynamic cut."""

import argparse
from pathlib import Path

import numpy as np

from gpuclust import hierarchy, plot

MAX_ORDERED_ROWS = 10_000  # The optimal order of this many rows takes 1.6 GB.


def generated_table():
    """Five groups of rows, of different sizes and tightness, that each follow a pattern over four kinds of column."""
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.repeat(np.arange(5), [250, 150, 100, 60, 40]))
    kinds = np.arange(32) % 4
    patterns = rng.normal(size=(5, 4))[:, kinds] + rng.normal(size=(5, 32))
    noise = np.array([1.0, 0.6, 0.9, 0.4, 0.7])[groups, None] * rng.normal(size=(len(groups), 32))
    return patterns[groups] + noise, None, np.array([f"kind {'ABCD'[kind]}" for kind in kinds])


def read_arrays(path):
    """The file must hold one matrix. A vector of text that is as long as one of its sides names that side."""
    with np.load(path) as stored:
        arrays = list(stored.values())
    matrices = [array for array in arrays if array.ndim == 2 and array.dtype.kind in "iuf"]
    if len(matrices) != 1:
        raise ValueError(f"{path} must hold one matrix of numbers, but has {len(matrices)}")
    names = {len(array): array for array in arrays if array.ndim == 1 and array.dtype.kind == "U"}
    n_rows, n_columns = matrices[0].shape
    if n_rows == n_columns and names:
        raise ValueError(f"the matrix in {path} is square, so its names could belong to either side; use a CSV file")
    return matrices[0].astype(float), names.get(n_rows), names.get(n_columns)


def read_csv(path, separator):
    import pandas as pd

    table = pd.read_csv(path, sep=separator, index_col=False, converters={0: str})
    numbers = table.iloc[:, 1:]
    if numbers.shape[1] == 0:
        raise ValueError(f"{path} has only one column; is --separator right?")
    if text_columns := numbers.select_dtypes(exclude="number").columns.tolist():
        raise ValueError(f"the columns {text_columns} are not numeric")
    return numbers.to_numpy(float), table.iloc[:, 0].to_numpy(), numbers.columns.to_numpy()


def read_table(path, separator):
    """Returns the values, and the names of the rows and of the columns or None."""
    if path is None:
        return generated_table()
    return read_arrays(path) if path.suffix.lower() == ".npz" else read_csv(path, separator)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("table", nargs="?", type=Path, help="a CSV file whose first column names the rows, or a .npz file")
    add("--separator", default=",", help="between the fields of a CSV file (default: %(default)s)")
    add("--min-size", type=int, default=20, help="the fewest rows in a cluster (default: %(default)s)")
    add("--deep-split", type=int, choices=range(5), default=1, help="higher gives more clusters (default: %(default)s)")
    add("--output", type=Path, default=Path("heat_map.png"), help="default: %(default)s")
    options = parser.parse_args()
    try:
        values, row_names, column_names = read_table(options.table, options.separator)
        usable = np.isfinite(values).all(axis=1) & (values != values[:, :1]).any(axis=1)
        if not usable.all():
            print(f"Left out {np.count_nonzero(~usable):,} rows that have gaps or do not vary.")
        if np.count_nonzero(usable) < 2:
            raise ValueError("the table needs at least two complete rows that vary")
        values = values[usable]
        scores = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)

        print(f"Clustering {len(scores):,} rows and {scores.shape[1]:,} columns.")
        row_tree, column_tree = (
            hierarchy.linkage(side, "average", "correlation", optimal_ordering=len(side) <= MAX_ORDERED_ROWS)
            for side in (scores, scores.T)
        )
        clusters = hierarchy.dynamic_cut(
            row_tree, scores, "correlation", min_size=options.min_size, deep_split=options.deep_split
        )
    except (OSError, ValueError) as error:
        parser.error(str(error))

    sizes = np.bincount(clusters + 1)
    print(f"{len(sizes) - 1} clusters, the largest of sizes {sizes[1:11].tolist()}; {sizes[0]:,} rows are in none")
    row_names = None if row_names is None else row_names[usable]
    ax = plot.heat_map(values, row_tree, column_tree, clusters=clusters, row_names=row_names, column_names=column_names)
    ax.figure.savefig(options.output, dpi=120)
    print(f"saved {options.output}")


if __name__ == "__main__":
    main()
