"""Find climate zones in daily station records, by KL divergence and by the stations' means, and draw both maps.

The records are a CSV file with a row per station and day. The columns lat and lon, in degrees, are in that file or in a
second one with a row per station. Without a file, the stations are generated. It needs pandas and matplotlib.
"""

import argparse
import csv
import re
import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment

from gpuclust import metrics
from gpuclust.uncertain import KMedoidsKL, UKMeans, UncertainObjects

GAPS = ("na", "n/a", "#n/a", "nan", "null", "none")
"""How a gap may be written in a column of numbers, besides an empty cell."""


def generated(n):
    """A year at n stations in four zones. The two northern ones have the same means, and differ in their seasons."""
    rng, days = np.random.default_rng(0), 365
    lat, lon = rng.uniform(20, 55, n), rng.uniform(0, 50, n)
    zone = 2 * (lat + 3 * np.sin(lon / 8) > 37) + (lon + 4 * np.sin(lat / 5) > 25)
    # The mean and the yearly swing of the temperature, the share of wet days, and the mean rain.
    climates = np.array([[26, 2, 0.6, 5], [23, 8, 0.1, 0.5], [10, 4, 0.6, 2], [10, 15, 0.25, 2]])
    mean, swing, wet, rain = climates[zone].T[:, :, None]
    season = -np.cos(2 * np.pi * np.arange(days) / days)
    temperature = mean + rng.normal(size=(n, 1)) + swing * season + 2.5 * rng.normal(size=(n, days))
    rainfall = (rng.random((n, days)) < wet) * rng.exponential(rain / wet, (n, days))
    index = pd.Index(np.arange(n), name="station")
    records = pd.DataFrame({"temperature": temperature.ravel(), "rain": rainfall.ravel()}, index=index.repeat(days))
    return records, pd.DataFrame({"lat": lat, "lon": lon, "zone": zone}, index=index)


def plain(name):
    """Column names are matched without regard to case and outer spaces."""
    return name.strip().lower()


def read_table(path, args):
    """Every cell is read as text, so that a station or a class named NA is not taken for a gap."""
    options = {"sep": None, "engine": "python", "index_col": False, "skipinitialspace": True, "encoding": "utf-8-sig"}
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(path, dtype=str, keep_default_na=False, **options).fillna("")
    except pd.errors.ParserWarning as error:
        raise ValueError(f"{path} has more fields in its rows than in its header, the first line.") from error
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text; save it as such.") from error
    except (csv.Error, pd.errors.EmptyDataError) as error:
        raise ValueError(f"{path} does not start with a header.") from error
    table = table.rename(columns=plain).apply(lambda column: column.str.strip())
    if table.columns.has_duplicates:
        raise ValueError(f"{path} has two columns named {table.columns[table.columns.duplicated()][0]!r}.")
    table = table.mask(table == "").dropna(how="all")
    if columns(table, [args.id], path)[args.id].isna().any():
        raise ValueError(f"{path} has rows without a {args.id}.")
    if table.empty:
        raise ValueError(f"{path} has no rows.")
    table = table.set_index(table.pop(args.id).str.normalize("NFKC"))
    ids = table.index.unique()
    alike = ids[ids.str.casefold().duplicated(keep=False)]
    if len(alike):
        raise ValueError(f"{path} has ids that differ only in case, among {list(alike)}; spell each in one way.")
    return table


def columns(table, names, path):
    if missing := [name for name in names if name not in table]:
        raise ValueError(f"{path} has no column {missing[0]!r}; its header, the first line, has {list(table)}.")
    return table[names]


def numbers(table, names, path, missing):
    given = columns(table, names, path)
    given = given.mask(given.apply(lambda column: column.str.lower()).isin([*GAPS, *missing]))
    values = given.apply(pd.to_numeric, errors="coerce").astype(float)
    rows, places = np.nonzero(~np.isfinite(values.to_numpy()) & given.notna().to_numpy())
    if len(rows):
        row, place = rows[0], places[0]
        raise ValueError(
            f"{path}: {names[place]!r} of station {given.index[row]} is '{given.iat[row, place]}', not a finite "
            "number. See --features and --missing."
        )
    return values.mask(values.isin(pd.to_numeric(pd.Series(missing), errors="coerce").tolist()))


def read(args):
    """The features by day, and the place and class by station, both indexed by station."""
    table = read_table(args.records, args)
    path = args.stations or args.records
    about = table if args.stations is None else read_table(path, args)
    stations = numbers(about, ["lat", "lon"], path, args.missing)
    if args.classes:
        stations[args.classes] = columns(about, [args.classes], path)[args.classes].to_numpy()
    named = [name for name in table if not name.startswith("unnamed:")]  # pandas calls a column without a name so.
    features = args.features or [name for name in named if name not in ("date", "lat", "lon", args.classes)]
    return numbers(table, features, args.records, args.missing), stations.groupby(level=0).first()


