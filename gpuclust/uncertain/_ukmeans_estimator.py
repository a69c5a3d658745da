"""``UKMeans``: k-means on the means of uncertain objects."""

from __future__ import annotations

from typing import Any, Self

from gpuclust._input import Arrays, arrays_for, check_integer, public_call, read_weights
from gpuclust._input.samples import in_feature_order
from gpuclust._space.uncertain import means_and_total_variances
from gpuclust.partition import KMeans
from gpuclust.uncertain._base import UncertainClusterer
from gpuclust.uncertain._objects import UncertainObjects, samples_on


class UKMeans(UncertainClusterer):
    """UK-means: centres that locally minimise the expected squared Euclidean distance from the objects.

    That distance is the squared one from an object's mean, plus its variances. So this is k-means on the means, and is
    blind to the objects' shapes. Features are not rescaled.

    Parameters
    ----------
    n_clusters : int
    init, n_init, max_iter, tol, random_state, n_jobs, verbose
        As for :class:`gpuclust.KMeans`.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters, d)
    labels_ : int32 array of shape (n,)
    inertia_ : float
        The sum of the expected squared distances from the objects to their centres.
    n_iter_ : int

    Examples
    --------
    >>> from gpuclust.uncertain import UKMeans
    >>> model = UKMeans(1).fit([[0, 2], [3, 7]])
    >>> model.cluster_centers_.tolist(), model.inertia_
    ([[3.0]], 13.0)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @public_call
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X: ``UncertainObjects``, an (n, s, d) array or a list of (s_i, d) arrays. ``y`` is ignored.

        ``sample_weight`` has an entry per object, which multiplies its cost. The fitted arrays are on X's device.
        """
        objects = self._read_objects(X)
        check_integer("n_clusters", self.n_clusters, 1, len(objects), "the number of objects")
        with arrays_for(objects.samples, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            weights = read_weights(arrays, sample_weight, len(objects), whole=False)
            means, variances = _means_and_variances(arrays, objects)
            init = in_feature_order(self.init, objects.feature_names, "init")
            kmeans = KMeans(**self.get_params(deep=False) | {"init": init}).fit(means, sample_weight=weights)
            self.inertia_ = kmeans.inertia_ + float(
                arrays.xp.sum(variances if weights is None else variances * weights)
            )
        self.cluster_centers_ = kmeans.cluster_centers_
        self.labels_ = kmeans.labels_
        self.n_iter_ = kmeans.n_iter_
        # It only predicts from now on, under this estimator's threads and progress.
        self._kmeans = kmeans.set_params(init="k-means++", random_state=None, n_jobs=None, verbose=0)
        self._remember_kind(objects, 1)
        return self

    def _label(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        return self._kmeans.predict(_means_and_variances(arrays, objects)[0])


def _means_and_variances(arrays: Arrays, objects: UncertainObjects) -> tuple[Any, Any]:
    """Returns each object's means, and the sum of its variances."""
    means, variances = means_and_total_variances(arrays.backend, samples_on(arrays, objects))
    return arrays.backend.leave(means), arrays.backend.leave(variances)
