"""The container of uncertain objects."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuclust._input import Arrays, arrays_holding, check_flag, check_integer, on_host, warn
from gpuclust._input.categories import Categories, positions_in
from gpuclust._input.samples import SampleTable, check_same_names, gather, is_ragged, read_block, read_long, read_ragged
from gpuclust._input.spelling import folded
from gpuclust._space.uncertain import Samples, moments, owners_of, take
from gpuclust.storage import Stored

SHOWN_IDS = 5
"""How many ids a message names."""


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
    dropped_ids : NumPy array
        The ids of the objects that :meth:`from_table` left out for having too few samples.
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
    ids: np.ndarray
    categories: dict[int, np.ndarray]

    def __init__(self, samples: Any, *, weights: Any = None, discrete: bool = False) -> None:
        if is_ragged(samples):
            with arrays_holding(*samples) as arrays:
                self._read(arrays, partial(read_ragged, arrays, list(samples), weights), discrete, None)
        else:
            with arrays_holding(samples) as arrays:
                self._read(arrays, partial(read_block, arrays, samples, weights), discrete, None)

    @classmethod
    def from_table(
        cls,
        values: Any,
        object_ids: Any,
        *,
        weights: Any = None,
        discrete: bool = False,
        min_samples: int | None = None,
    ) -> UncertainObjects:
        """Objects from a long table with a row per sample, in any order.

        Parameters
        ----------
        values : array or data frame of shape (N, d), or a vector or series
        object_ids : vector or series of shape (N,)
            Numbers, text or dates. The objects are sorted by id, and ``ids`` lists them.
        weights : vector or series of shape (N,), optional
        discrete : bool
        min_samples : int, optional
            An object with fewer samples, not counting the dropped ones, is left out and listed in ``dropped_ids``. By
            default only an object without any sample is, and a warning names it.

        Examples
        --------
        >>> from gpuclust.uncertain import UncertainObjects
        >>> objects = UncertainObjects.from_table([31, 12, 29], ["Darwin", "Cooma", "Darwin"])
        >>> objects.ids.tolist(), objects.counts.tolist()
        (['Cooma', 'Darwin'], [1, 2])
        """
        objects = cls.__new__(cls)
        least = 1 if min_samples is None else check_integer("min_samples", min_samples, 1)
        with arrays_holding(values) as arrays:
            objects._read(arrays, partial(read_long, arrays, values, object_ids, weights), discrete, least)
        n_empty = len(objects.dropped_ids) if min_samples is None else 0
        if n_empty:
            shown = ", ".join(map(repr, objects.dropped_ids[:SHOWN_IDS].tolist()))
            more = f" and {n_empty - SHOWN_IDS:,} more" if n_empty > SHOWN_IDS else ""
            warn(
                f"These objects have no sample without a gap and with a positive weight, and are left out: "
                f"{shown}{more}. dropped_ids lists them, and min_samples=1 leaves them out without this warning."
            )
        return objects

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        kind = "discrete" if self.discrete else "continuous"
        counts = {"object": len(self), "sample": self.samples.shape[0], f"{kind} feature": self.n_features}
        sizes = ", ".join(f"{count:,} {noun}" + ("" if count == 1 else "s") for noun, count in counts.items())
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
        return self._moment("means")

    @property
    def variances(self) -> Any:
        """(n, d): the weighted variances, without Bessel's correction, in float64."""
        return self._moment("variances")

    def take(self, indices: Any) -> UncertainObjects:
        """The objects at these positions, or where this mask is true, with their ids and weights."""
        chosen = np.arange(len(self))[list(indices) if isinstance(indices, tuple) else on_host(indices)].reshape(-1)
        if len(chosen) == 0:
            raise ValueError("indices selects no object; at least one is needed.")
        subset = copy.copy(self)
        subset.ids = self.ids[chosen]
        with arrays_holding(self.samples) as arrays:
            subset._hold(arrays, take(arrays.backend, samples_on(arrays, self), chosen))
        return subset

    def _read(
        self, arrays: Arrays, read: Callable[[Categories | None], SampleTable], discrete: bool, min_samples: int | None
    ) -> None:
        """Without ``min_samples`` an empty object is an error, since the others would lose their positions."""
        self.discrete = check_flag("discrete", discrete)
        categories = Categories()
        table = read(categories if self.discrete else None)
        self.categories = categories.finish(table.values, table.feature_names)
        samples, is_kept = gather(arrays, table, self.discrete, min_samples)
        self._hold(arrays, samples)
        self.ids = table.ids[is_kept]
        self.dropped_ids = table.ids[~is_kept]
        self.feature_names = table.feature_names
        self.n_dropped = len(table.values) - len(samples.values)

    def _hold(self, arrays: Arrays, samples: Samples) -> None:
        self.samples = arrays.backend.leave(samples.values)
        self.weights = arrays.backend.leave(samples.weights)
        self.offsets = samples.bounds

    def _moment(self, name: str) -> Any:
        with arrays_holding(self.samples) as arrays:
            found = moments(arrays.backend, samples_on(arrays, self), owners_of(arrays.backend, self.offsets))
            return arrays.backend.leave(getattr(found, name))

    def _migrate(self, format: int) -> None:
        super()._migrate(format)
        self.dropped_ids = self.ids[:0].copy()
        vars(self).setdefault("categories", {})


