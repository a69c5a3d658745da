"""What the estimators for uncertain objects share: reading them, the matrix of divergences, and ``predict``."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust._base import Clusterer
from gpuclust._input import Arrays, arrays_for, check_choice, read_weights
from gpuclust._input.chunked import over_chunks
from gpuclust.uncertain._divergence import divergences, divergences_to_fitted
from gpuclust.uncertain._objects import UncertainObjects, as_objects, comparable


class Weighed(NamedTuple):
    """The objects of positive weight, which alone are fitted."""

    objects: UncertainObjects
    weights: np.ndarray | None  # theirs
    rows: np.ndarray  # where they are in X
    absent: np.ndarray  # where the others are


def weigh(arrays: Arrays, objects: UncertainObjects, sample_weight: Any, *, whole: bool) -> Weighed:
    given = read_weights(arrays, sample_weight, len(objects), whole=whole)
    weights = np.ones(len(objects)) if given is None else arrays.to_host(given)
    rows, absent = np.flatnonzero(weights), np.flatnonzero(weights == 0)
    weights = weights[rows].astype(np.int64 if whole else np.float64)
    return Weighed(objects.take(rows) if len(absent) else objects, None if given is None else weights, rows, absent)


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
        objects = comparable(as_objects(X), self._objects, "X", "the fitted objects")
        with arrays_for(objects.samples, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            return self._label_in_batches(arrays, objects)

    def _read_objects(self, X: Any) -> UncertainObjects:
        objects = as_objects(X)
        if objects.categories and not isinstance(self, ByDivergence):
            raise ValueError(f"{type(self).__name__} measures distances, which text lacks; use a KL estimator.")
        return objects

    def _with_absent(self, arrays: Arrays, objects: UncertainObjects, weighed: Weighed, labels: Any) -> Any:
        """The labels of all objects. Those of weight 0 get the predicted one."""
        if not len(weighed.absent):
            return labels
        predicted = self._label_in_batches(arrays, objects.take(weighed.absent))
        places = np.argsort(np.append(weighed.rows, weighed.absent))
        return arrays.take(arrays.xp.concat([labels, predicted]), arrays.asarray(places))

    def _label_in_batches(self, arrays: Arrays, objects: UncertainObjects) -> Any:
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
