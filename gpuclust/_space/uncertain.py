"""What a Space computes for uncertain objects."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from gpuclust._engine.uncertain import worlds
from gpuclust._space.base import BaseSpace


class UncertainSteps(BaseSpace):
    def world_reaches(self, others: Self | None, floors: Any, rank: int, limit: float = np.inf) -> Any:
        """Among Euclidean items that are m draws per object: see ``_engine.worlds``. It has the engine's precision."""
        columns = None if others is None else others.items
        return self._out(worlds.world_reaches(self.items, columns, self._in(floors), rank, limit))
