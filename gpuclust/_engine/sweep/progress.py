"""How far a sweep has come."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from gpuclust import _progress
from gpuclust._engine.sweep.contract import OMIT_LOWER, Plan
from gpuclust._engine.sweep.traits import subject_of


def pass_stage(plan: Plan, reducer: Any, tasks_done: Callable[[], int]) -> AbstractContextManager[None]:
    """The progress of a plan whose tasks run slice by slice, in pairs: under ``OMIT_LOWER`` the early ones have few."""
    n_slices = len(plan.column_bounds) - 1

    def triangle(rows: float, columns: float) -> float:
        """Returns the share of the upper triangle that lies within these first shares of the rows and the columns."""
        return min(rows, columns) * (2 * columns - min(rows, columns))

    def share() -> float:
        slices, groups = divmod(min(int(tasks_done()), n_slices * plan.n_groups), plan.n_groups)
        # The current slice spans these shares of the columns, and is done for this share of the rows.
        begin, end = slices / n_slices, (slices + 1) / n_slices
        rows = groups / plan.n_groups
        if plan.omit == OMIT_LOWER:
            return begin**2 + triangle(rows, end) - triangle(rows, begin)
        return begin + rows / n_slices

    return _progress.stage(subject_of(reducer), share, 1)
