"""Two helpers that the methods for uncertain objects still use."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._input import Arrays


def on_device(arrays: Arrays, values: np.ndarray | None, dtype: type = np.int64) -> Any:
    return None if values is None else arrays.asarray(values.astype(dtype, copy=False))


def spread(values: np.ndarray, leaders: np.ndarray | None, missing: float) -> np.ndarray:
    """The value of each row's leader."""
    return values if leaders is None else np.append(values, missing).take(leaders)
