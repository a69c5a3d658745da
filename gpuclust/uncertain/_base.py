"""What the estimators for uncertain objects share: reading them, the matrix of divergences, and ``predict``."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuclust._base import Clusterer
from gpuclust._space import Arrays, arrays_for, check_choice
from gpuclust._space.chunked import over_chunks
from gpuclust.uncertain._divergence import divergences, divergences_to_fitted
from gpuclust.uncertain._objects import UncertainObjects, as_objects, check_comparable


class UncertainClusterer(Clusterer):
    """X is ``UncertainObjects``, or whatever makes them."""

    metric, metric_params = None, None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array, tags.input_tags.allow_nan = False, True, True
        return tags

    @over_chunks
    def predict(self, X: Any) -> Any:
        """The label of each new object, on X's device. It does not depend on the other objects in X."""
        self._check_fitted()
        objects = as_objects(X)
        check_comparable(objects, self._objects, "X", "the fitted objects")
        with arrays_for(objects.samples, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            n, step = len(objects), max(arrays.backend.budget() // (64 * self._n_compared), 1)
            batches = (objects if n <= step else objects.take(slice(at, at + step)) for at in range(0, n, step))
            return arrays.xp.concat([self._label(arrays, batch) for batch in batches])

    def _label(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        raise NotImplementedError

    def _keep(self, objects: UncertainObjects, needed: Any, n_compared: int) -> None:
        """Keeps the objects that ``predict`` needs, and one at least, which shows what new ones must be like."""
        self._objects = objects.take(needed if n_compared and needed is not None else [0])
        self._n_compared, self.n_features_in_ = max(n_compared, 1), objects.n_features
        self.__dict__.pop("feature_names_in_", None)
        if objects.feature_names is not None:
            self.feature_names_in_ = objects.feature_names


class ByDivergence(UncertainClusterer):
    """An estimator that measures by KL divergence."""

    direction: str
    smoothing: float | None
    leave_one_out: bool
    approximate: bool
    _directions: tuple[str, ...] = ("mean", "max")

    def _divergences(self, arrays: Arrays, objects: UncertainObjects) -> tuple[Any, dict[str, Any]]:
        """The matrix in the chosen direction, and the attributes to set once the fit has succeeded."""
        check_choice("direction", self.direction, self._directions)
        settings: dict[str, Any] = {"smoothing": self.smoothing, "leave_one_out": self.leave_one_out}
        matrix, constants, error = divergences(arrays, objects, approximate=self.approximate, **settings)
        if self.direction != "directed":
            symmetrise(arrays, matrix, partial(_combined, arrays.xp, self.direction))
        learned = {"_constants": constants, "_settings": settings, "_direction": self.direction}
        return matrix, learned | {"approximation_error_": error}

    def _to_fitted(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        """(new, kept): the exact divergences, in the direction of the fit."""
        constants: np.ndarray = self._constants
        there, back = divergences_to_fitted(arrays, objects, self._objects, constants, **self._settings)
        return there if self._direction == "directed" else _combined(arrays.xp, self._direction, there, back)


def _combined(xp: Any, direction: str, there: Any, back: Any) -> Any:
    return xp.maximum(there, back) if direction == "max" else there / 2 + back / 2


def symmetrise(arrays: Arrays, matrix: Any, combine: Callable[[Any, Any], Any]) -> None:
    """Replaces entries (i, j) and (j, i) by their combination, in place, so that no second matrix is needed."""

    def band(begin: int, end: int) -> None:
        combined = combine(matrix[begin:end, begin:], matrix[begin:, begin:end].T)
        matrix[begin:end, begin:], matrix[begin:, begin:end] = combined, combined.T

    arrays.map_blocks(band, matrix.shape[0], 8 * matrix.shape[0])
