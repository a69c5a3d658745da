"""The fit of the density estimators: a way to measure, by divergence or by worlds, and a way to label."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpuclust._engine import sequential
from gpuclust._input import (
    Arrays,
    arrays_for,
    check_choice,
    check_integer,
    check_number,
    check_radius,
    read_random_state,
)
from gpuclust.density._optics_input import on_device, spread
from gpuclust.density._optics_order import optics_order
from gpuclust.uncertain import _density as density
from gpuclust.uncertain import _worlds as worlds
from gpuclust.uncertain._base import ByDivergence, UncertainClusterer, Weighed, weigh
from gpuclust.uncertain._objects import UncertainObjects

if TYPE_CHECKING:
    from gpuclust._engine.density.host.optics_order import Visits

MAX_DRAWS = 128
"""Beyond this, the worlds of one vector of pairs take many megabytes."""


class DensityClusterer(UncertainClusterer):
    """A subclass measures the objects. If it is ``_ordered``, it also has the parameters of the xi method."""

    eps: float | None
    n_clusters: int | None
    min_samples: int
    _ordered = False

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X: ``UncertainObjects``, an (n, s, d) array or a list of (s_i, d) arrays. ``y`` is ignored.

        ``sample_weight`` has a whole number per object, which counts it that many times. An object of weight 0 is left
        out, and labelled as by ``predict``. The fitted arrays are on X's device.
        """
        objects = self._read_objects(X)
        with arrays_for(objects.samples, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            weighed = weigh(arrays, objects, sample_weight, whole=True)
            min_samples, eps, wanted, trials = self._settings_for(weighed)
            reaches, fitted = self._measure(arrays, weighed, min_samples, eps)
            if self._ordered:
                visits = self._visit(arrays, reaches, min_samples, weighed.weights)
                fitted |= _order_attributes(arrays, visits, weighed)
            rows, n = arrays.asarray(weighed.rows), len(objects)
            if trials:
                chosen, found, hierarchy = density.valleys(visits, weighed.weights, trials, wanted, min_samples)
                labels, kept = arrays.asarray(found), arrays.arange(0, len(found))
                fitted |= {"xi_": chosen.xi, "min_cluster_size_": chosen.min_size}
                fitted |= {"cluster_hierarchy_": arrays.asarray(hierarchy)}
            else:
                eps = density.eps_for(reaches, wanted) if eps is None else eps
                labels, kept = density.labels_at(reaches, eps)
                fitted |= {"eps_": eps, "core_sample_indices_": arrays.take(rows, kept)}

            for name in ("eps_", "core_sample_indices_", "xi_", "min_cluster_size_", "cluster_hierarchy_"):
                self.__dict__.pop(name, None)
            self.__dict__.update(fitted)
            self.core_distances_ = arrays.put(arrays.full(n, np.inf), rows, reaches.cores)
            self.labels_, self.n_clusters_ = (
                arrays.put(arrays.full(n, -1), rows, labels),
                int(arrays.xp.max(labels)) + 1,
            )
            self._kept, self._radius = arrays.take(rows, kept), eps
            self._keep_measures(arrays, weighed.objects, kept)
            self.labels_ = self._with_absent(arrays, objects, weighed, labels)  # which reads those of the others
        return self

    def _settings_for(self, weighed: Weighed) -> tuple[int, float | None, int, list[density.Steepness]]:
        """``min_samples``, ``eps``, the wanted count or 0, and the trials of the xi method if it gives the labels."""
        n, limit = len(weighed.rows), "the number of objects"
        total = n if weighed.weights is None else int(weighed.weights.sum())
        min_samples = check_integer("min_samples", self.min_samples, 1 + self._ordered, total, limit)
        eps = None if self.eps is None else check_radius("eps", self.eps)
        wanted = 0 if self.n_clusters is None else check_integer("n_clusters", self.n_clusters, 1, n, limit)
        trials = self._trials(min_samples, wanted, total) if self._ordered else []
        if eps is not None and wanted:
            raise ValueError(f"Give eps or n_clusters, not both; got eps={eps:g} and n_clusters={wanted}.")
        if eps is None and not wanted and not trials:
            raise ValueError(f"{type(self).__name__} needs a radius: give eps, or n_clusters to have one found.")
        return min_samples, eps, wanted, trials

    def _trials(self, min_samples: int, wanted: int, total: int) -> list[density.Steepness]:
        method, size = self.cluster_method, self.min_cluster_size
        check_choice("cluster_method", method, ("auto", "xi", "dbscan"))
        xi, sizes = check_number("xi", self.xi, at_least=0, at_most=1), [min_samples]
        if size is not None:
            sizes = [check_integer("min_cluster_size", size, 2, total, "the number of objects")]
        elif wanted:  # or else dents in the floor of a valley would make up the count
            sizes += [min_samples << power for power in range(1, (total // wanted // min_samples).bit_length())]
        if method == "xi" and self.eps is not None:
            raise ValueError("cluster_method='xi' has no use for eps; leave out one of the two.")
        if method == "dbscan" or (method == "auto" and (self.eps is not None or wanted)):
            return []
        return [density.Steepness(each, least) for least in sizes for each in (density.XI_TRIALS if wanted else [xi])]

    def _label(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        kept = arrays.asarray(self._kept)
        if kept.shape[0] == 0:
            return arrays.full(len(objects), -1)
        labels, cores = (arrays.take(arrays.asarray(values), kept) for values in (self.labels_, self.core_distances_))
        if self._radius is None:  # the nearest object, whatever its core distance
            cores = arrays.xp.zeros_like(cores)
        radius = np.inf if self._radius is None else self._radius
        return density.reached(arrays, self._lengths_to(arrays, objects, radius), cores, labels, radius)

    def _measure(
        self, arrays: Arrays, weighed: Weighed, min_samples: int, eps: float | None
    ) -> tuple[density.Reaches, dict[str, Any]]:
        """The reaches, and the attributes to set once the fit has succeeded."""
        raise NotImplementedError

    def _visit(self, arrays: Arrays, reaches: density.Reaches, min_samples: int, weights: np.ndarray | None) -> Visits:
        raise NotImplementedError

    def _keep_measures(self, arrays: Arrays, objects: UncertainObjects, kept: Any) -> None:
        """Keeps what ``_lengths_to`` needs of the objects ``kept``."""
        raise NotImplementedError

    def _lengths_to(self, arrays: Arrays, objects: UncertainObjects, radius: float) -> Any:
        """(kept, new): as ``Reaches.lengths``."""
        raise NotImplementedError


def _order_attributes(arrays: Arrays, visits: Visits, weighed: Weighed) -> dict[str, Any]:
    """An object reports its first copy. Those of weight 0 come last, unreached."""
    order, reachability, predecessors = (values[visits.first] for values in visits[:3])
    ordering = np.append(weighed.rows[order], weighed.absent)
    turns = np.minimum(np.argsort(ordering), len(order))
    found = {
        "ordering_": ordering,
        "reachability_": spread(reachability, turns, np.inf),
        "predecessor_": spread(spread(weighed.rows, predecessors, -1), turns, -1),
    }
    return {name: arrays.asarray(values) for name, values in found.items()}


class DensityByDivergence(DensityClusterer, ByDivergence):
    def _measure(
        self, arrays: Arrays, weighed: Weighed, min_samples: int, eps: float | None
    ) -> tuple[density.Reaches, dict[str, Any]]:
        matrix, learned = self._divergences(arrays, weighed.objects)
        return density.of_symmetric(
            arrays, matrix, min_samples, on_device(arrays, weighed.weights, np.float64)
        ), learned

    def _visit(self, arrays: Arrays, reaches: density.Reaches, min_samples: int, weights: np.ndarray | None) -> Visits:
        return optics_order(reaches.links, min_samples, np.inf, weights)[1]

    def _keep_measures(self, arrays: Arrays, objects: UncertainObjects, kept: Any) -> None:
        self._keep(objects, kept, kept.shape[0])

    def _lengths_to(self, arrays: Arrays, objects: UncertainObjects, radius: float) -> Any:
        return self._to_fitted(arrays, objects).T


class DensityByWorlds(DensityClusterer):
    n_draws: int
    random_state: Any

    def _measure(
        self, arrays: Arrays, weighed: Weighed, min_samples: int, eps: float | None
    ) -> tuple[density.Reaches, dict[str, Any]]:
        objects, weights = weighed.objects, on_device(arrays, weighed.weights)
        m = check_integer("n_draws", self.n_draws, 1, MAX_DRAWS, "the work grows with its square")
        shares = worlds.random_shares(read_random_state(self.random_state), len(objects) + 1, m)
        draws, rank = worlds.draw(arrays, objects, shares[:-1]), worlds.MEAN if self._ordered else worlds.median_rank(m)
        reaches, floors = worlds.reaches(arrays, draws, min_samples, rank, eps, weights)
        return reaches, {"_draws": draws, "_floors": floors, "_rank": rank, "_new_shares": shares[-1:].copy()}

    def _visit(self, arrays: Arrays, reaches: density.Reaches, min_samples: int, weights: np.ndarray | None) -> Visits:
        lengths, cores = arrays.to_host(reaches.lengths), arrays.to_host(reaches.cores)
        return sequential.ordering.visit_matrix(
            lengths, cores, np.full(len(cores), weights is not None and weights > 1)
        )

    def _keep_measures(self, arrays: Arrays, objects: UncertainObjects, kept: Any) -> None:
        self._draws: Any = arrays.take(self._draws, kept)
        self._floors: Any = arrays.take(self._floors, kept)
        if self._radius is None:
            self._floors = arrays.xp.zeros_like(self._floors)
        self._keep(objects, None, kept.shape[0])

    def _lengths_to(self, arrays: Arrays, objects: UncertainObjects, radius: float) -> Any:
        draws, floors = arrays.asarray(self._draws), arrays.asarray(self._floors)
        return worlds.reaches_to(
            arrays, draws, floors, worlds.draw(arrays, objects, self._new_shares), self._rank, radius
        )
