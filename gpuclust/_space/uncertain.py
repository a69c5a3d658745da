"""The door to the engine for uncertain objects: functions of their ``Samples``, and a method of a Space."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from gpuclust._engine.uncertain import worlds
from gpuclust._engine.uncertain.divergence import Divergences, Settings, compare_both_ways, learn_and_compare
from gpuclust._engine.uncertain.samples import Samples, means_and_total_variances, moments, owners_of, take
from gpuclust._space.base import BaseSpace

__all__ = [
    "Divergences",
    "Samples",
    "Settings",
    "UncertainSteps",
    "compare_both_ways",
    "learn_and_compare",
    "means_and_total_variances",
    "moments",
    "owners_of",
    "take",
]


class UncertainSteps(BaseSpace):
    def world_reaches(self, others: Self | None, cores: Any, rank: int, limit: float = np.inf) -> Any:
        """Returns a statistic of the reachabilities between objects of m Euclidean items each, over their worlds.

        ``_engine.uncertain.worlds`` describes the arguments. The result has the engine's precision.
        """
        columns = None if others is None else others.items
        return self._out(worlds.world_reaches(self.items, columns, self._in(cores), rank, limit))
