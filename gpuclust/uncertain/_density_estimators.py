"""``DBSCANKL``, ``OPTICSKL``, ``FDBSCAN`` and ``FOPTICS``."""

from __future__ import annotations

from typing import Any

from gpuclust.uncertain._density_base import DensityByDivergence, DensityByWorlds


class DBSCANKL(DensityByDivergence):
    """DBSCAN on the symmetrised KL divergence between uncertain objects.

    An object is core if ``min_samples`` objects lie within ``eps`` of it, and cores within ``eps`` of each other share
    a cluster. Any other object, and in ``predict`` a new one, joins the core that reaches it most cheaply, or is noise.

    Parameters
    ----------
    eps : float, optional
        The radius, in nats. Give either this or ``n_clusters``.
    n_clusters : int, optional
        Find the radius: the middle of the last range of radii whose count of clusters is nearest this one.
    min_samples : int
        It includes the object itself.
    direction : {"mean", "max"}
        How the two divergences of a pair are combined.
    smoothing, leave_one_out, approximate
        As for :func:`kl_divergence`.
    n_jobs : int, optional
        CPU threads; by default all.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n,)
        -1 is noise.
    n_clusters_ : int
        The count that was reached, which can differ from the wanted one.
    eps_ : float
        The radius, given or found.
    core_distances_ : float64 array of shape (n,)
        The least radius at which each object is core.
    core_sample_indices_ : array
        The core objects, rising.
    approximation_error_ : float
        The estimate of the largest error of a divergence under ``approximate=True``, or 0.

    Examples
    --------
    >>> from gpuclust.datasets import make_uncertain
    >>> from gpuclust.uncertain import DBSCANKL
    >>> samples, _ = make_uncertain(30, n_clusters=3, random_state=0)
    >>> DBSCANKL(n_clusters=3).fit(samples).labels_[:6].tolist()
    [0, 1, 2, 0, 1, 2]
    """

    def __init__(
        self,
        eps: float | None = None,
        *,
        n_clusters: int | None = None,
        min_samples: int = 5,
        direction: str = "mean",
        smoothing: float | None = None,
        leave_one_out: bool = True,
        approximate: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.eps = eps
        self.n_clusters = n_clusters
        self.min_samples = min_samples
        self.direction = direction
        self.smoothing = smoothing
        self.leave_one_out = leave_one_out
        self.approximate = approximate
        self.n_jobs = n_jobs
        self.verbose = verbose


class OPTICSKL(DensityByDivergence):
    """OPTICS on the symmetrised KL divergence between uncertain objects.

    Labels come from the valleys of the reachability plot, or from a radius, where they are those of :class:`DBSCANKL`.
    With valleys, ``predict`` gives the label of the nearest fitted object, or -1 outside its valley.

    Parameters
    ----------
    eps, n_clusters : optional
        As for :class:`DBSCANKL`. They do not limit the order.
    min_samples : int
        From 2. It includes the object itself.
    cluster_method : {"auto", "xi", "dbscan"}
        Valleys or a radius. ``"auto"`` takes a radius if ``eps`` or ``n_clusters`` is given. ``"xi"`` with
        ``n_clusters`` tries 20 values of xi, and of the trials whose count is nearest keeps the one with least noise.
    xi : float
        The least relative change of reachability that counts as steep.
    min_cluster_size : int, optional
        For valleys; by default ``min_samples``. With ``n_clusters`` its doublings up to n / ``n_clusters``
        are tried too.
    direction, smoothing, leave_one_out, approximate, n_jobs, verbose
        As for :class:`DBSCANKL`.

    Attributes
    ----------
    labels_, n_clusters_, core_distances_, approximation_error_
        As for :class:`DBSCANKL`; with a radius, also ``eps_`` and ``core_sample_indices_``.
    ordering_, reachability_, predecessor_ : arrays of shape (n,)
        As for :class:`gpuclust.OPTICS`; with valleys, also ``cluster_hierarchy_``.
    xi_, min_cluster_size_ : float, int
        With valleys: the steepness and the least size, given or found.

    Examples
    --------
    >>> from gpuclust.datasets import make_uncertain
    >>> from gpuclust.uncertain import OPTICSKL
    >>> samples, planted = make_uncertain(15, n_clusters=3, random_state=0)
    >>> planted[OPTICSKL().fit(samples).ordering_].tolist()
    [0, 0, 0, 0, 0, 2, 2, 2, 2, 2, 1, 1, 1, 1, 1]
    """

    _ordered = True

    def __init__(
        self,
        eps: float | None = None,
        *,
        n_clusters: int | None = None,
        min_samples: int = 5,
        cluster_method: str = "auto",
        xi: float = 0.05,
        min_cluster_size: int | None = None,
        direction: str = "mean",
        smoothing: float | None = None,
        leave_one_out: bool = True,
        approximate: bool = False,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.eps = eps
        self.n_clusters = n_clusters
        self.min_samples = min_samples
        self.cluster_method = cluster_method
        self.xi = xi
        self.min_cluster_size = min_cluster_size
        self.direction = direction
        self.smoothing = smoothing
        self.leave_one_out = leave_one_out
        self.approximate = approximate
        self.n_jobs = n_jobs
        self.verbose = verbose


class FDBSCAN(DensityByWorlds):
    """DBSCAN by the probability that uncertain objects lie close together.

    An object is core if it is so in more than half of the possible worlds, and reaches another if it does so in more
    than half. Distances are Euclidean, and features are not rescaled. Objects that overlap are not told apart.

    Parameters
    ----------
    eps, n_clusters, min_samples
        As for :class:`DBSCANKL`, with ``eps`` in the unit of the samples.
    n_draws : int
        The samples drawn from each object, by weight. Each pair of objects is measured in ``n_draws ** 2`` worlds.
    random_state : int or RandomState, optional
        For the draws. Those of ``predict`` are fixed by the fit, but are not the ones that it used.
    n_jobs : int, optional
        CPU threads; by default all.
    verbose : int
        If not 0, show a progress bar.

    Attributes
    ----------
    labels_, n_clusters_, eps_, core_distances_, core_sample_indices_
        As for :class:`DBSCANKL`. A core distance is the median over the worlds.

    Examples
    --------
    >>> from gpuclust.uncertain import FDBSCAN
    >>> model = FDBSCAN(2, min_samples=2, random_state=0).fit([[0, 1], [1, 2], [9, 10], [10, 11], [30, 40]])
    >>> model.labels_.tolist(), model.predict([[8, 9, 10]]).tolist()
    ([0, 0, 1, 1, -1], [1])
    """

    def __init__(
        self,
        eps: float | None = None,
        *,
        n_clusters: int | None = None,
        min_samples: int = 5,
        n_draws: int = 16,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.eps = eps
        self.n_clusters = n_clusters
        self.min_samples = min_samples
        self.n_draws = n_draws
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose


class FOPTICS(DensityByWorlds):
    """OPTICS on the expected core distances and reachabilities of uncertain objects, over their possible worlds.

    Distances are Euclidean, and features are not rescaled. With valleys, ``predict`` gives the label of the fitted
    object at the least expected distance, or -1 if the new one lies outside its valley.

    Parameters
    ----------
    eps, n_clusters, min_samples, cluster_method, xi, min_cluster_size
        As for :class:`OPTICSKL`, with ``eps`` in the unit of the samples.
    n_draws, random_state, n_jobs, verbose
        As for :class:`FDBSCAN`.

    Attributes
    ----------
    labels_, n_clusters_, core_distances_, ordering_, reachability_, predecessor_
        As for :class:`OPTICSKL`, and so are those that go with a radius or with valleys.

    Examples
    --------
    >>> from gpuclust.uncertain import FOPTICS
    >>> model = FOPTICS(n_clusters=2, min_samples=2, random_state=0).fit([[0, 1], [9, 10], [1, 2], [10, 11]])
    >>> model.ordering_.tolist(), model.labels_.tolist()
    ([0, 2, 1, 3], [0, 1, 0, 1])
    """

    _ordered = True

    def __init__(
        self,
        eps: float | None = None,
        *,
        n_clusters: int | None = None,
        min_samples: int = 5,
        cluster_method: str = "auto",
        xi: float = 0.05,
        min_cluster_size: int | None = None,
        n_draws: int = 16,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.eps = eps
        self.n_clusters = n_clusters
        self.min_samples = min_samples
        self.cluster_method = cluster_method
        self.xi = xi
        self.min_cluster_size = min_cluster_size
        self.n_draws = n_draws
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose
