"""What the engine computes for the validity indices, besides the reductions of a Space."""

from __future__ import annotations

import numpy as np


def heaviest_matching(rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> int:
    """Returns the largest total of cells of which no two share a row or a column.

    The cells of the table are host int64 vectors, sorted by row.
    """
    from gpuclust._engine.validity import matching

    return matching.heaviest_matching(rows, columns, counts)
