"""PAM step by step on fifteen points: BUILD, SWAP, and the choice of k by the silhouette.

The points are the example of the Polish Wikipedia article "Algorytm PAM" (CC BY-SA).
"""

import numpy as np

import gpuclust

POINTS = np.column_stack(
    [
        [7, 8, 7, 6, 2, 7, 1, 7, 4, 5, 4, 1, 5, 4, 9],
        [8, 5, 3, 3, 4, 3, 2, 1, 4, 5, 2, 1, 4, 9, 2],
    ]
)


def describe(title, model):
    print(f"{title}: medoids {model.medoid_indices_.tolist()}, cost {model.inertia_:g}")


def main():
    print("Two clusters under the Manhattan distance; rows count from 0.")
    describe("After BUILD", gpuclust.KMedoids(2, metric="manhattan", max_iter=0).fit(POINTS))
    describe("After SWAP", gpuclust.KMedoids(2, metric="manhattan").fit(POINTS))

    selection = gpuclust.select_n_clusters(gpuclust.KMedoids(metric="manhattan"), POINTS, range(2, 8))
    print(f"\n{selection}\n")
    best = selection.estimator
    describe(f"Best at k = {selection.n_clusters}", best)
    for cluster, center in enumerate(best.cluster_centers_):
        print(f"  around {center.tolist()}: rows {np.flatnonzero(best.labels_ == cluster).tolist()}")


if __name__ == "__main__":
    main()
