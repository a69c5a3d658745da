"""How the tools that take any clusterer read it: the end of a Pipeline, and what a model takes for a distance."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from array_api_compat import array_namespace
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from gpuclust._estimator import Clusterer
from gpuclust._input import arrays_for, canonical_name, on_host, read_labels
from gpuclust._input.checks import read_metric_params
from gpuclust._input.chunked import gathered
from gpuclust._input.names import check_row_order
from gpuclust.uncertain import UncertainObjects, kl_divergence

_KL_SETTINGS = ("smoothing", "leave_one_out", "approximate")


class Measured(NamedTuple):
    """The arguments with which an index measures the rows as a clusterer does."""

    X: Any
    metric: Any
    options: dict[str, Any]


class NamedLabels(NamedTuple):
    """Labels on the host, with the names that the user gave them."""

    codes: np.ndarray  # The cluster of each row, counted from 0.
    names: np.ndarray  # The label of each cluster.
    noise: int | None  # The code of the label -1.


def final_step(model: Any) -> Any:
    """Returns the clusterer at the end of a Pipeline, or any other model as it is."""
    return final_step(model[-1]) if isinstance(model, Pipeline) else model


def fitted_attributes(model: Any, kind: str, *names: str) -> list[Any]:
    """Returns these attributes of a model, or of the end of a Pipeline, on the host. ``kind`` says who has them."""
    model = final_step(model)
    if hasattr(model, "fit") and not isinstance(model, type) and not hasattr(model, names[0]):
        check_is_fitted(model)
    if missing := [name for name in names if not hasattr(model, name)]:
        raise ValueError(f"This call needs a fitted {kind}; got {type(model).__name__}, which has no {missing[0]}.")
    return [on_host(getattr(model, name)) for name in names]


def labels_and_model(labels: Any, X: Any, sample_weight: Any = None) -> tuple[Any, Any]:
    """Reads an argument that is either the labels of X or a fitted model. Returns the labels, and the model or None."""
    check_row_order(labels, "labels", X, "X")
    check_row_order(sample_weight, "sample_weight", X, "X")
    if not hasattr(labels, "fit"):
        return labels, None
    return with_plain_noise(fitted_attributes(labels, "clusterer", "labels_")[0]), labels


def with_plain_noise(labels: Any) -> np.ndarray:
    """Returns a model's labels on the host. HDBSCAN's -2 and -3, for rows that it could not read, become noise."""
    labels = np.asarray(on_host(labels))
    return np.maximum(labels, -1) if labels.dtype.kind == "i" else labels


def read_named_labels(labels: Any, length: int | None = None) -> NamedLabels:
    labels = on_host(gathered(labels, "labels"))
    with arrays_for() as arrays:
        codes, count, noise = read_labels(arrays, labels, "labels", length)
    members = np.empty(count, np.int64)
    members[codes] = np.arange(len(codes))
    # In a list of numbers and text, NumPy would turn the numbers into text.
    as_given = np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)
    return NamedLabels(codes, as_given.reshape(len(codes))[members].astype(object), noise)


def transformers(model: Any) -> list[Any]:
    """Returns the steps before the clusterer, those of nested Pipelines included."""
    if not isinstance(model, Pipeline):
        return []
    own = [step for _, step in model.steps[:-1] if step not in (None, "passthrough")]
    return own + transformers(model[-1])


def transformed(model: Any, X: Any) -> Any:
    """Returns X as the clusterer of a fitted Pipeline saw it."""
    for step in transformers(model):
        if not hasattr(step, "transform"):
            raise ValueError(
                f"{type(step).__name__} in this Pipeline cannot transform X again. Keep the result of its "
                "fit_transform, and pass that with the Pipeline's last step."
            )
        X = step.transform(X)
    return X


def fit_transformers(model: Any, X: Any, sample_weight: Any) -> tuple[Any, Any]:
    """Returns a copy of the model in which only the steps before the clusterer are fitted, and what they make of X."""
    model = clone(model)
    for step in transformers(model):
        is_weighted = sample_weight is not None and has_fit_parameter(step, "sample_weight")
        weighting = {"sample_weight": sample_weight} if is_weighted else {}
        if hasattr(step, "fit_transform"):
            X = step.fit_transform(X, None, **weighting)
        else:
            X = step.fit(X, None, **weighting).transform(X)
    return model, X


def with_final_step(model: Any, clusterer: Any) -> Any:
    """Returns a Pipeline that shares the model's transformers and ends in ``clusterer``, or the clusterer alone."""
    if not isinstance(model, Pipeline):
        return clusterer
    name, last = model.steps[-1]
    steps = [*model.steps[:-1], (name, with_final_step(last, clusterer))]
    return type(model)(**model.get_params(deep=False) | {"steps": steps})


