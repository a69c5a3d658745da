"""A grid of parameters, and the estimators that it stands for."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from gpuclust import _models
from gpuclust._input import on_host
from gpuclust._input.chunked import gathered
from gpuclust.selection._fits import Trial, prepare, with_seeds


def read_grid(grid: Any) -> list[dict[str, Any]]:
    """Returns every combination. The last parameter of a dict varies fastest."""
    grids = grid if isinstance(grid, list | tuple) else [grid]
    if not (grids and all(isinstance(part, Mapping) and part for part in grids)):
        raise ValueError(
            f"grid must give a list of values for each parameter, as in {{'eps': [0.1, 0.2]}}; got {grid!r}."
        )
    candidates = []
    for part in grids:
        axes = [_read_values(name, values) for name, values in part.items()]
        candidates += [dict(zip(part, values, strict=True)) for values in itertools.product(*axes)]
    return candidates


def _read_values(name: str, values: Any) -> list[Any]:
    values = on_host(values)
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable) or not (listed := list(values)):
        raise ValueError(f"grid[{name!r}] must be a list of one or more values; got {values!r}.")
    return listed


class Trials:
    """A trial for each candidate. The steps of a Pipeline are fitted once if no candidate changes them."""

    def __init__(
        self,
        estimator: Any,
        candidates: list[dict[str, Any]],
        random: np.random.Generator,
        X: Any,
        sample_weight: Any,
        whole_weights: bool,
    ) -> None:
        estimator = with_seeds(estimator, random)
        # Setting every candidate now refuses a misspelt name before any fit.
        self.models = [with_seeds(_with_params(estimator, candidate), random) for candidate in candidates]
        self.prepare = partial(prepare, X=gathered(X, "X"), sample_weight=sample_weight, whole_weights=whole_weights)
        names = {name for candidate in candidates for name in candidate}
        self.shared = self.prepare(estimator) if names <= _names_of_clusterer(estimator) else None

    def prepared(self, position: int) -> tuple[Any, Trial]:
        """Returns an estimator in which the steps before the clusterer are fitted, and the trial."""
        if self.shared is None:
            return self.prepare(self.models[position])
        model, trial = self.shared
        return model, dataclasses.replace(trial, clusterer=_models.final_step(self.models[position]))


def _names_of_clusterer(estimator: Any) -> set[str]:
    """Returns the names under which a grid can set the parameters of the clusterer itself."""
    plain = set(_models.final_step(estimator).get_params(deep=False))
    if not isinstance(estimator, Pipeline):
        return plain
    step, last = estimator.steps[-1]
    return plain | {f"{step}__{name}" for name in _names_of_clusterer(last)}


def _with_params(estimator: Any, params: dict[str, Any]) -> Any:
    """Returns a copy with these parameters. In a Pipeline, a plain name is the clusterer's unless it is a step's."""
    model = clone(estimator)
    # A value may be a step, which the fit must not change.
    params = {name: clone(value, safe=False) for name, value in params.items()}
    of_pipeline = {name for name in params if "__" in name or name in getattr(model, "named_steps", ())}
    model.set_params(**{name: params[name] for name in of_pipeline})
    _models.final_step(model).set_params(**{name: params[name] for name in params.keys() - of_pipeline})
    return model
