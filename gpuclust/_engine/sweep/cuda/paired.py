"""The raw distances of listed pairs of rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuclust._engine.device.backend import Backend
from gpuclust._engine.device.cuda.launch import launch
from gpuclust._engine.device.structs import Array
from gpuclust._engine.sweep.metrics import Metric


def paired(backend: Backend, metric: Metric, data: Array, first: Array, second: Array, dtype: np.dtype) -> Array:
    raw = backend.np.empty(len(first), dtype)
    args = metric, data, data.shape[1], first, second, len(raw), raw
    launch("sweep/paired.cu", "paired", len(raw), *args, **metric_macros(metric, data, dtype))
    return raw


def metric_macros(metric: Metric, coordinates: Array, dtype: np.dtype) -> dict[str, Any]:
    """What ``kernels/sweep/metrics.cuh`` needs to know. A metric that has arrays has one as its first field."""
    stored = getattr(metric[0], "dtype", dtype) if metric else dtype
    return {"T": dtype, "METRIC": type(metric).__name__, "COORDINATE": coordinates.dtype, "STORED": stored}
