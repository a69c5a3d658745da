"""Finding a card, and sharing its memory with other libraries. Importing this module imports CuPy."""

from __future__ import annotations

from typing import Any

import cupy

from gpuclust._engine.device.structs import Array

# The numbers by which DLPack names CUDA's two default streams.
_LEGACY_STREAM = 1
_PER_THREAD_STREAM = 2


def count_cards() -> int:
    return cupy.cuda.runtime.getDeviceCount() if cupy.cuda.is_available() else 0


def current_card() -> int:
    return cupy.cuda.Device().id


def card_at(address: int) -> int:
    """Returns the card that owns this address. An empty array has the address 0, and counts as on the current card."""
    return cupy.cuda.runtime.pointerGetAttributes(address).device if address else current_card()


def view_through_dlpack(array: Any) -> Array:
    return cupy.from_dlpack(_WithoutPerThreadStream(array))


class _WithoutPerThreadStream:
    """Names the legacy default stream where CuPy would name the per-thread one, which PyTorch refuses.

    The order of work stays right, because CUDA makes every per-thread stream wait for the legacy stream.
    """

    def __init__(self, array: Any) -> None:
        self._array = array

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __dlpack__(self, *, stream: int | None = None, **options: Any) -> Any:
        return self._array.__dlpack__(stream=_LEGACY_STREAM if stream == _PER_THREAD_STREAM else stream, **options)


def copy_to_plain_memory(array: Array) -> Array:
    """Returns a copy in ordinary device memory, whichever allocator the user has chosen."""
    with cupy.cuda.using_allocator(cupy.get_default_memory_pool().malloc):
        return array.copy()
