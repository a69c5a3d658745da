"""What DBSCAN, OPTICS and HDBSCAN share: X may be rows, a matrix or a sparse neighbour graph."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from gpuclust._base import Clusterer
from gpuclust._input import Arrays, Source, check_choice, check_integer, on_host
from gpuclust._input.graph import Graph, is_graph, read_graph


class NeighborClusterer(Clusterer):
    """A subclass also has ``algorithm`` and ``leaf_size``, which are checked and not needed."""

    algorithm: str
    leaf_size: int
    labels_: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse |= tags.input_tags.pairwise
        return tags

    def _read_rows_or_graph(self, arrays: Arrays, X: Any) -> Source | Graph:
        check_choice("algorithm", self.algorithm, ("auto", "ball_tree", "brute", "kd_tree"))
        check_integer("leaf_size", self.leaf_size, 1)
        if not is_graph(X, self.metric):
            return self._read(arrays, X)
        self._metric_options()  # which checks their type
        return read_graph(X)

    def _remember(self, X: Any, source: Source | Graph, subset: Any = None) -> None:
        if isinstance(source, Source):
            super()._remember(X, source, subset)
            return
        validate_data(self, X, skip_check_array=True)
        self.n_features_in_, self._rows, self._affine = source.n_columns, None, None
        self._metric, self._metric_params = "precomputed", {}

    def _nearest_in_graph(self, arrays: Arrays, X: Any, among: Any = None, radius: float = np.inf) -> Any:
        """Per row of a graph, the label of the nearest fitted row, or of rows ``among``, within the radius; or -1."""
        graph = read_graph(X, self.n_features_in_)
        return arrays.asarray(np.append(on_host(self.labels_), -1).take(graph.nearest(on_host(among), radius)))
