"""The container of uncertain objects."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuclust._engine.uncertain import samples as clouds
from gpuclust._input import Arrays, arrays_for, check_flag, on_host
from gpuclust._input import samples as reading
from gpuclust._input.categories import Categories, positions_in
from gpuclust.storage import Stored


class UncertainObjects(Stored):
    """Objects that are each a set of samples, such as stations with their daily records.

    A sample with a gap (NaN, None, a null or a masked entry) or with weight 0 is dropped, so NaN also pads an array
    whose objects differ in size. The input is copied, and stays on its device.

    Parameters
    ----------
    samples : array of shape (n, s, d), or list of n arrays of shape (s_i, d)
        A vector in the list is an object with one feature. For a row per sample, see :meth:`from_table`.
    weights : array of shape (n, s), or list of n vectors, optional
        Not negative. They are scaled to add up to 1 in each object.
    discrete : bool
        Whether samples are categories, which are either equal or not, rather than measurements. They may be text.

    Attributes
    ----------
    samples : array of shape (N, d)
        The kept samples, object after object; float32 for float32 input and float64 otherwise.
    weights : float64 array of shape (N,)
    offsets : NumPy array of shape (n + 1,)
        Object i has the rows from ``offsets[i]`` up to ``offsets[i + 1]``.
    ids : NumPy array of shape (n,)
        The id of each object, in the order of every result: from the table, or else 0 to n - 1.
    feature_names : NumPy array of shape (d,), or None
        The column names, if the samples came from data frames.
    discrete : bool
    categories : dict
        For each feature that was text, by its position, a NumPy array of the texts. ``samples`` holds places in it.
    n_dropped : int
        How many samples of the input were dropped.

    Raises
    ------
    ValueError
        Naming the object, if one is left empty, or has an infinite value or a negative, infinite or NaN weight.

    Examples
    --------
    >>> from gpuclust.uncertain import UncertainObjects
    >>> objects = UncertainObjects([[0, 1, 2], [1, 3, None, 5, 7]])
    >>> objects
    UncertainObjects(2 objects, 7 samples, 1 continuous feature, 1 dropped)
    >>> objects.means.tolist()
    [[1.0], [4.0]]
    """

    samples: Any
    weights: Any
    offsets: np.ndarray
    categories: dict[int, np.ndarray] = {}  # noqa: RUF012 (never changed; for stored objects that lack it)

    def __init__(self, samples: Any, *, weights: Any = None, discrete: bool = False) -> None:
        ragged = reading.is_ragged(samples)
        read = reading.read_ragged if ragged else reading.read_block
        with arrays_for(*(samples if ragged else [samples])) as arrays:
            self._keep(arrays, partial(read, arrays, list(samples) if ragged else samples, weights), discrete)

    @classmethod
    def from_table(
        cls, values: Any, object_ids: Any, *, weights: Any = None, discrete: bool = False
    ) -> UncertainObjects:
        """Objects from a long table with a row per sample, in any order.

        Parameters
        ----------
        values : array or data frame of shape (N, d), or a vector or series
        object_ids : vector or series of shape (N,)
            Numbers, text or dates. The objects are sorted by id, and ``ids`` lists them.
        weights : vector or series of shape (N,), optional
        discrete : bool

        Examples
        --------
        >>> from gpuclust.uncertain import UncertainObjects
        >>> objects = UncertainObjects.from_table([31, 12, 29], ["Darwin", "Cooma", "Darwin"])
        >>> objects.ids.tolist(), objects.counts.tolist()
        (['Cooma', 'Darwin'], [1, 2])
        """
        objects = cls.__new__(cls)
        with arrays_for(values) as arrays:
            objects._keep(arrays, partial(reading.read_long, arrays, values, object_ids, weights), discrete)
        return objects

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        kind = "discrete" if self.discrete else "continuous"
        counts = {"object": len(self), "sample": self.samples.shape[0], f"{kind} feature": self.n_features}
        sizes = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
        return f"UncertainObjects({sizes}, {self.n_dropped:,} dropped)"

    def __copy__(self) -> UncertainObjects:
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def n_features(self) -> int:
        """d, the length of a sample."""
        return self.samples.shape[1]

    @property
    def counts(self) -> np.ndarray:
        """The number of samples in each object, as a NumPy array."""
        return np.diff(self.offsets)

    @property
    def means(self) -> Any:
        """(n, d): the weighted means, in float64."""
        return self._moment(0)

    @property
    def variances(self) -> Any:
        """(n, d): the weighted variances, without Bessel's correction, in float64."""
        return self._moment(1)

    def take(self, indices: Any) -> UncertainObjects:
        """The objects at these positions, or where this mask is true, with their ids and weights."""
        chosen = np.arange(len(self))[list(indices) if isinstance(indices, tuple) else on_host(indices)].reshape(-1)
        if len(chosen) == 0:
            raise ValueError("indices selects no object; at least one is needed.")
        subset = copy.copy(self)
        subset.ids = self.ids[chosen]
        with arrays_for(self.samples) as arrays:
            subset._hold(arrays, clouds.take(arrays.backend, self._clouds(arrays), chosen))
        return subset

    def _keep(self, arrays: Arrays, read: Callable[[Categories | None], reading.Table], discrete: bool) -> None:
        self.discrete, categories = check_flag("discrete", discrete), Categories()
        table = read(categories if self.discrete else None)
        self.categories = categories.finish(table.values)
        self._hold(arrays, reading.gather(arrays, table, self.discrete))
        self.ids, self.feature_names = table.ids, table.feature_names
        self.n_dropped = len(table.values) - self.samples.shape[0]

    def _hold(self, arrays: Arrays, held: clouds.Clouds) -> None:
        self.samples, self.weights = arrays.backend.leave(held.samples), arrays.backend.leave(held.weights)
        self.offsets = held.bounds

    def _clouds(self, arrays: Arrays) -> clouds.Clouds:
        """The samples on the device of a call."""
        return clouds.Clouds(
            arrays.native(self.samples, "samples"), arrays.native(self.weights, "weights"), self.offsets
        )

    def _moment(self, which: int) -> Any:
        with arrays_for(self.samples) as arrays:
            owners = clouds.owners_of(arrays.backend, self.offsets)
            return arrays.backend.leave(clouds.moments(arrays.backend, self._clouds(arrays), owners)[which])


