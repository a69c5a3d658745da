"""Find hot spots in GPS points, by DBSCAN with a radius in metres along the Earth's surface."""

import argparse
import warnings

import numpy as np
import pandas as pd

import gpuclust

IN_METRES = {"degrees": True, "radius": 6_371_008.8}


def generated(n):
    """Half of the points at five planted spots, one of them on the antimeridian, and half scattered widely."""
    rng = np.random.default_rng(0)
    spots = np.array([[-16.80, 180.0], [-18.14, 178.44], [-17.76, 177.44], [-16.43, 179.38], [-18.20, 181.20]])
    points = spots[rng.integers(len(spots), size=n)] + rng.normal(0, 0.001, (n, 2))
    points[::2] = rng.uniform([-20, 176], [-15, 183], points[::2].shape)
    return pd.DataFrame({"latitude": points[:, 0], "longitude": (points[:, 1] + 180) % 360 - 180})


def read_points(args):
    """Returns the two columns of the file as numbers, with NaN for a gap. A ValueError names what is wrong."""
    with warnings.catch_warnings():
        # pandas only warns when it drops the values for which the header has no name.
        warnings.simplefilter("error", pd.errors.ParserWarning)
        try:
            table = pd.read_csv(
                args.path,
                sep=args.separator,
                decimal=args.decimal,
                encoding=args.encoding,
                skipinitialspace=True,
                index_col=False,
                low_memory=False,
            )
        except (pd.errors.ParserWarning, pd.errors.ParserError) as error:
            raise ValueError(
                f"a row has more values than the first line has names ({str(error).strip()}); "
                "check --separator, and that the header is the first line"
            ) from None
        except UnicodeError as error:
            raise ValueError(f"it is not {args.encoding} text ({error}); pass --encoding") from None

    columns = {}
    for wanted in args.columns:
        names = [name for name in table if name.strip().casefold() == wanted.strip().casefold()]
        if len(names) != 1 or f"{names[0]}.1" in table:  # pandas numbers a repeated name in that way.
            raise ValueError(f"the header has {list(table)}, not one {wanted!r}; check --columns and --separator")
        columns[wanted] = as_numbers(table[names[0]], args.decimal)
    return pd.DataFrame(columns)


def as_numbers(column, decimal):
    if pd.api.types.is_numeric_dtype(column):
        return column.astype(float)
    text = column.astype(str).str.strip()
    numbers = pd.to_numeric(text.str.replace(decimal, "."), errors="coerce")
    is_bad = numbers.isna() & column.notna() & (text != "")
    if is_bad.any():
        raise ValueError(
            f"{column.name} is {text[is_bad].iloc[0]!r} in data row {is_bad.argmax() + 1}, which is not a number of "
            "degrees; check --decimal, and leave an unknown position empty"
        )
    return numbers


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", nargs="?", help="a CSV file with a header; by default the points are generated")
    parser.add_argument("--rows", type=int, default=500_000, help="how many points to generate")
    parser.add_argument("--columns", nargs=2, default=["latitude", "longitude"], help="their names; in degrees")
    parser.add_argument("--metres", type=float, default=100, help="the radius of a neighbourhood")
    parser.add_argument("--points", type=int, default=20, help="how many in a neighbourhood make it hot")
    parser.add_argument("--separator", default=",")
    parser.add_argument("--decimal", default=".")
    parser.add_argument("--encoding", default="utf-8")
    parser.add_argument("--output", help="a map to save, which needs matplotlib")
    args = parser.parse_args()
    try:
        table = generated(args.rows) if args.path is None else read_points(args)
    except (OSError, LookupError, ValueError) as error:
        parser.error(f"cannot read {args.path}: {error}")
    points = table.dropna()
    if points.empty:
        parser.error("no row has both a latitude and a longitude")

    options = {"metric": "haversine", "metric_params": IN_METRES}
    try:
        model = gpuclust.DBSCAN(args.metres, min_samples=args.points, **options).fit(points)
    except ValueError as error:
        parser.error(str(error))
    labels = model.labels_
    print(
        f"{labels.max() + 1} hot spots among {len(points):,} points; {len(table) - len(points):,} rows lack a position"
    )
    for label in np.argsort(-np.bincount(labels[labels >= 0]), kind="stable")[:10]:
        members = points[labels == label]
        latitude, longitude = (
            gpuclust.KMedoids(1, **options).fit(members[:: len(members) // 2000 + 1]).cluster_centers_[0]
        )
        print(f"{len(members):>9,} points around {latitude:.4f}, {longitude:.4f}")
    if args.output:
        gpuclust.plot.clusters(points, model, centers=False).figure.savefig(args.output)


if __name__ == "__main__":
    main()
