"""Find hot spots in GPS points, by DBSCAN with a radius in metres along the Earth's surface."""

import argparse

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
    args = parser.parse_args()
    if args.path is None:
        table = generated(args.rows)
    else:
        table = pd.read_csv(
            args.path, sep=args.separator, decimal=args.decimal, encoding=args.encoding, skipinitialspace=True
        )
    if not set(args.columns) <= set(table):
        parser.error(f"the header has {list(table)}, not {args.columns}; check --columns and --separator")
    points = table[args.columns].dropna()

    options = {"metric": "haversine", "metric_params": IN_METRES}
    labels = gpuclust.DBSCAN(args.metres, min_samples=args.points, **options).fit_predict(points)
    print(
        f"{labels.max() + 1} hot spots among {len(points):,} points; {len(table) - len(points):,} rows lack a position"
    )
    for label in np.argsort(-np.bincount(labels[labels >= 0]), kind="stable")[:10]:
        members = points[labels == label]
        latitude, longitude = (
            gpuclust.KMedoids(1, **options).fit(members[:: len(members) // 2000 + 1]).cluster_centers_[0]
        )
        print(f"{len(members):>9,} points around {latitude:.4f}, {longitude:.4f}")


if __name__ == "__main__":
    main()
