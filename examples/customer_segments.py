"""Find customer segments in a table of numbers, categories, dates and gaps, test them, and say what sets them apart.

The method is k-medoids under Gower's distance.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

import gpuclust

MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"]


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


def read_table(args):
    """Reads every cell as text first, so that a stray one cannot turn a column of numbers into categories."""
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):  # It would drop surplus fields.
        cells = pd.read_csv(
            args.path,
            sep=args.separator,
            encoding=args.encoding,
            dtype=str,
            na_filter=False,
            index_col=False,
            skipinitialspace=True,
        )
    cells = cells.rename(columns=str.strip).apply(lambda column: column.str.strip())
    if unknown := [name for name in args.drop + args.dates + args.categories if name not in cells]:
        raise ValueError(f"the header has {list(cells)}, not {unknown}; check the names and --separator")
    cells = cells.drop(columns=args.drop)
    is_marked = cells.isin(args.missing)
    for name in cells.columns[is_marked.any()]:
        print(f"column {name!r}: {sorted(set(cells[name][is_marked[name]]))} read as gaps; see --missing")
    cells = cells.mask(is_marked | (cells == "")).dropna(how="all").dropna(how="all", axis=1)
    if cells.shape[1] < 2 or any(name.startswith("Unnamed: ") for name in cells):
        raise ValueError(
            f"the columns {list(cells)} were read; check --separator and that the header comes first, "
            "and --drop a column without a name"
        )
    return pd.DataFrame({name: converted(column, args) for name, column in cells.items()})


def converted(column, args):
    """Returns a column of text as dates, numbers or categories."""
    known = column.dropna()
    if column.name in args.categories:
        return column.astype("category")
    if column.name in args.dates:
        dates = pd.to_datetime(column, format=args.date_format, errors="coerce", utc=True)
        refuse(known[dates[known.index].isna()], "is not a date; give its form in --date-format")
        return dates
    if args.decimal != ".":  # A point may then separate thousands, and must not pass for the decimal mark.
        column_as_numbers = column.str.replace(".", "'", regex=False).str.replace(args.decimal, ".", regex=False)
    else:
        column_as_numbers = column
    numbers = pd.to_numeric(column_as_numbers, errors="coerce")
    strays = known[numbers[known.index].isna()]
    if known.drop_duplicates().str.fullmatch(r"\W*\d[\d\W]*([eE][-+]?\d+)?").mean() > 0.5:
        refuse(strays, "is not a number; check --decimal, or see --missing, --dates, --categories and --drop")
    if strays.empty:
        return numbers
    if known.nunique() > max(len(column) / 2, 20):  # As categories, they would tell nothing.
        refuse(known.tail(1), "is text that seldom repeats; name the column in --drop or --dates")
    return column


def refuse(cells, problem):
    if not cells.empty:
        raise ValueError(f"{cells.iloc[0]!r} in column {cells.name!r}, data row {cells.index[0] + 1}, {problem}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("path", nargs="?", help="a CSV file with a header; by default the table is generated")
    add("--rows", type=int, default=5_000, help="of the generated table")
    add("--drop", nargs="+", default=[], help="columns to leave out, such as names and identifiers")
    add("--dates", nargs="+", default=[], help="columns of dates")
    add("--date-format", default="ISO8601", help="such as %%d/%%m/%%Y; by default dates look like 2024-12-31")
    add("--categories", nargs="+", default=[], help="columns whose numbers are only names, such as postal codes")
    add("--missing", nargs="*", default=MISSING, help="what marks a gap, besides an empty cell; default: %(default)s")
    add("--separator", default=",")
    add("--decimal", default=".")
    add("--encoding", default="utf-8")
    add("--output", help="a picture of the segments' profile to save, which needs matplotlib")
    args = parser.parse_args()
    try:
        table = generated(args.rows) if args.path is None else read_table(args)
        print(f"{len(table):,} rows:", ", ".join(f"{name} ({dtype})" for name, dtype in table.dtypes.items()))
        chosen = gpuclust.select_n_clusters(gpuclust.KMedoids(metric="gower"), table, range(2, min(7, len(table))))
    except UnicodeError as error:
        parser.error(f"{error}; see --encoding")
    except (pd.errors.ParserError, pd.errors.ParserWarning):
        parser.error("a row has more fields than the header; check --separator, and that the header comes first")
    except (OSError, ValueError) as error:
        parser.error(str(error))

    model = chosen.estimator
    print(f"\n{chosen}\n\n{chosen.n_clusters} segments, each with its most typical customer:")
    print(table.iloc[model.medoid_indices_].reset_index(drop=True).to_string())
    print("\nDo they come back when the customers are drawn again?")
    print(gpuclust.selection.stability(model, table, n_resamples=30, random_state=0))
    description = gpuclust.describe_clusters(table, model)
    print(f"\nWhat sets them apart:\n{description}")
    if args.output:
        gpuclust.plot.profile(description).figure.savefig(args.output)


if __name__ == "__main__":
    main()
