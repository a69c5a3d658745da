"""Find climate zones in daily station records, by KL divergence and by the stations' means, and draw both maps.

The records are a CSV file with a row per station and day. The columns lat and lon, in degrees, are in that file or in a
second one with a row per station. Without a file, the stations are generated. It needs pandas and matplotlib.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment

from gpuclust import metrics
from gpuclust.uncertain import KMedoidsKL, UKMeans, UncertainObjects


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


def read_table(path, id_column):
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            table = pd.read_csv(path, dtype={id_column: str}, index_col=False, skipinitialspace=True).dropna(how="all")
    except pd.errors.ParserWarning as error:
        raise ValueError(f"{path} has more fields in its rows than in its header, split at commas.") from error
    if columns(table, [id_column], path)[id_column].isna().any():
        raise ValueError(f"{path} has rows without a {id_column}.")
    return table.set_index(table.pop(id_column).str.strip())


def columns(table, names, path):
    if missing := [name for name in names if name not in table]:
        raise ValueError(f"{path} has no column {missing[0]!r}; its header, split at commas, is {list(table)}.")
    return table[names]


def numbers(table, names, path):
    given = columns(table, names, path)
    values = given.apply(pd.to_numeric, errors="coerce")
    for row, column in np.argwhere(~np.isfinite(values.to_numpy(float)) & given.notna().to_numpy()):
        place = f"{names[column]!r} of station {given.index[row]}"
        raise ValueError(f"{path}: {place} is '{given.iat[row, column]}', not a finite number. See --features.")
    return values


def read(args):
    """The features by day, and the place and class by station, both indexed by station."""
    table, path = read_table(args.records, args.id), args.stations or args.records
    about = table if args.stations is None else read_table(path, args.id)
    stations = numbers(about, ["lat", "lon"], path)
    if args.classes:
        stations = stations.assign(**{args.classes: columns(about, [args.classes], path)[args.classes].to_numpy()})
    features = args.features or [name for name in table if name not in ("date", "lat", "lon", args.classes)]
    return numbers(table, features, args.records), stations.groupby(level=0).first()


def usable(records, stations, min_days):
    """The complete days of the stations that have enough of them, and those stations in the order of their ids."""
    complete = records.dropna()
    complete = complete[complete.groupby(level=0).transform("size") >= min_days]
    if complete.empty:
        raise ValueError(f"No station has {min_days} days with all of {list(records)}. See --min-days and --features.")
    stations = stations.reindex(complete.index.unique())
    for station in stations.index[stations[["lat", "lon"]].isna().any(axis=1)]:
        raise ValueError(f"Station {station} has no lat and lon.")
    print(f"{len(stations):,} stations with {len(complete):,} complete days of {', '.join(records)}")
    print(f"Left out for having under {min_days} such days: {records.index.nunique() - len(stations)}")
    return complete, stations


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
    records, stations = usable(records, stations, args.min_days)
    # The divergence is the same in any units, but the distances of UK-means are not.
    scaled = (records / records.std().replace(0, 1)).astype(np.float32)
    objects = UncertainObjects.from_table(scaled, records.index.to_numpy())
    stations = stations.loc[objects.ids]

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
        zones.to_csv(args.labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("records", nargs="?", help="the CSV file of daily records")
    parser.add_argument("--stations", help="a CSV file with the id, lat and lon of each station")
    parser.add_argument("--id", default="station", help="the column that names the station (default: station)")
    parser.add_argument("--features", nargs="+", help="the columns to compare (default: all but date, lat and lon)")
    parser.add_argument("--classes", help="a column beside lat and lon, with known zones to score against")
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
