"""Turns a job into bytes and back, and makes sure that both ends run the same code."""

from __future__ import annotations

import hashlib
import pickle
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle

from gpuclust._engine.device.cuda.source import KERNELS

LEAST_FRAME_BYTES = 2**18
"""A smaller array stays inside the pickle, since a Dask task of its own would cost more than sending it again."""


def to_frames(job: Any) -> list[memoryview]:
    """Returns the pickle of a job, followed by a view of each large array. CuPy's arrays are copied to the host."""
    arrays: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes < LEAST_FRAME_BYTES:
            return True
        arrays.append(buffer.raw())
        return False

    text = cloudpickle.dumps(job, protocol=5, buffer_callback=stays_inside)
    return [memoryview(text), *arrays]


def from_frames(frames: list[bytearray]) -> Any:
    return pickle.loads(frames[0], buffers=frames[1:])


@cache
def code_digest() -> str:
    """Identifies the installed code. A version number would not, as it stays the same between two releases."""
    package = Path(__file__).parents[2]
    paths = [*package.rglob("*.py"), *KERNELS.rglob("*.cu"), *KERNELS.rglob("*.cuh")]
    texts = sorted(path.read_text(encoding="utf-8") for path in paths)
    return hashlib.sha256("".join(texts).encode()).hexdigest()[:12]
