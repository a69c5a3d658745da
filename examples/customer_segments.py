"""Find customer segments in a table of numbers, categories, dates and gaps, by k-medoids under Gower's distance."""

import argparse

import numpy as np
import pandas as pd

import gpuclust


def generated(n):
    """Four planted kinds of customer. One age in ten is unknown."""
    rng = np.random.default_rng(0)
    kind = rng.integers(4, size=n)

    def mostly(values):
        return np.array(values)[np.where(rng.random(n) < 0.95, kind, rng.integers(4, size=n))]

    days = rng.normal(np.array([2200, 1500, 300, 900])[kind], 120).round()
    return pd.DataFrame(
        {
            "age": np.where(rng.random(n) < 0.1, np.nan, rng.normal(np.array([23, 38, 66, 47])[kind], 3).round()),
            "spend": rng.normal(np.array([300, 1400, 600, 2600])[kind], 80).round(),
            "channel": mostly(["app", "web", "shop", "phone"]),
            "plan": pd.Categorical(mostly(["free", "plus", "free", "pro"]), ["free", "plus", "pro"], ordered=True),
            "newsletter": mostly([False, True, True, False]),
            "joined": pd.Timestamp("2018-01-01") + pd.to_timedelta(days, "D"),
        }
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a CSV file with a header; by default the table is generated")
    parser.add_argument("--rows", type=int, default=20_000, help="of the generated table")
    parser.add_argument("--drop", nargs="+", default=[], help="columns to leave out, such as names and identifiers")
    parser.add_argument("--dates", nargs="+", default=[], help="columns of dates, written as 2024-12-31")
    parser.add_argument("--separator", default=",")
    parser.add_argument("--decimal", default=".")
    parser.add_argument("--encoding", default="utf-8")
    args = parser.parse_args()
    if args.path is None:
        table = generated(args.rows)
    else:
        table = pd.read_csv(
            args.path, sep=args.separator, decimal=args.decimal, encoding=args.encoding, skipinitialspace=True
        )
        if missing := [name for name in args.drop + args.dates if name not in table]:
            parser.error(f"the header has {list(table)}, not {missing}; check the names and --separator")
        table = table.drop(columns=args.drop).dropna(how="all").dropna(how="all", axis=1)
        table = table.assign(**{name: pd.to_datetime(table[name], format="ISO8601") for name in args.dates})
    if table.shape[1] < 2:
        parser.error(
            f"only the column {table.columns[0]!r} was read; check --separator, and that the header comes first"
        )
    for name, column in table.select_dtypes(exclude=["number", "datetime"]).items():
        if column.nunique() > max(len(table) / 2, 20):  # as categories, they would tell nothing
            parser.error(
                f"column {name!r} is text that seldom repeats, such as {column.dropna().iloc[-1]!r}; "
                "name it in --drop or --dates, or if it holds numbers, check --decimal and remove other marks"
            )
    print(f"{len(table):,} rows:", ", ".join(f"{name} ({dtype})" for name, dtype in table.dtypes.items()))

    chosen = gpuclust.select_n_clusters(gpuclust.KMedoids(metric="gower"), table, range(2, min(7, len(table))))
    print(f"{chosen}\n{chosen.n_clusters} segments, each with its most typical customer:")
    model = chosen.estimator
    print(table.iloc[model.medoid_indices_].assign(customers=np.bincount(model.labels_)).to_string(index=False))


if __name__ == "__main__":
    main()
