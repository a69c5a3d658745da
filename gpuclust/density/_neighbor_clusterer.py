"""What DBSCAN, OPTICS and HDBSCAN share: X may be rows, a matrix with inf for unknown pairs, or a neighbour graph."""

from __future__ import annotations

from typing import Any, ClassVar, cast

from gpuclust._estimator import Clusterer
from gpuclust._input import Arrays, Source, check_choice, check_integer
from gpuclust._input.graph import GraphSource, is_graph


class NeighborClusterer(Clusterer):
    """A subclass also has ``algorithm`` and ``leaf_size``, which are checked and not needed.

    This class alone tells a graph from other input. A ``GraphSource`` and its spaces have all that these three methods
    ask of a ``Source`` and a ``Space``, so they pass for them.
    """

    algorithm: str
    leaf_size: int
    labels_: Any
    _source_options: ClassVar[dict[str, Any]] = {"infinite": True}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse |= tags.input_tags.pairwise
        return tags

    def _read(self, arrays: Arrays, X: Any, *, directed: bool = False) -> Source:
        check_choice("algorithm", self.algorithm, ("auto", "ball_tree", "brute", "kd_tree"))
        check_integer("leaf_size", self.leaf_size, 1)
        if is_graph(X, self.metric):
            return cast(Source, GraphSource(arrays, X, super()._metric_options()))
        return super()._read(arrays, X, directed=directed)

    def _source_beside_fitted(self, arrays: Arrays, X: Any) -> Source:
        if is_graph(X, self._metric):
            return cast(Source, GraphSource(arrays, X, {}, self.n_features_in_))
        return super()._source_beside_fitted(arrays, X)