def as_objects(records, min_days):
    """The stations that have enough complete days. Each feature is scaled to a deviation of 1, for UK-means."""
    scaled = (records / records.dropna().std().replace(0, 1)).astype(np.float32)
    objects = UncertainObjects.from_table(scaled, records.index.to_numpy(), min_samples=min_days)
    print(f"{len(objects):,} stations with {len(objects.samples):,} complete days of {', '.join(records)}")
    if len(objects.dropped_ids):
        print(f"Left out for having under {min_days} such days: {', '.join(map(str, objects.dropped_ids))}")
    return objects


def as_text(station):
    """A spreadsheet runs a cell that starts like a formula, and shows one that starts with an apostrophe as text."""
    return f"'{station}" if re.match(r"[=@]|[-+](?!\d+$)", str(station)) else station


def draw(stations, zones, medoids, path):
    figure = Figure(figsize=(12, 5.5), layout="constrained")
    for ax, name in zip(figure.subplots(1, 2, sharex=True, sharey=True), zones, strict=True):
        for zone, members in stations.groupby(zones[name]):
            marker = "osD^v"[zone // 10 % 5]
            ax.scatter(members["lon"], members["lat"], s=18, c=f"C{zone}", marker=marker, label=f"zone {zone}")
        if name == "K-Medoids-KL":
            ax.scatter(medoids["lon"], medoids["lat"], s=200, marker="*", c="none", edgecolors="k", label="medoid")
            figure.legend(loc="outside right center")
        ax.set(title=name, xlabel="longitude (degrees)", ylabel="latitude (degrees)")
        ax.set_aspect(1 / np.cos(np.radians(stations["lat"].abs().mean())))
        ax.label_outer()
        ax.grid(alpha=0.3)
    figure.savefig(path, bbox_inches="tight")


def find_zones(args):
    records, stations = generated(args.generate) if args.records is None else read(args)
    classes = "zone" if args.records is None else args.classes
    objects = as_objects(records, args.min_days)
    records = records[records.index.isin(objects.ids)].dropna()
    stations = stations.reindex(objects.ids).rename_axis(args.id)
    unplaced = stations.index[stations[["lat", "lon"]].isna().any(axis=1)]
    if len(unplaced):
        raise ValueError(f"Station {unplaced[0]} has no lat and lon.")

    by_shape = KMedoidsKL(args.clusters, approximate=args.approximate).fit(objects)
    by_means = UKMeans(args.clusters, n_init=10, random_state=0).fit(objects)
    shared = np.zeros((args.clusters, args.clusters))
    np.add.at(shared, (by_means.labels_, by_shape.labels_), 1)
    renamed = linear_sum_assignment(shared, maximize=True)[1]  # so that like zones get one colour in both maps
    zones = pd.DataFrame({"K-Medoids-KL": by_shape.labels_, "UK-means": renamed[by_means.labels_]}, stations.index)

    days = records.groupby(zones.loc[records.index, "K-Medoids-KL"].to_numpy())
    summary = days.agg(["mean", "std"]).round(2).rename_axis("zone")
    summary["stations", "count"] = np.bincount(by_shape.labels_)
    summary["stations", "medoid"] = objects.ids[by_shape.medoid_indices_]
    print(f"\n{summary.to_string()}\n")
    if classes:
        known = stations[classes].notna()
        print(f"Against {classes}: pair precision, pair recall, adjusted Rand index")
        for name in zones:
            pair = stations.loc[known, classes], zones.loc[known, name]
            scores = *metrics.pair_precision_recall_f1(*pair)[:2], metrics.adjusted_rand_score(*pair)
            print(f"{name:<14}" + "".join(f"{score:6.2f}" for score in scores))
    draw(stations, zones, stations.iloc[by_shape.medoid_indices_], args.out)
    print(f"Wrote {args.out}")
    if args.labels:
        zones.rename(index=as_text).to_csv(args.labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="?", help="the CSV file of daily records")
    parser.add_argument("--stations", help="a CSV file with the id, lat and lon of each station")
    parser.add_argument("--id", type=plain, default="station", help="the column of the ids (default: station)")
    parser.add_argument(
        "--features", type=plain, nargs="+", help="the columns to compare (default: all but date, lat and lon)"
    )
    parser.add_argument("--classes", type=plain, help="a column beside lat and lon, with known zones to score against")
    parser.add_argument("--missing", type=plain, nargs="+", default=[], help="codes that mean a gap, such as -9999")
    parser.add_argument("--clusters", type=int, default=4, help="the number of zones (default: 4)")
    parser.add_argument(
        "--min-days", type=int, default=100, help="the fewest complete days of a station (default: 100)"
    )
    parser.add_argument("--approximate", action="store_true", help="use the faster, approximate divergence")
    parser.add_argument("--generate", type=int, default=150, help="the number of stations without a file")
    parser.add_argument("--out", default="climate_zones.png", help="the map to write")
    parser.add_argument("--labels", help="a CSV file to write each station's zones to")
    try:
        find_zones(parser.parse_args())
    except (OSError, ValueError) as error:
        raise SystemExit(str(error)) from error


if __name__ == "__main__":
    main()