def as_objects(X: Any) -> UncertainObjects:
    """An array or a list is read as continuous and unweighted."""
    return X if isinstance(X, UncertainObjects) else UncertainObjects(X)


def comparable(objects: UncertainObjects, others: UncertainObjects, name: str, other: str) -> UncertainObjects:
    """The objects, with their text numbered as that of the others is; or an error if they are of another kind."""
    if objects.discrete != others.discrete:
        raise ValueError(
            f"{name} has discrete={objects.discrete}, but {other} have discrete={others.discrete}; "
            "build both with UncertainObjects(..., discrete=...) alike."
        )
    if objects.n_features != others.n_features:
        raise ValueError(f"{name} has {objects.n_features} features, but {other} have {others.n_features}.")
    reading.check_same_names(objects.feature_names, others.feature_names, name, other)
    for feature in objects.categories.keys() ^ others.categories.keys():
        raise ValueError(f"Feature {feature} must be text in both {name} and {other}, or in neither.")
    if not objects.categories:
        return objects
    renumbered = copy.copy(objects)
    with arrays_for(objects.samples) as arrays:
        samples = arrays.native(objects.samples, name).copy()
        for feature, texts in objects.categories.items():
            positions = arrays.native(positions_in(texts, others.categories[feature]), name)
            samples[:, feature] = positions.take(samples[:, feature].astype(np.int64))
        renumbered.samples = arrays.backend.leave(samples)
    return renumbered
