"""What the estimators for uncertain objects share: reading them, the matrix of divergences, and ``predict``."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from gpuclust._estimator import Clusterer
from gpuclust._input import Arrays, arrays_for, check_choice, public_call, read_weights
from gpuclust._input.weighted_rows import WeightedRows
from gpuclust.uncertain._divergence import divergences, divergences_to_fitted
from gpuclust.uncertain._objects import Kind, UncertainObjects, anonymous, as_objects, check_alike, numbered_like

BYTES_PER_PAIR = 64
"""The work space of ``predict`` for one new and one fitted object: a few float64 values."""


def weighted_objects(
    arrays: Arrays, objects: UncertainObjects, sample_weight: Any, *, whole: bool
) -> tuple[WeightedRows, UncertainObjects]:
    """Returns the weights, and the objects of positive weight, which alone are fitted."""
    rows = WeightedRows.of(arrays, len(objects), read_weights(arrays, sample_weight, len(objects), whole=whole))
    return rows, objects if rows.kept is None else objects.take(rows.kept)


class UncertainClusterer(Clusterer):
    """X is ``UncertainObjects``, or whatever makes them."""

    metric = None
    metric_params = None
    _takes_text = False

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        return tags

    @public_call(lazy=True)
    def predict(self, X: Any) -> Any:
        """The label of each new object, on X's device. It does not depend on the other objects in X."""
        self._check_fitted()
        objects = as_objects(X)
        fitted = Kind(
            self._discrete, self.n_features_in_, getattr(self, "feature_names_in_", None), self._text_features
        )
        check_alike(Kind.of(objects), fitted, "X", "the fitted objects")
        with arrays_for(objects.samples, n_jobs=self.n_jobs, verbose=self.verbose) as arrays:
            return self._label_in_batches(arrays, objects)

    def _read_objects(self, X: Any) -> UncertainObjects:
        objects = as_objects(X)
        if objects.categories and not self._takes_text:
            raise ValueError(f"{type(self).__name__} measures distances, which text lacks; use a KL estimator.")
        return objects

    def _remember_kind(self, objects: UncertainObjects, n_compared: int) -> None:
        """Notes what new objects must be like, and with how many fitted ones each is compared."""
        self._discrete, self.n_features_in_, names, self._text_features = Kind.of(objects)
        self._n_compared = max(n_compared, 1)
        self.__dict__.pop("feature_names_in_", None)
        if names is not None:
            self.feature_names_in_ = names

    def _with_dropped_objects(self, objects: UncertainObjects, rows: WeightedRows, labels: Any) -> Any:
        """Expands the labels of the kept objects to all. Those of weight 0 get the predicted one."""
        if rows.kept is None:
            return labels
        arrays = rows.arrays
        predicted = self._label_in_batches(arrays, objects.take(rows.dropped()))
        return arrays.put(arrays.take(labels, rows.positions()), rows.dropped(), predicted)

    def _label_in_batches(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        n = len(objects)
        step = max(arrays.backend.budget() // (BYTES_PER_PAIR * self._n_compared), 1)
        batches = (objects if n <= step else objects.take(slice(at, at + step)) for at in range(0, n, step))
        return arrays.xp.concat([self._label(arrays, batch) for batch in batches])

    def _label(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        raise NotImplementedError

    def _migrate(self, format: int) -> None:
        """Format 1 kept at least one whole object with its id, to show what new ones must be like."""
        super()._migrate(format)
        self._remember_kind(self.__dict__.pop("_objects"), self._n_compared)


class ByDivergence(UncertainClusterer):
    """An estimator that measures by KL divergence."""

    direction: str
    smoothing: float | None
    leave_one_out: bool
    approximate: bool
    _directions: tuple[str, ...] = ("mean", "max")
    _takes_text = True
    _objects: UncertainObjects | None
    """The fitted objects that ``predict`` measures against, or None if there are none."""

    def _fit_divergences(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        """Returns the matrix in the chosen direction, and stores what it takes to measure new objects alike."""
        check_choice("direction", self.direction, self._directions)
        self._direction = self.direction
        self._settings: dict[str, Any] = {"smoothing": self.smoothing, "leave_one_out": self.leave_one_out}
        found = divergences(arrays, objects, approximate=self.approximate, **self._settings)
        self._constants = found.constants
        self.approximation_error_ = found.error
        if self.direction != "directed":
            symmetrise(arrays, found.matrix, partial(_combined, arrays.xp, self.direction))
        return found.matrix

    def _keep_objects(self, objects: UncertainObjects, needed: Any) -> None:
        self._remember_kind(objects, needed.shape[0])
        self._objects = anonymous(objects.take(needed)) if needed.shape[0] else None

    def _divergences_to_kept(self, arrays: Arrays, objects: UncertainObjects) -> Any:
        """Returns the exact (new, kept) divergences, in the direction of the fit."""
        assert self._objects is not None
        objects = numbered_like(objects, self._objects)
        there, back = divergences_to_fitted(arrays, objects, self._objects, self._constants, **self._settings)
        return there if self._direction == "directed" else _combined(arrays.xp, self._direction, there, back)

    def _migrate(self, format: int) -> None:
        objects = vars(self)["_objects"]
        super()._migrate(format)
        self._objects = anonymous(objects)


def _combined(xp: Any, direction: str, there: Any, back: Any) -> Any:
    return xp.maximum(there, back) if direction == "max" else there / 2 + back / 2


def symmetrise(arrays: Arrays, matrix: Any, combine: Callable[[Any, Any], Any]) -> None:
    """Replaces entries (i, j) and (j, i) by their combination, in place, so that no second matrix is needed."""

    def band(begin: int, end: int) -> None:
        combined = combine(matrix[begin:end, begin:], matrix[begin:, begin:end].T)
        matrix[begin:end, begin:] = combined
        matrix[begin:, begin:end] = combined.T

    arrays.map_blocks(band, matrix.shape[0], 8 * matrix.shape[0])