def reads_objects(clusterer: Any) -> bool:
    """Tells whether the clusterer takes uncertain objects, and not rows."""
    return isinstance(clusterer, Clusterer) and not get_tags(clusterer).input_tags.two_d_array


def reads_divergences(clusterer: Any) -> bool:
    return reads_objects(clusterer) and hasattr(clusterer, "direction")


def reads_affinities(clusterer: Any) -> bool:
    """Tells whether X is a square matrix that holds something other than distances."""
    if isinstance(clusterer, Clusterer):
        return False
    is_pairwise = hasattr(clusterer, "__sklearn_tags__") and get_tags(clusterer).input_tags.pairwise
    return is_pairwise and metric_of(clusterer)[0] != "precomputed"


def seeds_of(model: Any) -> dict[str, Any]:
    """Returns the ``random_state`` of every step, by the name under which ``set_params`` takes it."""
    return {name: seed for name, seed in model.get_params().items() if name.rpartition("__")[2] == "random_state"}


def as_objects(X: Any) -> UncertainObjects:
    return X if isinstance(X, UncertainObjects) else UncertainObjects(X)


def objects_in(X: Any) -> UncertainObjects | None:
    """Returns X as uncertain objects if it has a set of samples for each item, and None if it is a table."""
    if isinstance(X, UncertainObjects):
        return X
    is_list = isinstance(X, list | tuple) and len(X) > 0
    n_dimensions = np.ndim(X[0]) + 1 if is_list else getattr(X, "ndim", 2)
    return UncertainObjects(X) if n_dimensions == 3 else None


def metric_of(clusterer: Any) -> tuple[Any, dict[str, Any]]:
    """Returns the metric and its options. A clusterer without a ``metric`` parameter is taken to be Euclidean."""
    metric = getattr(clusterer, "metric", None) or "euclidean"
    metric = canonical_name(metric) or metric
    if isinstance(clusterer, Clusterer):
        return metric, clusterer._metric_options()
    options = read_metric_params(getattr(clusterer, "metric_params", None))
    if metric == "minkowski" and getattr(clusterer, "p", None) is not None:
        options = {"p": clusterer.p} | options
    return metric, options


def measured_by(clusterer: Any, X: Any) -> Measured:
    """Uncertain objects become their divergences for a KL estimator, and their means for the others."""
    if not reads_objects(clusterer):
        if reads_affinities(clusterer):
            raise ValueError("The model reads X as a matrix of affinities, but an index needs rows or distances.")
        return Measured(X, *metric_of(clusterer))
    if not reads_divergences(clusterer):
        return Measured(as_objects(X).means, "euclidean", {})
    return by_divergence(X, clusterer.direction, **{name: getattr(clusterer, name) for name in _KL_SETTINGS})


def by_divergence(objects: Any, direction: str = "mean", **settings: Any) -> Measured:
    matrix = kl_divergence(as_objects(objects), **settings)
    if direction == "mean":
        matrix = (matrix + matrix.T) / 2
    elif direction == "max":
        matrix = array_namespace(matrix).maximum(matrix, matrix.T)
    return Measured(matrix, "precomputed", {})
