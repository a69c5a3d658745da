"""The half of the ``HDBSCAN`` estimator that reads a fitted hierarchy: predictions, memberships and attributes."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from gpuclust._input import Arrays, Source, arrays_for, check_flag, public_call
from gpuclust._space.density import Hierarchy
from gpuclust.density import _hdbscan_views as views
from gpuclust.density._attachment import Reach
from gpuclust.density._hdbscan import FlatClustering, Placement, Selection, items_of, select_clusters
from gpuclust.density._hdbscan_memberships import fill_memberships, reserve_table
from gpuclust.density._reachability_clusterer import ReachabilityClusterer

HOLDS_NAN = -3
"""This is scikit-learn's label for a row that holds NaN. One that holds inf has -2."""


def mark_bad_rows(values: np.ndarray, bad_rows: np.ndarray | None) -> np.ndarray:
    """Gives rows with NaN or inf their own labels, or in a vector of floats gives NaN to those with NaN."""
    if bad_rows is None:
        return values
    if values.dtype.kind == "f":
        return np.where(bad_rows == HOLDS_NAN, np.nan, values)
    return np.where(bad_rows < 0, bad_rows, values)


class HierarchyReader(ReachabilityClusterer):
    """The fit sets the state below. Whatever else is derived from it waits in ``_cache``, which is not pickled."""

    _hierarchy: dict[str, Any]
    _selection: dict[str, Any]
    _min_samples: int
    _alpha: float
    _weights: np.ndarray | None  # Of the kept rows.
    _bad_rows: np.ndarray | None  # As ``Source.bad_rows``.
    _cache: dict[str, Any]

    @public_call(lazy=True)
    def predict(self, X: Any, return_strengths: bool = False) -> Any:
        """Returns the cluster in which each row of X would lie, or -1. A fitted row gets its own label.

        A row hangs on the fitted row of least mutual reachability. It is noise if that row is, or if that row's cluster
        has not yet parted from the others at this distance. With ``metric="precomputed"``, X holds the distances to
        the fitted rows. ``return_strengths=True`` returns a second array, like ``probabilities_``.
        """
        self._check_fitted()
        check_flag("return_strengths", return_strengths)
        flat = self._flat()
        with arrays_for(X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            source = self._source_beside_fitted(arrays, X)
            _, _, attachment = self._attach_new(source)
            placement = flat.place(attachment)
            found = np.where(placement.follows, self._of_kept(self.labels_).take(attachment.anchors), -1)
            labels = arrays.asarray(mark_bad_rows(found, source.bad_rows))
            if not return_strengths:
                return labels
            return labels, arrays.asarray(mark_bad_rows(flat.strengths(placement) * (found >= 0), source.bad_rows))

    @public_call
    def membership_vectors(self, X: Any = None) -> Any:
        """Returns each row's share in each cluster, as a float64 array of shape (n, n_clusters).

        The rows are those of X, or by default the fitted ones. A clustered row's shares total its probability, and the
        largest is that of its own cluster. Those of noise tell to which clusters it is closest, and fade with distance.
        With ``metric="precomputed"``, X holds the distances to the fitted rows, and is needed for those rows too.
        A model keeps no row that took no part in its fit, so without X the row that it hangs on stands in.
        """
        flat = self._flat_behind_labels("membership_vectors")
        if X is None and self._rows is None:
            raise ValueError("A model keeps no precomputed distances; pass the X of the fit to membership_vectors.")
        with arrays_for(self.labels_ if X is None else X, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            if X is None:
                attachment = self._own_attachment(self._n_kept())
                table = reserve_table(arrays, len(attachment.anchors), flat)
                fitted = self._kept_source(arrays).space()
                rows = fitted if self._kept is None else fitted.take(arrays.asarray(attachment.anchors.clip(0)))
            else:
                source = self._source_beside_fitted(arrays, X)
                table = reserve_table(arrays, len(source), flat)
                rows, fitted, attachment = self._attach_new(source)
            return fill_memberships(table, flat, rows, fitted, flat.place(attachment))

    @property
    @public_call
    def outlier_scores_(self) -> Any:
        """Each row's GLOSH score, from 0 at the densest place of its region to nearly 1 far from every cluster."""

        def compute() -> np.ndarray:
            scores = views.outlier_scores(self._flat(), self._own_placement(self._flat()))
            return mark_bad_rows(scores, self._bad_rows)

        return self._beside_labels(self._once("outlier_scores", compute))

    @property
    @public_call
    def cluster_persistence_(self) -> Any:
        """For each cluster, from 0 to 1, how long its rows stay in it as the radius shrinks."""
        flat = self._flat_behind_labels("cluster_persistence_")
        return self._beside_labels(self._once("persistence", lambda: views.persistence(flat)))

    @property
    @public_call
    def exemplar_indices_(self) -> list[Any]:
        """For each cluster, the indices of the rows at its densest places: those that stay to the end of a branch."""
        rows, bounds = self._exemplars("exemplar_indices_")
        indices = self._beside_labels(self._kept_rows().take(rows))
        return [indices[begin:end] for begin, end in pairwise(bounds.tolist())]

    @property
    @public_call
    def exemplars_(self) -> list[Any]:
        """For each cluster, the rows of X at ``exemplar_indices_``."""
        rows, bounds = self._exemplars("exemplars_")
        if self._rows is None:
            raise AttributeError("exemplars_ needs the rows, and X held distances; use exemplar_indices_.")
        with arrays_for(self.labels_) as arrays:
            source = self._kept_source(arrays)
            exemplars = source.as_given(source.rows(arrays.asarray(rows)))
            return [exemplars[begin:end, :] for begin, end in pairwise(bounds.tolist())]

    @property
    def condensed_tree_(self) -> np.ndarray:
        """NumPy records of ``parent``, ``child``, ``lambda_val`` and ``child_size``, as in the hdbscan package.

        Each says at what lambda, which is one over a distance, a row or a cluster leaves its parent cluster. Nodes
        below the number of rows are rows, and the next one is the root. A cluster's size is its total weight.
        """
        return self._once(
            "table", lambda: views.condensed_table(self._flat(), self._kept_rows(), self.labels_.shape[0])
        )

    @property
    def selected_nodes_(self) -> np.ndarray:
        """For each label, its node in ``condensed_tree_``, as a NumPy array."""
        return self._flat_behind_labels("selected_nodes_").chosen + self.labels_.shape[0]

    @property
    @public_call
    def linkage_matrix_(self) -> Any:
        """Single linkage under mutual reachability, in SciPy's format.

        Pieces that nothing links merge last, at twice the greatest other height.
        """

        def compute() -> np.ndarray:
            attachment = self._own_attachment(self._n_kept())
            return views.linkage_of_rows(self._fitted_hierarchy(), self._kept_rows(), attachment)

        return self._beside_labels(self._once("linkage", compute))

    def _state_to_store(self) -> dict[str, Any]:
        state = super()._state_to_store()
        return state | {"_cache": {}} if "_cache" in state else state

    def _once(self, name: str, compute: Callable[[], Any]) -> Any:
        self._check_fitted()
        if name not in self._cache:
            self._cache[name] = compute()
        return self._cache[name]

    def _fitted_hierarchy(self) -> Hierarchy:
        return Hierarchy(**self._hierarchy)

    def _flat(self) -> FlatClustering:
        return self._once("flat", lambda: select_clusters(self._fitted_hierarchy(), Selection(**self._selection)))

    def _flat_behind_labels(self, name: str) -> FlatClustering:
        """Refuses a model whose labels are not those of its tree, since its clusters would be mixed up."""
        flat = self._flat()
        labels = flat.labels.take(items_of(flat.hierarchy, np.arange(self._n_kept())))
        if not np.array_equal(labels, self._of_kept(self.labels_)):
            raise NotFittedError(
                f"{name} needs the clusters of the model's tree, but labels_ holds others. Either it was changed, or "
                "an earlier release fitted the model and split tied distances. Call cut(inplace=True) to select anew."
            )
        return flat

    def _exemplars(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        flat = self._flat_behind_labels(name)
        return self._once("exemplars", lambda: views.exemplars(flat))

    def _n_kept(self) -> int:
        return len(self._hierarchy["cores"] if self._hierarchy["items"] is None else self._hierarchy["items"])

    def _kept_rows(self) -> np.ndarray:
        return np.arange(self._n_kept()) if self._kept is None else self._kept

    def _own_placement(self, flat: FlatClustering) -> Placement:
        return flat.place(self._own_attachment(self._n_kept()))

    def _reach(self) -> Reach:
        hierarchy = self._fitted_hierarchy()
        cores = hierarchy.cores if hierarchy.items is None else hierarchy.cores.take(hierarchy.items)
        return Reach(cores, self._weights, self._min_samples, self._alpha)

    def _kept_source(self, arrays: Arrays) -> Source:
        """Returns the kept rows as a source, under the metric as the fit learned it."""
        source = Source(arrays, self._rows, self._metric, self._metric_params, affine=self._affine)
        source.coding = self._coding  # The rows of a mixed table are kept as numbers, and this turns them back.
        return source

    def _beside_labels(self, values: np.ndarray) -> Any:
        with arrays_for(self.labels_) as arrays:
            return arrays.asarray(values)