class Kind(NamedTuple):
    """What two sets of objects must share to be compared."""

    discrete: bool
    n_features: int
    feature_names: np.ndarray | None
    text_features: list[int]

    @classmethod
    def of(cls, objects: UncertainObjects) -> Kind:
        return cls(objects.discrete, objects.n_features, objects.feature_names, sorted(objects.categories))


def as_objects(X: Any) -> UncertainObjects:
    """An array or a list is read as continuous and unweighted."""
    return X if isinstance(X, UncertainObjects) else UncertainObjects(X)


def samples_on(arrays: Arrays, objects: UncertainObjects) -> Samples:
    """Returns the samples as the engine reads them, on the device of a call."""
    values = arrays.native(objects.samples, "samples")
    return Samples(values, arrays.native(objects.weights, "weights"), objects.offsets)


def check_alike(kind: Kind, expected: Kind, name: str, other: str) -> None:
    if kind.discrete != expected.discrete:
        raise ValueError(
            f"{name} has discrete={kind.discrete}, but {other} have discrete={expected.discrete}; "
            "build both with UncertainObjects(..., discrete=...) alike."
        )
    if kind.n_features != expected.n_features:
        raise ValueError(f"{name} has {kind.n_features} features, but {other} have {expected.n_features}.")
    check_same_names(kind.feature_names, expected.feature_names, name, other)
    if unlike := set(kind.text_features) ^ set(expected.text_features):
        raise ValueError(f"Feature {min(unlike)} must be text in both {name} and {other}, or in neither.")


def numbered_like(objects: UncertainObjects, others: UncertainObjects) -> UncertainObjects:
    """Returns the objects with their text numbered as that of the others is. Texts that those lack come after."""
    categories = {}
    positions = {}
    for feature, texts in objects.categories.items():
        categories[feature], positions[feature] = positions_in(texts, others.categories[feature], feature)
    return _renumbered(objects, categories, positions)


def anonymous(objects: UncertainObjects) -> UncertainObjects:
    """Returns the objects as a model keeps them: without ids, and without the texts that none of them has."""
    categories = {}
    positions = {}
    for feature, texts in objects.categories.items():
        present = {folded(text) for text in texts[np.unique(on_host(objects.samples[:, feature])).astype(np.int64)]}
        used = np.flatnonzero([folded(text) in present for text in texts])  # Other spellings of the fit stay known.
        categories[feature] = texts[used]
        positions[feature] = np.searchsorted(used, np.arange(len(texts)))
    bare = _renumbered(objects, categories, positions)
    bare.ids = np.arange(len(objects))
    bare.dropped_ids = np.arange(0)
    bare.n_dropped = 0
    return bare


def _renumbered(
    objects: UncertainObjects, categories: dict[int, np.ndarray], positions: dict[int, np.ndarray]
) -> UncertainObjects:
    """Returns a copy with new ``categories``, in which each old text is at its entry of ``positions``."""
    twin = copy.copy(objects)
    twin.categories = categories
    if categories:
        with arrays_holding(objects.samples) as arrays:
            samples = arrays.native(objects.samples, "samples").copy()
            for feature, places in positions.items():
                samples[:, feature] = arrays.native(places, "samples").take(samples[:, feature].astype(np.int64))
            twin.samples = arrays.backend.leave(samples)
    return twin
